"""A long text is read once, and to its end."""

from types import SimpleNamespace

import pytest
import torch

from support.toy import toy
from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.automaton.matcher import Matcher
from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias_kernels.dispatch import create_slots

WORDS = toy(0, 701)
RULES = Rules(WORDS.masks)

pytestmark = pytest.mark.usefixtures("each_back_end")


def spelled(text):
    return torch.tensor([[WORDS.ids[bytes([byte])] for byte in text.encode()]], dtype=torch.int32)


def start(history, policy, prompt_len):
    slots = create_slots(RULES.tables, history, history.device)
    matcher = Matcher(RULES, parse_policy(policy), history[0, :prompt_len].tolist())
    slots.admit(0, matcher, prompt_len)
    slots.flush()
    return slots


def bias_after(slots, history, position):
    logits, zero = torch.zeros(1, len(WORDS.tokens)), torch.tensor([0])
    batch = SimpleNamespace(
        expanded_idx_mapping=zero,
        expanded_local_pos=zero,
        input_ids=history[:, position].clone(),
        pos=zero + position,
    )
    slots.apply(logits, batch)
    return logits[0]


def test_a_step_reads_nothing_that_an_earlier_step_has():
    history = spelled("Q```\n" + "x" * 60)
    slots = start(history, "ko-strict", 1)
    bias_after(slots, history, 60)
    # Read again, this would be prose, where Latin is banned.
    history[:, :61] = WORDS.ids[b"."]
    assert bias_after(slots, history, 61)[WORDS.ids[b"x"]] == 0
    assert bias_after(start(history, "ko-strict", 1), history, 61)[WORDS.ids[b"x"]] == -1e4


def test_one_character_in_a_prompt_of_128k_tokens_can_be_quoted():
    history = spelled("x" * 114_687 + "資" + "x" * 16_382)
    length = history.shape[1]
    bias = bias_after(start(history, "ko, quote=always", length), history, length - 1)
    assert [bias[WORDS.ids[c.encode()[:1]]] for c in "資契"] == [0, -1e4]

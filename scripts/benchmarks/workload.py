"""Requests that write Korean, for the benchmarks. It needs no tokenizer and no Unicode library."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from vllm_hangul_bias_kernels.walk import Walker

from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.automaton.regions import Grammar
from vllm_hangul_bias.categories.masks import Masks
from vllm_hangul_bias.policy.policy import Policy
from vllm_hangul_bias.tokenizer.vocabulary import Vocabulary
from vllm_hangul_bias.tools.analyze.sample import PAIRS
from vllm_hangul_bias_kernels.slots import Slots

ROWS = (1, 16, 64, 256)
MIXES = ("ko", "all different")
PROMPT, LONG_PROMPT, LONG_ANSWER = 64, 131_072, 32_768
KOREAN = " ".join(korean for korean, _ in PAIRS)
# Prose, then a fence that may quote the Han of the prompt.
AGENT = "資料/見積書.xlsx 파일을 엽니다.\n```python\nopen('資料/見積書.xlsx')\n```\n"
HAN = "".join(map(chr, range(0x4E00, 0xA000)))
_PRESETS = ("ko", "ko-prefer", "ko-strict", "utf8", "ja", "ru")
_LONGEST_TOKEN = 32


def label(model: str) -> str:
    return Path(model).name.removesuffix("-1")  # how the tests name their cached copies


def model_width(masks: Masks) -> int:
    """Models pad their logits. A tokenizer's own odd size would forbid 16-byte loads."""
    return len(masks.vocabulary) + -len(masks.vocabulary) % 64


def policies(mix: str, rows: int) -> list[Policy]:
    """Return a policy for each row: `mix` names a preset, or "all different"."""
    if mix != MIXES[1]:
        return [Policy(mix)] * rows
    return [
        Policy(_PRESETS[row % len(_PRESETS)], (("hangul", 1 + row / 1024),)) for row in range(rows)
    ]


def spell(vocabulary: Vocabulary, text: str) -> list[int]:
    """Cut a text into tokens, longest first. What no token starts is left out."""
    ids = {t: i for i, t in enumerate(vocabulary.tokens) if i not in vocabulary.control_ids}
    data, tokens = text.encode(), []
    while data:
        size = next((n for n in range(_LONGEST_TOKEN, 0, -1) if data[:n] in ids), 0)
        tokens += [ids[data[:size]]] if size else []
        data = data[size or 1 :]
    return tokens


def histories(tokens: list[int], rows: int, length: int) -> torch.Tensor:
    """Return [rows, length] int32. Each row starts at another place in the text."""
    positions = np.arange(rows)[:, None] * 37 + np.arange(length)
    return torch.from_numpy(np.array(tokens, dtype=np.int32)[positions % len(tokens)])


def batches(history: torch.Tensor, start: int, steps: int) -> list[Any]:
    """Return what vLLM's `LogitsContext` holds in each step after the first `start` tokens."""
    slots = torch.arange(len(history), device=history.device)
    return [
        SimpleNamespace(
            idx_mapping_np=np.arange(len(history)),
            expanded_idx_mapping=slots,
            expanded_local_pos=torch.zeros_like(slots, dtype=torch.int32),
            input_ids=history[:, position].contiguous(),
            pos=torch.full_like(slots, position),
        )
        for position in range(start - 1, start - 1 + steps)
    ]


def admit_all(slots: Slots, rules: Rules, given: list[Policy], prompt: int = PROMPT) -> None:
    for slot, policy in enumerate(given):
        slots.admit(slot, None if policy.is_off else rules.compile(policy), Grammar.NONE, prompt)
    slots.flush()


def first_bias(rules: Rules, policy: Policy) -> np.ndarray:
    """Return [vocab] float32: the bias between characters, which is all that a peer can apply."""
    walker, tables = Walker(rules.tables), rules.compile(policy)
    return walker.bias(tables, walker.patch(tables, walker.begin(Grammar.NONE, [])))

"""The processor inside vLLM's real `Sampler`, on both back ends."""

import logging

import pytest
import torch
from transformers import AutoTokenizer

from support.marked_tokenizer import with_markers
from support.releases import needs_v2
from support.sampler import Engine, config, params
from support.server import MODEL

REFUSED = -1e4

pytestmark = pytest.mark.usefixtures("each_back_end")


@pytest.fixture(scope="module")
def encode():
    return AutoTokenizer.from_pretrained(MODEL).encode


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    return with_markers(tmp_path_factory.mktemp("tokenizer"))


@needs_v2
def test_a_banned_draft_is_rejected(encode):
    engine = Engine(config())
    slot = engine.add(params("ko"), encode("답:"))
    drafts = encode("그리고") + encode("然后")
    rows = engine.process({slot: drafts})
    met = [rows[index, token].item() for index, token in enumerate(drafts)]
    good = len(encode("그리고"))
    assert met[: good + 1] == [0] * good + [REFUSED]


def test_state_survives_preemption(encode):
    engine = Engine(config())
    prompt, (*start, last) = encode("답:"), encode("뷁")
    slot = engine.add(params("ko"), prompt)
    engine.biases(slot, start)
    engine.remove(slot)
    engine.add(params(), prompt)
    resumed = engine.add(params("ko"), prompt, start)
    row = engine.process({resumed: ()})[0]
    assert resumed != slot
    assert (row[last], row[encode(" the")[0]], row[2]) == (0, -3e4, -3e4)


@needs_v2
def test_a_resumed_request_reads_nothing_from_the_history(encode):
    engine = Engine(config())
    slot = engine.add(params("ko-strict"), encode("답:"), encode("```\n" + "x = 1\n" * 50))
    engine.commit(slot)
    # Read from here, the answer would be prose, where Latin is banned.
    engine.states.all_token_ids.gpu[slot] = encode(".")[0]
    assert engine.biases(slot, encode("y")) == [0]


@needs_v2
def test_ids_that_were_not_seen_on_the_host_are_read_from_the_history(encode):
    engine = Engine(config())
    del engine.states.all_token_ids.stage_write
    slot = engine.add(params("ko"), encode("파일은 見積書 입니다"), encode("`"))
    assert set(engine.biases(slot, encode("見積書`"))) == {0}
    assert REFUSED in engine.biases(slot, encode("的"))


def test_ids_past_the_tokenizers_end_are_refused_under_a_ban(encode):
    engine = Engine(config(), vocab_size=49152 + 64)
    slots = [engine.add(params(policy), encode("답:")) for policy in ("ko", "hangul=2")]
    assert engine.process(dict.fromkeys(slots, ()))[:, -1].tolist() == [REFUSED, 0]


def test_a_reused_slot_and_a_neighbour_keep_their_bits(encode):
    engine = Engine(config())
    first = engine.add(params("ko-strict"), encode("답:"))
    neighbour = engine.add(params("ko"), encode("답:"))
    engine.process({first: (), neighbour: ()})
    engine.remove(first)
    assert engine.add(params(), encode("답:")) == first
    logits = torch.randn(2, engine.vocab_size)
    logits[:, ::3] = -0.0
    result = engine.process({first: (), neighbour: ()}, logits)
    assert torch.equal(result[0].view(torch.int32), logits[0].view(torch.int32))
    assert result[1].min() < REFUSED


@needs_v2
def test_a_request_with_no_policy_costs_nothing(encode):
    engine = Engine(config())
    logits = torch.zeros(1, engine.vocab_size)
    assert engine.process({engine.add(params(), encode("a")): ()}, logits) is logits


def test_an_allow_list_of_banned_tokens_wins_in_the_models_order(encode):
    engine, allowed = Engine(config()), [encode("的")[0], encode("是")[0]]
    slot = engine.add(params("ko", allowed_token_ids=allowed), encode("a"))
    logits = torch.zeros(1, engine.vocab_size)
    logits[0, allowed[1]] = 0.01
    row = engine.process({slot: ()}, logits)[0]
    assert (row.argmax(), row.isfinite().sum()) == (allowed[1], 2)


def test_a_policy_that_skipped_validation_gets_the_default(encode, caplog):
    engine = Engine(config({"default": "ko"}))
    logging.getLogger("vllm.hangul_bias").addHandler(caplog.handler)
    slot = engine.add(params("nonsense"), encode("a"))
    logging.getLogger("vllm.hangul_bias").removeHandler(caplog.handler)
    assert engine.biases(slot, encode("的")) == [REFUSED]
    assert "nonsense" in caplog.text


def test_a_tool_call_may_quote_the_prompt(marked):
    encode = AutoTokenizer.from_pretrained(marked).encode
    engine = Engine(config({"default": "ko, quote=code"}, tokenizer=marked))
    call = encode('<tool_call>{"file": "見積書_7차.xlsx"}</tool_call>')
    slot = engine.add(params(), encode("見積書_7차.xlsx 열어 줘"))
    assert set(engine.biases(slot, call)) == {0}
    assert REFUSED in engine.biases(slot, encode("見"))
    engine.remove(slot)
    assert REFUSED in engine.biases(engine.add(params(), encode("열어 줘")), call[:8])


def test_markers_of_several_tokens_come_from_the_reasoning_config(encode):
    engine = Engine(config({"default": "ko"}, reasoning_parser="olmo3"))
    for before, bias in (("", 0), ("a\n", REFUSED), ("<t", REFUSED)):
        slot = engine.add(params(), encode("Q\n"))
        assert engine.biases(slot, encode(f"{before}<think>") + encode("的"))[-1] == bias
    slot = engine.add(params(), encode("Q\n<think>"))
    assert engine.biases(slot, encode("的</think>的")) == [0] * len(encode("的</think>")) + [
        REFUSED
    ]


def test_the_setting_markers_adds_a_thought(encode):
    markers = {"thinking": ["<plan>", "</plan>"]}
    engine = Engine(config({"default": "ko, thinking=utf8", "markers": markers}))
    for before, bias in (("<plan>", 0), ("<plan></plan>", REFUSED)):
        slot = engine.add(params(), encode("Q\n"))
        assert engine.biases(slot, encode(before) + encode("的"))[-1] == bias


def test_a_request_that_skipped_validation_cannot_undo_the_lock(encode):
    engine = Engine(config({"default": "ko", "lock": True}))
    assert engine.biases(engine.add(params("off"), encode("a")), encode("的")) == [REFUSED]


def test_a_shadow_keeps_its_bits_beside_a_request_with_its_own_policy(encode):
    engine = Engine(config({"default": "ko", "mode": "shadow"}))
    slots = [engine.add(params(policy), encode("답:")) for policy in (None, "ko", "off", None)]
    logits = torch.randn(4, engine.vocab_size)
    logits[:, ::3], logits[:3, encode("的")], logits[3, encode("a")] = -0.0, 9, 9
    result, numbers = engine.process_and_count(dict.fromkeys(slots, ()), logits)
    is_kept = (result.view(torch.int32) == logits.view(torch.int32)).all(dim=1)
    assert is_kept.tolist() == [True, False, True, True]
    assert list(numbers.values()) == [1, 1, 0, 0]

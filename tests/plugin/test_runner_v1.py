"""The adapter for the V1 model runner, in vLLM's real `InputBatch` and `Sampler`."""

import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer

from support.releases import needs_v1
from support.sampler import config, params
from support.server import MODEL
from vllm_hangul_bias import Matcher, Rules, parse_policy
from vllm_hangul_bias.vllm import HangulBiasProcessor, worker
from vllm_hangul_bias.vllm.biaser import Biaser

pytestmark = needs_v1

ANSWERS = ["뷁똠 `x的` 쀍 the", "```\nx = '的'\n```\n똠방 x", '{"a": "\\u6703똠\\ub620"}']
POLICIES = [None, "off", "ko", "ko-strict", "ko-prefer, hangul=2"]


@pytest.fixture(scope="module")
def encode():
    return AutoTokenizer.from_pretrained(MODEL).encode


@pytest.fixture
def engine(each_back_end):
    from support.engine_v1 import Engine

    return Engine(config({"mode": "report"}), slots=4)


@pytest.fixture
def admissions(monkeypatch):
    slots, admit = [], Biaser.admit
    monkeypatch.setattr(Biaser, "admit", lambda *given: (slots.append(given[1]), admit(*given)))
    return slots


def test_each_row_keeps_its_own_state_as_the_batch_is_shuffled(engine, encode):
    """There are more requests than rows, and each step runs some of them in a new order."""
    rng, rules, running = random.Random(0), Rules.for_tokenizer(MODEL), {}
    for _ in range(40):
        while len(running) < 6:
            policy, prompt = rng.choice(POLICIES), encode("답:")
            matcher = Matcher(rules, parse_policy(policy or "off"), prompt)
            running[engine.add(params(policy), prompt)] = matcher, encode(rng.choice(ANSWERS))
        slots = rng.sample(list(running), rng.randint(1, 4))
        logits = torch.randn(len(slots), engine.vocab_size)
        logits[range(len(slots)), [running[slot][1][0] for slot in slots]] = 9
        result, numbers = engine.process_and_count(dict.fromkeys(slots, ()), logits)
        for slot, before, after in zip(slots, logits.numpy(), result.numpy(), strict=True):
            matcher, answer = running[slot]
            assert np.array_equal(after, before + matcher.bias())
            assert numbers[slot] == int(after.argmax() != before.argmax())
            matcher.accept(answer[:1])
            engine.commit(slot, answer.pop(0))
            if not answer or rng.random() < 0.05:
                engine.remove(slot)
                del running[slot]


def test_requests_that_take_turns_are_admitted_once(engine, encode, admissions):
    slots = [engine.add(params("ko"), encode("답:")) for _ in range(2)]
    for token in encode("뷁똠"):
        assert [engine.biases(slot, [token]) for slot in slots] == [[0], [0]]
    assert len(admissions) == 2


def test_an_answer_that_vllm_cuts_back_is_read_again(engine, encode):
    slot = engine.add(params("ko-strict"), encode("답:"))
    assert engine.biases(slot, encode("`") + encode("x") * 2) == [0, 0, 0]
    engine.process({slot: ()})
    del engine.requests[slot].output_token_ids[:]
    assert engine.biases(slot, encode("x")) == [-1e4]


def test_a_placeholder_that_is_repaired_late_is_read_then(engine, encode):
    slot = engine.add(params("ko-strict"), encode("답:"))
    engine.biases(slot, [-1])
    engine.process({slot: ()})
    engine.requests[slot].output_token_ids[:] = encode("`")
    assert engine.biases(slot, encode("x")) == [0]


def test_with_no_policy_in_the_batch_the_logits_are_not_touched(engine, encode, admissions):
    engine.process({engine.add(params(), encode("a")): ()})
    logits = object()
    assert (engine.processors[0].apply(logits), admissions) == (logits, [])


def test_speculation_is_refused_even_by_a_fork_that_allows_it():
    made = config()
    made.speculative_config = SimpleNamespace(rejection_sample_method="standard")
    with pytest.raises(ValueError, match="no draft tokens"):
        HangulBiasProcessor(made, torch.device("cpu"), False)


def test_a_runner_that_never_repairs_placeholders_is_refused(engine, monkeypatch):
    made = config()
    monkeypatch.setattr(made.scheduler_config, "async_scheduling", True)
    engine.batch.logitsprocs_need_output_token_ids = False
    wrapper = SimpleNamespace(vllm_config=made, worker=SimpleNamespace(model_runner=engine.runner))
    with pytest.raises(ValueError, match="Add --no-async-scheduling"):
        worker.check_runner(lambda _: None, wrapper)

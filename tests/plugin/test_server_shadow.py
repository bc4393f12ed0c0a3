"""A real server in `shadow` mode, beside one that has no plugin."""

import json

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from support.releases import HAS_V2
from support.server import MODEL, counter, lure, post, serve, settings
from vllm_hangul_bias.hf import HangulBiasLogitsProcessor

pytestmark = pytest.mark.server

DEFAULT = "ko-strict, quote=code"
FLAGS = ("--logprobs-mode", "processed_logits")
REQUESTS = [
    {"prompt": "中文: 你好，我的朋友。你好，"},
    {"prompt": "안녕하세요 means", "temperature": 0.9, "seed": 3},
    # Two choices share a batch or not by chance, which moves the last bits of the model's logits.
    {"prompt": "안녕하세요 means", "temperature": 0.9, "seed": 3, "n": 2, "logprobs": None},
    {"prompt": "One of", "logit_bias": lure("的")},
    {"prompt": "City:", "structured_outputs": {"choice": ["東京", "Paris"]}},
    {"prompt": "中文: 你好", "use_beam_search": True, "max_tokens": 2, "logprobs": None},
]


def reply(server, request):
    usual = {"max_tokens": 6, "temperature": 0, "logprobs": 2, "return_token_ids": True}
    status, text = post(server, "/v1/completions", {"model": MODEL} | usual | request)
    assert status == 200, text
    return json.loads(text)


@pytest.fixture(scope="module")
def with_no_plugin():
    # Up to 0.30 any processor selects the V1 runner, which draws its random numbers differently.
    runner = {} if HAS_V2 else {"VLLM_USE_V2_MODEL_RUNNER": "0"}
    with serve(*FLAGS, VLLM_PLUGINS="", **runner) as server:
        return [reply(server, request) for request in REQUESTS]


@pytest.fixture(scope="module")
def server():
    flags = ("--logits-processors", "hangul_bias", *settings(default=DEFAULT, mode="shadow"))
    with serve(*FLAGS, *flags) as running:
        yield running


def test_answers_equal_those_with_no_plugin(with_no_plugin, server):
    shadowed = [reply(server, request) for request in REQUESTS]
    assert [r["choices"] for r in shadowed] == [r["choices"] for r in with_no_plugin]
    counts = [r["hangul_bias"]["overrides"] for r in shadowed[:-1]]
    assert all(counts[:4]), counts
    assert shadowed[3]["hangul_bias"] == {"policy": DEFAULT, "overrides": 6}
    overridden = sum(map(bool, counts))
    assert counter(server, "hangul_bias_overridden_requests_total") == overridden
    assert server.log.read_text().count("hangul_bias would have overridden") == overridden


def test_the_count_is_what_enforcing_would_change_at_each_step(server):
    shadowed = reply(server, REQUESTS[0])
    (choice,) = shadowed["choices"]
    ids = torch.tensor([choice["prompt_token_ids"] + choice["token_ids"]])
    logits = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)(ids).logits.detach()
    enforcing = HangulBiasLogitsProcessor(AutoTokenizer.from_pretrained(MODEL), DEFAULT)
    moved = [
        enforcing(ids[:, :length], logits[:, length - 1]).argmax() != logits[0, length - 1].argmax()
        for length in range(len(choice["prompt_token_ids"]), ids.shape[1])
    ]
    assert 0 < shadowed["hangul_bias"]["overrides"] == sum(moved) < len(moved)


def test_a_requests_own_policy_applies_and_the_default_does_not_ride_on_it(server):
    own, unnamed = (reply(server, REQUESTS[3] | {"hangul_bias": p}) for p in ("ko", "emoji=ban"))
    assert "的" not in own["choices"][0]["text"]
    assert own["hangul_bias"] == {"policy": "ko", "overrides": 6}
    assert unnamed["choices"][0]["text"] == "的" * 6
    assert unnamed["hangul_bias"] == {"policy": "utf8, emoji=ban", "overrides": 0}
    beams = {"model": MODEL, **REQUESTS[-1], "hangul_bias": "ko"}
    assert post(server, "/v1/completions", beams)[0] == 400

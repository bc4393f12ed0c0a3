"""A real server with n-gram speculation. vLLM 0.34 takes no `logit_bias` there."""

import json
import re

import pytest

from support.server import complete, serve

pytestmark = pytest.mark.server


def drafts(server):
    """How many draft tokens were proposed, and how many accepted."""
    metrics = server.get("/metrics")
    pattern = r"^vllm:spec_decode_num_{}_tokens_total\S* (\S+)$"
    return [float(re.search(pattern.format(n), metrics, re.M)[1]) for n in ("draft", "accepted")]


def test_ban_holds_under_speculation():
    prompt = "one two 的的的 one two 的的的 one two 的的的 one"
    speculation = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_max": 2}
    flags = ("--logits-processors", "hangul_bias", "--speculative-config", json.dumps(speculation))
    with serve(*flags) as server:
        assert "的的的" in complete(server, prompt, max_tokens=8)
        proposed, accepted = drafts(server)
        assert accepted > 0
        ruled = complete(server, prompt, "ko, quote=code", max_tokens=8)
        assert not re.search("[\u4e00-\u9fff]", ruled)
        assert drafts(server)[0] > proposed

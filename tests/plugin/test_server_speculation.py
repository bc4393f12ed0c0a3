"""A real server with n-gram speculation. vLLM 0.34 takes no `logit_bias` there."""

import json
import re

import pytest

from support.recount import WITNESSED, moved_after, recount
from support.releases import since
from support.server import MODEL, complete, counter, serve, settings

pytestmark = [pytest.mark.server, since(32, "n-gram speculation with a logits processor")]

PROMPT = "one two 的的的 one two 的的的 one two 的的的 one"


@pytest.fixture(scope="module")
def server():
    speculation = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_max": 2}
    flags = (*WITNESSED, "--speculative-config", json.dumps(speculation))
    with serve(*flags, *settings(mode="report")) as running:
        yield running


def drafts(server):
    """How many draft tokens were proposed, and how many accepted."""
    return [
        counter(server, f"vllm:spec_decode_num_{n}_tokens_total") for n in ("draft", "accepted")
    ]


def test_ban_holds_under_speculation(server):
    assert "的的的" in complete(server, PROMPT, max_tokens=8)
    proposed, accepted = drafts(server)
    assert accepted > 0
    ruled = complete(server, PROMPT, "ko, quote=code", max_tokens=8)
    assert not re.search("[\u4e00-\u9fff]", ruled)
    assert drafts(server)[0] > proposed


@pytest.mark.parametrize("options", [{"temperature": 0}, {"temperature": 0.5, "seed": 1, "n": 2}])
def test_overrides_count_accepted_drafts_and_no_others(server, tmp_path, options):
    log, before = tmp_path / "log", drafts(server)
    body = {"hangul_bias": "ko, quote=code", "vllm_xargs": {"witness": str(log)}}
    reply = server.client.completions.create(
        model=MODEL,
        prompt=PROMPT,
        max_tokens=14,
        extra_body=body | {"return_token_ids": True},
        **options,
    )
    answers = [choice.token_ids for choice in reply.choices]
    assert reply.hangul_bias["overrides"] == recount(log, *answers) > 0
    assert drafts(server)[1] > before[1]
    kept = {tuple(ids[:length]) for ids in answers for length in range(len(ids))}
    assert any(moved for answer, moved in moved_after(log).items() if answer not in kept)

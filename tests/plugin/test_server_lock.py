"""On a real server with `lock`, a request gets the default or a 400."""

import json
import math
import re

import pytest

from support.releases import RELEASE
from support.server import MODEL, SCALE_OUT, counter, lure, post, serve, settings, token_id

pytestmark = pytest.mark.server

CHAT = [{"role": "user", "content": "Translate to Chinese: hello, my friend"}]
ENDPOINTS = {
    "/v1/chat/completions": {"messages": CHAT, "max_tokens": 6},
    "/v1/chat/completions/batch": {"messages": [CHAT], "max_tokens": 6},
    "/v1/completions": {"prompt": "One of", "max_tokens": 1, "logit_bias": lure("的")},
    "/v1/responses": {"input": CHAT, "max_output_tokens": 6},
    "/v1/messages": {"messages": CHAT, "max_tokens": 6},
    "/invocations": {"messages": CHAT, "max_tokens": 6},
    "/v1/chat/completions/render": {"messages": CHAT, "max_tokens": 6},
    "/v1/completions/render": {"prompt": "One of", "max_tokens": 1},
}
if RELEASE >= (0, 29):
    ENDPOINTS["/v1/messages/render"] = {"messages": CHAT, "max_tokens": 6}
OTHER_POLICIES = [
    "off",
    "OFF",
    "utf8",
    "auto",
    "ko, zh",
    "han=0",
    "other_scripts=0",
    "allow=U+4E00-U+9FFF",
    "quote=always",
    "thinking=utf8",
    "gloss=on",
    "drift=-1",
    '{"preset": "off"}',
    2.5,
]
FORGERIES = [
    {"hangul_bias_reading": [1, 1, "off", "", "", 1]},
    {"hangul_bias_heading": ["a", "b", "c", 1]},
    {"Hangul_Bias": "off"},
    {"hangul-bias": "off"},
    {"hangul_bias": False},
    {"hangul_bias": "mode=shadow"},
    {"hangul_bias": "lock=off"},
]


@pytest.fixture(scope="module")
def server():
    flags = ("--logits-processors", "hangul_bias", *settings(default="ko", lock=True))
    with serve(*flags, *SCALE_OUT, "--logprobs-mode", "processed_logprobs") as running:
        yield running


def call(server, path, fields):
    status, text = post(server, path, {"model": MODEL, "temperature": 0} | ENDPOINTS[path] | fields)
    return status, text if status != 200 else json.dumps(json.loads(text), ensure_ascii=False)


@pytest.mark.parametrize("path", ENDPOINTS)
def test_another_policy_is_a_400(server, path):
    for fields in ({"hangul_bias": policy} for policy in OTHER_POLICIES):
        for body in (fields, {"vllm_xargs": fields}):
            status, text = call(server, path, body)
            assert (status, "locked to 'ko'" in text) == (400, True), body
    for body in (*FORGERIES, *({"vllm_xargs": fields} for fields in FORGERIES)):
        assert call(server, path, body)[0] == 400, body


@pytest.mark.parametrize("path", [path for path in ENDPOINTS if not path.endswith("/render")])
def test_the_default_in_any_spelling_runs_and_says_nothing(server, path):
    for policy in (None, {"preset": "KO", "quote": "names"}):
        status, text = call(server, path, {"hangul_bias": policy})
        assert (status, re.findall("[\u4e00-\u9fff]|hangul_bias", text)) == (200, [])


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/completions", "/v1/messages"])
def test_a_stream_is_refused_before_it_starts(server, path):
    assert call(server, path, {"hangul_bias": "off", "stream": True})[0] == 400


@pytest.mark.parametrize("policy", [None, "off"])
def test_beam_search_is_no_way_round(server, policy):
    assert (
        call(server, "/v1/completions", {"use_beam_search": True, "hangul_bias": policy})[0] == 400
    )


def test_the_token_endpoint(server):
    def generate(top_level=None, **options):
        sampling = {"max_tokens": 1, "temperature": 0, "logit_bias": lure("的"), **options}
        body = {"model": MODEL, "token_ids": [token_id(b"a")], "sampling_params": sampling}
        return post(server, "/inference/v1/generate", body | (top_level or {}))

    assert generate({"hangul_bias": "off"})[0] == 400
    whole_reading = {"hangul_bias_reading": [1, 1, "off", "", "", True, []]}
    for extra_args in ({"hangul_bias": "off"}, whole_reading, *FORGERIES):
        assert generate(extra_args=extra_args)[0] == 400
    assert json.loads(generate()[1])["choices"][0]["token_ids"] != [token_id("的".encode())]


def score(server, **fields):
    labels = [token_id("的".encode()), token_id(b" the")]
    body = {"query": [token_id(b"One")], "items": [[token_id(b" of")]], "label_token_ids": labels}
    return post(server, "/generative_scoring", {"model": MODEL} | body | fields)


def test_the_default_leaves_scores_alone(server):
    def logprob(label):
        # A prompt's logprobs never pass through a processor.
        prompt = [token_id(b"One"), token_id(b" of"), token_id(label)]
        body = {"model": MODEL, "prompt": prompt, "max_tokens": 1, "echo": True, "logprobs": 0}
        (choice,) = json.loads(post(server, "/v1/completions", body)[1])["choices"]
        return choice["logprobs"]["token_logprobs"][2]

    odds = math.exp(logprob("的".encode()) - logprob(b" the"))
    admitted = counter(server, "hangul_bias_requests_total")
    found = json.loads(score(server)[1])["data"][0]["score"]
    assert found == pytest.approx(odds / (1 + odds), rel=0.2, abs=0)
    assert counter(server, "hangul_bias_requests_total") == admitted


def test_scoring_refuses_a_policy(server):
    for fields in ({"hangul_bias": "ko"}, {"vllm_xargs": {"hangul_bias": "zh"}}):
        status, text = score(server, **fields)
        assert (status, "takes no policy" in text) == (400, True)
    assert score(server, hangulbias="ko")[0] == 400

"""The real `vllm serve --logits-processors hangul_bias`, driven by the `openai` client."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from support.releases import since
from support.server import MODEL, counter, lure, post, token_id

pytestmark = pytest.mark.server

HAN = re.compile("[\u4e00-\u9fff]")
CHAT = [{"role": "user", "content": "Translate to Chinese: hello, my friend"}]


def chat(server, body, **options):
    options = {"max_tokens": 6, "temperature": 0} | options
    return server.client.chat.completions.create(
        model=MODEL, messages=CHAT, extra_body=body, **options
    )


def answer(server, body, **options):
    return chat(server, body, **options).choices[0].message.content


def logit(server, policy, text=" the"):
    """The processed logit of a token that `logit_bias` makes the winner."""
    reply = server.client.completions.create(
        model=MODEL,
        prompt="One of",
        max_tokens=1,
        temperature=0,
        logprobs=0,
        logit_bias=lure(text),
        extra_body={"hangul_bias": policy},
    )
    assert reply.choices[0].text == text
    return reply.choices[0].logprobs.token_logprobs[0]


def test_start_up_line_names_vocabulary_back_end_and_default(server):
    lines = re.findall("hangul_bias is on.*", server.log.read_text())
    assert len(lines) == 1
    assert re.search(
        r"49,152 tokens.*format none.*Triton \(interpreted\).*default policy off", lines[0]
    )


def test_bias_lands_exactly_once(server):
    plain = logit(server, None)
    assert logit(server, "latin=-3") == pytest.approx(plain - 3, abs=1e-3)
    assert logit(server, {"latin": 2.5}) == pytest.approx(plain + 2.5, abs=1e-3)
    assert logit(server, "ko") == pytest.approx(plain, abs=1e-3)


@pytest.mark.parametrize(
    "body",
    [
        {"hangul_bias": "ko"},
        {"hangul_bias": {"preset": "ko", "emoji": "ban"}},
        {"vllm_xargs": {"hangul_bias": "ko"}},
        {"vllm_xargs": {"hangul_bias": '{"preset": "ko"}'}},
    ],
)
def test_every_spelling_keeps_chinese_out(server, body):
    assert not HAN.search(answer(server, body))


def test_no_policy_is_left_alone(server):
    plain = answer(server, {})
    assert HAN.search(plain)
    assert answer(server, {"hangul_bias": "off"}) == plain


def test_different_policies_share_a_batch(server):
    bodies = [{}, {"hangul_bias": "ko"}, {"hangul_bias": "ko-strict, hangul=50"}]
    alone = [answer(server, body) for body in bodies]
    steps = counter(server, f'vllm:iteration_tokens_total_count{{engine="0",model_name="{MODEL}"}}')
    with ThreadPoolExecutor() as pool:
        together = list(pool.map(lambda body: answer(server, body), bodies))
    after = counter(server, f'vllm:iteration_tokens_total_count{{engine="0",model_name="{MODEL}"}}')
    assert together == alone
    assert len(set(alone)) == 3
    assert re.search("[가-힣]", alone[2])
    assert 6 <= after - steps < 3 * 6


def test_ban_holds_against_a_lure_streamed_and_sampled(server):
    assert answer(server, {}, logit_bias=lure("的")) == "的" * 6
    chunks = chat(
        server,
        {"hangul_bias": "ko"},
        logit_bias=lure("的"),
        stream=True,
        n=2,
        temperature=1,
        seed=1,
    )
    texts = ["", ""]
    for chunk in chunks:
        for choice in chunk.choices:
            texts[choice.index] += choice.delta.content or ""
    assert all(texts)
    assert not re.search("[\u4e00-\u9fff\ufffd]", "".join(texts))


def test_prompt_that_ends_inside_a_character_is_finished(server):
    reply = server.client.completions.create(
        model=MODEL,
        prompt=[token_id(b"\xed"), token_id(b"\x95")],
        max_tokens=1,
        temperature=0,
        logprobs=0,
        logit_bias={str(token_id(b"\x9c")): 30, **lure(" the")},
        extra_body={"hangul_bias": "ko", "return_token_ids": True},
    )
    assert reply.choices[0].token_ids == [token_id(b"\x9c")]


def test_schema_that_leaves_only_banned_text_wins(server):
    schema = {"name": "city", "schema": {"enum": ["東京"]}}
    format_ = {"type": "json_schema", "json_schema": schema}
    (choice,) = chat(server, {"hangul_bias": "ko"}, response_format=format_, max_tokens=20).choices
    assert (json.loads(choice.message.content), choice.finish_reason) == ("東京", "stop")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"hangul_bias": "ko, latn=-2"}, "Did you mean 'latin'"),
        ({"hangul_bias": True}, "boolean"),
        ({"hangul_bias": "ids.mine=1"}, "Unknown ID list"),
        ({"hangul-bias": "ko"}, "Unknown field"),
        ({"vllm_xargs": {"hangul_bias": True}}, "hangul=1"),
        ({"vllm_xargs": {"hangul_bias": "hangul=nan"}}, "-100 to 100"),
        ({"hangul_bias": "ko", "vllm_xargs": {"hangul_bias": "ja"}}, "different policies"),
        ({"hangul_bias": "ko", "use_beam_search": True}, "beam search"),
    ],
)
def test_bad_policy_is_a_400_and_the_server_lives(server, body, cause, stream):
    refused = counter(server, "hangul_bias_refused_total")
    with pytest.raises(openai.BadRequestError) as error:
        chat(server, body, stream=stream)
    assert cause in error.value.body["message"]
    assert counter(server, "hangul_bias_refused_total") == refused + 1
    assert answer(server, {"hangul_bias": "ko"}, max_tokens=1)


def test_requests_are_counted_by_preset(server):
    name = 'hangul_bias_requests_total{preset="ru"}'
    before = counter(server, name)
    chat(server, {"hangul_bias": "ru, emoji=ban"}, max_tokens=1)
    assert counter(server, name) == before + 1


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/responses", {"input": CHAT, "max_output_tokens": 6}),
        ("/v1/messages", {"messages": CHAT, "max_tokens": 6}),
        ("/v1/chat/completions/batch", {"messages": [CHAT], "max_tokens": 6}),
    ],
)
def test_other_endpoints_take_a_top_level_policy(server, path, body):
    def call(policy):
        status, text = post(server, path, body | {"model": MODEL, "temperature": 0} | policy)
        return status, bool(HAN.search(json.dumps(json.loads(text), ensure_ascii=False)))

    assert call({}) == (200, True)
    assert call({"hangul_bias": "ko"}) == (200, False)
    assert call({"hangul_bias": "kor"}) == (400, False)


def test_token_endpoint_takes_a_top_level_policy(server):
    sampling = {"max_tokens": 1, "temperature": 0, "logit_bias": lure("的")}
    body = {"model": MODEL, "token_ids": [token_id(b"a")], "sampling_params": sampling}

    def first_token(policy):
        _, text = post(server, "/inference/v1/generate", body | policy)
        return json.loads(text)["choices"][0]["token_ids"][0]

    assert first_token({}) == token_id("的".encode())
    assert first_token({"hangul_bias": "ko"}) != token_id("的".encode())


@pytest.mark.parametrize(
    "path",
    ["/v1/chat/completions/render", pytest.param("/v1/messages/render", marks=since(29, "this"))],
)
def test_a_rendered_request_keeps_its_policy(server, path):
    body = {"model": MODEL, "messages": CHAT, "max_tokens": 1, "hangul_bias": "ko"}
    _, text = post(server, path, body)
    assert json.loads(text)["sampling_params"]["extra_args"]["hangul_bias"] == "ko"

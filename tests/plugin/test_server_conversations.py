"""On a real server, a policy follows the conversation: `auto`, names, prefills and escapes."""

import json

import pytest
import regex
import torch
from transformers import AutoTokenizer

from support.conversations import CONVERSATIONS, LURES
from support.releases import since
from support.server import MODEL, lure, post, token_id
from vllm_hangul_bias.hf import HangulBiasLogitsProcessor

pytestmark = pytest.mark.server

FENCE = "```python\nx = 1 #"
FOREIGN = regex.compile(r"[^\p{Hangul}\p{Latin}\p{Greek}\p{Common}\p{Inherited}]")


def answer(server, messages, policy, body=None, **options):
    options = {"max_tokens": 1, "temperature": 0} | options
    reply = server.client.chat.completions.create(
        model=MODEL,
        messages=messages,
        extra_body={"hangul_bias": policy, **(body or {})},
        **options,
    )
    return reply.choices[0].message.content


@pytest.mark.parametrize(("messages", "passing"), CONVERSATIONS)
def test_auto_is_the_same_on_a_server_and_in_transformers(server, messages, passing):
    served = [
        text for text in LURES if answer(server, messages, "auto", logit_bias=lure(text)) == text
    ]
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    scores = HangulBiasLogitsProcessor(tokenizer, "auto")(
        torch.tensor([ids]), torch.zeros(1, 49152)
    )
    local = [text for text in LURES if scores[0, token_id(text.encode())] > -1e4]
    assert served == local == passing


def test_drift_moves_the_first_logit_only_for_a_korean_question(server):
    def logits(question, policy):
        reply = server.client.chat.completions.create(
            model=MODEL,
            messages=[{"role": "user", "content": question}],
            max_tokens=2,
            temperature=0,
            logprobs=True,
            logit_bias=lure("The"),
            extra_body={"hangul_bias": policy},
        )
        return [step.logprob for step in reply.choices[0].logprobs.content]

    for question, weight in (("하늘은 왜 파래?", -5), ("Why is the sky blue?", 0)):
        first, second = logits(question, "off")
        assert logits(question, "auto, drift=-5") == pytest.approx(
            [first + weight, second], abs=1e-3
        )


def turns(prefill):
    return [{"role": "user", "content": "코드"}, {"role": "assistant", "content": prefill}]


@pytest.mark.parametrize(("prefill", "is_code"), [(FENCE, True), ("설명:", False)])
def test_a_prefill_keeps_its_region(server, prefill, is_code):
    continuing = {"continue_final_message": True, "add_generation_prompt": False}
    text = answer(server, turns(prefill), "ko-strict", continuing, logit_bias=lure(" the"))
    assert (text == " the") == is_code


@since(29, "/v1/messages/render")
def test_a_trailing_turn_in_the_anthropic_api_is_judged_as_vllm_renders_it(server):
    """vLLM 0.36 closes that turn and opens another, so there the fence does not go on."""
    body = {"model": MODEL, "messages": turns(FENCE), "max_tokens": 4, "temperature": 0}
    ids = json.loads(post(server, "/v1/messages/render", body)[1])["token_ids"]
    is_continued = AutoTokenizer.from_pretrained(MODEL).decode(ids).endswith(FENCE)
    plain, ruled = (
        json.loads(post(server, "/v1/messages", body | {"hangul_bias": policy})[1])["content"]
        for policy in ("off", "utf8, hangul=100")
    )
    # Nothing is boosted in code.
    assert (ruled == plain) == is_continued


def test_no_escape_gets_a_banned_character_past_a_schema(server):
    escapes = {"regex": r'"(\\u[0-9a-f]{4}){3}"'}
    lures = {str(token_id(digit.encode())): 30 for digit in "456789"}
    messages = [{"role": "user", "content": "Write a JSON string."}]

    def value(policy, constraint, bias, seed):
        body = {"structured_outputs": constraint}
        options = {"max_tokens": 24, "temperature": 1, "seed": seed, "logit_bias": bias}
        return json.loads(answer(server, messages, policy, body, **options))

    assert FOREIGN.search(value("off", escapes, lures, 0))
    found = [value("ko", escapes, lures, seed) for seed in range(2)]
    found.append(value("ko", {"json": {"enum": ["的", "\u00e9"]}}, lure("的"), 0))
    found.append(value("ko", {"json": {"type": "string", "maxLength": 3}}, lures | lure("的"), 0))
    assert [len(text) for text in found[:2]] == [3, 3]
    assert not FOREIGN.search("".join(found))

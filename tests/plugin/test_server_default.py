"""A real server with a default policy, a mask file and a reasoning parser."""

import json
import re

import openai
import pytest

from support.marked_tokenizer import with_markers
from support.server import MODEL, complete, lure, serve, token_id
from vllm_hangul_bias.cli import main

pytestmark = pytest.mark.server

HAN = re.compile("[\u4e00-\u9fff]")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    ids, masks = folder / "ids.txt", folder / "masks.safetensors"
    ids.write_text(f"token_bias = [{token_id(b' the')}]")
    assert main(["masks", MODEL, "-o", str(masks), "--category", f"Mine={ids}"]) == 0
    settings = {"hangul_bias": {"default": "ko", "masks": str(masks)}}
    with serve(
        *("--logits-processors", "hangul_bias", "vllm_hangul_bias.vllm:HangulBiasProcessor"),
        *("--additional-config", json.dumps(settings)),
        *("--tokenizer", with_markers(folder / "tokenizer"), "--reasoning-parser", "deepseek_r1"),
    ) as running:
        yield running


def test_default_applies_and_a_request_replaces_it_or_adds_to_it(server):
    assert "的" not in complete(server, "One of", logit_bias=lure("的"))
    assert complete(server, "One of", "off", logit_bias=lure("的")) == "的的的的"
    assert complete(server, "One of", "utf8, latin=1", logit_bias=lure("的")) == "的的的的"
    assert "的" not in complete(server, "One of", "latin=1", logit_bias=lure("的"))


def test_thinking_is_free_and_the_answer_is_not(server):
    chinese = lure("的")
    assert complete(server, "Q <think>\n", logit_bias=chinese) == "的的的的"
    assert "的" not in complete(server, "Q <think>\n\n</think>\n\n", logit_bias=chinese)
    assert "的" not in complete(server, "Q <think>\n", "ko, thinking=same", logit_bias=chinese)


def test_answer_after_a_thought_is_korean(server):
    reply = server.client.chat.completions.create(
        model=MODEL,
        messages=[{"role": "user", "content": "hello"}],
        max_tokens=8,
        temperature=0,
        logit_bias=lure("的"),
        # vLLM 0.22 would drop this tokenizer's marker before its parser saw it.
        extra_body={"thinking_token_budget": 3, "skip_special_tokens": False},
    )
    message = reply.choices[0].message
    assert "的" in message.reasoning
    assert message.content
    assert not HAN.search(message.content)


def test_json_schema_may_quote_the_prompt_under_the_default(server):
    def value(prompt):
        schema = {"json": {"enum": ["的", "a"]}}
        options = {"logit_bias": lure("的"), "extra_body": {"structured_outputs": schema}}
        return json.loads(complete(server, f"{prompt} <think></think>", max_tokens=12, **options))

    assert value("Name the file 的.") == "的"
    assert value("Name the file.") == "a"


def test_id_list_from_the_mask_file(server):
    assert complete(server, "One of", max_tokens=1) == " the"
    assert complete(server, "One of", "ids.mine=ban", max_tokens=1) != " the"


def test_beam_search_is_refused_under_the_default(server):
    with pytest.raises(openai.BadRequestError, match="beam search"):
        complete(server, "One of", extra_body={"use_beam_search": True})

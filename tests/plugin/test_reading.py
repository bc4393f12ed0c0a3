"""The frontend reads each prompt and tells the worker, and keeps a long one off its event loop."""

import asyncio
import threading
from types import SimpleNamespace

import msgspec
import pytest
from transformers import AutoTokenizer

from support.sampler import Engine, config, params
from support.server import MODEL
from vllm_hangul_bias.automaton.prompts import PromptReader
from vllm_hangul_bias.vllm import reading
from vllm_hangul_bias.vllm.names import PARSERS_GRAMMAR

QUESTION = [{"role": "user", "content": "담당자는 佐藤 부장이다. 누구야?"}]


@pytest.fixture(scope="module")
def frontend():
    made = config({"default": "auto"})
    from vllm.v1.engine.input_processor import InputProcessor

    return InputProcessor(made)


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(MODEL)


@pytest.fixture
def reading_threads(monkeypatch):
    threads, read = [], PromptReader.read

    def recording(*args, **options):
        threads.append(threading.current_thread())
        return read(*args, **options)

    monkeypatch.setattr(PromptReader, "read", recording)
    return threads


def process(frontend, ids, given):
    prompt = {"type": "token", "prompt_token_ids": ids} if isinstance(ids, list) else ids
    return frontend.process_inputs("id", prompt, given, ("generate",)).sampling_params


def test_the_worker_does_not_read_the_prompt_again(frontend, tokenizer, reading_threads):
    ids = tokenizer.apply_chat_template(QUESTION, add_generation_prompt=True, return_dict=False)
    given, engine = params(), Engine(config({"default": "auto"}))
    sent = process(frontend, ids, given)
    sent.extra_args = msgspec.msgpack.decode(msgspec.msgpack.encode(sent.extra_args))
    slot = engine.add(sent, ids)
    assert set(engine.biases(slot, tokenizer.encode("佐藤"))) == {0}
    assert engine.biases(slot, tokenizer.encode("的")) == [-1e4]
    assert (len(reading_threads), given.extra_args) == (1, None)

    # A streamed input has grown since the frontend saw it.
    grown = engine.add(sent, tokenizer.encode("的 문서. ") + ids)
    assert (engine.biases(grown, tokenizer.encode("的")), len(reading_threads)) == ([0], 2)


def test_a_request_with_no_policy_is_not_read(frontend, reading_threads):
    assert process(frontend, [5, 6], params("off")).extra_args == {"hangul_bias": "off"}
    assert not reading_threads


@pytest.mark.parametrize(("length", "is_on_the_loop"), [(8, True), (9, False)])
def test_a_long_prompt_is_read_on_a_thread(
    frontend, reading_threads, monkeypatch, length, is_on_the_loop
):
    async def add_request(engine, _id, prompt, given):
        return process(engine.input_processor, prompt, given)

    monkeypatch.setattr(reading, "LONGEST_ON_THE_LOOP", 8)
    engine = SimpleNamespace(input_processor=frontend, model_config=frontend.model_config)
    prompt = {"type": "token", "prompt_token_ids": [100] * length}
    sent = asyncio.run(reading.read_ahead(add_request, engine, "id", prompt, params()))
    assert "hangul_bias_reading" in sent.extra_args
    assert [thread is threading.main_thread() for thread in reading_threads] == [is_on_the_loop]


def test_the_servers_own_chat_template_shows_the_turns(tokenizer):
    from vllm_hangul_bias.vllm.gate import Gate

    template = (
        "{% for m in messages %}### {{ m.role }}:\n{{ m.content }}\n\n{% endfor %}"
        "{% if add_generation_prompt %}### assistant:\n{% endif %}"
    )
    ids = tokenizer.encode("### user:\n코드 줘\n\n### assistant:\n```py\n")
    gate = Gate(config({"default": "ko"}))
    assert gate.read(None, ids, has_media=False).answer_start == len(ids)
    gate.use_chat_template(template)
    assert tokenizer.decode(ids[gate.read(None, ids, has_media=False).answer_start :]) == "```py\n"
    assert str(gate.read({"hangul_bias": "auto"}, ids, has_media=True).reading.policy) == "utf8"


@pytest.mark.parametrize(("is_the_parsers", "bias"), [(True, -1e4), (False, 0)])
def test_a_tool_parsers_grammar_leaves_prose_under_the_policy(
    frontend, tokenizer, is_the_parsers, bias
):
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest

    request = ChatCompletionRequest(
        model=MODEL,
        messages=QUESTION,
        temperature=0,
        structured_outputs={"grammar": "start: /.*/"},
        hangul_bias="ko-strict",
        vllm_xargs={PARSERS_GRAMMAR: 1},  # a client's own claim counts for nothing
    )
    (mark,) = (name for name in request.__private_attributes__ if "_grammar_from" in name)
    setattr(request, mark, is_the_parsers)
    engine = Engine(config())
    slot = engine.add(request.to_sampling_params(8, {}), tokenizer.encode("질문"))
    assert engine.biases(slot, tokenizer.encode("Hello")) == [bias]

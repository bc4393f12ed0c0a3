import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import logs
from support.logs import jsonl, server_sent, turn
from vllm_hangul_bias.policy.conversation import Turn
from vllm_hangul_bias.tools.readers import json_rows, records
from vllm_hangul_bias.tools.readers.records import read_records
from vllm_hangul_bias.tools.readers.rows import Source

TEXT, ARGUMENTS = "네, 저장할게요", '{"이름": "보고서"}'


@pytest.fixture
def read(tmp_path):
    def run(content, field=None, prompt_field=None, name="a.jsonl"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(read_records(Source(str(path), field), prompt_field))

    return run


CHAT = logs.chat(TEXT, ARGUMENTS)
CHUNKS = logs.chat_chunks(TEXT, ARGUMENTS)
EVENTS, TEXT_EVENTS = logs.responses_events(TEXT, ARGUMENTS), logs.responses_events(TEXT)[:-1]
ITEM_DONE = {"type": "response.output_item.done", "item": EVENTS[-1]["response"]["output"][-1]}
ARGUMENTS_DONE = {
    "type": "response.function_call_arguments.done",
    "output_index": 1,
    "arguments": ARGUMENTS,
}
MESSAGE = logs.anthropic(TEXT, ARGUMENTS)
MESSAGE_STOP = {"type": "message_stop", "message": MESSAGE}


def last_chunk(**fields):
    choice = {"index": 0, "delta": {"content": ""}, "finish_reason": "tool_calls", **fields}
    return jsonl(*logs.chat_chunks(TEXT)[:-2], CHUNKS[0] | {"choices": [choice]})


ONE_ANSWER = {
    "chat": jsonl(CHAT),
    "responses": jsonl(logs.responses_api(TEXT, ARGUMENTS)),
    "anthropic": jsonl(logs.anthropic(TEXT, ARGUMENTS)),
    "batch": jsonl(logs.batch_line(CHAT)),
    "anthropic batch": jsonl(
        {"custom_id": "r1", "result": {"message": logs.anthropic(TEXT, ARGUMENTS)}}
    ),
    "flat": jsonl({"id": "r1", "answer": TEXT, "tool_calls": [logs.openai_call(ARGUMENTS)]}),
    "said twice": jsonl({"id": "r1", "answer": TEXT, "response": CHAT}),
    "chunks": jsonl(*CHUNKS),
    "chunks in a field": jsonl({"id": "r1", "response": CHUNKS}),
    "stream": server_sent(CHUNKS),
    "stream in a field": jsonl({"id": "r1", "response": server_sent(CHUNKS)}),
    "anthropic stream": server_sent(logs.anthropic_events(TEXT, ARGUMENTS)),
    "responses stream": server_sent(logs.responses_events(TEXT, ARGUMENTS)),
    "a call only in the last event": jsonl(*TEXT_EVENTS, EVENTS[-1]),
    "a call with no pieces": jsonl(*EVENTS[: len(TEXT_EVENTS) + 1], EVENTS[-1]),
    "a call cut short": jsonl(*EVENTS[:-4], EVENTS[-1]),
    "a text cut short": jsonl(*EVENTS[:3], EVENTS[-1]),
    "a call only in its item": jsonl(*TEXT_EVENTS, ITEM_DONE),
    "a call only in its arguments": jsonl(*EVENTS[: len(TEXT_EVENTS) + 1], ARGUMENTS_DONE),
    "a call said four times": jsonl(*EVENTS[:-1], ARGUMENTS_DONE, ITEM_DONE, EVENTS[-1]),
    "a call in a failed response": jsonl(*TEXT_EVENTS, EVENTS[-1] | {"type": "response.failed"}),
    "a server's item": jsonl(*EVENTS[:-1], ITEM_DONE | {"item": {"type": "mcp_list_tools"}}),
    "a call only in message_stop": jsonl(*logs.anthropic_events(TEXT)[:-1], MESSAGE_STOP),
    "a call again in message_stop": jsonl(
        *logs.anthropic_events(TEXT, ARGUMENTS)[:-1], MESSAGE_STOP
    ),
    "a call whole in its block": jsonl(
        *logs.anthropic_events(TEXT)[:-2],
        {"type": "content_block_start", "index": 2, "content_block": MESSAGE["content"][-1]},
    ),
    "a call in the last chunk's message": last_chunk(message=CHAT["choices"][0]["message"]),
    "a call in the last chunk's choice": last_chunk(tool_calls=[logs.openai_call(ARGUMENTS)]),
    "a call after the choices": jsonl(
        *logs.chat_chunks(TEXT), CHUNKS[-1] | {"tool_calls": [logs.openai_call(ARGUMENTS)]}
    ),
    "its last event alone": jsonl(logs.responses_events(TEXT, ARGUMENTS)[-1]),
}


@pytest.mark.parametrize("shape", ONE_ANSWER)
def test_text_calls_and_id_without_the_thought(read, shape):
    (record,) = read(ONE_ANSWER[shape], name="a.log")
    assert (record.text, record.tool_calls, record.id) == (TEXT, (("save", ARGUMENTS),), "r1")


def test_each_last_event_is_its_own_answer(read):
    found = read(jsonl(logs.responses_events("가")[-1], EVENTS[-1]))
    assert [(r.line, r.text, len(r.tool_calls)) for r in found] == [(1, "가", 0), (2, TEXT, 1)]


def test_a_call_in_another_spelling_is_not_a_second_call(read):
    escaped = logs.responses_events(TEXT, json.dumps(json.loads(ARGUMENTS)))
    assert len(read(jsonl(*escaped[:-1], EVENTS[-1]))[0].tool_calls) == 1


def test_arguments_keep_their_escapes(read):
    escaped = json.dumps({"t": "会"})
    assert read(jsonl(logs.chat(None, escaped)))[0].tool_calls[0].arguments == escaped


def test_interleaved_streams_stay_apart(read):
    pairs = zip(logs.chat_chunks("가나", name="a"), logs.chat_chunks("다라", name="b"), strict=True)
    found = read(jsonl(*(chunk for pair in pairs for chunk in pair)))
    assert [(r.line, r.id, r.text) for r in found] == [(1, "a", "가나"), (2, "b", "다라")]


def test_a_stream_of_the_completions_api_and_one_that_is_cut(read):
    chunks = [{"id": "a", "choices": [{"index": 0, "text": piece}]} for piece in "가나"]
    cut = server_sent(logs.chat_chunks("다라")[:2]).removesuffix("data: [DONE]\n\n")
    assert [record.text for record in read(server_sent(chunks) + cut)] == ["가나", "다"]


SYSTEM, ASKED, SAID = turn("system", "규칙"), turn("user", "질문"), turn("assistant", "답")
SHARED = [
    {"from": speaker, "value": text}
    for speaker, text in (("system", "규칙"), ("human", "질문"), ("gpt", "답"))
]
ONE_CONVERSATION = {
    "messages": jsonl({"messages": [SYSTEM, ASKED, SAID]}),
    "bare array": json.dumps([SYSTEM, ASKED, SAID], indent=1),
    "a turn a line": jsonl(SYSTEM, ASKED, SAID),
    "sharegpt": jsonl({"conversations": SHARED}),
    "system apart": jsonl(
        {"system": [{"type": "text", "text": "규칙"}], "messages": [ASKED, SAID]}
    ),
    "answer apart": jsonl({"messages": [SYSTEM, ASKED], "output": ["답"]}),
    "answer twice": jsonl({"messages": [SYSTEM, ASKED, SAID], "answer": "답"}),
    "request": jsonl({"request": {"messages": [SYSTEM, ASKED]}, "response": logs.chat("답")}),
    "responses request": jsonl(
        {"request": {"instructions": "규칙", "input": "질문"}, "response": logs.responses_api("답")}
    ),
    "flat": jsonl({"system": "규칙", "prompt": "질문", "answer": "답"}),
    "eval's answers": jsonl({"policy": "ko", "prompt": [SYSTEM, ASKED], "answer": "답"}),
    "turns as JSON": jsonl({"messages": json.dumps([SYSTEM, ASKED, SAID])}),
    "turns as Python": jsonl({"messages": repr([SYSTEM, ASKED, SAID]), "answer": "답"}),
}


@pytest.mark.parametrize("shape", ONE_CONVERSATION)
def test_the_conversation_ends_before_the_answer(read, shape):
    (record,) = read(ONE_CONVERSATION[shape])
    assert record.text == "답"
    assert record.conversation == (Turn("system", "규칙"), Turn("user", "질문"))


def test_tool_results_and_media_are_turns(read):
    call = turn("assistant", [{"type": "tool_use", "name": "find", "input": {"q": 1}}])
    result = turn("user", [{"type": "tool_result", "content": [{"type": "text", "text": "결과"}]}])
    picture = turn("user", [{"type": "image", "source": {}}])
    first, last = read(jsonl({"messages": [picture, call, result, SAID]}))
    assert (first.text, first.conversation) == (None, (Turn("user", "", has_media=True),))
    assert last.conversation[1:] == (Turn("assistant", '{"q": 1}'), Turn("tool", "결과"))


def test_each_line_of_bare_arrays_is_its_own_conversation(read):
    found = read(jsonl([SYSTEM, ASKED, SAID], [ASKED, SAID]))
    assert [(record.line, len(record.conversation)) for record in found] == [(1, 2), (2, 1)]


@pytest.mark.parametrize(
    ("row", "field", "prompt_field"),
    [
        ({"prompt": "답"}, "prompt", None),
        ({"prompt": "답"}, "prompt", "prompt"),
        ({"messages": [ASKED, SAID, ASKED]}, "messages.1.content", None),
        ({"messages": [ASKED, SAID, ASKED]}, "messages.1.content", "messages"),
        ({"messages": [ASKED, SAID]}, "messages.-1.content", None),
        ({"messages": [ASKED, SAID]}, None, "messages.*.content"),
        ({"turns": [{"text": "질문"}, {"text": "답"}]}, "turns.-1.text", "turns"),
    ],
)
def test_no_choice_of_fields_puts_an_answer_in_its_own_prompt(read, row, field, prompt_field):
    (record,) = read(jsonl(row), field, prompt_field)
    assert record.text == "답"
    assert not any("답" in earlier.text for earlier in record.conversation)


def test_two_prompts_are_reported_and_neither_is_used(read):
    (record,) = read(jsonl({"prompt": "가", "question": "나", "answer": "답"}))
    assert record.conversation == ()
    assert "'prompt', 'question' all fit" in record.prompt_field


@pytest.mark.parametrize(
    "frame",
    [
        {"answer": {"0": "가", "1": "나"}, "n": {"0": 1, "1": 2}},
        {"0": {"answer": "가"}, "1": {"answer": "나"}},
        {"columns": ["answer"], "index": [0, 1], "data": [["가"], ["나"]]},
        {"schema": {}, "data": [{"answer": "가"}, {"answer": "나"}]},
    ],
)
def test_pandas_layouts(read, frame):
    assert [record.text for record in read(json.dumps(frame))] == ["가", "나"]


def test_what_only_python_writes_is_json(read):
    content = jsonl({"answer": "가"}) + json.dumps({"answer": "나\ud83d", "score": float("nan")})
    assert [record.text for record in read(content)] == ["가", "나\ud83d"]


@pytest.mark.parametrize("indent", [None, 1])
def test_an_array_is_read_across_its_windows(read, monkeypatch, indent):
    monkeypatch.setattr(json_rows, "_LEAST_READ", 1)
    rows = [{"answer": "가" * length, "more": [{"a": None}] * length} for length in range(1, 30)]
    content = json.dumps(rows, indent=indent)
    starts = [n for n, line in enumerate(content.split("\n"), 1) if line == " {"] or [1] * len(rows)
    assert [(r.line, r.row) for r in read(content)] == list(zip(starts, rows, strict=True))


KEYS = "answer Output text prompt input id note gpt_reply type role message error system body"
VALUES = [
    "가",
    " ",
    "",
    "긴 문장이 여기에 하나 있습니다",
    "user",
    None,
    3,
    ["나"],
    repr([ASKED, SAID]),
]


@settings(max_examples=400)
@given(
    row=st.dictionaries(st.sampled_from(KEYS.split()), st.sampled_from(VALUES), max_size=4),
    field=st.sampled_from([None, None, "note", "answer"]),
    prompt_field=st.sampled_from([None, None, "note", "text"]),
)
def test_the_shortcut_agrees_with_the_search(read, row, field, prompt_field):
    def outcome():
        try:
            return read(jsonl({"answer": "가"} | row), field, prompt_field)
        except ValueError as error:
            return str(error)

    with_shortcut = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "flat_keys", lambda *_: None)
        assert outcome() == with_shortcut

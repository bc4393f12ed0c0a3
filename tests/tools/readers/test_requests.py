import json

import pytest

from support.logs import jsonl, turn
from vllm_hangul_bias.policy.conversation import Turn
from vllm_hangul_bias.tools.readers.requests import read_requests
from vllm_hangul_bias.tools.readers.rows import Source

SYSTEM, ASKED, SAID = turn("system", "규칙"), turn("user", "질문"), turn("assistant", "답")
TOOLS = [{"type": "function", "function": {"name": "save", "parameters": {}}}]
BODY = {
    "model": "m",
    "messages": [SYSTEM, ASKED],
    "tools": TOOLS,
    "response_format": {"type": "json_object"},
    "structured_outputs": {"choice": ["네"]},
    "an_option_of_next_year": 1,
}


def read(tmp_path, content, name="a.jsonl", field=None):
    (tmp_path / name).write_text(content, encoding="utf-8")
    return list(read_requests(Source(str(tmp_path / name), field)))


@pytest.mark.parametrize(
    "row",
    [
        {"custom_id": "7", "method": "POST", "url": "/v1/chat/completions", "body": BODY},
        {"id": 7, "request": BODY, "response": {"choices": []}},
        {"id": 7, **BODY, "answer": "답"},
        {"id": 7, **BODY, "messages": [SYSTEM, ASKED, SAID]},
    ],
)
def test_the_whole_body_is_kept(tmp_path, row):
    (request,) = read(tmp_path, jsonl(row))
    assert (request.api, request.body, request.id) == ("chat", BODY, "7")
    assert request.conversation == (Turn("system", "규칙"), Turn("user", "질문"))


@pytest.mark.parametrize(
    ("body", "api"),
    [
        ({"system": "규칙", "messages": [ASKED], "max_tokens": 9}, "anthropic"),
        ({"model": "m", "instructions": "규칙", "input": [ASKED], "text": {}}, "responses"),
        ({"messages": [SYSTEM, ASKED, SAID], "continue_final_message": True}, "chat"),
    ],
)
def test_each_api_keeps_its_own_spelling(tmp_path, body, api):
    for request in read(tmp_path, jsonl(body, {"custom_id": "1", "body": body})):
        assert (request.api, request.body) == (api, body)
        assert request.conversation == (Turn("system", "규칙"), Turn("user", "질문"))


def test_a_batch_of_the_completions_api(tmp_path):
    (request,) = read(tmp_path, jsonl({"custom_id": "1", "body": {"prompt": " 질문"}}))
    assert (request.api, request.body) == ("completions", {"prompt": " 질문"})


def test_a_plain_prompt_keeps_its_system_prompt_and_options(tmp_path):
    row = {"prompt": "질문", "system": "규칙", "tools": TOOLS, "top_p": 0.5, "kind": "note"}
    tools = json.dumps(TOOLS).replace('"', '""')
    table = f'prompt,system,tools,top_p,stop,kind\n질문,규칙,"{tools}",0.5,,note\n'
    for request in read(tmp_path, jsonl(row)) + read(tmp_path, table, "a.csv"):
        assert request.body == {"messages": [SYSTEM, ASKED], "tools": TOOLS, "top_p": 0.5}


def test_sharegpt_and_alpaca_become_messages(tmp_path):
    shared = [{"from": "human", "value": "질문"}, {"from": "gpt", "value": "답"}]
    alpaca = {"instruction": "요약해", "input": "글", "output": "답"}
    found = read(tmp_path, jsonl({"conversations": shared}, alpaca))
    assert [r.body["messages"] for r in found] == [[ASKED], [turn("user", "요약해\n\n글")]]


def test_two_prompts_stop_the_reading(tmp_path):
    content = jsonl({"prompt": "가", "question": "나"})
    with pytest.raises(ValueError, match="line 1: 'prompt', 'question' all fit"):
        read(tmp_path, content)
    assert read(tmp_path, content, field="question")[0].body == {"messages": [turn("user", "나")]}


CHAT = {"messages": [ASKED]}
WITH_SYSTEM = {"messages": [SYSTEM, ASKED]}
JSON_MODE = {"response_format": {"type": "json_object"}, "max_tokens": 9}
LIKE_ANSWERS = {"prediction": {"content": "답"}, "include_stop_str_in_output": True}
GUIDED = {"seed": 5, "bad_words": ["가"], "guided_json": {"type": "object"}}
CLAUDE = {"system": "규칙", "max_tokens": 9, **CHAT}
PREFILLED = CLAUDE | {"messages": [ASKED, turn("assistant", "{")]}
ANSWERED = CLAUDE | {"messages": [ASKED, turn("assistant", "답입니다.")]}
LAST_TURN = "the assistant's last turn"


@pytest.mark.parametrize(
    ("row", "api", "body", "left_out"),
    [
        (CHAT | LIKE_ANSWERS | {"answer": "답"}, "chat", CHAT | LIKE_ANSWERS, ["answer"]),
        ({"model": "m", "prompt": "질문", **GUIDED}, "chat", CHAT | GUIDED, ["model"]),
        ({"prompt": "질문", "seed": "주제", "history": []}, "chat", CHAT, ["seed", "history"]),
        ({"system": "규칙", "request": CHAT, "top_p": 1}, "chat", WITH_SYSTEM, ["top_p"]),
        ({"system_prompt": "규칙", **CHAT}, "chat", WITH_SYSTEM, []),
        ({"system_prompt": "규칙", **WITH_SYSTEM}, "chat", WITH_SYSTEM, []),
        ({"system": "규칙", **CHAT, **JSON_MODE}, "chat", WITH_SYSTEM | JSON_MODE, []),
        ({"model": "m", "input": "질문", "answer": "답"}, "chat", CHAT, ["model", "answer"]),
        ({"url": "/v1/responses", "body": {"input": "가"}}, "responses", {"input": "가"}, ["url"]),
        ({"body": {"messages": [ASKED, SAID]}}, "chat", CHAT, [LAST_TURN]),
        ({"messages": [{"role": "user", "text": "질문"}]}, "chat", CHAT, []),
        (PREFILLED, "anthropic", PREFILLED, []),
        (ANSWERED, "anthropic", CLAUDE, [LAST_TURN]),
    ],
)
def test_each_part_is_sent_or_named(tmp_path, row, api, body, left_out):
    (request,) = read(tmp_path, jsonl(row))
    assert (request.api, request.body, list(request.left_out)) == (api, body, left_out)


def test_credentials_go_at_any_depth_and_a_schema_stays(tmp_path):
    login = {"function": {"name": "login", "parameters": {"password": {"type": "string"}}}}
    secrets = {"API-Key": "a", "headers": {"Authorization": "b"}, "note": "Bearer 123456789"}
    server = {"type": "mcp", "authorization": "c"}
    row = CHAT | secrets | {"metadata": {"access_token": "d", "team": 1}, "tools": [login, server]}
    for request in read(tmp_path, jsonl(row, {"request": row})):
        assert request.body == CHAT | {"metadata": {"team": 1}, "tools": [login, {"type": "mcp"}]}
        assert request.left_out == (*secrets, "metadata.access_token", "tools.authorization")


def test_a_log_of_one_turn_a_row_is_refused(tmp_path):
    with pytest.raises(ValueError, match="line 1: the row is one turn of a conversation"):
        read(tmp_path, jsonl(SYSTEM, ASKED, SAID))

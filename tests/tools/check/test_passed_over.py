"""A file is not clean while a text that may be the model's has a fault."""

import json

import pytest

from support import logs
from support.logs import jsonl, turn
from vllm_hangul_bias.cli import main

HAN, CLEAN = "내일 会议가 있습니다.", "네, 알겠습니다."
ASKED, STRAY = turn("user", "일정 알려 줘"), turn("assistant", HAN)
CALL = turn("assistant", None) | {"tool_calls": [logs.openai_call(json.dumps({"t": HAN}))]}
GOOD = {"prompt": "안녕", "answer": CLEAN}
WITH_HISTORY = {"messages": [ASKED, STRAY, ASKED], "answer": CLEAN}
IN_TURNS = "an assistant's turn in 'messages'"


@pytest.fixture
def check(tmp_path, capsys):
    def run(content, *options, name="a.jsonl"):
        (tmp_path / name).write_text(content, encoding="utf-8")
        status = main(["check", str(tmp_path / name), "--json", *options])
        out, err = capsys.readouterr()
        return status, err if status == 2 else json.loads(out)

    return run


@pytest.mark.parametrize("policy", ["ko", "auto"])
@pytest.mark.parametrize(
    ("row", "place"),
    [
        (GOOD | {"answer": None, "result": HAN}, "'result'"),
        (GOOD | {"answer": "", "결과": "会"}, "'결과'"),
        (GOOD | {"answer": " ", "result": HAN}, "'result'"),
        (GOOD | {"answer": None, "data": [{"title": HAN}]}, "'data.*.title'"),
        (GOOD | {"answer": None, "result": json.dumps({"t": HAN})}, "'result'"),
        (GOOD | {"answer": {"output": None, "result": HAN}}, "'answer.result'"),
        ({"prompt": "안녕", "error": "retried", "result": HAN}, "'result'"),
        ({"prompt": "안녕", "custom_id": "1", "result": {"text": HAN}}, "'result.text'"),
        (logs.chat(None) | {"prompt": "안녕", "result": HAN}, "'result'"),
        (WITH_HISTORY, IN_TURNS),
        (WITH_HISTORY | {"answer": None}, IN_TURNS),
        (WITH_HISTORY | {"messages": [STRAY, ASKED]}, IN_TURNS),
        (WITH_HISTORY | {"messages": [ASKED, CALL, turn("tool", "끝")]}, IN_TURNS),
        (WITH_HISTORY | {"messages": json.dumps([ASKED, STRAY, ASKED])}, IN_TURNS),
    ],
)
def test_a_fault_outside_the_answer_is_named(check, row, place, policy):
    status, message = check(jsonl(GOOD, row), "--policy", policy)
    assert status == 2
    assert "line 2: " in message
    assert f"but {place} may be one too, and has a fault (han)" in message


@pytest.mark.parametrize(("said", "expected"), [(CLEAN, 0), (HAN, 2)])
def test_an_unknown_speaker_may_be_the_model(check, said, expected):
    row = WITH_HISTORY | {"messages": [ASKED, turn("robot", said), ASKED]}
    assert check(jsonl(row))[0] == expected


def test_an_empty_cell(check):
    status, message = check(f"answer,result\n{HAN[:2]},\n,{HAN}\n", name="a.csv")
    assert status == 2 and "line 3: 'answer' was taken for the answer, but 'result'" in message


@pytest.mark.parametrize(
    ("row", "texts"),
    [
        ({"answer": None, "error": HAN, "context": HAN, "reasoning": HAN, "분류": "배송"}, 1),
        ({"answer": None, "body": {"prompt": HAN}, "status": "timeout"}, 1),
        ({"answer": CLEAN, "result": HAN}, 2),
        ({"messages": [ASKED, turn("assistant", CLEAN), turn("user", HAN)], "answer": CLEAN}, 2),
        (WITH_HISTORY | {"messages": [turn("user", HAN), STRAY, ASKED]}, 2),
        (WITH_HISTORY | {"system": HAN}, 2),
    ],
)
def test_what_the_model_did_not_get_wrong_leaves_a_file_clean(check, row, texts):
    status, report = check(jsonl(GOOD, row))
    assert (status, report["texts"]) == (0, texts)


@pytest.mark.parametrize(
    ("option", "expected"),
    [("--field=messages", 1), ("--field=answer", 0), ("--prompt-field=messages", 0)],
)
def test_a_named_field_settles_it(check, option, expected):
    assert check(jsonl(WITH_HISTORY), option)[0] == expected


def test_an_answer_that_returns_as_a_turn_is_counted_once(check, caplog):
    status, report = check(jsonl({"messages": [ASKED], "answer": HAN}, WITH_HISTORY))
    assert (status, report["texts"], report["with_banned"]) == (1, 2, 1)
    assert IN_TURNS in caplog.text

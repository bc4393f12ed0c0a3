"""Wherever a log keeps what the model wrote, `check` finds its Han or refuses the file."""

import json

import pytest

from support.logs import jsonl, turn
from vllm_hangul_bias.cli import main

HAN, CLEAN = "내일 会议가 있습니다.", "네, 알겠습니다."
ASKED, SAID = turn("user", "일정 알려 줘"), turn("assistant", CLEAN)
FUNCTION = {"name": "save", "arguments": json.dumps({"title": HAN})}
CALLS = {"tool_calls": [{"type": "function", "function": FUNCTION}]}
COMPLETION = {"choices": [{"message": SAID | CALLS}]}
ROWS = [
    {"response": {"text": CLEAN}, **CALLS},
    {"response": {"text": CLEAN, **CALLS}},
    {"messages": [ASKED, SAID], **CALLS},
    {"choices": [{"message": SAID}], **CALLS},
    {"choices": [{"message": SAID, **CALLS}]},
    {"output": [CLEAN, "네."], **CALLS},
    COMPLETION | CALLS,
    {"answer": CLEAN, "function_call": FUNCTION},
    {"messages": [ASKED, SAID | {"toolCalls": [FUNCTION]}]},
    {"type": "ai", "content": CLEAN, "tool_calls": [], "invalid_tool_calls": [FUNCTION]},
    {"type": "ai", "content": CLEAN, "additional_kwargs": CALLS},
    {"object": "response", "output": [{"type": "file_search_call", "queries": [HAN]}]},
    {"object": "response", "output": [{"type": "apply_patch_call", "operation": {"diff": HAN}}]},
    {"response": json.dumps(COMPLETION)},
    {"response": repr(COMPLETION)},
    {"response": json.dumps({"text": CLEAN, **CALLS})},
    json.dumps(COMPLETION),
    {"messages": [ASKED, SAID, ASKED, {"role": "assistant", "text": HAN}]},
    {"choices": [{"message": {"content": None, "audio": {"transcript": HAN}}}]},
]


@pytest.fixture
def check(tmp_path, capsys):
    def run(content, name="a.jsonl"):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return main(["check", str(tmp_path / name), "--json"]), *capsys.readouterr()

    return run


@pytest.mark.parametrize("row", ROWS)
def test_han_is_found_once(check, row):
    status, out, _ = check(jsonl(row))
    assert (status, [found["text"] for found in json.loads(out)["findings"]]) == (1, ["会议"])


def test_the_results_of_a_search_are_not_the_models(check):
    search = {"type": "file_search_call", "queries": [CLEAN], "results": [{"text": HAN}]}
    assert check(jsonl({"object": "response", "output": [search]}))[0] == 0


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"content": "배송 문의", "messages": [ASKED, turn("assistant", HAN), ASKED]}, "all fit"),
        ({"messages": [ASKED, SAID, {"role": "assistant", "said": HAN}]}, "under 'said'"),
    ],
)
def test_an_assistants_turn_is_never_skipped(check, row, cause):
    status, _, message = check(jsonl(row))
    assert status == 2 and cause in message


@pytest.mark.parametrize(
    ("line", "status"),
    [("2027-01-04 INFO {}", 2), ("시작\n{}", 2), ("예: `{}`", 0), ("예:\n```json\n{}\n```", 1)],
)
def test_escaped_json_in_a_plain_log_is_refused(check, line, status):
    assert check(line.format(json.dumps({"answer": HAN})), "app.log")[0] == status

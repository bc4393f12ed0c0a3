import contextlib
import csv
import io
import json
import os
import subprocess
import sys
import tracemalloc

import pytest
import regex

from support.chat_server import completion
from support.shared_data import data_file
from vllm_hangul_bias.cli import main

FOREIGN = regex.compile(r"[^\p{Hangul}\p{Latin}\p{Greek}\p{Common}\p{Inherited}]")
ANSWERS = ["똠얌꿍, 맛있다; 정말", '둘째 "답"\n中國 이야기', "テスト", "iPhone 15 ㅋㅋ ①"]
FOUND = ["中國", "テスト"]
COMMAND = [sys.executable, "-m", "vllm_hangul_bias.cli", "check"]


@pytest.fixture
def check(tmp_path, capsys):
    """Check a file with this content; return the status, and the JSON or the message."""

    def run(name, content, *options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        status = main(["check", str(path), "--json", *options])
        out, err = capsys.readouterr()
        assert bool(out) == (status != 2)
        return status, json.loads(out) if out else err

    return run


def jsonl(*rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def table(header=("번호", "답변"), **dialect):
    output = io.StringIO()
    rows = [row[-len(header) :] for row in enumerate(ANSWERS)]
    csv.writer(output, **dialect).writerows([header, *rows])
    return output.getvalue()


def found(report):
    return [finding["text"] for finding in report["findings"]]


def test_benchmark_completions_match_a_plain_script_test(check):
    content = data_file("lcb/completions.jsonl").read_bytes()
    texts = [json.loads(line)["completion"] for line in content.splitlines()]
    status, report = check("a.jsonl", content, "--field=completion")
    assert (status, report["texts"], report["with_broken"], report["with_banned"]) == (
        1,
        1596,
        2,
        78,
    )
    lines = {finding["line"] for finding in report["findings"] if finding["category"] != "broken"}
    assert lines == {number for number, text in enumerate(texts, 1) if FOREIGN.search(text)}


@pytest.mark.parametrize("layout", ["text", "lines"])
def test_korean_news_is_clean(check, layout):
    status, report = check("a.txt", data_file("ntrex/kor.txt").read_bytes(), "--format", layout)
    assert (status, report["findings"]) == (0, [])


def test_totals(check):
    texts = ["깨끗", "中 и 中", "깨\ufffd", "\ufffd\x00\ufffd", "", None]
    status, report = check("a.jsonl", jsonl(*({"answer": text} for text in texts)))
    assert found(report) == ["中", "и", "中", "\ufffd", "\ufffd", "\x00", "\ufffd"]
    del report["findings"], report["read"]
    assert (status, report) == (
        1,
        {
            "texts": 5,
            "with_banned": 2,
            "with_broken": 2,
            "without_text": 1,
            "texts_by_category": {"han": 1, "cyrillic": 1, "broken": 2, "unprintable": 1},
        },
    )
    assert check("a.txt", "깨끗한 글, iPhone 😀")[0] == 0
    assert check("a.txt", "깨\ufffd", "--policy=utf8")[0] == 1


def test_findings_show_line_script_and_inert_context(tmp_path, capsys):
    path = tmp_path / "a.txt"
    path.write_text("\n첫 줄\n스켈레тон 기반\x1b[2J\n끝", encoding="utf-8")
    main(["check", str(path)])
    assert capsys.readouterr().out.splitlines()[:4] == [
        f"{path}:3: cyrillic: 스켈레⟦тон⟧ 기반\\x1b[2J",
        f"{path}:3: unprintable: 스켈레тон 기반⟦\\x1b⟧[2J",
        f"Read in {path}: 1 as plain text; prompt: none",
        "Texts: 1",
    ]


def test_max_findings_keeps_the_totals(check):
    _, report = check("a.txt", "中\n国\n語", "--format=lines", "--max-findings=1")
    assert (found(report), report["with_banned"]) == (["中"], 3)


@pytest.mark.parametrize(
    ("answer", "options", "expected"),
    [
        ("파일 `資料` 와 資料", [], ["資料", "資料"]),
        ("파일 `資料` 와 資料", ["--prompt-field=q"], ["資料"]),
        ("파일 `資料` 와 資料", ["--prompt-field=q", "--policy=ko, quote=always"], []),
        ("```py\nx = 1\n```\n그리고 y", ["--policy=ko-strict"], ["y"]),
        ("<think>想</think>答", ["--policy=ko, thinking=utf8"], ["答"]),
    ],
)
def test_regions_and_quoting(check, answer, options, expected):
    assert (
        found(check("a.jsonl", jsonl({"q": "資料 열어", "answer": answer}), *options)[1])
        == expected
    )
    assert found(check("a.csv", f'Q,answer\n資料 열어,"{answer}"', *options)[1]) == expected


def test_a_logged_answer_does_not_quote_itself(check):
    turns = [{"role": "user", "content": "資"}, {"role": "assistant", "content": "`資料`"}]
    assert found(check("a.jsonl", jsonl({"messages": turns}), "--prompt-field=messages")[1]) == [
        "料"
    ]


def responses_api(text):
    thought = {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "想"}]}
    message = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": text}],
    }
    return {"object": "response", "output": [thought, message], "text": {"format": {}}}


def batch_line(body):
    return {"custom_id": "1", "response": {"status_code": 200, "body": body}, "error": None}


ROWS = [{"answer": text} for text in ANSWERS]
HISTORY = {"role": "assistant", "content": "前"}
ASKED = {"role": "user", "content": "그다음은?"}
SAME_ANSWERS = {
    "jsonl": ("a.jsonl", jsonl(*ROWS)),
    "jsonl in any file": ("a.log", "\n" + jsonl(*ROWS)),
    "jsonl with gaps": ("a.jsonl", jsonl(*ROWS).replace("\n", "\r\n \r\n")),
    "joined marked files": ("a.jsonl", "".join("\ufeff" + jsonl(row) for row in ROWS)),
    "jsonl in utf-16": ("a.jsonl", jsonl(*ROWS).encode("utf-16")),
    "strings": ("a.jsonl", jsonl(*ANSWERS)),
    "array": ("a.json", json.dumps(ROWS)),
    "indented array": ("a.json", json.dumps(ROWS, indent=1)),
    "indented objects": ("a.json", "\n".join(json.dumps(row, indent=1) for row in ROWS)),
    "chat": ("a.jsonl", jsonl(*map(completion, ANSWERS))),
    "n choices": ("a.json", json.dumps({"choices": [{"text": text} for text in ANSWERS]})),
    "responses": ("a.jsonl", jsonl(*map(responses_api, ANSWERS))),
    "batch": ("a.jsonl", jsonl(*(batch_line(completion(text)) for text in ANSWERS))),
    "with history": ("a.jsonl", jsonl(*({"messages": [HISTORY, ASKED], **row} for row in ROWS))),
    "conversation": ("a.jsonl", jsonl({"messages": [HISTORY | {"content": a} for a in ANSWERS]})),
    "nested": ("a.jsonl", jsonl(*({"a": [0, row]} for row in ROWS)), "--field=a[-1].answer"),
    "every item": ("a.json", json.dumps({"a": ROWS}), "--field=a.*.answer"),
    "dotted key": ("a.jsonl", jsonl(*({"a.b": text} for text in ANSWERS)), "--field=a.b"),
    "csv": ("a.CSV", table()),
    "marked": ("a.csv", table(header=["답변"]).encode("utf-8-sig")),
    "cp949": ("a.csv", table().encode("cp949"), "--encoding=cp949"),
    "excel unicode text": ("a.txt", table(delimiter="\t").encode("utf-16"), "--field=답변"),
    "the same with no field": ("a.txt", table(delimiter="\t").encode("utf-16")),
    "semicolons": ("a.csv", "sep=;\n" + table(delimiter=";")),
    "one column of semicolons": ("a.csv", table(header=["답변"], delimiter=";")),
    "title": ("a.csv", "답변,\n,\n작성일: 1월 2일,\n" + table()),
    "empty rows": ("a.csv", table().replace("\r\n", "\r\n,\r\n\r\n")),
    "header spelling": ("a.csv", table(header=["id", " My Text "]), "--field=my text"),
    "decomposed header": ("a.csv", table(header=["id", "\u1103\u1161\u11b8"]), "--field=답"),
}


@pytest.mark.parametrize("form", SAME_ANSWERS)
def test_every_form_gives_the_same_result(check, form):
    status, report = check(*SAME_ANSWERS[form])
    assert (status, report["texts"], found(report)) == (1, len(ANSWERS), FOUND)


@pytest.mark.parametrize(("form", "lines"), [("title", [6, 8]), ("indented array", [5, 8])])
def test_a_line_is_where_its_record_starts(check, form, lines):
    findings = check(*SAME_ANSWERS[form])[1]["findings"]
    assert [finding["line"] for finding in findings] == lines
    assert [finding["text_line"] for finding in findings] == [2, 1]


def test_failed_requests_are_not_clean_texts(check):
    failed = [
        {"custom_id": "2", "response": None, "error": {"message": "expired"}},
        batch_line({"error": {"message": "too long"}}),
        {"error": {"message": "overloaded"}},
        completion(None),
    ]
    _, report = check("a.jsonl", jsonl(*failed, completion("네")))
    assert (report["texts"], report["without_text"]) == (1, 4)


def test_a_long_cell(check):
    assert found(check("a.csv", "id,answer\n1," + "가" * 200_000 + "中")[1]) == ["中"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("a.csv", table().encode("cp949")), "--encoding"),
        (("a.xls", b"PK"), "Save it as .xlsx or CSV"),
        (("a.txt", " \n"), "no text"),
        (("a.csv", ""), "no text"),
        (("a.csv", "id,answer\n1,\n"), "no text"),
        (("a.csv", table(), "--field=reply"), "no column 'reply'. Line 1 has '번호', '답변'"),
        (("a.csv", table(), "--prompt-field=q"), "no column 'q'"),
        (("a.csv", "answer,output\n가,나"), "'answer', 'output' all fit"),
        (("a.csv", "id,answer\n1,가, 中"), "line 2: the header has 2 cells and this row has 3"),
        (("a.csv", "id,answer\n1,가\n中"), "line 3: the header has 2 cells and this row has 1"),
        (("a.csv", 'answer,id\n가,"1\n中,2\n'), "line 2: a quote is not closed"),
        (("a.jsonl", '{"answer": "中"}\n{"answer": "가'), "line 2: not JSON"),
        (("a.jsonl", '{"answer": "가"}\n' + "[" * 100_000), "line 2: a record is over the limit"),
        (("a.jsonl", '{"answer": "가"}{"answer": "中"}'), "Extra data"),
        (("a.json", '[\n{"answer": "가"},\n'), "cut off"),
        (("a.jsonl", jsonl({"a": "가"}, {"b": "中"}), "--field=a"), "line 2: no 'a' in"),
        (("a.jsonl", jsonl({"a": {"b": "中"}}), "--field=a"), "keys 'b', not text"),
        (("a.jsonl", jsonl({"reply": "中"})), "keys 'reply'"),
        (("a.jsonl", jsonl({"text": "가", "output": "中"})), "all fit"),
        (("a.jsonl", jsonl({"choices": [{"delta": {}}]})), "no text"),
        (("a.txt", "가", "--format=text", "--field=a"), "no fields"),
        (("a.txt", "가", "--policy=kor"), "Did you mean 'ko'"),
    ],
)
def test_bad_input_names_its_cause(check, arguments, message):
    status, error = check(*arguments)
    assert status == 2
    assert message in error


def test_standard_input_in_an_ascii_locale_without_torch():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:]],
        input=jsonl(*ROWS).encode(),
        capture_output=True,
        env={**os.environ, "PYTHONIOENCODING": "ascii"},
    )
    assert done.returncode == 1
    assert b"standard input:2: han: " in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert "numpy" in imported
    assert not imported & {"torch", "transformers", "openai"}


@pytest.mark.parametrize(("name", "row"), [("a.jsonl", '{"answer": "%s"}\n'), ("a.csv", "1,%s\n")])
def test_memory_does_not_grow_with_the_file(tmp_path, name, row):
    def peak(rows):
        path = tmp_path / name
        header = "id,answer\n" if name == "a.csv" else ""
        block = row % ("가" * 2000) * 19 + row % "中"
        path.write_text(header + block * (rows // 20), encoding="utf-8")
        tracemalloc.start()
        with open(os.devnull, "w") as sink, contextlib.redirect_stdout(sink):
            assert main(["check", str(path)]) == 1
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(20)  # builds the Unicode tables
    assert peak(4000) < peak(400) + 100_000


def test_a_closed_pipe_is_no_error(tmp_path):
    path = tmp_path / "answers.txt"
    path.write_text("漢 한\n" * 50_000)
    command = [sys.executable, "-m", "vllm_hangul_bias.cli", "check", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)

import bz2
import contextlib
import csv
import gzip
import io
import json
import lzma
import os
import resource
import subprocess
import sys
import tracemalloc

import pytest
import regex
from xopen import xopen

from support.chat_server import completion
from support.logs import (
    anthropic,
    batch_line,
    chat,
    chat_chunks,
    data_frame,
    jsonl,
    parquet,
    responses_api,
    server_sent,
    turn,
    workbook,
)
from support.shared_data import data_file
from vllm_hangul_bias.cli import main
from vllm_hangul_bias.tools.readers.limits import MOST_LEVELS, MOST_TURNS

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
    del report["findings"], report["quoted"], report["read"]
    assert (status, report) == (
        1,
        {
            "texts": 5,
            "with_banned": 2,
            "with_broken": 2,
            "with_drift": 0,
            "with_quoted": 0,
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
        ("파일 `資料` 와 資料", ["--prompt-field=q", "--policy=ko, quote=code"], ["資料"]),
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


ESCAPED = json.dumps({"t": "会议"})


@pytest.mark.parametrize(
    "content",
    [
        jsonl(chat(None, ESCAPED)),
        jsonl(responses_api("", ESCAPED)),
        jsonl({"answer": ESCAPED}),
        jsonl({"answer": f"결과:\n```json\n{ESCAPED}\n```"}),
        server_sent(chat_chunks(ESCAPED)),
        server_sent(chat_chunks("", ESCAPED)),
        "data: " + json.dumps({"choices": [{"index": 0, "delta": {"content": '"会议"'}}]}),
    ],
)
def test_escapes_are_found_as_the_characters_that_they_spell(check, content):
    status, report = check("a.log", content)
    (finding,) = report["findings"]
    assert (status, finding["before"][-1], finding["text"], finding["after"][0]) == (
        1,
        '"',
        "会议",
        '"',
    )


ENGLISH = "The capital of Korea is Seoul."
TRAFFIC = jsonl(
    {"kind": "drift", "prompt": "수도가 어디야?", "answer": f"네.\n{ENGLISH}"},
    {"kind": "right", "prompt": "What is the capital of Korea?", "answer": ENGLISH},
    {"kind": "right", "prompt": "영어로 번역해줘: 한국의 수도는 서울이다", "answer": ENGLISH},
    {"kind": "name", "prompt": "담당자는 佐藤 부장이다. 누구야?", "answer": "佐藤 부장입니다"},
)


@pytest.mark.parametrize(
    ("policy", "fails"),
    [("ko", False), ("auto, drift=0", False), ("ko-prefer", True), ("auto", True)],
)
def test_drift_is_always_counted_and_fails_only_a_policy_that_has_it(check, policy, fails):
    status, report = check("a.jsonl", TRAFFIC, "--policy", policy, "--by=kind")
    groups = [(of["value"], of["with_drift"], of["with_quoted"]) for of in report["groups"]]
    assert groups == [("drift", 1, 0), ("right", 0, 0), ("name", 0, 1)]
    assert (status, report["with_drift"], report["with_quoted"]) == (fails, 1, 1)
    places = [
        (at["line"], at["text_line"], at["category"], at["text"]) for at in report["findings"]
    ]
    assert places == [(1, 2, "drift", ENGLISH)] * fails
    assert [(at["line"], at["text"]) for at in report["quoted"]] == [(4, "佐藤")]


def test_drift_and_quotations_in_the_text_output(tmp_path, capsys):
    path = tmp_path / "a.jsonl"
    path.write_text(TRAFFIC)
    assert main(["check", str(path), "--policy=auto", "--by=kind"]) == 1
    assert {
        f"{path}:1: drift: ⟦{ENGLISH}⟧",
        f"{path}:4: quoted han: ⟦佐藤⟧ 부장입니다",
        "With a drifted line: 1 (25.0%)",
        "With a character quoted from the prompt: 1 (25.0%)",
        "  name: texts 1, banned 0 (0.0%), broken 0 (0.0%), drift 0 (0.0%), quoted 1 (100.0%)",
    } <= set(capsys.readouterr().out.splitlines())


def test_drift_with_no_prompt_and_in_a_tool_call(check):
    calls = [chat(None, json.dumps({key: ENGLISH})) for key in ("query", "message")]
    _, report = check("a.jsonl", jsonl(chat(ENGLISH), *calls), "--policy=ko-prefer")
    assert [(at["line"], at["tool"]) for at in report["findings"]] == [(1, None), (3, "save")]


def test_auto_judges_each_answer_by_its_own_conversation(check):
    prompts = ["日本の首都はどこですか？", "일본의 수도는 어디야?"]
    rows = jsonl(*({"prompt": prompt, "answer": "東京"} for prompt in prompts))
    assert [at["line"] for at in check("a.jsonl", rows, "--policy=auto")[1]["findings"]] == [2]
    for bare in ({"answer": "東京"}, {"prompt": " ", "answer": "네"}, chat(None, "{}")):
        status, error = check("a.jsonl", rows + jsonl(bare), "--policy=auto")
        assert status == 2
        assert "line 3: auto takes the language from the prompt" in error


@pytest.mark.parametrize(("end", "expected"), [("<think>\n", ([], 0)), ("", (["想"], 1))])
def test_a_rendered_prompt_may_open_the_thought(check, end, expected):
    prompt = f"<|im_start|>user\n한국어로 답해줘<|im_end|>\n<|im_start|>assistant\n{end}"
    row = {"rendered": prompt, "answer": f"{ENGLISH} 想\n</think>네"}
    _, report = check(
        "a.jsonl", jsonl(row), "--prompt-field=rendered", "--policy=ko, thinking=utf8"
    )
    assert (found(report), report["with_drift"]) == expected


def test_findings_before_a_bad_row_are_shown(tmp_path, capsys):
    (tmp_path / "a.jsonl").write_text('{"answer": "中"}\n{"answer": "')
    assert main(["check", str(tmp_path / "a.jsonl")]) == 2
    assert "⟦中⟧" in capsys.readouterr().out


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
    "gzip": ("a.jsonl.gz", gzip.compress(jsonl(*ROWS).encode())),
    "gzip by another name": ("a.1", gzip.compress(jsonl(*ROWS).encode())),
    "bzip2": ("a.csv.bz2", bz2.compress(table().encode("utf-16"))),
    "xz": ("a.json.xz", lzma.compress(json.dumps(ROWS).encode())),
    "excel": (
        "a.xlsx",
        workbook(one=[["답변"], [], ["번호", "답변"], *enumerate(ANSWERS)], empty=[]),
    ),
    "excel sheets": (
        "a.xlsx",
        workbook(**{f"s{n}": [["답변"], [a]] for n, a in enumerate(ANSWERS)}),
    ),
    "one sheet": (
        "a.xlsx",
        workbook(a=[["답변"], ["中"]], b=[["답변"], *zip(ANSWERS)]),
        "--sheet=b",
    ),
    "parquet": ("a.parquet", parquet(ROWS)),
    "parquet of turns": (
        "a.parquet",
        parquet([{"messages": [ASKED, turn("assistant", a)]} for a in ANSWERS]),
    ),
    "pandas": ("a.json", data_frame(ROWS)),
    "stream": ("a.txt", "".join(server_sent(chat_chunks(text)) for text in ANSWERS)),
    "beside a reference": ("a.jsonl", jsonl(*(row | {"expected_answer": "答"} for row in ROWS))),
    "quiz": ("a.jsonl", jsonl(*(row | {"choices": [{"text": "答"}]} for row in ROWS))),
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


@pytest.mark.parametrize(
    ("content", "field"),
    [
        ("id,type,model_output\n1,text,中\n2,text,가", "model_output"),
        ("평가 항목,답변,\nid,질문,model_output\n1,안녕,中", "model_output"),
        ("평가 항목,답변\n답변,id\n中,1", "답변"),
        ("id,answer\n1,가\nanswer,id\n中,2", "answer"),
    ],
)
def test_neither_a_title_nor_a_cell_is_the_header(check, content, field):
    _, report = check("a.csv", content)
    assert (found(report), [read["field"] for read in report["read"]]) == (["中"], [field])


def test_an_answer_in_a_list_outranks_the_earlier_messages(check):
    _, report = check("a.jsonl", jsonl({"messages": [ASKED, HISTORY, ASKED], "output": ["中"]}))
    (read,) = report["read"]
    assert (found(report), read["field"], read["prompt_field"]) == (["中"], "output", "messages")


def test_tool_calls_need_no_field(check):
    rows = [chat("네"), chat(None, '{"t": "会"}'), anthropic("中", '{"t": "議"}')]
    _, report = check("a.jsonl", jsonl(*rows))
    places = [(finding["line"], finding["tool"], finding["text"]) for finding in report["findings"]]
    assert places == [(2, "save", "会"), (3, None, "中"), (3, "save", "議")]
    assert (report["texts"], report["with_banned"], report["without_text"]) == (3, 2, 0)


@pytest.mark.parametrize("wrap", [lambda turns: {"messages": turns}, lambda turns: turns])
def test_an_answer_may_quote_the_turns_before_it_and_no_later_one(check, wrap):
    names, quotes = turn("user", "見積書.xlsx 열어 줘"), turn("assistant", "`見積書.xlsx` 열게요")
    assert check("a.json", json.dumps(wrap([names, quotes])))[0] == 0
    assert found(check("a.json", json.dumps(wrap([ASKED, quotes, names])))[1]) == ["見積書"]


def test_ids_fields_and_groups_are_shown(tmp_path, capsys):
    path = tmp_path / "a.jsonl"
    other = batch_line(chat(None, '{"t": "会"}') | {"model": "n\x1b"}) | {"custom_id": "q-7"}
    path.write_text(jsonl(batch_line(chat("네")), other, {"질문": "뭐", "답변": "네"}))
    assert main(["check", str(path), "--by=model"]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert lines[:3] + lines[-4:] == [
        f'{path}:2: han: {{"t": "⟦会⟧"}}  (id q-7, tool call save)',
        f"Read in {path}: 2 from response.body.choices.*.message; prompt: none",
        f"Read in {path}: 1 from 답변; prompt: 질문",
        "By model:",
        "  m: texts 1, banned 0 (0.0%), broken 0 (0.0%), drift 0 (0.0%), quoted 0 (0.0%)",
        "  n\\x1b: texts 1, banned 1 (100.0%), broken 0 (0.0%), drift 0 (0.0%), quoted 0 (0.0%)",
        "  (none): texts 1, banned 0 (0.0%), broken 0 (0.0%), drift 0 (0.0%), quoted 0 (0.0%)",
    ]


def test_groups_in_json(check):
    _, report = check("a.csv", "id,Tenant,answer\n7,a,中\n8,b,가\n9,a,나", "--by=tenant")
    groups = [(group["value"], group["texts"], group["with_banned"]) for group in report["groups"]]
    assert (groups, report["findings"][0]["id"]) == ([("a", 2, 1), ("b", 1, 0)], "7")


def test_a_sheet_of_notes_is_skipped_aloud(check, caplog):
    _, report = check("a.xlsx", workbook(표지=[["1월 상담 기록"]], 기록=[["답변"], ["中"]]))
    assert report["findings"][0]["file"].endswith("a.xlsx[기록]")
    assert "a.xlsx[표지]" in caplog.text


def test_an_empty_cell_is_no_clean_text(check):
    _, report = check("a.csv", "id,answer\n1.0,\n2.0,中")
    assert (report["texts"], report["without_text"], report["findings"][0]["id"]) == (1, 1, "2")


def test_zstandard(tmp_path):
    with xopen(tmp_path / "a.jsonl.zst", "w", threads=0) as file:
        file.write(json.dumps({"answer": "中"}))
    assert main(["check", str(tmp_path / "a.jsonl.zst")]) == 1


@pytest.mark.parametrize("spell", [jsonl, lambda row: json.dumps([row], indent=0)])
def test_the_limit_on_nesting_is_the_stated_one(check, spell):
    def row(levels):
        return {"answer": "가", "more": json.loads("[" * (levels - 1) + "]" * (levels - 1))}

    assert check("a.json", spell(row(MOST_LEVELS)))[0] == 0
    assert "limit of 200 levels" in check("a.json", spell(row(MOST_LEVELS + 1)))[1]


@pytest.mark.parametrize(
    ("layout", "start"),
    [
        ("jsonl", '{"answer": "가"}\n{"answer": "'),
        ("json", '["'),
        ("csv", "answer\n"),
        ("text", ""),
    ],
)
def test_a_line_of_200_megabytes_is_refused_within_a_gigabyte(tmp_path, layout, start):
    path = tmp_path / "a.gz"
    path.write_bytes(gzip.compress(start.encode()) + gzip.compress("가a".encode() * 250_000) * 200)
    done = subprocess.run(
        [*COMMAND, path, "--format", layout],
        capture_output=True,
        env={**os.environ, "OMP_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9)),
    )
    assert done.returncode == 2
    assert b"over the limit of 32,000,000 characters" in done.stderr


def test_a_long_cell(check):
    assert found(check("a.csv", "id,answer\n1," + "가" * 200_000 + "中")[1]) == ["中"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("a.csv", table().encode("cp949")), "--encoding"),
        (("a.xls", b"PK"), "Save it as .xlsx or CSV"),
        (("a.xlsx", b"PK"), "not an Excel workbook"),
        (("a.xlsx", workbook(a=[["no", "llm"], [1, "中"]], b=[["답변"], ["가"]])), "add --sheet"),
        (("a.xlsx", workbook(a=[["답변"], ["가"]]), "--sheet=b"), "no sheet 'b'"),
        (("a.parquet", parquet(ROWS)[:-9]), "not Parquet"),
        (("a.jsonl.gz", gzip.compress(jsonl(*ROWS).encode())[:-9]), "cut off"),
        (("a.csv", "text,모델 답변\n안녕,中"), "'모델 답변', 'text' all fit"),
        (("a.csv", "answer,prediction\nB,中"), "'answer', 'prediction' all fit"),
        (("a.csv", "text,llm\n안녕,식습관이 健康을 지켜 줍니다"), "'text', 'llm' all fit"),
        (("a.csv", "no,type,llm\na,text,中\nb,text,가"), "Line 1 has 'no', 'type', 'llm'"),
        (("a.csv", "평가 항목,답변,\nno,kind,llm\n1,a,中"), "Line 2 has 'no', 'kind', 'llm'"),
        (("a.csv", "type,llm\nanswer,中\ntext,가"), "Line 1 has 'type', 'llm'"),
        (("a.csv", "항목,답변\n작성자,홍\nllm,score\n中,3"), "no clear column"),
        (("a.csv", "answer,answer\n가,中"), "several columns are named 'answer'"),
        (("a.jsonl", jsonl({"messages": [ASKED, HISTORY], "answer": "B"})), "all fit"),
        (("a.jsonl", jsonl({"messages": [ASKED, turn("robot", "中"), HISTORY]})), "'robot'"),
        (("a.jsonl", jsonl({"messages": [HISTORY] * (MOST_TURNS + 1)})), "2,000 turns"),
        (("a.jsonl", jsonl(*ROWS), "--by=tenant"), "No record has a value for --by tenant"),
        (("a.log", server_sent(chat_chunks("가")) + "中"), "not `data:`"),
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
    assert not imported & {"torch", "transformers", "openai", "openpyxl", "pyarrow"}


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

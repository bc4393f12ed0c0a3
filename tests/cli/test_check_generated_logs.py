"""`check` never passes a log with one planted fault, however the log is laid out."""

import contextlib
import csv
import gzip
import io
import json
import random
from collections import Counter

from support import logs
from support.logs import jsonl, server_sent, turn
from vllm_hangul_bias.cli import main

FAULT = "健康"
ANSWER_NAMES = [
    "answer",
    "Output",
    "text",
    "답변",
    "모델 답변",
    "model_output",
    "gpt4_reply",
    "llm",
]
PROMPT_NAMES = ["prompt", "질문", "text", "content", "query"]
ID_NAMES = ["id", "번호", "no"]
# Titles and cells that look like names are what misleads a reader.
TITLES = [
    ["평가 항목", "답변", ""],
    ["답변"],
    ["text", "2027-01-04"],
    ["작성자", "홍길동"],
    [],
    ["결과"],
]
KINDS = ["text", "answer", "질문", "상담"]


def flat_rows(rng, answers):
    answer, numbered = rng.choice(ANSWER_NAMES), rng.random() < 0.7
    columns = {answer: answers}
    others = {
        rng.choice(PROMPT_NAMES): [f"{n}번째 질문은 이렇게 묻습니다" for n in range(len(answers))],
        rng.choice(ID_NAMES): [n if numbered else f"r{n}" for n in range(len(answers))],
        "type": [rng.choice(KINDS) for _ in answers],
        "response_time": [0.5] * len(answers),
    }
    columns |= {name: others[name] for name in others if name != answer and rng.random() < 0.6}
    names = rng.sample(list(columns), len(columns))
    return [{name: columns[name][n] for name in names} for n in range(len(answers))]


def table(rng, answers):
    rows = flat_rows(rng, answers)
    cells = [*rng.sample(TITLES, rng.randrange(3)), list(rows[0])]
    cells += [list(row.values()) for row in rows]
    if rng.random() < 0.5:
        width = max(map(len, cells))
        cells = [row + [""] * (width - len(row)) for row in cells]
    if rng.random() < 0.1:
        return "a.xlsx", logs.workbook(one=cells)
    output = io.StringIO()
    csv.writer(output, delimiter=rng.choice(",;\t")).writerows(cells)
    return "a.csv", output.getvalue()


def flat_file(rng, answers):
    rows = flat_rows(rng, answers)
    return rng.choice(
        [
            lambda: ("a.jsonl", jsonl(*rows)),
            lambda: ("a.json", json.dumps(rows, indent=rng.choice([None, 2]))),
            lambda: ("a.json", logs.data_frame(rows)),
            lambda: ("a.parquet", logs.parquet(rows)),
        ]
    )()


def reply(rng, answer):
    """Put an answer in a reply's text or in its tool call."""
    arguments = json.dumps({"memo": answer}, ensure_ascii=False)
    return rng.choice([(answer, None), ("네", arguments), ("", arguments)])


def api_objects(rng, answers):
    history = [turn("user", "안녕"), turn("assistant", "네"), turn("user", "그다음은?")]

    def row(answer):
        response = rng.choice([logs.chat, logs.responses_api, logs.anthropic])(*reply(rng, answer))
        message = logs.chat(*reply(rng, answer))["choices"][0]["message"]
        return rng.choice(
            [
                response,
                logs.batch_line(response),
                {"request": {"messages": history}, "response": response},
                {"text": "요약해 주세요", "response": response},
                {"messages": history, "output": [answer]},
                {"messages": history[:2], "output": [message]},
                {"messages": [*history, message], "answer": "B"},
                {"messages": [history[0], message, *history]},
                [*history, message],
            ]
        )

    return "a.jsonl", jsonl(*map(row, answers))


def stream(rng, answers):
    events = rng.choice([logs.chat_chunks, logs.anthropic_events, logs.responses_events])
    spell = rng.choice([server_sent, lambda chunks: jsonl(*chunks)])
    return "a.log", "".join(spell(events(*reply(rng, answer))) for answer in answers)


def status_of(seed, folder, fault):
    rng = random.Random(seed)
    answers = [f'{n}번째 답은, 이렇게 "말"합니다' for n in range(rng.randint(1, 4))]
    answers[rng.randrange(len(answers))] += rng.choice([" ", "\n"]) + fault
    name, content = rng.choice([table, table, flat_file, api_objects, stream])(rng, answers)
    if isinstance(content, str):
        content = content.encode()
        if rng.random() < 0.2:
            name, content = f"{name}.gz", gzip.compress(content)
    (folder / name).write_bytes(content)
    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = main(["check", str(folder / name), "--json"])
    if status == 1:
        assert [finding["text"] for finding in json.loads(output.getvalue())["findings"]] == [fault]
    return status


def test_a_planted_fault_never_passes(tmp_path):
    statuses = {seed: status_of(seed, tmp_path, FAULT) for seed in range(600)}
    assert [seed for seed, status in statuses.items() if status == 0] == []
    # Refusing every log would pass the line above.
    assert Counter(statuses.values())[1] > len(statuses) / 2


def test_the_same_logs_pass_without_the_fault(tmp_path):
    assert {status_of(seed, tmp_path, "건강") for seed in range(100)} == {0, 2}

import csv
import json
import os
import signal
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.chat_server import completion
from support.evaluation import JOURNAL, KEY, PROMPTS, counts, saved_rows, write_prompts
from vllm_hangul_bias.cli import main

COMMAND = [sys.executable, "-m", "vllm_hangul_bias.cli", "eval", "--prompts", "prompts.txt"]


def test_every_measure(mock, evaluate):
    faulty = {
        "섞인 답": "이것은 中国 입니다.",
        "깨진 답": "깨진 \ufffd 글자",
        "샌 답": "좋아요.\nThis whole line is in English.",
        "빈 답": " \n",
        "도는 답": "같은 말 " * 12,
        "끊긴 답": "여기서 끊\ufffd",
        "iPhone 추천": "iPhone은 좋습니다.",
        "좋은 답": "좋습니다.",
    }

    def script(request):
        if request.policy == "ko":
            return "좋습니다."
        reason = "length" if request.prompt == "끊긴 답" else "stop"
        request.reply(200, completion(faulty[request.prompt], reason))

    mock.script = script
    write_prompts(faulty)
    status, columns, _ = evaluate(mock)
    measures = ("stray", "broken", "drift", "empty", "looping", "cut_off")
    assert status == 0
    assert counts(columns["off"], *measures, "faulty") == [(1, 8)] * 6 + [(5, 8)]
    assert counts(columns["ko"], *measures, "names_kept") == [(0, 8)] * 6 + [(0, 1)]
    assert counts(columns["ko"], "unchanged") == [(1, 8)]
    assert columns["ko"]["tokens_per_second"]["count"] == 7 * 8


def test_policies_get_the_same_requests(mock, evaluate):
    extra = '{"top_p": 0.5, "vllm_xargs": {"other": 2}}'
    evaluate(mock, "--policy=ko", "--policy=1.5", "--samples=2", "--extra-body", extra)
    sent = {"off": [], "ko": [], "utf8, hangul=1.5": []}
    for request in mock.requests:
        assert request.body.pop("vllm_xargs")["other"] == 2
        assert request.body["top_p"] == 0.5
        sent[request.policy].append(json.dumps(request.body))
    assert sorted(sent["off"]) == sorted(sent["ko"]) == sorted(sent["utf8, hangul=1.5"])
    assert len({request.body["seed"] for request in mock.requests}) == 8


def test_requests_run_concurrently(mock, evaluate):
    all_in_flight = threading.Barrier(4, timeout=20)
    mock.script = lambda request: str(all_in_flight.wait())
    assert evaluate(mock, "--concurrency=4", "--retries=0")[0] == 0


HALF = json.dumps(completion("좋습니다.")).encode()[:60]
FAULTS = {
    "429": lambda request: request.reply(429, {"error": {"message": "slow down"}}),
    "500": lambda request: request.reply(500, b"oops", content_type="text/plain"),
    "400": lambda request: request.reply(400, {"error": {"message": "too long"}}),
    "hangs up": lambda request: None,
    "silent": lambda request: request.hang(),
    "drips": lambda request: request.drip(),
    "floods": lambda request: request.drip(b" " * 2**20, 0),
    "too deep": lambda request: request.reply(200, b'{"choices": ' + b"[" * 100_000),
    "a huge number": lambda request: request.reply(200, b'{"choices": ' + b"9" * 5000 + b"}"),
    "a list": lambda request: request.reply(200, [1]),
    "content is an object": lambda request: request.reply(200, completion({"a": 1})),
    "reason is a list": lambda request: request.reply(200, completion("좋", ["stop"])),
    "a deep error": lambda request: request.reply(400, b"[" * 100_000),
    "empty body": lambda request: request.reply(200, b""),
    "half a body": lambda request: request.reply(200, HALF, missing_bytes=50),
    "half a stream": lambda request: request.reply(
        200,
        b'data: {"choices": [{"delta": {"content": "a"}}]}\n\n',
        content_type="text/event-stream",
    ),
    "no choices": lambda request: request.reply(200, {"choices": []}),
    "error as 200": lambda request: request.reply(200, {"error": "engine died"}),
    "aborted": lambda request: request.reply(200, completion("좋", "abort")),
    "unfinished": lambda request: request.reply(200, completion("좋", None)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failure_is_never_clean_and_only_it_is_asked_again(mock, evaluate, fault):
    def script(request):
        if (request.policy, request.prompt) == ("off", "둘"):
            return FAULTS[fault](request)
        return "中" if request.policy == "off" else "중"

    mock.script = script
    status, columns, err = evaluate(
        mock, "--retries=0", f"--timeout={2 if fault in ('silent', 'drips') else 60}"
    )
    assert (status, columns["off"]["failed"], columns["off"]["answers"]) == (1, 1, 3)
    assert counts(columns["off"], "stray") == [(3, 3)]
    assert counts(columns["ko"], "stray", "unchanged") == [(0, 4), (0, 3)]
    assert "off: 1 of 4 requests" in err

    mock.script, mock.requests = lambda request: "中", []
    status, columns, _ = evaluate(mock)
    assert [(request.policy, request.prompt) for request in mock.requests] == [("off", "둘")]
    assert (status, counts(columns["off"], "stray")) == (0, [(4, 4)])


@pytest.mark.parametrize("fault", ["429", "500", "hangs up", "half a body", "drips"])
def test_a_passing_fault_is_retried_and_kept_out_of_the_speed(mock, evaluate, fault):
    attempts = Counter()

    def script(request):
        attempts[request.prompt] += 1
        return FAULTS[fault](request) if attempts[request.prompt] == 1 else "네"

    mock.script = script
    status, columns, _ = evaluate(
        mock, "--policy=off", f"--timeout={2 if fault == 'drips' else 60}"
    )
    assert (status, columns["off"]["answers"], columns["off"]["tokens_per_second"]) == (0, 4, None)


def test_a_server_that_dies_stops_the_run(mock, evaluate):
    mock.script = lambda request: "네" if len(mock.requests) <= 3 else FAULTS["500"](request)
    status, columns, err = evaluate(mock, "--samples=25", "--concurrency=1", "--retries=0")
    assert (status, len(mock.requests)) == (1, 13)
    assert [(c["answers"], c["failed"]) for c in columns.values()] == [(3, 97), (0, 100)]
    assert columns["ko"]["stray"] is None
    assert "HTTP 500" in err


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_interrupted_run_resumes(mock, evaluate, stop, status):
    def script(request):
        if len(mock.requests) <= 5:
            return "네"
        process.send_signal(stop)
        request.hang()

    mock.script = script
    # A shell's background job ignores SIGINT, and a child inherits that unless it is handled here.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen([*COMMAND, "--base-url", mock.url, "--concurrency=1"])
    signal.signal(signal.SIGINT, earlier)
    assert process.wait(timeout=120) == status
    assert len(saved_rows()) == 5
    mock.script, mock.requests = lambda request: "네", []
    assert evaluate(mock)[0] == 0
    assert (len(mock.requests), len(saved_rows())) == (3, 8)


@pytest.mark.parametrize(("lost_bytes", "asked_again"), [(1, 0), (40, 1)])
def test_a_torn_last_row(mock, evaluate, lost_bytes, asked_again):
    evaluate(mock)
    JOURNAL.write_bytes(JOURNAL.read_bytes()[:-lost_bytes])
    mock.requests = []
    assert evaluate(mock, "--policy=ko", "--policy=utf8")[0] == 0
    assert (len(mock.requests), len(saved_rows())) == (4 + asked_again, 12)


@pytest.mark.parametrize(
    ("options", "asked"),
    [
        (["--policy", '{"preset": "KO"}'], 0),
        (["--judge=ja"], 0),
        (["--limit=2"], 0),
        (["--samples=2"], 8),
        (["--seed=1"], 8),
        (["--temperature=0"], 8),
        (["--max-tokens=9"], 8),
        (["--extra-body", '{"top_p": 0.5}'], 8),
        (["another-model"], 8),
    ],
)
def test_only_the_same_request_is_reused(mock, evaluate, options, asked):
    evaluate(mock)
    mock.requests = []
    evaluate(mock, *options)
    assert (len(mock.requests), len(saved_rows())) == (asked, 8 + asked)


def test_two_servers_behind_one_host_are_both_asked(mock, evaluate):
    mock.script = lambda request: "中" if request.path.startswith("/A/") else "중"
    strays = []
    for path in ("/A/v1", "/B/v1", "/A/v1/"):
        _, columns, _ = evaluate(mock, "--policy=off", "--base-url", mock.url.replace("/v1", path))
        strays.append(columns["off"]["stray"]["count"])
    assert (strays, len(mock.requests)) == ([4, 0, 4], 8)


@pytest.mark.parametrize("tokens", [10**400, -5, 1e999, "7", True])
def test_an_absurd_count_of_tokens_gives_no_speed(mock, evaluate, tokens):
    mock.script = lambda request: completion("네") | {"usage": {"completion_tokens": tokens}}
    status, columns, _ = evaluate(mock, "--policy=off")
    assert (status, columns["off"]["answers"], columns["off"]["tokens_per_second"]) == (0, 4, None)


def test_a_row_of_the_first_release_is_kept_and_not_reused(mock, evaluate):
    row = {"policy": "off", "prompt": "하나", "answer": "中", "sample": 0, "seed": 1}
    JOURNAL.write_text(json.dumps(row | {"settings": {"model": "tiny"}}) + "\n")
    status, columns, _ = evaluate(mock, "--policy=off")
    assert (status, counts(columns["off"], "stray"), len(saved_rows())) == (0, [(0, 4)], 5)


def test_a_damaged_row_is_refused(mock, evaluate):
    evaluate(mock)
    JOURNAL.write_text(json.dumps(saved_rows()[0] | {"answer": [1]}) + "\n")
    status, _, err = evaluate(mock)
    assert (status, "line 1: not a row that eval wrote" in err) == (2, True)


@pytest.mark.parametrize(
    "content", ["my notes", '{"answer": "가"}\n', pytest.param("[" * 100_000 + "\n", id="deep")]
)
def test_another_file_is_left_alone(mock, evaluate, content):
    JOURNAL.write_text(content)
    status, _, err = evaluate(mock)
    assert (status, JOURNAL.read_text()) == (2, content)
    assert "not a row that eval wrote" in err


def test_a_server_without_the_plugin(mock, evaluate):
    mock.has_plugin = False
    status, _, err = evaluate(mock)
    assert (status, mock.requests) == (2, [])
    assert "ignores the policy" in err
    assert evaluate(mock, "--policy=off")[0] == 0


def test_a_server_that_refuses_a_policy_is_quoted(mock, evaluate):
    refusal = {"error": {"message": "start with --logits-processors"}}
    mock.probe_script = lambda r: "네" if r.policy == "off" else r.reply(400, refusal)
    status, _, err = evaluate(mock)
    assert (status, mock.requests) == (2, [])
    assert "policy 'ko'. HTTP 400: start with --logits-processors" in err


def test_a_server_that_reads_the_policy_but_does_not_keep_it(mock, evaluate):
    mock.script = lambda request: "中" if request.prompt == "둘" else "중"
    status, columns, err = evaluate(mock)
    assert (status, columns["off"]["violations"], columns["ko"]["violations"]) == (1, 0, 1)
    assert "ignores the policy" in err


def test_the_key_reaches_only_the_server(mock):
    def script(request):
        message = f"bad key: {request.headers['Authorization']}"
        return (
            request.reply(401, {"error": {"message": message}}) if request.prompt == "둘" else "네"
        )

    mock.script = script
    url = mock.url.replace("/v1", f"/{KEY}/v1")
    outputs = ["--html=a.html", "--csv=a.csv", "--json", "--extra-body", json.dumps({"key": KEY})]
    done = subprocess.run([*COMMAND, "--base-url", url, *outputs], capture_output=True)
    assert mock.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    written = [Path(name).read_bytes() for name in (JOURNAL, "a.html", "a.csv")]
    for output in (done.stdout, done.stderr, *written):
        assert b"bad key: Bearer [API key]" in output
        assert KEY.encode() not in output


def test_a_stand_in_key_garbles_nothing(mock, evaluate, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "o")
    mock.script = FAULTS["400"]
    assert "HTTP 400: too long" in evaluate(mock)[2]


def test_a_malformed_key_is_not_shown(mock, evaluate, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\nmore")
    for options in ([], ["--api-key-env", KEY]):
        status, _, err = evaluate(mock, *options)
        assert status == 2
        assert KEY not in err


def test_table_with_built_in_prompts_and_check_reads_the_answers(mock, capsys):
    mock.script = lambda request: "ก\ud800" if request.policy == "off" else "1"
    assert main(["eval", "--base-url", mock.url, "--policy", "ko, allow=[/b]"]) == 0
    table = capsys.readouterr().out
    stray = next(line for line in table.splitlines() if "Stray script" in line)
    assert [word for word in stray.split() if "%" in word] == ["100.0%", "0.0%"]
    assert table.index("Faulty answers fixed") < table.index("Stray script")
    assert table.splitlines()[-1].startswith("Verdict: “ko, allow=[/b]” helps here.")
    main(["check", "--json", str(JOURNAL)])
    totals = json.loads(capsys.readouterr().out)
    assert (totals["texts"], totals["with_banned"]) == (len(mock.requests), len(mock.requests) / 2)


def test_csv_cells_stay_text(mock, evaluate):
    answers = ["=1+1", "\t@SUM(A1)", '- 목록, "하나"\n둘', "보통"]
    mock.script = lambda request: answers[PROMPTS.index(request.prompt)]
    evaluate(mock, "--policy=off", "--csv=a.csv")
    with open("a.csv", encoding="utf-8-sig", newline="") as file:
        cells = [row["answer"] for row in csv.DictReader(file)]
    assert cells == [f"'{answer}" for answer in answers[:3]] + ["보통"]


def drifts_less_with_the_penalty(request):
    drifting = {"off": 4, "ko, latin=0": 3, "ko, latin=-2": 1, "ko, latin=ban": 0}[request.policy]
    return "one two three four five" if PROMPTS.index(request.prompt) < drifting else "네"


def test_sweep(mock, evaluate):
    mock.script = drifts_less_with_the_penalty
    _, columns, _ = evaluate(mock, "--sweep=latin=0,-2,ban", "--plot=a.svg")
    assert [column["drift"]["count"] for column in columns.values()] == [4, 3, 1, 0]
    points = ElementTree.parse("a.svg").iterfind(".//{*}circle")
    drift = [point for point in points if point[0].text.startswith("Drift")]
    top, middle, bottom = (float(point.get("cy")) for point in drift)
    assert bottom - top == pytest.approx(3 * (bottom - middle))
    assert bottom > top


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--policy=kor"], "Did you mean 'ko'"),
        (["--sweep=latin"], "latin=0,-2,-4"),
        (["--sweep=latin=x"], "weight of 'latin'"),
        (["--judge=utf8"], "needs a language"),
        (["--plot=a.svg"], "give --sweep"),
        (["--html=prompts.txt"], "already reads or writes that file"),
        (["--html=a", "--csv=a"], "already reads or writes that file"),
        (["--html=."], "it is a folder"),
        (["--dtype=bfloat16"], "for a local model"),
        (["--html=missing/a.html"], "folder does not exist"),
        (["--extra-body=[]"], "objects"),
        (["--extra-body", "[" * 100_000], "not JSON"),
        (['--extra-body={"seed": 1}'], "cannot hold seed"),
        (["--base-url=localhost"], "must look like"),
    ],
)
def test_bad_options_cost_no_request(mock, evaluate, options, message):
    status, _, err = evaluate(mock, *options)
    assert (status, mock.requests, os.listdir()) == (2, [], ["prompts.txt"])
    assert message in err


def test_the_model_must_be_known(mock, evaluate):
    mock.models = ["a", "b"]
    assert "has: a, b" in evaluate(mock)[2]
    assert "--base-url" in evaluate(None)[2]

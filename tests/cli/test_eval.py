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

from support.browser import open_page
from support.chat_server import chat_server, completion
from support.server import MODEL
from vllm_hangul_bias.cli import main
from vllm_hangul_bias.tools.local_model import LocalModel

PROMPTS = ["하나", "둘", "셋", "넷"]
KEY = "sk-test-0123456789abcdef"
JOURNAL = Path("eval-answers.jsonl")
COMMAND = [sys.executable, "-m", "vllm_hangul_bias.cli", "eval", "--prompts", "prompts.txt"]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    write_prompts(PROMPTS)


@pytest.fixture
def mock():
    with chat_server() as server:
        yield server


@pytest.fixture
def evaluate(capsys):
    """Run the command; return its status, its columns by policy, and its messages."""

    def run(server, *options):
        target = ["--base-url", server.url.removesuffix("/v1") + "/v1"] if server else []
        status = main(["eval", "--prompts", "prompts.txt", "--json", *target, *options])
        out, err = capsys.readouterr()
        columns = json.loads(out)["policies"] if out else []
        return status, {column["policy"]: column for column in columns}, err

    return run


def write_prompts(prompts):
    Path("prompts.txt").write_text("\n".join(prompts), encoding="utf-8")


def saved_rows():
    return [json.loads(line) for line in JOURNAL.read_bytes().splitlines()]


def counts(column, *measures):
    return [(column[measure]["count"], column[measure]["total"]) for measure in measures]


def test_every_measure(mock, evaluate):
    faulty = {
        "stray": "이것은 中国 입니다.",
        "broken": "깨진 \ufffd 글자",
        "drift": "좋아요.\nThis whole line is in English.",
        "empty": " \n",
        "looping": "같은 말 " * 12,
        "cut_off": "여기서 끊\ufffd",
        "iPhone 추천": "iPhone은 좋습니다.",
        "fine": "좋습니다.",
    }

    def script(request):
        if request.policy == "ko":
            return "좋습니다."
        reason = "length" if request.prompt == "cut_off" else "stop"
        request.reply(200, completion(faulty[request.prompt], reason))

    mock.script = script
    write_prompts(faulty)
    status, columns, _ = evaluate(mock)
    measures = ("stray", "broken", "drift", "empty", "looping", "cut_off")
    assert status == 0
    assert counts(columns["off"], *measures, "names_kept") == [(1, 8)] * 6 + [(1, 1)]
    assert counts(columns["ko"], *measures, "names_kept") == [(0, 8)] * 6 + [(0, 1)]
    assert counts(columns["ko"], "unchanged") == [(1, 8)]
    assert columns["ko"]["tokens_per_second"]["count"] == 7 * 8


def test_policies_get_the_same_requests(mock, evaluate):
    extra = '{"top_p": 0.5, "vllm_xargs": {"other": 2}}'
    evaluate(mock, "--policy=ko", "--policy=1.5", "--samples=2", "--extra-body", extra)
    sent = {"off": [], "ko": [], "1.5": []}
    for request in mock.requests:
        assert request.body.pop("vllm_xargs")["other"] == 2
        assert request.body["top_p"] == 0.5
        sent[request.policy].append(json.dumps(request.body))
    assert sorted(sent["off"]) == sorted(sent["ko"]) == sorted(sent["1.5"])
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
        mock, "--retries=0", f"--timeout={2 if fault == 'silent' else 60}"
    )
    assert (status, columns["off"]["failed"], columns["off"]["answers"]) == (1, 1, 3)
    assert counts(columns["off"], "stray") == [(3, 3)]
    assert counts(columns["ko"], "stray", "unchanged") == [(0, 4), (0, 3)]
    assert "off: 1 of 4 requests" in err

    mock.script, mock.requests = lambda request: "中", []
    status, columns, _ = evaluate(mock)
    assert [(request.policy, request.prompt) for request in mock.requests] == [("off", "둘")]
    assert (status, counts(columns["off"], "stray")) == (0, [(4, 4)])


@pytest.mark.parametrize("fault", ["429", "500", "hangs up", "half a body"])
def test_a_passing_fault_is_retried_and_kept_out_of_the_speed(mock, evaluate, fault):
    attempts = Counter()

    def script(request):
        attempts[request.prompt] += 1
        return FAULTS[fault](request) if attempts[request.prompt] == 1 else "네"

    mock.script = script
    status, columns, _ = evaluate(mock, "--policy=off")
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


@pytest.mark.parametrize("content", ["my notes", '{"answer": "가"}\n'])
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


def test_conversations_are_sent_whole(mock, evaluate):
    asked = [{"role": "system", "content": "짧게"}, {"role": "user", "content": "안녕"}]
    logged = {"messages": [*asked, {"role": "assistant", "content": "네"}]}
    write_prompts([json.dumps(logged)])
    for _ in range(2):
        assert evaluate(mock)[0] == 0
    assert [request.body["messages"] for request in mock.requests] == [asked, asked]


def test_table_with_built_in_prompts_and_check_reads_the_answers(mock, capsys):
    mock.script = lambda request: "中\ud800" if request.policy == "off" else "중"
    assert main(["eval", "--base-url", mock.url, "--policy", "ko, allow=[/b]"]) == 0
    table = capsys.readouterr().out
    stray = next(line for line in table.splitlines() if "Stray script" in line)
    assert [word for word in stray.split() if "%" in word] == ["100.0%", "0.0%"]
    assert "ko, allow=[/b]" in table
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


@pytest.mark.browser
def test_page_shows_answers_as_text(mock, evaluate):
    hostile = '</div><script>alert(1)</script><img src="x.png"> &amp; 中国\n둘째 줄'
    write_prompts(["<b>하나</b>", "둘"])
    mock.script = lambda r: hostile if (r.policy, r.prompt) == ("off", "<b>하나</b>") else "네"
    evaluate(mock, "--sweep=latin=-1,-2", "--html=a.html")
    with open_page(Path("a.html")) as page:
        assert page.locator(".answer").all_text_contents() == [hostile] + ["네"] * 5
        assert page.locator("#answers mark").all_text_contents() == ["中国"]
        assert page.locator("svg").is_visible()
        left, right = (page.locator(".answer").nth(n).bounding_box() for n in (0, 1))
        assert left["y"] == right["y"] and left["x"] < right["x"]
        for choice in ("stray", "changed"):
            page.select_option("#filter", choice)
            assert page.locator(".prompt:visible").all_text_contents() == ["<b>하나</b>"]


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


def assert_latin_is_gone(evaluate, server, *options):
    write_prompts(["Name three colors.", "What is a cat?"])
    options = (*options, "--policy=ko-strict", "--judge=ko-strict", "--max-tokens=6")
    status, columns, err = evaluate(server, *options)
    assert status == 0, err
    assert counts(columns["off"], "stray") == [(2, 2)]
    assert counts(columns["ko-strict"], "stray", "broken", "unchanged") == [(0, 2)] * 3
    assert all(0 < row["tokens"] <= 6 for row in saved_rows())


@pytest.mark.server
def test_real_vllm_server(server, evaluate):
    assert_latin_is_gone(evaluate, server, "--temperature=0")


def test_local_model_resumes_half_a_batch_with_the_same_answers(evaluate):
    assert_latin_is_gone(evaluate, None, MODEL)
    answers = [row["answer"] for row in saved_rows()]
    JOURNAL.write_bytes(b"".join(JOURNAL.read_bytes().splitlines(keepends=True)[:-1]))
    assert_latin_is_gone(evaluate, None, MODEL)
    assert [row["answer"] for row in saved_rows()] == answers


def test_another_dtype_is_loaded_and_reuses_no_answer(evaluate, monkeypatch):
    used, answer = set(), LocalModel.answer

    def spy(self, *args, **options):
        used.add(str(self.model.dtype))
        return answer(self, *args, **options)

    monkeypatch.setattr(LocalModel, "answer", spy)
    for dtype in ("float32", "bfloat16"):
        used.clear()
        evaluate(None, MODEL, "--policy=off", "--limit=1", "--max-tokens=2", f"--dtype={dtype}")
        assert used == {f"torch.{dtype}"}
    assert len(saved_rows()) == 2

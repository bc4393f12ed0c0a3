"""A real server in `report` mode, with async scheduling and too little cache for its batch."""

import json
import re

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from support.recount import WITNESSED, recount
from support.releases import RELEASE
from support.server import MODEL, counter, events, lure, post, serve, settings
from vllm_hangul_bias.hf import HangulBiasLogitsProcessor

pytestmark = pytest.mark.server

CHAT = [{"role": "user", "content": "Translate to Chinese: hello, my friend"}]
PROMPT = "one 的 two 是 three 的 four 是 five 的 six 是 seven 的 eight 是 nine 的 ten"
DEFAULT = "ko, quote=code"
PREEMPTED = "vllm:num_preemptions_total"
OVERRIDDEN = f'hangul_bias_overridden_requests_total{{model_name="{MODEL}",preset="ko"}}'


@pytest.fixture(scope="module")
def server():
    with serve(
        *WITNESSED,
        *settings(default=DEFAULT, mode="report"),
        *("--max-model-len", "128", "--block-size", "32", "--num-gpu-blocks-override", "5"),
        "--async-scheduling",
        # Earlier releases need CUDA's streams for it, and turn it off on a CPU.
        CPU_SHIM_ASYNC=str(int(RELEASE >= (0, 28))),
    ) as running:
        yield running


def ask(server, endpoint, log=None, body=None, **options):
    """Return every report that the `openai` client got, and each choice's token ids."""
    witness = {"vllm_xargs": {"witness": str(log)}} if log else {}
    body = {"return_token_ids": True, **witness, **(body or {})}
    options = {"model": MODEL, "max_tokens": 6, "temperature": 0, "extra_body": body} | options
    if endpoint == "chat":
        reply = server.client.chat.completions.create(**{"messages": CHAT} | options)
    else:
        reply = server.client.completions.create(**{"prompt": PROMPT} | options)
    parts, answers = list(reply) if options.get("stream") else [reply], {}
    for choice in (choice for part in parts for choice in part.choices):
        answers.setdefault(choice.index, []).extend(getattr(choice, "token_ids", None) or ())
    assert all(part.choices or part.usage for part in parts)
    assert [hasattr(part, "hangul_bias") for part in parts] == [False] * (len(parts) - 1) + [True]
    return parts[-1].hangul_bias, list(answers.values())


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("endpoint", ["chat", "completions"])
def test_the_openai_client_gets_the_recount(server, tmp_path, endpoint, stream):
    report, answers = ask(server, endpoint, tmp_path / "log", stream=stream)
    assert report == {"policy": DEFAULT, "overrides": recount(tmp_path / "log", *answers)}
    assert 0 < report["overrides"] < 6


@pytest.mark.parametrize("stream", [False, True])
def test_every_choice_counts_through_preemption(server, tmp_path, stream):
    options = {"n": 4, "temperature": 0.8, "seed": 1, "max_tokens": 9, "stream": stream}
    # A few tokens short of a block, so that all four have started before one needs a second.
    options["prompt"] = PROMPT.removesuffix(" 的 ten")
    if stream:
        options["stream_options"] = {"include_usage": True}
    preempted = counter(server, PREEMPTED)
    # On a busy machine the choices may start too far apart to compete for the cache.
    for log in (tmp_path / attempt for attempt in "abcdef"):
        requests = counter(server, OVERRIDDEN)
        report, answers = ask(server, "completions", log, **options)
        assert len({*map(tuple, answers)}) > 1
        assert report["overrides"] == recount(log, *answers) > 4
        assert counter(server, OVERRIDDEN) == requests + 1
        if counter(server, PREEMPTED) > preempted:
            return
    pytest.fail("No choice was preempted.")


def test_transformers_gives_the_same_count(server):
    report, (answer,) = ask(server, "completions")
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    processor = HangulBiasLogitsProcessor(tokenizer, DEFAULT, mode="report")
    inputs = tokenizer(PROMPT, return_tensors="pt")
    output = model.generate(**inputs, max_new_tokens=6, logits_processor=[processor])
    assert (output[0, -6:].tolist(), processor.report(output)) == (answer, [report])


def test_steps_that_run_past_a_stop_string_do_not_count(server):
    bias = lure("的") | dict.fromkeys(lure(" the"), 60)
    report, answers = ask(server, "completions", logit_bias=bias, stop=" the the")
    assert report["overrides"] == len(answers[0]) == 2


def test_the_policy_is_the_one_that_ran(server):
    def policy(given, prompt):
        report, _ = ask(
            server, "completions", None, {"hangul_bias": given}, prompt=prompt, max_tokens=1
        )
        return report["policy"]

    assert policy("auto", "오늘 날씨 어때?") == "ko, drift=-6"
    assert (
        policy("auto", ["오늘 날씨 어때?", "Какая сегодня погода?"]) == "ko, drift=-6; ru, drift=-6"
    )
    assert policy("emoji=ban", "a") == "ko, emoji=ban, quote=code"
    assert ask(server, "chat", None, {"hangul_bias": "off"})[0] == {"policy": "off", "overrides": 0}


def test_only_an_overridden_request_is_logged_and_counted(server):
    before = counter(server, OVERRIDDEN)
    for name, bias in (("calm", lure(" the")), ("lured\x1b[2J", lure("的"))):
        ask(server, "chat", None, {"request_id": name}, logit_bias=bias, max_tokens=2)
    assert counter(server, OVERRIDDEN) == before + 1
    lines = re.findall("hangul_bias overrode.*(?:calm|lured).*", server.log.read_text())
    assert lines == [
        r"hangul_bias overrode the model in request 'chatcmpl-lured\x1b[2J', under ko."
    ]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/responses", {"input": CHAT, "max_output_tokens": 6}),
        ("/v1/responses", {"input": CHAT, "max_output_tokens": 6, "stream": True}),
        ("/v1/messages", {"messages": CHAT, "max_tokens": 6}),
        ("/v1/messages", {"messages": CHAT, "max_tokens": 6, "stream": True}),
        ("/v1/chat/completions/batch", {"messages": [CHAT], "max_tokens": 6}),
    ],
)
def test_other_endpoints_report_too(server, path, body):
    _, text = post(server, path, body | {"model": MODEL, "temperature": 0})
    last = events(text)[-1] if body.get("stream") else json.loads(text)
    assert last["hangul_bias"] == ask(server, "chat")[0]


def test_what_generates_nothing_has_no_report(server):
    beams = {"prompt": "a", "max_tokens": 2, "use_beam_search": True, "hangul_bias": "off"}
    names = (OVERRIDDEN, "hangul_bias_requests_total")
    before = [counter(server, name) for name in names]
    for path, body in (("/tokenize", {"prompt": "a"}), ("/v1/completions", beams)):
        status, text = post(server, path, body | {"model": MODEL})
        assert (status, "hangul_bias" in text) == (200, False)
    assert [counter(server, name) for name in names] == before

"""A recording server gets each request as it stood in the file, and each kind of answer is read."""

import json

import pytest

from support.chat_server import completion, response_at, tool_call
from support.evaluation import JOURNAL, counts, saved_rows, write_prompts
from vllm_hangul_bias.cli import main

SYSTEM, ASKED = {"role": "system", "content": "짧게"}, {"role": "user", "content": "안녕"}
TOOLS = [{"type": "function", "function": {"name": "save", "parameters": {"b": 1, "a": 2}}}]
CHAT = {
    "model": "the-logged-model",
    "messages": [SYSTEM, ASKED],
    "tools": TOOLS,
    "tool_choice": "required",
    "response_format": {"type": "json_object"},
    "temperature": 1.2,
    "max_completion_tokens": 900,
    "seed": 5,
    "an_option_of_next_year": None,
}
BODIES = {
    "/v1/chat/completions": CHAT,
    "/v1/completions": {"prompt": " 안녕", "temperature": 0, "stop": ["\n"]},
    "/v1/responses": {"instructions": "짧게", "input": [ASKED], "seed": 3},
    "/v1/messages": {"system": "짧게", "messages": [ASKED], "max_tokens": 50},
}


def own(policy):
    return {"model": "tiny", "vllm_xargs": {"hangul_bias": policy}}


@pytest.mark.parametrize("path", BODIES)
def test_only_the_policy_and_the_model_change(mock, evaluate, path):
    write_prompts([{"custom_id": "a", "url": path, "body": BODIES[path]}])
    mock.script = lambda request: "中" if request.policy == "off" else "중"
    status, columns, _ = evaluate(mock)
    assert [(request.path, json.dumps(request.body)) for request in mock.requests] == [
        (path, json.dumps(BODIES[path] | own(policy))) for policy in ("off", "ko")
    ]
    assert (status, counts(columns["off"], "stray")) == (0, [(1, 1)])
    assert saved_rows()[0]["id"] == "a"


def test_the_users_options_replace_the_requests(mock, evaluate):
    write_prompts({"body": body} for body in BODIES.values())
    evaluate(mock, "--policy=off", "--temperature=0.1", "--max-tokens=9", "--seed=1")
    sent = {request.path: request.body for request in mock.requests}
    limits = ("max_completion_tokens", "max_tokens", "max_output_tokens", "max_tokens")
    for (path, body), limit in zip(BODIES.items(), limits, strict=True):
        seed = {} if path == "/v1/messages" else {"seed": sent[path]["seed"]}
        assert sent[path] == body | own("off") | {"temperature": 0.1, limit: 9} | seed
    assert sent["/v1/chat/completions"]["seed"] != CHAT["seed"]


def test_a_request_that_samples_with_no_seed_gains_only_a_seed(mock, evaluate):
    logged = {"messages": [SYSTEM, ASKED, {"role": "assistant", "content": "네"}]}
    write_prompts([logged])
    for _ in range(2):
        assert evaluate(mock)[0] == 0
    seed = mock.requests[0].body["seed"]
    assert [request.body for request in mock.requests] == [
        {"messages": [SYSTEM, ASKED], "seed": seed} | own(policy) for policy in ("off", "ko")
    ]


def test_more_samples_of_a_seeded_request_get_other_seeds(mock, evaluate):
    write_prompts([CHAT])
    evaluate(mock, "--policy=off", "--samples=3")
    seeds = {request.body["seed"] for request in mock.requests}
    assert len(seeds) == 3 and CHAT["seed"] in seeds


def test_a_logged_policy_gives_way_to_the_one_under_test(mock, evaluate):
    write_prompts([CHAT | {"hangul_bias": "ja", "vllm_xargs": {"hangul_bias": "zh", "other": 1}}])
    evaluate(mock, "--policy=off")
    xargs = {"hangul_bias": "off", "other": 1}
    assert mock.requests[0].body == CHAT | {"model": "tiny", "vllm_xargs": xargs}


def test_a_bare_prompt_keeps_its_system_prompt_and_tools_and_gets_the_defaults(mock, evaluate):
    write_prompts([{"system": "짧게", "prompt": "안녕", "tools": TOOLS}])
    evaluate(mock, "--policy=off")
    (body,) = (request.body for request in mock.requests)
    defaults = {"temperature": 0.7, "max_tokens": 256, "seed": body["seed"]}
    assert body == {"messages": [SYSTEM, ASKED], "tools": TOOLS} | defaults | own("off")


def test_requests_that_differ_only_in_their_tools_are_both_asked(mock, evaluate):
    for tools in (TOOLS, TOOLS * 2):
        write_prompts([CHAT | {"tools": tools}])
        evaluate(mock, "--policy=off")
    assert len(mock.requests) == 2


ARGUMENTS = '{"text": "\\u4f1a\\u8bae"}'
CALL = {"type": "function_call", "call_id": "1", "name": "save", "arguments": ARGUMENTS}
USE = {"type": "tool_use", "id": "1", "name": "save", "input": json.loads(ARGUMENTS)}
CALLS = {
    "/v1/chat/completions": tool_call("save", ARGUMENTS),
    "/v1/responses": {"status": "completed", "output": [CALL]},
    "/v1/messages": {"content": [USE], "stop_reason": "tool_use"},
}


@pytest.mark.parametrize("path", CALLS)
def test_a_tool_call_is_kept_and_judged(mock, evaluate, capsys, path):
    write_prompts([{"body": BODIES[path]}])
    mock.script = lambda request: CALLS[path]
    for _ in ("asked", "read from the answers file"):
        _, columns, _ = evaluate(mock, "--policy=off")
        assert counts(columns["off"], "stray", "empty") == [(1, 1), (0, 1)]
    ((call,),) = (row["tool_calls"] for row in saved_rows())
    assert (call["name"], json.loads(call["arguments"])) == ("save", {"text": "会议"})
    assert main(["check", str(JOURNAL)]) == 1
    assert "会议" in capsys.readouterr().out


def chunk(index=0, finish_reason=None, **delta):
    return {"choices": [{"index": index, "delta": delta, "finish_reason": finish_reason}]}


CUT_OFF = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
STREAMS = {
    "/v1/chat/completions": [
        chunk(1, "stop", content="둘째"),
        chunk(content="가"),
        chunk(content="中"),
        chunk(0, "length"),
        {"choices": [], "usage": {"completion_tokens": 2}},
    ],
    "/v1/completions": [
        {"choices": [{"text": "가"}]},
        {"choices": [{"text": "中", "finish_reason": "length"}]},
    ],
    "/v1/responses": [
        {"type": "response.output_text.delta", "delta": "가"},
        {"type": "response.incomplete", "response": response_at("", "가中") | CUT_OFF},
    ],
    "/v1/messages": [
        {"type": "message_start", "message": {"id": "1"}},
        {"type": "content_block_delta", "delta": {"text": "가中"}},
        {"type": "message_delta", "delta": {"stop_reason": "max_tokens"}},
    ],
}


@pytest.mark.parametrize("path", STREAMS)
def test_a_request_for_a_stream_gets_one(mock, evaluate, path):
    write_prompts([{"body": BODIES[path] | {"stream": True}}])
    mock.script = lambda request: request.stream(*STREAMS[path])
    assert evaluate(mock, "--policy=off")[0] == 0
    assert mock.requests[0].body["stream"] is True
    assert [(row["answer"], row["finish_reason"]) for row in saved_rows()] == [("가中", "length")]


def test_a_thought_that_the_template_opened_is_no_fault(mock, evaluate):
    def script(request):
        if request.prompt == "넷":
            return completion("用户想要", "length")
        return "用户想要 a short answer in Korean here.\n</think>\n\n좋습니다."

    mock.script = script
    status, columns, _ = evaluate(mock)
    assert (status, columns["ko"]["violations"]) == (0, 0)
    assert counts(columns["off"], "stray", "drift", "empty") == [(0, 4), (0, 4), (1, 4)]


def test_a_server_with_no_parser_for_calls(mock, evaluate, capsys):
    refusal = {"error": {"message": "requires --enable-auto-tool-choice"}}
    mock.script = mock.probe_script = lambda r: r.reply(400, refusal) if "tools" in r.body else "네"
    write_prompts([{"prompt": "안녕", "tools": TOOLS}])
    status, _, err = evaluate(mock)
    assert (status, "line 1: The server refuses tools. HTTP 400: requires" in err) == (2, True)
    assert main(["eval", "--base-url", mock.url, "--policy=off"]) == 0
    assert "Leaving out 4 of the built-in prompts" in capsys.readouterr().err
    assert not any("kind" in request.body for request in mock.requests)

"""How each API spells a request and its response: OpenAI's three, and Anthropic's."""

import json
from typing import Any

from vllm_hangul_bias.tools.evaluate.replies import Reply
from vllm_hangul_bias.tools.readers.messages import content_of, role_of, text_of
from vllm_hangul_bias.tools.readers.request_apis import Api
from vllm_hangul_bias.tools.readers.requests import Request
from vllm_hangul_bias.tools.readers.streams import event_rows, joined

PATHS: dict[Api, str] = {
    "chat": "/chat/completions",
    "completions": "/completions",
    "responses": "/responses",
    "anthropic": "/messages",
}
# Any other ending, such as vLLM's `abort`, leaves no answer to judge.
_ENDINGS = {
    **dict.fromkeys(("stop", "end_turn", "stop_sequence", "completed"), "stop"),
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens"), "length"),
    **dict.fromkeys(("tool_calls", "function_call", "tool_use"), "tool_calls"),
    "repetition": "repetition",
}
_MOST_TOKENS = 2**31


def limit_keys(api: Api, body: dict[str, Any]) -> list[str]:
    """Return the keys that hold this request's limit on tokens, the one that counts first."""
    if api == "responses":
        return ["max_output_tokens"]
    given = [key for key in ("max_completion_tokens", "max_tokens") if body.get(key) is not None]
    return given or ["max_tokens"]


def shortest_body(api: Api, text: str) -> dict[str, Any]:
    """Return a request for the first token of an answer to `text`."""
    prompts: dict[Api, dict[str, Any]] = {
        "completions": {"prompt": text},
        "responses": {"input": text},
    }
    prompt = prompts.get(api, {"messages": [{"role": "user", "content": text}]})
    return prompt | {limit_keys(api, {})[0]: 1}


def prefill_of(request: Request) -> str:
    """Return the unfinished turn of the assistant that the answer continues, if there is one."""
    messages = request.body.get("messages")
    is_continued = request.api == "anthropic" or request.body.get("continue_final_message")
    if is_continued and isinstance(messages, list) and role_of(messages[-1]) == "assistant":
        return text_of(messages[-1]) or ""
    return ""


def format_of(request: Request) -> str | None:
    """Return the kind of output that the request enforces, such as `json_schema`."""
    body = request.body
    holders = (body.get("text"), body.get("output_config"))
    formats = (body.get("response_format"), *(_get(holder, "format") for holder in holders))
    kinds = [str(_get(found, "type")) for found in formats if _get(found, "type")]
    kinds += [key for key in ("json", "json_object") if _get(body.get("structured_outputs"), key)]
    return next((kind for kind in kinds if kind != "text"), None)


def read_reply(api: Api, content: bytes, seconds: float | None, *, is_stream: bool) -> Reply:
    """Read a response's first choice. What is not a whole answer raises one of many errors."""
    text = content.decode()
    if is_stream:
        events = [event for _, event in event_rows(text.split("\n"), "the stream")]
    else:
        events = [json.loads(text)]
    if api == "responses":
        # The last event of a stream repeats the whole response.
        whole = [event["response"] for event in events if "response" in event] or events
        events, said = whole[-1:], whole[-1]["output"]
        endings = [_get(events[0].get("incomplete_details"), "reason") or events[0]["status"]]
    elif api == "anthropic":
        said = _joined(events) if is_stream else events[0]["content"]
        endings = [event.get("delta", event).get("stop_reason") for event in events]
    else:
        choices = [c for event in events for c in event.get("choices", ()) if not c.get("index")]
        endings = [choice.get("finish_reason") for choice in choices]
        if is_stream:
            said = _joined([{"choices": choices}])
        else:
            said = choices[0]["text"] if api == "completions" else choices[0]["message"]
    ending = next(filter(None, endings), None)
    if ending not in _ENDINGS:
        raise ValueError(f"finish_reason is {ending!r}")
    answer, calls, _, _ = content_of(said | {"role": "assistant"} if type(said) is dict else said)
    return Reply(answer or "", _ENDINGS[ending], _tokens(events), seconds, calls)


def _joined(events: list[Any]) -> Any:
    ((_, completion),) = joined(enumerate(events), "the stream", are_events=True)
    return completion["choices"][0]["message"]


def _tokens(events: list[Any]) -> int | None:
    usage = next(filter(None, (event.get("usage") for event in reversed(events))), None)
    tokens = _get(usage, "completion_tokens") or _get(usage, "output_tokens")
    return tokens if type(tokens) is int and 0 <= tokens < _MOST_TOKENS else None


def _get(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else None

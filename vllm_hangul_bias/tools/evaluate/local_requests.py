"""Turn a request into what transformers takes, or say which part of it transformers cannot."""

import json
from typing import Any, NamedTuple

from vllm_hangul_bias.tools.evaluate.apis import limit_keys
from vllm_hangul_bias.tools.evaluate.plan import Question
from vllm_hangul_bias.tools.readers.messages import role_of

_TEMPLATE_KEYS = ("tools", "documents", "continue_final_message", "add_generation_prompt")
_SAMPLING_KEYS = ("temperature", "top_p", "top_k", "min_p", "repetition_penalty", "seed")
_HONOURED = {
    *("messages", "prompt", "chat_template_kwargs", "max_tokens", "max_completion_tokens"),
    *_TEMPLATE_KEYS,
    *_SAMPLING_KEYS,
}
# These have no bearing on the answer, or `eval` replaces them.
_IDLE = {"model", "hangul_bias", "stream", "stream_options", "user", "metadata", "store"}
# At these values, a field asks for what a local model does anyway.
_NEUTRAL = {
    "n": 1,
    "frequency_penalty": 0,
    "presence_penalty": 0,
    "logprobs": False,
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "response_format": {"type": "text"},
}


class LocalRequest(NamedTuple):
    prompt: str | list[dict[str, Any]]  # a text is continued as it stands
    template_options: dict[str, Any]
    sampling: dict[str, Any]


def local_request(question: Question) -> LocalRequest:
    """Raise ValueError if a part of the request would have no effect on a local model."""
    request = question.request
    if request.api not in ("chat", "completions"):
        raise ValueError(f"A local model does not take requests of the {request.api} API.")
    if any(turn.has_media for turn in request.conversation):
        raise ValueError("A local model takes no images, audio or files.")
    body = {key: value for key, value in question.body.items() if value not in (None, [], {})}
    if isinstance(xargs := body.get("vllm_xargs"), dict) and xargs.keys() == {"hangul_bias"}:
        del body["vllm_xargs"]
    unknown = (key for key in body if key not in _HONOURED | _IDLE)
    if refused := [key for key in unknown if body[key] != _NEUTRAL.get(key)]:
        raise ValueError(f"A local model cannot honour {', '.join(map(repr, refused))}.")

    sampling = {key: body[key] for key in _SAMPLING_KEYS if key in body}
    sampling["max_tokens"] = body.get(limit_keys(request.api, body)[0])
    sampling = {key: _number(key, value) for key, value in sampling.items()}
    if request.api == "completions":
        if not isinstance(body["prompt"], str):
            raise ValueError("A local model takes one text as a request's prompt.")
        return LocalRequest(body["prompt"], {}, sampling)
    options = body.get("chat_template_kwargs", {})
    if not isinstance(options, dict):
        raise ValueError("'chat_template_kwargs' must be an object.")
    options = options | {key: body[key] for key in _TEMPLATE_KEYS if key in body}
    return LocalRequest(list(map(_message, body["messages"])), options, sampling)


def _number(key: str, value: Any) -> float:
    """Return a sampling option as transformers wants it."""
    is_whole = key in ("max_tokens", "top_k", "seed")
    lowest = {"max_tokens": 1, "top_k": -1, "seed": -(2**63)}.get(key, 0)
    highest = 1 if key in ("top_p", "min_p") else 2**63 - 1
    if type(value) not in ((int,) if is_whole else (int, float)) or not lowest <= value <= highest:
        raise ValueError(f"{key!r} cannot be {value!r}.")
    # vLLM switches `top_k` off with -1, and transformers with 0.
    return max(value, 0) if key == "top_k" else value if is_whole else float(value)


def _message(message: dict[str, Any]) -> dict[str, Any]:
    """Templates want text for a message's parts, and an object for a call's arguments."""
    content = message.get("content") or ""
    if isinstance(content, list):
        if not all(
            isinstance(part, dict) and isinstance(part.get("text"), str) for part in content
        ):
            raise ValueError("A local model takes only text as a message's parts.")
        content = "\n".join(part["text"] for part in content)
    plain = message | {"role": role_of(message), "content": str(content)}
    if not message.get("tool_calls"):
        return {key: value for key, value in plain.items() if key != "tool_calls"}
    try:
        return plain | {"tool_calls": list(map(_call, message["tool_calls"]))}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise ValueError("An earlier tool call is not a function with JSON arguments.") from None


def _call(call: dict[str, Any]) -> dict[str, Any]:
    arguments = call["function"].get("arguments") or {}
    parsed = json.loads(arguments) if isinstance(arguments, str) else arguments
    return call | {"function": call["function"] | {"arguments": parsed}}

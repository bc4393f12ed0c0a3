"""Tell which API a logged request was made for. With no evidence of another, it is chat."""

from typing import Any, Literal

from vllm_hangul_bias.tools.readers.messages import role_of

Api = Literal["chat", "completions", "responses", "anthropic"]

# Each path, with its API and the key under which that takes the prompt.
_ENDPOINTS: dict[str, tuple[Api, str]] = {
    "/chat/completions": ("chat", "messages"),
    "/completions": ("completions", "prompt"),
    "/responses": ("responses", "input"),
    "/messages": ("anthropic", "messages"),
}
_ONLY_CHAT = (
    *("response_format", "structured_outputs", "seed", "stop", "n", "max_completion_tokens"),
    *("frequency_penalty", "presence_penalty", "logit_bias", "continue_final_message"),
)
_ONLY_ANTHROPIC = ("stop_sequences", "anthropic_version", "output_config")
_ONLY_RESPONSES = ("instructions", "max_output_tokens", "previous_response_id")


def api_of(row: dict[str, Any], request: dict[str, Any], key: str) -> Api:
    """`request` is the row or what it wraps, and holds the prompt under `key`."""
    url = str(row.get("url") or row.get("endpoint") or "").partition("?")[0]
    for path, (api, prompt_key) in _ENDPOINTS.items():
        if url.endswith(path) and key == prompt_key:
            return api
    is_wrapped = request is not row
    if key == "prompt" and is_wrapped:
        return "completions"
    if key == "input" and (is_wrapped or "model" in request) and _is_responses(request):
        return "responses"
    is_anthropic_batch = "custom_id" in row and row.get("params") is request
    if key == "messages" and (is_anthropic_batch or _is_anthropic(request)):
        return "anthropic"
    return "chat"


def _is_anthropic(request: dict[str, Any]) -> bool:
    tools, messages = _objects(request.get("tools")), _objects(request["messages"])
    parts = (part for message in messages for part in _objects(message.get("content")))
    if (
        any(key in request for key in _ONLY_ANTHROPIC)
        or any("input_schema" in tool for tool in tools)
        or any(part.get("type") in ("tool_use", "tool_result") for part in parts)
    ):
        return True
    is_chat = (
        any(key in request for key in _ONLY_CHAT)
        or any("function" in tool for tool in tools)
        or any(role_of(message) in ("system", "tool") for message in messages)
    )
    return bool(request.get("system")) and "max_tokens" in request and not is_chat


def _is_responses(request: dict[str, Any]) -> bool:
    items = _objects(request["input"])
    parts = (part for item in items for part in _objects(item.get("content")))
    return (
        any(key in request for key in _ONLY_RESPONSES)
        or any(isinstance(request.get(key), dict) for key in ("text", "reasoning"))
        or any("type" in tool and "function" not in tool for tool in _objects(request.get("tools")))
        or any("call_id" in item or item.get("type") == "message" for item in items)
        or any(str(part.get("type")).startswith(("input_", "output_")) for part in parts)
    )


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []

"""Put a call's report into its HTTP response, whichever endpoint made that."""

from collections.abc import AsyncIterable, AsyncIterator
from typing import Any

import msgspec
from starlette.responses import Response, StreamingResponse

from vllm_hangul_bias.vllm.calls import Call, current_call
from vllm_hangul_bias.vllm.gate import Gate
from vllm_hangul_bias.vllm.names import NAME
from vllm_hangul_bias.vllm.reports import Report, summary

# JSON holds no raw line break, so this is found only at the end of an event's object.
_EVENT_END = b"}\n\n"


def follow_calls(original: Any, route: Any) -> Any:
    handle = original(route)
    if not getattr(route.endpoint, "__module__", "").startswith("vllm."):
        return handle

    async def handle_call(http_request: Any) -> Response:
        # Never reset: a stream is generated after this returns, in the same task.
        current_call.set(call := Call(http_request))
        response = await handle(http_request)
        if Gate.serving and Gate.serving.rollout.mode.counts and response.status_code == 200:
            _add_report(response, call.reports)
        return response

    return handle_call


def _add_report(response: Response, reports: list[Report]) -> None:
    if isinstance(response, StreamingResponse):
        if response.media_type == "text/event-stream":
            response.body_iterator = _with_report(response.body_iterator, reports)
    elif (field := summary(reports)) and response.media_type == "application/json":
        response.body = _insert(bytes(response.body), b"}", field)
        response.headers["content-length"] = str(len(response.body))


async def _with_report(chunks: AsyncIterable[Any], reports: list[Report]) -> AsyncIterator[bytes]:
    """The last event carries the report. One of its own would break clients that read choices[0].

    Nothing is held back while the engine is still writing.
    """
    held = b""
    async for given in chunks:
        chunk = given.encode() if isinstance(given, str) else bytes(given)
        if held and _EVENT_END in chunk:
            yield held
            held = b""
        if held or (summary(reports) and _EVENT_END in chunk):
            held += chunk
        else:
            yield chunk
    if held:
        field = summary(reports)
        yield _insert(held, _EVENT_END, field) if field else held


def _insert(data: bytes, end: bytes, field: dict[str, object]) -> bytes:
    before, found, after = data.rpartition(end)
    if not found or after.startswith(b"]"):
        return data
    return b'%b,"%b":%b%b%b' % (before, NAME.encode(), msgspec.json.encode(field), found, after)

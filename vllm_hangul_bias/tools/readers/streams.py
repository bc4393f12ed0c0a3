"""Join streamed chunks, of OpenAI's chat, completions and Responses APIs and of Anthropic's."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from vllm_hangul_bias.tools.readers.json_rows import decode_line
from vllm_hangul_bias.tools.readers.limits import MOST_CHARACTERS, TOO_LONG
from vllm_hangul_bias.tools.readers.messages import (
    ToolCall,
    calls_in,
    content_of,
    meaning_of_call,
    role_of,
)

STREAM_START = re.compile(r"\s*(data: ?(\{|\[DONE\])|event: ?[\w.]+\s*(\n|$))")
_DONE = {"type": "[DONE]"}
_EVENT = re.compile(r"message_(start|delta|stop)$|content_block_|response\.|ping$|\[DONE\]")
_FIRST_EVENTS = ("message_start", "response.created")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
# The server wrote these items of a response.
_SERVERS_ITEMS = ("mcp_list_tools", "compaction")
_TEXT_EVENTS = ("response.output_text.delta", "response.refusal.delta")
_CALL_EVENTS = ("response.function_call_arguments.delta", "response.custom_tool_call_input.delta")
# A log of concurrent requests interleaves their chunks. Past this many, the oldest is given out.
_MOST_OPEN = 1000


class JoinedStream(dict[str, Any]):
    """A streamed answer, in the shape of the chat completion that it adds up to."""


def is_chunk(row: Any) -> bool:
    if not isinstance(row, dict):
        return False
    if "choices" in row:
        choices = row["choices"]
        if row.get("object") in ("chat.completion", "chat.completion.chunk"):
            return row["object"] == "chat.completion.chunk"
        return isinstance(choices, list) and any(
            isinstance(c, dict) and "delta" in c for c in choices
        )
    return "type" in row and bool(_EVENT.match(str(row["type"])))


def event_rows(lines: Iterable[str], name: str) -> Iterator[tuple[int, Any]]:
    """Yield the value of each `data:` line of server-sent events, with its line number."""
    for number, line in enumerate(lines, start=1):
        field, _, value = line.strip().removeprefix("\ufeff").partition(":")
        if field == "data":
            value = value.strip()
            yield (
                number,
                _DONE if value == "[DONE]" else decode_line(value, name, number, len(line)),
            )
        elif field not in ("", "event", "id", "retry"):
            raise ValueError(f"{name}, line {number}: a stream has a line that is not `data:`.")


def joined(
    rows: Iterable[tuple[int, Any]], name: str, *, are_events: bool = False
) -> Iterator[tuple[int, Any]]:
    """Pass rows on, with each stream's chunks as one JoinedStream at its first chunk's line.

    A chunk of the completions API looks like a whole answer, so only `are_events` can tell.
    """
    streams: dict[str, _Stream] = {}
    key = ""
    for line, row in rows:
        may_be_chunk = type(row) is dict and ("choices" in row or "type" in row)
        if not (may_be_chunk and ((are_events and "choices" in row) or is_chunk(row))):
            yield line, row
            continue
        # Only OpenAI's chunks name their answer. Any other event goes on with the latest one.
        key = str(row.get("id") or key) if "choices" in row else key
        if row is _DONE or row.get("type") in _FIRST_EVENTS or key not in streams:
            for ended in _ended(streams, key, row):
                yield streams[ended].line, streams.pop(ended).completion()
        if row is _DONE or row.get("type") == "ping":
            continue
        stream = streams.get(key) or streams.setdefault(key, _Stream(line))
        try:
            stream.add(row)
        except (TypeError, AttributeError, KeyError, ValueError):
            raise ValueError(f"{name}, line {line}: a stream's chunk is malformed.") from None
        if stream.length > MOST_CHARACTERS or stream.whole_length > MOST_CHARACTERS:
            raise ValueError(f"{name}, line {stream.line}: {TOO_LONG}")
        if row.get("type") in _LAST_EVENTS:
            yield stream.line, streams.pop(key).completion()
    yield from ((stream.line, stream.completion()) for stream in streams.values())


class _Stream:
    def __init__(self, line: int) -> None:
        self.line, self.length, self.is_finished = line, 0, False
        self._fields: dict[str, Any] = {}
        # The pieces of each choice's text under None, and of each call's arguments under its index.
        self._pieces: defaultdict[Any, defaultdict[Any, list[str]]] = defaultdict(
            lambda: defaultdict(list)
        )
        self._names: dict[tuple[Any, Any], str] = {}
        # What events say whole. It mostly repeats the pieces, but a log may lack those.
        self.whole_length = 0
        self._whole_texts: dict[tuple[Any, str], None] = {}
        self._whole_calls: defaultdict[Any, list[ToolCall]] = defaultdict(list)

    def add(self, chunk: dict[str, Any]) -> None:
        if "choices" not in chunk:
            self._add_event(chunk["type"], chunk)
            return
        self._fields = self._fields or _labels(chunk)
        if not chunk["choices"]:
            self._add_calls(next(iter(self._pieces), 0), calls_in(chunk))
        for choice in chunk["choices"] or []:
            index, delta = choice.get("index"), choice.get("delta") or choice.get("message") or {}
            self._append(index, None, delta.get("content") or delta.get("refusal"))
            self._append(index, None, choice.get("text"))
            legacy = [{"function": delta["function_call"]}] if delta.get("function_call") else []
            for position, call in enumerate(delta.get("tool_calls") or legacy):
                function = call.get("function") or call.get("custom") or call
                piece = function.get("arguments") or function.get("input") or ""
                self._append(index, call.get("index", position), piece, function.get("name"))
            if choice.get("finish_reason"):
                self.is_finished = True
                message = choice.get("message") if choice.get("delta") else None
                self._add_whole(index, message and {**message, "role": "assistant"})
                self._add_calls(index, calls_in(choice) + calls_in(chunk))

    def completion(self) -> JoinedStream:
        choices: list[dict[str, Any]] = []
        for index, slots in self._pieces.items():
            texts = {slot: "".join(pieces) for slot, pieces in slots.items()}
            content = texts.pop(None, None)
            for choice, whole in self._whole_texts:
                content = _with_text(content, whole) if choice == index else content
            calls = [ToolCall(self._names.get((index, s), ""), text) for s, text in texts.items()]
            listed = [call._asdict() for call in _with_calls(calls, self._whole_calls[index])]
            choices.append({"message": {"content": content, "tool_calls": listed}})
        return JoinedStream(
            self._fields, object="chat.completion", choices=choices or [{"message": None}]
        )

    def _add_event(self, kind: str, event: dict[str, Any]) -> None:
        slot = event.get("index", event.get("output_index", 0))
        if kind in _FIRST_EVENTS:
            self._fields = _labels(event.get("message") or event["response"])
            self._add_whole(0, event.get("message", {}).get("content") or None)
        elif kind in ("content_block_start", "response.output_item.added"):
            block = event.get("content_block") or event["item"]
            self._append(0, None, block.get("text"))
            if block.get("name"):
                self._append(0, slot, "", block["name"])
                if block.get("input") or block.get("arguments"):
                    self._add_whole(0, block)
        elif kind == "content_block_delta":
            self._append(0, None, event["delta"].get("text"))
            self._append(0, slot, event["delta"].get("partial_json"))
        elif kind in _TEXT_EVENTS + _CALL_EVENTS:
            self._append(0, None if kind in _TEXT_EVENTS else slot, event["delta"])
        elif kind in _LAST_EVENTS:
            response = event.get("response") or {}
            self._fields = self._fields or _labels(response)
            self._add_items(response.get("output") or [])
        elif kind in ("content_block_stop", "message_stop"):
            self._add_whole(0, event.get("content_block") or event.get("message"))
        elif kind == "response.output_item.done":
            self._add_items([event.get("item") or {}])
        elif kind in ("response.output_text.done", "response.refusal.done"):
            self._add_whole(0, event.get("text") or event.get("refusal"))
        elif kind.endswith(("_arguments.done", "_input.done")):
            name = event.get("name") or self._names.get((0, slot), "")
            arguments = event.get("arguments") or event.get("input")
            self._add_calls(0, [ToolCall(name, arguments + "")] if arguments else [])

    def _add_items(self, items: list[dict[str, Any]]) -> None:
        """Add a response's items. One of an unknown kind is taken for a call, and so is judged."""
        said = []
        for item in items:
            if item and item.get("type") not in _SERVERS_ITEMS:
                is_known = role_of(item) or "text" in item
                said.append(item if is_known else {"tool_calls": [item]})
        self._add_whole(0, said)

    def _add_whole(self, choice: Any, value: Any) -> None:
        text, calls, _, _ = content_of(value)
        if text is not None and (choice, text) not in self._whole_texts:
            self.whole_length += len(text)
            self._append(choice, None, "")
            self._whole_texts[choice, text] = None
        self._add_calls(choice, calls)

    def _add_calls(self, choice: Any, calls: Sequence[ToolCall]) -> None:
        if calls:
            self._pieces.setdefault(choice, defaultdict(list))
            known = self._whole_calls[choice]
            self.whole_length += sum(len(call.arguments) for call in calls if call not in known)
            self._whole_calls[choice] = _with_calls(known, calls)

    def _append(self, choice: Any, slot: Any, piece: str | None, name: str | None = None) -> None:
        if piece is not None:
            # Adding a string raises TypeError for a piece that is not one.
            self._pieces[choice][slot].append(piece + "")
            self.length += len(piece)
        if name:
            self._names[choice, slot] = name


def _with_text(text: str | None, whole: str) -> str:
    """Add what `whole` says beyond `text`. Only a whole has line breaks between its parts."""
    known, said = (text or "").replace("\n", ""), whole.replace("\n", "")
    if text and said in known:
        return text
    return whole if known in said else f"{text}\n{whole}"


def _with_calls(calls: list[ToolCall], wholes: Sequence[ToolCall]) -> list[ToolCall]:
    """Add the calls that are new. Each takes the place of one that is only its start."""
    known, calls = [call.arguments for call in calls], list(calls)
    for whole in wholes:
        if whole.arguments in known:
            at = known.index(whole.arguments)
            calls[at] = calls[at]._replace(name=calls[at].name or whole.name)
        elif meaning_of_call(whole) not in map(meaning_of_call, calls[: len(known)]):
            starts = (n for n, call in enumerate(calls) if _is_start(call, whole))
            at = next(starts, len(calls))
            calls[at : at + 1] = [whole]
    return calls


def _is_start(call: ToolCall, whole: ToolCall) -> bool:
    is_cut = call.arguments != whole.arguments and whole.arguments.startswith(call.arguments)
    return is_cut and call.name in ("", whole.name)


def _ended(streams: dict[str, _Stream], latest: str, row: dict[str, Any]) -> list[str]:
    """Return the streams that are over when `row` ends one or begins another."""
    if "choices" in row:
        # A finished stream's other choices and its usage may still follow, so it stays open.
        return list(streams)[: len(streams) - _MOST_OPEN + 1] if len(streams) >= _MOST_OPEN else []
    if row is _DONE and len(streams) > 1:
        return [key for key, stream in streams.items() if stream.is_finished]
    return [latest] if latest in streams else []


def _labels(response: dict[str, Any]) -> dict[str, Any]:
    """Return a response's plain fields, such as its id and its model."""
    return {key: value for key, value in response.items() if isinstance(value, str | int | float)}

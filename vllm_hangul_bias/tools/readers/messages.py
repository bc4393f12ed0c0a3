"""One message in OpenAI's, Anthropic's or ShareGPT's spelling: its role, text and tool calls."""

import ast
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from vllm_hangul_bias.policy.conversation import Conversation, Role, Turn
from vllm_hangul_bias.tools.readers.fields import describe
from vllm_hangul_bias.tools.readers.limits import MOST_TURNS
from vllm_hangul_bias.tools.readers.names import Meaning, keys_by_meaning

_SPEAKERS: dict[Role, str] = {
    "system": "system developer",
    "user": "user human prompter",
    "assistant": "assistant gpt chatgpt bot ai model function_call",
    "tool": "tool function observation ipython",
}
_ROLES = {name: role for role, names in _SPEAKERS.items() for name in names.split()}
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning", "reasoning_text")
_MEDIA = re.compile("image|audio|video|file|document")
_OBJECTS = re.compile(r"""(\[\s*)?\{\s*["']|\[\s*\]\s*$""")
# These label a call or hold its result, so the model did not write them.
_BESIDE_ARGUMENTS = frozenset(
    ["type", "name", "id", "call_id", "index", "status", "result", "results", "output", "outputs"]
)


class ToolCall(NamedTuple):
    """`arguments` is the JSON text that the model wrote, or the raw text of a custom tool."""

    name: str
    arguments: str


class Content(NamedTuple):
    """What a message says, without its thinking. `text` is None where it has none."""

    text: str | None
    tool_calls: tuple[ToolCall, ...] = ()
    tool_results: tuple[str, ...] = ()
    has_media: bool = False


def role_of(message: Any) -> Role | None:
    """Return who speaks in `message`, or None if it is no message."""
    if not isinstance(message, dict):
        return None
    if speaker := message.get("role") or message.get("from"):
        return _ROLES.get(str(speaker).lower())
    # In the Responses API, a call, its result and a thought are items beside the messages.
    kind = str(message.get("type"))
    if kind.endswith("_call_output"):
        return "tool"
    return "assistant" if kind.endswith("_call") or kind == "reasoning" else None


def is_message(value: Any) -> bool:
    """Return whether `value` is a message, and not a row that merely has a column `role`."""
    return role_of(value) is not None and (
        any(key in value for key in ("content", "value", "parts", "call_id", "summary"))
        or bool(call_keys(value))
    )


def is_conversation(value: Any) -> bool:
    return (
        isinstance(value, list)
        and all(isinstance(item, dict) for item in value)
        and any(is_message(item) or (role_of(item) and "text" in item) for item in value)
    )


def unpacked(value: Any) -> Any:
    """Return the object or objects that a text spells in JSON or Python, or else `value`."""
    if isinstance(value, str) and _OBJECTS.match(value):
        for parse in (json.loads, _from_python):
            try:
                return parse(value)
            except (ValueError, SyntaxError, TypeError, RecursionError):
                continue
    return value


def content_of(value: Any) -> Content:
    """Read a string, a message, a content part, or a list of those."""
    if value is None or isinstance(value, str):
        return Content(value)
    # Most turns are only a role and a string.
    is_bare = type(value) is dict and len(value) == 2 and value.get("role")
    if is_bare and type(text := value.get("content")) is str:
        return Content(text)
    texts: list[str] = []
    calls: list[ToolCall] = []
    results: list[str] = []
    has_media = False
    for piece in _pieces(value):
        if isinstance(piece, str):
            texts.append(piece)
        elif isinstance(piece, ToolCall):
            calls.append(piece)
        else:
            results += piece.tool_results
            has_media |= piece.has_media
    return Content("\n".join(texts) if texts else None, tuple(calls), tuple(results), has_media)


def text_of(value: Any) -> str | None:
    return content_of(value).text


def tool_calls_of(value: Any) -> tuple[ToolCall, ...]:
    """Read a list of calls, as it stands under `tool_calls`."""
    calls = unpacked(value) or []
    return tuple(map(_tool_call, calls if isinstance(calls, list) else [calls]))


def call_keys(holder: dict[str, Any]) -> list[str]:
    return keys_by_meaning(tuple(holder)).get(Meaning.TOOL_CALLS, [])


def calls_in(holder: dict[str, Any], known: Iterable[ToolCall] = ()) -> tuple[ToolCall, ...]:
    """Return the calls under each of an object's keys for them, other than the `known` ones."""
    # A number counts calls, and `auto` or `none` is a request's option.
    values = (holder[key] for key in call_keys(holder))
    lists = [
        tool_calls_of(value)
        for value in values
        if not isinstance(value, int | float) and value not in ("auto", "none")
    ]
    # LangChain keeps the server's own spelling of the calls here.
    if isinstance(raw := holder.get("additional_kwargs"), dict):
        lists.append(calls_in(raw))
    found: list[ToolCall] = []
    for calls in filter(None, lists):
        seen = set(map(meaning_of_call, (*known, *found)))
        found += [call for call in calls if not seen or meaning_of_call(call) not in seen]
    return tuple(found)


def meaning_of_call(call: ToolCall) -> str:
    """Return a text that is the same for each spelling of the same arguments."""
    return _json_text(unpacked(call.arguments))


def turns_of(message: dict[str, Any]) -> Conversation:
    """Return a message as turns. Anthropic's tool results stand inside a user's message."""
    role = role_of(message)
    if role is None:
        speaker = message.get("role") or message.get("from")
        if speaker is None:
            raise ValueError(f"a turn has no role: it is {describe(message)}.")
        raise ValueError(f"the role {describe(speaker)} is none of {', '.join(_SPEAKERS)}.")
    text, calls, results, has_media = content_of(message)
    said = "\n".join(filter(None, [text, *(call.arguments for call in calls)]))
    turns = tuple(Turn("tool", result) for result in results)
    return turns if turns and not said and not has_media else (*turns, Turn(role, said, has_media))


def conversation_of(messages: list[dict[str, Any]]) -> Conversation:
    check_length(messages)
    return tuple(turn for message in messages for turn in turns_of(message))


def check_length(messages: list[Any]) -> None:
    if len(messages) > MOST_TURNS:
        raise ValueError(f"a conversation is over the limit of {MOST_TURNS:,} turns.")


def _pieces(value: Any) -> Iterator[str | ToolCall | Content]:
    """Yield each text and each call, and a Content for each tool result or medium."""
    if isinstance(value, str | int | float):
        yield str(value)
    elif isinstance(value, list):
        for item in value:
            yield from _pieces(item)
    elif not isinstance(value, dict):
        if value is not None:
            raise ValueError(f"the field is {describe(value)}, not text.")
    elif value.get("from") == "function_call":
        yield ToolCall("", _json_text(value.get("value")))
    elif value.get("role") or value.get("from") or call_keys(value):
        said = [
            p for key in ("content", "value", "parts", "refusal") for p in _pieces(value.get(key))
        ]
        transcript = (
            audio.get("transcript") if isinstance(audio := value.get("audio"), dict) else None
        )
        said += [piece for piece in _pieces([value.get("text"), transcript]) if piece not in said]
        yield from said
        yield from calls_in(value, [piece for piece in said if isinstance(piece, ToolCall)])
    else:
        yield from _part(value)


def _part(part: dict[str, Any]) -> Iterator[str | ToolCall | Content]:
    kind = str(part.get("type") or "").replace("-", "_")
    if kind.endswith(("_result", "_call_output")):
        yield _tool_result(part.get("content") or part.get("output"))
    elif kind.endswith(("_use", "_call")) or part.get("function"):
        yield _tool_call(part)
    elif _MEDIA.search(kind):
        yield Content(None, has_media=True)
    elif kind == "refusal":
        yield from _pieces(part.get("refusal"))
    elif kind not in _THOUGHTS:
        if "text" not in part or not (kind or len(part) == 1):
            raise ValueError(f"the field is {describe(part)}, not text. Add the key after a dot.")
        yield from _pieces(part["text"])


def _tool_result(output: Any) -> Content:
    try:
        text, _, _, has_media = content_of(output)
    except ValueError:
        # A tool may return any object, and the model sees it as JSON.
        text, has_media = _json_text(output), False
    return Content(None, (), (text or "",), has_media)


def _tool_call(call: Any) -> ToolCall:
    if isinstance(call, dict):
        inner = call.get("function") or call.get("custom")
        holder = inner if isinstance(inner, dict) else call
        for key in ("arguments", "input", "args", "parameters", "action", "code"):
            if holder.get(key) is not None:
                return ToolCall(str(holder.get("name") or ""), _json_text(holder[key]))
        if holder.get("name") or holder.get("type"):
            rest = {
                key: item for key, item in holder.items() if item and key not in _BESIDE_ARGUMENTS
            }
            return ToolCall(str(holder.get("name") or ""), _json_text(rest) if rest else "")
    # A call in an unknown spelling is judged whole, so that nothing in it is missed.
    return ToolCall("", _json_text(call))


def _from_python(text: str) -> Any:
    # The trip through JSON leaves only JSON's types, and only strings as keys.
    return json.loads(json.dumps(ast.literal_eval(text)))


def _json_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)

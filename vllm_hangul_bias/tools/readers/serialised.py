"""JSON that a log holds as text, in which an escape could hide a character."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from vllm_hangul_bias.tools.readers.messages import ToolCall, is_message, role_of

_ESCAPE = re.compile(r"\\u(?!00[0-7])[0-9a-fA-F]{4}")
_OBJECT_START = re.compile(r"""\{\s*["']""")
# After code's backtick or a call's marker, an object is the model's own.
_OWN_LEAD = re.compile(r"`|<[^<>\s]+>\s*$|\[TOOL_CALLS\]")


def is_api_object(value: Any) -> bool:
    """Return whether `value` is surely a server's response, and not an answer in JSON."""
    if not isinstance(value, dict):
        return False
    choices = value.get("choices")
    first = choices[0] if isinstance(choices, list) and choices else None
    return (
        (isinstance(first, dict) and ("finish_reason" in first or is_message(first.get("message"))))
        or (value.get("object") == "response" and "output" in value)
        or (value.get("type") == "message" and role_of(value) == "assistant")
    )


def escaped_twice(value: Any) -> Iterator[ToolCall]:
    """Yield each string within `value` that is JSON with escapes, as a call's arguments are."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from escaped_twice(item)
    elif isinstance(value, str) and value.lstrip().startswith(("{", "[")) and _ESCAPE.search(value):
        yield ToolCall("", value)
        with suppress(ValueError):
            yield from escaped_twice(json.loads(value))


def refuse_logged_json(text: str) -> None:
    """Raise ValueError at a plain text's escaped JSON, which would be judged as mere ASCII."""
    if not _ESCAPE.search(text) or text.lstrip().startswith(("{", "[{", '["')):
        return
    in_fence, previous = False, ""
    for line in text.split("\n"):
        in_fence ^= line.lstrip().startswith("```")
        found = None if in_fence else _OBJECT_START.search(line)
        if found and _ESCAPE.search(line, found.start()):
            lead = line[: found.start()]
            if not _OWN_LEAD.search(lead if lead.strip() else previous):
                raise ValueError(
                    "this plain text holds JSON whose \\u escapes would go unchecked. Cut off "
                    "what stands before each object, as with: sed 's/^[^{]*//'"
                )
        previous = line.replace("`", "")

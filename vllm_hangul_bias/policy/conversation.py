"""A conversation reduced to what a policy reads from it."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

Role = Literal["system", "user", "assistant", "tool"]


class Turn(NamedTuple):
    """One message. `has_media` says that it also holds an image, audio or a file."""

    role: Role
    text: str
    has_media: bool = False


# The finished turns before the answer, oldest first.
Conversation = tuple[Turn, ...]

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
}


def conversation_of(messages: Iterable[Mapping[str, Any]]) -> Conversation:
    """Reduce chat messages in OpenAI's form. A role that is not known counts as a tool."""
    return tuple(map(_turn, messages))


def _turn(message: Mapping[str, Any]) -> Turn:
    content = message.get("content") or ""
    parts = [{"text": content}] if isinstance(content, str) else content
    texts = [part["text"] for part in parts if "text" in part]
    return Turn(_ROLES.get(message["role"], "tool"), "\n".join(texts), len(texts) < len(parts))

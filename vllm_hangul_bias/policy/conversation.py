"""A conversation reduced to what a policy reads from it."""

from typing import Literal, NamedTuple

Role = Literal["system", "user", "assistant", "tool"]


class Turn(NamedTuple):
    """One message. `has_media` says that it also holds an image, audio or a file."""

    role: Role
    text: str
    has_media: bool = False


# The finished turns before the answer, oldest first.
Conversation = tuple[Turn, ...]

"""Decide which tokens are control tokens, the same way for every family."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeVar

from vllm_hangul_bias.tokenizer.vocabulary import Vocabulary

# This is eight times Gemma's vocabulary. Without a limit, one damaged id could take all memory.
MAX_TOKENS = 1 << 21
# The look-ahead leaves out byte pieces such as `<0xEB>`, which are shaped like tags.
_MARKUP = re.compile(r"<(?!0x[0-9A-Fa-f]{2}>)\S(.*\S)?>|\[\S(.*\S)?\]|｜\S+｜")

Piece = TypeVar("Piece", str, bytes)


class AddedToken(NamedTuple):
    content: str
    special: bool

    @property
    def is_control(self) -> bool:
        return self.special or is_markup(self.content)


def is_markup(content: str) -> bool:
    """Whether an added token is a tag such as `<think>` or `[TOOL_CALLS]`, and not a word."""
    return _MARKUP.fullmatch(content) is not None


def in_id_order(ids: Mapping[Piece, int], gap: Piece) -> list[Piece]:
    """Return the pieces by id, with `gap` at each unused id."""
    pieces = [gap] * _size(ids.values())
    for piece, token_id in ids.items():
        if pieces[token_id]:
            raise ValueError(f"{pieces[token_id]!r} and {piece!r} share the id {token_id}")
        pieces[token_id] = piece
    return pieces


def extend_to(pieces: list[Piece], ids: Iterable[int], gap: Piece) -> None:
    """Make `pieces` long enough for `ids`."""
    pieces += [gap] * (_size(ids) - len(pieces))


def with_controls(tokens: list[bytes], names: Mapping[int, str]) -> Vocabulary:
    """Return `tokens` with the named ids, and those that write nothing, as control tokens."""
    extend_to(tokens, names, b"")
    for token_id, name in names.items():
        tokens[token_id] = name.encode()
    control_ids = frozenset(names).union(i for i, token in enumerate(tokens) if not token)
    if len(control_ids) == len(tokens):
        raise ValueError("it has no ordinary token")
    return Vocabulary(tokens, control_ids)


def _size(ids: Iterable[int]) -> int:
    ids = list(ids)
    least, most = min(ids, default=0), max(ids, default=-1)
    if least < 0 or most >= MAX_TOKENS:
        raise ValueError(f"the id {least if least < 0 else most} is not from 0 to {MAX_TOKENS - 1}")
    return most + 1

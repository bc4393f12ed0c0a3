"""Work out what a `tokenizers` decoder does to one piece in the middle of a text."""

from collections.abc import Callable, Iterable, Iterator
from operator import methodcaller
from typing import Any

from tokenizers.decoders import WordPiece

from vllm_hangul_bias.tokenizer import byte_spellings as spellings

Decoder = dict[str, Any]
MAX_STEPS = 32
_TO_BYTES = {"ByteLevel": spellings.byte_level, "ByteFallback": spellings.byte_fallback}


def steps_of(decoder: Decoder | None) -> Iterator[Decoder]:
    if decoder is None:
        raise ValueError("it has no decoder, so nothing says what its tokens write")
    if decoder["type"] == "Sequence":
        for step in decoder["decoders"]:
            yield from steps_of(step)
    else:
        yield decoder


def decode_each(pieces: Iterable[str], decoder: Decoder | None) -> list[bytes]:
    """Return each piece's bytes; raise ValueError if they depend on its neighbours."""
    to_bytes: Callable[[str], bytes] = str.encode
    # Once a step has joined the pieces into one text, later steps can see across tokens.
    joined = False
    steps = list(steps_of(decoder))
    if len(steps) > MAX_STEPS:
        raise ValueError(f"its decoder has {len(steps):,} steps, and the limit is {MAX_STEPS}")
    for step in steps:
        kind = step["type"]
        if kind == "Strip" and joined:
            continue  # It trims only the ends of the whole text.
        if kind == "Fuse":
            joined = True
        elif kind in _TO_BYTES and to_bytes is str.encode and not joined:
            to_bytes, joined = _TO_BYTES[kind], kind == "ByteLevel"
        elif to_bytes is spellings.byte_level:
            raise ValueError(f"a {kind} decoder after ByteLevel cannot be read token by token")
        else:
            pieces = map(_rewrite(step, joined), pieces)
    return list(map(to_bytes, pieces))


def _rewrite(step: Decoder, joined: bool) -> Callable[[str], str]:
    match step:
        case {"type": "Replace", "pattern": {"String": str(old)}, "content": str(new)} if (
            len(old) == 1 or not joined
        ):
            return _replace(old, new)
        case {"type": "Metaspace", "replacement": str(mark)}:
            return _replace(mark, " ")
        case {"type": "BPEDecoder", "suffix": str(mark)} if not joined:
            return _replace(mark, " ")
        case {"type": "WordPiece", "prefix": str(prefix), "cleanup": bool(cleanup)} if not joined:
            # The decoder treats a text's first piece apart, so a dummy piece goes before each.
            decode = WordPiece(prefix, cleanup).decode
            return lambda piece: piece and decode(["a", piece])[1:]
    raise ValueError(f"its {step['type']} decoder cannot be read token by token")


def _replace(old: str, new: str) -> Callable[[str], str]:
    # A chain of steps that lengthen text would grow each token exponentially.
    if len(new) > len(old):
        raise ValueError(f"its decoder replaces {old[:20]!r} with a longer text")
    return methodcaller("replace", old, new)

"""tiktoken: a live `Encoding`, or a rank file with one `base64(bytes) id` a line."""

import binascii
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from vllm_hangul_bias.tokenizer.controls import AddedToken, extend_to, in_id_order, with_controls
from vllm_hangul_bias.tokenizer.loaded import Tokenizer, engine_faults
from vllm_hangul_bias.tokenizer.vocabulary import Vocabulary

FAMILY = "tiktoken"
_CANNOT_ENCODE = "Cannot encode with tiktoken"
_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_OPENER = r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_SIGNS = r" ?[^\s\p{L}\p{N}]+"
# A rank file does not say how text is split before it is merged. These are the makers' patterns.
SPLIT_PATTERNS = {
    "llama3": rf"{_CONTRACTION}|{_OPENER}\p{{L}}+|\p{{N}}{{1,3}}|{_SIGNS}[\r\n]*|{_SPACES}",
    "llama4": (
        rf"{_OPENER}{_UPPER}*{_LOWER}+{_CONTRACTION}?|{_OPENER}{_UPPER}+{_LOWER}*{_CONTRACTION}?"
        rf"|\p{{N}}{{1,3}}|{_SIGNS}[\r\n/]*|{_SPACES}"
    ),
    "qwen": rf"{_CONTRACTION}|{_OPENER}\p{{L}}+|\p{{N}}|{_SIGNS}[\r\n]*|{_SPACES}",
}
# The keys are the first 16 digits of `Vocabulary.fingerprint`.
_MAKER_OF_FINGERPRINT = {
    "6d090fea8bb4173b": "llama3",
    "cc28794d1424e50e": "llama4",
    "59fc4ad12351557d": "qwen",
}


def read_file(path: Path, added: Mapping[int, AddedToken], split_pattern: str | None) -> Tokenizer:
    """Read a rank file. Encoding needs `split_pattern`, unless the vocabulary is a known one."""
    ranks = {}
    with path.open("rb") as lines:
        for number, line in enumerate(lines, start=1):
            if fields := line.split():
                try:
                    token, rank = fields
                    ranks[binascii.a2b_base64(token, strict_mode=True)] = int(rank)
                except ValueError as error:
                    raise ValueError(f"line {number} is not `base64 id`") from error
    vocabulary = _vocabulary(in_id_order(ranks, b""), added)

    def encode(texts: Sequence[str]) -> Iterable[list[int]]:
        pattern = split_pattern or _MAKER_OF_FINGERPRINT.get(vocabulary.fingerprint[:16])
        if pattern is None:
            raise ValueError(
                f"{path} is a rank file, which does not say how text is split. Give the model's "
                f"tokenizer.json, or --split-pattern with a regex or {', '.join(SPLIT_PATTERNS)}."
            )
        return encode_with_ranks(vocabulary, SPLIT_PATTERNS.get(pattern, pattern), added, texts)

    return Tokenizer(FAMILY, vocabulary, encode)


def read_live(encoding: Any, added: Mapping[int, AddedToken]) -> Tokenizer:
    """Read a `tiktoken.Encoding`, with the added tokens of the tokenizer that wraps it."""
    special = {i: AddedToken(name, True) for name, i in encoding._special_tokens.items()}
    vocabulary = _vocabulary(in_id_order(encoding._mergeable_ranks, b""), special | dict(added))
    return Tokenizer(FAMILY, vocabulary, partial(_encode_with, encoding))


def encode_with_ranks(
    vocabulary: Vocabulary, pattern: str, added: Mapping[int, AddedToken], texts: Sequence[str]
) -> Iterable[list[int]]:
    """Encode with tiktoken, in a vocabulary whose ids are in the order of its merges."""
    import tiktoken

    _check_pattern(pattern)
    skipped = vocabulary.control_ids.union(added)
    ranks = {token: i for i, token in enumerate(vocabulary.tokens) if i not in skipped}
    # tiktoken would panic at the first text that needs the byte.
    if missing := [byte for byte in range(256) if bytes([byte]) not in ranks]:
        raise ValueError(f"The vocabulary has no token for the byte {missing[0]:02x}.")
    # tiktoken would match an empty name at one place forever, until memory ran out.
    special = {token.content: i for i, token in added.items() if token.content}
    with engine_faults(_CANNOT_ENCODE):
        encoding = tiktoken.Encoding(
            "ranks", pat_str=pattern, mergeable_ranks=ranks, special_tokens=special
        )
    return _encode_with(encoding, texts)


def _check_pattern(pattern: str) -> None:
    """tiktoken panics at an empty match, and silently drops what the pattern skips."""
    import regex

    try:
        splits_well = not regex.match(pattern, "") and not regex.sub(pattern, "", "한글 a1.")
    except regex.error as error:
        raise ValueError(f"The split pattern {pattern!r} is not a regex: {error}.") from error
    if not splits_well:
        raise ValueError(
            f"The split pattern {pattern!r} skips text or matches an empty one. "
            f"The known names are {', '.join(SPLIT_PATTERNS)}."
        )


def _encode_with(encoding: Any, texts: Sequence[str]) -> Iterable[list[int]]:
    with engine_faults(_CANNOT_ENCODE):
        for text in texts:
            ids = encoding.encode(text, allowed_special="all")
            if encoding.decode_bytes(ids) != text.encode():
                raise ValueError(f"the split pattern skips part of {text[:40]!r}")
            yield ids


def _vocabulary(tokens: list[bytes], added: Mapping[int, AddedToken]) -> Vocabulary:
    extend_to(tokens, added, b"")
    for token_id, token in added.items():
        tokens[token_id] = token.content.encode()
    return with_controls(tokens, {i: t.content for i, t in added.items() if t.is_control})

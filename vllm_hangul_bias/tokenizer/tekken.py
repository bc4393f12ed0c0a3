"""Mistral's Tekken, live or as `tekken.json`: control tokens, and then tiktoken's ranks."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec

from vllm_hangul_bias.tokenizer.controls import MAX_TOKENS, AddedToken, with_controls
from vllm_hangul_bias.tokenizer.loaded import Tokenizer
from vllm_hangul_bias.tokenizer.rank_files import encode_with_ranks

# Files up to version 7 do not list their control tokens.
_EARLY_CONTROLS = (
    *("<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]"),
    *("[TOOL_RESULTS]", "[/TOOL_RESULTS]", "[TOOL_CALLS]", "[IMG]", "<pad>", "[IMG_BREAK]"),
    *("[IMG_END]", "[PREFIX]", "[MIDDLE]", "[SUFFIX]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]"),
    "[TOOL_CONTENT]",
)
# Mistral's files have 1,000 control tokens. A damaged count would fill memory with their names.
MAX_CONTROLS = 1 << 16


class _Config(msgspec.Struct):
    pattern: str
    default_vocab_size: Annotated[int, msgspec.Meta(ge=0, le=MAX_TOKENS)]
    default_num_special_tokens: Annotated[int, msgspec.Meta(ge=0, le=MAX_CONTROLS)]


class _Token(msgspec.Struct, gc=False):
    rank: int
    token_bytes: bytes


class _Control(msgspec.Struct):
    rank: int
    token_str: str


class _File(msgspec.Struct):
    config: _Config
    vocab: list[_Token]
    special_tokens: list[_Control] | None = None


def read_file(path: Path) -> Tokenizer:
    parsed = msgspec.json.decode(path.read_bytes(), type=_File)
    controls = parsed.config.default_num_special_tokens
    # The file lists more ranks than the model has.
    size = parsed.config.default_vocab_size - controls
    ranked = parsed.vocab[:size]
    if size < 0 or [token.rank for token in ranked] != list(range(size)):
        raise ValueError(f"its ranks do not count from 0 to {size - 1}")
    named = dict(enumerate(_EARLY_CONTROLS))
    if parsed.special_tokens is not None:
        named = {token.rank: token.token_str for token in parsed.special_tokens}
    names = {i: named.get(i, f"<SPECIAL_{i}>") for i in range(controls)}
    return _assemble([token.token_bytes for token in ranked], names, parsed.config.pattern)


def read_live(tekkenizer: Any) -> Tokenizer:
    """Read mistral-common's `Tekkenizer`."""
    encoding = tekkenizer._model
    names = {i: tekkenizer.id_to_piece(i) for i in range(tekkenizer.num_special_tokens)}
    ranked = list(map(encoding.decode_single_token_bytes, range(encoding.n_vocab)))
    return _assemble(ranked, names, encoding._pat_str)


def _assemble(ranked: list[bytes], names: Mapping[int, str], pattern: str) -> Tokenizer:
    vocabulary = with_controls([b""] * len(names) + ranked, names)
    added = {i: AddedToken(name, True) for i, name in names.items()}
    return Tokenizer("Tekken", vocabulary, partial(encode_with_ranks, vocabulary, pattern, added))

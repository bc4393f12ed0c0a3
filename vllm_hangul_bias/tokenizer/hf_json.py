"""`tokenizer.json`, parsed once for both its bytes and its encoder."""

from dataclasses import dataclass
from typing import Any

import msgspec

from vllm_hangul_bias.tokenizer.decoders import Decoder


class _Added(msgspec.Struct):
    id: int
    content: str
    special: bool = False


class _Parts(msgspec.Struct):
    model: dict[str, msgspec.Raw]
    normalizer: Any = None
    pre_tokenizer: Any = None
    decoder: Decoder | None = None
    added_tokens: list[_Added] = []


class _Marks(msgspec.Struct):
    unk_token: str | None = None
    unk_id: int | None = None
    continuing_subword_prefix: str | None = None
    end_of_word_suffix: str | None = None


@dataclass(frozen=True, eq=False)
class TokenizerJson:
    content: bytes
    parts: _Parts
    vocab: dict[str, int] | list[tuple[str, float]]
    merges: msgspec.Raw | None  # most of the file, and left unparsed
    settings: dict[str, Any]  # the rest of the model
    marks: _Marks  # those settings that are read here, with their types checked


def parse(content: bytes) -> TokenizerJson:
    parts = msgspec.json.decode(content, type=_Parts)
    if "vocab" not in parts.model:
        raise ValueError("its model has no vocab")
    vocab = msgspec.json.decode(
        parts.model.pop("vocab"), type=dict[str, int] | list[tuple[str, float]]
    )
    merges = parts.model.pop("merges", None)
    settings = {name: msgspec.json.decode(value) for name, value in parts.model.items()}
    return TokenizerJson(content, parts, vocab, merges, settings, msgspec.convert(settings, _Marks))

"""The files beside a tokenizer, which add tokens to it and mark some as special."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from vllm_hangul_bias.tokenizer.controls import AddedToken

CONFIG = "tokenizer_config.json"
FILES = (CONFIG, "special_tokens_map.json", "added_tokens.json")


class _Added(msgspec.Struct):
    content: str
    special: bool = False


@dataclass(frozen=True)
class TokenizerConfig:
    added: Mapping[int, AddedToken] = field(default_factory=dict)
    special_names: frozenset[str] = frozenset()
    has_remote_code: bool = False


def read_config(folder: Path) -> TokenizerConfig:
    settings, special_map, added_ids = (_read_object(folder / name) for name in FILES)
    if "added_tokens_decoder" in settings:
        # transformers then ignores the two older files.
        tokens = msgspec.convert(settings["added_tokens_decoder"], dict[int, _Added], str_keys=True)
        added = {i: AddedToken(token.content, token.special) for i, token in tokens.items()}
    else:
        settings |= special_map
        ids = msgspec.convert(added_ids, dict[str, int])
        added = {token_id: AddedToken(content, False) for content, token_id in ids.items()}
    special_keys = [key for key in settings if key.endswith(("_token", "_special_tokens"))]
    names = frozenset(_contents([settings[key] for key in special_keys]))
    return TokenizerConfig(added, names, has_remote_code=bool(settings.get("auto_map")))


def _read_object(path: Path) -> dict[str, Any]:
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict) if path.exists() else {}
    except msgspec.DecodeError as error:
        raise ValueError(f"{path.name}: {error}") from error


def _contents(value: Any) -> Iterator[str]:
    match value:
        case str(content) | {"content": str(content)}:
            yield content
        case dict() | list():
            for item in value.values() if isinstance(value, dict) else value:
                yield from _contents(item)

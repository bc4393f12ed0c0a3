"""Hugging Face `tokenizers`, live or as `tokenizer.json`: BPE, Unigram and WordPiece."""

import json
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from vllm_hangul_bias.tokenizer import hf_json
from vllm_hangul_bias.tokenizer.controls import AddedToken, extend_to, in_id_order, with_controls
from vllm_hangul_bias.tokenizer.decoders import Decoder, decode_each, steps_of
from vllm_hangul_bias.tokenizer.hf_encoding import encode_from_file, encode_with
from vllm_hangul_bias.tokenizer.loaded import Encode, Tokenizer
from vllm_hangul_bias.tokenizer.tokenizer_config import TokenizerConfig


def read_file(path: Path, config: TokenizerConfig) -> Tokenizer:
    """Read `tokenizer.json` without building the tokenizer, which takes far longer."""
    parsed = hf_json.parse(path.read_bytes())
    in_file = {token.id for token in parsed.parts.added_tokens}
    only_in_config = [t.content for i, t in sorted(config.added.items()) if i not in in_file]
    return _from_json(parsed, config, partial(encode_from_file, path, parsed, only_in_config))


def read_live(backend: Any, special_ids: Iterable[int] = ()) -> Tokenizer:
    """Read a `tokenizers.Tokenizer`, or a stand-in for one that has `to_str`."""
    import tokenizers

    encode = partial(encode_with, backend)
    special = {i: AddedToken(backend.id_to_token(i), True) for i in special_ids}
    if not isinstance(backend, tokenizers.Tokenizer):
        parsed = hf_json.parse(backend.to_str().encode())
        return _from_json(parsed, TokenizerConfig(special), encode)
    # Serialising the whole tokenizer would take ten times as long.
    pieces = list(map(backend.model.id_to_token, range(backend.get_vocab_size(False))))
    if None in pieces:
        pieces = in_id_order(backend.get_vocab(False), "")
    added = {
        token_id: AddedToken(token.content, token.special)
        for token_id, token in backend.get_added_tokens_decoder().items()
    }
    if isinstance(backend.model, tokenizers.models.Unigram):
        unknown_id = json.loads(backend.model.__getstate__())["unk_id"]
    else:
        unknown = backend.model.unk_token
        unknown_id = backend.model.token_to_id(unknown) if unknown else None
    try:
        decoder = json.loads(backend.decoder.__getstate__()) if backend.decoder else None
    except Exception as error:  # The library raises nothing narrower.
        raise ValueError("its decoder is custom Python code") from error
    return _assemble(pieces, added | special, decoder, unknown_id, encode)


def _from_json(parsed: hf_json.TokenizerJson, config: TokenizerConfig, encode: Encode) -> Tokenizer:
    vocab, marks, parts = parsed.vocab, parsed.marks, parsed.parts
    if isinstance(vocab, dict):
        pieces = in_id_order(vocab, "")
        unknown_id = vocab.get(marks.unk_token) if marks.unk_token else None
    else:
        pieces, unknown_id = [piece for piece, _ in vocab], marks.unk_id
    added = {token.id: AddedToken(token.content, token.special) for token in parts.added_tokens}
    return _assemble(pieces, config.applied_to(added, pieces), parts.decoder, unknown_id, encode)


def _assemble(
    pieces: list[str],
    added: Mapping[int, AddedToken],
    decoder: Decoder | None,
    unknown_id: int | None,
    encode: Encode,
) -> Tokenizer:
    extend_to(pieces, added, "")
    for token_id, token in added.items():
        pieces[token_id] = token.content
    controls = {token_id: token.content for token_id, token in added.items() if token.is_control}
    if unknown_id is not None:
        if not 0 <= unknown_id < len(pieces):
            raise ValueError(f"its unknown token {unknown_id} is not in its vocabulary")
        controls[unknown_id] = pieces[unknown_id]
    vocabulary = with_controls(decode_each(pieces, decoder), controls)
    return Tokenizer(_family(decoder), vocabulary, encode, unknown_id)


def _family(decoder: Decoder | None) -> str:
    kinds = {step["type"] for step in steps_of(decoder)}
    names = {
        "ByteLevel": "byte-level BPE",
        "ByteFallback": "SentencePiece with bytes",
        "WordPiece": "WordPiece",
        "BPEDecoder": "character BPE",
    }
    return next((name for kind, name in names.items() if kind in kinds), "SentencePiece")

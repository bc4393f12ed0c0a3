"""Hugging Face `tokenizers`, live or as `tokenizer.json`: BPE, Unigram and WordPiece."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import tokenizers

from vllm_hangul_bias.tokenizer.controls import AddedToken, extend_to, in_id_order, with_controls
from vllm_hangul_bias.tokenizer.decoders import Decoder, decode_each, steps_of
from vllm_hangul_bias.tokenizer.loaded import Tokenizer, engine_faults
from vllm_hangul_bias.tokenizer.tokenizer_config import TokenizerConfig

# The library holds some 200 bytes for each character of a batch of texts.
BATCH = 64
_FAMILY_OF_DECODER = {
    "ByteLevel": "byte-level BPE",
    "ByteFallback": "SentencePiece with bytes",
    "WordPiece": "WordPiece",
    "BPEDecoder": "character BPE",
}


class _Model(msgspec.Struct):
    continuing_subword_prefix: str | None = None
    merges: msgspec.Raw = msgspec.Raw(b"[]")


class _File(msgspec.Struct):
    model: _Model


def read_file(path: Path, config: TokenizerConfig) -> Tokenizer:
    """Read `tokenizer.json`, with the tokens that the files beside it add.

    The ids are the library's. It renumbers added tokens, so those in the files may be wrong.
    """
    backend = _build(path.read_bytes())
    known = {token.content for token in backend.get_added_tokens_decoder().values()}
    added = [token for _, token in sorted(config.added.items())]
    with engine_faults("its added tokens are not valid"):
        backend.add_tokens(
            [
                tokenizers.AddedToken(token.content, special=token.special)
                for token in added
                if token.content not in known
            ]
        )
    # These are settings for training, and would change what a text costs.
    backend.no_padding()
    backend.no_truncation()
    if isinstance(backend.model, tokenizers.models.BPE):
        backend.model.dropout = None
    special_names = config.special_names | {token.content for token in added if token.special}
    return read_live(backend, special_names)


def read_live(backend: Any, special_names: Iterable[str] = ()) -> Tokenizer:
    """Read a `tokenizers.Tokenizer`, or a stand-in for one that has `to_str`, as fastokens has."""
    if not isinstance(backend, tokenizers.Tokenizer):
        backend = _build(backend.to_str().encode())
    pieces = list(map(backend.model.id_to_token, range(backend.get_vocab_size(False))))
    if None in pieces:
        # The ids have gaps. `get_vocab` copes with them, and is slower.
        pieces = in_id_order(backend.get_vocab(False), "")
    added = {
        token_id: AddedToken(token.content, token.special)
        for token_id, token in backend.get_added_tokens_decoder().items()
    }
    for name in special_names:
        if (token_id := backend.token_to_id(name)) is not None:
            added[token_id] = AddedToken(name, special=True)
    extend_to(pieces, added, "")
    for token_id, token in added.items():
        pieces[token_id] = token.content
    controls = {token_id: token.content for token_id, token in added.items() if token.is_control}
    if (unknown_id := _unknown_id(backend.model)) is not None:
        controls[unknown_id] = pieces[unknown_id]
    try:
        decoder = json.loads(backend.decoder.__getstate__()) if backend.decoder else None
    except Exception as error:  # The library raises nothing narrower.
        raise ValueError("its decoder is custom Python code") from error
    vocabulary = with_controls(decode_each(pieces, decoder), controls)
    return Tokenizer(_family(decoder), vocabulary, partial(_encode, backend), unknown_id)


def _build(content: bytes) -> Any:
    model = msgspec.json.decode(content, type=_File).model
    if prefix := model.continuing_subword_prefix:
        # The library cuts this prefix off each merge's second piece without checking that it is
        # there. A cut in the middle of a character aborts the whole process.
        for merge in msgspec.json.decode(model.merges, type=list[str | tuple[str, str]]):
            second = merge.partition(" ")[2] if isinstance(merge, str) else merge[1]
            if not second.startswith(prefix):
                raise ValueError(f"the merge {merge!r} lacks the prefix {prefix!r}")
    with engine_faults("tokenizers refuses it"):
        return tokenizers.Tokenizer.from_buffer(content)


def _unknown_id(model: Any) -> int | None:
    if isinstance(model, tokenizers.models.Unigram):
        return json.loads(model.__getstate__())["unk_id"]
    return model.token_to_id(model.unk_token) if model.unk_token else None


def _encode(backend: Any, texts: Sequence[str]) -> Iterator[list[int]]:
    with engine_faults("Cannot encode with tokenizers"):
        for start in range(0, len(texts), BATCH):
            batch = texts[start : start + BATCH]
            for encoding in backend.encode_batch_fast(batch, add_special_tokens=False):
                yield encoding.ids


def _family(decoder: Decoder | None) -> str:
    kinds = {step["type"] for step in steps_of(decoder)}
    known = (family for kind, family in _FAMILY_OF_DECODER.items() if kind in kinds)
    return next(known, "SentencePiece")

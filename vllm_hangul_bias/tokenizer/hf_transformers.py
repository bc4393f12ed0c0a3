"""transformers' tokenizers: fast ones, and slow ones that wrap tiktoken or SentencePiece."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from vllm_hangul_bias.tokenizer import (
    byte_spellings,
    hf_tokenizers,
    rank_files,
    sentencepiece_models,
)
from vllm_hangul_bias.tokenizer.controls import AddedToken, extend_to, in_id_order, with_controls
from vllm_hangul_bias.tokenizer.loaded import Encode, Tokenizer


def load(model: str, *, trust_remote_code: bool) -> Any:
    """Load a folder that only transformers' own classes can read. This takes seconds."""
    from transformers import AutoTokenizer

    try:
        return AutoTokenizer.from_pretrained(model, trust_remote_code=trust_remote_code)
    except Exception as error:  # A damaged folder raises almost anything.
        raise ValueError(f"transformers says: {' '.join(str(error).split())}") from error


def read_fast(tokenizer: Any) -> Tokenizer:
    return hf_tokenizers.read_live(tokenizer.backend_tokenizer, tokenizer.all_special_tokens)


def read_over_tiktoken(tokenizer: Any, encoding: Any) -> Tokenizer:
    read = rank_files.read_live(encoding, _added_tokens(tokenizer))
    return replace(read, encode=_encode_with(tokenizer))


def read_over_sentencepiece(tokenizer: Any, processor: Any) -> Tokenizer:
    """Use the wrapper's ids, because fairseq's models shift those of the SentencePiece file."""

    def spell(piece: str) -> bytes | None:
        piece_id = processor.piece_to_id(piece)
        is_known = processor.id_to_piece(piece_id) == piece
        if is_known and sentencepiece_models.is_control(processor, piece_id, piece):
            return None
        return byte_spellings.sentencepiece(piece, has_bytes=processor.is_byte(piece_id))

    return _read_slow(tokenizer, sentencepiece_models.family(processor), spell)


def read_byte_level(tokenizer: Any) -> Tokenizer:
    return _read_slow(tokenizer, "byte-level BPE", byte_spellings.byte_level)


def _read_slow(tokenizer: Any, family: str, spell: Callable[[str], bytes | None]) -> Tokenizer:
    """`spell` gives a piece's bytes, or None for a control token."""
    added = _added_tokens(tokenizer)
    names = in_id_order({p: i for p, i in tokenizer.get_vocab().items() if i not in added}, "")
    extend_to(names, added, "")
    for token_id, token in added.items():
        names[token_id] = token.content
    spelled = [
        None if i in added and added[i].is_control else spell(p) for i, p in enumerate(names)
    ]
    controls = {i: names[i] for i, token in enumerate(spelled) if token is None}
    vocabulary = with_controls([token or b"" for token in spelled], controls)
    return Tokenizer(family, vocabulary, _encode_with(tokenizer), tokenizer.unk_token_id)


def _added_tokens(tokenizer: Any) -> dict[int, AddedToken]:
    special_ids = set(tokenizer.all_special_ids)
    return {
        token_id: AddedToken(token.content, token.special or token_id in special_ids)
        for token_id, token in tokenizer.added_tokens_decoder.items()
    }


def _encode_with(tokenizer: Any) -> Encode:
    return lambda texts: (tokenizer.encode(text, add_special_tokens=False) for text in texts)

"""SentencePiece, live or as a `.model` file, with or without byte fallback."""

from pathlib import Path
from typing import Any

from vllm_hangul_bias.tokenizer import byte_spellings
from vllm_hangul_bias.tokenizer.controls import is_markup, with_controls
from vllm_hangul_bias.tokenizer.loaded import Tokenizer


def read_file(path: Path) -> Tokenizer:
    import sentencepiece

    processor = sentencepiece.SentencePieceProcessor()
    try:
        processor.load_from_serialized_proto(path.read_bytes())
    except RuntimeError as error:
        raise ValueError(
            "it is not a whole tokenizer.json, tekken.json, tiktoken or SentencePiece file"
        ) from error
    return read_live(processor)


def read_live(processor: Any) -> Tokenizer:
    """Read a `SentencePieceProcessor`."""
    tokens, names = [], {}
    for i, piece in enumerate(processor.id_to_piece(list(range(len(processor))))):
        tokens.append(byte_spellings.sentencepiece(piece, has_bytes=processor.is_byte(i)))
        if is_control(processor, i, piece):
            names[i] = piece
    return Tokenizer(
        family(processor),
        with_controls(tokens, names),
        lambda texts: map(processor.encode, texts),
        processor.unk_id(),
    )


def is_control(processor: Any, piece_id: int, piece: str) -> bool:
    # A tag such as `<start_of_turn>` is a user-defined piece. The library has no test for those,
    # but they are the only pieces whose score is zero.
    return (
        processor.is_control(piece_id)
        or processor.is_unknown(piece_id)
        or processor.is_unused(piece_id)
        or (is_markup(piece) and processor.get_score(piece_id) == 0)
    )


def family(processor: Any) -> str:
    has_bytes = processor.is_byte(processor.piece_to_id("<0x80>"))
    return "SentencePiece with bytes" if has_bytes else "SentencePiece"

"""The ways in which vocabularies spell bytes as text."""

import codecs
import re

SPACE_MARK = "▁"
_BYTE_PIECE = re.compile(r"<0x([0-9A-Fa-f]{2})>")
# GPT-2's alphabet: a visible Latin-1 byte is itself, and the others count up from U+0100.
_HIDDEN_BYTES = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
BYTE_OF_CODE_POINT = {byte: byte for byte in range(256) if byte not in _HIDDEN_BYTES} | {
    0x100 + index: byte for index, byte in enumerate(_HIDDEN_BYTES)
}


def byte_level(piece: str) -> bytes:
    """Decode GPT-2's alphabet, in which `Ġê°Ģ` is ` 가`. Any other piece is plain text."""
    try:
        return codecs.charmap_encode(piece, "strict", BYTE_OF_CODE_POINT)[0]
    except UnicodeEncodeError:
        return piece.encode()


def byte_fallback(piece: str) -> bytes:
    """`<0xEB>` is one byte, and any other piece is plain text."""
    label = _BYTE_PIECE.fullmatch(piece)
    return bytes.fromhex(label[1]) if label else piece.encode()


def sentencepiece(piece: str, *, has_bytes: bool) -> bytes:
    """Decode a SentencePiece piece, in which `▁가` is ` 가`."""
    text = piece.replace(SPACE_MARK, " ")
    return byte_fallback(text) if has_bytes else text.encode()

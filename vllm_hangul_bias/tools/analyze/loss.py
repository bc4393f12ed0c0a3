"""What a tokenizer loses of a text."""

import unicodedata
from collections import Counter

from vllm_hangul_bias.tokenizer import Tokenizer


def lost_characters(tokenizer: Tokenizer, text: str, ids: list[int]) -> int:
    """Count the characters of `text` that its `ids` do not write back.

    A tokenizer may put its unknown token in their place, or drop them with no trace. Changes of
    white space, case and Unicode form are no loss.
    """
    tokens, unknown_id = tokenizer.vocabulary.tokens, tokenizer.unknown_id
    written = b"".join([tokens[i] for i in ids if i != unknown_id]).decode(errors="ignore")
    if written.strip() == text:
        return 0
    lost = Counter(_fold(text)) - Counter(_fold(written))
    # Folding can lengthen a text, as it makes three characters of `㈜`.
    return min(lost.total(), len("".join(text.split())))


def _fold(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())

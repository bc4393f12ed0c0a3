"""What a text costs in tokens."""

from collections.abc import Iterable
from dataclasses import dataclass

from vllm_hangul_bias.tokenizer import Tokenizer
from vllm_hangul_bias.tools.analyze.loss import lost_characters
from vllm_hangul_bias.tools.analyze.texts import Texts


@dataclass(frozen=True)
class Cost:
    """`comparison.COSTS` says what each rate means. `text` names the text that was measured."""

    text: str
    tokens: int
    characters: int
    words: int
    tokens_per_character: float
    tokens_per_word: float
    unknown_rate: float
    lost_rate: float
    english_tokens: int | None
    ratio_to_english: float | None


def cost_of(
    tokenizer: Tokenizer, texts: Texts, korean: Iterable[list[int]], english: Iterable[list[int]]
) -> Cost:
    """`korean` and `english` give the ids of each line, and are read in that order."""
    tokens = unknown = lost = characters = words = 0
    for line, ids in zip(texts.korean, korean, strict=True):
        tokens += len(ids)
        unknown += 0 if tokenizer.unknown_id is None else ids.count(tokenizer.unknown_id)
        lost += lost_characters(tokenizer, line, ids)
        split = line.split()
        words += len(split)
        characters += sum(map(len, split))
    english_tokens = sum(map(len, english))
    return Cost(
        text=texts.name,
        tokens=tokens,
        characters=characters,
        words=words,
        tokens_per_character=tokens / characters,
        tokens_per_word=tokens / words,
        unknown_rate=unknown / max(tokens, 1),
        lost_rate=lost / characters,
        english_tokens=english_tokens or None,
        ratio_to_english=tokens / english_tokens if english_tokens else None,
    )

"""Measure one tokenizer."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice

from vllm_hangul_bias.categories.masks import build_masks
from vllm_hangul_bias.tokenizer import Tokenizer
from vllm_hangul_bias.tools.analyze.census import Census
from vllm_hangul_bias.tools.analyze.cost import Cost, cost_of
from vllm_hangul_bias.tools.analyze.coverage import SYLLABLES, syllable_coverage
from vllm_hangul_bias.tools.analyze.texts import Texts

# A function that takes the encoded lines and their number, and yields them while it shows progress.
Track = Callable[[Iterable[list[int]], int], Iterable[list[int]]]


@dataclass(frozen=True, eq=False)
class Analysis:
    model: str
    name: str  # The model's short name, for tables and charts.
    family: str
    census: Census
    coverage: dict[str, dict[str, int]]
    cost: Cost

    @property
    def vocab_size(self) -> int:
        return len(self.census.masks.vocabulary)


def analyze(
    model: str,
    tokenizer: Tokenizer,
    texts: Texts,
    *,
    name: str | None = None,
    min_token_id: int = 0,
    track: Track = lambda lines, _: lines,
) -> Analysis:
    """Count the tokens from `min_token_id` up, and encode every syllable and the texts."""
    if min_token_id >= len(tokenizer.vocabulary):
        raise ValueError(
            f"--min_token_id is {min_token_id}, and the last id of {model} is "
            f"{len(tokenizer.vocabulary) - 1}."
        )
    lines = [*SYLLABLES, *texts.korean, *texts.english]
    encoded = iter(track(tokenizer.encode(lines), len(lines)))
    coverage = syllable_coverage(tokenizer, islice(encoded, len(SYLLABLES)))
    cost = cost_of(tokenizer, texts, islice(encoded, len(texts.korean)), encoded)
    census = Census(build_masks(tokenizer.vocabulary), min_token_id)
    return Analysis(model, name or model, tokenizer.family, census, coverage, cost)

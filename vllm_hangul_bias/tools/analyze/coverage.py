"""How many tokens each Hangul syllable takes."""

from collections import Counter
from collections.abc import Iterable

from vllm_hangul_bias.tokenizer import Tokenizer
from vllm_hangul_bias.tools.analyze.loss import lost_characters

SYLLABLES = tuple(map(chr, range(0xAC00, 0xD7A4)))
# KS X 1001 gives each everyday syllable two bytes. Python's codec spells the others in eight.
EVERYDAY = frozenset(syllable for syllable in SYLLABLES if len(syllable.encode("euc_kr")) == 2)
OUTCOMES = ("one_token", "two_tokens", "three_tokens", "more_tokens", "unknown")


def syllable_coverage(
    tokenizer: Tokenizer, spellings: Iterable[list[int]]
) -> dict[str, dict[str, int]]:
    """Count OUTCOMES for `all` syllables and for `ks_x_1001`, given the ids of each alone."""
    outcomes = {s: _outcome(tokenizer, s, ids) for s, ids in zip(SYLLABLES, spellings, strict=True)}
    groups = {"all": outcomes.values(), "ks_x_1001": map(outcomes.__getitem__, EVERYDAY)}
    counts = {name: Counter(group) for name, group in groups.items()}
    return {name: {outcome: counts[name][outcome] for outcome in OUTCOMES} for name in groups}


def _outcome(tokenizer: Tokenizer, syllable: str, ids: list[int]) -> str:
    if lost_characters(tokenizer, syllable, ids):
        return "unknown"
    # SentencePiece starts every text with a space, which should not count against the syllable.
    count = len(ids) - (tokenizer.vocabulary.tokens[ids[0]] == b" ")
    return OUTCOMES[min(count, 4) - 1]

"""Say in a few sentences what a comparison of tokenizers shows."""

from collections.abc import Sequence

from vllm_hangul_bias.tools.analyze.measure import Analysis

# A tokenizer that loses more of the text than this would seem cheaper than it is.
MAX_LOSS = 0.005


def verdict(analyses: Sequence[Analysis]) -> list[str]:
    """Return the cheapest model, how far the others are from it, and which ones lose text."""
    ranked = sorted((a for a in analyses if not _is_lossy(a)), key=lambda a: a.cost.tokens)
    losses = [
        f"{a.name} loses {a.cost.lost_rate:.1%} of the characters, so it is not ranked."
        for a in analyses
        if _is_lossy(a)
    ]
    return [*_ranking(ranked), *losses] if ranked else losses


def _is_lossy(analysis: Analysis) -> bool:
    return analysis.cost.lost_rate > MAX_LOSS


def _ranking(ranked: Sequence[Analysis]) -> list[str]:
    best = ranked[0].cost
    rate = f"{best.tokens_per_character:.3f} tokens per character"
    cheapest = " and ".join(a.name for a in ranked if a.cost.tokens == best.tokens)
    if len(ranked) == 1:
        sentences = [f"Korean takes {rate} in {cheapest}."]
    else:
        sentences = [f"Korean is cheapest in {cheapest}, at {rate}."]
    if best.ratio_to_english:
        sentences.append(f"That is {best.ratio_to_english:.2f} times the tokens of its English.")
    dearer = [
        f"{a.cost.tokens / best.tokens - 1:.1%} more in {a.name}"
        for a in ranked
        if a.cost.tokens > best.tokens
    ]
    return [*sentences, f"It takes {', '.join(dearer)}."] if dearer else sentences

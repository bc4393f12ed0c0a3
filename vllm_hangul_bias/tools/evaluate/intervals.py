"""95% confidence intervals. Answers to one prompt are alike, so the prompt is the unit."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Estimate:
    """`value` is `count / total`. The bounds are None where the data gives none."""

    value: float
    low: float | None
    high: float | None
    count: float
    total: float


def share(outcomes: Iterable[tuple[Hashable, bool]]) -> Estimate | None:
    """Return the share of true outcomes, given with their prompts, and its Wilson interval."""
    counts, totals = _sums((prompt, outcome, 1) for prompt, outcome in outcomes)
    if not len(totals):
        return None
    count, total, prompts = int(counts.sum()), int(totals.sum()), len(totals)
    value, variance = count / total, _ratio_variance(counts, totals)
    # Kish's effective size: from one for each prompt to one for each answer.
    size = min(value * (1 - value) / variance if variance else total, total)
    size = max(size, prompts) if 0 < count < total and prompts > 1 else prompts
    centre = value + _Z**2 / (2 * size)
    margin = _Z * math.sqrt(value * (1 - value) / size + _Z**2 / (4 * size**2))
    low, high = ((centre + side * margin) / (1 + _Z**2 / size) for side in (-1, 1))
    return Estimate(value, low if count else 0.0, high if count < total else 1.0, count, total)


def rate(amounts: Iterable[tuple[Hashable, float, float]]) -> Estimate | None:
    """Return the ratio of two sums, such as tokens and seconds, and its t interval."""
    counts, totals = _sums(amounts)
    count, total, groups = float(counts.sum()), float(totals.sum()), len(totals)
    if not total:
        return None
    value = count / total
    if groups < 3:
        return Estimate(value, None, None, count, total)
    # Student's quantile to within 1.5%. A local run has only a few batches.
    quantile = _Z + 2.4 / (groups - 2)
    margin = quantile * math.sqrt(_ratio_variance(counts, totals) * groups / (groups - 1))
    return Estimate(value, max(value - margin, 0.0), value + margin, count, total)


def sign_test(better: int, worse: int) -> float:
    """Return the chance of a split at least this uneven, if either side were as likely.

    >>> sign_test(6, 0), sign_test(3, 3)
    (0.03125, 1.0)
    """
    total, ways, tail = better + worse, 1, 0
    for taken in range(min(better, worse) + 1):
        tail += ways
        ways = ways * (total - taken) // (taken + 1)
    return min(2 * tail / 2**total, 1.0)


def _sums(amounts: Iterable[tuple[Hashable, float, float]]) -> np.ndarray:
    """Return [2, groups]: each group's two sums."""
    sums: dict[Hashable, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for group, count, total in amounts:
        sums[group][0] += count
        sums[group][1] += total
    return np.array(list(sums.values())).reshape(-1, 2).T


def _ratio_variance(counts: np.ndarray, totals: np.ndarray) -> float:
    residuals = counts - totals * (counts.sum() / totals.sum())
    return float((residuals**2).sum() / totals.sum() ** 2)

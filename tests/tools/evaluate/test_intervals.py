import math
from dataclasses import astuple

import numpy as np
import pytest

from vllm_hangul_bias.tools.evaluate.intervals import rate, share, sign_test


@pytest.mark.parametrize(("count", "total"), [(81, 263), (1, 29), (0, 20), (7, 7)])
def test_the_interval_is_every_share_that_a_score_test_accepts(count, total):
    shares = np.linspace(0, 1, 100_001)
    accepted = shares[abs(count / total - shares) <= 1.96 * np.sqrt(shares * (1 - shares) / total)]
    estimate = share((prompt, prompt < count) for prompt in range(total))
    assert (estimate.low, estimate.high) == pytest.approx(accepted[[0, -1]], abs=5e-5)


@pytest.mark.parametrize("count", [0, 3, 10])
def test_identical_samples_add_no_confidence(count):
    once = [(prompt, prompt < count) for prompt in range(10)]
    assert astuple(share(once * 8))[:3] == pytest.approx(astuple(share(once))[:3])


@pytest.mark.parametrize("spread", [0.2, 50])
def test_share_covers_the_truth_when_prompts_differ(spread):
    random = np.random.default_rng(0)
    covered = 0
    for _ in range(400):
        risks = random.beta(spread, 3 * spread, size=40)
        outcomes = random.random((40, 6)) < risks[:, None]
        estimate = share((prompt, bool(hit)) for (prompt, _), hit in np.ndenumerate(outcomes))
        covered += estimate.low <= 0.25 <= estimate.high
    assert 0.92 <= covered / 400 <= 0.99


@pytest.mark.parametrize("groups", [3, 5, 50])
def test_rate_covers_the_truth(groups):
    random = np.random.default_rng(0)
    covered = 0
    for _ in range(400):
        seconds = random.uniform(1, 5, size=groups)
        estimate = rate(zip(range(groups), random.poisson(30 * seconds), seconds, strict=True))
        covered += estimate.low <= 30 <= estimate.high
    assert 0.92 <= covered / 400 <= 0.98


def test_too_little_data():
    assert share([]) is None
    assert rate([]) is None
    assert astuple(rate([("one batch", 10, 2), ("one batch", 20, 4)]))[:3] == (5, None, None)
    assert astuple(rate([("one batch", 10, 2), ("another", 23, 4)]))[:3] == (5.5, None, None)


@pytest.mark.parametrize(("better", "worse"), [(0, 0), (5, 0), (2, 9), (7, 7), (1100, 1000)])
def test_the_sign_test_against_the_binomial_distribution(better, worse):
    total = better + worse
    as_uneven = [k for k in range(total + 1) if abs(2 * k - total) >= abs(better - worse)]
    expected = sum(math.comb(total, k) for k in as_uneven) / 2**total
    assert sign_test(better, worse) == pytest.approx(expected)

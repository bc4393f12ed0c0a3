"""The torch path's count on rows of many spans, against two plain argmaxes."""

import numpy as np
import pytest
import torch

from vllm_hangul_bias_kernels import count_torch
from vllm_hangul_bias_kernels.bias_torch import BiasRows
from vllm_hangul_bias_kernels.count_torch import add_and_count
from vllm_hangul_bias_kernels.slots import Patch

ROWS = 300
# Few values make ties common. The tiny ones are lost, or make a tie, when a float32 sum rounds.
BIASES = np.float32([-0.0, -0.0, -30_000, -15_000, -2, -1, -1e-9, 1e-9, 1, 2, 100])
PEAKS = np.float32([0, 1, np.nextafter(np.float32(1), 2), 2, 3, 4])


def random_patch(rng, key, width):
    row = rng.choice(rng.choice(BIASES, rng.integers(1, 4)), width)
    tokens = rng.permutation(width)[: rng.choice([0, 0, 1, width // 2])]
    return Patch(key, lambda: row, tokens, rng.choice(rng.choice(BIASES, 2), len(tokens)))


def random_logits(rng, width):
    logits = np.full(width, rng.choice([-np.inf, -9, 0]), dtype=np.float32)
    places = rng.choice([0, width - 1, *rng.integers(width, size=8)], rng.integers(6))
    logits[places] = rng.choice(PEAKS, len(places))
    if rng.random() < 0.05:
        logits[rng.integers(width)] = rng.choice([np.nan, np.inf])
    return logits


@pytest.mark.parametrize(("width", "span"), [(5, 8), (24, 4), (29, 6), (61, 8), (50_257, 1024)])
@pytest.mark.parametrize("shadows", [(False,), (True,), (False, True)])
@pytest.mark.parametrize("on_the_cpu", [True, False])
def test_flags_are_the_rows_whose_argmax_moves(width, span, shadows, on_the_cpu, monkeypatch):
    monkeypatch.setattr(count_torch, "SPAN", span)
    monkeypatch.setattr(torch.Tensor, "is_cpu", on_the_cpu)
    rng = np.random.default_rng([width, len(shadows), shadows[0]])
    logits = np.stack([random_logits(rng, width) for _ in range(ROWS)])
    patches = [random_patch(rng, key, width) for key in range(ROWS)]
    if len(shadows) > 1:
        patches[::7] = [None] * len(patches[::7])
    is_shadow = rng.choice(shadows, ROWS)
    biased = logits.copy()
    for row, patch in zip(biased, patches, strict=True):
        if patch:
            bias = patch.build_row().copy()
            bias[patch.tokens] = patch.values
            row += bias

    given = torch.tensor(logits)
    rows = BiasRows(width, given.device, given.dtype)
    flags = add_and_count(rows, given, patches, is_shadow.tolist(), out=given)

    expected = biased.argmax(axis=1) != logits.argmax(axis=1)
    assert ROWS / 20 < expected.sum() < ROWS / 2
    assert flags.tolist() == expected.tolist()
    np.testing.assert_array_equal(given, np.where(is_shadow[:, None], logits, biased))


def test_an_empty_batch_has_no_flags():
    logits = torch.zeros(0, 3000)
    rows = BiasRows(3000, logits.device, logits.dtype)
    assert add_and_count(rows, logits, [], [], out=logits).tolist() == []

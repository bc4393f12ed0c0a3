"""Add patches to logits on the torch path, and find the rows whose top token that changes."""

from collections.abc import Sequence

import numpy as np
import torch

from vllm_hangul_bias_kernels.bias_torch import BiasRows
from vllm_hangul_bias_kernels.slots import Patch

# A banned top loses to nearly any token, so a look at this many spares a read of the rest.
_GLANCE = 512


def add_and_count(
    rows: BiasRows,
    logits: torch.Tensor,
    patches: Sequence[Patch | None],
    shadows: Sequence[bool],
    out: torch.Tensor,
) -> torch.Tensor:
    """As `rows.add`, but a shadow's row is not written. Return [rows] bool, on the same device."""
    if logits.is_cpu and logits.dtype == torch.float32:
        return torch.from_numpy(_row_by_row(rows, logits.numpy(), patches, shadows, out.numpy()))
    tops, biased = logits.argmax(dim=1), logits.clone()
    rows.add(biased, patches, out=biased)
    rows.add(logits, [None if s else p for p, s in zip(patches, shadows, strict=True)], out)
    return biased.argmax(dim=1) != tops


def _row_by_row(
    rows: BiasRows,
    logits: np.ndarray,
    patches: Sequence[Patch | None],
    shadows: Sequence[bool],
    out: np.ndarray,
) -> np.ndarray:
    """Each row comes from memory once, and is then in the cache. torch's argmax is far slower."""
    flags, scratch = np.zeros(len(patches), dtype=bool), np.empty_like(logits[0])
    for index, patch in enumerate(patches):
        if patch is None:
            continue
        source, (bias, raises) = logits[index], rows.host_row(patch)
        top = source.argmax()
        tokens, values = patch.tokens, patch.values
        own = values[tokens == top] if len(tokens) else values
        # With no bias on the top token, only a token that is raised can pass it.
        may_lose = (
            raises or (own[0] if len(own) else bias[top]) or (len(tokens) and values.max() > 0)
        )
        if shadows[index] and not may_lose:
            continue
        target = scratch if shadows[index] else out[index]
        replaced = source[tokens] + values
        np.add(source, bias, out=target)
        target[tokens] = replaced
        if may_lose:
            flags[index] = target[:_GLANCE].max() > target[top] or target.argmax() != top
    return flags

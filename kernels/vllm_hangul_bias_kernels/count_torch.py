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
    applied = [None if is_shadow else p for p, is_shadow in zip(patches, shadows, strict=True)]
    if not logits.is_cpu or logits.dtype != torch.float32:
        before, biased = logits.argmax(dim=1), logits.clone()
        rows.add(biased, patches, out=biased)
        rows.add(logits, applied, out)
        return biased.argmax(dim=1) != before
    # NumPy's argmax is far faster than torch's, and few rows need a second one.
    tops, written = logits.numpy().argmax(axis=1).tolist(), out.numpy()
    if any(applied):
        rows.add(logits, applied, out)
    flags = np.zeros(len(patches), dtype=bool)
    for index, (patch, top) in enumerate(zip(patches, tops, strict=True)):
        if patch and _may_lose(rows, patch, top):
            after = written[index]
            if shadows[index]:
                after = rows.biased(logits[index : index + 1], [patch]).numpy()[0]
            flags[index] = after[:_GLANCE].max() > after[top] or after.argmax() != top
    return torch.from_numpy(flags)


def _may_lose(rows: BiasRows, patch: Patch, top: int) -> bool:
    """The top token stays there if it has no bias, and no other token is raised."""
    bias, raises = rows.host_row(patch)
    if raises or not len(patch.tokens):
        return raises or bias.item(top) != 0
    own = patch.values[patch.tokens == top]
    return (own.item() if len(own) else bias.item(top)) != 0 or patch.values.max() > 0

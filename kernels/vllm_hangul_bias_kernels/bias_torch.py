"""Add patches to logits with torch: one add for each run of equal rows, then one scatter."""

from collections import OrderedDict
from collections.abc import Sequence

import numpy as np
import torch

from vllm_hangul_bias_kernels.slots import Patch

CACHED_BYTES = 1 << 28


def runs_of(patches: Sequence[Patch | None]) -> tuple[list[Patch | None], list[int]]:
    """Return the first patch and the size of each run of patches that share a row."""
    firsts: list[Patch | None] = []
    sizes: list[int] = []
    last_key: int | None = -1
    for patch in patches:
        key = patch and patch.row_key
        if key == last_key:
            sizes[-1] += 1
        else:
            firsts.append(patch)
            sizes.append(1)
            last_key = key
    return firsts, sizes


class BiasRows:
    """Keeps the rows of recent patches on a device."""

    def __init__(self, width: int, device: torch.device, dtype: torch.dtype) -> None:
        self._width, self._device, self._dtype = width, device, dtype
        self._capacity = max(CACHED_BYTES // (width * dtype.itemsize), 8)
        self._rows: OrderedDict[int, torch.Tensor] = OrderedDict()
        self._host_rows: dict[int, tuple[np.ndarray, np.float32]] = {}

    def add(self, logits: torch.Tensor, patches: Sequence[Patch | None], out: torch.Tensor) -> None:
        """Write each row of `logits` plus its bias to `out`. A row with no patch is not written."""
        firsts, sizes = runs_of(patches)
        replacing = [(index, p) for index, p in enumerate(patches) if p and len(p.tokens)]
        # Before the add, which would round away the logit of a token that its row bans.
        replaced = self._replaced(logits, replacing) if replacing else None
        # One call makes all the slices, since each call of torch costs microseconds.
        sources = logits.split_with_sizes(sizes)
        targets = sources if out is logits else out.split_with_sizes(sizes)
        for source, patch, target in zip(sources, firsts, targets, strict=True):
            if patch:
                torch.add(source, self._row(patch), out=target)
        if replaced:
            out.put_(*replaced)

    def biased(self, logits: torch.Tensor, patches: Sequence[Patch]) -> torch.Tensor:
        """Return a new tensor: each row of `logits` plus its bias."""
        if len(patches) == 1 and not len(patches[0].tokens):
            return logits + self._row(patches[0])
        if logits.requires_grad:
            return logits + self.biased(torch.full_like(logits, -0.0), patches)
        out = self.new_output(logits)
        self.add(logits, patches, out)
        return out

    def new_output(self, logits: torch.Tensor) -> torch.Tensor:
        if not logits.is_cpu:
            return torch.empty_like(logits)
        # NumPy asks for huge pages and torch does not. Page faults are most of a large step.
        memory = np.empty((len(logits), self._width * logits.itemsize), dtype=np.uint8)
        return torch.from_numpy(memory).view(logits.dtype)

    def host_row(self, patch: Patch) -> tuple[np.ndarray, np.float32]:
        """Return a patch's row, which is on the CPU, and the highest bias in it."""
        row = self._row(patch)
        if patch.row_key not in self._host_rows:
            self._host_rows[patch.row_key] = row.numpy(), row.numpy().max()
        return self._host_rows[patch.row_key]

    def _row(self, patch: Patch) -> torch.Tensor:
        row = self._rows.get(patch.row_key)
        if row is not None:
            self._rows.move_to_end(patch.row_key)
            return row
        row = torch.from_numpy(patch.build_row()).to(self._device, self._dtype)
        self._rows[patch.row_key] = row
        if len(self._rows) > self._capacity:
            self._host_rows.pop(self._rows.popitem(last=False)[0], None)
        return row

    def _replaced(
        self, logits: torch.Tensor, replacing: list[tuple[int, Patch]]
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the flat indices of the replaced tokens, and their biased logits."""
        rows, patches = zip(*replacing, strict=True)
        _, _, tokens, values = zip(*patches, strict=True)
        flat = np.concatenate(tokens)
        flat += (np.array(rows) * self._width).repeat([*map(len, tokens)])
        index = torch.from_numpy(flat).to(self._device)
        bias = torch.from_numpy(np.concatenate(values)).to(self._device, self._dtype)
        return index, logits.take(index).add_(bias)

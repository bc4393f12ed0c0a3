"""The Triton path's memory and launches. A step never waits, and allocates only to count."""

from functools import partial

import numpy as np
import torch
import triton

from vllm_hangul_bias_kernels import layout as packing
from vllm_hangul_bias_kernels.bias_triton import bias_kernel
from vllm_hangul_bias_kernels.policy_rows import PolicyRows
from vllm_hangul_bias_kernels.slots import Batch, Overridden, Request
from vllm_hangul_bias_kernels.tables import Tables

# Just under one wave of an H100 (132 SMs, 7 programs each, by registers). Each program first
# replays its row's state, so a second wave would pay that again.
PROGRAMS = 896
BLOCK = 2048  # tokens that a program looks up at a time
LANES = 256  # tokens that it walks at a time
# Counting takes more registers: with half the block, 6 programs fit an SM and none spills.
_COUNTING = {"programs": 768, "block": BLOCK // 2}
# The interpreter pays for each operation, whatever its width.
_INTERPRETED = {"programs": 1, "block": 16384, "lanes": 1024}


class TritonSlots:
    """`Slots` whose state is on the device. All of its memory is taken here.

    `tuning` may give `programs`, `block` and `lanes`.
    """

    def __init__(
        self,
        tables: Tables,
        history: torch.Tensor,
        device: torch.device,
        counts: bool = False,
        **tuning: int,
    ) -> None:
        self.counts, self.batch_device = counts, device
        interpreted = triton.knobs.runtime.interpret
        self.name = "Triton (interpreted)" if interpreted else "Triton"
        usual = {"programs": PROGRAMS, "block": BLOCK, "lanes": LANES}
        usual |= _COUNTING if counts else {}
        tuning = (_INTERPRETED if interpreted else usual) | tuning
        self._programs, self._lanes = tuning["programs"], tuning["lanes"]
        self.layout, packed = packing.pack_tables(tables, tuning["block"])
        self._vocab_size = tables.vocab_size
        self._history, self._history_stride = history, history.stride(0)
        self._pins = device.type != "cpu"
        self._tables = torch.from_numpy(packed).to(device)
        slots = len(history)
        self._policies, self._requests = (
            torch.zeros(slots, words, dtype=torch.int32, device=device)
            for words in (self.layout.policy_words, self.layout.request_words)
        )
        self._slots, self._admitted = (
            torch.full((slots, packing.SLOT_FIELDS), -1, dtype=torch.int64, device=device)
            for _ in range(2)
        )
        self._rows = PolicyRows(slots)
        self._staged: dict[int, tuple[int, ...]] = {}

    def admit(
        self, slot: int, request: Request | None, length: int, *, is_shadow: bool = False
    ) -> None:
        was_in_use = self._rows.release(slot)
        if request is None:
            if was_in_use:
                self._staged[slot] = (slot, 0, -1, packing.NO_EXEMPTIONS, 0, 0)
            return
        row, is_new = self._rows.take(slot, request.tables.serial)
        if is_new:
            self._upload(self._policies[row], packing.pack_policy(self.layout, request.tables))
        code_bits, quoted_modes = packing.NO_EXEMPTIONS, 0
        if request.exemptions:
            code_bits, packed = packing.pack_exemptions(self.layout, request.exemptions)
            quoted_modes = request.exemptions.quoted_modes
            self._upload(self._requests[slot], packed)
        checkpoint = length << packing.STATE_BITS | request.state
        self._staged[slot] = (slot, checkpoint, row, code_bits, quoted_modes, is_shadow)

    def flush(self) -> None:
        if self._staged:
            admitted = self._upload(self._admitted, np.array([*self._staged.values()]))
            self._slots.index_copy_(0, admitted[:, packing.SLOT], admitted)
            self._staged.clear()

    def apply(self, logits: torch.Tensor, batch: Batch) -> Overridden | None:
        rows, width = logits.shape
        grid = (rows, min(self._programs // rows or 1, self.layout.blocks))
        tops = self._slots.new_empty((*grid[::-1], packing.TOP_FIELDS)) if self.counts else None
        bias_kernel[grid](
            logits,
            batch.expanded_idx_mapping,
            batch.expanded_local_pos,
            batch.input_ids,
            batch.pos,
            self._history,
            self._tables,
            self._policies,
            self._slots,
            self._requests,
            tops,
            self.layout,
            min(width, self._vocab_size),
            logits.stride(0),
            self._history_stride,
            self._lanes,
        )
        return None if tops is None else partial(_overridden, tops.to("cpu", non_blocking=True))

    def _upload(self, target: torch.Tensor, array: np.ndarray) -> torch.Tensor:
        """Copy `array` to the start of `target`, and return that part."""
        # A fresh pinned buffer each time: torch recycles it only when the copy is done.
        source = torch.from_numpy(array)
        source = source.pin_memory() if self._pins else source
        return target[: len(array)].copy_(source, non_blocking=True)


def _overridden(tops: torch.Tensor) -> list[tuple[int, int]]:
    rows = tops.numpy().max(axis=0)
    tokens = rows.astype(np.int32)
    differing = rows[tokens[:, packing.TOP_BEFORE] != tokens[:, packing.TOP_AFTER]]
    return [(row[packing.ROW_SLOT], row[packing.ROW_DRAFTS]) for row in differing.tolist()]

"""The torch path for an engine: the host follows each row's state."""

from dataclasses import dataclass
from itertools import compress

import torch

from vllm_hangul_bias_kernels.bias_torch import BiasRows
from vllm_hangul_bias_kernels.count_torch import add_and_count
from vllm_hangul_bias_kernels.slots import Batch, Overridden, Patch, Request
from vllm_hangul_bias_kernels.tables import Tables


@dataclass(slots=True)
class _Occupant:
    request: Request
    state: int  # after the first `length` tokens, all committed
    length: int
    is_shadow: bool


class TorchSlots:
    """`Slots` for any device. It reads the batch on the host, and waits for one that is not."""

    name = "torch"
    batch_device = torch.device("cpu")

    def __init__(
        self, tables: Tables, history: torch.Tensor, device: torch.device, counts: bool = False
    ) -> None:
        self.counts = counts
        self._rows = BiasRows(tables.vocab_size, device, torch.float32)
        self._history = history
        self._occupants: dict[int, _Occupant] = {}

    def admit(
        self, slot: int, request: Request | None, length: int, *, is_shadow: bool = False
    ) -> None:
        if request is None:
            self._occupants.pop(slot, None)
        else:
            self._occupants[slot] = _Occupant(request, request.state, length, is_shadow)

    def flush(self) -> None:
        """There is no device to tell."""

    def apply(self, logits: torch.Tensor, batch: Batch) -> Overridden | None:
        columns = (batch.expanded_idx_mapping, batch.expanded_local_pos, batch.input_ids, batch.pos)
        slots, local_positions, input_ids, positions = (column.tolist() for column in columns)
        patches: list[Patch | None] = []
        for row, (slot, drafts, pos) in enumerate(
            zip(slots, local_positions, positions, strict=True)
        ):
            occupant = self._occupants.get(slot)
            if occupant is None:
                patches.append(None)
                continue
            request, state, unread = occupant.request, occupant.state, pos + 1 - occupant.length
            if unread > drafts + 1:
                accepted = self._history[slot, occupant.length : pos - drafts]
                state, unread = request.advance(state, accepted.tolist()), drafts + 1
            if unread > 0:
                state = request.advance(state, input_ids[row + 1 - unread : row + 1])
                if not drafts:
                    occupant.state, occupant.length = state, pos + 1
            patches.append(request.patch(state))
        if not self.counts:
            self._rows.add(logits, patches, out=logits)
            return None
        occupants = map(self._occupants.get, slots)
        shadows = [occupant is not None and occupant.is_shadow for occupant in occupants]
        flags = add_and_count(self._rows, logits, patches, shadows, out=logits)
        flags = flags.to("cpu", non_blocking=True)
        return lambda: [*compress(zip(slots, local_positions, strict=True), flags.tolist())]

"""The processor for the V1 model runner, which moves requests between rows and keeps ids in lists.

Each request gets a slot of the back end, and each step is described to it as V2 would.
"""

from collections import OrderedDict
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from vllm.v1.sample.logits_processor import LogitsProcessor, MoveDirectionality

from vllm_hangul_bias.automaton.self_check import BatchTypes
from vllm_hangul_bias.vllm import overrides
from vllm_hangul_bias.vllm.biaser import Biaser, Plan
from vllm_hangul_bias.vllm.names import cannot_start

_TYPES = BatchTypes(*[torch.int64] * 4)
# Only the start-up check reads the history: a step here has no accepted drafts to look up.
_HISTORY_WIDTH = 8
_NO_SLOT = -1


@dataclass(slots=True)
class _Request:
    params: Any
    plan: Plan
    prompt: list[int]
    output: list[int]  # vLLM's own list. Its newest id is -1 until just before `apply`.
    slot: int = _NO_SLOT
    read: int = -2  # how much of the output the back end has read; at first, not even the prompt


class V1Adapter(LogitsProcessor):
    def __init__(self, vllm_config: Any, device: torch.device, is_pin_memory: bool) -> None:
        if vllm_config.speculative_config:
            raise cannot_start("The V1 model runner shows a processor no draft tokens.")
        slots = vllm_config.scheduler_config.max_num_seqs
        history = torch.zeros(slots, _HISTORY_WIDTH, dtype=torch.int32, device=device)
        vocab_size = vllm_config.model_config.get_vocab_size()
        self.biaser = Biaser(vllm_config, vocab_size, history, device, _TYPES)
        self._slots = self.biaser.slots
        self._pins = is_pin_memory and self._slots.batch_device.type != "cpu"
        self._rows: dict[int, _Request] = {}
        # vLLM takes a request out of the batch for any step that does not run it, as in each step
        # of a pipeline. So it keeps its slot, by its list's identity, until another needs that.
        # Under async scheduling it comes back with a new list, and is admitted again.
        self._parked: OrderedDict[int, _Request] = OrderedDict()
        self._unused_slots = list(range(slots))

    def is_argmax_invariant(self) -> bool:
        return False

    def update_state(self, batch_update: Any) -> None:
        if batch_update is None:
            return
        for row in batch_update.removed:
            self._vacate(row)
        for row, *_ in batch_update.added:
            self._vacate(row)
        for row, params, prompt, output in batch_update.added:
            if request := self._request(params, prompt, output):
                self._rows[row] = request
        for source, target, direction in batch_update.moved:
            moving = self._rows.pop(source, None)
            if direction is MoveDirectionality.SWAP and target in self._rows:
                self._rows[source] = self._rows.pop(target)
            self._vacate(target)
            if moving:
                self._rows[target] = moving

    def apply(self, logits: torch.Tensor) -> torch.Tensor:
        if not self._rows:
            return logits
        slots, newest, positions = [_NO_SLOT] * len(logits), [0] * len(logits), [0] * len(logits)
        for row, request in self._rows.items():
            output = request.output
            length = len(output)
            if not 0 <= length - request.read <= 1:
                self._admit(request)
            request.read = length
            slots[row], positions[row] = request.slot, len(request.prompt) + length - 1
            if length:
                newest[row] = output[-1]
                if newest[row] < 0:
                    # Still a placeholder, so the whole answer is read again in the next step.
                    request.read = -2
        self._slots.flush()
        logits = logits.contiguous()
        if overridden := self._slots.apply(logits, self._batch(slots, newest, positions)):
            overrides.note(self, overridden)
        return logits

    def request_ids(self, runner: Any) -> dict[int, str]:
        names = runner.input_batch.req_ids
        return {request.slot: names[row] for row, request in self._rows.items()}

    def _vacate(self, row: int) -> None:
        if (request := self._rows.pop(row, None)) and request.slot != _NO_SLOT:
            self._parked[id(request.output)] = request

    def _request(self, params: Any, prompt: list[int] | None, output: list[int]) -> _Request | None:
        if parked := self._parked.pop(id(output), None):
            # A streamed input comes back with the same list, emptied, and other parameters.
            if parked.params is params:
                return parked
            self._unused_slots.append(parked.slot)
        # V1 does not say how long a prompt of embeddings is, and it holds no text.
        plan = self.biaser.plan(params, len(prompt or ()))
        return plan and _Request(params, plan, prompt or [], output)

    def _admit(self, request: _Request) -> None:
        if request.slot == _NO_SLOT:
            unused = self._unused_slots
            request.slot = unused.pop() if unused else self._parked.popitem(last=False)[1].slot
        self.biaser.admit(request.slot, request.plan, request.prompt + request.output)

    def _batch(self, slots: list[int], newest: list[int], positions: list[int]) -> Any:
        columns = torch.from_numpy(np.array([slots, [0] * len(slots), newest, positions]))
        if self._pins:
            columns = columns.pin_memory()
        on_device = columns.to(self._slots.batch_device, non_blocking=True)
        return SimpleNamespace(**dict(zip(BatchTypes._fields, on_device.unbind(), strict=True)))

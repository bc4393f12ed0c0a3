"""Give the host the ids of each request that is admitted, with no wait on the device."""

from collections.abc import Sequence
from typing import Any

from vllm_hangul_bias.vllm.hooks import HOOKS, When
from vllm_hangul_bias.vllm.wrapping import wrap_all

_NOTHING: tuple[int, Sequence[int]] = (-1, ())


class AdmittedTokens:
    """vLLM shows a processor the ids only on the device, and only after a kernel has run.

    But it has just staged them from a list on the host, so this listens in on that one tensor.
    """

    def __init__(self, req_states: Any) -> None:
        self._states, self._history = req_states, req_states.all_token_ids
        self._staged = _NOTHING
        wrap_all(HOOKS[When.V2_HISTORY], self._history, self)

    def listen(self, stage_write: Any, index: int, start: int, ids: Sequence[int]) -> None:
        self._staged = (index if start == 0 else -1, ids)
        stage_write(index, start, ids)

    def take(self, slot: int) -> Sequence[int] | None:
        """Return the prompt of the request just added, and its output if it was preempted.

        Return None if they were not seen. They are then in the history after vLLM's next flush.
        """
        (index, ids), self._staged = self._staged, _NOTHING
        is_whole = index == slot and len(ids) == self._states.prefill_len.np.item(slot)
        return ids if is_whole and isinstance(ids, list) else None

    def read_back(self, slot: int) -> Sequence[int]:
        """Return the same from the history. On a GPU this waits for the device."""
        length = self._states.prefill_len.np.item(slot)
        return self._history.gpu[slot, :length].tolist()

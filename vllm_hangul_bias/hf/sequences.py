"""Follow the rows of `generate`, which says neither when a call starts nor how beams move."""

from typing import NamedTuple

import numpy as np

from vllm_hangul_bias.automaton.regions import Grammar
from vllm_hangul_bias_kernels.bias_torch import BiasRows, Request
from vllm_hangul_bias_kernels.tables import PolicyTables, State

# A row is known by this many of its last tokens, so a step's cost does not grow with the text.
WINDOW = 256
# Assisted generation steps back over rejected drafts.
REMEMBERED_STEPS = 64

Row = tuple[Request, State]


class _Step(NamedTuple):
    ids: np.ndarray
    windows: bytes
    rows: list[Row]


class Sequences:
    """A batch in which every row is a known row plus one token goes on; any other is a prompt."""

    def __init__(self, bias_rows: BiasRows, policy: PolicyTables) -> None:
        self._bias_rows, self._policy = bias_rows, policy
        self._steps: dict[int, _Step] = {}

    def follow(self, ids: np.ndarray) -> list[Row]:
        """Return the request and state of each row of [rows, length] token ids."""
        length = ids.shape[1]
        before = self._steps.get(length - 1)
        parents = before and _parents(before, ids)
        if parents:
            step = self._bias_rows.walker.step
            newest = zip(parents, ids[:, -1].tolist(), strict=True)
            rows = [(request, step(state, token)) for (request, state), token in newest]
            self._steps.pop(length - REMEMBERED_STEPS, None)
        else:
            rows = [self._begin(prompt) for prompt in ids]
            self._steps.clear()
        self._steps[length] = _Step(ids, ids[:, -WINDOW:].tobytes(), rows)
        return rows

    def _begin(self, prompt: np.ndarray) -> Row:
        request = self._bias_rows.request(self._policy, prompt)
        return request, self._bias_rows.walker.begin(Grammar.NONE, prompt)


def _parents(before: _Step, ids: np.ndarray) -> list[Row] | None:
    """Return the earlier row that each row continues, or None if one continues none."""
    rows = len(ids)
    if rows != len(before.rows):
        return None
    windows = ids[:, -WINDOW - 1 : -1].tobytes()
    if windows == before.windows and (rows == 1 or _end_differently(ids[:, :-1])):
        return before.rows
    # Rows with one window and one state are as good as each other.
    by_window: dict[bytes, dict[tuple, list[int]]] = {}
    for index, window in enumerate(_split(before.windows, rows)):
        request, state = before.rows[index]
        by_window.setdefault(window, {}).setdefault((request.key, state), []).append(index)
    parents = []
    for row, window in zip(ids, _split(windows, rows), strict=True):
        alike = list(by_window.get(window, {}).values())
        if len(alike) > 1:
            alike = [g for g in alike if any(np.array_equal(before.ids[i], row[:-1]) for i in g)]
        if not alike:
            return None
        parents.append(before.rows[alike[0][0]])
    return parents


def _end_differently(ids: np.ndarray) -> bool:
    """A few tokens as a rule tell rows apart, and hashing whole windows takes far longer."""
    return len(set(_split(ids[:, -min(WINDOW, 16) :].tobytes(), len(ids)))) == len(ids)


def _split(data: bytes, parts: int) -> list[bytes]:
    size = len(data) // parts
    return [data[part * size : part * size + size] for part in range(parts)]

"""Follow the rows of `generate`, which says neither when a call starts nor how beams move."""

from collections import deque
from collections.abc import Callable

import numpy as np

from vllm_hangul_bias.automaton.matcher import Matcher

# A row is known by this many of its last tokens, so a step's cost does not grow with the text.
WINDOW = 256
# Assisted generation steps back over the drafts that it rejects.
REMEMBERED_STEPS = 1024

Row = tuple[Matcher, int]  # with the row's own state


class Sequences:
    """A batch in which every row is a known row plus one token goes on; any other is a prompt.

    It keeps the last step's ids, and only the states of the steps before.
    """

    def __init__(self, begin: Callable[[list[int]], Matcher]) -> None:
        self._begin = begin
        self._ids = np.zeros((0, 0), dtype=np.int64)
        # A copy, since beam search writes its next ids over the last.
        self._windows = b""
        self.is_at_prompt = False  # whether the last step was a call's first
        self._steps: deque[list[Row]] = deque(maxlen=REMEMBERED_STEPS)

    def follow(self, ids: np.ndarray) -> list[Row]:
        """Return the matcher and state of each row of [rows, length] token ids."""
        parents = self._parents(ids)
        if parents is None or parents is not self._steps[-1]:
            self._steps.clear()
        self.is_at_prompt = parents is None
        if parents is None:
            rows = self._first_rows(ids)
        else:
            step = parents[0][0].rules.walker.step
            newest = zip(parents, ids[:, -1].tolist(), strict=True)
            rows = [(matcher, step(state, token)) for (matcher, state), token in newest]
        self._ids, self._windows = ids, ids[:, -WINDOW:].tobytes()
        self._steps.append(rows)
        return rows

    def _first_rows(self, ids: np.ndarray) -> list[Row]:
        # Beams and several returned sequences repeat a prompt, which is read only once.
        prompts = {row.tobytes(): row for row in ids}
        matchers = {key: self._begin(row.tolist()) for key, row in prompts.items()}
        return [(matcher := matchers[row.tobytes()], matcher.state) for row in ids]

    def _parents(self, ids: np.ndarray) -> list[Row] | None:
        """Return the earlier row that each row continues, or None if one continues none."""
        (rows, length), known = ids.shape, self._ids
        steps_back = known.shape[1] + 1 - length
        if rows != len(known) or not 0 <= steps_back < len(self._steps):
            return None
        known_windows = self._windows
        if steps_back:
            known = known[:, : length - 1]
            known_windows = known[:, -WINDOW:].tobytes()
            for _ in range(steps_back):
                self._steps.pop()
        before = self._steps[-1]
        windows = ids[:, -WINDOW - 1 : -1].tobytes()
        if windows == known_windows and (rows == 1 or _end_differently(ids[:, :-1])):
            return before
        # Rows with one window and one state are as good as each other.
        by_window: dict[bytes, dict[Row, list[int]]] = {}
        for index, window in enumerate(_split(known_windows, rows)):
            by_window.setdefault(window, {}).setdefault(before[index], []).append(index)
        parents = []
        for row, window in zip(ids, _split(windows, rows), strict=True):
            alike = list(by_window.get(window, {}).values())
            if len(alike) > 1:
                alike = [g for g in alike if any(np.array_equal(known[i], row[:-1]) for i in g)]
            if not alike:
                return None
            parents.append(before[alike[0][0]])
        return before if parents == before else parents


def _end_differently(ids: np.ndarray) -> bool:
    """A few tokens as a rule tell rows apart, and hashing whole windows takes far longer."""
    return len(set(_split(ids[:, -min(WINDOW, 16) :].tobytes(), len(ids)))) == len(ids)


def _split(data: bytes, parts: int) -> list[bytes]:
    size = len(data) // parts
    return [data[part * size : part * size + size] for part in range(parts)]

"""Apply a policy's bans to finished text, by the tables that the back ends run."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from vllm_hangul_bias.automaton.markers import text_markers
from vllm_hangul_bias.automaton.regions import Grammar, build_regions
from vllm_hangul_bias.automaton.weights import character_weights, mode_entries, quoting_modes
from vllm_hangul_bias.categories import characters
from vllm_hangul_bias.categories.alphabet import character_kinds
from vllm_hangul_bias.policy.policy import Policy
from vllm_hangul_bias.policy.presets import BAN
from vllm_hangul_bias_kernels import tables as t

# A token is a few characters, and the back ends read PROMPT_TAIL tokens.
_PROMPT_TAIL = 16 * t.PROMPT_TAIL


class Finding(NamedTuple):
    """A run of banned characters of one category. `start` is its index in the text."""

    start: int
    text: str
    category: str


class Auditor:
    """Finds banned characters. Whole-token categories play no part: text has no tokens."""

    def __init__(self, policy: Policy) -> None:
        self._kinds, categories = character_kinds()
        weights = character_weights(mode_entries(policy), categories, gloss=policy.gloss)
        self._banned = weights.weight == BAN
        self._quoting_modes = quoting_modes(policy)
        self._suspect = self._banned.any(axis=0)[self._kinds]
        self._suspect[characters.code_points(policy.allow)] = False

    def findings(self, text: str, prompt: str = "") -> list[Finding]:
        """Return what the policy would have refused in `text`, the answer to `prompt`."""
        points = characters.code_points(text)
        suspect = self._suspect.take(points)
        if not np.count_nonzero(suspect):
            return []
        at = np.flatnonzero(suspect)
        modes = _modes(text, prompt)[at]
        kinds = self._kinds[points[at]]
        quoted = np.isin(points[at], characters.code_points(prompt)) & (kinds != t.UNASSIGNED)
        exempt = quoted & (self._quoting_modes >> modes & 1 == 1)
        at = at[(modes >= 0) & self._banned[modes, kinds] & ~exempt]
        return list(_runs(text, at.tolist()))


def prose(text: str) -> str:
    """Return `text` with a space for each character of code, thinking and markers."""
    points = characters.code_points(text)
    kept = np.isin(_modes(text, ""), (t.ANSWER, t.GLOSS)) | (points == ord("\n"))
    kept &= points != ord("`")
    return characters.text_of(np.where(kept, points, ord(" ")))


def _runs(text: str, indices: list[int]) -> Iterator[Finding]:
    keys = ((index - nth, characters.category_of(text[index])) for nth, index in enumerate(indices))
    nth = 0
    for (_, category), run in groupby(keys):
        start, length = indices[nth], len(list(run))
        yield Finding(start, text[start : start + length], category)
        nth += length


class _Reader:
    def __init__(self) -> None:
        markers = text_markers()
        self.transitions = build_regions(markers.patterns).transitions.tolist()
        self.marker_kinds = markers.kinds
        self.marker = re.compile("|".join(map(re.escape, markers.kinds)))
        self.columns = np.minimum(character_kinds()[0], t.OTHER).astype(np.uint8)

    def read(self, region: int, text: str) -> tuple[int, np.ndarray]:
        columns = self.columns.take(characters.code_points(text))
        in_marker = np.zeros(len(text), dtype=bool)
        for match in self.marker.finditer(text):
            columns[match.start() : match.end()] = self.marker_kinds[match[0]]
            in_marker[match.start() : match.end()] = True
            columns[match.start() + 1 : match.end()] = 255
        transitions, entry = self.transitions, region << 2
        entries = [
            entry := transitions[entry >> 2][column] if column != 255 else entry
            for column in columns.tobytes()
        ]
        return entry >> 2, np.where(in_marker, -1, np.array(entries, dtype=np.int16) & 3)


_reader = cache(_Reader)


def _modes(text: str, prompt: str) -> np.ndarray:
    """Return each character's mode, or -1 within a marker."""
    reader = _reader()
    region, _ = reader.read(Grammar.NONE, prompt[-_PROMPT_TAIL:])
    return reader.read(reader.transitions[region][t.BEGIN] >> 2, text)[1]

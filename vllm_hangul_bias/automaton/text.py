"""Text that comes with no token ids: read it as it stands, or spell it."""

import re
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vllm_hangul_bias.automaton.markers import Markers
from vllm_hangul_bias.automaton.walk import Walker
from vllm_hangul_bias.categories.masks import Masks
from vllm_hangul_bias.categories.points import code_points
from vllm_hangul_bias_kernels import tables as t

_LONGEST_TOKEN = 32  # that `spell` looks for


class ReadText(NamedTuple):
    state: int
    modes: np.ndarray  # [characters]; -1 within a marker
    units: np.ndarray  # [characters]: the character that ends here, or CONTROL_SYMBOL


class TextReader:
    def __init__(self, masks: Masks, markers: Markers, walker: Walker) -> None:
        self._masks, self._markers, self._walker = masks, markers, walker

    def spell(self, data: bytes) -> list[int]:
        """Cut bytes into tokens, longest first, with no tokenizer. What none starts is left out."""
        ids, at, tokens = self._ids, 0, []
        while at < len(data):
            size = next((n for n in range(_LONGEST_TOKEN, 0, -1) if data[at : at + n] in ids), 0)
            tokens += [ids[data[at : at + size]]] if size else []
            at += size or 1
        return tokens

    def read(self, state: int, text: str) -> ReadText:
        """Move a state over text, in which a marker's name counts as its token."""
        points = code_points(text)
        units = self._masks.alphabet.units_of(points)
        symbols = self._stand_ins.take(self._masks.alphabet.point_kind.take(points))
        in_marker, is_read = np.zeros(len(text), dtype=bool), np.ones(len(text), dtype=bool)
        for match in self._marker_names.finditer(text):
            symbols[match.start()] = self._markers.kinds[match[0]] - t.CONTROL + t.CONTROL_SYMBOL
            in_marker[match.start() : match.end()] = True
            is_read[match.start() + 1 : match.end()] = False
        step, last = self._walker.step_symbol, (state, 0)
        steps = [(last := step(last[0], symbol))[1] for symbol in symbols[is_read].tolist()]
        found = np.zeros(len(text), dtype=int)
        found[is_read] = steps
        finished, modes = np.divmod(found, t.MODES)
        # Only an ASCII character can be part of an escape.
        units = np.where(points < 128, finished, units)
        units[in_marker], modes[in_marker] = t.CONTROL_SYMBOL, -1
        return ReadText(last[0], modes, units)

    @cached_property
    def _ids(self) -> dict[bytes, int]:
        vocabulary = self._masks.vocabulary
        ids = dict(zip(vocabulary.tokens, range(len(vocabulary)), strict=True))
        return {token: i for token, i in ids.items() if i not in vocabulary.control_ids}

    @cached_property
    def _marker_names(self) -> re.Pattern[str]:
        names = sorted(self._markers.kinds, key=len, reverse=True)
        return re.compile("|".join(map(re.escape, names)) or "(?!)")

    @cached_property
    def _stand_ins(self) -> np.ndarray:
        """For each kind, a unit that moves the state as it does. Few units keep the cache warm."""
        tables = self._walker.tables
        kinds, units = np.unique(tables.decoder.unit_kind[t.SYMBOLS :], return_index=True)
        is_character = kinds < self._masks.alphabet.character_kinds
        columns = tables.moves.kind_column
        by_column = np.zeros(columns.max() + 1, dtype=int)
        by_column[columns[kinds[is_character]]] = units[is_character] + t.SYMBOLS
        return np.append(np.arange(128), by_column[columns[128:]])

"""Run the matcher's tables over many texts at once, where they need no more than the tables."""

import re

import numpy as np

from vllm_hangul_bias.automaton.matcher import Matcher, TextVerdicts
from vllm_hangul_bias.tools.check.batch import Batch
from vllm_hangul_bias_kernels import tables as t


class Shortcut:
    """Gives what `matcher.accept_text` would give for each text, several times sooner."""

    def __init__(self, matcher: Matcher) -> None:
        rules, self._penalty = matcher.rules, matcher.tables.penalty
        self._moves, self._kinds = rules.tables.moves, rules.masks.alphabet.point_kind
        self._start, _ = t.split_state(matcher.state)
        # One more column, for the end of a text, leads back to the start.
        self._next_region = [[*row, self._start] for row in self._moves.next_region.tolist()]
        self._has_exemptions = matcher.exemptions is not None
        self._escape_or_marker = re.compile("|".join(map(re.escape, ("\\", *rules.markers.kinds))))

    def takes(self, text: str) -> bool:
        """False where an escape, a marker or an exemption needs the matcher."""
        return not (self._has_exemptions or self._escape_or_marker.search(text))

    def __call__(self, batch: Batch) -> TextVerdicts:
        kinds = self._kinds.take(batch.points)
        columns = self._moves.kind_column.take(kinds)
        columns[batch.ends] = -1
        following, region = self._next_region, self._start
        regions = [region]
        regions += [region := following[region][column] for column in columns.tolist()]
        modes = self._moves.mode[np.fromiter(regions, np.intp, len(kinds)), columns]
        return TextVerdicts(modes, kinds, self._penalty[modes, kinds], np.zeros(len(kinds), bool))

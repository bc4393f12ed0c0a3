"""Sort the tokens, for each group, by the modes and kinds that they meet from there."""

from functools import cache

import numpy as np

from vllm_hangul_bias.automaton.moves import Automaton
from vllm_hangul_bias.automaton.segments import ROOT, Segments
from vllm_hangul_bias.automaton.spelling import LEADS, Spelling
from vllm_hangul_bias_kernels import tables as t

# A cell is `kind * MODE_SETS + modes`: a kind, with a bit for each mode that it may be met in.
MODE_SETS = 1 << t.MODES
# The lowest mode of each set stands in for the others, until a policy says that they differ.
LOWEST_MODE = np.array([max((modes & -modes).bit_length() - 1, 0) for modes in range(MODE_SETS)])


class Profiles:
    """A shape is a set of tokens that have the same profile in every group.

    token_shape: [tokens]. of_shape: [groups, shapes], the profile.
    cells: all distinct cells. members, starts: each profile's, as indices into `cells`.
    is_broken: [profiles] bool. holds_escape: the same, where an escape may be read.
    is_uncertain: the same, where a cell has several modes.
    lead_starts: [LEADS + 1], since profiles are in the order of their tokens' leads.
    """

    def __init__(
        self, segments: Segments, spelling: Spelling, token_kind: np.ndarray, automaton: Automaton
    ) -> None:
        moves = automaton.moves
        sets, node_set = _cell_sets(
            segments, automaton.groups.mode[:, moves.kind_column[t.CONTROL]]
        )
        dimensions = (LEADS, 2, token_kind.max() + 1)
        traits = np.ravel_multi_index(
            (spelling.lead, spelling.holds_escape, token_kind), dimensions
        )
        shapes, self.token_shape = np.unique(
            traits * len(node_set) + segments.last_node, return_inverse=True
        )
        shape_traits, shape_node = np.divmod(shapes, len(node_set))
        keys, of_shape = np.unique(
            shape_traits * len(sets) + node_set[shape_node].T, return_inverse=True
        )
        if len(keys) > np.iinfo(np.uint16).max:
            raise ValueError("The ID lists overlap in too many ways. Use fewer of them.")
        self.of_shape = of_shape.reshape(-1, len(shapes)).astype(np.uint16)

        traits, profile_set = np.divmod(keys, len(sets))
        lead, holds_escape, token_kind = np.unravel_index(traits, dimensions)
        self.lead_starts = np.searchsorted(lead, np.arange(LEADS + 1))
        # A whole-token weight is met in every mode in which one of the token's characters is.
        members = [
            sets[number] | {kind * MODE_SETS + cell % MODE_SETS for cell in sets[number]}
            for number, kind in zip(profile_set.tolist(), token_kind.tolist(), strict=True)
        ]
        self.starts = np.cumsum([0, *map(len, members[:-1])])
        cells = np.array([cell for own in members for cell in own])
        self.cells, self.members = np.unique(cells, return_inverse=True)
        kinds, modes = np.divmod(cells, MODE_SETS)
        self.is_broken = np.logical_or.reduceat(kinds == t.INVALID, self.starts)
        escape_modes = sum(1 << mode for mode in set(moves.mode[moves.starts_escape].tolist()))
        self.holds_escape = np.logical_or.reduceat(modes & escape_modes > 0, self.starts)
        self.holds_escape &= holds_escape == 1
        self.is_uncertain = np.logical_or.reduceat(modes & modes - 1 > 0, self.starts)


def _cell_sets(
    segments: Segments, control_mode: np.ndarray
) -> tuple[list[frozenset[int]], np.ndarray]:
    """Return the distinct sets of cells, and [nodes, groups]: the set on the way to each node."""
    sets: list[frozenset[int]] = [frozenset()]
    numbers = {sets[0]: 0}

    @cache
    def with_cell(number: int, cell: int) -> int:
        grown = sets[number] | {cell}
        if grown not in numbers:
            numbers[grown] = len(sets)
            sets.append(grown)
        return numbers[grown]

    cells = segments.kind[:, None] * MODE_SETS + segments.modes
    width = cells.max() + 1
    node_set = np.zeros_like(cells)
    level = np.arange(len(cells)) == ROOT
    while (level := level[segments.parent] & (np.arange(len(cells)) != ROOT)).any():
        steps, inverse = np.unique(
            node_set[segments.parent[level]] * width + cells[level], return_inverse=True
        )
        found = np.array([*map(with_cell, *(part.tolist() for part in np.divmod(steps, width)))])
        node_set[level] = found[inverse].reshape(-1, cells.shape[1])
    node_set[ROOT] = [with_cell(0, t.CONTROL * MODE_SETS + (1 << int(m))) for m in control_mode]
    return sets, node_set

"""Cut every token into segments: runs of characters that have one kind and one mode in each group.

` print(` has three segments. Tokens with the same segments end at the same node of a trie.
"""

import numpy as np

from vllm_hangul_bias.automaton.moves import Automaton
from vllm_hangul_bias.categories.masks import Masks, merge_ascii

ROOT = 0  # where a token with no characters ends


class Segments:
    """For each node, and for each group that a token may start in:

    kind: [nodes], of the segment that leads to it.
    modes: [nodes, groups], a bit for each mode that this segment may be in.
    parent: [nodes].

    For the vocabulary:

    node: [segments]. token_starts: [tokens + 1], into the segments. last_node: [tokens].
    piece_starts: [segments + 1], into `Masks.pieces`.
    """

    def __init__(self, masks: Masks, automaton: Automaton, tokens: int) -> None:
        pieces, groups = masks.pieces, automaton.groups
        count = len(groups.mode)
        # Kinds are of one sort if they have the same weights and move the groups alike.
        columns = automaton.moves.kind_column[: masks.alphabet.kinds]
        _, effects = np.unique(
            np.vstack([groups.mode, groups.following]), return_inverse=True, axis=1
        )
        weighed_as = merge_ascii(masks.alphabet)
        _, samples, sort_of_kind = np.unique(
            weighed_as.astype(int) * len(effects) + effects[columns],
            return_index=True,
            return_inverse=True,
        )
        self._sort_kind = weighed_as[samples]
        self._sort_modes = 1 << groups.mode.T[columns[samples]].astype(np.int64)
        self._sort_following = groups.following.T[columns[samples]]

        # The root has no segment, so it is of no sort.
        self.kind, self.parent, self._sort = np.array([0]), np.array([ROOT]), np.array([-1])
        self.modes = np.zeros((1, count), dtype=np.int64)
        self._groups = 1 << np.arange(count)[None]  # as `modes`: the groups that may come next
        piece_node, self.last_node = self._descend(
            sort_of_kind.astype(np.int32)[pieces.kinds], pieces.starts, tokens
        )

        is_first = np.diff(piece_node, prepend=-1, append=-1) != 0
        is_first[pieces.starts] = True
        self.piece_starts = np.flatnonzero(is_first)
        self.node = piece_node[self.piece_starts[:-1]]
        self.token = pieces.tokens[self.piece_starts[:-1]]
        sizes = np.bincount(self.token, minlength=tokens)
        self.token_starts = np.append(0, sizes.cumsum())

    def _descend(
        self, sorts: np.ndarray, starts: np.ndarray, tokens: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Move all tokens down the trie. Return the node of each piece, and of each token."""
        width = len(self._sort_kind)
        children = np.full(width << 10, -1, dtype=np.int32)
        piece_node = np.empty(len(sorts), dtype=np.int32)
        has_pieces = np.flatnonzero(np.diff(starts))
        at, ends = starts[has_pieces].astype(np.intp), starts[has_pieces + 1]
        nodes = np.zeros(len(at), dtype=np.intp)
        while len(at):
            edges = nodes * width + sorts.take(at)
            nodes = children.take(edges)
            if (unknown := np.flatnonzero(nodes < 0)).size:
                new_edges = np.unique(edges[unknown])
                children[new_edges] = self._grow(*np.divmod(new_edges, width))
                if (lacking := len(self.kind) * width - len(children)) > 0:
                    children = np.pad(children, (0, lacking + len(children)), constant_values=-1)
                nodes = children.take(edges)
            piece_node[at] = nodes
            at += 1
            goes_on = np.flatnonzero(at < ends)
            at, ends, nodes = at.take(goes_on), ends.take(goes_on), nodes.take(goes_on).astype(int)
        last_node = np.full(tokens, ROOT)
        last_node[has_pieces] = piece_node[starts[has_pieces + 1] - 1]
        return piece_node, last_node

    def _grow(self, parents: np.ndarray, sorts: np.ndarray) -> np.ndarray:
        """Return the node that each sort leads to. One that changes nothing stays at its parent."""
        may_be_in = self._groups[parents, :, None] >> np.arange(self.modes.shape[1]) & 1
        modes, groups = (
            np.bitwise_or.reduce(may_be_in * by_sort[sorts, None], axis=2)
            for by_sort in (self._sort_modes, self._sort_following)
        )
        is_same = (modes == self.modes[parents]) & (groups == self._groups[parents])
        is_new = ~is_same.all(axis=1) | (sorts != self._sort[parents])
        nodes = np.where(is_new, len(self.kind) + is_new.cumsum() - 1, parents)
        self._sort = np.append(self._sort, sorts[is_new])
        self.kind = np.append(self.kind, self._sort_kind[sorts[is_new]])
        self.parent = np.append(self.parent, parents[is_new])
        self.modes = np.concatenate([self.modes, modes[is_new]])
        self._groups = np.concatenate([self._groups, groups[is_new]])
        return nodes

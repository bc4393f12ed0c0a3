"""Work out once, for a request, which tokens its exempt characters and names set free."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vllm_hangul_bias.automaton.profiles import LOWEST_MODE, Profiles
from vllm_hangul_bias.automaton.ragged import spans
from vllm_hangul_bias.automaton.segments import Segments
from vllm_hangul_bias.automaton.walk import without_drift
from vllm_hangul_bias.automaton.weights import token_bias
from vllm_hangul_bias.categories.masks import Masks
from vllm_hangul_bias.categories.points import code_points, distinct
from vllm_hangul_bias_kernels import tables as t

# A token's first word, if it is in ASCII letters, and the byte after it, if any.
_FIRST_WORD = re.compile(rb"[^A-Za-z\x80-\xff]*([A-Za-z]+)(.?)", re.DOTALL)
_MODES_IN = np.arange(t.ALL_MODES + 1)[:, None] >> np.arange(t.MODES) & 1 == 1
_FEW_TOKENS = 64
_LETTERS = re.compile(r"[A-Za-z]+")


@dataclass(frozen=True, eq=False)
class HostExemptions(t.Exemptions):
    """With the lookups that the host makes in a step."""

    unit_modes: np.ndarray  # [units] uint8: a bit for each mode in which the unit is exempt
    name_starts: np.ndarray | None  # [tokens] bool
    differs: np.ndarray  # [groups, variants] bool: `bias` replaces the policy's own
    units: frozenset[int]  # all that are exempt in some mode
    pendings: frozenset[int]  # the unfinished characters that can become one of those


class Exempter:
    """Holds an index from each unit to the segments that begin with it."""

    def __init__(
        self, masks: Masks, tables: t.Tables, segments: Segments, profiles: Profiles
    ) -> None:
        self._masks, self._tables = masks, tables
        self._segments, self._profiles = segments, profiles
        # A segment is freed only if all its characters are, so its first is enough to find it.
        first_units = masks.pieces.units[segments.piece_starts[:-1]]
        is_in_range = segments.token < tables.vocab_size
        keys = np.sort(first_units[is_in_range].astype(int) << 32 | np.flatnonzero(is_in_range))
        self._postings = keys & 0xFFFFFFFF
        counts = np.bincount(keys >> 32, minlength=len(tables.decoder.unit_kind))
        self._posting_starts = np.append(0, counts.cumsum())
        self._node_modes = np.ascontiguousarray(LOWEST_MODE[segments.modes].T)
        # Odd multipliers that hash a token's shape and what is exempt in it to 64 bits.
        self._multipliers = np.random.default_rng(0).integers(1 << 63, size=len(segments.kind)) | 1

    def exempt(
        self,
        policy: t.PolicyTables,
        allowed: str,
        quoted: str = "",
        quoted_modes: int = 0,
        names: Collection[str] = (),
    ) -> HostExemptions | None:
        """Return None if that lifts nothing. The work grows with the tokens that it touches.

        allowed: characters exempt in every mode. quoted: those exempt in `quoted_modes`.
        names: Latin words with which an answer may open.
        """
        allowed_units = self._units(policy, allowed, t.ALL_MODES)
        quoted_units = self._units(policy, quoted, quoted_modes)
        name_tokens = np.array(sorted({i for n in names for i in self._starting(n)}), dtype=int)
        if not len(allowed_units) + len(quoted_units) + len(name_tokens):
            return None
        unit_modes = np.zeros(len(self._tables.decoder.unit_kind), dtype=np.uint8)
        unit_modes[quoted_units] = quoted_modes
        units = np.concatenate([allowed_units[unit_modes[allowed_units] == 0], quoted_units])
        unit_modes[allowed_units] = t.ALL_MODES
        name_starts = None
        if len(name_tokens):
            name_starts = np.zeros(len(self._tables.token_kind), dtype=bool)
            name_starts[name_tokens] = True
        tokens, variant, samples, segment_modes = self._free_tokens(
            units, unit_modes, name_tokens, name_starts
        )
        starts_name = np.zeros(len(samples), bool) if name_starts is None else name_starts[samples]
        bias, differs = self._weigh(policy, samples, segment_modes, starts_name)
        pendings = self._tables.decoder.unit_pending.take(units)
        return HostExemptions(
            allowed=allowed_units,
            quoted=quoted_units,
            quoted_modes=quoted_modes,
            tokens=tokens,
            variant=variant,
            bias=bias,
            starts_name=starts_name,
            unit_modes=unit_modes,
            name_starts=name_starts,
            differs=differs,
            units=frozenset(units.tolist()),
            pendings=frozenset(pendings[pendings > 0].tolist()),
        )

    def _units(self, policy: t.PolicyTables, characters: str, modes: int) -> np.ndarray:
        """Return the units of the characters with a penalty in `modes`, and of their starts."""
        if not characters or not modes:
            return np.zeros(0, dtype=np.int32)
        alphabet = self._masks.alphabet
        is_penalised = policy.penalty[_MODES_IN[modes]].min(axis=0) < 0
        is_penalised[t.UNASSIGNED] = False  # they share their units, so none can be told apart
        points = code_points(characters)
        points = points[is_penalised.take(alphabet.point_kind.take(points))].astype(np.int32)
        starts = alphabet.run_starts.take(points // t.BRANCHES, axis=0)
        return distinct(np.concatenate([alphabet.units_of(points), starts[starts >= 0]]))

    def _free_tokens(
        self,
        units: np.ndarray,
        unit_modes: np.ndarray,
        name_tokens: np.ndarray,
        name_starts: np.ndarray | None,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return the tokens and variants, a token of each variant, and each segment's modes."""
        segments, profiles = self._segments, self._profiles
        touched = self._postings.take(spans(self._posting_starts, units)[0])
        pieces, starts = spans(segments.piece_starts, touched)
        modes = np.bitwise_and.reduceat(unit_modes.take(self._masks.pieces.units[pieces]), starts)
        segment_modes = np.zeros(len(segments.node), dtype=np.uint8)
        segment_modes[touched] = modes
        tokens = distinct(np.concatenate([segments.token[touched[modes > 0]], name_tokens]))
        if len(tokens) <= _FEW_TOKENS:
            return tokens, np.arange(len(tokens)), tokens, segment_modes

        # Tokens of one shape, in which the same segments are exempt, are weighed only once.
        own, starts = spans(segments.token_starts, tokens)
        hashes = self._multipliers.take(segments.node.take(own)) * segment_modes.take(own)
        keys = np.add.reduceat(hashes, starts) + profiles.token_shape.take(tokens) * 2
        if name_starts is not None:
            keys += name_starts[tokens]
        _, samples, variant = np.unique(keys, return_index=True, return_inverse=True)
        return tokens, variant, tokens[samples], segment_modes

    def _weigh(
        self,
        policy: t.PolicyTables,
        tokens: np.ndarray,
        segment_modes: np.ndarray,
        starts_name: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `HostExemptions.bias` and `differs`."""
        segments, tables = self._segments, self._tables
        own, starts = spans(segments.token_starts, tokens)
        nodes, owners = segments.node.take(own), segments.token.take(own)
        modes = self._node_modes.take(nodes, axis=1)
        if np.count_nonzero(starts_name):
            modes = without_drift(modes, starts_name.repeat(np.diff(starts, append=len(own))))
        rows = modes * tables.kinds
        cells, token_cells = rows + segments.kind.take(nodes), rows + tables.token_kind.take(owners)
        penalties = policy.penalty.take(cells)
        penalties[segment_modes.take(own) >> modes & 1 == 1] = 0
        bias = token_bias(
            np.maximum(policy.boost.take(cells), policy.boost.take(token_cells)),
            np.minimum(penalties, policy.penalty.take(token_cells)),
            starts,
        )
        profiles = tables.token_profile.take(tokens, axis=1)
        bias[self._profiles.is_broken.take(profiles)] = t.BROKEN
        is_crosser = policy.is_crosser.take(profiles)
        bias[is_crosser] = 0
        return bias, (bias != policy.bias.take(profiles)) & ~is_crosser

    def _starting(self, name: str) -> list[int]:
        """Return the tokens that may start `name`.

        Those are the tokens whose first word is the name's. Only if the vocabulary has no token
        for just that word do its beginnings count too: `AWS` must not free `A`.
        """
        letters = _LETTERS.match(name)
        word = letters[0].encode() if letters else b""
        ending, going_on = self._by_first_word
        sizes = [len(word)] if word in self._bare_words else range(1, len(word) + 1)
        return [i for n in sizes for i in ending.get(word[:n], ())] + going_on.get(word, [])

    @cached_property
    def _bare_words(self) -> set[bytes]:
        tokens, (ending, _) = self._masks.vocabulary.tokens, self._by_first_word
        return {word for word, ids in ending.items() if any(tokens[i] == word for i in ids)}

    @cached_property
    def _by_first_word(self) -> tuple[dict[bytes, list[int]], dict[bytes, list[int]]]:
        """The ids that end with their first word, and those that go on after it."""
        found: tuple[dict[bytes, list[int]], dict[bytes, list[int]]] = ({}, {})
        tokens = self._masks.vocabulary.tokens
        has_letter = self._masks.mask("english_containing")[: self._tables.vocab_size]
        for token in np.flatnonzero(has_letter).tolist():
            if match := _FIRST_WORD.match(tokens[token]):
                found[bool(match[2])].setdefault(match[1], []).append(token)
        return found

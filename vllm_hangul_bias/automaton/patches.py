"""The bias of every token in a state, as a shared row and the few values that differ from it."""

from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from vllm_hangul_bias.automaton.exemptions import HostExemptions
from vllm_hangul_bias.automaton.walk import Trace, Walker, following_units, is_bound
from vllm_hangul_bias_kernels import tables as t
from vllm_hangul_bias_kernels.slots import Patch

CACHED_BYTES = 1 << 19  # of patches, for each policy and each set of exemptions
# With more freed tokens than this, a row of the request's own is quicker than replacing them.
MAX_REPLACED = 2048

_NO_TOKENS, _NO_VALUES = np.zeros(0, dtype=np.int64), np.zeros(0, dtype=np.float32)
_ENTRY_BYTES = 256
_ROW_KEYS = count(1)
_ALL_BROKEN = 0  # the key of the row inside a character, which every policy shares


class _Walk(NamedTuple):
    """The tokens that a state's row cannot speak for."""

    listed: np.ndarray
    trace: Trace  # from this state, or from one that differs only in where its pending units lie
    distance: int  # from those units to this state's
    group: int | None  # None where only a continuation is valid


class Patches(dict[int, Patch]):
    """A policy's patch for each state, made when first asked for."""

    exemptions: HostExemptions | None = None

    def __init__(self, walker: Walker, tables: t.PolicyTables) -> None:
        self.walker, self.tables = walker, tables
        self._bases: dict[int, Patch] = {}
        self._walks: dict[int, _Walk] = {}
        # Many states share a trace, and so a patch.
        self._by_trace: dict[tuple[Trace, int, int | None], Patch] = {}
        self._bytes = 0

    def __missing__(self, state: int) -> Patch:
        pending = t.split_state(state)[1]
        return self._make(state, self.walk(state), self.walker.alike(pending)[0])

    def weigh(
        self, trace: Trace, tables: t.PolicyTables | None = None, distance: int = 0
    ) -> np.ndarray:
        """Return the bias of `trace.tokens`, under the policy's weights or others."""
        return self.walker.weigh(tables or self.tables, trace, self.exemptions, distance)

    def at_limit(self, state: int, tokens_left: int, fragments: np.ndarray) -> Patch:
        """Return the patch that also refuses a character which `tokens_left` cannot finish."""
        patch = self[state]
        trace, _ = self.walker.shared_trace(state, fragments.tobytes())
        cut = trace.tokens[self.walker.missing_bytes(trace.pending) > tokens_left]
        kept = ~np.isin(patch.tokens, cut)
        values = np.append(patch.values[kept], np.full(len(cut), t.UNFINISHABLE, np.float32))
        return patch._replace(tokens=np.append(patch.tokens[kept], cut), values=values)

    def walk(self, state: int) -> _Walk:
        if state not in self._walks:
            expected, group = self._situation(state)
            crossers = b"" if group is None else self.tables.crossers[group].tobytes()
            listed = self.walker.with_continuers(crossers, expected)
            self._count(_ENTRY_BYTES)
            trace, distance = self.walker.shared_trace(state, listed)
            self._walks[state] = _Walk(np.frombuffer(listed, np.int64), trace, distance, group)
        return self._walks[state]

    def base(self, group: int) -> Patch:
        """Return what holds between characters, for all but the crossers."""
        if group not in self._bases:
            tables = self.walker.tables
            profiles = tables.token_profile[group, : tables.vocab_size]
            build = partial(_signed_zeros(self.tables.bias).take, profiles)
            self._bases[group] = Patch(next(_ROW_KEYS), build, _NO_TOKENS, _NO_VALUES)
        return self._bases[group]

    def _situation(self, state: int) -> tuple[int, int | None]:
        """Return the expectation whose continuers are walked, and `_Walk.group`."""
        tables = self.walker.tables
        region, pending = t.split_state(state)
        expected = pending % t.BRANCHES
        if is_bound(pending):
            return expected, None
        if expected >= t.FOUR_DIGITS:
            # An escape that can only end well, as \uc54 does, needs no walk.
            kinds = tables.decoder.unit_kind[following_units(pending)]
            expected *= not self.tables.is_free[kinds].all()
        return expected, tables.moves.region_group.item(region)

    def _make(self, state: int, walk: _Walk, weights: int) -> Patch:
        """`weights` is equal for states whose pending characters weigh the same."""
        key = walk.trace, weights, walk.group
        if key in self._by_trace:
            return self._keep(state, self._by_trace[key], is_new=False)
        values = self.weigh(walk.trace, distance=walk.distance)
        patch = self._by_trace[key] = self._patch(walk, values, t.split_state(state)[1])
        return self._keep(state, patch, is_new=True)

    def _patch(self, walk: _Walk, values: np.ndarray, pending: int) -> Patch:
        tables, listed = self.walker.tables, walk.listed
        if walk.group is None:
            all_broken = partial(np.full, tables.vocab_size, t.BROKEN, np.float32)
            return Patch(_ALL_BROKEN, all_broken, walk.trace.tokens, _signed_zeros(values))
        row_key, build, tokens, own = self.base(walk.group)
        walked = walk.trace.with_broken(values)
        differs = walked != self.tables.bias.take(tables.token_profile[walk.group].take(listed))
        if pending and self.exemptions and len(listed):
            # The request's own values, which are for between characters, may cover these too.
            places, is_listed = _find(self.exemptions.tokens, listed)
            differs[places[is_listed]] = True
            is_kept = ~_find(tokens, listed)[1]
            tokens, own = tokens[is_kept], own[is_kept]
        tokens = np.concatenate([tokens, listed[differs]])
        return Patch(row_key, build, tokens, np.concatenate([own, _signed_zeros(walked[differs])]))

    def _keep(self, state: int, patch: Patch, *, is_new: bool) -> Patch:
        self._count(_ENTRY_BYTES + is_new * (patch.tokens.nbytes + patch.values.nbytes))
        self[state] = patch
        return patch

    def _count(self, added: int) -> None:
        self._bytes += added
        if self._bytes > CACHED_BYTES:
            self.clear()
            self._walks.clear()
            self._by_trace.clear()
            self._bytes = added


class ExemptPatches(Patches):
    """The patches of requests with exemptions. Where those change nothing, the policy's."""

    exemptions: HostExemptions

    def __init__(self, shared: Patches, exemptions: HostExemptions) -> None:
        super().__init__(shared.walker, shared.tables)
        self._shared, self.exemptions = shared, exemptions

    def __missing__(self, state: int) -> Patch:
        exemptions, pending = self.exemptions, t.split_state(state)[1]
        walk = self._shared.walk(state)
        trace, group = walk.trace, walk.group
        is_touched = (
            pending in exemptions.pendings
            or not exemptions.units.isdisjoint(trace.later_units)
            or (exemptions.name_starts is not None and trace.may_open)
        )
        if not is_touched:
            shared = self._shared[state]
            if group is None or self.base(group) is self._shared.base(group):
                return self._keep(state, shared, is_new=False)
            if not len(shared.tokens) and not (pending and len(walk.listed)):
                return self._keep(state, self.base(group), is_new=False)
        # A character that may be exempt is like no other.
        is_special = pending in exemptions.pendings
        return self._make(state, walk, -pending if is_special else self.walker.alike(pending)[0])

    def base(self, group: int) -> Patch:
        if group not in self._bases:
            exemptions, base = self.exemptions, self._shared.base(group)
            differs = exemptions.differs[group].take(exemptions.variant)
            if len(tokens := exemptions.tokens[differs]):
                values = _signed_zeros(exemptions.bias[group]).take(exemptions.variant[differs])
                base = Patch(base.row_key, base.build_row, tokens, values)
            if len(tokens) > MAX_REPLACED:
                base = Patch(next(_ROW_KEYS), partial(dense, base), _NO_TOKENS, _NO_VALUES)
            self._bases[group] = base
        return self._bases[group]


def dense(patch: Patch) -> np.ndarray:
    """Return [vocab] float32: the bias of every token."""
    row = patch.build_row()
    row[patch.tokens] = patch.values
    return row


def _find(tokens: np.ndarray, ascending: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where each token would stand among others, and whether it does."""
    places = ascending.searchsorted(tokens)
    return places, ascending.take(places, mode="clip") == tokens


def _signed_zeros(values: np.ndarray) -> np.ndarray:
    """Turn each zero into -0.0, as a `Patch` has it."""
    return -(0 - values)

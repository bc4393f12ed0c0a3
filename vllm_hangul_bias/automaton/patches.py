"""The bias of every token in a state, as a shared row and the few values that differ from it."""

from functools import partial
from itertools import count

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


class Patches(dict[int, Patch]):
    """A policy's patch for each state, made when first asked for."""

    exemptions: HostExemptions | None = None

    def __init__(self, walker: Walker, tables: t.PolicyTables) -> None:
        self.walker, self.tables = walker, tables
        self._bases: dict[int, Patch] = {}
        self._bytes = 0

    def __missing__(self, state: int) -> Patch:
        _, pending = t.split_state(state)
        alike = self._alike(pending)
        patch = self._make(state) if alike == pending else self[state - pending + alike]
        self._bytes += _ENTRY_BYTES + (alike == pending) * (
            patch.tokens.nbytes + patch.values.nbytes
        )
        if self._bytes > CACHED_BYTES:
            self.clear()
            self._bytes = 0
        self[state] = patch
        return patch

    def weigh(self, trace: Trace, tables: t.PolicyTables | None = None) -> np.ndarray:
        """Return the bias of `trace.tokens`, under the policy's weights or others."""
        return self.walker.weigh(tables or self.tables, trace)

    def at_limit(self, state: int, tokens_left: int, fragments: np.ndarray) -> Patch:
        """Return the patch that also refuses a character which `tokens_left` cannot finish."""
        patch = self[state]
        trace = self.walker.shared_trace(state, fragments)
        cut = trace.tokens[self.walker.missing_bytes(trace.pending) > tokens_left]
        kept = ~np.isin(patch.tokens, cut)
        values = np.append(patch.values[kept], np.full(len(cut), t.UNFINISHABLE, np.float32))
        return patch._replace(tokens=np.append(patch.tokens[kept], cut), values=values)

    def trace(self, state: int) -> Trace:
        """Return the trace of the tokens that the state's row cannot speak for."""
        return self.walker.shared_trace(state, self.listed(state))

    def listed(self, state: int) -> np.ndarray:
        """Return the tokens that continue the pending character, and the group's crossers."""
        tables = self.walker.tables
        region, pending = t.split_state(state)
        expected = pending % t.BRANCHES
        if is_bound(pending):
            return tables.continuers[expected]
        crossers = self.tables.crossers[tables.moves.region_group.item(region)]
        if expected >= t.FOUR_DIGITS:
            # An escape that can only end well, as \uc54 does, needs no walk.
            kinds = tables.decoder.unit_kind[following_units(pending)]
            expected *= not self.tables.is_free[kinds].all()
        return np.union1d(crossers, tables.continuers[expected]) if expected else crossers

    def base(self, group: int) -> Patch:
        """Return what holds between characters, for all but the crossers."""
        if group not in self._bases:
            tables = self.walker.tables
            profiles = tables.token_profile[group, : tables.vocab_size]
            build = partial(_signed_zeros(self.tables.bias).take, profiles)
            self._bases[group] = Patch(next(_ROW_KEYS), build, _NO_TOKENS, _NO_VALUES)
        return self._bases[group]

    def _alike(self, pending: int) -> int:
        return self.walker.alike(pending)[0]

    def _make(self, state: int) -> Patch:
        trace = self.trace(state)
        return self._patch(state, trace, self.weigh(trace))

    def _patch(self, state: int, trace: Trace, values: np.ndarray) -> Patch:
        tables = self.walker.tables
        region, pending = t.split_state(state)
        if is_bound(pending):
            build = partial(np.full, tables.vocab_size, t.BROKEN, np.float32)
            return Patch(_ALL_BROKEN, build, trace.tokens, _signed_zeros(values))
        group = tables.moves.region_group.item(region)
        base, listed = self.base(group), self.listed(state)
        walked = trace.with_broken(values)
        differs = walked != self.tables.bias.take(tables.token_profile[group].take(listed))
        kept: slice | np.ndarray = slice(None)
        if pending and self.exemptions:
            # The request's own values, which are for between characters, may cover these too.
            differs |= np.isin(listed, self.exemptions.tokens)
            kept = ~np.isin(base.tokens, listed)
        return base._replace(
            tokens=np.concatenate([base.tokens[kept], listed[differs]]),
            values=np.concatenate([base.values[kept], _signed_zeros(walked[differs])]),
        )


class ExemptPatches(Patches):
    """The patches of requests with exemptions. Where those change nothing, the policy's."""

    exemptions: HostExemptions

    def __init__(self, shared: Patches, exemptions: HostExemptions) -> None:
        super().__init__(shared.walker, shared.tables)
        self._shared, self.exemptions = shared, exemptions

    def weigh(self, trace: Trace, tables: t.PolicyTables | None = None) -> np.ndarray:
        return self.walker.weigh(tables or self.tables, trace, *self._lifted(trace))

    def base(self, group: int) -> Patch:
        if group not in self._bases:
            exemptions, base = self.exemptions, self._shared.base(group)
            profiles = self.walker.tables.token_profile[group].take(exemptions.tokens)
            values = exemptions.bias[group].take(exemptions.variant)
            differs = (values != self.tables.bias.take(profiles)) & ~self.tables.is_crosser[
                profiles
            ]
            if differs.any():
                tokens, values = exemptions.tokens[differs], _signed_zeros(values[differs])
                base = base._replace(tokens=tokens, values=values)
            if len(base.tokens) > MAX_REPLACED:
                base = Patch(next(_ROW_KEYS), partial(dense, base), _NO_TOKENS, _NO_VALUES)
            self._bases[group] = base
        return self._bases[group]

    def _alike(self, pending: int) -> int:
        alike = super()._alike(pending)
        if alike == pending:
            return pending
        modes = self.exemptions.unit_modes
        is_special = any(any(modes[following_units(p)].tobytes()) for p in (pending, alike))
        return pending if is_special else alike

    def _make(self, state: int) -> Patch:
        trace = self.trace(state)
        region, pending = t.split_state(state)
        lifted, starts_name = self._lifted(trace)
        if starts_name is None and not np.count_nonzero(lifted):
            shared = self._shared[state]
            if is_bound(pending):
                return shared
            group = self.walker.tables.moves.region_group.item(region)
            if self.base(group) is self._shared.base(group):
                return shared
            if not pending and not len(shared.tokens):
                return self.base(group)
        return self._patch(state, trace, self.walker.weigh(self.tables, trace, lifted, starts_name))

    def _lifted(self, trace: Trace) -> tuple[np.ndarray, np.ndarray | None]:
        """Return which steps are exempt, and which are free of drift."""
        lifted = self.exemptions.unit_modes.take(trace.units) >> trace.modes & 1 == 1
        names = self.exemptions.name_starts
        starts_name = None if names is None else names.take(trace.owners)
        return lifted, starts_name if np.count_nonzero(starts_name) else None


def dense(patch: Patch) -> np.ndarray:
    """Return [vocab] float32: the bias of every token."""
    row = patch.build_row()
    row[patch.tokens] = patch.values
    return row


def _signed_zeros(values: np.ndarray) -> np.ndarray:
    """Turn each zero into -0.0, as a `Patch` has it."""
    return -(np.float32(0) - values)

"""Read symbols on the host. `_read` and `_walk` in the kernel do the same on the device."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from vllm_hangul_bias.automaton.weights import CODE_MODES, token_bias
from vllm_hangul_bias.categories.points import distinct
from vllm_hangul_bias_kernels import tables as t

if TYPE_CHECKING:
    from vllm_hangul_bias.automaton.exemptions import HostExemptions

CACHED_STEPS = 1 << 16
CACHED_TRACES = 1 << 10
_IS_CODE = np.isin(np.arange(t.MODES), CODE_MODES)


class Read(NamedTuple):
    """What one symbol did. Each field is an array, with an entry for each text that was read."""

    region: np.ndarray
    pending: np.ndarray
    unit: np.ndarray
    mode: np.ndarray
    is_whole: np.ndarray  # it finished a character, or is a control token
    continues: np.ndarray  # it went on with the character that was pending


@dataclass(frozen=True, eq=False)
class Trace:
    """The characters that some tokens write from one state, whatever the policy.

    Tokens that would break a character are left out. A step is one character of one token, or
    the unfinished character that a token ends with.
    """

    is_valid: np.ndarray  # for each of the tokens that were read
    tokens: np.ndarray  # the valid ones
    starts: np.ndarray  # [tokens]: each one's first step
    pending: np.ndarray  # [tokens]: after each
    owners: np.ndarray  # [steps]: the token
    units: np.ndarray  # [steps]
    modes: np.ndarray  # [steps]
    token_kinds: np.ndarray  # [steps]
    finishes: np.ndarray  # [steps] bool: it is the character that was pending at the start
    is_inside: bool  # the state is inside a character of UTF-8

    @cached_property
    def later_units(self) -> frozenset[int]:
        return frozenset(self.units[~self.finishes].tolist())

    @cached_property
    def mode_bits(self) -> np.ndarray:
        return (1 << self.modes).astype(np.uint8)

    @cached_property
    def may_open(self) -> bool:
        return t.OPENING in self.modes

    def with_broken(self, bias: np.ndarray) -> np.ndarray:
        """Return the bias of all the tokens that were read, from that of the valid ones."""
        whole = np.full(len(self.is_valid), t.BROKEN, dtype=np.float32)
        whole[self.is_valid] = bias
        return whole


class Walker:
    """Moves a state over tokens, and weighs tokens symbol by symbol."""

    def __init__(self, tables: t.Tables) -> None:
        self.tables = tables
        self.step = lru_cache(CACHED_STEPS)(self._step)
        self.step_symbol = lru_cache(CACHED_STEPS)(self._step_symbol)
        self.alike = lru_cache(None)(self._alike)
        self.with_continuers = lru_cache(CACHED_TRACES // 4)(self._with_continuers)
        self._trace_listed = lru_cache(CACHED_TRACES)(self._trace_bytes)
        self._distinct_traces: WeakValueDictionary[tuple, Trace] = WeakValueDictionary()
        self._first_alike: dict[tuple, int] = {}

    def read(self, region: np.ndarray, pending: np.ndarray, symbol: np.ndarray) -> Read:
        """Read one symbol of each of many texts."""
        decoder, moves = self.tables.decoder, self.tables.moves
        unit, continues = decoder.follow(pending, symbol)
        pending = decoder.unit_pending.take(unit)
        move = region * moves.mode.shape[1] + moves.kind_column.take(decoder.unit_kind.take(unit))
        is_whole = pending == 0
        return Read(
            np.where(is_whole, moves.next_region.take(move), region),
            np.where(moves.starts_escape.take(move) & ~continues, decoder.after_backslash, pending),
            unit,
            moves.mode.take(move),
            is_whole,
            continues,
        )

    def advance(self, state: int, tokens: Iterable[int]) -> int:
        """Return the state after `tokens`. An id out of range acts as a control token."""
        return reduce(self.step, tokens, state)

    def trace(self, state: int, tokens: np.ndarray) -> Trace:
        """Read each of `tokens` from `state`."""
        tables = self.tables
        first_region, first_pending = t.split_state(state)
        owner, at, ends = np.arange(len(tokens)), tables.offsets[tokens], tables.offsets[tokens + 1]
        region, pending = np.full(len(tokens), first_region), np.full(len(tokens), first_pending)
        in_first = np.ones(len(tokens), dtype=bool)
        last_pending = np.zeros(len(tokens), dtype=int)
        is_broken = np.zeros(len(tokens), dtype=bool)
        steps = [np.zeros((4, 0), dtype=int)]
        while len(owner):
            read = self.read(region, pending, tables.symbols.take(at))
            breaks = tables.decoder.unit_kind.take(read.unit) == t.INVALID
            breaks |= is_bound(pending) & ~read.continues
            at, in_first = at + 1, in_first & read.continues
            is_last = at == ends
            counts = read.is_whole | is_last
            steps.append(np.array([owner, read.unit, read.mode, in_first])[:, counts])
            last_pending[owner], is_broken[owner] = read.pending, breaks
            goes_on = np.flatnonzero(~(is_last | breaks))
            owner, at, ends, region, pending, in_first = (
                column.take(goes_on)
                for column in (owner, at, ends, read.region, read.pending, in_first & ~counts)
            )
        found = np.concatenate(steps, axis=1)
        found = found[:, ~is_broken[found[0]]]
        found = found[:, np.argsort(found[0], kind="stable")]
        # ASCII has no weight in code. It adds nothing after another step of the same mode.
        owner, units, modes, _ = found
        repeats = (np.diff(owner, prepend=-1) == 0) & (np.diff(modes, prepend=-1) == 0)
        owner, units, modes, finishes = found[:, ~(repeats & (units < 128) & _IS_CODE[modes])]
        return Trace(
            ~is_broken,
            tokens[~is_broken],
            np.flatnonzero(np.diff(owner, prepend=-1)),
            last_pending[~is_broken],
            tokens[owner],
            units,
            modes,
            tables.token_kind[tokens[owner]],
            finishes.astype(bool),
            first_pending % t.BRANCHES == t.CONTINUATION,
        )

    def shared_trace(self, state: int, tokens: bytes) -> tuple[Trace, int]:
        """`trace`, from a cache in which, for one, the 330 starts of basic Han share an entry.

        `tokens` is int64 ids. Also return how far this state's pending units lie from the trace's.
        """
        region, pending = t.split_state(state)
        _, first = self.alike(pending)
        return self._trace_listed(t.join_state(region, first), tokens), pending - first

    def weigh(
        self,
        policy: t.PolicyTables,
        trace: Trace,
        exemptions: "HostExemptions | None" = None,
        distance: int = 0,
    ) -> np.ndarray:
        """Return the bias of `trace.tokens`. `distance` is from `shared_trace`."""
        if not len(trace.tokens):
            return np.zeros(0, dtype=np.float32)
        units = trace.units + trace.finishes * distance if distance else trace.units
        modes = trace.modes
        if exemptions and exemptions.name_starts is not None and trace.may_open:
            modes = without_drift(modes, exemptions.name_starts.take(trace.owners))
        rows = modes * self.tables.kinds
        own, whole = rows + self.tables.decoder.unit_kind.take(units), rows + trace.token_kinds
        penalties = policy.penalty.take(own)
        if exemptions:
            penalties[exemptions.unit_modes.take(units) & trace.mode_bits != 0] = 0
        if trace.is_inside:
            penalties[penalties <= t.BANNED] = t.BANNED_INSIDE
            boosts = np.zeros(0)
        else:
            boosts = np.maximum(policy.boost.take(own), policy.boost.take(whole))
        return token_bias(boosts, np.minimum(penalties, policy.penalty.take(whole)), trace.starts)

    def missing_bytes(self, pending: np.ndarray) -> np.ndarray:
        """Return how many bytes of UTF-8 each pending character still needs."""
        missing = np.zeros(len(pending), dtype=int)
        while (is_open := pending % t.BRANCHES == t.CONTINUATION).any():
            missing += is_open
            following = (pending - t.CONTINUATION)[:, None] * is_open[:, None] + np.arange(64)
            pending = self.tables.decoder.unit_pending[following].max(axis=1)
        return missing

    def _step(self, state: int, token: int) -> int:
        tables = self.tables
        token = token if 0 <= token < tables.unknown_token else tables.unknown_token
        start, stop = tables.offsets.item(token), tables.offsets.item(token + 1)
        for symbol in tables.symbols[start:stop].tolist():
            state = self.step_symbol(state, symbol)[0]
        return state

    def _step_symbol(self, state: int, symbol: int) -> tuple[int, int]:
        """Return the state after a symbol, and `unit * MODES + mode` of what it finished.

        This is `read` for one text: plain Python takes a tenth of the time that NumPy would.
        `symbol` may also be the unit of a whole character.
        """
        decoder, moves = self.tables.decoder, self.tables.moves
        region, pending = t.split_state(state)
        expected = pending % t.BRANCHES
        branch = decoder.branch.item(expected, symbol) if symbol < t.SYMBOLS else -1
        unit = symbol if branch < 0 else pending - expected + branch
        move = region, moves.kind_column.item(decoder.unit_kind.item(unit))
        mode = moves.mode.item(move)
        if pending := decoder.unit_pending.item(unit):
            return t.join_state(region, pending), t.CONTROL_SYMBOL * t.MODES + mode
        if branch < 0 and moves.starts_escape.item(move):
            pending = decoder.after_backslash
        return t.join_state(moves.next_region.item(move), pending), unit * t.MODES + mode

    def _alike(self, pending: int) -> tuple[int, int]:
        """Return the first `pending` met that has the same weights, and that has the same trace."""
        if not pending:
            return 0, 0
        decoder, units = self.tables.decoder, following_units(pending)
        kinds, expected = decoder.unit_kind[units], pending % t.BRANCHES
        rest = (expected, decoder.unit_pending[units].tobytes(), (kinds == t.INVALID).tobytes())
        same_weights = self._first_alike.setdefault(("kinds", kinds.tobytes(), *rest), pending)
        if decoder.unit_pending[units].any():
            return same_weights, pending
        columns = self.tables.moves.kind_column[kinds].tobytes()
        return same_weights, self._first_alike.setdefault(("columns", columns, *rest), pending)

    def _with_continuers(self, tokens: bytes, expected: int) -> bytes:
        """Add an expectation's continuers to int64 ids. As bytes, a list is hashed only once."""
        listed = np.append(np.frombuffer(tokens, np.int64), self.tables.continuers[expected])
        return distinct(listed).tobytes()

    def _trace_bytes(self, state: int, tokens: bytes) -> Trace:
        trace = self.trace(state, np.frombuffer(tokens, dtype=np.int64))
        # Most regions of a group give the same trace. As one object, it is weighed only once.
        arrays = (
            trace.is_valid,
            trace.starts,
            trace.pending,
            trace.units,
            trace.modes,
            trace.finishes,
        )
        content = hashlib.sha256(b"".join([tokens, *(array.tobytes() for array in arrays)]))
        return self._distinct_traces.setdefault((content.digest(), trace.is_inside), trace)


def following_units(pending: int) -> slice:
    """Return the units that the next symbol chooses among."""
    expected = pending % t.BRANCHES
    first = pending - expected
    return slice(first, first + (64 if expected == t.CONTINUATION else t.BRANCHES))


def is_bound(pending: np.ndarray | int) -> np.ndarray | bool:
    """Return whether only a symbol that continues the pending character is valid."""
    expected = pending % t.BRANCHES
    return (expected > t.NOTHING) & (expected <= t.LAST_BINDING)


def without_drift(modes: np.ndarray, starts_name: np.ndarray) -> np.ndarray:
    return np.where(starts_name & (modes == t.OPENING), t.ANSWER, modes)

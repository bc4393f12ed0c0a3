"""Pack the tables into flat int32 buffers: each pointer passed to a launch costs host time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vllm_hangul_bias_kernels import tables as t

# A unit is stored as `pending << KIND_BITS | kind`.
KIND_BITS = 12
# A move is stored as `next region << MOVE_BITS | STARTS_ESCAPE | mode`.
STARTS_ESCAPE = 8
MOVE_BITS = 4
# A checkpoint is `length << STATE_BITS | state`: the state after `length` committed tokens.
STATE_BITS = t.REGION_BITS + t.PENDING_BITS
# A request marks each unit with two bits.
QUOTED, ALLOWED = 1, 2
# It marks each token with a code of 1, 2, 4 or 8 bits: 0 for the policy's own bias, or a column of
# its palette. A request that needs more columns has every token walked.
PALETTE = 256
MAX_CODE = PALETTE - 1
WALK_ALL = t.EXPECTATIONS  # that list's place after those of the expectations
FIRST_EDGES = WALK_ALL + 1  # and then that of each group's edges
# A policy lists this many crossers. In a group that does not fit, they are picked from its edges.
MAX_CROSSERS = 1 << 13
# The columns of the table of slots.
SLOT, CHECKPOINT, POLICY_ROW, CODE_BITS, QUOTED_MODES, IS_SHADOW = range(6)
SLOT_FIELDS = 6
NO_EXEMPTIONS, TOO_MANY_CODES = 0, -1  # the other values of CODE_BITS
# What a program that counts reports. A top is an int64 that orders as its logit does, and then as
# `argmax` breaks ties. Its low 32 bits stand for the token.
TOP_BEFORE, TOP_AFTER, ROW_SLOT, ROW_DRAFTS = range(4)
TOP_FIELDS = 4


class Layout(NamedTuple):
    """Sizes, then where each table starts, in 32-bit words. The kernel is compiled for it."""

    block: int  # tokens that the kernel takes at a time
    blocks: int
    groups: int
    kinds: int
    columns: int
    unknown_token: int
    after_backslash: int
    policy_words: int
    request_words: int
    # In the vocabulary's buffer.
    token_profile: int
    token_kind: int
    symbols: int
    offsets: int
    units: int
    branch: int
    kind_column: int
    moves: int
    region_group: int
    continuer_profiles: int
    continuer_starts: int  # [lists, blocks + 1]: each block's first, in `continuers`
    continuers: int
    # In a policy's buffer.
    bias: int
    boost: int
    penalty: int
    is_free: int
    is_crosser: int
    crosser_starts: int  # [groups, blocks + 1]; -1 for a group that does not fit
    crossers: int
    # In a request's buffer.
    palette: int  # [groups + 1, PALETTE]; the last row is `Exemptions.starts_name`
    unit_marks: int
    codes: int
    # The constants of the same names. As globals, Triton would compare each at every launch.
    ANSWER: int = t.ANSWER
    BANNED: float = t.BANNED
    BANNED_INSIDE: float = t.BANNED_INSIDE
    BRANCHES: int = t.BRANCHES
    BROKEN: float = t.BROKEN
    CONTINUATION: int = t.CONTINUATION
    FOUR_DIGITS: int = t.FOUR_DIGITS
    INVALID: int = t.INVALID
    LAST_BINDING: int = t.LAST_BINDING
    OPENING: int = t.OPENING
    PENDING_BITS: int = t.PENDING_BITS
    SYMBOLS: int = t.SYMBOLS
    ALLOWED: int = ALLOWED
    CHECKPOINT: int = CHECKPOINT
    CODE_BITS: int = CODE_BITS
    FIRST_EDGES: int = FIRST_EDGES
    IS_SHADOW: int = IS_SHADOW
    KIND_BITS: int = KIND_BITS
    MOVE_BITS: int = MOVE_BITS
    NO_EXEMPTIONS: int = NO_EXEMPTIONS
    PALETTE: int = PALETTE
    POLICY_ROW: int = POLICY_ROW
    QUOTED: int = QUOTED
    QUOTED_MODES: int = QUOTED_MODES
    ROW_DRAFTS: int = ROW_DRAFTS
    ROW_SLOT: int = ROW_SLOT
    SLOT_FIELDS: int = SLOT_FIELDS
    STARTS_ESCAPE: int = STARTS_ESCAPE
    STATE_BITS: int = STATE_BITS
    TOO_MANY_CODES: int = TOO_MANY_CODES
    TOP_AFTER: int = TOP_AFTER
    TOP_BEFORE: int = TOP_BEFORE
    TOP_FIELDS: int = TOP_FIELDS
    WALK_ALL: int = WALK_ALL


def pack_tables(tables: t.Tables, block: int) -> tuple[Layout, np.ndarray]:
    """Return the layout and the vocabulary's buffer."""
    decoder, moves, size = tables.decoder, tables.moves, tables.vocab_size
    blocks, groups = -(-size // block), len(tables.token_profile)
    lists = [*tables.continuers, np.arange(size), *tables.edges]
    shared = {
        "token_profile": np.pad(tables.token_profile[:, :size], ((0, 0), (0, -size % block))),
        "token_kind": tables.token_kind,
        "symbols": tables.symbols,
        "offsets": tables.offsets,
        "units": decoder.unit_pending << KIND_BITS | decoder.unit_kind,
        "branch": decoder.branch,
        "kind_column": moves.kind_column,
        "moves": moves.next_region << MOVE_BITS | moves.starts_escape * STARTS_ESCAPE | moves.mode,
        "region_group": moves.region_group,
        "continuer_profiles": np.append(tables.continuer_profiles, [0, tables.profiles]),
        "continuer_starts": _block_starts(lists, block, blocks),
        "continuers": np.concatenate(lists),
    }
    shared_starts, _ = _place({name: len(_words(array)) for name, array in shared.items()})
    policy_starts, policy_words = _place(
        {
            "bias": tables.profiles,
            "boost": t.MODES * tables.kinds,
            "penalty": t.MODES * tables.kinds,
            "is_free": -(-tables.kinds // 4),
            "is_crosser": -(-tables.profiles // 4),
            "crosser_starts": groups * (blocks + 1),
            "crossers": MAX_CROSSERS,
        }
    )
    request_starts, request_words = _place(
        {
            "palette": (groups + 1) * PALETTE,
            "unit_marks": len(decoder.unit_kind) // 16,
            "codes": blocks * block // 4,
        }
    )
    layout = Layout(
        block,
        blocks,
        groups,
        tables.kinds,
        moves.next_region.shape[1],
        tables.unknown_token,
        decoder.after_backslash,
        policy_words,
        request_words,
        **shared_starts,
        **policy_starts,
        **request_starts,
    )
    return layout, _fill(layout, shared)


def pack_policy(layout: Layout, policy: t.PolicyTables) -> np.ndarray:
    """Return as much of a policy's buffer as it uses."""
    # The longest lists may not fit, such as those for just after `<` under `ko-strict`.
    sizes = np.array([len(ids) for ids in policy.crossers])
    order = np.argsort(sizes, kind="stable")
    fits = np.empty(len(sizes), dtype=bool)
    fits[order] = sizes[order].cumsum() <= layout.policy_words - layout.crossers
    crossers = [ids if fit else ids[:0] for ids, fit in zip(policy.crossers, fits, strict=True)]
    starts = _block_starts(crossers, layout.block, layout.blocks)
    parts = {
        # Only a crosser has -0.0, so the kernel knows one without a second lookup.
        "bias": np.where(policy.is_crosser, np.float32(-0.0), policy.bias + np.float32(0)),
        "boost": policy.boost,
        "penalty": policy.penalty,
        "is_free": policy.is_free,
        "is_crosser": policy.is_crosser,
        "crosser_starts": np.where(fits[:, None], starts, -1),
        "crossers": np.concatenate(crossers),
    }
    return _fill(layout, parts)


def pack_exemptions(layout: Layout, exemptions: t.Exemptions) -> tuple[int, np.ndarray]:
    """Return the slot's CODE_BITS, and as much of a request's buffer as it uses."""
    outcomes = np.concatenate([exemptions.bias, exemptions.starts_name[None]]).T
    columns: dict[bytes, int] = {}
    codes = np.array([columns.setdefault(o.tobytes(), len(columns) + 1) for o in outcomes], int)
    tokens, codes = exemptions.tokens, codes[exemptions.variant]
    palette = np.zeros((layout.groups + 1, PALETTE), dtype=np.float32)
    if len(columns) <= MAX_CODE:
        result = bits = next(bits for bits in (1, 2, 4, 8) if len(columns) < 1 << bits)
        distinct = np.frombuffer(b"".join(columns), dtype=np.float32)
        palette[:, 1 : len(columns) + 1] = distinct.reshape(-1, len(palette)).T
    else:
        # The walk still reads from a token's code whether it starts a name.
        result, bits = TOO_MANY_CODES, 1
        codes, palette[-1, 1] = exemptions.starts_name[exemptions.variant].astype(int), 1
    buffer = np.zeros(layout.codes + layout.blocks * layout.block * bits // 32, dtype=np.int32)
    buffer[layout.palette :][: palette.size] = _words(palette)
    _set_fields(buffer[layout.unit_marks :], exemptions.quoted, QUOTED, 2)
    _set_fields(buffer[layout.unit_marks :], exemptions.allowed, ALLOWED, 2)
    _set_fields(buffer[layout.codes :], tokens, codes, bits)
    return result, buffer


def _set_fields(words: np.ndarray, at: np.ndarray, values: np.ndarray | int, bits: int) -> None:
    word, shift = np.divmod(at.astype(np.int64) * bits, 32)
    np.bitwise_or.at(words, word, (values << shift).astype(np.int32))


def _block_starts(lists: Sequence[np.ndarray], block: int, blocks: int) -> np.ndarray:
    """Return [lists, blocks + 1]: where each block's ids start once the lists are joined."""
    edges, before = np.arange(blocks + 1) * block, np.cumsum([0, *map(len, lists[:-1])])
    return np.array([ids.searchsorted(edges) for ids in lists]) + before[:, None]


def _words(array: np.ndarray) -> np.ndarray:
    data = (array.astype(np.int32) if array.dtype == np.int64 else array).tobytes()
    return np.frombuffer(data + bytes(-len(data) % 4), dtype=np.int32)


def _place(sizes: dict[str, int]) -> tuple[dict[str, int], int]:
    """Lay tables end to end, each on a 128-byte line."""
    starts, end = {}, 0
    for name, size in sizes.items():
        starts[name] = end
        end += size + -size % 32
    return starts, end


def _fill(layout: Layout, parts: dict[str, np.ndarray]) -> np.ndarray:
    placed = [(getattr(layout, name), _words(array)) for name, array in parts.items()]
    buffer = np.zeros(max(start + len(words) for start, words in placed), dtype=np.int32)
    for start, words in placed:
        buffer[start : start + len(words)] = words
    return buffer

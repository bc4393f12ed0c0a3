"""The kernel: one launch moves every row's state and adds its bias.

tables_ptr, policies_ptr and requests_ptr hold what `layout.py` packs, and `L` says where.
slots_ptr is [slots, SLOT_FIELDS] int64. Its checkpoint is one word, so a program may read it while
another writes it: the old one and the new one replay to the same state.
tops_ptr is [shares, rows, TOP_FIELDS] int64. With None in its place, no counting is compiled in.
"""

from typing import TypeAlias

import triton
import triton.language as tl

# A scalar, a block or a pointer.
Value: TypeAlias = tl.tensor


@triton.jit
def _as(pointer: Value, dtype: tl.constexpr) -> Value:
    return pointer.to(tl.pointer_type(dtype))


@triton.jit
def _split(word: Value, LOW_BITS: tl.constexpr) -> tuple:
    high = word >> LOW_BITS
    return high, word - (high << LOW_BITS)


@triton.jit
def _field(words_ptr: Value, index: Value, bits: Value, mask: Value) -> Value:
    """Return entry `index` of an array whose entries have `bits` bits, or 0 where not `mask`."""
    word = tl.load(words_ptr + ((index * bits) >> 5), mask=mask, other=0)
    return (word >> ((index * bits) & 31)) & ((1 << bits) - 1)


@triton.jit
def _spelling(tables_ptr: Value, token: Value, L: tl.constexpr) -> tuple:
    """Return where a token's symbols start and end."""
    token = tl.where((token >= 0) & (token < L.unknown_token), token, L.unknown_token)
    return tl.load(tables_ptr + L.offsets + token), tl.load(tables_ptr + L.offsets + token + 1)


@triton.jit
def _read(tables_ptr: Value, at: Value, region: Value, pending: Value, L: tl.constexpr) -> tuple:
    """Read one symbol, as `Walker.read` does on the host."""
    symbol = tl.load(_as(tables_ptr + L.symbols, tl.int16) + at).to(tl.int32)
    expected = pending & (L.BRANCHES - 1)
    branch = tl.load(_as(tables_ptr + L.branch, tl.int8) + expected * L.SYMBOLS + symbol).to(
        tl.int32
    )
    unit = tl.where(branch >= 0, pending - expected + branch, symbol)
    pending, kind = _split(tl.load(tables_ptr + L.units + unit), L.KIND_BITS)
    breaks = (kind == L.INVALID) | ((branch < 0) & (expected > 0) & (expected <= L.LAST_BINDING))
    column = tl.load(tables_ptr + L.kind_column + kind)
    moved, flags = _split(tl.load(tables_ptr + L.moves + region * L.columns + column), L.MOVE_BITS)
    is_whole = pending == 0
    pending = tl.where((flags >= L.STARTS_ESCAPE) & (branch < 0), L.after_backslash, pending)
    mode = flags & (L.STARTS_ESCAPE - 1)
    return tl.where(is_whole, moved, region), pending, unit, kind, mode, is_whole, breaks


@triton.jit
def _walk(
    tables_ptr: Value,
    policy_ptr: Value,
    request_ptr: Value,
    tokens: Value,
    live: Value,
    row_region: Value,
    row_pending: Value,
    row_code_bits: Value,
    quoted_modes: Value,
    L: tl.constexpr,
) -> Value:
    """Return the bias of the `live` tokens, symbol by symbol."""
    boost_ptr = _as(policy_ptr + L.boost, tl.float32)
    penalty_ptr = _as(policy_ptr + L.penalty, tl.float32)
    at, end = _spelling(tables_ptr, tokens, L)
    token_kind = tl.load(tables_ptr + L.token_kind + tokens)
    region = tl.zeros_like(at) + row_region
    pending = tl.zeros_like(at) + row_pending
    code_bits = tl.zeros_like(at) + row_code_bits
    has_exemptions = code_bits != L.NO_EXEMPTIONS
    codes = _field(request_ptr + L.codes, tokens, tl.maximum(code_bits, 1), has_exemptions)
    names_ptr = request_ptr + L.palette + L.groups * L.PALETTE
    starts_name = tl.load(names_ptr + codes, mask=codes > 0, other=0) != 0
    is_inside = pending & (L.BRANCHES - 1) == L.CONTINUATION
    boost = tl.zeros(at.shape, tl.float32)
    penalty = tl.zeros(at.shape, tl.float32)
    is_broken = at < 0
    while tl.max(live.to(tl.int32)) > 0:
        region, pending, unit, kind, mode, is_whole, breaks = _read(
            tables_ptr, tl.where(live, at, 0), region, pending, L
        )
        at += 1
        is_broken |= live & breaks
        # The start of a character is weighed only where the token ends with it.
        counts = live & (is_whole | (at == end))
        weights = tl.where(starts_name & (mode == L.OPENING), L.ANSWER, mode) * L.kinds
        own = tl.load(penalty_ptr + weights + kind, mask=counts, other=0.0)
        marks = _field(request_ptr + L.unit_marks, unit, 2, has_exemptions & (own < 0))
        exempt = (marks >= L.ALLOWED) | ((marks == L.QUOTED) & ((quoted_modes >> mode) & 1 != 0))
        own = tl.where(is_inside & (own <= L.BANNED), L.BANNED_INSIDE, own)
        whole = tl.load(penalty_ptr + weights + token_kind, mask=counts, other=0.0)
        penalty = tl.minimum(penalty, tl.minimum(tl.where(exempt, 0.0, own), whole))
        own = tl.load(boost_ptr + weights + kind, mask=counts, other=0.0)
        whole = tl.load(boost_ptr + weights + token_kind, mask=counts, other=0.0)
        boost = tl.maximum(boost, tl.maximum(own, whole))
        live &= (at < end) & ~is_broken
    bias = tl.where((penalty <= L.BANNED) | is_inside, penalty, boost + penalty)
    return tl.where(is_broken, L.BROKEN, bias)


@triton.jit
def _add(logits_ptr: Value, bias: Value, reads: Value, writes: Value) -> tuple:
    """Return the logits without and with the bias."""
    logits = tl.load(logits_ptr, mask=reads, other=-float("inf"))
    # Adding zero would turn -0.0 into 0.0.
    biased = tl.where(bias == 0, logits, logits + bias)
    tl.store(logits_ptr, biased, mask=writes)
    return logits, biased


@triton.jit
def _lead(best: Value, best_tokens: Value, logits: Value, quads: Value) -> tuple:
    """Keep the first greatest logit of each lane's quads. No thread waits for another."""
    greatest = tl.max(logits, axis=1)
    tokens = tl.min(tl.where(logits == greatest[:, None], quads, 0x7FFFFFFF), axis=1)
    leads = greatest > best
    return tl.where(leads, greatest, best), tl.where(leads, tokens, best_tokens)


@triton.jit
def _top(logits: Value, tokens: Value) -> Value:
    bits = tl.where(logits == 0, 0, logits.to(tl.int32, bitcast=True))
    ordered = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    return tl.max(ordered.to(tl.int64) << 32 | (0x7FFFFFFF - tokens).to(tl.int64))


# Speculation passes slices of these, whose alignment would each need a compilation.
@triton.jit(
    do_not_specialize_on_alignment=["row_slots_ptr", "local_pos_ptr", "input_ids_ptr", "pos_ptr"]
)
def bias_kernel(
    logits_ptr: Value,
    row_slots_ptr: Value,
    local_pos_ptr: Value,
    input_ids_ptr: Value,
    pos_ptr: Value,
    history_ptr: Value,
    tables_ptr: Value,
    policies_ptr: Value,
    slots_ptr: Value,
    requests_ptr: Value,
    tops_ptr: Value,
    L: tl.constexpr,
    WIDTH: tl.constexpr,
    LOGITS_STRIDE: tl.constexpr,
    HISTORY_STRIDE: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Bias one share of one row's blocks. The grid is (rows, shares)."""
    row = tl.program_id(0).to(tl.int64)
    slot = tl.load(row_slots_ptr + row).to(tl.int64)
    slot_ptr = slots_ptr + slot * L.SLOT_FIELDS
    policy = tl.load(slot_ptr + L.POLICY_ROW, mask=slot >= 0, other=-1)
    if tops_ptr is not None:
        tops_ptr += (tl.program_id(1) * tl.num_programs(0) + row) * L.TOP_FIELDS
        tl.store(tops_ptr + tl.arange(0, L.TOP_FIELDS), 0, mask=policy < 0)
    if policy < 0:
        return
    policy_ptr = policies_ptr + policy * L.policy_words
    request_ptr = requests_ptr + slot * L.request_words
    code_bits = tl.load(slot_ptr + L.CODE_BITS).to(tl.int32)
    quoted_modes = tl.load(slot_ptr + L.QUOTED_MODES).to(tl.int32)
    logits_ptr += row * LOGITS_STRIDE

    # Replay the tokens since the checkpoint. The newest one and this step's drafts are in the
    # batch. Only the last step's accepted drafts come from the history, which is host memory.
    wide_length, state = _split(tl.load(slot_ptr + L.CHECKPOINT), L.STATE_BITS)
    wide_region, wide_pending = _split(state, L.PENDING_BITS)
    length = wide_length.to(tl.int32)
    region = wide_region.to(tl.int32)
    pending = wide_pending.to(tl.int32)
    pos = tl.load(pos_ptr + row).to(tl.int32)
    drafts = tl.load(local_pos_ptr + row).to(tl.int32)
    commits = (drafts == 0) & (length <= pos) & (tl.program_id(1) == 0)
    while length <= pos:
        if pos - length <= drafts:
            token = tl.load(input_ids_ptr + row - (pos - length)).to(tl.int32)
        else:
            token = tl.load(history_ptr + slot * HISTORY_STRIDE + length).to(tl.int32)
        at, end = _spelling(tables_ptr, token, L)
        while at < end:
            read = _read(tables_ptr, at, region, pending, L)
            region, pending = read[0], read[1]
            at += 1
        length += 1
    state = region.to(tl.int64) << L.PENDING_BITS | pending.to(tl.int64)
    tl.store(slot_ptr + L.CHECKPOINT, length.to(tl.int64) << L.STATE_BITS | state, mask=commits)

    # Choose the tokens that are walked because they continue a character.
    expected = pending & (L.BRANCHES - 1)
    is_bound = (expected > 0) & (expected <= L.LAST_BINDING)
    if expected >= L.FOUR_DIGITS:
        # An escape that can only end well, as \uc54 does, needs no walk.
        following = tl.load(tables_ptr + L.units + pending - expected + tl.arange(0, L.BRANCHES))
        free_ptr = _as(policy_ptr + L.is_free, tl.int8)
        is_free = tl.min(tl.load(free_ptr + _split(following, L.KIND_BITS)[1]).to(tl.int32))
        expected = tl.where(is_free > 0, 0, expected)
    listed = tl.where(code_bits == L.TOO_MANY_CODES, L.WALK_ALL, expected)
    first_listed = tl.load(tables_ptr + L.continuer_profiles + listed * 2)
    last_listed = tl.load(tables_ptr + L.continuer_profiles + listed * 2 + 1)

    # Every other token's bias is a lookup.
    group = tl.load(tables_ptr + L.region_group + region)
    profile_ptr = _as(tables_ptr + L.token_profile, tl.uint16) + group * (L.blocks * L.block)
    bias_ptr = _as(policy_ptr + L.bias, tl.float32)
    palette_ptr = _as(request_ptr + L.palette, tl.float32) + group * L.PALETTE
    first_block = tl.program_id(1) * L.blocks // tl.num_programs(1)
    last_block = (tl.program_id(1) + 1) * L.blocks // tl.num_programs(1)
    in_quad = tl.arange(0, 4)[None, :]
    lane_firsts = tl.arange(0, L.block // 4) * 4
    if tops_ptr is not None:
        applies = tl.load(slot_ptr + L.IS_SHADOW) == 0
        best_before = tl.full(lane_firsts.shape, -float("inf"), tl.float32)
        best_after, tokens_before, tokens_after = best_before, lane_firsts, lane_firsts
    block = first_block
    while block < last_block:
        firsts = block * L.block + lane_firsts[:, None]
        quads = firsts + in_quad
        profiles = tl.load(profile_ptr + quads).to(tl.int32)
        policy_bias = tl.load(bias_ptr + profiles)
        quad_bias = policy_bias
        if code_bits > 0:
            # The codes of four neighbours lie in one word.
            word = tl.load(request_ptr + L.codes + ((firsts * code_bits) >> 5))
            codes = (word >> ((quads * code_bits) & 31)) & ((1 << code_bits) - 1)
            quad_bias = tl.load(palette_ptr + codes, mask=codes > 0, other=quad_bias)
        quad_bias = tl.where(is_bound, L.BROKEN, quad_bias)
        is_listed = (profiles >= first_listed) & (profiles < last_listed)
        quad_bias = tl.where(is_listed, 0.0, quad_bias)
        # One mask for four logits keeps the load and the store 16 bytes wide.
        changes = (tl.max(tl.abs(quad_bias), axis=1)[:, None] > 0) & (quads < WIDTH)
        if tops_ptr is None:
            _add(logits_ptr + quads, quad_bias, changes, changes)
        else:
            before, after = _add(logits_ptr + quads, quad_bias, quads < WIDTH, changes & applies)
            is_crosser = (policy_bias.to(tl.int32, bitcast=True) == -(1 << 31)) & ~is_bound
            after = tl.where(is_listed | is_crosser, -float("inf"), after)
            best_before, tokens_before = _lead(best_before, tokens_before, before, quads)
            best_after, tokens_after = _lead(best_after, tokens_after, after, quads)
        block += 1
    if tops_ptr is not None:
        tl.store(tops_ptr + L.ROW_SLOT, slot)
        tl.store(tops_ptr + L.ROW_DRAFTS, drafts)
        tl.store(tops_ptr + L.TOP_BEFORE, _top(best_before, tokens_before))
        top_after = _top(best_after, tokens_after)
    # The stores above rewrote the neighbours of the tokens that are walked below.
    tl.debug_barrier()

    # Walk this share's continuers, and then its crossers.
    starts_ptr = tables_ptr + L.continuer_starts + listed * (L.blocks + 1)
    first_continuer = tl.load(starts_ptr + first_block)
    continuers = tl.load(starts_ptr + last_block) - first_continuer
    own_ptr = policy_ptr + L.crosser_starts + group * (L.blocks + 1)
    edges_ptr = tables_ptr + L.continuer_starts + (L.FIRST_EDGES + group) * (L.blocks + 1)
    has_own = tl.load(own_ptr) >= 0
    first_crosser = tl.where(
        has_own, tl.load(own_ptr + first_block), tl.load(edges_ptr + first_block)
    )
    last_crosser = tl.where(has_own, tl.load(own_ptr + last_block), tl.load(edges_ptr + last_block))
    total = continuers + tl.where(is_bound, 0, last_crosser - first_crosser)
    item = total * 0
    while item < total:
        items = item + tl.arange(0, LANES)
        continues = items < continuers
        crosses = (items >= continuers) & (items < total)
        index = tl.where(continues, first_continuer, first_crosser - continuers) + items
        is_own = crosses & (items < tl.where(has_own, total, 0))
        tokens = tl.load(tables_ptr + L.continuers + index, mask=(items < total) & ~is_own, other=0)
        tokens += tl.load(policy_ptr + L.crossers + index, mask=is_own, other=0)
        own_profiles = tl.load(profile_ptr + tokens).to(tl.int32)
        crosses &= tl.load(_as(policy_ptr + L.is_crosser, tl.int8) + own_profiles) != 0
        # A token that is on both lists is walked once.
        crosses &= (own_profiles < first_listed) | (own_profiles >= last_listed)
        live = (continues | crosses) & (tokens < WIDTH)
        bias = _walk(
            tables_ptr,
            policy_ptr,
            request_ptr,
            tokens,
            live,
            region,
            pending,
            code_bits,
            quoted_modes,
            L,
        )
        is_biased = live & (bias != 0)
        if tops_ptr is None:
            _add(logits_ptr + tokens, bias, is_biased, is_biased)
        else:
            walked = _add(logits_ptr + tokens, bias, live, is_biased & applies)[1]
            top_after = tl.maximum(top_after, _top(walked, tokens))
        item += LANES
    if tops_ptr is not None:
        tl.store(tops_ptr + L.TOP_AFTER, top_after)

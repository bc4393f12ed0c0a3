"""Write biases the way each engine takes them."""

import json
from typing import NamedTuple

import numpy as np

from vllm_hangul_bias_kernels import tables as t

# vLLM and OpenAI take weights from -100 to 100, and the lowest is their nearest thing to a ban.
MAX_LOGIT_BIAS = 100
GROUPS = ("banned", "penalized", "boosted", "allowed")


class StaticList(NamedTuple):
    text: str
    size: int


def groups_of(bias: np.ndarray) -> dict[str, np.ndarray]:
    """Return the ids in each of GROUPS."""
    is_banned = bias <= t.BANNED
    masks = (is_banned, (bias < 0) & ~is_banned, bias > 0, ~is_banned)
    return dict(zip(GROUPS, map(np.flatnonzero, masks), strict=True))


def logit_bias_object(bias: np.ndarray, *, integers: bool = False) -> StaticList:
    """Write `{"id": bias}`, the value of a request's `logit_bias`."""
    weights = np.clip(bias, -MAX_LOGIT_BIAS, MAX_LOGIT_BIAS)
    if integers:
        # `np.round` would round 0.5 to zero.
        rounded = np.trunc(weights + np.copysign(0.5, weights))
        if len(lost := weights[(rounded == 0) & (weights != 0)]):
            raise ValueError(
                f"OpenAI takes integers, and the weight {lost[0]:.7g} would round to 0. "
                "Use whole weights, or --format vllm."
            )
        weights = rounded
    entries = _entries(weights)
    return StaticList(json.dumps(dict(entries), separators=(",", ":")) + "\n", len(entries))


def llama_cpp_list(bias: np.ndarray) -> StaticList:
    """Write `[[id, bias]]`, in which `false` is a true ban."""
    entries = _entries(bias)
    return StaticList(json.dumps(entries, separators=(",", ":")) + "\n", len(entries))


def plain_ids(ids: np.ndarray) -> StaticList:
    return StaticList("".join(f"{token}\n" for token in ids.tolist()), len(ids))


def _entries(bias: np.ndarray) -> list[tuple[int, float]]:
    written = {value: _json_value(value) for value in np.unique(bias).tolist()}
    return [(token, written[value]) for token, value in enumerate(bias.tolist()) if value]


def _json_value(weight: float) -> float:
    if weight <= t.BANNED:
        return False
    # A float32 has seven good digits. Without rounding, 1.2 would be 1.2000000476837158.
    return int(weight) if weight.is_integer() else float(f"{weight:.7g}")

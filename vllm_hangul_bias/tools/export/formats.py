"""Write biases the way each engine takes them."""

import json
from typing import NamedTuple

import numpy as np

from vllm_hangul_bias_kernels import tables as t

OPENAI_BAN = -100
GROUPS = ("banned", "penalized", "boosted", "allowed")


class StaticList(NamedTuple):
    text: str
    size: int


def groups_of(bias: np.ndarray) -> dict[str, np.ndarray]:
    """Return the ids in each of GROUPS."""
    is_banned = bias <= t.BANNED
    masks = (is_banned, (bias < 0) & ~is_banned, bias > 0, ~is_banned)
    return dict(zip(GROUPS, map(np.flatnonzero, masks), strict=True))


def openai_object(bias: np.ndarray) -> StaticList:
    """`{"id": bias}`, the value of a request's `logit_bias`."""
    entries = _entries(bias, ban=OPENAI_BAN)
    return StaticList(json.dumps(dict(entries), separators=(",", ":")) + "\n", len(entries))


def llama_cpp_list(bias: np.ndarray) -> StaticList:
    """`[[id, bias]]`, in which `false` is a true ban."""
    entries = _entries(bias, ban=False)
    return StaticList(json.dumps(entries, separators=(",", ":")) + "\n", len(entries))


def plain_ids(ids: np.ndarray) -> StaticList:
    return StaticList("".join(f"{token}\n" for token in ids.tolist()), len(ids))


def _entries(bias: np.ndarray, ban: float) -> list[tuple[int, float]]:
    # Through text, so that float32's 1.2 is 1.2.
    written = {v: ban if v <= t.BANNED else float(f"{v:.7g}") for v in np.unique(bias).tolist()}
    return [(token, written[value]) for token, value in enumerate(bias.tolist()) if value]

"""Recover what a file of format 1 pins from the internal tables that it stores."""

import json

import numpy as np

from vllm_hangul_bias.categories.character_kinds import UnicodeData
from vllm_hangul_bias.categories.names import ID_LIST, NO_CATEGORY, PARTS, UNASSIGNED, UNIONS
from vllm_hangul_bias.categories.points import text_of

# As that release numbered it. This must not follow later changes.
_UNASSIGNED_KIND = 196
_CODE_POINTS = 0x110000


def read_pinned(
    tensors: dict[str, np.ndarray], metadata: dict[str, str]
) -> tuple[UnicodeData, dict[str, list[int]]]:
    """Return the Unicode data and the ID lists."""
    covers, token_covers = (
        dict(zip(json.loads(metadata[key]), tensors[key], strict=True))
        for key in ("character_categories", "token_categories")
    )
    names = (NO_CATEGORY, UNASSIGNED, *(name for name in covers if name not in (*PARTS, *UNIONS)))
    kind_category = np.zeros(len(covers["hangul"]), dtype=np.int16)
    for index, name in enumerate(names[2:], start=2):
        kind_category[covers[name]] = index
    kind_category[_UNASSIGNED_KIND] = names.index(UNASSIGNED)
    kinds = _kind_of_each_point(tensors["units"])
    parts = {name: np.flatnonzero(covers[name][kinds]) for name in PARTS}

    token_kind = tensors["class_token_kind"][tensors["token_class"]]
    id_lists = {
        name.removeprefix("ids."): np.flatnonzero(covered[token_kind]).tolist()
        for name, covered in token_covers.items()
        if ID_LIST.fullmatch(name)
    }
    return UnicodeData(names, kind_category[kinds], parts), id_lists


def _kind_of_each_point(units: np.ndarray) -> np.ndarray:
    """Follow each code point's UTF-8 through the stored trie of `kind | children << 16`."""
    points = np.setdiff1d(np.arange(_CODE_POINTS), np.arange(0xD800, 0xE000), assume_unique=True)
    data = np.frombuffer(text_of(points).encode(), np.uint8)
    at = np.flatnonzero(data & 0xC0 != 0x80)
    entries = units[data[at]]
    for step in (1, 2, 3):
        longer = np.flatnonzero(entries >> 16)
        entries[longer] = units[(entries[longer] >> 16) * 64 + (data[at[longer] + step] & 63)]
    kinds = np.full(_CODE_POINTS, _UNASSIGNED_KIND)
    kinds[points] = entries
    return kinds

"""The category of every code point, from Unicode's data."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TypeVar

import numpy as np
import regex
from fontTools.unicodedata import Blocks, ScriptExtensions, Scripts

from vllm_hangul_bias.categories.names import COMMON, NO_CATEGORY, PARTS, UNASSIGNED, UNIONS
from vllm_hangul_bias.categories.points import code_points, text_of

CODE_POINTS = 0x110000
_NOT_SCRIPTS = {"Zyyy", "Zinh", "Zzzz", "Hrkt"}
SCRIPTS = tuple(
    sorted(name.lower() for code, name in Scripts.NAMES.items() if code not in _NOT_SCRIPTS)
)
BASE_CATEGORIES = (NO_CATEGORY, UNASSIGNED, *COMMON, *SCRIPTS)
CATEGORIES = (*COMMON, *SCRIPTS, *UNIONS, *PARTS)

_INDEX = {name: index for index, name in enumerate(BASE_CATEGORIES)}
# For characters that are common to all scripts. A later line wins.
_COMMON_PATTERNS = (
    ("", r"[\p{M}\p{Cf}]"),
    ("digit", r"\p{N}"),
    ("punctuation", r"\p{P}"),
    ("emoji", r"[\p{Emoji}--[0-9#*©®™]]"),
    ("unprintable", r"\p{Cc}"),
    ("space", r"[\p{Z}\t\n\r]"),
)
_PRIVATE_USE = ((0xE000, 0xF900), (0xF0000, 0xFFFFE), (0x100000, 0x10FFFE))
# General punctuation, units and enclosed signs: common, whatever scripts Unicode ties them to.
_SHARED_SIGNS = (range(0x2000, 0x2F00), range(0x3200, 0x3400))
_CJK_PUNCTUATION = "、。，｡､"
_NATIONAL_CODECS = {"hanja": ("euc_kr",), "kanji": ("cp932", "shift_jis_2004")}

Value = TypeVar("Value")


@cache
def base_categories() -> np.ndarray:
    """Return [CODE_POINTS] int16: each code point's index in BASE_CATEGORIES."""
    table = np.full(CODE_POINTS, _INDEX["unassigned"], dtype=np.int16)
    is_common = np.zeros(CODE_POINTS, dtype=bool)
    for span, code in _spans(Scripts.RANGES, Scripts.VALUES):
        if code in ("Zyyy", "Zinh"):
            table[span], is_common[span] = _INDEX["symbol"], True
        elif code != "Zzzz":
            table[span] = _script_index(code)
    common = text_of(np.flatnonzero(is_common))
    for name, pattern in _COMMON_PATTERNS:
        table[code_points("".join(regex.findall(pattern, common, regex.V1)))] = _INDEX[name]
    _close_byte_prefixes(table, is_common)
    for start, stop in _PRIVATE_USE:
        table[start:stop] = _INDEX["unprintable"]
    table[[0xFFFD, 0xFEFF]] = _INDEX["unprintable"]
    return table


@cache
def parts() -> dict[str, np.ndarray]:
    """Return the code points of each category in PARTS."""
    han = text_of(np.flatnonzero(base_categories() == _INDEX["han"]))
    found = {
        name: "".join(han.encode(codec, "ignore").decode(codec) for codec in codecs)
        for name, codecs in _NATIONAL_CODECS.items()
    }
    found["cjk_punctuation"] = _CJK_PUNCTUATION
    return {name: np.unique(code_points(text)) for name, text in found.items()}


def category_of(character: str) -> str:
    """Return the script or common category of one character, or "" if it has none."""
    if character in _CJK_PUNCTUATION:
        return "cjk_punctuation"
    name = BASE_CATEGORIES[base_categories()[ord(character)]]
    return "unprintable" if name == "unassigned" else name


def _close_byte_prefixes(table: np.ndarray, is_common: np.ndarray) -> None:
    """Give a script the common characters that live among its letters.

    One allowed symbol keeps its neighbours' first bytes open, and a model that wants a banned
    letter is then forced onto it: Thai comes out as `฿฿฿฿`.
    """
    is_letter = table >= _INDEX[SCRIPTS[0]]
    for span, codes in _spans(ScriptExtensions.RANGES, ScriptExtensions.VALUES):
        is_shared = any(span.start in signs for signs in _SHARED_SIGNS)
        if codes and codes.isdisjoint({"Latn", "Grek", "Hang"}) and not is_shared:
            owner = next((code for code in ("Hani", "Kana", "Deva") if code in codes), min(codes))
            table[span][is_common[span]] = _script_index(owner)
    for span, _ in _spans(Blocks.RANGES, Blocks.VALUES):
        common = is_common[span]
        if common.any() and is_letter[span].any():
            ((script, letters),) = Counter(table[span][is_letter[span]].tolist()).most_common(1)
            if script != _INDEX["latin"] and letters > common.sum():
                table[span][common] = script
    table[0x4DC0:0x4E00] = _INDEX["han"]  # the Yijing hexagrams
    table[0x1EC70:0x1ED50][is_common[0x1EC70:0x1ED50]] = _INDEX["arabic"]  # Siyaq numbers
    pictures = table[0x1F000:0x20000]
    pictures[pictures != _INDEX["unassigned"]] = _INDEX["emoji"]


def _script_index(code: str) -> int:
    return _INDEX[Scripts.NAMES[code].lower()]


def _spans(starts: Sequence[int], values: Sequence[Value]) -> Iterator[tuple[slice, Value]]:
    return zip(map(slice, starts, [*starts[1:], CODE_POINTS]), values, strict=True)

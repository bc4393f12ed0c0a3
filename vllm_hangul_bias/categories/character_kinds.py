"""Sort the code points into kinds: those that no policy tells apart share one."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from vllm_hangul_bias.categories.names import COMMON, KANA, NO_CATEGORY, UNASSIGNED
from vllm_hangul_bias_kernels import tables as t

_JAMO = ((0x1100, 0x1200), (0x3130, 0x3190), (0xA960, 0xA980), (0xD7B0, 0xD800), (0xFFA0, 0xFFE0))


@dataclass(frozen=True, eq=False)
class UnicodeData:
    """All that the rules take from Unicode, and so what a mask file pins."""

    names: tuple[str, ...]  # NO_CATEGORY, UNASSIGNED, the common categories and the scripts
    category: np.ndarray  # [code points] int16: an index into `names`
    parts: dict[str, np.ndarray]  # the code points of categories that cut across, as `hanja` does


class CharacterKinds(NamedTuple):
    kinds: np.ndarray  # [code points] int16
    covers: dict[str, np.ndarray]  # for each category, [kinds] bool


@cache
def installed_unicode() -> UnicodeData:
    # Imported here, so that using a mask file needs no Unicode library.
    from vllm_hangul_bias.categories import characters

    return UnicodeData(characters.BASE_CATEGORIES, characters.base_categories(), characters.parts())


@cache
def character_kinds() -> CharacterKinds:
    """Return the kinds that follow from the installed Unicode data."""
    return kinds_of(installed_unicode())


def kinds_of(unicode: UnicodeData) -> CharacterKinds:
    names, category, parts = unicode.names, unicode.category, unicode.parts
    # A code point's traits are its category, followed by a bit for each part.
    traits = category.astype(np.int32) << len(parts)
    for bit, points in enumerate(parts.values()):
        traits[points] |= 1 << bit
    present = np.flatnonzero(np.bincount(traits))
    kind_of_traits = np.zeros(present[-1] + 1, dtype=np.int16)
    kind_of_traits[present] = np.arange(len(present)) + t.UNASSIGNED + 1
    kinds = kind_of_traits[traits]
    is_hangul = category == names.index("hangul")
    kinds[is_hangul] = t.OTHER_HANGUL
    for start, stop in _JAMO:
        kinds[start:stop][is_hangul[start:stop]] = t.JAMO
    kinds[0xAC00:0xD7A4] = t.SYLLABLE
    kinds[category == names.index(UNASSIGNED)] = t.UNASSIGNED
    kinds[:128] = np.arange(128)

    no_traits = names.index(NO_CATEGORY) << len(parts)
    kind_traits = np.full(t.UNASSIGNED + 1 + len(present), no_traits, dtype=np.int32)
    kind_traits[kinds] = traits
    kind_category = kind_traits >> len(parts)
    kind_category[t.UNASSIGNED] = names.index("unprintable")
    scripts = [name for name in names if name not in (NO_CATEGORY, UNASSIGNED, *COMMON)]
    covers = {name: kind_category == names.index(name) for name in (*COMMON, *scripts)}
    for name, members in (("kana", KANA), ("other_scripts", scripts)):
        covers[name] = np.any([covers[member] for member in members], axis=0)
    for bit, name in enumerate(parts):
        covers[name] = kind_traits & (1 << bit) != 0
    return CharacterKinds(kinds, covers)

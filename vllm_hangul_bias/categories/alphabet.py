"""UTF-8 as a trie, with each character and each start of one sorted into a kind."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from vllm_hangul_bias_kernels import tables as t

_JAMO = ((0x1100, 0x1200), (0x3130, 0x3190), (0xA960, 0xA980), (0xD7B0, 0xD800), (0xFFA0, 0xFFE0))
_ROOT_UNITS = t.CONTROL_SYMBOL + t.CONTROL_KINDS
# For each number of continuation bytes: the lead bytes, and the least code point they may spell.
_LEADS = {
    1: (range(0xC0, 0xE0), 0x80),
    2: (range(0xE0, 0xF0), 0x800),
    3: (range(0xF0, 0xF8), 0x10000),
}


@dataclass(frozen=True, eq=False)
class Alphabet:
    """The kinds of whole characters come first, then those of unfinished ones."""

    units: np.ndarray  # as `Tables.units`
    categories: dict[str, np.ndarray]  # name -> [character kinds] bool
    completions: np.ndarray  # [unfinished kinds, character kinds] bool: what each can become

    @property
    def character_kinds(self) -> int:
        return self.completions.shape[1]

    @property
    def kinds(self) -> int:
        return sum(self.completions.shape)


@cache
def character_kinds() -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return each code point's kind, and for each category the kinds that it covers."""
    # Imported here, so that using a mask file needs no Unicode library.
    from vllm_hangul_bias.categories import characters

    base, names, parts = (
        characters.base_categories(),
        characters.BASE_CATEGORIES,
        characters.parts(),
    )
    traits = base.astype(np.int32) << len(parts)
    for bit, points in enumerate(parts.values()):
        traits[points] |= 1 << bit
    present = np.flatnonzero(np.bincount(traits))
    kind_of_traits = np.zeros(present[-1] + 1, dtype=np.int16)
    kind_of_traits[present] = np.arange(len(present)) + t.UNASSIGNED + 1
    kinds = kind_of_traits[traits]
    is_hangul = base == names.index("hangul")
    kinds[is_hangul] = t.OTHER_HANGUL
    for start, stop in _JAMO:
        kinds[start:stop][is_hangul[start:stop]] = t.JAMO
    kinds[0xAC00:0xD7A4] = t.SYLLABLE
    kinds[base == names.index("unassigned")] = t.UNASSIGNED
    kinds[:128] = np.arange(128)

    kind_traits = np.zeros(t.UNASSIGNED + 1 + len(present), dtype=np.int32)
    kind_traits[kinds] = traits
    kind_base = kind_traits >> len(parts)
    kind_base[t.UNASSIGNED] = names.index("unprintable")
    covers = {
        name: kind_base == names.index(name) for name in characters.COMMON + characters.SCRIPTS
    }
    for name, members in characters.GROUPS.items():
        covers[name] = np.any([covers[member] for member in members], axis=0)
    for bit, name in enumerate(parts):
        covers[name] = kind_traits & (1 << bit) != 0
    return kinds, covers


@cache
def build_alphabet() -> Alphabet:
    """Build the trie from the installed Unicode data."""
    kinds, categories = character_kinds()
    trie = _Trie(kinds, first_unfinished_kind=len(categories["hangul"]))
    root = np.full(_ROOT_UNITS, t.INVALID, dtype=np.int32)
    root[:128] = np.arange(128)
    root[t.CONTROL_SYMBOL :] = np.arange(t.CONTROL_KINDS) + t.CONTROL
    for missing, (leads, least) in _LEADS.items():
        for index, lead in enumerate(leads):
            root[lead], _ = trie.add(index * 64**missing, missing, least)
    completions = np.zeros((len(trie.unfinished), trie.first_unfinished_kind), dtype=bool)
    for row, reachable in zip(completions, trie.unfinished, strict=True):
        row[list(reachable - {t.UNASSIGNED} or reachable)] = True
    return Alphabet(np.concatenate([root, *trie.blocks], dtype=np.int32), categories, completions)


class _Trie:
    def __init__(self, kinds: np.ndarray, first_unfinished_kind: int) -> None:
        self.kinds = kinds
        self.first_unfinished_kind = first_unfinished_kind
        self.blocks: list[np.ndarray] = []
        self.unfinished: dict[frozenset[int], int] = {}
        # Most of Unicode is unassigned, and shares one branch for each depth.
        self._empty: dict[int, tuple[int, frozenset[int]]] = {}
        self._assigned = (kinds != t.UNASSIGNED).reshape(-1, 64).any(axis=1).tobytes()

    def add(self, first: int, missing: int, least: int) -> tuple[int, frozenset[int]]:
        """Add the unit that `missing` bytes finish, from code point `first` up.

        Returns its entry and the kinds that it can become.
        """
        stop = first + 64**missing
        if stop <= least or first >= len(self.kinds) or 0xD800 <= first < 0xE000:
            return t.INVALID, frozenset()
        is_empty = self._assigned.find(1, first // 64, stop // 64) < 0
        if is_empty and missing in self._empty:
            return self._empty[missing]
        if missing == 1:
            block = self.kinds[first:stop]
            reachable = frozenset(block.tolist())
        else:
            starts = range(first, stop, 64 ** (missing - 1))
            entries, sets = zip(*(self.add(at, missing - 1, least) for at in starts), strict=True)
            block, reachable = np.array(entries), frozenset().union(*sets)
        kind = self.unfinished.setdefault(reachable, len(self.unfinished))
        children = _ROOT_UNITS // 64 + len(self.blocks)
        self.blocks.append(block)
        added = (self.first_unfinished_kind + kind | children << 16, reachable)
        if is_empty:
            self._empty[missing] = added
        return added

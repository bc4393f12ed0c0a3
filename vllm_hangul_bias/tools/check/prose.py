"""Tell the prose in a text from its code, JSON, thinking and markers, by the plugin's tables."""

from functools import cache

import numpy as np

from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.automaton.markers import text_markers
from vllm_hangul_bias.automaton.matcher import Matcher
from vllm_hangul_bias.categories import characters
from vllm_hangul_bias.categories.masks import build_masks
from vllm_hangul_bias.policy.policy import OFF, Reading
from vllm_hangul_bias.tokenizer.vocabulary import Vocabulary
from vllm_hangul_bias_kernels import tables as t

# Indexed by mode. The last entry is for -1, the mode of a marker.
IS_PROSE = np.isin(np.arange(t.MODES + 1), (t.ANSWER, t.OPENING, t.GLOSS))


@cache
def text_rules() -> Rules:
    """Text has no tokens, so any vocabulary will do."""
    return Rules(build_masks(Vocabulary([b" "], frozenset())), markers=text_markers())


@cache
def kinds_that_leave_prose() -> np.ndarray:
    """Return [kinds] bool. An answer with no marker and none of these kinds is all prose."""
    rules = text_rules()
    moves = rules.tables.moves
    start, _ = t.split_state(Matcher(rules, Reading(OFF)).state)
    is_plain = np.zeros(moves.mode.shape[1], dtype=bool)
    # Where two characters leave prose only together, the one that is tried first counts as plain.
    # So letters are tried before signs.
    common = [*range(t.SYLLABLE, rules.masks.alphabet.character_kinds), *b" \n.,", *range(128)]
    common.sort(key=lambda kind: kind < 128 and not chr(kind).isalnum())
    for column in dict.fromkeys(moves.kind_column[common].tolist()):
        is_plain[column] = True
        is_plain[column] = _stays_in_prose(moves, start, is_plain)
    return ~is_plain[moves.kind_column]


@cache
def markers_in_plain_characters() -> list[str]:
    """Return the markers that `kinds_that_leave_prose` misses, as the matcher reads them whole."""
    rules, leaves = text_rules(), kinds_that_leave_prose()
    kinds = rules.masks.alphabet.point_kind
    names = rules.markers.kinds
    return [name for name in names if not leaves[kinds[characters.code_points(name)]].any()]


def _stays_in_prose(moves: t.Moves, start: int, columns: np.ndarray) -> bool:
    seen, fresh = {start}, [start]
    while fresh:
        if not IS_PROSE[moves.mode[fresh][:, columns]].all():
            return False
        fresh = list(set(moves.next_region[fresh][:, columns].ravel().tolist()) - seen)
        seen.update(fresh)
    return True

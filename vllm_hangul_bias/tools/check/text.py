"""Apply a policy's bans to finished text, with the matcher that judges tokens."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.automaton.markers import text_markers
from vllm_hangul_bias.automaton.matcher import Matcher
from vllm_hangul_bias.categories import characters
from vllm_hangul_bias.categories.masks import build_masks
from vllm_hangul_bias.categories.names import ID_LIST
from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.policy.policy import Policy
from vllm_hangul_bias.tokenizer.vocabulary import Vocabulary
from vllm_hangul_bias_kernels import tables as t


class Finding(NamedTuple):
    """A run of banned characters of one category. `start` is its index in the text."""

    start: int
    text: str
    category: str


class Auditor:
    """Finds banned characters. Whole-token categories play no part: text has no tokens."""

    def __init__(self, policy: Policy) -> None:
        self._policy = replace(policy, entries=_without_id_lists(policy))
        rules = _text_rules()
        is_banned = (rules.compile(self._policy).tables.penalty <= t.BANNED).any(axis=0)
        self._suspect = is_banned[rules.masks.alphabet.point_kind]

    def findings(self, text: str, prompt: str = "") -> list[Finding]:
        """Return what the policy would have refused in `text`, the answer to `prompt`."""
        if not np.count_nonzero(self._suspect.take(characters.code_points(text))):
            return []
        verdicts = Matcher(_text_rules(), self._policy, prompt).accept_text(text)
        at = np.flatnonzero((verdicts.penalties <= t.BANNED) & ~verdicts.is_exempt)
        return list(_runs(text, at.tolist()))


def check_text(text: str, policy: object = "ko", prompt: str = "") -> list[Finding]:
    """Return what a policy would have refused in `text`, the answer to `prompt`.

    >>> check_text("내일 會議가 있다")
    [Finding(start=3, text='會議', category='han')]
    """
    return Auditor(parse_policy(policy)).findings(text, prompt)


def prose(text: str) -> str:
    """Return `text` with a space for each character of code, thinking and markers."""
    points = characters.code_points(text)
    modes = Matcher(_text_rules(), Policy("utf8"), "").accept_text(text).modes
    kept = np.isin(modes, (t.ANSWER, t.GLOSS)) | (points == ord("\n"))
    kept &= points != ord("`")
    return characters.text_of(np.where(kept, points, ord(" ")))


def _without_id_lists(policy: Policy) -> tuple[tuple[str, float], ...]:
    return tuple(entry for entry in policy.entries if not ID_LIST.fullmatch(entry[0]))


def _runs(text: str, indices: list[int]) -> Iterator[Finding]:
    keys = ((index - nth, characters.category_of(text[index])) for nth, index in enumerate(indices))
    nth = 0
    for (_, category), run in groupby(keys):
        start, length = indices[nth], len(list(run))
        yield Finding(start, text[start : start + length], category)
        nth += length


@cache
def _text_rules() -> Rules:
    """Text has no tokens, so any vocabulary will do."""
    return Rules(build_masks(Vocabulary([b" "], frozenset())), markers=text_markers())

"""Has an answer drifted into another script for a whole line?"""

import re

import numpy as np

from vllm_hangul_bias.categories import characters
from vllm_hangul_bias.categories.character_kinds import character_kinds
from vllm_hangul_bias.policy.policy import Policy
from vllm_hangul_bias.policy.presets import PRESETS
from vllm_hangul_bias.tools.check.text import prose

LEAST_WORDS = 5
# Written without spaces, so every two of their letters count as a word.
_UNSPACED = ("han", "kana", "thai", "lao", "khmer", "myanmar", "tibetan")
# Each language preset allows these beside its own scripts.
_GUESTS = ("latin", "greek")
_ADDRESS = re.compile(r"https?://[!-~]+")


def own_scripts(policy: Policy) -> list[str]:
    """Return the scripts of the language whose preset `policy` is built on."""
    preset = PRESETS[policy.preset or "utf8"]
    if "other_scripts" not in preset:
        raise ValueError("Drift needs a language: build --judge on a preset such as ko.")
    unbanned = [name for name, weight in preset.items() if weight == 0]
    return [name for name in unbanned if name not in (*_GUESTS, "cjk_punctuation")] or ["latin"]


class DriftTest:
    """Counts words by script. A word with one letter of the language, as `iPhone은`, is its own."""

    def __init__(self, policy: Policy) -> None:
        kinds, covers = character_kinds()
        own = np.any([covers[name] for name in own_scripts(policy)], axis=0)
        unspaced = np.any([covers[name] for name in _UNSPACED], axis=0)
        # A text is rewritten letter for letter: o is own, f is foreign, a capital is unspaced.
        letters = np.where(own, ord("o"), ord("f")) - unspaced * (ord("a") - ord("A"))
        others = np.where(covers["space"], ord(" "), ord("."))
        self._shapes = np.where(covers["other_scripts"], letters, others).astype(np.uint8)[kinds]
        self._shapes[ord("\n")] = ord("\n")

    def drifted_lines(self, text: str) -> list[int]:
        """Return the index of each line of five or more words that is mostly foreign."""
        counts = enumerate(self.word_counts(text))
        return [i for i, (own, foreign) in counts if own + foreign >= LEAST_WORDS and foreign > own]

    def word_counts(self, text: str) -> list[tuple[int, int]]:
        """Return each line's own and foreign words, leaving out code, thinking and addresses."""
        points = characters.code_points(_ADDRESS.sub("", prose(text)))
        return [_count(line) for line in self._shapes.take(points).tobytes().split(b"\n")]


def _count(line: bytes) -> tuple[int, int]:
    own = foreign = 0
    for word in line.split():
        if b"o" in word or b"O" in word:
            own += max(word.count(b"O") // 2, 1)
        elif b"f" in word or b"F" in word:
            foreign += max(word.count(b"F") // 2, 1)
    return own, foreign

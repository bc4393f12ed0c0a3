"""From a policy's entries to the weight of each kind, in each mode."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from vllm_hangul_bias.categories.masks import Masks
from vllm_hangul_bias.policy.policy import Policy, check_id_lists
from vllm_hangul_bias.policy.presets import PRESETS
from vllm_hangul_bias_kernels import tables as t

# A character takes the weight of the narrowest name that covers it. Other names have width 1.
_WIDTH = {"hanja": 0, "kanji": 0, "cjk_punctuation": 0, "kana": 2, "other_scripts": 3}
_QUOTING_MODES = {"never": 0, "code": 1 << t.CODE, "always": (1 << t.MODES) - 1}
_QUOTING_MODES["names"] = _QUOTING_MODES["code"]


class CharacterWeights(NamedTuple):
    weight: np.ndarray  # [MODES, character kinds] float32; BAN is -inf
    cause: np.ndarray  # [MODES, character kinds] object: the deciding entry's name, or ""


def mode_entries(policy: Policy, *, reasoning_parser: bool = False) -> list[dict[str, float]]:
    """Return the entries that rule each mode."""
    # A reasoning parser hides the thought from the user, and forcing its language costs accuracy.
    thinking = policy.thinking or ("utf8" if reasoning_parser else "same")
    entries = [policy.weights] * t.MODES
    if thinking != "same":
        entries[t.THINKING] = PRESETS[thinking]
    return entries


def quoting_modes(policy: Policy) -> int:
    """Return a bit for each mode in which the prompt's characters are exempt."""
    return _QUOTING_MODES[policy.quote]


def character_weights(
    entries: list[dict[str, float]], categories: Mapping[str, np.ndarray], *, gloss: bool
) -> CharacterWeights:
    """Weigh each kind of whole character. `categories` is `Alphabet.categories`."""
    shape = (t.MODES, len(categories["hangul"]))
    weight, cause = np.zeros(shape, dtype=np.float32), np.full(shape, "", dtype=object)
    for mode, named in enumerate(entries):
        # The last written wins: the narrowest and, between equals, the lowest.
        for name in sorted(
            named, key=lambda name: (_WIDTH.get(name, 1), named[name]), reverse=True
        ):
            if name in categories:
                weight[mode, categories[name]] = named[name]
                cause[mode, categories[name]] = name
    if gloss:
        weight[t.GLOSS, categories["hanja"] & (weight[t.GLOSS] < 0)] = 0
    np.minimum(weight[t.CODE], 0, out=weight[t.CODE])
    weight[t.CODE, :128] = 0
    return CharacterWeights(weight, cause)


class KindWeigher:
    """Weighs all of a vocabulary's kinds: characters, unfinished ones, then token kinds."""

    def __init__(self, masks: Masks, *, reasoning_parser: bool) -> None:
        self.masks = masks
        self.reasoning_parser = reasoning_parser
        self.kinds = masks.alphabet.kinds + len(masks.token_kind_is_ascii)
        completions = masks.alphabet.completions
        self._completions, self._starts = sparse_rows(completions)
        self._may_be_syllable = completions[:, t.SYLLABLE]
        self._certain = {
            name: self._over_completions(np.logical_and, covers)
            for name, covers in masks.alphabet.categories.items()
        }

    def weigh(self, policy: Policy) -> tuple[np.ndarray, np.ndarray]:
        """Return `PolicyTables.boost` and `penalty`."""
        check_id_lists(policy, self.masks.token_categories)
        entries = mode_entries(policy, reasoning_parser=self.reasoning_parser)
        whole = character_weights(
            entries, self.masks.alphabet.categories, gloss=policy.gloss
        ).weight
        parts = [(whole, whole), self._unfinished(entries, whole), self._tokens(entries)]
        boost, penalty = (np.concatenate(part, axis=1) for part in zip(*parts, strict=True))
        return boost.clip(min=0), penalty.clip(t.BANNED, 0)

    def token_weights(self, entries: list[dict[str, float]]) -> dict[str, np.ndarray]:
        """Return [MODES, token kinds] for each whole-token category that is named."""
        weights = {}
        for name in self.masks.token_categories.keys() & set().union(*entries):
            by_mode = np.array([[named.get(name, 0)] for named in entries], dtype=np.float32)
            weight = weights[name] = np.where(self.masks.token_categories[name], by_mode, 0)
            is_about_ascii = self.masks.token_kind_is_ascii | (name == "english_containing")
            weight[t.CODE] = np.where(is_about_ascii, 0, weight[t.CODE].clip(max=0))
        return weights

    def _tokens(self, entries: list[dict[str, float]]) -> tuple[np.ndarray, np.ndarray]:
        none = np.zeros((t.MODES, len(self.masks.token_kind_is_ascii)), dtype=np.float32)
        weights = np.array([none, *self.token_weights(entries).values()])
        return weights.max(axis=0), weights.min(axis=0)

    def _unfinished(
        self, entries: list[dict[str, float]], whole: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        boost = self._over_completions(np.minimum, whole).clip(min=0)
        for mode in np.flatnonzero(boost.any(axis=1)):
            boost[mode] *= np.any(
                [self._certain[n] for n in entries[mode] if n in self._certain], 0
            )
        boost[:, self._may_be_syllable] = whole[:, t.SYLLABLE, None]
        return boost, self._over_completions(np.maximum, whole)

    def _over_completions(self, reduction: np.ufunc, by_kind: np.ndarray) -> np.ndarray:
        return reduction.reduceat(by_kind.take(self._completions, axis=-1), self._starts, axis=-1)


def sparse_rows(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns that are set, row after row, and where each row starts."""
    rows, columns = np.nonzero(matrix)
    return columns, np.searchsorted(rows, np.arange(len(matrix)))

"""From a policy's entries to the weight of each kind, in each mode."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from vllm_hangul_bias.automaton.ragged import sparse_rows
from vllm_hangul_bias.categories.masks import Masks
from vllm_hangul_bias.policy.policy import Policy, check_id_lists
from vllm_hangul_bias.policy.presets import BAN, PRESETS
from vllm_hangul_bias_kernels import tables as t

CODE_MODES = [t.CODE, t.JSON, t.JSON_GLOSS]
_GLOSS_MODES = [t.GLOSS, t.JSON_GLOSS]
# A character takes the weight of the narrowest name that covers it. Other names have width 1.
_WIDTH = {"hanja": 0, "kanji": 0, "cjk_punctuation": 0, "kana": 2, "other_scripts": 3}


class CharacterWeights(NamedTuple):
    weight: np.ndarray  # [MODES, character kinds] float32; BAN is -inf
    cause: np.ndarray  # [MODES, character kinds] object: the deciding entry's name, or ""


class KindWeigher:
    """Weighs a vocabulary's kinds: characters, then unfinished ones, then token kinds.

    The last kind is that of the ids past the tokenizer's end, with which models pad their logits.
    """

    def __init__(self, masks: Masks, *, reasoning_parser: bool) -> None:
        self.masks = masks
        self._hides_thinking = reasoning_parser
        self.past_the_end = masks.alphabet.kinds + len(masks.token_kind_is_ascii)
        self.kinds = self.past_the_end + 1
        completions = masks.alphabet.completions
        self._completions, self._starts = sparse_rows(completions)
        self._outcomes, self._outcome_starts = sparse_rows(masks.alphabet.outcomes)
        self._may_be_syllable = completions[:, t.SYLLABLE]
        self._certain = {
            name: self._over_completions(np.logical_and, covers)
            for name, covers in masks.alphabet.categories.items()
        }

    def weigh(self, policy: Policy) -> tuple[np.ndarray, np.ndarray]:
        """Return `PolicyTables.boost` and `penalty`."""
        check_id_lists(policy, self.masks.token_categories)
        entries = self.entries(policy)
        whole = self.character_weights(policy).weight
        penalty = whole.clip(max=0)
        penalty[t.OPENING, self.masks.alphabet.categories["latin"]] += policy.drift
        # Such an id writes nothing, so a model that a ban pushes onto it would never stop.
        padding = np.full((t.MODES, 1), BAN if BAN in policy.weights.values() else 0, "f4")
        parts = [
            (whole, penalty),
            self._unfinished(entries, whole, penalty),
            self._tokens(entries),
            (padding, padding),
        ]
        boost, penalty = (np.concatenate(part, axis=1) for part in zip(*parts, strict=True))
        return boost.clip(min=0), penalty.clip(t.BANNED, 0)

    def is_free(self, penalty: np.ndarray) -> np.ndarray:
        """Return `PolicyTables.is_free`."""
        whole = penalty[CODE_MODES, : self.masks.alphabet.character_kinds].min(axis=0) == 0
        whole[t.INVALID] = False
        unfinished = np.logical_and.reduceat(whole[self._outcomes], self._outcome_starts)
        return np.concatenate([whole, unfinished])

    def entries(self, policy: Policy) -> list[Mapping[str, float]]:
        """Return the entries that rule each mode."""
        # Where the user does not see a thought, forcing its language only costs accuracy.
        thinking = policy.thinking or ("utf8" if self._hides_thinking else "same")
        entries: list[Mapping[str, float]] = [policy.weights] * t.MODES
        if thinking != "same":
            entries[t.THINKING] = PRESETS[thinking]
        return entries

    def character_weights(self, policy: Policy) -> CharacterWeights:
        """Weigh each kind of whole character."""
        categories = self.masks.alphabet.categories
        shape = (t.MODES, self.masks.alphabet.character_kinds)
        weight, cause = np.zeros(shape, dtype=np.float32), np.full(shape, "", dtype=object)
        entries = self.entries(policy)
        for modes, named in ((slice(t.THINKING), entries[t.ANSWER]), (t.THINKING, entries[-1])):
            # The last written wins: the narrowest and, between equals, the lowest.
            for name in sorted(named, key=lambda n: (_WIDTH.get(n, 1), named[n]), reverse=True):
                if name in categories:
                    weight[modes, categories[name]] = named[name]
                    cause[modes, categories[name]] = name
        if policy.gloss:
            glossed = weight[_GLOSS_MODES]
            weight[_GLOSS_MODES] = np.where(categories["hanja"], glossed.clip(min=0), glossed)
        weight[CODE_MODES] = weight[CODE_MODES].clip(max=0)
        weight[CODE_MODES, :128] = 0
        return CharacterWeights(weight, cause)

    def token_weights(self, entries: list[Mapping[str, float]]) -> dict[str, np.ndarray]:
        """Return [MODES, token kinds] for each whole-token category that is named."""
        weights = {}
        for name in self.masks.token_categories.keys() & set().union(*entries):
            by_mode = np.array([[named.get(name, 0)] for named in entries], dtype=np.float32)
            weight = weights[name] = np.where(self.masks.token_categories[name], by_mode, 0)
            is_about_ascii = self.masks.token_kind_is_ascii | (name == "english_containing")
            weight[CODE_MODES] = np.where(is_about_ascii, 0, weight[CODE_MODES].clip(max=0))
        return weights

    def _tokens(self, entries: list[Mapping[str, float]]) -> tuple[np.ndarray, np.ndarray]:
        none = np.zeros((t.MODES, len(self.masks.token_kind_is_ascii)), dtype=np.float32)
        weights = np.array([none, *self.token_weights(entries).values()])
        return weights.max(axis=0), weights.min(axis=0)

    def _unfinished(
        self, entries: list[Mapping[str, float]], whole: np.ndarray, penalty: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """An unfinished character gets the mildest penalty of all that it can become.

        It is boosted only if one named category holds all of those, or if it can be a syllable.
        """
        penalty = self._over_completions(np.maximum, penalty)
        boost = np.zeros_like(penalty)
        for mode in np.flatnonzero((whole > 0).any(axis=1)):
            is_certain = np.any([self._certain[n] for n in entries[mode] if n in self._certain], 0)
            boost[mode] = self._over_completions(np.minimum, whole[mode]).clip(min=0) * is_certain
        boost[:, self._may_be_syllable] = whole[:, t.SYLLABLE, None]
        return boost, penalty

    def _over_completions(self, reduction: np.ufunc, by_kind: np.ndarray) -> np.ndarray:
        return reduction.reduceat(by_kind.take(self._completions, axis=-1), self._starts, axis=-1)


def token_bias(boosts: np.ndarray, penalties: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return each token's strongest boost plus its strongest penalty. A ban wins over both.

    Along the last axis, each token's weights run from its entry of `starts` to the next.
    """
    penalty = np.minimum.reduceat(penalties, starts, axis=-1)
    if not np.count_nonzero(boosts):
        return penalty
    return np.where(penalty <= t.BANNED, penalty, penalty + np.maximum.reduceat(boosts, starts, -1))

"""Which tokens are in which category."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from vllm_hangul_bias.categories.masks import Masks
from vllm_hangul_bias.categories.names import UNIONS
from vllm_hangul_bias_kernels import tables as t

CONTROL, FRAGMENT = "control", "fragment"


class Census:
    """The categories of the masks, with `fragment` (not UTF-8 alone) and `control`."""

    def __init__(self, masks: Masks, min_token_id: int = 0) -> None:
        self.masks = masks
        self.min_token_id = min_token_id
        # Control tokens get a class of their own, after the others.
        self._control_class = classes = len(masks.class_kinds)
        self.token_class = np.where(masks.vocabulary.is_control, classes, masks.token_class)
        one_of_each = replace(masks, token_class=np.arange(classes))
        names = [*masks.alphabet.categories, *masks.token_categories]
        unfinished = masks.class_kinds[:, masks.alphabet.character_kinds :].any(axis=1)
        # A union would only repeat its scripts.
        members = {name: one_of_each.mask(name) for name in names if name not in UNIONS}
        members[FRAGMENT] = unfinished | masks.class_kinds[:, t.INVALID]
        self._members = {name: np.append(mask, False) for name, mask in members.items()}
        self._members[CONTROL] = np.arange(classes + 1) == classes

    @cached_property
    def counts(self) -> dict[str, int]:
        """How many tokens from `min_token_id` up are in each category."""
        sizes = np.bincount(
            self.token_class[self.min_token_id :], minlength=self._control_class + 1
        )
        return {name: int(sizes[mask].sum()) for name, mask in self._members.items()}

    @cached_property
    def class_categories(self) -> list[list[str]]:
        """The names of the categories, for each value of `token_class`."""
        names = np.array(list(self._members))
        return [names[row].tolist() for row in np.array(list(self._members.values())).T]

    def categories_of(self, token: int) -> list[str]:
        is_listed = token < len(self.token_class)
        return self.class_categories[self.token_class[token]] if is_listed else [CONTROL]

    def ids(self, *names: str) -> list[int]:
        """Return the ids from `min_token_id` up that are in any of these categories."""
        chosen = np.any([self._members[name] for name in names], axis=0)
        ids = np.flatnonzero(chosen[self.token_class])
        return ids[ids >= self.min_token_id].tolist()

"""Many texts in one array, since the cost of NumPy on short texts is the number of calls."""

from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from vllm_hangul_bias.categories import characters


class Batch:
    """Texts joined into one, each followed by a line break."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.joined = "\n".join([*texts, ""])
        self.points = characters.code_points(self.joined)
        self._bounds = [0, *accumulate([len(text) + 1 for text in texts])]
        bounds = np.array(self._bounds)
        # Each is [texts]: the index of a text's first character, and of the break after its last.
        self.starts, self.ends = bounds[:-1], bounds[1:] - 1

    def locate(self, index: int) -> tuple[int, int]:
        """Return the text that holds `joined[index]`, and the index within that text."""
        text = bisect(self._bounds, index) - 1
        return text, index - self._bounds[text]

"""Many texts joined into one array, since NumPy's cost lies mostly in the number of calls."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from vllm_hangul_bias.categories import characters


class Batch:
    """One or more texts, each followed by a line break."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.joined = "\n".join([*texts, ""])
        # Each text's first index in `joined`.
        self.starts = np.array([0, *accumulate([len(text) + 1 for text in texts[:-1]])])
        self.points = characters.code_points(self.joined)

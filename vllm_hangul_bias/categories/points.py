"""Text as an array of code points."""

import numpy as np


def code_points(text: str) -> np.ndarray:
    """Return [characters] uint32. A lone surrogate passes, and is unassigned."""
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), dtype="<u4")


def text_of(points: np.ndarray) -> str:
    """The inverse of `code_points`."""
    return points.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")


def distinct(values: np.ndarray) -> np.ndarray:
    """As `np.unique`, which hashes: sorting is many times quicker, and lets other threads run."""
    values = np.sort(values)
    return np.concatenate([values[:1], values[1:][values[1:] != values[:-1]]])

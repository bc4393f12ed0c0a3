"""Lists of lists as two arrays: all items end to end, and where each list starts."""

import numpy as np


def spans(starts: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the chosen lists' items, and where each list starts among those.

    >>> spans(np.array([0, 2, 3, 6]), np.array([2, 0]))
    (array([3, 4, 5, 0, 1]), array([0, 3]))
    """
    first = starts[chosen]
    sizes = starts[chosen + 1] - first
    new_starts = sizes.cumsum() - sizes
    indices = (first - new_starts).repeat(sizes)
    indices += np.arange(len(indices))
    return indices, new_starts


def sparse_rows(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns that are set, row after row, and where each row starts."""
    rows, columns = np.nonzero(matrix)
    return columns, np.searchsorted(rows, np.arange(len(matrix)))

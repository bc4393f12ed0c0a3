"""Add patches to logits on the torch path, and find the rows whose top token that changes."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch

from vllm_hangul_bias_kernels.bias_torch import BiasRows, runs_of
from vllm_hangul_bias_kernels.slots import Patch

SPAN = 1024  # tokens, roughly


def add_and_count(
    rows: BiasRows,
    logits: torch.Tensor,
    patches: Sequence[Patch | None],
    shadows: Sequence[bool],
    out: torch.Tensor,
) -> torch.Tensor:
    """As `rows.add`, but a shadow's row is not written. Return [rows] bool, on the same device."""
    applied = [None if is_shadow else p for p, is_shadow in zip(patches, shadows, strict=True)]
    if logits.is_cpu and logits.dtype == torch.float32:
        tops, flags = _Tops(logits, patches), np.zeros(len(patches), dtype=bool)
        for index, patch in enumerate(patches):
            if patch and tops.loses(index, patch, *rows.host_row(patch)):
                flags[index] = True
        if any(applied):
            rows.add(logits, applied, out)
        return torch.from_numpy(flags)
    before, biased = logits.argmax(dim=1), out
    if not all(applied):
        biased = logits.clone()
        rows.add(biased, patches, out=biased)
    rows.add(logits, applied, out)
    return biased.argmax(dim=1) != before


class _Tops:
    """Each row's top token, from one read that keeps the peak of each span of the row.

    A span is read again only if a bias could lift its peak to the top.
    """

    def __init__(self, logits: torch.Tensor, patches: Sequence[Patch | None]) -> None:
        width = logits.shape[1]
        self._step = width // max(width // SPAN, 1)
        # They overlap by a few tokens, so that the last one ends with the row.
        self._size = self._step + width % self._step
        spans = logits.unfold(1, self._size, self._step)
        self._logits, self._peaks = logits.numpy(), _peaks(spans, patches)
        self._rows, self._best = np.arange(len(self._peaks)), self._peaks.argmax(axis=1)
        self._best_spans = spans.numpy()[self._rows, self._best]
        self._places = self._best_spans.argmax(axis=1)
        self._tops: list[int] = (self._best * self._step + self._places).tolist()

    def loses(self, row: int, patch: Patch, bias: np.ndarray, ceiling: np.float32) -> bool:
        """Whether a patch displaces a row's top token. `ceiling` is the highest of its `bias`."""
        top, tokens = self._tops[row], patch.tokens
        if not len(tokens) and ceiling <= 0 and bias[top] == 0:
            return False
        logits = self._logits[row]
        score = logits[top] + bias[top]
        if len(tokens):
            replaced = logits[tokens] + patch.values
            own = replaced[tokens == top]
            score = own[0] if len(own) else score
            if _beats(replaced, tokens, score, top):
                return True
        if self._runners_up[row] + ceiling < score:
            return False
        for start in (self._peaks[row] + ceiling >= score).nonzero()[0] * self._step:
            stop = start + self._size
            scores = logits[start:stop] + bias[start:stop]
            if len(tokens):
                scores[tokens[(tokens >= start) & (tokens < stop)] - start] = -np.inf
            place = scores.argmax()
            if scores[place] > score or (scores[place] == score and start + place < top):
                return True
        return False

    @cached_property
    def _runners_up(self) -> np.ndarray:
        """Take each top token out of its span's peak, and return the highest logit that is left."""
        self._best_spans[self._rows, self._places] = -np.inf
        self._peaks[self._rows, self._best] = self._best_spans.max(axis=1)
        return self._peaks.max(axis=1)


def _peaks(spans: torch.Tensor, patches: Sequence[Patch | None]) -> np.ndarray:
    """Return [rows, spans]. A row with no patch is not read, and has zeros."""
    # With one call for each of the add's, each core reads the logits that it will then write.
    # Moving them between the cores' caches would cost several reads.
    firsts, sizes = runs_of(patches)
    if len(firsts) <= 1 and all(firsts):
        return spans.amax(dim=2).numpy()
    runs = zip(firsts, spans.split_with_sizes(sizes), strict=True)
    return np.concatenate(
        [run.amax(dim=2).numpy() if p else np.zeros(run.shape[:2], np.float32) for p, run in runs]
    )


def _beats(scores: np.ndarray, tokens: np.ndarray, score: np.float32, top: int) -> bool:
    """As in argmax, the lower id wins a tie."""
    best = scores.max()
    return bool(best > score or (best == score and tokens[scores == score].min() < top))

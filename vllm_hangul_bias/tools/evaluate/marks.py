"""Cut an answer into the stretches that the page marks: faults, and words that changed."""

import re
from difflib import SequenceMatcher
from itertools import accumulate, groupby
from typing import NamedTuple

from vllm_hangul_bias.tools.evaluate.scoring import Part

# Chinese, Japanese and Thai have no spaces, so each of their letters is compared as a word.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|[^\W\u0e00-\u0eff\u3040-\u9fff]+|\S")
# Comparing takes quadratic time, so a longer stretch between two equal ends is marked whole.
_MOST_COMPARED_WORDS = 1000


class Span(NamedTuple):
    text: str
    fault: str  # a finding's category, "drift", or ""
    is_changed: bool


def spans(part: Part, others: list[str]) -> list[Span]:
    """A word has changed if any of `others`, the texts that it is compared with, lacks it there."""
    text = part.text
    faults, is_changed = [""] * len(text), [False] * len(text)
    starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    for line in part.report.drifted_lines:
        start, end = starts[line], starts[line + 1] - 1
        faults[start:end] = ["drift"] * (end - start)
    for finding in part.report.findings:
        start, end = finding.start, min(finding.end_in(text), len(text))
        faults[start:end] = [finding.category] * (end - start)
    for other in others:
        for start, end in _changed_stretches(text, other):
            is_changed[start:end] = [True] * (end - start)
    runs = groupby(zip(text, faults, is_changed, strict=True), key=lambda each: each[1:])
    return [Span("".join(each[0] for each in run), *marks) for marks, run in runs]


def _changed_stretches(text: str, other: str) -> list[tuple[int, int]]:
    found = list(_WORD.finditer(text))
    words, other_words = [match[0] for match in found], _WORD.findall(other)
    start = _equal_words(words, other_words)
    tail = _equal_words(words[start:][::-1], other_words[start:][::-1])
    words, other_words = (side[start : len(side) - tail] for side in (words, other_words))
    changed = [(0, len(words))]
    if max(len(words), len(other_words)) <= _MOST_COMPARED_WORDS:
        edits = SequenceMatcher(None, words, other_words).get_opcodes()
        changed = [(first, end) for kind, first, end, _, _ in edits if kind != "equal"]
    return [(found[start + a].start(), found[start + b - 1].end()) for a, b in changed if a < b]


def _equal_words(words: list[str], others: list[str]) -> int:
    differing = (nth for nth, (a, b) in enumerate(zip(words, others, strict=False)) if a != b)
    return next(differing, min(len(words), len(others)))

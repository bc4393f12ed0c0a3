"""Audit files of answers as a stream."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from vllm_hangul_bias.tools.check.broken import BROKEN, find_faults
from vllm_hangul_bias.tools.check.text import Auditor, Finding
from vllm_hangul_bias.tools.readers.answers import read_answers
from vllm_hangul_bias.tools.readers.rows import Document, Source

CONTEXT = 20


class Place(NamedTuple):
    """A finding in a file. `text_line` counts within the answer, and `line` within the file."""

    file: str
    line: int
    text_line: int
    category: str
    before: str
    text: str
    after: str


@dataclass
class Totals:
    texts: int = 0
    with_banned: int = 0
    with_broken: int = 0
    without_text: int = 0
    texts_by_category: Counter[str] = field(default_factory=Counter)


def check_file(
    source: Source, auditor: Auditor, totals: Totals, prompt_field: str | None = None
) -> Iterator[Place]:
    """Yield each finding, and add each answer to `totals`."""
    for line, text, prompt in read_answers(source, prompt_field):
        if text is None:
            totals.without_text += 1
            continue
        totals.texts += 1
        if findings := find_faults(auditor, text, prompt):
            categories = {finding.category for finding in findings}
            totals.with_broken += BROKEN in categories
            totals.with_banned += categories != {BROKEN}
            totals.texts_by_category.update(sorted(categories))
            yield from _places(source.name, line, text, findings)


def _places(file: str, line: int, text: str, findings: list[Finding]) -> Iterator[Place]:
    text_line, counted = 1, 0
    for start, found, category in findings:
        text_line, counted = text_line + text.count("\n", counted, start), start
        end = start + len(found)
        before = text[max(start - CONTEXT, 0) : start].rpartition("\n")[2]
        after = text[end : end + CONTEXT].partition("\n")[0]
        file_line = text_line if isinstance(text, Document) else line
        yield Place(file, file_line, text_line, category, before, found, after)

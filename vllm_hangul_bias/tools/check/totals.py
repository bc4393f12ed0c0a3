"""Count the answers of a run, in all and by group."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from vllm_hangul_bias.tools.check.text import BROKEN, Report
from vllm_hangul_bias.tools.readers.records import Record

MOST_GROUPS = 10_000


class FieldsRead(NamedTuple):
    """Where answers and their prompts were found. An empty `field` means the row itself."""

    file: str
    field: str
    prompt_field: str


@dataclass
class Totals:
    texts: int = 0
    with_banned: int = 0
    with_broken: int = 0
    with_drift: int = 0
    with_quoted: int = 0
    without_text: int = 0
    texts_by_category: Counter[str] = field(default_factory=Counter)

    def add(self, record: Record, reports: Sequence[Report]) -> None:
        if record.text is None and not record.tool_calls:
            self.without_text += 1
            return
        self.texts += 1
        if not reports:
            return
        has_drift = has_quoted = False
        categories: set[str] = set()
        for _, findings, quoted, drifted_lines in reports:
            has_drift |= bool(drifted_lines)
            has_quoted |= bool(quoted)
            for finding in findings:
                categories.add(finding.category)
        self.with_drift += has_drift
        self.with_quoted += has_quoted
        if categories:
            self.with_broken += BROKEN in categories
            self.with_banned += categories != {BROKEN}
            self.texts_by_category.update(sorted(categories))


@dataclass
class Summary:
    """What a run has seen so far. `groups` holds the totals for each value of the field `by`."""

    by: str | None = None
    totals: Totals = field(default_factory=Totals)
    groups: dict[str | None, Totals] = field(default_factory=dict)
    # Plain tuples are counted, because making a FieldsRead for each answer is slow.
    _counts: dict[tuple[str, str, str], int] = field(default_factory=lambda: defaultdict(int))

    @property
    def fields_read(self) -> dict[FieldsRead, int]:
        return {FieldsRead(*key): count for key, count in self._counts.items()}

    def add(self, record: Record, reports: Sequence[Report]) -> None:
        """Count an answer. `reports` are on its text and its tool calls, unless they are clean."""
        self.totals.add(record, reports)
        if record.text is not None or record.tool_calls:
            self._counts[record.file, record.field, record.prompt_field] += 1
        if self.by:
            self.groups.setdefault(record.value(self.by), Totals()).add(record, reports)
            if len(self.groups) > MOST_GROUPS:
                raise ValueError(f"--by {self.by} is over the limit of {MOST_GROUPS:,} groups.")

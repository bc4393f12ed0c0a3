"""Count the answers of a run, in all and by group."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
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

    def add_verdicts(self, reports: Sequence[Report]) -> None:
        """Count what was found in one answer: in its text and in its tool calls."""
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
    groups: dict[str | None, Totals] = field(default_factory=lambda: defaultdict(Totals))
    fields_read: Counter[FieldsRead] = field(default_factory=Counter)

    def add(self, records: Sequence[Record], reports: Mapping[int, Sequence[Report]]) -> None:
        """Count a batch of answers. `reports` has, by index, those that may not be clean."""
        # Plain tuples are counted, because making a FieldsRead for each answer is slow.
        read = Counter(
            [
                (r.file, r.field, r.prompt_field)
                for r in records
                if r.text is not None or r.tool_calls
            ]
        )
        self.fields_read.update({FieldsRead(*key): count for key, count in read.items()})
        self.totals.texts += read.total()
        self.totals.without_text += len(records) - read.total()
        for found in reports.values():
            self.totals.add_verdicts(found)
        if self.by:
            self._add_to_groups(self.by, records, reports)

    def _add_to_groups(
        self, by: str, records: Sequence[Record], reports: Mapping[int, Sequence[Report]]
    ) -> None:
        for index, record in enumerate(records):
            group = self.groups[record.value(by)]
            has_text = record.text is not None or bool(record.tool_calls)
            group.texts += has_text
            group.without_text += not has_text
            group.add_verdicts(reports.get(index, ()))
        if len(self.groups) > MOST_GROUPS:
            raise ValueError(f"--by {by} is over the limit of {MOST_GROUPS:,} groups.")

"""Audit files of answers as a stream."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from vllm_hangul_bias.policy.conversation import Conversation
from vllm_hangul_bias.tools.check.broken import BROKEN, find_faults
from vllm_hangul_bias.tools.check.text import Auditor, Finding
from vllm_hangul_bias.tools.readers.records import Record, read_records
from vllm_hangul_bias.tools.readers.rows import Document, Source

CONTEXT = 20
MOST_GROUPS = 10_000


class Place(NamedTuple):
    """A finding in a file. `text_line` counts within the answer, and `line` within the file.

    `tool` names the call in whose arguments it stands, and is None in the answer's text.
    """

    file: str
    line: int
    id: str | None
    tool: str | None
    text_line: int
    category: str
    before: str
    text: str
    after: str


class Reading(NamedTuple):
    """Where answers and their prompts were found. An empty `field` means the row itself."""

    file: str
    field: str
    prompt_field: str


@dataclass
class Totals:
    texts: int = 0
    with_banned: int = 0
    with_broken: int = 0
    without_text: int = 0
    texts_by_category: Counter[str] = field(default_factory=Counter)

    def add(self, record: Record, places: list[Place]) -> None:
        if record.text is None and not record.tool_calls:
            self.without_text += 1
            return
        self.texts += 1
        if places:
            categories = {place.category for place in places}
            self.with_broken += BROKEN in categories
            self.with_banned += categories != {BROKEN}
            self.texts_by_category.update(sorted(categories))


@dataclass
class Summary:
    """What a run has seen so far. `groups` holds the totals for each value of the field `by`."""

    by: str | None = None
    totals: Totals = field(default_factory=Totals)
    groups: dict[str | None, Totals] = field(default_factory=dict)
    # Plain tuples are counted, because making a Reading for each answer is slow.
    _counts: dict[tuple[str, str, str], int] = field(default_factory=lambda: defaultdict(int))

    @property
    def readings(self) -> dict[Reading, int]:
        return {Reading(*key): count for key, count in self._counts.items()}

    def add(self, record: Record, places: list[Place]) -> None:
        self.totals.add(record, places)
        if record.text is not None or record.tool_calls:
            self._counts[record.file, record.field, record.prompt_field] += 1
        if self.by:
            self.groups.setdefault(record.value(self.by), Totals()).add(record, places)
            if len(self.groups) > MOST_GROUPS:
                raise ValueError(f"--by {self.by} is over the limit of {MOST_GROUPS:,} groups.")


def check_file(
    source: Source, auditor: Auditor, summary: Summary, prompt_field: str | None = None
) -> Iterator[Place]:
    """Yield each finding, and add each answer to `summary`."""
    for record in read_records(source, prompt_field, columns=[summary.by] if summary.by else []):
        places: list[Place] = []
        if record.text and (findings := _judge(auditor, record.text, record.conversation, False)):
            places += _places(record, None, record.text, findings)
        for tool, arguments in record.tool_calls:
            findings = _judge(auditor, arguments, record.conversation, True)
            places += _places(record, tool, arguments, findings)
        summary.add(record, places)
        if places:
            yield from places


def _judge(
    auditor: Auditor, text: str, conversation: Conversation, is_tool_call: bool
) -> list[Finding]:
    """Return the faults in an answer's text, or in the arguments of one of its tool calls."""
    prompt = "\n".join([turn.text for turn in conversation]) if conversation else ""
    return find_faults(auditor, text, prompt)


def _places(
    record: Record, tool: str | None, text: str, findings: list[Finding]
) -> Iterator[Place]:
    text_line, counted, name = 1, 0, record.id
    for start, found, category in findings:
        text_line, counted = text_line + text.count("\n", counted, start), start
        end = start + len(found)
        before = text[max(start - CONTEXT, 0) : start].rpartition("\n")[2]
        after = text[end : end + CONTEXT].partition("\n")[0]
        line = text_line if isinstance(text, Document) else record.line
        yield Place(record.file, line, name, tool, text_line, category, before, found, after)

"""Judge files of answers as a stream."""

import logging
from collections.abc import Iterable, Iterator
from time import monotonic
from typing import NamedTuple

import msgspec

from vllm_hangul_bias.tools.check.passed_over import first_doubt
from vllm_hangul_bias.tools.check.text import Finding, Judge, Report
from vllm_hangul_bias.tools.check.totals import Summary
from vllm_hangul_bias.tools.readers.records import Record, read_records, refusal
from vllm_hangul_bias.tools.readers.rows import Document, Source

CONTEXT = 20
DRIFT = "drift"
_SHOWN_OF_LINE = 60
# A batch ends at either size. Larger ones are no quicker.
_BATCH_CHARACTERS = 1 << 17
_BATCH_RECORDS = 512
# A row may hold much beside its answer, such as an image. The time to read it bounds that memory.
_BATCH_SECONDS = 0.03
_log = logging.getLogger(__name__)


class Place(msgspec.Struct):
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


class Places(NamedTuple):
    """What some answers hold, each list in the order of the file."""

    findings: list[Place]  # under a policy that has `drift`, also each text's first drifted line
    quoted: list[Place]


def check_file(
    source: Source, judge: Judge, summary: Summary, prompt_field: str | None = None
) -> Iterator[Places]:
    """Yield the places in each batch of answers, and add the answers to `summary`."""
    records = read_records(source, prompt_field, columns=[summary.by] if summary.by else [])
    if judge.policy.is_auto:
        records = _with_prompts(records, judge)
    lists_drift = bool(judge.policy.drift)
    doubt, has_findings = None, False
    for batch in filter(None, _batches(records)):
        places = Places([], [])
        texts = [record.text or "" for record in batch]
        of_text = judge.reports(texts, [record.conversation for record in batch])
        with_calls = [index for index, record in enumerate(batch) if record.tool_calls]
        found: dict[int, list[Report]] = {}
        for index in sorted({*of_text, *with_calls}):
            record = batch[index]
            reports = found[index] = []
            if report := of_text.get(index):
                reports.append(report)
                _add_places(places, record, None, texts[index], report, lists_drift)
            for tool, arguments in record.tool_calls:
                report = judge.report(arguments, record.conversation, is_tool_call=True)
                reports.append(report)
                _add_places(places, record, tool, arguments, report, lists_drift)
        summary.add(batch, found)
        has_findings = has_findings or bool(places.findings)
        if not doubt and not source.field:
            doubt = first_doubt(batch, judge)
        yield places
    if doubt and not has_findings:
        raise doubt
    if doubt:
        # The file fails anyway, and a later row's turns mostly repeat an answer that was listed.
        _log.warning("%s", doubt)


def _with_prompts(records: Iterable[Record], judge: Judge) -> Iterator[Record]:
    for record in records:
        try:
            if record.text or record.tool_calls:
                judge.require_prompt(record.conversation)
        except ValueError as error:
            advice = "Name it with --prompt-field, or give a language, as in --policy ko."
            raise refusal(record.file, record.line, ValueError(f"{error} {advice}")) from None
        yield record


def _batches(records: Iterable[Record]) -> Iterator[list[Record]]:
    batch: list[Record] = []
    size, end = 0, monotonic() + _BATCH_SECONDS
    try:
        for record in records:
            batch.append(record)
            size += len(record.text or "")
            if size >= _BATCH_CHARACTERS or len(batch) == _BATCH_RECORDS or monotonic() > end:
                yield batch
                batch, size, end = [], 0, monotonic() + _BATCH_SECONDS
    except ValueError:
        # The findings before a bad row are still shown.
        yield batch
        raise
    yield batch


def _add_places(
    places: Places, record: Record, tool: str | None, text: str, report: Report, lists_drift: bool
) -> None:
    if report.findings:
        places.findings.extend(_in_context(record, tool, text, report.findings))
    if report.quoted:
        places.quoted.extend(_in_context(record, tool, text, report.quoted))
    if lists_drift and report.drifted_lines:
        index = report.drifted_lines[0]
        shown = text.split("\n", index + 1)[index].strip()[:_SHOWN_OF_LINE]
        line = index + 1 if isinstance(text, Document) else record.line
        place = Place(record.file, line, record.id, tool, index + 1, DRIFT, "", shown, "")
        places.findings.append(place)


def _in_context(
    record: Record, tool: str | None, text: str, findings: list[Finding]
) -> Iterator[Place]:
    text_line, counted, name = 1, 0, record.id
    for finding in findings:
        start, found, category = finding
        text_line, counted = text_line + text.count("\n", counted, start), start
        end = finding.end_in(text)
        before = text[max(start - CONTEXT, 0) : start].rpartition("\n")[2]
        after = text[end : end + CONTEXT].partition("\n")[0]
        line = text_line if isinstance(text, Document) else record.line
        yield Place(record.file, line, name, tool, text_line, category, before, found, after)

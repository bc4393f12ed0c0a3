"""Judge the texts that were not taken for answers, though the model may have written them.

They stay out of the totals, but a file is not clean while one of them has a fault.
"""

from collections.abc import Sequence

from vllm_hangul_bias.policy.conversation import Conversation
from vllm_hangul_bias.tools.check.text import Judge, Report
from vllm_hangul_bias.tools.readers.answers import Answer
from vllm_hangul_bias.tools.readers.records import Record, refusal


def first_doubt(batch: Sequence[Record], judge: Judge) -> ValueError | None:
    """Return an error that names the first such fault in `batch`, if there is one."""
    others = [(record, other) for record in batch for other in record.passed_over]
    if not others:
        return None
    prompts = [_prompt(record, other) for record, other in others]
    if judge.policy.is_auto:
        for (record, other), prompt in zip(others, prompts, strict=True):
            try:
                judge.require_prompt(prompt)
            except ValueError as error:
                return _doubt(record, other, f"cannot be judged: {error}")
    of_text = judge.reports([other.text or "" for _, other in others], prompts)
    for index, (record, other) in enumerate(others):
        reports = [of_text[index]] if index in of_text else []
        for _, arguments in other.tool_calls:
            reports.append(judge.report(arguments, prompts[index], is_tool_call=True))
        for report in reports:
            if fault := _fault(report, judge):
                return _doubt(record, other, f"has {fault}.")
    return None


def _prompt(record: Record, other: Answer) -> Conversation:
    if other.earlier is None:
        return record.conversation
    # The record's own prompt has the system's text too. A greeting is judged by what follows it.
    asked = tuple(turn for turn in record.conversation if turn.role != "assistant")
    if not other.earlier:
        return asked
    return asked[:1] + other.earlier if asked and asked[0].role == "system" else other.earlier


def _fault(report: Report, judge: Judge) -> str | None:
    if report.findings:
        return f"a fault ({report.findings[0].category})"
    return "a drifted line" if judge.policy.drift and report.drifted_lines else None


def _doubt(record: Record, other: Answer, cause: str) -> ValueError:
    read = record.field.split(" + ")[0]
    field = other.field.removesuffix(": assistant turns")
    what = f"{field!r}" if other.earlier is None else f"an assistant's turn in {field!r}"
    message = (
        f"{read!r} was taken for the answer, but {what} may be one too, and {cause} "
        "Choose one with --field."
    )
    return refusal(record.file, record.line, ValueError(message))

"""The comparison as a page: figures, the sweep's plot, and the answers side by side."""

from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import Any

from vllm_hangul_bias.tools.evaluate import report
from vllm_hangul_bias.tools.evaluate.comparison import SHARES, Column
from vllm_hangul_bias.tools.evaluate.plan import Question
from vllm_hangul_bias.tools.evaluate.prompts import prompt_text
from vllm_hangul_bias.tools.evaluate.scoring import Verdict
from vllm_hangul_bias.tools.html_page import render_page

_PLOTTED = ("stray", "drift", "names_kept", "unchanged", "looping", "cut_off")


def comparison_page(
    columns: Sequence[Column], questions: Sequence[Question], settings: dict[str, Any]
) -> bytes:
    page = render_page(
        "eval.html",
        settings=settings,
        policies=[column.arm.spec for column in columns],
        summary=report.summary_rows(columns),
        warnings=report.warnings(columns),
        labels=SHARES,
        rows=[
            (prompt_text(question.prompt), [_cell(column, question) for column in columns])
            for question in questions
        ],
        **_plot_values(columns),
    )
    return page.encode(errors="backslashreplace")


def sweep_plot(columns: Sequence[Column]) -> str:
    """Return an SVG file: each measure against the swept weight, with its interval."""
    return render_page("eval_sweep.svg", **_plot_values(columns))


def _plot_values(columns: Sequence[Column]) -> dict[str, Any]:
    swept = [column for column in columns if column.arm.swept]
    panels = [
        (SHARES[measure], columns[0].estimates[measure], [c.estimates[measure] for c in swept])
        for measure in _PLOTTED
        if any(column.estimates[measure] for column in swept)
    ]
    return {"arms": [column.arm for column in swept], "panels": panels}


def _cell(column: Column, question: Question) -> dict[str, Any]:
    if question in column.failures:
        return {"error": column.failures[question], "flags": ["failed"], "spans": []}
    reply, verdict = column.answers[question]
    flags = [name for name, outcome in verdict.outcomes.items() if outcome]
    return {"error": None, "flags": flags, "spans": _spans(reply.answer, verdict)}


def _spans(text: str, verdict: Verdict) -> list[tuple[str, str]]:
    """Cut `text` into stretches, each with its finding's category, "drift" or ""."""
    marks = [""] * len(text)
    starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    for line in verdict.drifted_lines:
        start, end = starts[line], starts[line + 1] - 1
        marks[start:end] = ["drift"] * (end - start)
    for start, found, category in verdict.findings:
        marks[start : start + len(found)] = [category] * len(found)
    runs = groupby(zip(marks, text, strict=True), key=lambda pair: pair[0])
    return [(mark, "".join(character for _, character in run)) for mark, run in runs]

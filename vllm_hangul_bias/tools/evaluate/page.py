"""The comparison as a page: the verdict, the figures, the sweep, and the answers side by side."""

from collections.abc import Sequence
from typing import Any

from vllm_hangul_bias.tools.evaluate import report
from vllm_hangul_bias.tools.evaluate.apis import format_of, prefill_of
from vllm_hangul_bias.tools.evaluate.comparison import Column
from vllm_hangul_bias.tools.evaluate.marks import spans
from vllm_hangul_bias.tools.evaluate.measures import MEASURES
from vllm_hangul_bias.tools.evaluate.pairs import HARMS
from vllm_hangul_bias.tools.evaluate.plan import Question
from vllm_hangul_bias.tools.evaluate.scoring import FAULTS, Part
from vllm_hangul_bias.tools.evaluate.verdict import headline, verdict_on
from vllm_hangul_bias.tools.html_page import render_page
from vllm_hangul_bias.tools.readers.requests import Request

_PLOTTED = ("fixed", "harmed", "stray", "drift", "names_kept", "unchanged", "looping", "cut_off")
# The answers that a reader must see come first.
_ORDER = ("harmed", "worsened", "changed", "fixed", "faulty")


def comparison_page(
    columns: Sequence[Column], questions: Sequence[Question], settings: dict[str, Any]
) -> bytes:
    rows = [_row(columns, question) for question in questions]
    rows.sort(key=lambda row: [flag not in row["flags"] for flag in _ORDER])
    page = render_page(
        "eval.html",
        settings=settings,
        policies=[column.arm.spec for column in columns],
        headline=headline(columns),
        verdicts=[verdict_on(column, columns[0]) for column in columns[1:]],
        paired=report.paired_rows(columns),
        rates=report.rate_rows(columns),
        warnings=report.warnings(columns),
        measures=MEASURES,
        faults=FAULTS,
        harms=HARMS,
        rows=rows,
        **_plot_values(columns),
    )
    return page.encode(errors="backslashreplace")


def sweep_plot(columns: Sequence[Column]) -> str:
    """Return an SVG file: each measure against the swept weight, with its interval."""
    return render_page("eval_sweep.svg", **_plot_values(columns))


def _plot_values(columns: Sequence[Column]) -> dict[str, Any]:
    swept = [column for column in columns if column.arm.swept]
    panels = [
        (MEASURES[name].label, columns[0].estimates[name], [c.estimates[name] for c in swept])
        for name in _PLOTTED
        if any(column.estimates[name] for column in swept)
    ]
    return {"arms": [column.arm for column in swept], "panels": panels}


def _row(columns: Sequence[Column], question: Question) -> dict[str, Any]:
    request = question.request
    cells = [_cell(column, columns, question) for column in columns]
    return {
        "name": request.id or f"line {request.line}",
        "turns": _turns(request),
        "cells": cells,
        "flags": {flag for cell in cells for flag in cell["flags"]},
    }


def _turns(request: Request) -> list[tuple[str, str]]:
    """Return all that shaped the answer, each with its role."""
    tools = request.body.get("tools")
    listed = tools if isinstance(tools, list) else []
    named = [tool.get("function", tool) for tool in listed if isinstance(tool, dict)]
    names = ", ".join(str(tool.get("name")) for tool in named if isinstance(tool, dict))
    turns = [
        (role, f"{text}\n[an image, audio or a file]".lstrip() if has_media else text)
        for role, text, has_media in request.conversation
    ]
    extras = [("tools", names), ("format", format_of(request)), ("prefill", prefill_of(request))]
    return [*turns, *((role, text) for role, text in extras if text)]


def _cell(column: Column, columns: Sequence[Column], question: Question) -> dict[str, Any]:
    if question in column.failures:
        return {"error": column.failures[question], "flags": ["failed"]}
    # A policy's answer is compared with that under `off`, and that one with each of theirs.
    changed = [
        other
        for other in (columns if column is columns[0] else [column])
        if question in other.pairs and not other.pairs[question].outcomes["unchanged"]
    ]
    rivals = changed if column is columns[0] else [columns[0]] * len(changed)
    others = [rival.answers[question].score.parts for rival in rivals]
    parts = [
        (part.tool, spans(part, [_text_at(nth, other) for other in others]))
        for nth, part in enumerate(column.answers[question].score.parts)
    ]
    outcomes = column.outcomes(question)
    return {
        "error": None,
        "flags": [name for name in MEASURES if outcomes.get(name)] + ["differs"] * bool(changed),
        "parts": parts,
        "lost": column.pairs[question].lost if question in column.pairs else (),
    }


def _text_at(nth: int, parts: list[Part]) -> str:
    return parts[nth].text if nth < len(parts) else ""

"""The comparison as a table of text, as JSON and as CSV."""

import csv
import io
from collections.abc import Sequence
from typing import Any

from vllm_hangul_bias.tools.evaluate.comparison import MEASURES, SHARES, Column
from vllm_hangul_bias.tools.evaluate.intervals import Estimate
from vllm_hangul_bias.tools.evaluate.plan import Question
from vllm_hangul_bias.tools.evaluate.prompts import prompt_text

# A spreadsheet runs a cell that starts with one of these.
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def summary_rows(columns: Sequence[Column]) -> list[tuple[str, list[tuple[str, str]]]]:
    """Return each row's label, and for each policy a figure and its interval."""
    rows = [
        ("Answers", [(f"{len(column.answers):,}", "") for column in columns]),
        ("Failed", [(f"{len(column.failures):,}", "") for column in columns]),
    ]
    for measure, label in MEASURES.items():
        estimates = [column.estimates[measure] for column in columns]
        if any(estimates):
            rows.append((label, [_cell(estimate, measure in SHARES) for estimate in estimates]))
    return rows


def warnings(columns: Sequence[Column]) -> list[str]:
    """Return a sentence for each reason not to trust the figures."""
    sentences = []
    for column in columns:
        if column.failures:
            failed, first = len(column.failures), next(iter(column.failures.values()))
            sentences.append(
                f"{column.arm.spec}: {failed:,} of {failed + len(column.answers):,} requests got "
                f"no answer, and count in no figure. A rerun retries them. First: {first}"
            )
        if column.violations:
            sentences.append(
                f"{column.arm.spec}: {column.violations:,} answers hold what this policy bans. "
                "A server ignores the policy, or another constraint overrides it."
            )
    return sentences


def summary_object(columns: Sequence[Column], settings: dict[str, Any]) -> dict[str, Any]:
    policies = [
        {
            "policy": column.arm.spec,
            "answers": len(column.answers),
            "failed": len(column.failures),
            "violations": column.violations,
            **{name: found and vars(found) for name, found in column.estimates.items()},
        }
        for column in columns
    ]
    return {"settings": settings, "policies": policies, "warnings": warnings(columns)}


def answers_csv(columns: Sequence[Column], questions: Sequence[Question]) -> bytes:
    """Return a row for each answer, marked as UTF-8 so that Excel reads Korean."""
    output = io.StringIO()
    writer = csv.DictWriter(
        output, ["prompt", "sample", "policy", "answer", *SHARES, "error"], quoting=csv.QUOTE_ALL
    )
    writer.writeheader()
    for question in questions:
        for column in columns:
            texts = {"prompt": prompt_text(question.prompt), "policy": column.arm.spec}
            numbers = {"sample": question.sample}
            if question in column.answers:
                reply, verdict = column.answers[question]
                texts["answer"] = reply.answer
                numbers |= {name: int(outcome) for name, outcome in verdict.outcomes.items()}
            else:
                texts["error"] = column.failures[question]
            writer.writerow({name: _inert(text) for name, text in texts.items()} | numbers)
    return output.getvalue().encode("utf-8-sig", "backslashreplace")


def _inert(text: str) -> str:
    is_active = text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\r"))
    return f"'{text}" if is_active else text


def _cell(estimate: Estimate | None, is_share: bool) -> tuple[str, str]:
    if estimate is None:
        return "–", ""
    scale, unit = (100, "%") if is_share else (1, "")
    bounds = [bound for bound in (estimate.low, estimate.high) if bound is not None]
    return f"{estimate.value * scale:.1f}{unit}", "–".join(f"{b * scale:.1f}" for b in bounds)

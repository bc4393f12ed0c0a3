"""The comparison as a table of text, as JSON and as CSV."""

import csv
import io
from collections.abc import Sequence
from typing import Any

from vllm_hangul_bias.tools.evaluate.comparison import Column
from vllm_hangul_bias.tools.evaluate.intervals import Estimate
from vllm_hangul_bias.tools.evaluate.measures import PAIRED, RATES, SHARES
from vllm_hangul_bias.tools.evaluate.plan import Question
from vllm_hangul_bias.tools.evaluate.verdict import headline, verdict_on

# A spreadsheet runs a cell that starts with one of these.
_FORMULA_STARTS = tuple("=+-@＝＋－＠")
# Those of the first release keep their places.
_CSV_COLUMNS = dict.fromkeys(
    [
        *("prompt", "sample", "policy", "answer", "stray", "broken", "drift", "empty", "cut_off"),
        *("looping", "unchanged", "names_kept", "error", "id", "tool_calls", *SHARES, *PAIRED),
    ]
)

# A measure's key and label, and for each policy a figure and its interval.
Row = tuple[str, str, list[tuple[str, str]]]


def paired_rows(columns: Sequence[Column]) -> list[Row]:
    """Return benefit and harm as counts, for each policy but `off`."""
    return [
        (name, measure.label, [_count(column.estimates[name]) for column in columns[1:]])
        for name, measure in PAIRED.items()
    ]


def rate_rows(columns: Sequence[Column]) -> list[Row]:
    rows = [
        ("answers", "Answers", [(f"{len(column.answers):,}", "") for column in columns]),
        ("failed", "Failed", [(f"{len(column.failures):,}", "") for column in columns]),
    ]
    for name, measure in RATES.items():
        estimates = [column.estimates[name] for column in columns]
        if any(estimates):
            rows.append((name, measure.label, [_cell(one, name in SHARES) for one in estimates]))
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
                "A server ignores the policy, another constraint overrides it, or a thought "
                "was cut off and the server has no --reasoning-parser."
            )
    return sentences


def summary_object(columns: Sequence[Column], settings: dict[str, Any]) -> dict[str, Any]:
    policies = [
        {
            "policy": column.arm.spec,
            "answers": len(column.answers),
            "failed": len(column.failures),
            "violations": column.violations,
            "verdict": None if column is columns[0] else verdict_on(column, columns[0])._asdict(),
            **{name: found and vars(found) for name, found in column.estimates.items()},
        }
        for column in columns
    ]
    return {
        "verdict": headline(columns),
        "settings": settings,
        "policies": policies,
        "warnings": warnings(columns),
    }


def answers_csv(columns: Sequence[Column], questions: Sequence[Question]) -> bytes:
    """Return a row for each answer, marked as UTF-8 so that Excel reads Korean."""
    output = io.StringIO()
    writer = csv.DictWriter(output, list(_CSV_COLUMNS), quoting=csv.QUOTE_ALL)
    writer.writeheader()
    for question in questions:
        for column in columns:
            prompt = "\n".join(turn.text for turn in question.request.conversation)
            texts = {"prompt": prompt, "policy": column.arm.spec, "id": question.request.id or ""}
            numbers = {"sample": question.sample}
            if question in column.answers:
                reply = column.answers[question].reply
                texts["answer"] = reply.answer
                texts["tool_calls"] = "\n".join(map(" ".join, reply.tool_calls))
                numbers |= {name: int(found) for name, found in column.outcomes(question).items()}
            else:
                texts["error"] = column.failures[question]
            writer.writerow({name: _inert(text) for name, text in texts.items()} | numbers)
    return output.getvalue().encode("utf-8-sig", "backslashreplace")


def _inert(text: str) -> str:
    is_active = text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\r"))
    return f"'{text}" if is_active else text


def _count(estimate: Estimate | None) -> tuple[str, str]:
    return f"{estimate.count:,} of {estimate.total:,}" if estimate else "0 of 0", ""


def _cell(estimate: Estimate | None, is_share: bool) -> tuple[str, str]:
    if estimate is None:
        return "–", ""
    scale, unit = (100, "%") if is_share else (1, "")
    bounds = [bound for bound in (estimate.low, estimate.high) if bound is not None]
    return f"{estimate.value * scale:.1f}{unit}", "–".join(f"{b * scale:.1f}" for b in bounds)

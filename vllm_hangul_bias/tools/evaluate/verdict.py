"""Say in plain words what each policy did, or that the answers cannot tell."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from vllm_hangul_bias.tools.evaluate.comparison import Column
from vllm_hangul_bias.tools.evaluate.intervals import sign_test

_SIGNIFICANT = 0.05
# The requests that fail may be the very ones that a policy harms.
_MOST_FAILED = 0.1


class Verdict(NamedTuple):
    kind: Literal["helps", "harms", "unknown"]
    text: str


def verdict_on(column: Column, baseline: Column) -> Verdict:
    """Benefit must pass a sign test over the prompts. Harm is reported as soon as it outweighs."""
    if obstacle := _obstacle(column, baseline):
        return Verdict("unknown", f"No verdict: {obstacle}")
    (fixed, faulty), (harmed, good) = _counts(column, "fixed"), _counts(column, "harmed")
    changed = _counts(column, "changed")[0]
    benefit = f"fixed {fixed:,} of {faulty:,} faulty answers" if faulty else "had no fault to fix"
    counts = f"It {benefit}, and harmed {harmed:,} of {good:,} good answers ({changed:,} changed)."
    if worsened := _counts(column, "worsened")[0]:
        counts += f" It made {worsened:,} of the faulty answers worse."
    harmed += worsened
    gains: Counter[str] = Counter()
    for question, pair in column.pairs.items():
        is_harm = any(pair.outcomes.get(name) for name in ("harmed", "worsened"))
        gains[question.prompt_key] += pair.outcomes.get("fixed", 0) - is_harm
    better, worse = (sum(gain * side > 0 for gain in gains.values()) for side in (1, -1))
    is_clear = sign_test(better, worse) < _SIGNIFICANT
    if harmed > fixed:
        doubt = "" if is_clear and worse > better else " Other prompts may give another result."
        return Verdict("harms", f"More harm than good. {counts}{doubt}")
    if is_clear and better > worse and fixed > harmed:
        return Verdict("helps", f"It helps. {counts}")
    doubt = " That could be chance: use more prompts." if fixed > harmed else ""
    return Verdict("unknown", f"No clear benefit. {counts}{doubt}")


def headline(columns: Sequence[Column]) -> str:
    """Return the answer to "which policy should I use?"."""
    baseline, *others = columns
    faulty, answers = _counts(baseline, "faulty")
    if not answers:
        return "The data cannot give a verdict: no request was answered with no policy."
    problem = f"With no policy, {faulty:,} of {answers:,} answers have a fault."
    if not others:
        return f"{problem} Add --policy to see what a policy fixes."
    kinds = [verdict_on(column, baseline).kind for column in others]
    helping = [column for column, kind in zip(others, kinds, strict=True) if kind == "helps"]
    if helping:
        best = max(helping, key=_merit)
        (fixed, _), (harmed, good) = _counts(best, "fixed"), _counts(best, "harmed")
        worsened = _counts(best, "worsened")[0]
        worse = f" made {worsened:,} worse," if worsened else ""
        return (
            f"“{best.arm.spec}” helps{' most' * (len(helping) > 1)} here. {problem} It fixed "
            f"{fixed:,} of them,{worse} and harmed {harmed:,} of the {good:,} good ones."
        )
    if set(kinds) == {"harms"}:
        subject = "Each policy" if others[1:] else f"“{others[0].arm.spec}”"
        return f"{subject} does more harm than good here. {problem}"
    return f"The data cannot recommend a policy. {problem}"


def _obstacle(column: Column, baseline: Column) -> str | None:
    asked = len(column.answers) + len(column.failures)
    if asked - len(column.pairs) > _MOST_FAILED * asked:
        return f"only {len(column.pairs):,} of {asked:,} requests were answered both ways."
    if column.violations:
        return "the policy was not kept."
    if not all(question.is_paired for question in column.pairs):
        return "Anthropic's API takes no seed, so answers differ by chance. Give --temperature 0."
    scores = [answer.score.outcomes for answer in baseline.answers.values()]
    if 2 * sum(found["empty"] and found["cut_off"] for found in scores) > len(scores):
        return "most answers reached the token limit while thinking. Raise --max-tokens."
    return None


def _merit(column: Column) -> tuple[int, int]:
    fixed, harmed, changed = (_counts(column, name)[0] for name in ("fixed", "harmed", "changed"))
    return fixed - harmed - _counts(column, "worsened")[0], -changed


def _counts(column: Column, measure: str) -> tuple[int, int]:
    estimate = column.estimates[measure]
    return (int(estimate.count), int(estimate.total)) if estimate else (0, 0)

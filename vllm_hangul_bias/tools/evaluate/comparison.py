"""From answers to one column of figures for each policy."""

from collections.abc import Sequence
from dataclasses import dataclass

from vllm_hangul_bias.tools.check.broken import BROKEN, find_faults
from vllm_hangul_bias.tools.check.text import Auditor
from vllm_hangul_bias.tools.evaluate.intervals import Estimate, rate, share
from vllm_hangul_bias.tools.evaluate.journal import Journal
from vllm_hangul_bias.tools.evaluate.plan import Arm, Question
from vllm_hangul_bias.tools.evaluate.prompts import prompt_text
from vllm_hangul_bias.tools.evaluate.replies import Failure, Reply
from vllm_hangul_bias.tools.evaluate.scoring import Judge, Verdict

SHARES = {
    "stray": "Stray script",
    "broken": "Broken character",
    "drift": "Drift",
    "empty": "Empty",
    "cut_off": "Cut off",
    "looping": "Looping",
    "unchanged": "Unchanged",
    "names_kept": "Names kept",
}
SPEED = "tokens_per_second"
MEASURES = SHARES | {SPEED: "Tokens a second, per request"}


@dataclass(frozen=True)
class Column:
    """One policy's results. The estimates cover `answers` only, never `failures`."""

    arm: Arm
    answers: dict[Question, tuple[Reply, Verdict]]
    failures: dict[Question, str]
    estimates: dict[str, Estimate | None]
    violations: int  # answers that hold what this very policy bans


def compare(
    arms: Sequence[Arm], questions: Sequence[Question], journal: Journal, judge: Judge
) -> list[Column]:
    """Return a column for each arm. The first arm is the baseline."""
    columns: list[Column] = []
    for arm in arms:
        answers, failures = {}, {}
        for question in questions:
            outcome = journal.outcome(arm, question) or Failure("Not asked: the run stopped.")
            if isinstance(outcome, Failure):
                failures[question] = outcome.error
                continue
            baseline = journal.reply(arms[0], question) if columns else None
            verdict = judge.verdict(prompt_text(question.prompt), outcome, baseline)
            answers[question] = (outcome, verdict)
        columns.append(
            Column(arm, answers, failures, _estimates(answers), _violations(arm, answers))
        )
    return columns


def _estimates(answers: dict[Question, tuple[Reply, Verdict]]) -> dict[str, Estimate | None]:
    estimates = {
        measure: share(
            (question.prompt_key, verdict.outcomes[measure])
            for question, (_, verdict) in answers.items()
            if measure in verdict.outcomes
        )
        for measure in SHARES
    }
    # By seed, since the answers of one local batch share one clock.
    estimates[SPEED] = rate(
        (question.seed, reply.tokens, reply.seconds)
        for question, (reply, _) in answers.items()
        if reply.tokens and reply.seconds
    )
    return estimates


def _violations(arm: Arm, answers: dict[Question, tuple[Reply, Verdict]]) -> int:
    auditor = Auditor(arm.policy)
    findings = (
        find_faults(auditor, reply.answer, prompt_text(question.prompt))
        for question, (reply, _) in answers.items()
    )
    return sum(any(finding.category != BROKEN for finding in found) for found in findings)

"""From answers to one column of figures for each policy."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from vllm_hangul_bias.policy.policy import lay_over
from vllm_hangul_bias.tools.check.text import BROKEN, Judge
from vllm_hangul_bias.tools.evaluate.intervals import Estimate, rate, share
from vllm_hangul_bias.tools.evaluate.journal import Journal
from vllm_hangul_bias.tools.evaluate.markers import closes_unopened_thought
from vllm_hangul_bias.tools.evaluate.measures import PAIRED, SHARES, SPEED
from vllm_hangul_bias.tools.evaluate.pairs import Answer, Pair, pair
from vllm_hangul_bias.tools.evaluate.plan import Arm, Question
from vllm_hangul_bias.tools.evaluate.replies import Failure
from vllm_hangul_bias.tools.evaluate.scoring import judged_parts, score


@dataclass(frozen=True)
class Column:
    """One policy's results. The estimates cover `answers` only, never `failures`."""

    arm: Arm
    answers: dict[Question, Answer]
    pairs: dict[Question, Pair]  # where `off` has an answer too; none in its own column
    failures: dict[Question, str]
    violations: int  # answers that hold what this very policy bans

    def outcomes(self, question: Question) -> dict[str, bool]:
        """Return each measure that applies to one answer."""
        found, paired = self.answers[question].score, self.pairs.get(question)
        return {"faulty": found.is_faulty, **found.outcomes, **(paired.outcomes if paired else {})}

    @cached_property
    def estimates(self) -> dict[str, Estimate | None]:
        outcomes = [(question.prompt_key, self.outcomes(question)) for question in self.answers]
        estimates = {
            measure: share((key, found[measure]) for key, found in outcomes if measure in found)
            for measure in PAIRED | SHARES
        }
        replies = [answer.reply for answer in self.answers.values()]
        # By speed, since the answers of one local batch share one clock.
        estimates[SPEED] = rate(
            (f"{reply.seconds / reply.tokens:.9g}", reply.tokens, reply.seconds)
            for reply in replies
            if reply.tokens and reply.seconds
        )
        return estimates


def compare(
    arms: Sequence[Arm], questions: Sequence[Question], journal: Journal, judge: Judge
) -> list[Column]:
    """Return a column for each arm. The first arm is the baseline."""
    replies = (journal.reply(arm, question) for arm in arms for question in questions)
    opens_thoughts = any(reply and closes_unopened_thought(reply.answer) for reply in replies)
    columns: list[Column] = []
    for arm in arms:
        answers, pairs, failures, violations = {}, {}, {}, 0
        own_judge = Judge(lay_over(arm.policy, None))
        for question in questions:
            request = question.request
            outcome = journal.outcome(arm, question) or Failure("Not asked: the run stopped.")
            if isinstance(outcome, Failure):
                failures[question] = outcome.error
                continue
            found = score(judge, request, outcome, opens_thoughts=opens_thoughts)
            answers[question] = Answer(outcome, found)
            if not columns:
                continue
            if question in columns[0].answers:
                pairs[question] = pair(request, columns[0].answers[question], answers[question])
            parts = judged_parts(own_judge, request, outcome, opens_thoughts=opens_thoughts)
            violations += any(run.category != BROKEN for p in parts for run in p.report.findings)
        columns.append(Column(arm, answers, pairs, failures, violations))
    return columns

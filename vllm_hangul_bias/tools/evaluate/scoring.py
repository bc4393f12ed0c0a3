"""Judge one answer. Every policy's answers are held to the same rules."""

import re
from dataclasses import dataclass

from vllm_hangul_bias.policy.policy import Policy
from vllm_hangul_bias.tools.check.broken import BROKEN, find_faults, without_cut_character
from vllm_hangul_bias.tools.check.text import Auditor, Finding, prose
from vllm_hangul_bias.tools.evaluate.drift import DriftTest, own_scripts
from vllm_hangul_bias.tools.evaluate.loops import ends_in_loop
from vllm_hangul_bias.tools.evaluate.replies import Reply

_NAME = re.compile(r"\b(?=[a-z0-9]*[A-Z])[A-Za-z][A-Za-z0-9]+", re.ASCII)
# The last three tokens can differ only because a policy finishes its character before the limit.
_CHARACTERS_AT_THE_LIMIT = 3


@dataclass(frozen=True)
class Verdict:
    findings: list[Finding]
    drifted_lines: list[int]
    outcomes: dict[str, bool]  # by measure; one that does not apply is left out


class Judge:
    def __init__(self, policy: Policy) -> None:
        self._auditor, self._drift = Auditor(policy), DriftTest(policy)
        self._has_names = "latin" not in own_scripts(policy)

    def verdict(self, prompt: str, reply: Reply, baseline: Reply | None) -> Verdict:
        """Judge `reply`. `baseline` is the answer to the same question with no policy."""
        text = without_cut_character(reply.answer, is_cut_off=reply.is_cut_off)
        findings = find_faults(self._auditor, text, prompt)
        drifted_lines = self._drift.drifted_lines(text)
        outcomes = {
            "stray": any(finding.category != BROKEN for finding in findings),
            "broken": any(finding.category == BROKEN for finding in findings),
            "drift": bool(drifted_lines),
            "empty": not text.strip() and reply.finish_reason != "tool_calls",
            "cut_off": reply.is_cut_off,
            "looping": ends_in_loop(text),
        }
        if baseline:
            outcomes["unchanged"] = _is_unchanged(reply, baseline)
        if names := self._names(prompt):
            outcomes["names_kept"] = names <= set(_NAME.findall(text))
        return Verdict(findings, drifted_lines, outcomes)

    def _names(self, prompt: str) -> set[str]:
        """Return the Latin words with a capital, such as `iPhone`, in a prompt in the language."""
        is_native = all(own >= foreign for own, foreign in self._drift.word_counts(prompt))
        return set(_NAME.findall(prose(prompt))) if self._has_names and is_native else set()


def _is_unchanged(reply: Reply, baseline: Reply) -> bool:
    compared = min(len(reply.answer), len(baseline.answer)) - _CHARACTERS_AT_THE_LIMIT
    if reply.is_cut_off and baseline.is_cut_off and compared > 0:
        return reply.answer[:compared] == baseline.answer[:compared]
    return reply.answer == baseline.answer

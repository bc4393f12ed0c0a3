"""The one judge of finished text, for `check`, `try`, `eval` and `check_text`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vllm_hangul_bias.automaton.matcher import Matcher
from vllm_hangul_bias.automaton.regions import Grammar
from vllm_hangul_bias.categories.names import ID_LIST
from vllm_hangul_bias.policy.conversation import Conversation, Turn
from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.policy.policy import Policy, Reading
from vllm_hangul_bias.tools.check import drift, language
from vllm_hangul_bias.tools.check.findings import (
    BROKEN,
    Finding,
    find_runs,
    without_cut_character,
)
from vllm_hangul_bias.tools.check.language import wants_non_latin
from vllm_hangul_bias.tools.check.prose import prose, text_rules
from vllm_hangul_bias.tools.check.screen import Screen
from vllm_hangul_bias.tools.check.values import readers_values

__all__ = [
    "BROKEN",
    "Finding",
    "Judge",
    "Report",
    "check_text",
    "prose",
    "wants_non_latin",
    "without_cut_character",
]
# The matcher is shown this before a call's arguments, to stand where a model writes them.
_CALL_MARKER = "<tool_call>"


class Report(NamedTuple):
    """What a judge saw in one text."""

    policy: Policy  # the one that ran, so never `auto`
    findings: list[Finding]  # banned characters, and broken ones with the category BROKEN
    quoted: list[Finding]  # banned characters that passed only because the prompt holds them
    drifted_lines: list[int]  # indices into `text.split("\n")`


class Judge:
    """Holds texts to a policy's bans, and to the language that their conversations want.

    Finite weights and whole-token categories play no part, since text has no tokens or logits.

    >>> answer = "佐藤 씨는 會議 중입니다.\\nHe will call you back."
    >>> report = Judge(parse_policy("auto")).report(answer, (Turn("user", "佐藤 부장 계세요?"),))
    >>> print(report.policy, report.findings[0].text, report.quoted[0].text, report.drifted_lines)
    ko, drift=-6 會議 佐藤 [1]
    """

    def __init__(self, policy: Policy) -> None:
        entries = tuple(entry for entry in policy.entries if not ID_LIST.fullmatch(entry[0]))
        self.policy = replace(policy, entries=entries)
        self._own_scripts = language.own_scripts(self.policy)

    def report(
        self,
        text: str,
        conversation: Conversation,
        *,
        is_tool_call: bool = False,
        is_json: bool = False,
    ) -> Report:
        """Judge the answer to `conversation`. Under `auto`, an empty one raises ValueError.

        is_tool_call: `text` is the arguments of a call.
        is_json: a grammar made `text` JSON. An answer that opens as JSON does needs no flag.
        """
        self.require_prompt(conversation)
        reading = Reading(self.policy)
        if _has_prompt(conversation):
            reading = language.read_conversation(self.policy, conversation)
        # A rendered prompt is one turn, and its end may open a thought.
        rendered = conversation[-1].text if conversation and not is_tool_call else ""
        grammar = Grammar.AFTER_THINKING if is_json else Grammar.NONE
        lead = _CALL_MARKER * is_tool_call
        text = lead + text
        verdicts = Matcher(text_rules(), reading, rendered, grammar).accept_text(text)
        findings, quoted = find_runs(text, verdicts, self.policy.allow, origin=len(lead))
        scripts = self._scripts(conversation, reading.policy)
        lines = _drifted_lines(text, verdicts.modes, conversation, scripts) if scripts else []
        return Report(reading.policy, findings, quoted, lines)

    def reports(
        self, texts: Sequence[str], conversations: Sequence[Conversation]
    ) -> dict[int, Report]:
        """As `report` for each text, by its index, and much quicker. Clean ones may be left out."""
        if self.policy.is_auto or not texts:
            return {i: self.report(text, conversations[i]) for i, text in enumerate(texts) if text}
        unsure, drifted = self._screen(texts)
        reports = {}
        for index, lines in drifted.items():
            # A conversation can only excuse a line: it may want other scripts, or open a thought.
            if conversations[index]:
                unsure.add(index)
            elif self._own_scripts:
                reports[index] = Report(self.policy, [], [], lines)
        return reports | {i: self.report(texts[i], conversations[i]) for i in unsure}

    def require_prompt(self, conversation: Conversation) -> None:
        """Raise ValueError if the policy is `auto` and the conversation is empty."""
        if self.policy.is_auto and not _has_prompt(conversation):
            raise ValueError("auto takes the language from the prompt, and there is none.")

    @cached_property
    def _screen(self) -> Screen:
        return Screen(self.policy)

    def _scripts(self, conversation: Conversation, ran: Policy) -> frozenset[str]:
        """Return the scripts that are no drift: the policy's own, and the conversation's."""
        if not _has_prompt(conversation):
            return self._own_scripts
        if self.policy == language.AUTO:
            return language.scripts_of_auto(ran)
        return self._own_scripts | language.wanted_scripts(conversation)


def _has_prompt(conversation: Conversation) -> bool:
    return any(turn.has_media or turn.text.strip() for turn in conversation)


def _drifted_lines(
    text: str, modes: np.ndarray, conversation: Conversation, scripts: frozenset[str]
) -> list[int]:
    lines = set(drift.drifted_lines(prose(text, modes), scripts))
    line = counted = 0
    for index, value in readers_values(text, modes, conversation):
        line, counted = line + text.count("\n", counted, index), index
        if line not in lines and drift.drifted_lines(prose(value), scripts):
            lines.add(line)
    return sorted(lines)


def check_text(text: str, policy: object = "ko", prompt: str = "") -> list[Finding]:
    """Return the banned and broken characters in `text`, the answer to `prompt`.

    >>> check_text("내일 會議가 있다")
    [Finding(start=3, text='會議', category='han')]
    """
    return Judge(parse_policy(policy)).report(text, (Turn("user", prompt),)).findings

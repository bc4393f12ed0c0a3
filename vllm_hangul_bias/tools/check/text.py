"""The one judge of finished text, for `check`, `try`, `eval` and `check_text`."""

from dataclasses import replace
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

    >>> report = Judge(parse_policy("auto")).report(
    ...     "佐藤 씨는 會議 중입니다.\\nHe will call you back.", (Turn("user", "佐藤 부장 계세요?"),)
    ... )
    >>> print(report.policy, report.findings[0].text, report.quoted[0].text, report.drifted_lines)
    ko, drift=-6 會議 佐藤 [1]
    """

    def __init__(self, policy: Policy) -> None:
        entries = tuple(entry for entry in policy.entries if not ID_LIST.fullmatch(entry[0]))
        self.policy = replace(policy, entries=entries)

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
        has_prompt = any(turn.has_media or turn.text.strip() for turn in conversation)
        if self.policy.is_auto and not has_prompt:
            raise ValueError("auto takes the language from the prompt, and there is none.")
        reading = Reading(self.policy)
        if has_prompt:
            reading = language.read_conversation(self.policy, conversation)
        # A rendered prompt is one turn, and its end may open a thought.
        rendered = conversation[-1].text if conversation and not is_tool_call else ""
        grammar = Grammar.AFTER_THINKING if is_json else Grammar.NONE
        matcher = Matcher(text_rules(), reading, rendered, grammar)
        lead = _CALL_MARKER * is_tool_call
        verdicts = matcher.accept_text(lead + text)
        findings, quoted = (
            [run._replace(start=run.start - len(lead)) for run in runs]
            for runs in find_runs(lead + text, verdicts, self.policy.allow)
        )
        scripts = language.own_scripts(self.policy)
        if self.policy == language.AUTO:
            scripts |= language.scripts_of_auto(reading.policy)
        elif has_prompt:
            scripts |= language.wanted_scripts(conversation)
        lines = (
            _drifted_lines(lead + text, verdicts.modes, conversation, scripts) if scripts else []
        )
        return Report(reading.policy, findings, quoted, lines)


def _drifted_lines(
    text: str, modes: np.ndarray, conversation: Conversation, scripts: frozenset[str]
) -> list[int]:
    lines = set(drift.drifted_lines(prose(text, modes), scripts))
    for index, value in readers_values(text, modes, conversation):
        if drift.drifted_lines(prose(value), scripts):
            lines.add(text.count("\n", 0, index))
    return sorted(lines)


def check_text(text: str, policy: object = "ko", prompt: str = "") -> list[Finding]:
    """Return the banned and broken characters in `text`, the answer to `prompt`.

    >>> check_text("내일 會議가 있다")
    [Finding(start=3, text='會議', category='han')]
    """
    return Judge(parse_policy(policy)).report(text, (Turn("user", prompt),)).findings

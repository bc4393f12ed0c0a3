"""The one judge of finished text, for `check`, `try`, `eval` and `check_text`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vllm_hangul_bias.automaton.matcher import Matcher, TextVerdicts
from vllm_hangul_bias.automaton.regions import Grammar
from vllm_hangul_bias.categories.names import ID_LIST
from vllm_hangul_bias.policy.conversation import Conversation, Turn
from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.policy.policy import Policy, Reading
from vllm_hangul_bias.tools.check import drift, language
from vllm_hangul_bias.tools.check.batch import Batch
from vllm_hangul_bias.tools.check.findings import (
    BROKEN,
    Finding,
    find_runs,
    without_cut_character,
)
from vllm_hangul_bias.tools.check.language import wants_non_latin
from vllm_hangul_bias.tools.check.prose import IS_PROSE, text_rules
from vllm_hangul_bias.tools.check.screen import Screen
from vllm_hangul_bias.tools.check.shortcut import Shortcut
from vllm_hangul_bias.tools.check.values import readers_values
from vllm_hangul_bias_kernels import tables as t

__all__ = [
    "BROKEN",
    "Finding",
    "Judge",
    "Report",
    "check_text",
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
        rendered = conversation[-1].text if conversation and not is_tool_call else ()
        grammar = Grammar.AFTER_THINKING if is_json else Grammar.NONE
        matcher = Matcher(text_rules(), _without_drift(reading), rendered, grammar)
        lead = _CALL_MARKER * is_tool_call
        batch, scripts = Batch([lead + text]), self._scripts(conversation, reading.policy)
        verdicts = matcher.accept_text(batch.joined)
        (report,) = _reports(batch, verdicts, reading.policy, scripts, conversation)
        for runs in (report.findings, report.quoted):
            runs[:] = [run._replace(start=run.start - len(lead)) for run in runs]
        return report

    def reports(
        self, texts: Sequence[str], conversations: Sequence[Conversation]
    ) -> dict[int, Report]:
        """As `report` for each text, by its index, and much quicker. Clean ones may be left out."""
        if self.policy.is_auto:
            return {i: self.report(text, conversations[i]) for i, text in enumerate(texts) if text}
        unsure, drifted = self._screen(texts)
        reports, together = {}, []
        for index in unsure:
            drifted.pop(index, None)
            if conversations[index] or not self._shortcut.takes(texts[index]):
                reports[index] = self.report(texts[index], conversations[index])
            else:
                together.append(index)
        if together:
            batch = Batch([texts[index] for index in together])
            found = _reports(batch, self._shortcut(batch), self.policy, self._own_scripts)
            reports.update(zip(together, found, strict=True))
        for index, lines in drifted.items():
            if conversations[index]:
                reports[index] = self._prose_report(texts[index], conversations[index], lines)
            elif self._own_scripts:
                reports[index] = Report(self.policy, [], [], lines)
        return reports

    def require_prompt(self, conversation: Conversation) -> None:
        """Raise ValueError if the policy is `auto` and the conversation is empty."""
        if self.policy.is_auto and not _has_prompt(conversation):
            raise ValueError("auto takes the language from the prompt, and there is none.")

    def _prose_report(self, text: str, conversation: Conversation, lines: list[int]) -> Report:
        """As `report`, for prose with no suspect character whose `lines` left the own scripts."""
        # A marker in the prompt may open a thought.
        if any(marker in conversation[-1].text for marker in text_rules().markers.kinds):
            return self.report(text, conversation)
        scripts = self._scripts(conversation, self.policy)
        if scripts != self._own_scripts:
            lines = drift.drifted_lines(Batch([text]), scripts).get(0, [])
        return Report(self.policy, [], [], lines if scripts else [])

    @cached_property
    def _screen(self) -> Screen:
        return Screen(_without_drift(Reading(self.policy)).policy)

    @cached_property
    def _shortcut(self) -> Shortcut:
        return Shortcut(Matcher(text_rules(), _without_drift(Reading(self.policy))))

    def _scripts(self, conversation: Conversation, ran: Policy) -> frozenset[str]:
        """Return the scripts that are no drift: the policy's own, and the conversation's."""
        if not _has_prompt(conversation):
            return self._own_scripts
        if self.policy == language.AUTO:
            return language.scripts_of_auto(ran)
        return self._own_scripts | language.wanted_scripts(conversation)


def _without_drift(reading: Reading) -> Reading:
    """Here drift is judged by whole lines, so `drift=ban` must not ban a first letter."""
    if not reading.policy.drift:
        return reading
    return reading._replace(policy=replace(reading.policy, own_drift=0.0), latin_names=())


def _has_prompt(conversation: Conversation) -> bool:
    return any(turn.has_media or turn.text.strip() for turn in conversation)


def _reports(
    batch: Batch,
    verdicts: TextVerdicts,
    ran: Policy,
    scripts: frozenset[str],
    conversation: Conversation = (),
) -> list[Report]:
    """Return a report for each text. With no `scripts`, no language is wanted and none drifts."""
    # The line break after each text is the batch's own.
    verdicts.penalties[batch.ends], verdicts.modes[batch.ends] = 0, t.ANSWER
    reports = [Report(ran, [], [], []) for _ in range(len(batch.starts))]
    for is_quoted, runs in enumerate(find_runs(batch.joined, verdicts, ran.allow)):
        for index, characters, category in runs:
            text, start = batch.locate(index)
            listed = reports[text].quoted if is_quoted else reports[text].findings
            listed.append(Finding(start, characters, category))
    if scripts:
        for text, line in sorted(_drifted_lines(batch, verdicts.modes, scripts, conversation)):
            reports[text].drifted_lines.append(line)
    return reports


def _drifted_lines(
    batch: Batch, modes: np.ndarray, scripts: frozenset[str], conversation: Conversation
) -> set[tuple[int, int]]:
    """Return each text's index with each line in which its prose or a value has drifted."""
    in_prose = drift.drifted_lines(batch, scripts, IS_PROSE.take(modes))
    found = {(text, line) for text, lines in in_prose.items() for line in lines}
    if values := list(readers_values(batch.joined, modes, conversation)):
        (breaks,) = (batch.points == ord("\n")).nonzero()
        for nth in drift.drifted_lines(Batch([value for _, value in values]), scripts):
            index = values[nth][0]
            text, offset = batch.locate(index)
            first, last = breaks.searchsorted((index - offset, index)).tolist()
            found.add((text, last - first))
    return found


def check_text(text: str, policy: object = "ko", prompt: str = "") -> list[Finding]:
    """Return the banned and broken characters in `text`, the answer to `prompt`.

    >>> check_text("내일 會議가 있다")
    [Finding(start=3, text='會議', category='han')]
    """
    return Judge(parse_policy(policy)).report(text, (Turn("user", prompt),)).findings

"""The one judge of finished text, for `check`, `try`, `eval` and `check_text`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from vllm_hangul_bias.automaton.matcher import Matcher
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


class _Read(NamedTuple):
    """A report that still lacks its drift, and what is needed to find that."""

    report: Report
    scripts: frozenset[str]  # those that are no drift; none if no language is wanted
    prose: str
    values: list[tuple[int, str]]  # each with the line of the text in which it stands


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
        self._has_exceptions = bool(policy.allow or policy.gloss)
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
        return _with_drift({0: self._read(text, conversation, is_tool_call, is_json)})[0]

    def reports(
        self, texts: Sequence[str], conversations: Sequence[Conversation]
    ) -> dict[int, Report]:
        """As `report` for each text, by its index, and much quicker. Clean ones may be left out."""
        if self.policy.is_auto or not texts:
            given = [index for index, text in enumerate(texts) if text]
            return _with_drift({i: self._read(texts[i], conversations[i]) for i in given})
        to_read, suspect, drifted = self._screen(texts)
        reports = {}
        for index in (suspect | drifted.keys()) - to_read:
            # A conversation may exempt a character, want other scripts, or open a thought.
            if conversations[index] or (index in suspect and self._has_exceptions):
                to_read.add(index)
            else:
                findings = self._screen.findings(texts[index]) if index in suspect else []
                lines = drifted.get(index, []) if self._own_scripts else []
                reports[index] = Report(self.policy, findings, [], lines)
        return reports | _with_drift({i: self._read(texts[i], conversations[i]) for i in to_read})

    def require_prompt(self, conversation: Conversation) -> None:
        """Raise ValueError if the policy is `auto` and the conversation is empty."""
        if self.policy.is_auto and not _has_prompt(conversation):
            raise ValueError("auto takes the language from the prompt, and there is none.")

    @cached_property
    def _screen(self) -> Screen:
        return Screen(self.policy)

    def _read(
        self,
        text: str,
        conversation: Conversation,
        is_tool_call: bool = False,
        is_json: bool = False,
    ) -> _Read:
        self.require_prompt(conversation)
        reading = Reading(self.policy)
        if _has_prompt(conversation):
            reading = language.read_conversation(self.policy, conversation)
        ran = reading.policy
        if ran.drift:
            # Here drift is judged by whole lines, and never as a banned first letter.
            reading = reading._replace(policy=replace(ran, own_drift=0.0), latin_names=())
        # A rendered prompt is one turn, and its end may open a thought.
        rendered = conversation[-1].text if conversation and not is_tool_call else ()
        grammar = Grammar.AFTER_THINKING if is_json else Grammar.NONE
        lead = _CALL_MARKER * is_tool_call
        text = lead + text
        verdicts = Matcher(text_rules(), reading, rendered, grammar).accept_text(text)
        findings, quoted = find_runs(text, verdicts, ran.allow, origin=len(lead))
        values, line, counted = [], 0, 0
        for index, value in readers_values(text, verdicts.modes, conversation):
            line, counted = line + text.count("\n", counted, index), index
            values.append((line, value))
        scripts = self._scripts(conversation, ran)
        return _Read(
            Report(ran, findings, quoted, []), scripts, prose(text, verdicts.modes), values
        )

    def _scripts(self, conversation: Conversation, ran: Policy) -> frozenset[str]:
        """Return the scripts that are no drift: the policy's own, and the conversation's."""
        if not _has_prompt(conversation):
            return self._own_scripts
        if self.policy == language.AUTO:
            return language.scripts_of_auto(ran)
        return self._own_scripts | language.wanted_scripts(conversation)


def _has_prompt(conversation: Conversation) -> bool:
    return any(turn.has_media or turn.text.strip() for turn in conversation)


def _with_drift(reads: dict[int, _Read]) -> dict[int, Report]:
    """Fill in each report's drifted lines. All texts that want the same scripts are one batch."""
    for scripts in {read.scripts for read in reads.values() if read.scripts}:
        alike = [read for read in reads.values() if read.scripts == scripts]
        # The values follow the prose, one to a line.
        texts = ["\n".join([read.prose, *(value for _, value in read.values)]) for read in alike]
        for index, lines in drift.drifted_lines(Batch(texts), scripts).items():
            read = alike[index]
            origins = [*range(read.prose.count("\n") + 1), *(line for line, _ in read.values)]
            read.report.drifted_lines.extend(sorted({origins[line] for line in lines}))
    return {index: read.report for index, read in reads.items()}


def check_text(text: str, policy: object = "ko", prompt: str = "") -> list[Finding]:
    """Return the banned and broken characters in `text`, the answer to `prompt`.

    >>> check_text("내일 會議가 있다")
    [Finding(start=3, text='會議', category='han')]
    """
    return Judge(parse_policy(policy)).report(text, (Turn("user", prompt),)).findings

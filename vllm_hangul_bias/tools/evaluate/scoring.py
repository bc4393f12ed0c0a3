"""Judge one answer on its own. Every policy's answers are held to the same rules."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from vllm_hangul_bias.categories import characters
from vllm_hangul_bias.policy.conversation import Conversation, Turn
from vllm_hangul_bias.policy.latin_names import find_latin_names
from vllm_hangul_bias.policy.letters import unescape
from vllm_hangul_bias.policy.policy import Policy
from vllm_hangul_bias.policy.reading import read_prompt
from vllm_hangul_bias.tools.check.text import BROKEN, Finding, Judge, Report, without_cut_character
from vllm_hangul_bias.tools.evaluate.apis import format_of, prefill_of
from vllm_hangul_bias.tools.evaluate.loops import ends_in_loop
from vllm_hangul_bias.tools.evaluate.markers import calls_in_text, without_thought
from vllm_hangul_bias.tools.evaluate.replies import Reply
from vllm_hangul_bias.tools.readers.requests import Request

FAULTS = ("stray", "broken", "drift", "empty", "looping")
# The model sees these beside the messages, so an answer may copy from them.
_MATERIAL = ("tools", "documents", "response_format", "structured_outputs")
_KOREAN = Policy("ko")
_LATIN_WORD = re.compile("[a-zà-öø-ɏ][a-zà-öø-ɏ0-9]*")
_JSON_FENCE = re.compile(r"^```\w*|```$")
# One Japanese answer may have katakana where another has none.
_FAMILIES = {"hiragana": "han", "katakana": "han", "bopomofo": "han"}


class Part(NamedTuple):
    """An answer's text, or the arguments of one of its tool calls."""

    tool: str | None
    text: str
    report: Report


@dataclass(frozen=True)
class Score:
    parts: list[Part]
    outcomes: dict[str, bool]  # FAULTS, and `cut_off`
    foreign_names: frozenset[str]  # what it copies from the prompt in another script
    latin_names: frozenset[str]
    letters: Counter[str]  # by script, without those that are stray or quoted
    forms: Counter[str]  # what a program relies on: each call, and each piece of valid JSON

    @property
    def is_faulty(self) -> bool:
        return any(self.outcomes[fault] for fault in FAULTS)

    @property
    def text(self) -> str:
        return _joined(self.parts)


def score(judge: Judge, request: Request, reply: Reply, *, opens_thoughts: bool = False) -> Score:
    """`opens_thoughts`: the template opens a thought, which a cut-off answer may still be in."""
    parts = judged_parts(judge, request, reply, opens_thoughts=opens_thoughts)
    findings = [finding for part in parts for finding in part.report.findings]
    quoted = [finding.text for part in parts for finding in part.report.quoted]
    text = _joined(parts)
    outcomes = {
        "stray": any(finding.category != BROKEN for finding in findings),
        "broken": any(finding.category == BROKEN for finding in findings),
        "drift": any(part.report.drifted_lines for part in parts),
        "empty": not (text.strip() or reply.tool_calls),
        "cut_off": reply.is_cut_off,
        "looping": ends_in_loop(text),
    }
    prompt = unescape("\n".join(turn.text for turn in _conversation(request)))
    words = set(_LATIN_WORD.findall(text.lower()))
    # A small word, as in `overfitting을`, is a term that an answer may rightly translate.
    names = (name for name in find_latin_names(request.conversation) if not name.islower())
    copied = [*quoted, *_runs_of_names(text, request.conversation)]
    excluded = "".join([*quoted, *(finding.text for finding in findings)])
    return Score(
        parts,
        outcomes,
        frozenset(run for run in copied if run in prompt and any(map(str.isalpha, run))),
        frozenset(name for name in names if name in prompt and name.lower() in words),
        letters_of(text) - letters_of(excluded),
        Counter(_forms(prefill_of(request) + parts[0].text, reply)),
    )


def judged_parts(
    judge: Judge, request: Request, reply: Reply, *, opens_thoughts: bool = False
) -> list[Part]:
    """Return the answer's text without its thought, and then each of its calls."""
    conversation, prefill = _conversation(request), prefill_of(request)
    text = without_thought(reply.answer, is_thinking=opens_thoughts and reply.is_cut_off)
    text = without_cut_character(text, is_cut_off=reply.is_cut_off)
    report = judge.report(prefill + text, conversation, is_json=format_of(request) is not None)
    return [
        Part(None, text, _after(prefill, text, report)),
        *(
            Part(name, arguments, judge.report(arguments, conversation, is_tool_call=True))
            for name, arguments in reply.tool_calls
        ),
    ]


def _conversation(request: Request) -> Conversation:
    material = [request.body[key] for key in _MATERIAL if request.body.get(key)]
    if not material:
        return request.conversation
    return (
        Turn("tool", json.dumps(material, ensure_ascii=False, default=str)),
        *request.conversation,
    )


def _after(prefill: str, text: str, report: Report) -> Report:
    """Leave out what was found in the prefill, which the model did not write."""

    def moved(runs: list[Finding]) -> list[Finding]:
        return [
            Finding(max(start, 0), run.text[max(-start, 0) :], run.category)
            for run in runs
            if (start := run.start - len(prefill)) + len(run.text) > 0
        ]

    lines = (line - prefill.count("\n") for line in report.drifted_lines)
    return report._replace(
        findings=moved(report.findings),
        quoted=moved(report.quoted),
        drifted_lines=[line for line in lines if line >= 0 and text],
    )


def _runs_of_names(text: str, conversation: Conversation) -> list[str]:
    """Return what spells the prompt's foreign names, even where their script is wanted anyway."""
    letters = read_prompt(_KOREAN, conversation).names
    return re.findall(f"[{re.escape(letters)}]{{2,}}", text) if letters else []


def _joined(parts: list[Part]) -> str:
    return unescape("\n".join(part.text for part in parts if part.text))


def letters_of(text: str) -> Counter[str]:
    """Count the letters of each script."""
    counts: Counter[str] = Counter()
    for character, count in Counter(text).items():
        script = characters.category_of(character)
        if script in characters.SCRIPTS:
            counts[_FAMILIES.get(script, script)] += count
    return counts


def _forms(text: str, reply: Reply) -> Iterator[str]:
    # A call that is merely repeated, as in a loop, counts once.
    calls = [(f"call to {name}", _is_json(arguments)) for name, arguments in {*reply.tool_calls}]
    calls += [("tool call", _holds_json(call)) for call in set(map(str.strip, calls_in_text(text)))]
    for form, is_json in calls:
        yield form
        if is_json:
            yield f"JSON in a {form}"
    if calls and all(is_json for _, is_json in calls):
        yield "JSON in every call"
    if _is_json(_JSON_FENCE.sub("", text.strip())):
        yield "JSON"


def _holds_json(call: str) -> bool:
    """A call in an answer's text may have a name before its JSON, and a marker after it."""
    try:
        json.JSONDecoder().raw_decode(call, call.index("{"))
    except (ValueError, RecursionError):
        return False
    return True


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False

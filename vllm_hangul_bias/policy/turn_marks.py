"""Split a rendered prompt into its turns, by marks that the model's chat template shows us."""

import calendar
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import regex

from vllm_hangul_bias.policy.conversation import Conversation, Role, Turn
from vllm_hangul_bias.tokenizer.vocabulary import Vocabulary

Message = dict[str, Any]
# Returns the prompt for some messages, or "" if the template refuses them.
Render = Callable[..., str]

# The texts of the probes. No template has such words, and none changes them.
_SYSTEM, _FIRST, _ANSWER, _LAST, _RESULT, _CALL, _EXTRA = (f"zqprobe{c}" for c in "abcdefg")
_CALL_ID = "zqprobeid"
_PROBE_TEXT = re.compile("zqprobe(?:id|[a-g])")

_TAG = r"<[^<>\s]{1,64}>|\[[^\[\]\s]{1,64}\]"
# Unlike `re`, `regex` lets other threads run while it searches a long prompt.
_TAGS = regex.compile(_TAG)
_ATOMS = re.compile(rf"{_TAG}|\w+|.", re.S)
_THOUGHT = re.compile(r"<.*(?:think|thought|reason)|\[.*THINK")
_MEDIA = re.compile(r"image|img|audio|video|vision|media|speech", re.I)
_DATE = re.compile("|".join([r"\d+", *calendar.month_name[1:], *calendar.month_abbr[1:]]))
# A template's own words stand within this many lines of the system turn's start.
_OWN_LINES = 128

_FUNCTION = {"name": _EXTRA, "description": _EXTRA}
_EXTRAS: dict[str, list[Message]] = {
    "tools": [
        {
            "type": "function",
            "function": _FUNCTION | {"parameters": {"type": "object", "properties": {}}},
        }
    ],
    "documents": [{"doc_id": _EXTRA, "title": _EXTRA, "text": _EXTRA}],
}


class SplitPrompt(NamedTuple):
    conversation: Conversation
    # The offset at which the assistant's unfinished turn starts, just after its role's mark. It is
    # the prompt's length if there is no such turn. A thought that the template opens lies after it.
    prefill_start: int


class _Block(NamedTuple):
    """The template's words before and after tool definitions or documents."""

    lead: str
    tail: re.Pattern[str] | None  # None if the block runs to the turn's end


class TurnMarks:
    """The marks of one chat template. With no `render`, every prompt is one user turn."""

    def __init__(self, render: Render | None = None, controls: Iterable[str] = ()) -> None:
        self._controls = frozenset(controls)
        self._roles: dict[str, Role] = {}
        self._closer = ""
        self._blocks: list[_Block] = []
        self._own_lines: set[str] = set()
        if render:
            self._learn_marks(render)
        marks = sorted(self._roles, key=len, reverse=True)
        self._marks = re.compile("|".join(map(re.escape, marks)) or "(?!)")
        if render and self._roles:
            self._learn_own_words(render)

    def split(self, prompt: str) -> SplitPrompt:
        """Split a prompt in which control tokens stand as their names."""
        pieces = self._pieces(prompt)
        prefill_start = len(prompt)
        role, text = pieces[-1]
        if role == "assistant" and not (self._closer and text.rstrip().endswith(self._closer)):
            prefill_start -= len(text)
            pieces.pop()
        turns = [turn for role, text in pieces for turn in self._turns(role, text)]
        return SplitPrompt(tuple(t for t in turns if t.text or t.has_media), prefill_start)

    def _pieces(self, prompt: str) -> list[tuple[Role, str]]:
        pieces: list[tuple[Role, str]] = []
        role: Role = "system"
        start = 0
        for mark in self._marks.finditer(prompt):
            pieces.append((role, prompt[start : mark.start()]))
            role, start = self._roles[mark[0]], mark.end()
        return [*pieces, (role if pieces else "user", prompt[start:])]

    def _turns(self, role: Role, text: str) -> list[Turn]:
        turns = []
        for lead, tail in self._blocks:
            start = text.find(lead)
            end = tail.search(text, start + len(lead)) if tail and start >= 0 else None
            if start >= 0 and (end or not tail):
                stop = end.end() if end else len(text)
                # Like a tool's result, this is source, and says nothing of the user's language.
                turns.append(self._turn("tool", text[start:stop]))
                text = f"{text[:start]}\n{text[stop:]}"
        return [*turns, self._turn(role, text)]

    def _turn(self, role: Role, text: str) -> Turn:
        tags: set[str] = set()

        def drop_control(tag: regex.Match[str]) -> str:
            tags.add(tag[0])
            return "\n" if tag[0] in self._controls else tag[0]

        text = _TAGS.sub(drop_control, text).strip().removesuffix(self._closer)
        if role == "system":
            lines = text.split("\n", _OWN_LINES)
            text = "\n".join(line for line in lines if _undated(line) not in self._own_lines)
        has_media = role != "assistant" and any(map(_MEDIA.search, tags & self._controls))
        return Turn(role, text.strip(), has_media)

    def _learn_marks(self, render: Render) -> None:
        chat = render(_messages(user=_FIRST, assistant=_ANSWER) + _messages(user=_LAST))
        if not all(text in chat for text in (_FIRST, _ANSWER, _LAST)):
            return
        head, to_answer, to_user, to_generation = _PROBE_TEXT.split(chat)[:4]
        alone = render(_messages(user=_FIRST), add_generation_prompt=False)
        closer = alone.partition(_FIRST)[2]
        user = _opener(_common(head, to_user, from_end=True), closer)
        assistant = _opener(_common(to_answer, to_generation), closer)
        assistant = "".join(takewhile(lambda a: not _THOUGHT.match(a), _ATOMS.findall(assistant)))
        if not user.strip() or not assistant.strip():
            return
        self._roles = {user: "user", assistant: "assistant"}
        self._closer = to_user.removesuffix(user).strip()

        opening = _messages(user=_FIRST, assistant=_ANSWER)
        late = render(opening + _messages(system=_SYSTEM, user=_LAST))
        self._add_mark("system", _between(late, _ANSWER, _SYSTEM))

        call = {"name": _CALL, "arguments": {_CALL: _CALL}}
        calls = [{"id": _CALL_ID, "type": "function", "function": call}]
        result = {"role": "tool", "content": _RESULT, "tool_call_id": _CALL_ID, "name": _CALL}
        asking = {"role": "assistant", "content": "", "tool_calls": calls}
        used = render([*_messages(user=_FIRST), asking, result])
        if _RESULT in used:
            gaps = _PROBE_TEXT.split(used[used.index(_FIRST) : used.index(_RESULT)])
            gap = next((g for g in gaps[2:] if self._closer in g), gaps[-1])
            tagged = _TAGS.search(gap)
            self._add_mark("tool", re.split('[{"]', gap[tagged.start() :])[0] if tagged else "")
            # Mistral's answer follows the end of a result, with no mark of its own.
            ending = used.rpartition(_RESULT)[2]
            if assistant not in ending and (tags := _TAGS.findall(ending)):
                self._roles.setdefault(tags[-1], "assistant")

    def _add_mark(self, role: Role, gap: str) -> None:
        """Take what follows the end of the assistant's turn in `gap` as the mark of `role`."""
        mark = (gap.rpartition(self._closer)[2] if self._closer else gap).lstrip()
        if mark.strip() and not any(known.startswith(mark) for known in self._roles):
            self._roles[mark] = role

    def _learn_own_words(self, render: Render) -> None:
        opening = _messages(system=_SYSTEM, user=_FIRST)
        if not render(opening):
            opening = _messages(user=_FIRST)
        plain = self._own_parts(render(opening))
        parts = [*plain, *self._own_parts(render(_messages(user=_FIRST)))]
        for name, value in _EXTRAS.items():
            extended = self._own_parts(render(opening, **{name: value}))
            for (part, is_last), (plain_part, _) in zip(extended, plain, strict=False):
                if _EXTRA in part:
                    self._learn_block(part.removeprefix(_common(part, plain_part)), is_last)
            parts += extended
        lines = [self._turn("system", part).text for part, _ in parts if _EXTRA not in part]
        self._own_lines = set(map(_undated, "\n".join(lines).split("\n"))) - {""}

    def _own_parts(self, probe: str) -> list[tuple[str, bool]]:
        """Return the texts between marks and messages, and whether each ends its turn."""
        turns = [re.split(f"{_SYSTEM}|{_FIRST}", text) for _, text in self._pieces(probe)]
        return [(part, n == len(parts)) for parts in turns for n, part in enumerate(parts, 1)]

    def _learn_block(self, block: str, is_last: bool) -> None:
        lead = re.split(f"[{{]|{_EXTRA}", block)[0].strip()
        after = block.rpartition(_EXTRA)[2]
        # Where no words follow the definitions, their end is a brace with no further one after it.
        words = after.rpartition("}")[2].strip()
        tail = re.escape(words or after[after.rfind("}") - 1 :]) + r"(?!\{)"
        if lead:
            self._blocks.append(_Block(lead, None if is_last else re.compile(tail)))


def learn_turn_marks(
    tokenizer: Any, vocabulary: Vocabulary, chat_template: str | None = None
) -> TurnMarks:
    """Render a few probe conversations to find the marks. Do it once, and keep the result.

    `tokenizer` has transformers' `apply_chat_template`, or else no marks. `chat_template`
    replaces the tokenizer's own.
    """

    def render(messages: Sequence[Message], **options: Any) -> str:
        options = {"add_generation_prompt": True, "return_dict": False} | options
        if chat_template:
            options["chat_template"] = chat_template
        try:
            ids = tokenizer.apply_chat_template(messages, tokenize=True, **options)
        except Exception:
            # A template is a program, and may raise anything on a role or an option that it lacks.
            return ""
        return b"".join(vocabulary.tokens[i] for i in ids).decode(errors="replace")

    names = (vocabulary.tokens[i].decode(errors="replace") for i in vocabulary.control_ids)
    return TurnMarks(render, names)


def _messages(**texts: str) -> list[Message]:
    return [{"role": role, "content": text} for role, text in texts.items()]


def _between(text: str, first: str, second: str) -> str:
    """Return what stands between two probes' texts, or "" unless they are neighbours."""
    gap, found, _ = text.partition(first)[2].partition(second)
    return gap if found and not _PROBE_TEXT.search(gap) else ""


def _common(first: str, second: str, *, from_end: bool = False) -> str:
    """Return the whole tags, words and signs with which both texts start, or end."""
    step = -1 if from_end else 1
    pairs = zip(_ATOMS.findall(first)[::step], _ATOMS.findall(second)[::step], strict=False)
    return "".join([atom for atom, _ in takewhile(lambda p: p[0] == p[1], pairs)][::step])


def _opener(gap: str, closer: str) -> str:
    """Drop the end of the turn before, unless it is the only mark, as Mistral's `[/INST]` is."""
    mark = gap.removeprefix(closer).lstrip() or gap.lstrip()
    # A blank before a word is part of that word's token, and the generation prompt may lack it.
    return mark.rstrip(" ")


def _undated(line: str) -> str:
    return _DATE.sub("", line[:2_000]).strip()

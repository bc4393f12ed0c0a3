"""Turn `auto` into an ordinary policy, from what a conversation is written in and asks for."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from vllm_hangul_bias.categories import characters
from vllm_hangul_bias.policy import letters, wording
from vllm_hangul_bias.policy.conversation import Conversation, Turn
from vllm_hangul_bias.policy.language_names import LANGUAGE_OF_SCRIPT, LATIN, Use, find_mentions
from vllm_hangul_bias.policy.policy import Policy
from vllm_hangul_bias.policy.presets import PRESETS

# Every language preset allows these.
_GUESTS = {LATIN, "greek"}
_IS_FOREIGN_TO_KOREAN = letters.IS_LETTER & ~letters.kind_mask(("hangul", *_GUESTS))
_FENCE = re.compile("```")
# Ideographs alone may be Japanese, as in 東京観光, but a longer Japanese text has kana.
_MOST_KANJI_ALONE = 8
_LONGEST_OPENING = 300
# How much of each end of a turn is searched for requests. A system prompt has rules throughout.
_CUE_LENGTHS = {"system": 4_000, "user": 600, "tool": 600}


def resolve_auto(policy: Policy, conversation: Conversation) -> Policy:
    """Return `policy` with the presets that the conversation wants in place of `auto`."""
    turns = [_Message(turn) for turn in conversation if turn.role != "assistant"]
    wanted = None if any(turn.has_media for turn in conversation) else _wanted_languages(turns)
    if wanted is None:
        return replace(policy, preset="utf8", own_drift=None)
    presets = (wanted & PRESETS.keys()).union(policy.presets) - {"auto"}
    scripts = wanted - PRESETS.keys() - _GUESTS - ({"han"} if "zh" in presets else set())
    drift = policy.drift if policy.drift and _wants_drift(turns) else 0.0
    return replace(
        policy,
        preset=", ".join(sorted(presets)) or "en",
        entries=tuple(sorted((dict.fromkeys(scripts, 0.0) | dict(policy.entries)).items())),
        own_drift=drift if drift or "ko-prefer" in presets else None,
    )


class _Message:
    """What one turn shows. Each fact is worked out only if it is needed."""

    def __init__(self, turn: Turn) -> None:
        self.role, self.text = turn.role, turn.text
        parts = _FENCE.split(turn.text)
        self.prose, self.fenced = "\n".join(parts[::2]), "\n".join(parts[1::2])
        self.cues = letters.ends_of(self.prose, _CUE_LENGTHS[turn.role]).lower()
        self.mentions = set() if turn.role == "tool" else find_mentions(turn.text)
        self.asked = {language for language, use in self.mentions if use is Use.ASKS}
        if self.asked and (LATIN, Use.LISTS) in self.mentions:
            self.asked.add(LATIN)

    def says(self, pattern: re.Pattern[str]) -> bool:
        return pattern.search(self.cues) is not None

    @cached_property
    def counts(self) -> dict[str, int]:
        """The letters of each script outside fences."""
        return _count(self.prose)

    @cached_property
    def languages(self) -> set[str]:
        """The languages of all text outside fences, be it instruction or source."""
        return _languages(self.counts, self.prose)

    @cached_property
    def passages(self) -> set[str]:
        """The languages of the sentences outside fences that are not Korean."""
        found = {LATIN} if LATIN in self.counts and self.says(wording.LATIN_PHRASE) else set()
        if self.languages <= {"ko", *_GUESTS}:
            return found
        kinds = letters.kinds_of(characters.code_points(self.prose))
        sentences = kinds[letters.find_runs(kinds, _IS_FOREIGN_TO_KOREAN).passages]
        return found | _languages(letters.count_scripts(sentences), self.prose)

    @cached_property
    def written_in(self) -> set[str]:
        """The languages of the turn's instructions."""
        if self.role == "system":
            return self._system_languages()
        if "ko" not in self.languages or self.languages <= {"ko", *_GUESTS}:
            return self.languages
        return self.languages if self._may_instruct_in_another_script() else {"ko"}

    @property
    def is_instructed_in_latin(self) -> bool:
        """Whether the turn's instruction is in Latin letters, or may be."""
        latin = self.counts.get(LATIN, 0)
        if not latin:
            return self.written_in <= _GUESTS
        if self.written_in <= _GUESTS or self.says(wording.ENGLISH_REQUEST):
            return not self._frames_english_in_korean()
        if self.says(wording.KOREAN_POINTER) or self.says(wording.FOREIGN_POINTER):
            return False
        if LATIN not in self.passages:
            # A few terms, as in `Python list 정렬`, unless they lead in a text: `Resume: …`.
            return wording.LATIN_LEAD.match(self.cues) is not None and latin > 12
        is_request = self.says(wording.KOREAN_REQUEST) or self.says(wording.FOREIGN_REQUEST)
        if wording.LATIN_LEAD.match(self.cues):
            return True
        return not is_request and latin > sum(self.counts.values()) * 0.6

    @property
    def has_instruction(self) -> bool:
        """False for a bare `ok`, and for an error message that is pasted with no comment."""
        if self.counts.keys() != {LATIN}:
            return bool(self.counts)
        if wording.PROGRAM_ERROR.match(self.cues):
            comment = self.cues.strip().rpartition("\n")[2]
            return "?" in comment or wording.ENGLISH_REQUEST.search(comment) is not None
        return not wording.ACKNOWLEDGES.match(self.cues)

    @property
    def leaves_language_to_user(self) -> bool:
        return self.says(wording.MIRRORS) and not self.says(wording.UNCONDITIONAL)

    @property
    def works_in_a_passage(self) -> bool:
        """Whether the turn asks to answer, correct or continue a text."""
        return (
            self.says(wording.WORKS_IN_PROSE)
            or self.says(wording.WORKS_IN_PASSAGE)
            or (self.says(wording.ANSWERS) and not (self.asked or self.says(wording.CITES_SOURCE)))
        )

    def _frames_english_in_korean(self) -> bool:
        """Whether a Korean request such as `요약해줘` opens or closes the turn."""
        if self.says(wording.KOREAN_CLOSING) and not self.says(wording.ENGLISH_POINTER):
            return True
        lines = self.cues.strip().split("\n")
        return not wording.ENGLISH_REQUEST.match(lines[0]) and any(
            wording.KOREAN_POINTER.search(edge) and not wording.ENGLISH_REQUEST.search(edge)
            for edge in (lines[0].partition(":")[0], lines[-1])
        )

    def _may_instruct_in_another_script(self) -> bool:
        if self.says(wording.FOREIGN_POINTER):
            return True
        if self.says(wording.KOREAN_POINTER) or wording.KOREAN_OPENING.match(self.cues):
            return False
        if self.says(wording.FOREIGN_REQUEST):
            return True
        if self.says(wording.KOREAN_REQUEST):
            return False
        foreign = sum(n for script, n in self.counts.items() if script not in ("hangul", *_GUESTS))
        return bool(self.passages - _GUESTS) or foreign > self.counts["hangul"]

    def _system_languages(self) -> set[str]:
        """Instructions open a system prompt or read as commands. The rest is documents."""
        lines = [line for line in self.cues.split("\n") if line.strip()]
        found = {"ko"} if self.says(wording.KOREAN_COMMAND) else set()
        # A heading such as `# Role` does not show the language yet.
        opening = next((line for line in lines if len(line) > 12), "".join(lines[:1]))
        for line in (opening, *filter(wording.FOREIGN_COMMAND.search, lines)):
            instruction = _Message(Turn("user", line[:_LONGEST_OPENING]))
            # An English line may hold a foreign name, or lead in a document.
            is_english = LATIN in instruction.passages and "ko" not in instruction.languages
            is_english = is_english and wording.LATIN_LEAD.match(line) is not None
            found |= {LATIN} if is_english else instruction.written_in
        return found


def _wanted_languages(turns: Sequence[_Message]) -> set[str] | None:
    """Return the languages that the answer may need, or None if it may need any."""
    wanted: set[str] = set()
    for index, turn in enumerate(turns):
        if turn.role == "tool":
            continue
        if turn.role == "user" and turn.says(wording.ANY_LANGUAGE):
            return None
        wanted |= turn.written_in | {mention.language for mention in turn.mentions}
        if turn.role == "user" and turn.languages - wanted and turn.says(wording.STUDIES_WORD):
            wanted |= turn.languages
        if turn.role == "user":
            wanted |= _passages_worked_in(turns, index)
    has_words = any(turn.counts for turn in turns if turn.role == "user")
    return wanted if has_words or wanted - _GUESTS else None


def _passages_worked_in(turns: Sequence[_Message], index: int) -> set[str]:
    """Return the languages of the text that a user's turn wants answered, corrected or quoted."""
    turn = turns[index]
    # The text is in the turn itself, or else was pasted or fetched shortly before or after it.
    has_own = turn.passages or turn.fenced or turn.languages - {"ko", *_GUESTS}
    holders = [turn] if has_own else turns[max(index - 3, 0) : index + 3]
    holders = [other for other in holders if other.fenced or other.languages - {"ko"}]
    if not holders or not (turn.works_in_a_passage or turn.says(wording.WANTS_ORIGINAL)):
        return set()
    is_pointed_at = turn.says(wording.WORKS_IN_PROSE) or turn.says(wording.WANTS_ORIGINAL)
    found: set[str] = set()
    for holder in holders:
        if holder is turn:
            found |= turn.passages | (turn.languages - _GUESTS)
        elif holder.role == "user" or (is_pointed_at and holder.role == "tool"):
            found |= holder.passages
        elif is_pointed_at:
            found |= holder.passages - _GUESTS
        if holder.fenced and is_pointed_at:
            found |= _languages(_count(holder.fenced), holder.fenced)
        elif holder.fenced and LATIN not in (counts := _count(holder.fenced)):
            # With no Latin letter, a fenced block is not code.
            found |= _languages(counts, holder.fenced)
    return found


def _wants_drift(turns: Sequence[_Message]) -> bool:
    """Whether the answer should surely not be in Latin letters."""
    systems = [turn for turn in turns if turn.role == "system"]
    if any(LATIN in turn.asked for turn in systems):
        return False
    is_instructed = any(
        turn.asked and not (turn.leaves_language_to_user or turn.says(wording.HAS_EXCEPTION))
        for turn in systems
    )
    is_in_doubt = any(
        not turn.asked and _casts_doubt(turn) and not turn.leaves_language_to_user
        for turn in systems
    )
    users = [(i, t) for i, t in enumerate(turns) if t.role == "user" and t.has_instruction]
    for index, turn in users:
        if turn.asked:
            is_in_doubt = LATIN in turn.asked
            is_instructed = is_instructed or index == users[-1][0] or turn.says(wording.STANDING)
        elif _casts_doubt(turn) or LATIN in _passages_worked_in(turns, index):
            # What is asked for once, such as an English letter, is what follow-ups revise.
            is_in_doubt = True
    if is_in_doubt or is_instructed:
        return not is_in_doubt
    if users:
        return not users[-1][1].is_instructed_in_latin
    return any(turn.written_in - _GUESTS and not turn.leaves_language_to_user for turn in systems)


def _casts_doubt(turn: _Message) -> bool:
    """Whether a turn that asks for no language may still want an answer in Latin letters."""
    if turn.says(wording.TRANSLATES) or turn.says(wording.BARE_OUTPUT):
        return True
    return any(
        use in ((Use.UNCLEAR, Use.LISTS) if language == LATIN else (Use.REFUSES,))
        for language, use in turn.mentions
    )


def _count(text: str) -> dict[str, int]:
    return letters.count_scripts(letters.kinds_of(characters.code_points(text)))


def _languages(counts: Mapping[str, int], text: str) -> set[str]:
    """Return the languages that letters of these scripts stand for. `text` holds the letters."""
    found = {LANGUAGE_OF_SCRIPT.get(script, script) for script in counts if script != "han"}
    if "han" not in counts:
        return found
    ideographs = re.sub("[^\u3400-\u9fff]+", "", letters.ends_of(text))
    is_kanji = len(ideographs.encode("cp932", "ignore")) == 2 * len(ideographs)
    if "ja" not in found or not is_kanji:
        found.add("zh")
    if is_kanji and counts["han"] <= _MOST_KANJI_ALONE:
        found.add("ja")
    return found

"""Tell the instructions in one turn from its source material."""

import re
from collections.abc import Mapping

from vllm_hangul_bias.categories import characters
from vllm_hangul_bias.policy import letters, wording
from vllm_hangul_bias.policy.conversation import Role
from vllm_hangul_bias.policy.language_names import LANGUAGE_OF_SCRIPT, LATIN

# Every language preset allows these.
GUESTS = frozenset((LATIN, "greek"))
KOREAN = GUESTS | {"ko"}
_IS_FOREIGN_TO_KOREAN = letters.IS_LETTER & ~letters.kind_mask(("hangul", *GUESTS))
_NO_IDEOGRAPHS = re.compile("[^\u3400-\u9fff]+")
# Ideographs alone may be Japanese, as in 東京観光, but a longer Japanese text has kana.
_MOST_KANJI_ALONE = 8
# A line that is no longer than this is taken for a heading or a term.
_LONGEST_HEADING = 12
_LONGEST_OPENING = 300
_MOST_FENCE_MARKS = 2_000
# How much of each end of a turn is searched for requests. A system prompt has rules throughout.
_CUE_LENGTHS = {"system": 4_000, "user": 600, "tool": 600}


class Text:
    """The text of one turn. A fenced block is never an instruction."""

    def __init__(self, role: Role, text: str) -> None:
        self.role = role
        self.prose, fenced = _split_fences(text)
        self.cues = letters.ends_of(self.prose, _CUE_LENGTHS[role]).lower()
        self._kinds = letters.kinds_of(characters.code_points(self.prose))
        self.counts = letters.count_scripts(self._kinds)
        # Those of instruction and source alike.
        self.languages = _languages(self.counts, self.prose)
        self.fenced_languages: set[str] = set()
        if fenced:
            counts = letters.count_scripts(letters.kinds_of(characters.code_points(fenced)))
            self.fenced_languages = _languages(counts, fenced)

    def says(self, pattern: re.Pattern[str]) -> bool:
        return pattern.search(self.cues) is not None

    def passages(self) -> set[str]:
        """Return the languages of the sentences that are not Korean."""
        found = {LATIN} if self._has_latin_phrase() else set()
        if self.languages <= KOREAN:
            return found
        sentences = self._kinds[letters.find_runs(self._kinds, _IS_FOREIGN_TO_KOREAN).passages]
        return found | _languages(letters.count_scripts(sentences), self.prose)

    def written_in(self) -> set[str]:
        """Return the languages of the instructions, and of all that cannot be told from them."""
        if self.languages <= GUESTS:
            return self.languages
        if self.role == "system":
            return self._system_languages()
        if "ko" not in self.languages or self.languages <= KOREAN:
            return self.languages
        return self.languages if self._may_instruct_in_another_script() else {"ko"}

    def has_instruction(self) -> bool:
        """False for a bare `ok`, and for an error message that is pasted with no comment."""
        if self.languages != {LATIN}:
            return bool(self.languages)
        if wording.PROGRAM_ERROR.match(self.cues):
            comment = self.cues.strip().rpartition("\n")[2]
            return "?" in comment or wording.ENGLISH_REQUEST.search(comment) is not None
        return not wording.ACKNOWLEDGES.match(self.cues)

    def may_instruct_in_latin(self) -> bool:
        if self.languages <= GUESTS:
            return True
        latin = self.counts.get(LATIN, 0)
        if not latin:
            return False
        if self.says(wording.ENGLISH_REQUEST):
            return not self._frames_english_in_korean()
        if self.says(wording.KOREAN_POINTER) or self.says(wording.FOREIGN_POINTER):
            return False
        is_led_in = latin > _LONGEST_HEADING and wording.LATIN_LEAD.match(self.cues)
        if is_led_in and not wording.PROGRAM_ERROR.match(self.cues):
            return True
        is_phrase = self._has_latin_phrase() or self.says(wording.ENGLISH_GRAMMAR)
        is_mostly_latin = is_phrase and latin > 0.6 * sum(self.counts.values())
        return is_mostly_latin and not (
            self.says(wording.KOREAN_REQUEST) or self.says(wording.FOREIGN_REQUEST)
        )

    def _has_latin_phrase(self) -> bool:
        return LATIN in self.counts and self.says(wording.LATIN_PHRASE)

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
        """Words that point at a text outweigh a mere request, which a pasted letter has too."""
        if self.says(wording.FOREIGN_POINTER):
            return True
        if self.says(wording.KOREAN_POINTER) or wording.KOREAN_OPENING.match(self.cues):
            return False
        if self.says(wording.FOREIGN_REQUEST):
            return True
        if self.says(wording.KOREAN_REQUEST):
            return False
        foreign = sum(n for script, n in self.counts.items() if script not in ("hangul", *GUESTS))
        return foreign > self.counts["hangul"] or bool(self.passages() - GUESTS)

    def _system_languages(self) -> set[str]:
        """Instructions open a system prompt or read as commands. The rest is documents."""
        lines = [line for line in self.cues.split("\n") if line.strip()]
        found = {"ko"} if self.says(wording.KOREAN_COMMAND) else set()
        # A heading such as `# Role` does not show the language yet.
        opening = next((line for line in lines if len(line) > _LONGEST_HEADING), "".join(lines))
        for line in (opening, *filter(wording.FOREIGN_COMMAND.search, lines)):
            instruction = Text("user", line[:_LONGEST_OPENING])
            # An English line may lead in a document.
            is_english = instruction._has_latin_phrase() and wording.LATIN_LEAD.match(line)
            found |= {LATIN} if is_english else instruction.written_in()
        return found


def _split_fences(text: str) -> tuple[str, str]:
    """Return the text outside fences, and that inside. A fence that never closes is prose."""
    parts = text.split("```", _MOST_FENCE_MARKS)
    outside = parts[::2] if len(parts) % 2 else [*parts[::2], parts.pop()]
    return "\n".join(outside), "\n".join(parts[1::2])


def _languages(counts: Mapping[str, int], text: str) -> set[str]:
    """Return the languages that letters of these scripts stand for. `text` holds the letters."""
    found = {LANGUAGE_OF_SCRIPT.get(script, script) for script in counts if script != "han"}
    if "han" not in counts:
        return found
    ideographs = _NO_IDEOGRAPHS.sub("", letters.ends_of(text))
    is_kanji = len(ideographs.encode("cp932", "ignore")) == 2 * len(ideographs)
    if "ja" not in found or not is_kanji:
        found.add("zh")
    if is_kanji and counts["han"] <= _MOST_KANJI_ALONE:
        found.add("ja")
    return found

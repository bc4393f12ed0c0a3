"""From the matcher's verdict on each character to runs of banned, broken and quoted ones."""

import re
from typing import NamedTuple

from vllm_hangul_bias.automaton.matcher import TextVerdicts
from vllm_hangul_bias.categories import characters
from vllm_hangul_bias_kernels import tables as t

BROKEN = "broken"
# In finished text, this is all that remains of bytes that were not UTF-8.
REPLACEMENT = "\ufffd"
_ESCAPE_LENGTH = len(r"\u6703")
_SURROGATES = re.compile(
    r"\\u[dD](?:[89abAB]HH\\u[dD][c-fC-F]HH|(?P<half>[89a-fA-F]HH))".replace("H", "[0-9a-fA-F]")
)


class Finding(NamedTuple):
    """A run of characters of one category. `start` is its index in the text.

    Where JSON escapes spell the run, `text` holds the characters that they stand for.
    """

    start: int
    text: str
    category: str

    def end_in(self, text: str) -> int:
        """Return the index after the run in the text where it was found."""
        if text.startswith(self.text, self.start):
            return self.start + len(self.text)
        return self.start + _escaped_length(self.text)


def without_cut_character(text: str, *, is_cut_off: bool) -> str:
    """The token limit can fall inside a character, which is no fault of the model's."""
    return text.rstrip(REPLACEMENT) if is_cut_off else text


def find_runs(
    text: str, verdicts: TextVerdicts, allowed: str
) -> tuple[list[Finding], list[Finding]]:
    """Return the banned and broken runs, and those that passed only as a quotation.

    `allowed` is the policy's `allow`, whose characters are exempt and are no quotation.
    """
    points = characters.code_points(text)
    is_character = verdicts.kinds != t.INVALID
    is_banned = (verdicts.penalties <= t.BANNED) & is_character
    ends_escape = (points < 128) & (verdicts.kinds >= t.SYLLABLE) & is_character
    # Half a surrogate pair is no character, so the matcher finishes none there.
    halves = {
        escape.end() - 1
        for escape in _SURROGATES.finditer(text)
        if escape["half"] and verdicts.kinds[escape.start() + 1] == t.CONTROL
    }
    ends_escape[list(halves)] = True
    # Each run has its start, the traits that its characters share, and those characters.
    runs: list[tuple[int, tuple[bool, bool, str], list[str]]] = []
    end = 0
    for index in (is_banned | ends_escape | (points == ord(REPLACEMENT))).nonzero()[0].tolist():
        is_escape = ends_escape.item(index)
        character = text[index]
        if is_escape:
            character = REPLACEMENT if index in halves else _spelled(text, index + 1)
        is_broken = character == REPLACEMENT
        is_exempt = verdicts.is_exempt.item(index) and not is_broken
        if not (is_broken or is_banned[index]) or (is_exempt and character in allowed):
            continue
        start = index + 1 - (_escaped_length(character) if is_escape else 1)
        traits = is_exempt, is_escape, BROKEN if is_broken else characters.category_of(character)
        if not runs or start != end or traits != runs[-1][1]:
            runs.append((start, traits, []))
        runs[-1][2].append(character)
        end = index + 1
    found: tuple[list[Finding], list[Finding]] = ([], [])
    for start, (is_quoted, _, category), letters in runs:
        found[is_quoted].append(Finding(start, "".join(letters), category))
    return found


def _spelled(text: str, end: int) -> str:
    """Return the character whose escape, or pair of escapes, ends before `end`."""
    last = chr(int(text[end - 4 : end], 16))
    if not "\udc00" <= last <= "\udfff":
        return last
    first = text[end - _ESCAPE_LENGTH - 4 : end - _ESCAPE_LENGTH]
    return bytes.fromhex(first + text[end - 4 : end]).decode("utf-16-be")


def _escaped_length(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2 * _ESCAPE_LENGTH

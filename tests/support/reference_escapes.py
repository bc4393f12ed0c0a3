"""JSON's escapes, stated with patterns and `json.loads`. It shares no table with the product."""

import json
import re
from dataclasses import dataclass, replace
from functools import lru_cache

from support.reference_regions import Place
from vllm_hangul_bias.categories import characters

HEX = "[0-9a-fA-F]"
HIGH, LOW = rf"\\u[dD][89abAB]{HEX}{{2}}", r"\\u[dD][c-fC-F]"
# Half of a pair must get its other half.
BINDING = rf"{HIGH}(\\(u[dD]?)?)?"
UNFINISHED = rf"\\u{HEX}{{0,3}}|{BINDING}|{HIGH}{LOW}{HEX}?"
WHOLE = rf"({HIGH})?\\u{HEX}{{4}}"
# What an escaped ASCII character counts as: one with no category, that no region knows.
PLAIN = "\N{ZERO WIDTH JOINER}"


def escaped(char):
    return json.dumps(char)[1:-1] if not char.isascii() else f"\\u{ord(char):04x}"


def points_from(escape):
    """The code points that an unfinished escape can become, as ranges."""
    digits = escape.replace("\\u", "").rstrip("\\")
    least, most = (int(digits[:4].ljust(4, fill), 16) for fill in "0f")
    first_high, last_high = max(least, 0xD800), min(most, 0xDBFF)
    first_low, last_low = (int(digits[4:].ljust(4, fill), 16) for fill in "0f")
    first, last = (
        0x10000 + (high - 0xD800) * 0x400 + low - 0xDC00
        for high, low in ((first_high, max(first_low, 0xDC00)), (last_high, min(last_low, 0xDFFF)))
    )
    return range(least, most + 1), range(first, last + 1) if first_high <= last_high else range(0)


@dataclass(frozen=True)
class Cursor:
    """A place, with the escape that is unfinished there and whether prose has had a letter."""

    place: Place
    escape: str = ""
    has_letter: bool = False

    @property
    def is_bound(self):
        return bool(re.fullmatch(BINDING, self.escape))

    @lru_cache(1 << 16)  # noqa: B019  (a cursor is a small value)
    def read(self, char):
        """Return the next cursor, and the character that was finished, if one was."""
        held, may_start = self.escape + char, True
        if self.escape:
            if re.fullmatch(UNFINISHED, held):
                return replace(self, escape=held), None
            if self.is_bound:
                is_digit = re.fullmatch(rf".*u[dD]?{HEX}", held)
                char = "\ufffd" if is_digit else char
            elif re.fullmatch(WHOLE, held):
                char = json.loads(f'"{held}"')
                char = PLAIN if char.isascii() else char
            may_start = held != "\\\\"
        after = self.place.after(char)
        leaves_tag = self.place.in_tag and not after.in_tag and char != ">"
        is_letter = characters.category_of(char) in characters.SCRIPTS
        return Cursor(
            after,
            "\\" * (char == "\\" and may_start and self.place.reads_escapes),
            self.has_letter or leaves_tag or (is_letter and self.mode(char) == "answer"),
        ), char

    @lru_cache(1 << 16)  # noqa: B019
    def mode(self, char):
        return self.place.mode(char)

    def after_all(self, items):
        """An item is a character, a control token's name, or "" for the start of a character."""
        cursor = self
        for item in items:
            if len(item) == 1:
                cursor, _ = cursor.read(item)
            else:
                place = cursor.place.after_marker(item) if item else cursor.place
                leaves_tag = cursor.place.in_tag and not place.in_tag
                cursor = Cursor(place, "", cursor.has_letter or leaves_tag)
        return cursor

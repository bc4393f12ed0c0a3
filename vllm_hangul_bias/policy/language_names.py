"""Find the languages and scripts that a text names, by CLDR's names for them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

import numpy as np
from babel import Locale, localedata
from babel.core import get_global
from fontTools.unicodedata import Scripts

from vllm_hangul_bias.categories import characters
from vllm_hangul_bias.policy import wording
from vllm_hangul_bias.policy.letters import ends_of

# Here a language is the preset for its script, such as "ru" for Ukrainian. Where there is none it
# is the script's category, such as "hebrew". All languages in Latin letters are "latin".
LATIN = "latin"
LANGUAGE_OF_SCRIPT = {
    "hangul": "ko",
    "hiragana": "ja",
    "katakana": "ja",
    "bopomofo": "zh",
    "thai": "th",
    "devanagari": "hi",
    "cyrillic": "ru",
    "arabic": "ar",
}
_MIXED_SCRIPTS = {"Kore": "ko", "Jpan": "ja", "Hans": "zh", "Hant": "zh"}

# The languages whose names for other languages are known.
_READ = "ko en ja zh zh_Hant ru ar hi th vi es fr de pt it id tr"
_READ_FOR_SCRIPTS = ("ko", "en", "ja", "zh", "zh_Hant")
# Official in no territory, yet asked for.
_UNOFFICIAL = ("la", "eo", "sa", "yi", "bo", "yue", "chr", "syr", "cop")
_PARTS_OF_SCRIPTS = ("Hang", "Hani", "Hira", "Kana", "Bopo")
_SLICE = 8_192
_LONGEST_NAME = 48
# The words around a name are read this often for each language, and in each text.
_MOST_READINGS = 64
_MULTIPLIER = np.uint32(40_503)
_HASH_MASK = (1 << 20) - 1
# Scripts with spaces start a name only at the start of a word.
_INSIDE_WORD = re.compile("(?<=[a-zà-ɏа-я])[a-zà-ɏа-я]")
# `German` is a name, and the start of `Germany` is not.
_WORD_GOES_ON = re.compile("(?<=[a-zà-ɏ])[a-zà-ɏ]")


class Use(Enum):
    """What a text does with a language that it names."""

    ASKS = auto()  # 일본어로 번역해줘
    FORBIDS = auto()  # 중국어나 일본어를 쓰지 마세요
    REFUSES = auto()  # 한국어 말고
    DISCUSSES = auto()  # 영어 공부법
    LISTS = auto()  # 영어와 일본어
    UNCLEAR = auto()  # 영어 이메일


class Mention(NamedTuple):
    language: str
    use: Use


class _Index(NamedTuple):
    languages: dict[str, set[str]]  # by name
    by_start: dict[str, list[str]]  # the names by their first two characters, longest first
    may_start: np.ndarray  # [hashes] bool


def find_mentions(text: str) -> set[Mention]:
    """Return each language or script that `text` names, and to what end.

    >>> find_mentions("아침에 일어나서 일본어로 일기를 써줘")
    {Mention(language='ja', use=<Use.ASKS: 1>)}
    """
    mentions = set(_tagged(ends_of(text)))
    readings: Counter[str] = Counter()
    for name, before, after in _find_names(text):
        for language in _index().languages[name]:
            readings[language] += 1
            if readings[language] <= _MOST_READINGS:
                mentions.add(Mention(language, _use(name, language, before, after)))
    if readings[LATIN] > _MOST_READINGS:
        mentions.add(Mention(LATIN, Use.ASKS))
    return mentions


def is_language_name(word: str) -> bool:
    return _fold(word) in _index().languages


def _find_names(text: str) -> Iterator[tuple[str, str, str]]:
    """Yield each name with the text before and after it, all folded."""
    index, window = _index(), wording.WINDOW
    for offset in range(0, len(text), _SLICE):
        # The margins hold the words around a name that lies at the slice's edge.
        margin = min(offset, window)
        piece = _fold(text[offset - margin : offset + _SLICE + _LONGEST_NAME + window])
        stop = 0
        two, three, four = index.may_start.take(_hashes(piece))
        for start in (two | three | four).nonzero()[0].tolist():
            if start < stop or start >= margin + _SLICE or _INSIDE_WORD.match(piece, start):
                continue
            name = _name_at(piece, start)
            stop = start + len(name)
            if name and start >= margin and not wording.OTHER_WORD.match(piece, start):
                yield name, piece[max(start - window, 0) : start], piece[stop : stop + window]


def _name_at(text: str, start: int) -> str:
    """Return the longest name that starts here in folded text, or ""."""
    for name in _index().by_start.get(text[start : start + 2], ()):
        if text.startswith(name, start) and not _WORD_GOES_ON.match(text, start + len(name)):
            return name
    return ""


def _hashes(text: str) -> np.ndarray:
    """Return [3, characters]: hashes of the two, three and four characters from each position.

    Few positions share one with the start of a name, and only those few are tried in Python.
    """
    points = characters.code_points(text + "\0\0\0")
    two = points[:-3] * _MULTIPLIER + points[1:-2]
    three = two * _MULTIPLIER + points[2:-1]
    return np.array((two, three, three * _MULTIPLIER + points[3:])) & _HASH_MASK


def _tagged(text: str) -> Iterator[Mention]:
    for tags in wording.TAGS.findall(text):
        codes = [wording.COUNTRY_TAGS.get(c, c) for c in re.findall(r"\b[a-z]{2}(?![a-z])", tags)]
        is_known = all(code in _scripts_of_languages() for code in codes)
        if is_known and not wording.ENGLISH_WORDS.fullmatch(tags):
            for script in set().union(*map(_scripts_of_languages().__getitem__, codes)):
                yield Mention(_language(script), Use.LISTS)


def _use(name: str, language: str, before: str, after: str) -> Use:
    if _is_forbidden(before, after):
        return Use.FORBIDS
    last_words = before[-wording.NEAR :]
    if wording.REFUSED_AFTER.match(after) or wording.REFUSED_BEFORE.search(last_words):
        return Use.REFUSES
    if wording.DESCRIBED_AFTER.match(after) or wording.DESCRIBED_BEFORE.search(last_words):
        return Use.UNCLEAR
    if wording.ASKED_AFTER.match(after) or wording.REQUEST_NAME.fullmatch(name):
        return Use.ASKS
    if wording.STUDIED_AFTER.match(after):
        return Use.DISCUSSES
    is_led_in = wording.ASKED_BEFORE.search(last_words)
    if language == LATIN:
        # Any sign will do here, since the worst outcome is an answer with no `drift`.
        if is_led_in or wording.PRODUCT_AFTER.match(after):
            return Use.ASKS
        is_listed = wording.LISTED_AFTER.match(after) or wording.LISTED_BEFORE.search(last_words)
        return Use.LISTS if is_listed else Use.UNCLEAR
    if not is_led_in and not wording.ONLY_AFTER.match(after):
        return Use.UNCLEAR
    if wording.ANSWER_BEFORE.search(last_words):
        return Use.ASKS
    sentence = wording.SENTENCE_END.split(before)[-1]
    is_about_it = wording.ABOUT_WORDS.search(sentence) or wording.QUESTION_AFTER.match(after)
    return Use.ASKS if wording.NO_NOUN_AFTER.match(after) and not is_about_it else Use.UNCLEAR


def _is_forbidden(before: str, after: str) -> bool:
    """A prohibition reaches across a list, but only one of languages."""
    while (gap := wording.LIST_SEPARATOR.match(after)) and (name := _name_at(after, gap.end())):
        after = after[gap.end() + len(name) :]
    if not (lead := wording.FORBIDDEN_BEFORE.search(before)):
        return wording.FORBIDDEN_AFTER.match(after) is not None
    is_whole = wording.NO_NOUN_AFTER.match(after) or wording.LETTERS_AFTER.match(after)
    listed = filter(None, wording.LIST_SEPARATOR.split(lead[1]))
    return bool(is_whole) and all(map(is_language_name, listed))


@cache
def _index() -> _Index:
    languages: dict[str, set[str]] = defaultdict(set)
    for name, language in _names():
        if 1 < len(name) <= _LONGEST_NAME and name not in wording.COMMON_WORDS:
            languages[name].add(language)
    by_start: dict[str, list[str]] = defaultdict(list)
    may_start = np.zeros(_HASH_MASK + 1, dtype=bool)
    for name in sorted(languages, key=len, reverse=True):
        by_start[name[:2]].append(name)
        may_start[_hashes(name)[min(len(name), 4) - 2, 0]] = True
    return _Index(dict(languages), dict(by_start), may_start)


def _names() -> Iterator[tuple[str, str]]:
    scripts = _scripts_of_languages()
    read = _READ.split()
    for tag in read:
        locale = Locale.parse(tag)
        countries = set(map(_fold, locale.territories.values()))
        for code, written_in in scripts.items():
            # A small language in Latin letters changes little, and its name may be a common word.
            is_wanted = tag in ("ko", "en") or code in read or written_in != {"Latn"}
            if is_wanted and code in locale.languages:
                for name in _forms(_fold(locale.languages[code]), locale.language):
                    if name not in countries:
                        yield from ((name, _language(script)) for script in written_in)
        if tag in _READ_FOR_SCRIPTS:
            for script in set(_PARTS_OF_SCRIPTS).union(*scripts.values()) & set(locale.scripts):
                yield _fold(locale.scripts[script]), _language(script)
    for language, names in wording.OTHER_NAMES.items():
        yield from ((name, language) for name in names.split(","))


@cache
def _scripts_of_languages() -> dict[str, set[str]]:
    tags = {
        tag
        for spoken in get_global("territory_languages").values()
        for tag, facts in spoken.items()
        if facts["official_status"]
    }
    scripts: dict[str, set[str]] = defaultdict(set)
    for tag in tags.intersection(localedata.locale_identifiers()).union(_UNOFFICIAL):
        # Such as `ko_Kore_KR`, or `sr_Latn` for a language's second script.
        code, script, *_ = (tag if "_" in tag else get_global("likely_subtags")[tag]).split("_")
        scripts[code].add(script)
    return dict(scripts)


def _language(script: str) -> str:
    name = _MIXED_SCRIPTS.get(script) or Scripts.NAMES[script].lower()
    return LANGUAGE_OF_SCRIPT.get(name, name)


def _forms(name: str, reader: str) -> set[str]:
    """Return the ways to write a name in running text, given its form in a list."""
    pattern, replacements = wording.INFLECTIONS.get(reader, ("$", ("",)))
    return {re.sub(pattern, replacement, name, count=1) for replacement in replacements}


def _fold(text: str) -> str:
    # Lowering `İ` would add a character, and so move every position after it.
    return text.replace("İ", "i").lower()

"""Find the languages and scripts that a text names, by CLDR's names for them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import cache
from itertools import groupby
from typing import NamedTuple

from babel import Locale, localedata
from babel.core import get_global
from fontTools.unicodedata import Scripts

from vllm_hangul_bias.policy import wording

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


class Use(Enum):
    """What a text does with a language that it names."""

    ASKS = auto()  # 일본어로 번역해줘
    REFUSES = auto()  # 한국어로 답하지 마
    DISCUSSES = auto()  # 영어 공부법
    UNCLEAR = auto()  # 영어 이메일


class Mention(NamedTuple):
    language: str
    use: Use


def find_mentions(text: str) -> set[Mention]:
    """Return each language or script that `text` names, and to what end.

    >>> find_mentions("아침에 일어나서 일본어로 일기를 써줘")
    {Mention(language='ja', use=<Use.ASKS: 1>)}
    """
    pattern, languages = _index()
    mentions = set()
    for start in range(0, len(text), _SLICE):
        # The margins hold the words around a name that lies at the slice's edge.
        margin = min(start, wording.WINDOW)
        piece = _fold(text[start - margin : start + _SLICE + _LONGEST_NAME + wording.WINDOW])
        for found in pattern.finditer(piece):
            if margin <= found.start() < margin + _SLICE and not wording.OTHER_WORD.match(
                piece, found.start()
            ):
                before = piece[max(found.start() - wording.WINDOW, 0) : found.start()]
                after = piece[found.end() : found.end() + wording.WINDOW]
                for language in languages[found[0]]:
                    mentions.add(Mention(language, _use(found[0], language, before, after)))
    return mentions


def is_language_name(word: str) -> bool:
    return _fold(word) in _index()[1]


def _use(name: str, language: str, before: str, after: str) -> Use:
    last_words = before[-wording.NEAR :]
    if wording.REFUSED_AFTER.match(after) or wording.REFUSED_BEFORE.search(last_words):
        return Use.REFUSES
    if wording.DESCRIBED_AFTER.match(after) or wording.DESCRIBED_BEFORE.search(last_words):
        return Use.UNCLEAR
    if wording.ASKED_AFTER.match(after) or name in wording.VERBS:
        return Use.ASKS
    if wording.STUDIED_AFTER.match(after):
        return Use.DISCUSSES
    is_led_in = wording.ASKED_BEFORE.search(last_words)
    if language == LATIN:
        # Any sign will do here, since the worst outcome is an answer with no `drift`.
        is_listed = wording.LISTED_AFTER.match(after) or wording.LISTED_BEFORE.search(last_words)
        return Use.ASKS if is_led_in or is_listed else Use.UNCLEAR
    if not is_led_in and not wording.ONLY_AFTER.match(after):
        return Use.UNCLEAR
    if wording.ANSWER_BEFORE.search(last_words):
        return Use.ASKS
    sentence = wording.SENTENCE_END.split(before)[-1]
    is_about_it = wording.ABOUT_WORDS.search(sentence) or wording.QUESTION_AFTER.match(after)
    return Use.ASKS if wording.NO_NOUN_AFTER.match(after) and not is_about_it else Use.UNCLEAR


@cache
def _index() -> tuple[re.Pattern[str], dict[str, set[str]]]:
    languages: dict[str, set[str]] = defaultdict(set)
    for name, language in _names():
        if 1 < len(name) <= _LONGEST_NAME and name not in wording.COMMON_WORDS:
            languages[name].add(language)
    # `German` is a name, and the start of `Germany` is not.
    pattern = rf"{_trie(sorted(languages), is_root=True)}(?!(?<=[a-zà-ɏ])[a-zà-ɏ])"
    return re.compile(pattern), dict(languages)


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
    return scripts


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


def _trie(names: Iterable[str], *, is_root: bool = False) -> str:
    """Return a pattern for the sorted names that tries each character once."""
    branches = []
    for first, group in groupby(names, key=lambda name: name[:1]):
        # Scripts with spaces start a name only at the start of a word.
        guard = r"(?<![a-zà-ɏа-я].)" if is_root and first < "\u0530" else ""
        rest = _trie(name[1:] for name in group) if first else ""
        branches.append(re.escape(first) + guard + rest)
    # The empty branch sorts first, and must be tried last.
    branches.sort(key=lambda branch: not branch)
    return branches[0] if len(branches) == 1 else f"(?:{'|'.join(branches)})"

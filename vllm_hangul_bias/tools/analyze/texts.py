"""The text on which cost is measured."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import regex

from vllm_hangul_bias.tools.analyze.sample import PAIRS
from vllm_hangul_bias.tools.readers.text_files import open_text, source_name

_HANGUL = regex.compile(r"\p{Hangul}+")
# A tokenizer takes some 200 bytes of memory for each character of a line, so a longer line is cut
# into parts of at most this length, at white space if it has any.
MAX_LINE = 10_000
_PART = regex.compile(rf"\S(?:.{{0,{MAX_LINE - 2}}}\S)?(?!\S)|\S{{{MAX_LINE}}}", regex.DOTALL)


@dataclass(frozen=True)
class Texts:
    """Lines of Korean and their English. `english` is empty if no translation was given."""

    name: str
    korean: Sequence[str]
    english: Sequence[str] = ()


SAMPLE = Texts(
    f"the built-in sample of {len(PAIRS)} model-written sentences",
    [korean for korean, _ in PAIRS],
    [english for _, english in PAIRS],
)


def read_texts(korean_path: str, english_path: str | None, encoding: str | None) -> Texts:
    name, korean = source_name(korean_path), _read_lines(korean_path, encoding)
    if not any(map(_HANGUL.search, korean)):
        advice = "Give the Korean file first, and check" if english_path else "Check the file and"
        raise ValueError(f"{name} holds no Hangul. {advice} --encoding.")
    if english_path is None:
        return Texts(name, _cut_short(korean))
    english = _read_lines(english_path, encoding)
    if len(english) != len(korean):
        raise ValueError(
            f"{name} has {len(korean):,} lines of text and {source_name(english_path)} has "
            f"{len(english):,}. --parallel needs the same meaning, line for line."
        )
    if _hangul_in(english) >= _hangul_in(korean):
        raise ValueError(
            f"{source_name(english_path)} holds no less Hangul than {name}. "
            "Give the Korean file first, and then its English."
        )
    return Texts(f"{name} and {source_name(english_path)}", _cut_short(korean), _cut_short(english))


def _cut_short(lines: Sequence[str]) -> list[str]:
    return [
        part for line in lines for part in (_PART.findall(line) if len(line) > MAX_LINE else [line])
    ]


def _hangul_in(lines: Sequence[str]) -> int:
    return sum(len(run) for line in lines for run in _HANGUL.findall(line))


def _read_lines(path: str, encoding: str | None) -> list[str]:
    """Drop what an editor decides: line ends, blank lines, no-break spaces, decomposition."""
    with open_text(path, encoding) as file:
        lines = (line.replace("\N{NO-BREAK SPACE}", " ").strip() for line in file)
        return [unicodedata.normalize("NFC", line) for line in lines if line]

"""The text on which cost is measured."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import regex

from vllm_hangul_bias.tools.analyze.sample import PAIRS
from vllm_hangul_bias.tools.readers.records import read_records
from vllm_hangul_bias.tools.readers.rows import Source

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


def read_texts(korean_file: Source, english_file: Source | None = None) -> Texts:
    name, korean = _read_passages(korean_file)
    if not any(map(_HANGUL.search, korean)):
        advice = "Give the Korean file first, and check" if english_file else "Check the file and"
        raise ValueError(f"{name} holds no Hangul. {advice} --encoding.")
    if english_file is None:
        return Texts(name, _lines_of(korean))
    english_name, english = _read_passages(english_file)
    if len(english) != len(korean):
        raise ValueError(
            f"{name} has {len(korean):,} lines of text and {english_name} has "
            f"{len(english):,}. --parallel needs the same meaning, line for line."
        )
    if _hangul_in(english) >= _hangul_in(korean):
        raise ValueError(
            f"{english_name} holds no less Hangul than {name}. "
            "Give the Korean file first, and then its English."
        )
    return Texts(f"{name} and {english_name}", _lines_of(korean), _lines_of(english))


def _read_passages(source: Source) -> tuple[str, list[str]]:
    """Return what to call the text, and each line of a plain file or each answer of a log."""
    fields: dict[str, None] = {}
    passages = []
    for record in read_records(source, plain="lines"):
        if record.text and record.text.strip():
            fields[record.field] = None
            passages.append(record.text)
    read = ", ".join(filter(None, fields))
    return f"{source.name} ({read})" if read else source.name, passages


def _lines_of(passages: Sequence[str]) -> list[str]:
    """Return short lines that do not depend on how an editor saved the text."""
    lines: list[str] = []
    for passage in passages:
        # A log that was cut inside an emoji holds half of it, which no tokenizer accepts.
        text = passage.encode(errors="ignore").decode()
        text = unicodedata.normalize("NFC", text.replace("\N{NO-BREAK SPACE}", " "))
        for line in filter(None, map(str.strip, text.splitlines())):
            lines += _PART.findall(line) if len(line) > MAX_LINE else [line]
    return lines


def _hangul_in(lines: Sequence[str]) -> int:
    return sum(len(run) for line in lines for run in _HANGUL.findall(line))

"""The Latin words of a prompt that may open a Korean answer, as `AWS` or `Python은` do."""

import re
from collections.abc import Iterator
from itertools import islice

from vllm_hangul_bias.policy.conversation import Conversation
from vllm_hangul_bias.policy.language_names import is_language_name
from vllm_hangul_bias.policy.letters import ends_of

MAX_NAMES = 64
_LONGEST_NAME = 32
_MOST_TURNS = 8
_MOST_WORDS_IN_A_TERM = 4

_LETTER = "A-Za-zÀ-ÖØ-öø-ɏḀ-ỿ"
_WORD = re.compile(f"[{_LETTER}][{_LETTER}0-9]*")
_RUN = re.compile(rf"[{_LETTER}][{_LETTER}0-9 '’,.-]*")
_OTHER_LETTER = re.compile(rf"[^\W\d_{_LETTER}]")
# `Not Found` and `Permission denied` are no names. An answer that opens so goes on in English.
_MESSAGE = re.compile(r"\b(?:[Nn]ot|cannot|is|are) | (?:denied|refused|failed|exceeded|expired)\b")
_ODD_SHAPE = re.compile(r".[A-Z0-9]")
_AFTER_SMALL_WORD = re.compile(r"\b[a-z]+ ([A-Z][a-z]+)")


def find_latin_names(conversation: Conversation) -> tuple[str, ...]:
    """Return at most MAX_NAMES sorted words. Those of later turns are kept first.

    >>> from vllm_hangul_bias.policy.conversation import Turn
    >>> find_latin_names((Turn("user", "Reply in Korean. Explain how an iPhone uses AWS."),))
    ('AWS', 'iPhone')
    """
    # An earlier answer that drifted must not free the next one.
    turns = [turn for turn in conversation if turn.role != "assistant"]
    words = (
        word
        for turn in reversed(turns[-_MOST_TURNS:])
        for line in ends_of(turn.text).split("\n")
        for word in _names_in(line)
        if len(word) <= _LONGEST_NAME
    )
    return tuple(sorted(islice(dict.fromkeys(words), MAX_NAMES)))


def _names_in(line: str) -> Iterator[str]:
    is_among_others = not line.isascii() and _OTHER_LETTER.search(line)
    for run in _RUN.findall(line):
        words = _WORD.findall(run)
        if is_among_others and len(words) <= _MOST_WORDS_IN_A_TERM and not _MESSAGE.search(run):
            for word in words:
                # People type `python` and `aws`, and models answer `Python` and `AWS`.
                yield from (word, word[0].upper() + word[1:])
                if len(word) <= 4:
                    yield word.upper()
        else:
            yield from filter(_ODD_SHAPE.search, words)
            capitalised = _AFTER_SMALL_WORD.findall(run)
            yield from (word for word in capitalised if not _is_common(word))


def _is_common(word: str) -> bool:
    return word in ("The", "An", "This", "In", "It", "Here") or is_language_name(word)

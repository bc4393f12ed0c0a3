"""Thoughts and tool calls that reach `eval` as text, because no parser took them out."""

import re
from collections.abc import Iterable

from vllm_hangul_bias.automaton.formats import FORMATS, GRANITE_3_2


def _any_of(markers: Iterable[str]) -> str:
    # A marker after a backtick is only mentioned.
    return f"(?<!`)(?:{'|'.join(map(re.escape, sorted(set(markers))))})"


# Granite 3.2's markers are ordinary English.
_THOUGHTS = [known.think for known in FORMATS if known.think[1:] and known is not GRANITE_3_2]
_THOUGHT_START = re.compile(_any_of(start for start, *_ in _THOUGHTS))
_THOUGHT_END = re.compile(_any_of(end for _, *ends in _THOUGHTS for end in ends))
_CALL_START = re.compile(_any_of(known.call[0] for known in FORMATS if known.call))


def without_thought(text: str, *, is_thinking: bool = False) -> str:
    """Return what follows the opening thought. `is_thinking`: the prompt is known to open one.

    >>> without_thought("先想一想</think>\\n네."), without_thought("<think>先想")
    ('네.', '')
    """
    start, end = _THOUGHT_START.search(text), _THOUGHT_END.search(text)
    opens_with_thought = start is not None and not text[: start.start()].strip()
    if end and (opens_with_thought or closes_unopened_thought(text)):
        return text[end.end() :].lstrip()
    return "" if not end and (opens_with_thought or is_thinking) else text


def closes_unopened_thought(text: str) -> bool:
    """Whether `text` ends a thought that the chat template began."""
    end = _THOUGHT_END.search(text)
    return end is not None and not _THOUGHT_START.search(text, 0, end.start())


def open_thought(prompt: str) -> str:
    """Return the marker with which a rendered prompt leaves a thought open, or ""."""
    last_line = prompt.rstrip().rpartition("\n")[2]
    return next((start for start, *_ in _THOUGHTS if last_line.endswith(start)), "")


def calls_in_text(text: str) -> list[str]:
    """Return what follows each marker that opens a call."""
    return _CALL_START.split(text)[1:]

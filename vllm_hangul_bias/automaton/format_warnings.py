"""Notice a model that thinks or calls tools in a form that none of its markers covers."""

import re

from vllm_hangul_bias.automaton.formats import (
    CALL_ROLES,
    HERMES,
    THOUGHT_ROLES,
    UNMARKED_CALL_PARSERS,
    Format,
    Role,
)
from vllm_hangul_bias.automaton.markers import Markers

# A tag with such a word in it, or the field in which a message holds its thought.
_THOUGHT = re.compile(
    r"[<\[][\w|:/▁｜-]{0,24}(?:think|thought|reason)[\w|:▁｜-]{0,24}(?:>|(?<=THINK)\])"
    r"|reasoning_content",
    re.IGNORECASE,
)
_CALL = re.compile(r"\btool_calls\b")
_ADVICE = "Describe them in the setting 'markers'."


def unknown_forms(
    markers: Markers,
    chat_template: str | None = None,
    reasoning_parser: str | None = None,
    tool_parser: str | None = None,
) -> list[str]:
    """Return a warning if thoughts, and one if tool calls, would be judged as prose."""
    template = chat_template or ""
    formats = (*markers.formats, HERMES)
    thoughts = calls = None

    if not any(role in THOUGHT_ROLES for _, role in markers.patterns) and reasoning_parser:
        thoughts = f"The reasoning parser {reasoning_parser!r} reads"
    elif (
        (shown := _THOUGHT.search(template))
        and not _is_in(template, formats, THOUGHT_ROLES)
        and not markers.is_thinking_configured
    ):
        thoughts = f"The chat template ({shown[0]!r}) shows"

    parsers = {*UNMARKED_CALL_PARSERS, *(name for found in formats for name in found.parsers)}
    is_given = any(found.is_plain and found.call for found in formats if found is not HERMES)
    if not (tool_parser in parsers or is_given or _is_in(template, formats, CALL_ROLES)):
        if tool_parser:
            calls = f"The tool parser {tool_parser!r} reads"
        elif _CALL.search(template):
            calls = "The chat template shows"

    return [
        f"{source} {what} in a form that is not known, so they are judged as prose. {_ADVICE}"
        for source, what in ((thoughts, "thoughts"), (calls, "tool calls"))
        if source
    ]


def _is_in(template: str, formats: tuple[Format, ...], roles: frozenset[Role]) -> bool:
    """Whether the template writes a format that has a marker in one of these roles."""
    for found in formats:
        openings = [marker.strip() for marker, role in found.markers() if role in roles]
        # A template may build a marker from pieces, but it cannot split a token.
        has_tokens = found.needs and all(name in template for name in found.needs)
        if openings and (has_tokens or any(marker in template for marker in openings)):
            return True
    return False

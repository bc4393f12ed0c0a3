"""Read the setting `markers`, with which a user adds a model's format."""

from collections.abc import Mapping

from vllm_hangul_bias.automaton.formats import FORMATS, Format, Role
from vllm_hangul_bias.policy.parser import suggest

MAX_FORMATS = 4
MAX_MARKER_LENGTH = 64
CUSTOM = "custom"
_KEYS = ("thinking", "tool_call", "json_arguments")
_EXAMPLE = '{"thinking": ["<plan>", "</plan>"], "tool_call": ["<call>", "</call>"]}'


def parse_markers(given: object) -> tuple[Format, ...]:
    """Return the formats that the setting names or describes, or raise ValueError.

    >>> parse_markers({"thinking": ["<plan>", "</plan>"]})[0].think
    ('<plan>', '</plan>')
    """
    if given is None:
        return ()
    entries = given if isinstance(given, list | tuple) else [given]
    try:
        if len(entries) > MAX_FORMATS:
            raise ValueError(f"It takes at most {MAX_FORMATS} formats.")
        return tuple(map(_parse_format, entries))
    except ValueError as error:
        raise ValueError(f"The setting 'markers' is wrong. {error}") from None


def _parse_format(given: object) -> Format:
    if isinstance(given, str):
        by_name = {known.name: known for known in FORMATS}
        if given not in by_name:
            raise ValueError(f"Unknown format {given[:80]!r}. {suggest(given[:80], by_name)}")
        return by_name[given]
    if not isinstance(given, Mapping):
        raise ValueError(f"Give a format's name, or an object such as {_EXAMPLE}.")
    for key in given:
        if key not in _KEYS:
            raise ValueError(f"Unknown key {key!r}. {suggest(str(key), _KEYS)}")
    think = _parse_pair(given, "thinking", end_is_optional=False)
    call = _parse_pair(given, "tool_call", end_is_optional=True)
    if not think and not call:
        raise ValueError(f"A format needs 'thinking' or 'tool_call', as in {_EXAMPLE}.")
    is_json = given.get("json_arguments", False)
    if not isinstance(is_json, bool):
        raise ValueError("'json_arguments' is true or false.")
    return Format(CUSTOM, think, call, Role.JSON_CALL if is_json else Role.CALL, is_plain=True)


def _parse_pair(given: Mapping, key: str, *, end_is_optional: bool) -> tuple[str, ...]:
    if key not in given:
        return ()
    pair = given[key]
    if not (
        isinstance(pair, list | tuple)
        and 2 - end_is_optional <= len(pair) <= 2
        and all(isinstance(marker, str) for marker in pair)
    ):
        end = "the closing one, if any" if end_is_optional else "the closing one"
        raise ValueError(f"{key!r} is a list of the opening marker and {end}.")
    # Models vary the white space that a chat template puts around a marker.
    markers = tuple(marker.strip() for marker in pair)
    if not all(0 < len(marker) <= MAX_MARKER_LENGTH for marker in markers):
        raise ValueError(f"A marker of {key!r} has 1 to {MAX_MARKER_LENGTH} characters.")
    if not all(char.isprintable() or char.isspace() for char in "".join(markers)):
        raise ValueError(f"A marker of {key!r} has a character that cannot be printed.")
    return markers

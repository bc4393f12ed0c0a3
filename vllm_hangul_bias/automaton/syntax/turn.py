"""The parts of a turn that markers delimit: thoughts, tool calls and headers. Also the prompt."""

from enum import Enum, auto

from vllm_hangul_bias.automaton.formats import Role
from vllm_hangul_bias.automaton.syntax.code import MIN_FENCE, SPAN
from vllm_hangul_bias.automaton.syntax.place import TILDE, WHITE_SPACE, At, Grammar, Place, Step
from vllm_hangul_bias.automaton.syntax.prose import LINE_START
from vllm_hangul_bias_kernels import tables as t


class Zone(Enum):
    """The places of one zone heed the same markers."""

    PROMPT = auto()
    HEADER = auto()
    THINKING = auto()
    CALL = auto()
    FUNCTION = auto()
    PROSE = auto()
    CODE = auto()


_CALLS = {Role.CALL, Role.JSON_CALL}
_HEEDED = {
    Zone.PROMPT: {Role.THINK, Role.END_THINK, Role.HEADER},
    Zone.HEADER: {
        *(Role.END_HEADER, Role.THOUGHT_CHANNEL, Role.RECIPIENT),
        *(Role.THOUGHT_BODY, Role.ANSWER_BODY),
    },
    Zone.THINKING: {Role.END_THINK, Role.BREAK, *_CALLS},
    Zone.CALL: {Role.END_CALL},
    Zone.FUNCTION: {Role.END_FUNCTION},
    Zone.PROSE: {Role.BREAK, Role.FUNCTION, *_CALLS},
    # A marker that is mentioned in code is not a marker.
    Zone.CODE: set(),
}
# Plain text that only looks like one of these means nothing.
_HEEDED_AS_TOKEN = {
    **{zone: {Role.BREAK, Role.HEADER} for zone in (Zone.CALL, Zone.FUNCTION, Zone.CODE)},
    Zone.THINKING: {Role.HEADER, Role.END_HEADER, Role.THINK},
    Zone.PROSE: {Role.HEADER, Role.END_THINK},
}
_HEADERS = (At.HEADER, At.THOUGHT_HEADER, At.CALL_HEADER)
_CODE = {
    *(*SPAN, At.FENCE_LINE_START, At.FENCE),
    *(At.UNMARKED_CALL, At.JSON, At.JSON_STRING, At.GRAMMAR),
}


def zone_of(place: Place) -> Zone:
    if place.at in _HEADERS:
        return Zone.HEADER
    if place.in_prompt:
        return Zone.PROMPT
    if place.at is At.THINKING:
        return Zone.THINKING
    if place.at in (At.FUNCTION_NAME, At.CALL_START, At.CALL):
        return Zone.FUNCTION if place.is_function else Zone.CALL
    is_closed_span = place.at is At.INLINE and place.run == place.opened
    is_no_fence_yet = place.sign == TILDE and place.opened < MIN_FENCE
    return Zone.PROSE if place.at not in _CODE or is_closed_span or is_no_fence_yet else Zone.CODE


def reads_escapes(place: Place) -> bool:
    """Whether `\\u6703` stands for `會` here."""
    if place.at is At.START:
        return bool(place.grammar) and not place.in_prompt
    return place.is_json and place.at is not At.CLOSING


def is_heeded(zone: Zone, role: Role, *, starts_with_token: bool) -> bool:
    """Whether a marker counts here. A thought's also counts at the very start of the answer."""
    return role in _HEEDED[zone] or (starts_with_token and role in _HEEDED_AS_TOKEN.get(zone, ()))


def after_marker(place: Place, role: Role) -> Place:
    """Return where a marker that is heeded at `place` leads."""
    if role is Role.END_HEADER:
        role = {At.THOUGHT_HEADER: Role.THOUGHT_BODY, At.CALL_HEADER: Role.CALL}.get(place.at, role)
    if role in (Role.END_CALL, Role.END_FUNCTION) and not place.grammar:
        return LINE_START
    at = At.START
    if role in (Role.THINK, Role.THOUGHT_BODY):
        at = At.THINKING
    elif role is Role.HEADER:
        at = At.HEADER
    elif role is Role.THOUGHT_CHANNEL:
        at = At.THOUGHT_HEADER if place.at is At.HEADER else place.at
    elif role is Role.RECIPIENT:
        at = At.CALL_HEADER
    elif place.in_prompt:
        at = At.AFTER_THINKING if role is Role.END_THINK else At.START
    elif role is Role.CALL:
        at = At.CALL_START
    elif role is Role.JSON_CALL:
        return Place(At.CALL, place.grammar, is_json=True)
    elif role is Role.FUNCTION:
        return Place(At.FUNCTION_NAME, place.grammar, is_function=True)
    return Place(at, place.grammar, place.in_prompt)


def step_prompt(place: Place, kind: int) -> Step:
    """Only white space may follow a marker that the answer is to inherit."""
    if kind == t.BEGIN:
        if place.grammar is Grammar.ALWAYS:
            return t.ANSWER, Place(At.GRAMMAR, Grammar.AFTER_THINKING, is_json=True)
        return t.ANSWER, Place(
            At.START if place.at is At.AFTER_THINKING else place.at, place.grammar
        )
    is_kept = kind in WHITE_SPACE or place.at in _HEADERS
    return t.ANSWER, place if is_kept else place._replace(at=At.START)


def step_call(place: Place, kind: int) -> Step:
    """Qwen's `<tool_call>` holds JSON or raw text, and its first character tells which."""
    if place.at is At.FUNCTION_NAME and kind == ord(">"):
        place = place._replace(at=At.CALL_START)
    elif place.at is At.CALL_START and kind not in WHITE_SPACE and kind != ord("["):
        place = place._replace(at=At.CALL, is_json=kind == ord("{"))
    return t.CODE, place


def step_plain(place: Place, kind: int) -> Step:
    """Step where nothing but a marker leads elsewhere."""
    return (t.THINKING if place.at is At.THINKING else t.CODE), place

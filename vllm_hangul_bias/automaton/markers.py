"""The markers with which models open and close thinking, tool calls and headers."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from vllm_hangul_bias.tokenizer.vocabulary import Vocabulary
from vllm_hangul_bias_kernels import tables as t


class Role(Enum):
    THINK = auto()
    NAMED_THINK = auto()  # a channel's name follows it
    END_THINK = auto()
    TOOL = auto()
    END_TOOL = auto()
    FUNCTION = auto()  # a tool call with no marker around it
    END_FUNCTION = auto()
    HEADER = auto()
    END_HEADER = auto()
    THINK_CHANNEL = auto()  # in a header: the message is a thought
    RECIPIENT = auto()  # in a header: the message is a tool call


THINKING = {
    "<think>": "</think>",
    "[THINK]": "[/THINK]",
    "<|channel>": "<channel|>",
    "<seed:think>": "</seed:think>",
    "<thought>": "</thought>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|reasoning_thinking_start|>": "<|reasoning_thinking_end|>",
}
_NAMED_THINKING = "<|channel>"
# With no end marker, the calls run to the end of the turn.
TOOL_CALLS = {
    "<tool_call>": "</tool_call>",
    "<｜tool▁calls▁begin｜>": "<｜tool▁calls▁end｜>",
    "｜DSML｜": None,
    "<|python_tag|>": None,
    "<|python_start|>": "<|python_end|>",
    "[TOOL_CALLS]": None,
    "<|tool_call>": "<tool_call|>",
    "<start_function_call>": "<end_function_call>",
    "<|tool_call|>": None,
    "<|tool_calls_section_begin|>": "<|tool_calls_section_end|>",
    "<minimax:tool_call>": "</minimax:tool_call>",
    "<seed:tool_call>": "</seed:tool_call>",
    "<|START_ACTION|>": "<|END_ACTION|>",
    "<|action_start|>": "<|action_end|>",
}
HEADERS = {
    "<|start_header_id|>": "<|end_header_id|>",
    "<|header_start|>": "<|header_end|>",
    "<|start|>": "<|message|>",
    "<|channel|>": "<|message|>",
}
# gpt-oss ends a thought, like any message, with a token that other models use to end a turn.
_HARMONY_START, _HARMONY_END = "<|channel|>", "<|end|>"
# Hermes-style and Qwen parsers look for these in the text, whatever tokens spell them.
_SPELLED = {
    "<tool_call>": Role.TOOL,
    "</tool_call>": Role.END_TOOL,
    "<function=": Role.FUNCTION,
    "</function>": Role.END_FUNCTION,
}
_HEADER_WORDS = {"analysis": Role.THINK_CHANNEL, " to=": Role.RECIPIENT}

Pattern = tuple[int, ...]
ThinkingIds = tuple[Sequence[int], Sequence[int]]


@dataclass(frozen=True)
class Markers:
    """`patterns` are strings of kinds. `kinds` holds the kind of each marker token's name."""

    kinds: dict[str, int]
    patterns: tuple[tuple[Pattern, Role], ...]


def known_roles() -> dict[str, Role]:
    """Return every marker's name with its role."""
    roles = {_HARMONY_END: Role.END_THINK}
    for pairs, opening, closing in (
        (THINKING, Role.THINK, Role.END_THINK),
        (TOOL_CALLS, Role.TOOL, Role.END_TOOL),
        (HEADERS, Role.HEADER, Role.END_HEADER),
    ):
        for start, end in pairs.items():
            roles |= {start: opening} | ({end: closing} if end else {})
    return roles | {_NAMED_THINKING: Role.NAMED_THINK}


def text_markers() -> Markers:
    """Return the markers for text whose tokens are unknown: each name counts as one token."""
    return _markers(known_roles() | _SPELLED, {}, [])


def vocabulary_markers(vocabulary: Vocabulary, thinking: ThinkingIds | None = None) -> Markers:
    """Return the markers that a vocabulary has tokens for.

    `thinking` is the ids of the start and end markers, where vLLM knows them.
    """
    names = {control_name(vocabulary, token) for token in vocabulary.control_ids}
    roles = {name: role for name, role in known_roles().items() if name in names}
    if _HARMONY_START not in names:
        roles.pop(_HARMONY_END, None)
    # Only its token starts a thought, since a look-alike in the answer would lift the policy.
    # Any spelling ends one.
    spelled = {end: Role.END_THINK for start, end in THINKING.items() if start in names}
    configured = []
    for ids, role in zip(thinking or (), (Role.THINK, Role.END_THINK), strict=False):
        parts = [
            control_name(vocabulary, token)
            if token in vocabulary.control_ids
            else vocabulary.tokens[token]
            for token in ids
        ]
        configured.append((parts, role))
    return _markers(roles, _SPELLED | spelled, configured)


def control_name(vocabulary: Vocabulary, token: int) -> str:
    return vocabulary.tokens[token].decode(errors="replace")


def _markers(
    tokens: dict[str, Role],
    spelled: dict[str, Role],
    configured: list[tuple[list[str | bytes], Role]],
) -> Markers:
    kinds = {name: t.CONTROL + 1 + index for index, name in enumerate(tokens)}
    patterns: dict[Pattern, Role] = {(kinds[name],): role for name, role in tokens.items()}
    if Role.HEADER in tokens.values():
        spelled = spelled | _HEADER_WORDS
    patterns |= {_spell(text): role for text, role in spelled.items()}
    for parts, role in configured:
        pattern: list[int] = []
        for part in parts:
            if isinstance(part, bytes):
                pattern += _spell(part.decode(errors="ignore"))
            else:
                pattern.append(kinds.setdefault(part, t.CONTROL + 1 + len(kinds)))
        # A configured marker may include the white space of a chat template.
        patterns.setdefault(tuple(bytes(pattern).strip()), role)
    if t.CONTROL + len(kinds) >= t.BEGIN:
        raise ValueError("The reasoning markers are made of too many different control tokens.")
    return Markers(kinds, tuple(item for item in patterns.items() if item[0]))


def _spell(text: str) -> Pattern:
    return tuple(
        ord(char) if char.isascii() else t.SYLLABLE if "가" <= char <= "힣" else t.OTHER
        for char in text
    )

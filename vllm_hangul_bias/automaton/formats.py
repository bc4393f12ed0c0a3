"""How each model marks its thoughts, its tool calls and its headers. One entry for each."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto


class Role(Enum):
    THINK = auto()
    END_THINK = auto()
    CALL = auto()  # its arguments are JSON if they open with `{` or `[{`
    JSON_CALL = auto()  # its arguments are JSON, after a name
    END_CALL = auto()
    FUNCTION = auto()  # a call that may also stand inside another
    END_FUNCTION = auto()
    BREAK = auto()  # it ends whatever is open, and a new message follows
    HEADER = auto()
    END_HEADER = auto()
    # The rest count only in a header.
    THOUGHT_CHANNEL = auto()  # the message will be a thought
    RECIPIENT = auto()  # the message will be a tool call
    THOUGHT_BODY = auto()  # it ends the header, and a thought follows
    ANSWER_BODY = auto()  # it ends the header, and the answer follows


THOUGHT_ROLES = frozenset((Role.THINK, Role.THOUGHT_CHANNEL, Role.THOUGHT_BODY))
CALL_ROLES = frozenset((Role.CALL, Role.JSON_CALL, Role.FUNCTION, Role.RECIPIENT))


@dataclass(frozen=True)
class Format:
    """A marker is written as the model writes it, in any mix of control tokens and plain text.

    think, call: the opening marker, then those that close it. An unclosed call runs to the end.
    needs: a model has this format if it has all of these tokens. By default, if it has the
        token that opens a thought or a call.
    is_plain: its markers count even where they hold no control token.
    parsers: vLLM's parsers of its calls. For a plain thought, the parser that hides it.
    """

    name: str
    think: tuple[str, ...] = ()
    call: tuple[str, ...] = ()
    call_role: Role = Role.CALL
    others: tuple[tuple[str, Role], ...] = ()
    needs: tuple[str, ...] = ()
    is_plain: bool = False
    parsers: tuple[str, ...] = ()

    def markers(self) -> Iterator[tuple[str, Role]]:
        for (start, *ends), opening, closing in (
            (self.think or ("",), Role.THINK, Role.END_THINK),
            (self.call or ("",), self.call_role, Role.END_CALL),
        ):
            if start:
                yield start, opening
            yield from ((end, closing) for end in ends)
        yield from self.others


def _header(start: str, end: str) -> tuple[tuple[str, Role], ...]:
    return (start, Role.HEADER), (end, Role.END_HEADER)


def _breaks(*markers: str) -> tuple[tuple[str, Role], ...]:
    return tuple((marker, Role.BREAK) for marker in markers)


# Many makers train on this one with no tokens for it, so it holds for every model.
HERMES = Format(
    "hermes",
    call=("<tool_call>", "</tool_call>"),
    others=(("<function=", Role.FUNCTION), ("</function>", Role.END_FUNCTION)),
    is_plain=True,
    parsers=(
        *("hermes", "qwen3_json", "qwen3_xml", "qwen3_coder", "granite4", "glm45", "glm47"),
        *("ernie45", "midm-parser", "functionary_v3_llama_31"),
    ),
)
# These read a call that has no marker, and opens the answer with a bracket.
UNMARKED_CALL_PARSERS = ("llama3_json", "llama4_json", "llama4_pythonic", "pythonic", "xlam")
# Its phrases are ordinary English, so only its parser or its name turns it on.
GRANITE_3_2 = Format(
    "granite-3.2",
    think=("Here is my thought process:", "Here is my response:", "Here's my response:"),
    others=(("Here's my thought process:", Role.THINK),),
    is_plain=True,
    parsers=("granite",),
)

FORMATS = (
    Format("think", think=("<think>", "</think>")),
    Format("thought", think=("<thought>", "</thought>")),
    HERMES,
    Format(
        "solar-open",
        think=("<|think|>",),
        call=("<|tool_call:begin|>", "<|tool_call:end|>"),
        call_role=Role.JSON_CALL,
        others=(
            *_header("<|begin|>", "<|content|>"),
            ("<|tool_calls|>", Role.END_HEADER),
            ("<|think|>", Role.THOUGHT_BODY),
            *_breaks("<|end|>"),
        ),
        needs=("<|begin|>", "<|content|>", "<|think|>", "<|end|>"),
    ),
    Format(
        "solar-open-2",
        think=("<|think:start|>", "<|think:end|>"),
        call=("<|tool_call:start|>", "<|tool_call:end|>"),
    ),
    Format(
        "hyperclovax-think",
        think=("<|im_start|>assistant/think\n",),
        call=("<|im_start|>assistant -> tool/function_call\n",),
        others=_breaks("<|im_end|>", "<|im_start|>assistant\n"),
        needs=("<|im_start|>", "<|im_end|>", "<|endofturn|>", "<|stop|>"),
    ),
    Format(
        "exaone-deep", think=("<thought>", "</thought>"), needs=("[|endofturn|]",), is_plain=True
    ),
    Format(
        "harmony",
        others=(
            *_header("<|start|>", "<|message|>"),
            ("<|channel|>", Role.HEADER),
            ("analysis", Role.THOUGHT_CHANNEL),
            ("to=", Role.RECIPIENT),
            *_breaks("<|end|>"),
        ),
        needs=("<|start|>", "<|channel|>", "<|message|>", "<|end|>"),
        parsers=("openai",),
    ),
    Format(
        "muse",
        others=(
            *_header("<|start|>", "<|message|>"),
            ("to=", Role.RECIPIENT),
            ("to=self<|message|>", Role.THOUGHT_BODY),
            ("to=user<|message|>", Role.ANSWER_BODY),
            ("to=commentary<|message|>", Role.ANSWER_BODY),
            *_breaks("<|eom|>"),
        ),
        needs=("<|start|>", "<|message|>", "<|eom|>"),
        parsers=("muse", "musespark", "muse_glimmer"),
    ),
    Format(
        "llama3",
        call=("<|python_tag|>",),
        others=_header("<|start_header_id|>", "<|end_header_id|>"),
        needs=("<|start_header_id|>", "<|end_header_id|>"),
    ),
    Format(
        "llama4",
        think=("<|reasoning_thinking_start|>", "<|reasoning_thinking_end|>"),
        call=("<|python_start|>", "<|python_end|>"),
        others=_header("<|header_start|>", "<|header_end|>"),
    ),
    Format(
        "deepseek",
        call=("<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>"),
        call_role=Role.JSON_CALL,
        parsers=("deepseek_v3", "deepseek_v31"),
    ),
    Format("dsml", call=("｜DSML｜",), parsers=("deepseek_v32", "deepseek_v4", "deepseek_v41")),
    Format(
        "mistral",
        think=("[THINK]", "[/THINK]"),
        call=("[TOOL_CALLS]",),
        call_role=Role.JSON_CALL,
        parsers=("mistral",),
    ),
    Format(
        "gemma4",
        think=("<|channel>", "<channel|>"),
        call=("<|tool_call>", "<tool_call|>"),
        others=(("<|channel>thought\n", Role.THINK),),
        parsers=("gemma4",),
    ),
    Format(
        "functiongemma",
        call=("<start_function_call>", "<end_function_call>"),
        parsers=("functiongemma",),
    ),
    Format("granite3", call=("<|tool_call|>",), parsers=("granite",)),
    GRANITE_3_2,
    Format(
        "granite-3.3",
        think=("<think>", "</think>"),
        others=_breaks("<response>", "</response>"),
        needs=("<|start_of_role|>", "<|start_of_cite|>", "<|tool_call|>"),
        is_plain=True,
    ),
    Format(
        "kimi-k2",
        call=("<|tool_calls_section_begin|>", "<|tool_calls_section_end|>"),
        call_role=Role.JSON_CALL,
        parsers=("kimi_k2",),
    ),
    Format(
        "kimi-k3",
        think=("<|open|>think<|sep|>", "<|close|>think<|sep|>", "<|open|>response<|sep|>"),
        call=("<|open|>tools<|sep|>", "<|close|>tools<|sep|>"),
        others=_breaks("<|close|>response<|sep|>", "<|close|>message<|sep|>"),
        needs=("<|open|>", "<|close|>", "<|sep|>"),
        parsers=("kimi_k3",),
    ),
    Format("liquid", call=("<|tool_call_start|>", "<|tool_call_end|>"), parsers=("lfm2",)),
    Format(
        "minimax-m2", call=("<minimax:tool_call>", "</minimax:tool_call>"), parsers=("minimax_m2",)
    ),
    Format(
        "seed",
        think=("<seed:think>", "</seed:think>"),
        call=("<seed:tool_call>", "</seed:tool_call>"),
        parsers=("seed_oss",),
    ),
    Format(
        "cohere",
        think=("<|START_THINKING|>", "<|END_THINKING|>"),
        call=("<|START_ACTION|>", "<|END_ACTION|>"),
        parsers=("cohere_command3", "cohere_command4"),
    ),
    Format("internlm", call=("<|action_start|>", "<|action_end|>"), parsers=("internlm",)),
)

# It returns the thought as the start of the answer.
_PARSERS_THAT_SHOW_THOUGHTS = ("minimax_m2_append_think",)


def hides_thoughts(reasoning_parser: str | None) -> bool:
    """Whether this reasoning parser of vLLM's keeps a thought out of the user's answer."""
    return bool(reasoning_parser) and reasoning_parser not in _PARSERS_THAT_SHOW_THOUGHTS

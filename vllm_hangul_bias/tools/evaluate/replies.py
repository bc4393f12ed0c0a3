"""What a model gives back."""

from dataclasses import dataclass

from vllm_hangul_bias.tools.readers.messages import ToolCall


@dataclass(frozen=True)
class Reply:
    """A finished answer. `tokens` and `seconds` are None where they are unknown."""

    answer: str
    finish_reason: str  # in the words of OpenAI's chat API
    tokens: int | None = None
    seconds: float | None = None
    tool_calls: tuple[ToolCall, ...] = ()

    @property
    def is_cut_off(self) -> bool:
        return self.finish_reason == "length"


@dataclass(frozen=True)
class Failure:
    error: str

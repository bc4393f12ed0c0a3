"""What a model gives back, and what `eval` needs of a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from vllm_hangul_bias.tools.evaluate.plan import Arm, Batch, Question

# Asked once under each policy before a run, to find faults early and to warm the model up.
GREETING = "안녕하세요"


@dataclass(frozen=True)
class Reply:
    """A finished answer. `tokens` and `seconds` are None where they are unknown."""

    answer: str
    finish_reason: str
    tokens: int | None
    seconds: float | None

    @property
    def is_cut_off(self) -> bool:
        return self.finish_reason == "length"


@dataclass(frozen=True)
class Failure:
    error: str


Keep = Callable[[Question, Reply | Failure], None]


class Backend(Protocol):
    @property
    def settings(self) -> dict[str, Any]:
        """All that decides an answer besides its question and policy. Holds no secret."""

    def verify(self, arms: Sequence[Arm]) -> None:
        """Raise ValueError or OSError unless these policies would really be applied."""

    def ask(self, arm: Arm, batches: Sequence[Batch], keep: Keep) -> None:
        """Pass each outcome to `keep` as it arrives. Raise ConnectionError on giving up."""

"""What `eval` needs of a model."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from vllm_hangul_bias.tools.evaluate.plan import Arm, Batch, Question
from vllm_hangul_bias.tools.evaluate.replies import Failure, Reply

# Asked once under each policy before a run, to find faults early and to warm the model up.
GREETING = "안녕하세요"

Keep = Callable[[Question, Reply | Failure], None]


class Backend(Protocol):
    @property
    def settings(self) -> dict[str, Any]:
        """All that decides an answer besides its request and policy. Holds no secret."""

    def refusals(self, questions: Sequence[Question]) -> dict[Question, str]:
        """Return why, for each question that is known to be more than the model can take."""

    def verify(self, arms: Sequence[Arm], questions: Sequence[Question]) -> None:
        """Raise ValueError or OSError unless these policies would really be applied."""

    def ask(self, arm: Arm, batches: Sequence[Batch], keep: Keep) -> None:
        """Pass each outcome to `keep` as it arrives. Raise ConnectionError on giving up."""

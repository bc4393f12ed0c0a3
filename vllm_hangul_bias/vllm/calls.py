"""The caller's call that the running task serves. It may make several of the engine's requests."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vllm_hangul_bias.vllm.reports import Report


@dataclass
class Call:
    http_request: Any = None
    reports: list["Report"] = field(default_factory=list)
    is_beam_search: bool = False
    is_scoring: bool = False  # it reads the probabilities of labels, and writes no answer


current_call: ContextVar[Call | None] = ContextVar("hangul_bias_call", default=None)


def in_scoring() -> bool:
    call = current_call.get()
    return call is not None and call.is_scoring


def is_counted() -> bool:
    """No policy acts on beam search or scoring, so their many inner requests are not counted."""
    call = current_call.get()
    return call is None or not (call.is_beam_search or call.is_scoring)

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
    # No policy acts on beam search, so its many inner requests are not counted.
    is_beam_search: bool = False


current_call: ContextVar[Call | None] = ContextVar("hangul_bias_call", default=None)


def in_beam_search() -> bool:
    call = current_call.get()
    return call is not None and call.is_beam_search

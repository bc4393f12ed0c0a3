"""Carry each step's overrides from the worker to the frontend, beside that step's tokens.

vLLM has no field for a processor's findings. It does carry a number for each request and step, its
count of NaNs, and acts only on a positive one. So overrides travel there as `~bits`, which is
negative. Bit `i` stands for the step's token `i`. Bits past the tokens that were kept are ignored,
which leaves out rejected drafts. The worker keeps no total that preemption could lose.
"""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import partial
from typing import Any, Protocol

from vllm.v1.outputs import AsyncModelRunnerOutput

from vllm_hangul_bias.vllm.hooks import When, install
from vllm_hangul_bias_kernels.slots import Overridden

MAX_TOKENS_A_STEP = 63  # the number is 64 bits wide


class Adapter(Protocol):
    def request_ids(self, runner: Any) -> Mapping[int, str]:
        """Return whose each slot is in this step, as a copy."""


_step: ContextVar[list[tuple[Adapter, Overridden]] | None] = ContextVar("step", default=None)


def note(adapter: Adapter, overridden: Overridden) -> None:
    """Keep what a call of the processor found. Under speculation a step may have several."""
    if (calls := _step.get()) is not None:
        calls.append((adapter, overridden))


def collect(original: Any, runner: Any, *args: Any, **options: Any) -> Any:
    calls: list[tuple[Adapter, Overridden]] = []
    token = _step.set(calls)
    try:
        output = original(runner, *args, **options)
    finally:
        _step.reset(token)
    if calls and output is not None:
        # Once vLLM has the sampled tokens on the host, it also has what was copied before them.
        write = partial(_write, calls[0][0].request_ids(runner), [found for _, found in calls])
        if isinstance(output, AsyncModelRunnerOutput):
            install(When.COUNTING_OUTPUT, output.__class__)
            output.write_hangul_bias_overrides = write
        else:
            write(output)
    return output


def deliver(original: Any, pending: Any) -> Any:
    output = original(pending)
    write: Callable[[Any], None] | None = vars(pending).pop("write_hangul_bias_overrides", None)
    if write:
        write(output)
    return output


def _write(request_ids: Mapping[int, str], calls: list[Overridden], output: Any) -> None:
    # For every request: the scheduler repeats its last number until it gets another.
    numbers = dict.fromkeys(output.req_ids, ~0)
    for overridden in calls:
        for slot, place in overridden():
            numbers[request_ids[slot]] &= ~(1 << place)
    # A row with a NaN has no top token.
    nans = {name: count for name, count in (output.num_nans_in_logits or {}).items() if count}
    output.num_nans_in_logits = numbers | nans


def overrides_in(engine_core_output: Any) -> int | None:
    """Return None for tokens that came with no count, as from a runner that the hook misses."""
    number, tokens = engine_core_output.num_nans_in_logits, len(engine_core_output.new_token_ids)
    if number < 0:
        return (~number & (1 << tokens) - 1).bit_count()
    return 0 if number or not tokens else None

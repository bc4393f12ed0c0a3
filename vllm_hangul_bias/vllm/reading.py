"""Hooks that read each prompt in the frontend, so that no worker holds its batch for one."""

import asyncio
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from vllm_hangul_bias.automaton.prompts import ReadIds
from vllm_hangul_bias.policy.policy import OFF, Reading
from vllm_hangul_bias.vllm.calls import in_scoring
from vllm_hangul_bias.vllm.requests import Heading, with_heading, with_reading

# vLLM prepares a rendered prompt on its event loop. One this short takes a few milliseconds to
# read at worst, which is when it is all short turns.
LONGEST_ON_THE_LOOP = 512

# The ids that this task's request holds, and what a thread has read in them.
_read_ahead: ContextVar[tuple[list[int], ReadIds] | None] = ContextVar("read_ahead", default=None)


def read_prompt(original: Any, input_processor: Any, *args: Any, **options: Any) -> Any:
    request = original(input_processor, *args, **options)
    params, gate = request.sampling_params, input_processor.hangul_bias_gate
    if params is None:
        return request
    # Embeddings have no text, and no token has the id -1.
    given, ids = params.extra_args, request.prompt_token_ids or [-1] * len(request.prompt_embeds)
    ahead = _read_ahead.get()
    read: ReadIds | None
    if in_scoring():
        read = ReadIds(Reading(OFF), len(ids))
    elif ahead and ahead[0] is ids:
        read = ahead[1]
    else:
        read = gate.read(given, ids, has_media=bool(request.mm_features))
    if read:
        params.extra_args = with_reading(given, read, len(ids))
    if gate.rollout.mode.counts:
        policy = gate.policy(given)
        ran = read.reading.policy if read else policy
        heading = Heading(gate.model_name, policy.label, str(ran), gate.rollout.is_shadow(given))
        params.extra_args = with_heading(params.extra_args, heading)
    return request


async def read_ahead(
    original: Any, engine: Any, request_id: str, prompt: Any, params: Any, *args: Any, **rest: Any
) -> Any:
    ids = prompt.get("prompt_token_ids") if isinstance(prompt, dict) else None
    read = None
    if (
        ids
        and len(ids) > LONGEST_ON_THE_LOOP
        and hasattr(params, "extra_args")
        and not in_scoring()
    ):
        gate, has_media = engine.input_processor.hangul_bias_gate, bool(prompt.get("mm_hashes"))
        # vLLM's own validation, which comes next, refuses a bad policy or too long a prompt.
        with suppress(ValueError):
            if len(ids) <= engine.model_config.max_model_len:
                read = await asyncio.to_thread(
                    gate.read, params.extra_args, ids, has_media=has_media
                )
    token = _read_ahead.set((ids, read) if ids and read else None)
    try:
        return await original(engine, request_id, prompt, params, *args, **rest)
    finally:
        _read_ahead.reset(token)

"""Refuse a model runner that would leave the processor out, as a platform's own may."""

from typing import Any
from weakref import WeakSet

from vllm_hangul_bias.vllm.flag import is_named
from vllm_hangul_bias.vllm.hooks import When, install
from vllm_hangul_bias.vllm.names import cannot_start

# The adapters that a runner in this process has built, and kept.
built: WeakSet[Any] = WeakSet()


def check_runner(original: Any, wrapper: Any, *args: Any, **options: Any) -> Any:
    """This is the last step of a worker's set-up that every platform shares."""
    result = original(wrapper, *args, **options)
    config = wrapper.vllm_config
    if not is_named(config.model_config.logits_processors) or not _samples(config):
        return result
    runner = getattr(wrapper.worker, "model_runner", wrapper.worker)
    name = f"{type(runner).__module__}.{type(runner).__name__}"
    if not built:
        raise cannot_start(
            f"The model runner {name} builds no custom logits processor, so no policy would apply."
        )
    batch = getattr(runner, "input_batch", None)
    if config.scheduler_config.async_scheduling and not getattr(
        batch, "logitsprocs_need_output_token_ids", True
    ):
        raise cannot_start(
            f"The model runner {name} shows a processor -1 in place of each new token. "
            "Add --no-async-scheduling."
        )
    if any(adapter.biaser.rollout.mode.counts for adapter in built):
        install(When.COUNTING_RUNNER, runner.__class__)
    return result


def _samples(config: Any) -> bool:
    from vllm.distributed import get_pp_group

    return config.parallel_config.pipeline_parallel_size == 1 or get_pp_group().is_last_rank

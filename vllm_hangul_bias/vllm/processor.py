"""The class that vLLM loads. It has two interfaces for a processor, one for each model runner."""

import pkgutil
from contextlib import suppress
from typing import Any

from vllm_hangul_bias.vllm import worker
from vllm_hangul_bias.vllm.hooks import When, install
from vllm_hangul_bias.vllm.requests import requested_policy

_INTERFACES = (
    "vllm.v1.sample.logits_processor:LogitsProcessor",  # V1, up to vLLM 0.33
    "vllm.v1.worker.gpu.sample.logits_processor:LogitsProcessor",  # V2, from 0.31
)


class HangulBiasProcessor:
    """Calling it returns the adapter for the runner that called."""

    def __new__(cls, vllm_config: Any, *given: Any) -> Any:
        # V1 gives a device and whether to pin memory, and V2 the state of its requests.
        path = "runner_v1:V1Adapter" if len(given) == 2 else "runner_v2:V2Adapter"
        adapter = pkgutil.resolve_name(f"{__package__}.{path}")(vllm_config, *given)
        worker.built.add(adapter)
        return adapter

    @classmethod
    def validate_params(cls, sampling_params: Any) -> None:
        requested_policy(sampling_params.extra_args)


for _interface in _INTERFACES:
    with suppress(ImportError):
        pkgutil.resolve_name(_interface).register(HangulBiasProcessor)

# Here, since nothing else tells a worker of the flag before its runner might ignore it.
install(When.IN_WORKER)

import os
from importlib import import_module
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, settings

# Before torch, Triton or vLLM is imported: each reads these once.
os.environ.update(
    OMP_NUM_THREADS="1",  # the other core is the other worker's
    TRITON_INTERPRET="1",
    VLLM_TARGET_DEVICE="cpu",
    CUDA_VISIBLE_DEVICES="",
    VLLM_NO_USAGE_STATS="1",
    DO_NOT_TRACK="1",
    HF_HUB_DISABLE_TELEMETRY="1",
)
import_module("support.cpu_vllm.sitecustomize")
if find_spec("triton"):
    import_module("support.cpu_vllm.quick_interpreter")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(params=["kernel", "torch"])
def each_back_end(request, monkeypatch):
    monkeypatch.setattr(
        "vllm_hangul_bias_kernels.dispatch.runs_triton", lambda _: request.param == "kernel"
    )


@pytest.fixture(scope="session")
def server():
    """One server for every test that needs no other flags."""
    from support.server import SCALE_OUT, serve

    with serve(
        "--logits-processors",
        "hangul_bias",
        "--logprobs-mode",
        "processed_logits",
        *SCALE_OUT,
    ) as running:
        yield running

"""Time the host's work in a step on vLLM's V1 model runner. It needs a vLLM from 0.22 to 0.33.

    python scripts/benchmarks/bench_runner_v1.py

The kernel is launched into a driver that does nothing, and no memory is pinned.
"""

import os
from types import SimpleNamespace

os.environ.update(VLLM_TARGET_DEVICE="cpu", CUDA_VISIBLE_DEVICES="", TRITON_INTERPRET="0")
os.environ.update(VLLM_NO_USAGE_STATS="1", VLLM_LOGGING_LEVEL="ERROR")

import timing
import torch
import workload
from absent_gpu import AbsentGpu
from vllm import SamplingParams
from vllm.engine.arg_utils import EngineArgs

from vllm_hangul_bias.vllm import biaser
from vllm_hangul_bias.vllm.runner_v1 import V1Adapter
from vllm_hangul_bias_kernels import dispatch

STEPS = 200


def step(adapter: V1Adapter, width: int, policy: str, rows: int) -> float:
    logits, params = torch.empty(rows, width), SamplingParams(extra_args={"hangul_bias": policy})
    outputs: list[list[int]] = [[] for _ in range(rows)]
    added = [(row, params, [5] * workload.PROMPT, output) for row, output in enumerate(outputs)]
    adapter.update_state(SimpleNamespace(removed=range(max(workload.ROWS)), added=added, moved=()))

    def append(_: int) -> None:
        for output in outputs:
            output.append(5)

    def append_and_apply(index: int) -> None:
        append(index)
        adapter.update_state(None)
        adapter.apply(logits)

    def catch_up() -> None:
        adapter.apply(logits)

    times = timing.race({"ours": append_and_apply, "vLLM's": append}, STEPS, reset=catch_up)
    return times["ours"] - times["vLLM's"]


def main() -> None:
    AbsentGpu("sm_90")
    dispatch.runs_triton = lambda device: True
    biaser.check_kernel = lambda *_: None
    config = EngineArgs(
        workload.SMALL_MODEL, max_num_seqs=max(workload.ROWS)
    ).create_engine_config()
    adapter = V1Adapter(config, torch.device("cpu"), False)
    width = config.model_config.get_vocab_size()
    timing.print_set_up("vllm", "torch", "triton")
    rows = (
        {"Rows": n} | {policy: step(adapter, width, policy, n) for policy in ("ko", "off")}
        for n in workload.ROWS
    )
    timing.print_table("A step, in µs", rows)


if __name__ == "__main__":
    main()

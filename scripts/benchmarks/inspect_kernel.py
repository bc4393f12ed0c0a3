"""Compile the kernel for a GPU that need not be there, and report what its speed depends on.

python scripts/benchmarks/inspect_kernel.py MASK_FILE [--target sm_90]
"""

import argparse
import json
import re
import subprocess
import tempfile
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import torch
import triton
import workload
from absent_gpu import TARGETS, AbsentGpu
from torch.utils._python_dispatch import TorchDispatchMode

from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.automaton.self_check import KernelMismatch, check_kernel
from vllm_hangul_bias.categories.mask_file import load_masks
from vllm_hangul_bias.policy.policy import Policy, Reading
from vllm_hangul_bias_kernels.bias_triton import bias_kernel
from vllm_hangul_bias_kernels.layout import pack_tables
from vllm_hangul_bias_kernels.slots_triton import TritonSlots

REQUESTS, POSITIONS = 128, 4096
CPU = torch.device("cpu")


def launch_as_vllm_would(rules: Rules, counts: bool) -> None:
    """The start-up check, then batches of several sizes, and slices of them at odd offsets."""
    history = torch.zeros(REQUESTS, POSITIONS, dtype=torch.int32)
    slots = TritonSlots(rules.tables, history, CPU, counts)
    # Nothing runs on an absent GPU, so the check fails, but only after its first launch.
    with suppress(KernelMismatch):
        check_kernel(rules, slots, history, CPU)
    (batch,) = workload.batches(history, 1, 1, CPU)
    logits = torch.zeros(len(history), rules.tables.vocab_size)
    for first, rows in ((0, 1), (1, 16), (3, 33)):
        workload.admit_all(slots, rules, workload.requests("mixed", rows))
        columns = {name: column[first : first + rows] for name, column in vars(batch).items()}
        slots.apply(logits[:rows], SimpleNamespace(**columns))


class Operations(TorchDispatchMode):
    """Records the bytes that each torch operation returns. With none, nothing can sync."""

    def __init__(self) -> None:
        super().__init__()
        self.sizes: list[tuple[str, int]] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        self.sizes.append((func.__name__, getattr(result, "nbytes", 0)))
        return result


def host_work(rules: Rules, gpu: AbsentGpu, counts: bool) -> dict[str, int]:
    """What the host does for a batch of requests that share a policy."""
    history = torch.zeros(REQUESTS, POSITIONS, dtype=torch.int32)
    slots = TritonSlots(rules.tables, history, CPU, counts)
    (batch,) = workload.batches(history, 1, 1, CPU)
    logits = torch.empty(REQUESTS, rules.tables.vocab_size)
    with Operations() as admission:
        workload.admit_all(slots, rules, workload.requests("ko", REQUESTS))
    launched = gpu.launches
    with Operations() as step:
        slots.apply(logits, batch)
    uploads = [size for name, size in admission.sizes if name.startswith("copy_")]
    return {
        f"bytes uploaded for {REQUESTS} requests": sum(uploads),
        "bytes of tables": pack_tables(rules.tables, slots.layout.block)[1].nbytes,
        "bytes for each slot": 4 * (slots.layout.policy_words + slots.layout.request_words),
        "launches in a step": gpu.launches - launched,
        "torch operations in a step": len(step.sizes),
    }


def resources(assembly: dict[str, Any]) -> dict[str, int]:
    if "amdgcn" in assembly:
        code = assembly["amdgcn"]
        patterns = (r"\.vgpr_count: +(\d+)", r"\.vgpr_spill_count: +(\d+)")
        wide = ("_load_dwordx4", "_store_dwordx4")
    else:
        with tempfile.NamedTemporaryFile() as cubin:
            cubin.write(assembly["cubin"])
            cubin.flush()
            command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", cubin.name]
            code = assembly["ptx"] + subprocess.check_output(command, text=True)
        patterns, wide = (r"REG:(\d+)", r"STACK:(\d+)"), ("ld.global.v4", "st.global.v4")
    values = [int(re.findall(pattern, code)[0]) for pattern in patterns] + [*map(code.count, wide)]
    return dict(
        zip(("registers", "spilled", "16-byte loads", "16-byte stores"), values, strict=True)
    )


def traffic(rules: Rules, policy: Policy) -> dict[str, float]:
    """What a row moves between characters, as a share of a dense pass."""
    changes = torch.from_numpy(workload.first_bias(rules, Reading(policy)) != 0).float()[None]
    return {
        f"{4 * logits}-byte pieces": round(torch.max_pool1d(changes, logits).mean().item(), 3)
        for logits in (4, 8)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("masks", metavar="MASK_FILE")
    parser.add_argument("--target", choices=TARGETS, action="append", help="default: all")
    args = parser.parse_args()
    masks = load_masks(args.masks)
    rules = Rules(masks, workload.model_width(masks))
    report: dict[str, object] = {}
    for target in args.target or TARGETS:
        gpu = AbsentGpu(target)
        for name, counts in ((target, False), (f"{target}, counting", True)):
            known = len(gpu.variants(bias_kernel))
            launch_as_vllm_would(rules, counts)
            variants = gpu.variants(bias_kernel)[known:]
            code = resources(variants[0].asm)
            report[name] = {"variants": len(variants), **code, **host_work(rules, gpu, counts)}
    policies = (Policy("ko"), Policy(entries=(("hangul", 1.2),)), Policy("utf8"))
    report["logits touched"] = {str(policy): traffic(rules, policy) for policy in policies}
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()

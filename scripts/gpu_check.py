"""Check the kernel against the torch path on a GPU, and time it beside its peers.

    python scripts/gpu_check.py MASK_FILE

It needs torch, Triton 3.6 or later, NumPy, safetensors and a file from `hangul-bias masks`. This
project need not be installed. With no GPU it runs small, interpreted, and times nothing.
"""

import argparse
import math
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

ROOT = Path(__file__).resolve().parents[1]
sys.path += [str(ROOT), str(ROOT / "kernels"), str(ROOT / "scripts" / "benchmarks")]
HAS_GPU = torch.cuda.is_available()
os.environ["TRITON_INTERPRET"] = "0" if HAS_GPU else "1"

import triton

if tuple(map(int, triton.__version__.split(".")[:2])) < (3, 6):
    sys.exit(f"The kernel needs Triton 3.6 or later, and this is {triton.__version__}.")

import timing
import workload

from vllm_hangul_bias.automaton.compiler import BLOCK, Rules
from vllm_hangul_bias.categories.mask_file import load_masks
from vllm_hangul_bias.policy.policy import Policy
from vllm_hangul_bias_kernels import slots_triton
from vllm_hangul_bias_kernels.bias_torch import TorchSlots
from vllm_hangul_bias_kernels.slots_triton import TritonSlots

DEVICE = torch.device("cuda" if HAS_GPU else "cpu")
STEPS = 50
SECTOR = 8  # logits in 32 bytes
CHECKED = (
    Policy("ko-strict"),
    Policy("ko", (("hangul", 1.2), ("special_char", -0.8)), gloss=True, quote="never"),
    Policy("ja", allow="契約"),
    Policy("ko-prefer", quote="always"),
    Policy("utf8"),
    Policy("off"),
)
CASES = {mix: (mix, workload.KOREAN) for mix in workload.MIXES}
CASES["ko, quoting in fences"] = ("ko", workload.AGENT)
OURS, FLOOR = "kernel", "bare pass"
SAME_JOB = ("dense add", "compiled add", "index_add_")


def check(rules: Rules, rows: int, steps: int) -> None:
    """Exit unless both back ends give the same bits.

    Each request has one draft, often wrong. Steps are skipped, as after accepted drafts, and the
    slots are taken again under other policies, as after preemption.
    """
    tokens = workload.spell(rules.masks.vocabulary, workload.AGENT + workload.KOREAN[:40])
    history = workload.histories(tokens, rows, workload.PROMPT + steps)
    kernel, plain = TritonSlots(rules.tables, history.to(DEVICE)), TorchSlots(rules.tables, history)
    for step, batch in enumerate(workload.batches(history, workload.PROMPT, steps)):
        if step % 5 in (1, 2):
            continue
        if step % 10 == 0:
            given = [CHECKED[(row + step // 10) % len(CHECKED)] for row in range(rows)]
            for slots in (kernel, plain):
                workload.admit_all(slots, rules, given)
        drafts = batch.input_ids.roll(1).index_fill(0, torch.tensor(step % rows), -1)
        pairs = {
            "expanded_idx_mapping": (batch.expanded_idx_mapping,) * 2,
            "expanded_local_pos": (batch.expanded_local_pos, batch.expanded_local_pos + 1),
            "input_ids": (batch.input_ids, drafts),
            "pos": (batch.pos, batch.pos + 1),
        }
        columns = {name: torch.stack(pair, dim=1).flatten() for name, pair in pairs.items()}
        expected = torch.randn(2 * rows, rules.tables.vocab_size)
        expected[:, ::7], expected[:, ::11] = -torch.inf, -0.0
        found = expected.to(DEVICE, copy=True)
        kernel.apply(found, SimpleNamespace(**{n: c.to(DEVICE) for n, c in columns.items()}))
        plain.apply(expected, SimpleNamespace(**columns))
        differs = found.cpu().view(torch.int32) != expected.view(torch.int32)
        if wrong := differs.nonzero().tolist():
            sys.exit(f"{len(wrong):,} logits differ in step {step}; (row, token): {wrong[:5]}")


def peers(logits: torch.Tensor, bias: torch.Tensor) -> dict[str, timing.Step]:
    """`bias` is [1 or rows, vocab], built beforehand. No peer pays for following the text."""
    rows, width = logits.shape
    torch.compiler.reset()
    compiled = torch.compile(_add, dynamic=False, backend="inductor" if HAS_GPU else "eager")
    ids = bias.flatten().nonzero()[:, 0]
    target = logits.view(rows // len(bias), -1)
    values = bias.flatten()[ids].expand(len(target), -1)
    sectors = (ids // SECTOR).unique().numel() * len(target)
    touched = logits.view(-1)[: sectors * SECTOR]
    found: dict[str, timing.Step] = {
        FLOOR: lambda _: touched.neg_(),
        "dense add": lambda _: _add(logits, bias),
        "compiled add": lambda _: compiled(logits, bias),
        "index_add_": lambda _: target.index_add_(1, ids, values),
    }
    return found | (_partial_peers(logits, bias.expand(rows, width)) if HAS_GPU else {})


def _add(logits: torch.Tensor, bias: torch.Tensor) -> None:
    logits.add_(bias)


def _partial_peers(logits: torch.Tensor, bias: torch.Tensor) -> dict[str, timing.Step]:
    """Those that do part of the job, where they can be imported."""
    rows, found = len(logits), dict[str, timing.Step]()
    with suppress(ImportError):
        from xgrammar import apply_token_bitmask_inplace

        allowed = torch.nn.functional.pad(bias > -1000, (0, -bias.shape[1] % 32)).cpu().numpy()
        words = np.packbits(allowed, axis=1, bitorder="little").view(np.int32)
        bitmask = torch.from_numpy(words).to(DEVICE)
        found["xgrammar, bans only"] = lambda _: apply_token_bitmask_inplace(logits, bitmask)
    with suppress(ImportError):
        from vllm.v1.worker.gpu.sample.logit_bias import apply_logit_bias

        values, ids = bias.topk(1024, largest=False)
        slots, ids = torch.arange(rows, device=DEVICE), ids.int()
        none = torch.zeros(rows, dtype=torch.int32, device=DEVICE)
        unused = (none, none, none, ids)
        arguments = (logits, slots, slots, none, ids, none + 1024, ids, values, *unused)
        found["logit_bias, 1,024 ids"] = lambda _: apply_logit_bias(*arguments)
    return found


def contest(rules: Rules, case: str, rows: int) -> dict[str, object]:
    mix, text = CASES[case]
    tokens = workload.spell(rules.masks.vocabulary, text)
    history = workload.histories(tokens, rows, workload.PROMPT + STEPS).to(DEVICE)
    slots, given = TritonSlots(rules.tables, history), workload.policies(mix, rows)
    batches = workload.batches(history, workload.PROMPT, STEPS)
    logits = torch.randn(rows, rules.tables.vocab_size, device=DEVICE)
    bias = np.array([workload.first_bias(rules, policy) for policy in dict.fromkeys(given)])
    contenders: dict[str, timing.Step] = {OURS: lambda step: slots.apply(logits, batches[step])}
    contenders |= peers(logits, torch.from_numpy(bias).to(DEVICE))
    times = race(contenders, STEPS, lambda: workload.admit_all(slots, rules, given))
    ratios = {
        "fastest peer / kernel": min(times[name] for name in SAME_JOB) / times[OURS],
        "kernel / bare pass": times[OURS] / times[FLOOR],
    }
    return {"Policies": case, "Rows": rows, **times, **ratios}


def admissions(rules: Rules, prompt: int, answer: int) -> dict[str, float]:
    """The work that grows with a request's length, and is done once."""
    tokens = workload.spell(rules.masks.vocabulary, workload.HAN[:4000] + workload.KOREAN)
    history = workload.histories(tokens, 1, prompt + answer).to(DEVICE)
    slots, ko = TritonSlots(rules.tables, history), [Policy("ko")]
    (resumed,) = workload.batches(history, workload.PROMPT + answer, 1)
    logits = torch.zeros(1, rules.tables.vocab_size, device=DEVICE)
    contenders: dict[str, timing.Step] = {
        f"A prompt of {prompt:,} tokens": lambda _: workload.admit_all(slots, rules, ko, prompt),
        f"Resuming after {answer:,}": lambda _: slots.apply(logits, resumed),
    }
    return race(contenders, 1, lambda: workload.admit_all(slots, rules, ko))


def race(
    contenders: dict[str, timing.Step], steps: int, reset: Callable[[], None]
) -> dict[str, float]:
    if HAS_GPU:
        return timing.race(contenders, steps, reset=reset, wait=torch.cuda.synchronize)
    reset()
    for contender in contenders.values():
        contender(0)
    return dict.fromkeys(contenders, math.nan)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("masks", metavar="MASK_FILE")
    parser.add_argument("--block", type=int, default=BLOCK, help="for tuning")
    parser.add_argument("--programs", type=int, default=slots_triton.PROGRAMS, help="for tuning")
    args = parser.parse_args()
    slots_triton.PROGRAMS = args.programs
    torch.manual_seed(0)
    masks = load_masks(args.masks)
    rules = Rules(masks, workload.model_width(masks), block=args.block)
    for rows, steps in ((1, 60), (7, 60), (128, 20)) if HAS_GPU else ((2, 4),):
        check(rules, rows, steps)
    check(
        Rules(masks, rules.tables.vocab_size + 3, block=args.block),
        *((7, 20) if HAS_GPU else (1, 1)),
    )
    print("The kernel and the torch path agree bit for bit.")
    timing.print_set_up("torch")
    name = torch.cuda.get_device_name() if HAS_GPU else "With no GPU, nothing is timed"
    print(f"{name}. Triton {triton.__version__}, {rules.tables.vocab_size:,} tokens.")
    sizes = workload.ROWS if HAS_GPU else (2,)
    contests = (contest(rules, case, rows) for case in CASES for rows in sizes)
    timing.print_table("A step, in µs, host time included", contests)
    lengths = (workload.LONG_PROMPT, workload.LONG_ANSWER) if HAS_GPU else (100, 4)
    timing.print_table("Once for a request, in µs", [admissions(rules, *lengths)])


if __name__ == "__main__":
    main()

"""Check the kernel against the torch path on a GPU, and time it beside its peers.

    python scripts/gpu_check.py MASK_FILE

It needs torch, Triton 3.6 or later, NumPy, safetensors and a file from `hangul-bias masks`. This
project need not be installed. With no GPU it runs small, interpreted, and times nothing.
"""

import argparse
import itertools
import math
import os
import sys
from collections.abc import Callable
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
from workload import PROMPT, Request

from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.automaton.matcher import Matcher
from vllm_hangul_bias.automaton.self_check import check_kernel
from vllm_hangul_bias.categories.mask_file import load_masks
from vllm_hangul_bias_kernels.slots_torch import TorchSlots
from vllm_hangul_bias_kernels.slots_triton import TritonSlots

CPU = torch.device("cpu")
DEVICE = torch.device("cuda") if HAS_GPU else CPU
STEPS = 50 if HAS_GPU else 1
SECTOR = 8  # logits in 32 bytes
# Each is a kind of request, and the drafts that each has in a step.
CONTESTS = [(case, 0) for case in workload.CASES if case != "off"] + [("mixed", 3)]
OURS, FLOOR = "kernel", "bare pass"
SAME_JOB = ("dense add", "compiled add", "index_add_")
TUNING: dict[str, int] = {}


def engine(
    rules: Rules, given: list[Request], length: int, counts: bool = False
) -> tuple[torch.Tensor, TritonSlots]:
    """As in vLLM, the history is in pinned host memory, which the kernel reads over the bus."""
    history = workload.histories(rules, [request.answer for request in given], length)
    history = history.pin_memory() if HAS_GPU else history
    return history, TritonSlots(rules.tables, history, DEVICE, counts, **TUNING)


def check(rules: Rules, rows: int, steps: int, counts: bool = False) -> None:
    """Exit unless both back ends give the same bits, and count the same overrides.

    Each request has one accepted draft a step. Half-way, the slots are taken by other requests.
    """
    cases = itertools.islice(itertools.cycle(workload.CASES), 2, 2 + rows)
    given = [workload.requests(case, 1, seed)[0] for seed, case in enumerate(cases)]
    history, kernel = engine(rules, given, 2 * steps, counts)
    plain = TorchSlots(rules.tables, history, CPU, counts)
    for step, batch in enumerate(workload.batches(history, PROMPT, steps, CPU, drafts=1)):
        if step in (0, steps // 2):
            for slots in (kernel, plain):
                workload.admit_all(slots, rules, given[::-1] if step else given)
        # vLLM's placeholder for a draft.
        batch.input_ids[2 * (step % rows) + 1] = -1
        expected = torch.randn(2 * rows, rules.tables.vocab_size)
        expected[:, ::7], expected[:, ::11] = -torch.inf, -0.0
        found = expected.to(DEVICE, copy=True)
        columns = {
            name: torch.as_tensor(value, device=DEVICE) for name, value in vars(batch).items()
        }
        counted = kernel.apply(found, SimpleNamespace(**columns))
        right = plain.apply(expected, batch)
        differs = found.cpu().view(torch.int32) != expected.view(torch.int32)
        if wrong := differs.nonzero().tolist():
            sys.exit(f"{len(wrong):,} logits differ in step {step}; (row, token): {wrong[:5]}")
        if counted and right and counted() != right():
            sys.exit(f"Step {step} has overrides at {right()}, and the kernel found {counted()}.")


def peers(logits: torch.Tensor, bias: torch.Tensor) -> dict[str, timing.Step]:
    """`bias` is [1 or rows, vocab], built beforehand. No peer pays for following the text."""
    ids = bias.flatten().nonzero()[:, 0]
    target = logits.view(len(logits) // len(bias), -1)
    values = bias.flatten()[ids].expand(len(target), -1)
    sectors = (ids // SECTOR).unique().numel() * len(target)
    touched = logits.view(-1)[: sectors * SECTOR]
    found: dict[str, timing.Step] = {
        FLOOR: lambda _: touched.neg_(),
        "dense add": lambda _: _add(logits, bias),
        "index_add_": lambda _: target.index_add_(1, ids, values),
    }
    for name, build in list(OPTIONAL_PEERS.items()):
        try:
            step = build(logits, bias)
            step(0)
        except Exception as error:  # A missing library or compiler may raise anything.
            reason = str(error).strip().partition("\n")[0]
            print(f"Skipping {name}: {type(error).__name__}: {reason}", file=sys.stderr)
            del OPTIONAL_PEERS[name]
        else:
            found[name] = step
    return found


def _add(logits: torch.Tensor, bias: torch.Tensor) -> None:
    logits.add_(bias)


def _compiled_add(logits: torch.Tensor, bias: torch.Tensor) -> timing.Step:
    torch.compiler.reset()
    compiled = torch.compile(_add, dynamic=False, backend="inductor" if HAS_GPU else "eager")
    return lambda _: compiled(logits, bias)


def _xgrammar(logits: torch.Tensor, bias: torch.Tensor) -> timing.Step:
    from xgrammar import apply_token_bitmask_inplace

    is_allowed = bias.expand_as(logits) > -1000
    padded = torch.nn.functional.pad(is_allowed, (0, -bias.shape[1] % 32)).cpu().numpy()
    bitmask = torch.from_numpy(np.packbits(padded, 1, "little").view(np.int32)).to(DEVICE)
    return lambda _: apply_token_bitmask_inplace(logits, bitmask)


def _logit_bias(logits: torch.Tensor, bias: torch.Tensor) -> timing.Step:
    from vllm.v1.worker.gpu.sample.logit_bias import apply_logit_bias

    values, ids = bias.expand_as(logits).topk(1024, largest=False)
    slots, ids = torch.arange(len(logits), device=DEVICE), ids.int()
    none = torch.zeros(len(logits), dtype=torch.int32, device=DEVICE)
    unused = (none, none, none, ids)
    arguments = (logits, slots, slots, none, ids, none + 1024, ids, values, *unused)
    return lambda _: apply_logit_bias(*arguments)


OPTIONAL_PEERS = {
    "compiled add": _compiled_add,
    "xgrammar, bans only": _xgrammar,
    "logit_bias, 1,024 ids": _logit_bias,
}


def contest(rules: Rules, case: str, drafts: int, rows: int) -> dict[str, object]:
    given = workload.requests(case, max(rows // (drafts + 1), 1))
    history, slots = engine(rules, given, STEPS * (drafts + 1))
    batches = workload.batches(history, PROMPT, STEPS, DEVICE, drafts)
    logits = torch.randn(len(batches[0].pos), rules.tables.vocab_size, device=DEVICE)
    readings = [reading for reading, _ in given for _ in range(drafts + 1)]
    shared = readings[:1] if len(set(readings)) == 1 else readings
    bias = np.array([workload.first_bias(rules, reading) for reading in shared])
    contenders: dict[str, timing.Step] = {OURS: lambda step: slots.apply(logits, batches[step])}
    contenders |= peers(logits, torch.from_numpy(bias).to(DEVICE))
    times = race(contenders, STEPS, lambda: workload.admit_all(slots, rules, given))
    ratios = {
        "fastest peer / kernel": min(times[n] for n in SAME_JOB if n in times) / times[OURS],
        "kernel / bare pass": times[OURS] / times[FLOOR],
    }
    return {"Requests": case, "Drafts": drafts, "Rows": len(logits), **times, **ratios}


def counting(rules: Rules, rows: int) -> dict[str, object]:
    given = workload.requests("ko", rows)
    (history, plain), (_, counter) = (engine(rules, given, STEPS, c) for c in (False, True))
    batches = workload.batches(history, PROMPT, STEPS, DEVICE)
    logits = torch.randn(rows, rules.tables.vocab_size, device=DEVICE)
    contenders: dict[str, timing.Step] = {
        "enforce": lambda step: plain.apply(logits, batches[step]),
        "report": lambda step: counter.apply(logits, batches[step]),
        "one read": lambda _: logits.amax(dim=1),
    }

    def admit() -> None:
        for slots in (plain, counter):
            workload.admit_all(slots, rules, given)

    return {"Rows": rows, **race(contenders, STEPS, admit)}


def resumption(rules: Rules, written: int) -> dict[str, float]:
    """A preempted request comes back with `written` tokens of its answer."""
    (request,) = workload.requests("quoting", 1)
    history, slots = engine(rules, [request], written)
    answer = history[0, PROMPT:].tolist()
    (batch,) = workload.batches(history, PROMPT + written, 1, DEVICE)
    logits = torch.zeros(1, rules.tables.vocab_size, device=DEVICE)

    def admit(_step: int = 0) -> None:
        matcher = Matcher(rules, request.reading)
        matcher.accept(answer)
        slots.admit(0, matcher, PROMPT + written)
        slots.flush()

    contenders: dict[str, timing.Step] = {
        "Admitting it": admit,
        "Its first step": lambda _: slots.apply(logits, batch),
        "The start-up check": lambda _: check_kernel(rules, slots, history, DEVICE),
    }
    return race(contenders, 1, admit)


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
    for knob in ("programs", "block", "lanes"):
        parser.add_argument(f"--{knob}", type=int, default=argparse.SUPPRESS, help="for tuning")
    options = vars(parser.parse_args())
    masks = load_masks(options.pop("masks"))
    TUNING.update(options)
    torch.manual_seed(0)
    rules = Rules(masks, workload.model_width(masks))
    for rows, steps in ((1, 60), (9, 60), (128, 20)) if HAS_GPU else ((2, 2),):
        check(rules, rows, steps)
    check(Rules(masks, rules.tables.vocab_size + 3), *((9, 20) if HAS_GPU else (1, 1)))
    check(rules, *((64, 20) if HAS_GPU else (1, 1)), counts=True)
    print("The kernel and the torch path agree bit for bit.")
    timing.print_set_up("torch")
    name = torch.cuda.get_device_name() if HAS_GPU else "With no GPU, nothing is timed"
    print(f"{name}. Triton {triton.__version__}, {rules.tables.vocab_size:,} tokens.")
    sizes = workload.ROWS if HAS_GPU else (1,)
    contests = (contest(rules, *kind, rows) for kind in CONTESTS for rows in sizes)
    timing.print_table("A step, in µs, host time included", contests)
    timing.print_table("Counting overrides, in µs", (counting(rules, rows) for rows in sizes))
    written = workload.LONG_ANSWER
    timing.print_table(f"Resuming after {written:,} tokens, in µs", [resumption(rules, written)])


if __name__ == "__main__":
    main()

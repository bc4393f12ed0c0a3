"""Count the kernel's longest serial chain, by running it in Triton's interpreter. It needs no GPU.

    python scripts/benchmarks/count_chains.py MASK_FILE

A link is one read of a symbol or one add to the logits. The longest chain of any program is what a
launch waits for. The figure is the longest over the states of an answer.
"""

import argparse
import json
import os
from collections import Counter
from collections.abc import Callable
from typing import Any

os.environ["TRITON_INTERPRET"] = "1"

import torch
import workload
from triton.runtime.interpreter import interpreter_builder
from workload import PROMPT

from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.automaton.matcher import Matcher
from vllm_hangul_bias.categories.mask_file import load_masks
from vllm_hangul_bias.policy.policy import Policy, Reading
from vllm_hangul_bias_kernels import bias_triton, slots_triton
from vllm_hangul_bias_kernels.slots_triton import TritonSlots

CPU = torch.device("cpu")
READINGS = {
    "ko": Reading(workload.KO),
    "quoting 60 Han": Reading(workload.KO, names=workload.HAN[:4], source=workload.HAN[:60]),
    "quoting all Han": Reading(workload.KO, source=workload.HAN),
    "allow": Reading(Policy("ko", allow=workload.HAN[:8192])),
}
# Prose, a fence, and inside a character of each.
ANSWERS = [
    start.encode() + rest for start in ("가 ", "```\nf('") for rest in (b"", "一".encode()[:1])
]
LINKS: Counter[object] = Counter()


def counted(function: Callable[..., Any]) -> Callable[..., Any]:
    def counting(*args: Any) -> Any:
        LINKS[interpreter_builder.grid_idx] += 1
        return function(*args)

    return counting


def longest_chain(rules: Rules, reading: Reading, rows: int) -> int:
    """A row's programs do not depend on the other rows, so one row is run with its share."""
    history = torch.zeros(1, PROMPT + 1, dtype=torch.int32)
    tuning = {"block": slots_triton.BLOCK, "lanes": slots_triton.LANES}
    slots = TritonSlots(
        rules.tables, history, CPU, False, programs=slots_triton.PROGRAMS // rows, **tuning
    )
    longest = 0
    for answer in ANSWERS:
        *earlier, history[0, PROMPT] = rules.text.spell(answer)
        matcher = Matcher(rules, reading)
        matcher.accept(earlier)
        slots.admit(0, matcher, PROMPT)
        slots.flush()
        LINKS.clear()
        (batch,) = workload.batches(history, PROMPT + 1, 1, CPU)
        slots.apply(torch.zeros(1, rules.tables.vocab_size), batch)
        longest = max(longest, *LINKS.values())
    return longest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("masks", metavar="MASK_FILE")
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 16, 64, 256, 512])
    args = parser.parse_args()
    masks = load_masks(args.masks)
    rules = Rules(masks, workload.model_width(masks))
    bias_triton._read, bias_triton._add = counted(bias_triton._read), counted(bias_triton._add)
    chains = {
        name: {rows: longest_chain(rules, reading, rows) for rows in args.rows}
        for name, reading in READINGS.items()
    }
    print(json.dumps(chains, indent=2))


if __name__ == "__main__":
    main()

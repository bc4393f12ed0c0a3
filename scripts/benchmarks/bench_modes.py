"""Time what `report` and `shadow` add to `enforce`, beside one read of the logits.

    python scripts/benchmarks/bench_modes.py TOKENIZER...

The top token of each row is the one that its answer goes on with, but for a share of the steps in
which it is banned. In the last case an English word ties with it. The kernel is launched into a
driver that does nothing, so its table shows the host's work alone.
"""

import argparse
import itertools
import os
from collections.abc import Iterator
from typing import Any

os.environ["TRITON_INTERPRET"] = "0"

import numpy as np
import timing
import torch
import workload
from absent_gpu import AbsentGpu
from transformers import AutoTokenizer
from workload import KO, PROMPT, Request

from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.hf import HangulBiasLogitsProcessor
from vllm_hangul_bias.policy.modes import Mode
from vllm_hangul_bias.policy.policy import Policy, Reading
from vllm_hangul_bias_kernels.slots import Slots
from vllm_hangul_bias_kernels.slots_torch import TorchSlots
from vllm_hangul_bias_kernels.slots_triton import TritonSlots

CPU = torch.device("cpu")
READ = "one read"
BOOST = Policy("ko", (("hangul", 1.2),))
# Each is a policy, the share of steps whose top token it bans, and whether that token has a rival.
CASES = ((KO, 0.02, False), (KO, 1.0, False), (BOOST, 0.02, False), (BOOST, 0.02, True))


class Model:
    """Stands for one: before each step it puts that step's top tokens in place."""

    def __init__(
        self, rules: Rules, policy: Policy, banned_share: float, rows: int, is_tied: bool = False
    ) -> None:
        self.steps = max(512 // rows, 4)
        self.requests = [Request(Reading(policy), r.answer) for r in workload.requests("ko", rows)]
        self.history = workload.histories(rules, [r.answer for r in self.requests], self.steps)
        self.logits = torch.zeros(rows, rules.tables.vocab_size)
        is_banned = np.random.default_rng(0).random((rows, self.steps)) < banned_share
        banned = rules.text.spell("的".encode())[0]
        self._tops = np.where(is_banned, banned, self.history[:, PROMPT:].numpy())
        self._rival = rules.text.spell(b" the")[0] if is_tied else None
        self._array, self._rows = self.logits.numpy(), np.arange(rows)

    def forward(self, step: int) -> torch.Tensor:
        # Biases pile up in place. So the bytes are renewed, and a top is below a ban's size.
        self._array[:, :256] = self._array[self._rows, self._tops[:, step - 1]] = 0
        self._array[self._rows, self._tops[:, step]] = 5000
        if self._rival is not None:
            self._array[:, self._rival] = 5000
        return self.logits

    def read(self, step: int) -> None:
        """The fastest argmax that a CPU has here."""
        self.forward(step).numpy().argmax(axis=1)


def back_end(rules: Rules, model: Model, kind: Any) -> dict[str, float]:
    batches = workload.batches(model.history, PROMPT, model.steps, CPU)
    by_mode: dict[Mode, Slots] = {m: kind(rules.tables, model.history, CPU, m.counts) for m in Mode}

    def admit() -> None:
        model.logits.zero_()
        for mode, slots in by_mode.items():
            workload.admit_all(slots, rules, model.requests, is_shadow=mode is Mode.SHADOW)

    def contender(slots: Slots) -> timing.Step:
        def step(index: int) -> None:
            logits = model.forward(index) if kind is TorchSlots else model.logits
            if overridden := slots.apply(logits, batches[index]):
                overridden()

        return step

    contenders = {str(mode): contender(slots) for mode, slots in by_mode.items()}
    if kind is TorchSlots:
        contenders[READ] = model.read
    return timing.race(contenders, model.steps, reset=admit)


def in_transformers(tokenizer: Any, model: Model) -> dict[str, float]:
    policy = str(model.requests[0].reading.policy)
    by_mode = {str(m): HangulBiasLogitsProcessor(tokenizer, policy, mode=m) for m in Mode}
    prompt, *texts = (model.history[:, : PROMPT - 1 + n].long() for n in range(model.steps + 1))

    def contender(processor: HangulBiasLogitsProcessor) -> timing.Step:
        return lambda step: processor(texts[step], model.forward(step))

    contenders = {mode: contender(processor) for mode, processor in by_mode.items()}
    model.logits.zero_()
    return timing.race(
        contenders | {READ: model.read},
        model.steps,
        reset=lambda: [processor(prompt, model.logits) for processor in by_mode.values()],
    )


def on_the_cpu(name: str, rules: Rules) -> Iterator[dict[str, object]]:
    tokenizer = AutoTokenizer.from_pretrained(name)
    for (policy, share, is_tied), rows in itertools.product(CASES, workload.ROWS):
        model = Model(rules, policy, share, rows, is_tied)
        paths = {"torch": back_end(rules, model, TorchSlots)}
        paths["transformers"] = in_transformers(tokenizer, model)
        for path, times in paths.items():
            added = {
                f"{mode} adds, in reads": (times[mode] - times[Mode.ENFORCE]) / times[READ]
                for mode in (Mode.REPORT, Mode.SHADOW)
            }
            case = {
                "Path": path,
                "Policy": str(policy),
                "Banned tops": f"{share:.0%}",
                "Tied": "yes" if is_tied else "no",
                "Rows": rows,
            }
            yield {"Vocabulary": workload.label(name), **case, **times, **added}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizers", metavar="TOKENIZER", nargs="+", help="a hub name or folder")
    cases = [(name, Rules.for_tokenizer(name)) for name in parser.parse_args().tokenizers]
    timing.print_set_up("torch", "triton", "transformers")
    timing.print_table("A step, in µs", (row for case in cases for row in on_the_cpu(*case)))
    AbsentGpu("sm_90")
    # This fills new memory. Left as it is by an absent kernel, it would read as all overrides.
    torch.use_deterministic_algorithms(True)
    launches = (
        {"Vocabulary": workload.label(name), "Rows": rows}
        | back_end(rules, Model(rules, KO, 0, rows), TritonSlots)
        for (name, rules), rows in itertools.product(cases, workload.ROWS)
    )
    timing.print_table("The host's share of a step with the kernel, in µs", launches)


if __name__ == "__main__":
    main()

"""Time whole answers on the torch path, with other prompts in every row and every round.

    python scripts/benchmarks/bench_context.py TOKENIZER...

The baseline writes the same tokens under plain `ko`, with nothing exempt.
"""

import argparse
import array
import gc
import itertools
import statistics
import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import timing
import torch
import workload
from workload import HAN, KO, LONG_ANSWER, LONG_PROMPT, PROMPT, Request

from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.automaton.matcher import Matcher
from vllm_hangul_bias.policy.policy import Reading
from vllm_hangul_bias_kernels.slots_torch import TorchSlots

STEPS = 256
CASES = ("quoting", "allow", "auto", "JSON", "JSON in escapes", "mixed")
CPU = torch.device("cpu")
SEEDS = itertools.count()


class Timed(NamedTuple):
    admission: float
    steps: np.ndarray


class Server:
    """One back end, which serves one batch after another."""

    def __init__(self, rules: Rules, rows: int) -> None:
        self._rules, self._history = rules, torch.zeros(rows, PROMPT + STEPS, dtype=torch.int32)
        self._slots = TorchSlots(rules.tables, self._history, CPU)

    def generate(self, given: list[Request], logits: torch.Tensor) -> Timed:
        self._history[:] = workload.histories(self._rules, [r.answer for r in given], STEPS)
        batches = workload.batches(self._history, PROMPT, STEPS, CPU)
        clock = [time.perf_counter()]
        workload.admit_all(self._slots, self._rules, given)
        for batch in batches:
            clock.append(time.perf_counter())
            self._slots.apply(logits, batch)
        microseconds = np.diff([*clock, time.perf_counter()]) * 1e6
        return Timed(microseconds[0], microseconds[1:])


def generations(name: str, rules: Rules, kinds: list[str]) -> Iterator[dict[str, object]]:
    # The baseline has tables of its own, so that neither side warms the other's caches.
    plain_rules = Rules(rules.masks)
    gc.freeze()
    for case, rows in itertools.product(kinds, (16, 64)):
        ours, plain = Server(rules, rows), Server(plain_rules, rows)
        logits, rounds = torch.zeros(rows, rules.tables.vocab_size), []
        for _ in range(timing.ROUNDS + 1):
            given = workload.requests(case, rows, next(SEEDS))
            as_plain = [Request(Reading(KO), request.answer) for request in given]
            rounds.append((ours.generate(given, logits), plain.generate(as_plain, logits)))
        (first, _), *warm = rounds
        figures = [
            {
                "Median step": np.median(own.steps),
                "Worst / median": own.steps.max() / np.median(own.steps),
                "Steps / ko's": own.steps.sum() / other.steps.sum(),
                "With admission": (own.admission + own.steps.sum())
                / (other.admission + other.steps.sum()),
                "Admitting one": own.admission / rows,
            }
            for own, other in warm
        ]
        medians = {key: statistics.median(f[key] for f in figures) for key in figures[0]}
        cold = {"First batch: worst step": first.steps.max()}
        yield {"Vocabulary": name, "Requests": case, "Rows": rows} | medians | cold


def long_requests(name: str, rules: Rules) -> Iterator[dict[str, object]]:
    answer = np.resize(rules.text.spell(workload.KOREAN.encode()), LONG_ANSWER).tolist()
    passages = "。 ".join(HAN[at : at + 40] for at in range(0, len(HAN), 40))
    prompts = {"Korean": workload.KOREAN, "All of Han": f"{passages} 요약해 줘"}
    for title, text in prompts.items():
        yield {"Vocabulary": name, "Prompt": title, **_long_request(rules, text, answer)}


def _long_request(rules: Rules, text: str, answer: list[int]) -> dict[str, float]:
    ids = np.resize(rules.text.spell(text.encode()), LONG_PROMPT).tolist()
    read = rules.prompts.read(KO, ids)

    def admit(ids: list[int]) -> None:
        # A new character each time, so that the exemptions are never in a cache.
        source = read.reading.source and read.reading.source + chr(0x3400 + next(SEEDS))
        Matcher(rules, read.reading._replace(source=source), ids, answer_start=read.answer_start)

    resumed = ids + answer
    contenders: dict[str, timing.Step] = {
        "The frontend reads it": lambda _: rules.prompts.read(KO, ids),
        "The worker admits it": lambda _: admit(ids),
        f"The same, resumed after {LONG_ANSWER:,}": lambda _: admit(resumed),
        "vLLM copies its ids": lambda _: array.array("i").fromlist(ids),
    }
    return {what: took / 1e3 for what, took in timing.race(contenders, 1).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizers", metavar="TOKENIZER", nargs="+", help="a hub name or folder")
    parser.add_argument("--requests", nargs="+", choices=CASES, default=CASES, help="default: all")
    args = parser.parse_args()
    cases = [(workload.label(m), Rules.for_tokenizer(m)) for m in args.tokenizers]
    for _, rules in cases:
        rules.warm_up()
    timing.print_set_up("torch")
    for title, table in (
        (f"Answers of {STEPS} tokens, in µs", partial(generations, kinds=args.requests)),
        (f"A prompt of {LONG_PROMPT:,} tokens, in ms", long_requests),
    ):
        timing.print_table(title, (row for case in cases for row in table(*case)))


if __name__ == "__main__":
    main()

"""Time what regions and quoting cost on the torch path: long answers, long prompts, and agents.

python scripts/benchmarks/bench_context.py TOKENIZER...
"""

import argparse
import copy
import itertools
from dataclasses import replace

import timing
import torch
import workload
from workload import HAN, LONG_ANSWER, LONG_PROMPT

from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.categories.masks import build_masks
from vllm_hangul_bias.policy.policy import Policy
from vllm_hangul_bias.tokenizer import load_vocabulary
from vllm_hangul_bias_kernels.bias_torch import TorchSlots

ROWS, STEPS = 16, 40


class Answers:
    """Requests that have written `written` tokens of a text."""

    def __init__(self, rules: Rules, text: str, policy: Policy, written: int = 32) -> None:
        start = workload.PROMPT + written
        tokens = workload.spell(rules.masks.vocabulary, text)
        history = workload.histories(tokens, ROWS, start + STEPS * (timing.ROUNDS + 1))
        self._batches = iter(workload.batches(history, start, STEPS * (timing.ROUNDS + 1)))
        self._slots = TorchSlots(rules.tables, history)
        self._logits = torch.zeros(ROWS, rules.tables.vocab_size)
        workload.admit_all(self._slots, rules, [policy] * ROWS)

    def __call__(self, _step: int) -> None:
        self._slots.apply(self._logits, next(self._batches))


def without_regions(rules: Rules) -> Rules:
    """The same back end with one region, the answer: only whole characters need a state."""
    plain, tables = copy.copy(rules), rules.tables
    plain.tables = replace(
        tables, transitions=tables.transitions[:1] * 0, region_modes=tables.region_modes[:1] * 0
    )
    return plain


def steps(name: str, rules: Rules) -> dict[str, object]:
    ko = Policy("ko")
    logits = torch.zeros(ROWS, rules.tables.vocab_size)
    bias = torch.from_numpy(workload.first_bias(rules, ko))
    contenders: dict[str, timing.Step] = {
        "Dense add, no state": lambda _: logits.add_(bias),
        "ko, no regions": Answers(
            without_regions(rules), workload.KOREAN, Policy("ko", quote="never")
        ),
        "ko, after 32 tokens": Answers(rules, workload.KOREAN, ko),
        "ko, after 32k": Answers(rules, workload.KOREAN, ko, LONG_ANSWER),
        "ko, quoting in fences": Answers(rules, workload.AGENT, ko),
        "ko, gloss, allow": Answers(rules, workload.KOREAN, Policy("ko", allow="契約", gloss=True)),
    }
    return {"Vocabulary": name, **timing.race(contenders, STEPS)}


def long_prompt(name: str, rules: Rules) -> dict[str, object]:
    def admission(text: str) -> timing.Step:
        history = workload.histories(workload.spell(rules.masks.vocabulary, text), 1, LONG_PROMPT)
        slots = TorchSlots(rules.tables, history)
        return lambda _: workload.admit_all(slots, rules, [Policy("ko")], LONG_PROMPT)

    times = timing.race({"Korean": admission(workload.KOREAN), "All of Han": admission(HAN)}, 1)
    return {"Vocabulary": name} | {text: time / 1e3 for text, time in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizers", metavar="TOKENIZER", nargs="+", help="a hub name or folder")
    models = parser.parse_args().tokenizers
    cases = [(workload.label(m), Rules(build_masks(load_vocabulary(m)))) for m in models]
    timing.print_set_up("torch")
    timing.print_table(f"A step of {ROWS} rows, in µs", itertools.starmap(steps, cases))
    title = f"Reading a prompt of {LONG_PROMPT:,} tokens for `quote`, in ms"
    timing.print_table(title, itertools.starmap(long_prompt, cases))


if __name__ == "__main__":
    main()

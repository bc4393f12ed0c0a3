"""Time the host's work in vLLM, beside vLLM's own `logit_bias` and llguidance.

    python scripts/benchmarks/bench_vllm.py TOKENIZER...

Both processors are the real ones, and their kernels are compiled for sm_90 and launched through
Triton's own Python. Only the driver's part of a launch is left out, so no GPU is needed.
"""

import argparse
import itertools
import os
from collections.abc import Iterator
from typing import Any

os.environ.update(VLLM_TARGET_DEVICE="cpu", CUDA_VISIBLE_DEVICES="", TRITON_INTERPRET="0")
os.environ.update(VLLM_NO_USAGE_STATS="1", VLLM_LOGGING_LEVEL="ERROR")

import llguidance
import llguidance.hf
import timing
import torch
import workload
from absent_gpu import AbsentGpu
from transformers import AutoTokenizer
from vllm import SamplingParams
from vllm.engine.arg_utils import EngineArgs
from vllm.v1.worker.cpu.buffer_utils import UvaBuffer
from vllm.v1.worker.gpu import buffer_utils
from vllm.v1.worker.gpu.sample.logit_bias import LogitBiasState
from vllm.v1.worker.gpu.sample.logits_processor import LogitsProcRequestState
from vllm.v1.worker.gpu.states import RequestState

from vllm_hangul_bias.automaton.prompts import ReadIds
from vllm_hangul_bias.policy.policy import Reading
from vllm_hangul_bias.vllm import biaser
from vllm_hangul_bias.vllm.requests import with_reading
from vllm_hangul_bias.vllm.runner_v2 import V2Adapter
from vllm_hangul_bias_kernels import dispatch

STEPS = 200
KO_AS_A_GRAMMAR = r"[\p{Hangul}\p{Latin}\p{Greek}\p{Common}\p{Inherited}]*"
SEEDS = itertools.count()
CPU = torch.device("cpu")
ADMITTED = ("ko", "auto", "quoting", "a policy each")
OURS, THEIRS = "hangul_bias", "logit_bias"


def params(reading: Reading) -> SamplingParams:
    """As the frontend hands a request to the worker."""
    if reading.policy.is_off:
        return SamplingParams()
    read = ReadIds(reading, workload.PROMPT)
    return SamplingParams(extra_args=with_reading(None, read, workload.PROMPT))


def fresh(case: str, rows: int) -> list[SamplingParams]:
    return [params(reading) for reading, _ in workload.requests(case, rows, next(SEEDS))]


class Bench:
    """The two processors on one vocabulary."""

    def __init__(self, tokenizer: str, gpu: AbsentGpu) -> None:
        self.name, self.gpu = workload.label(tokenizer), gpu
        self.tokenizer = AutoTokenizer.from_pretrained(tokenizer)
        self.width = len(self.tokenizer)
        config = EngineArgs(
            workload.SMALL_MODEL, tokenizer=tokenizer, max_model_len=512
        ).create_engine_config()
        states = RequestState(max(workload.ROWS), 512, 512, 0, self.width, CPU)
        states.prompt_len.np[:] = states.prefill_len.np[:] = workload.PROMPT
        # Staging the ids is vLLM's own work, which it does with either processor.
        states.all_token_ids.stage_write = lambda *_: None
        shared = LogitsProcRequestState.from_request_state(states)
        self.history = states.all_token_ids
        self.prompt = self.tokenizer.encode(workload.KOREAN)[: workload.PROMPT]
        self.ours, self.theirs = V2Adapter(config, shared), LogitBiasState(config, shared)
        self.listed = SamplingParams(logit_bias=dict.fromkeys(range(1024), -100.0))

    def admit(self, processor: Any, requests: list[SamplingParams]) -> None:
        for slot, request in enumerate(requests):
            self.history.stage_write(slot, 0, self.prompt)
            processor.add_request(slot, request)
        processor.apply_staged_writes()

    def step(self, case: str, rows: int) -> dict[str, object]:
        self.admit(self.ours, fresh(case, rows))
        self.admit(self.theirs, [SamplingParams() if case == "off" else self.listed] * rows)
        (context,) = workload.batches(self.history.gpu[:rows], 1, 1, CPU)
        logits = torch.empty(rows, self.width)
        launched = self.gpu.launches
        self.ours.apply(logits, context)
        launches = self.gpu.launches - launched
        times = timing.race(
            {
                OURS: lambda _: self.ours.apply(logits, context),
                THEIRS: lambda _: self.theirs.apply(logits, context),
            },
            STEPS,
        )
        ratio = times[THEIRS] / times[OURS]
        return self._row(case, rows) | {"Launches": launches, **times, "Times as fast": ratio}

    def admissions(self) -> Iterator[dict[str, object]]:
        try:
            tokenizer = llguidance.hf.from_tokenizer(self.tokenizer)
        except ValueError:
            print(f"\n{self.name} is left out: llguidance cannot read it.")
            return
        for case, rows in itertools.product(ADMITTED, (1, 64)):
            yield self._admission(case, rows, tokenizer)

    def _admission(self, case: str, rows: int, tokenizer: Any) -> dict[str, object]:
        repeats = 64 // rows
        waiting = [fresh(case, rows) for _ in range(repeats * (timing.ROUNDS + 1))]
        grammar = llguidance.LLMatcher.grammar_from_regex(KO_AS_A_GRAMMAR)
        times = timing.race(
            {
                OURS: lambda _: self.admit(self.ours, waiting.pop()),
                THEIRS: lambda _: self.admit(self.theirs, [self.listed] * rows),
                "llguidance": lambda _: [
                    llguidance.LLMatcher(tokenizer, grammar) for _ in range(rows)
                ],
            },
            repeats,
        )
        ratio = min(times[THEIRS], times["llguidance"]) / times[OURS]
        each = {name: time / rows for name, time in times.items()}
        return self._row(case, rows) | each | {"Times as fast": ratio}

    def _row(self, case: str, rows: int) -> dict[str, object]:
        return {"Vocabulary": self.name, "Requests": case, "Rows": rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizers", metavar="TOKENIZER", nargs="+", help="a hub name or folder")
    args = parser.parse_args()
    gpu = AbsentGpu("sm_90")
    buffer_utils.UvaBuffer = UvaBuffer
    dispatch.runs_triton = lambda device: True
    # Nothing runs on an absent GPU, so the kernel could not pass its check.
    biaser.check_kernel = lambda *_: None
    benches = [Bench(tokenizer, gpu) for tokenizer in args.tokenizers]
    timing.print_set_up("vllm", "torch", "triton", "llguidance")
    cases = itertools.product(benches, ("ko", "mixed", "off"), workload.ROWS)
    timing.print_table("A step, in µs", itertools.starmap(Bench.step, cases))
    admissions = itertools.chain.from_iterable(map(Bench.admissions, benches))
    timing.print_table("Admission, in µs a request", admissions)


if __name__ == "__main__":
    main()

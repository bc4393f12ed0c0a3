"""Time the host's work in vLLM, beside vLLM's own `logit_bias` and llguidance.

    python scripts/benchmarks/bench_vllm.py TOKENIZER...

Both processors are the real ones, and their kernels are compiled for sm_90 and launched through
Triton's own Python. Only the driver's part of a launch is left out, so no GPU is needed.
"""

import argparse
import itertools
import os
from collections.abc import Iterator
from dataclasses import replace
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

from vllm_hangul_bias.policy.policy import Policy
from vllm_hangul_bias.vllm.processor import HangulBiasProcessor
from vllm_hangul_bias_kernels import dispatch

# Only its config is read.
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STEPS = 200
KO_AS_A_GRAMMAR = r"[\p{Hangul}\p{Latin}\p{Greek}\p{Common}\p{Inherited}]*"
SERIALS = itertools.count(1)
OURS, THEIRS = "hangul_bias", "logit_bias"


def params(policy: Policy | None) -> SamplingParams:
    return SamplingParams(extra_args=policy and {"hangul_bias": str(policy)})


def admit(processor: Any, requests: list[SamplingParams]) -> None:
    for slot, request in enumerate(requests):
        processor.add_request(slot, request)
    processor.apply_staged_writes()


class Bench:
    """The two processors on one vocabulary."""

    def __init__(self, tokenizer: str, gpu: AbsentGpu) -> None:
        self.name, self.gpu = workload.label(tokenizer), gpu
        self.tokenizer = AutoTokenizer.from_pretrained(tokenizer)
        self.width = len(self.tokenizer)
        config = EngineArgs(MODEL, tokenizer=tokenizer, max_model_len=512).create_engine_config()
        states = RequestState(max(workload.ROWS), 512, 512, 0, self.width, torch.device("cpu"))
        states.prompt_len.np[:] = workload.PROMPT
        shared = LogitsProcRequestState.from_request_state(states)
        self.history = states.all_token_ids.gpu
        self.ours, self.theirs = HangulBiasProcessor(config, shared), LogitBiasState(config, shared)
        self.listed = SamplingParams(logit_bias=dict.fromkeys(range(1024), -100.0))

    def step(self, mix: str, rows: int) -> dict[str, object]:
        active = mix != "off"
        admit(self.ours, [*map(params, workload.policies(mix, rows))])
        admit(self.theirs, [self.listed if active else params(None)] * rows)
        (context,) = workload.batches(self.history[:rows], 1, 1)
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
        return self._row(mix, rows) | {"Launches": launches, **times, "Times as fast": ratio}

    def admissions(self) -> Iterator[dict[str, object]]:
        try:
            tokenizer = llguidance.hf.from_tokenizer(self.tokenizer)
        except ValueError:
            print(f"\n{self.name} is left out: llguidance cannot read it.")
            return
        for mix, rows in itertools.product(workload.MIXES, workload.ROWS):
            yield self._admission(mix, rows, tokenizer)

    def _admission(self, mix: str, rows: int, tokenizer: Any) -> dict[str, object]:
        given = workload.policies(mix, rows)
        seen = [*map(params, given)]
        unseen = [
            [params(replace(p, entries=(("digit", next(SERIALS) / 1e5),))) for p in given]
            for _ in range(timing.ROUNDS + 1)
        ]
        grammar = llguidance.LLMatcher.grammar_from_regex(KO_AS_A_GRAMMAR)
        times = timing.race(
            {
                OURS: lambda _: admit(self.ours, seen),
                THEIRS: lambda _: admit(self.theirs, [self.listed] * rows),
                "llguidance": lambda _: [llguidance.LLMatcher(tokenizer, grammar) for _ in given],
            },
            max(64 // rows, 1),
        )
        ratio = min(times[THEIRS], times["llguidance"]) / times[OURS]
        new = timing.race({"A new policy": lambda _: admit(self.ours, unseen.pop())}, 1)
        each = {name: time / rows for name, time in (times | new).items()}
        return self._row(mix, rows) | each | {"Times as fast": ratio}

    def _row(self, mix: str, rows: int) -> dict[str, object]:
        return {"Vocabulary": self.name, "Policies": mix, "Rows": rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizers", metavar="TOKENIZER", nargs="+", help="a hub name or folder")
    args = parser.parse_args()
    gpu = AbsentGpu("sm_90")
    buffer_utils.UvaBuffer = UvaBuffer
    dispatch.runs_triton = lambda device: True
    benches = [Bench(tokenizer, gpu) for tokenizer in args.tokenizers]
    timing.print_set_up("vllm", "torch", "triton", "llguidance")
    cases = itertools.product(benches, (*workload.MIXES, "off"), workload.ROWS)
    timing.print_table("A step, in µs", itertools.starmap(Bench.step, cases))
    admissions = itertools.chain.from_iterable(map(Bench.admissions, benches))
    timing.print_table("Admission, in µs a request", admissions)


if __name__ == "__main__":
    main()

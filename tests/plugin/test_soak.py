"""Mixed and hostile requests, in each mode, through slot reuse, preemption and speculation.

HANGUL_BIAS_SOAK=1 runs the long version, which takes about a quarter of an hour.
"""

import gc
import os
import tracemalloc
from types import SimpleNamespace

import pytest
import torch

from support.releases import HAS_V2
from support.sampler import Engine, config
from support.soak import DEFAULT, SLOTS, Soak

IS_LONG = os.environ.get("HANGUL_BIAS_SOAK") == "1"
SMALL_CACHES = {
    "vllm_hangul_bias.automaton.compiler.CACHED_POLICIES": 8,
    "vllm_hangul_bias_kernels.bias_torch.CACHED_BYTES": 1 << 23,
    "vllm_hangul_bias.automaton.compiler.CACHED_EXEMPTIONS": 2,
    "vllm_hangul_bias.automaton.patches.CACHED_BYTES": 1 << 14,
    "vllm_hangul_bias.automaton.walk.CACHED_STEPS": 256,
    "vllm_hangul_bias.automaton.walk.CACHED_TRACES": 8,
}

pytestmark = pytest.mark.parametrize("mode", ["enforce", "report", "shadow"])


class ProcessorOnly(Engine):
    """Without vLLM's own kernels, which take 50 ms a step in the interpreter."""

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        from vllm.v1.worker.gpu.sample.logits_processor import LogitsContext

        (processor,) = self.processors
        self.states.apply_staged_writes = self._write_histories
        self.sampler = SimpleNamespace(
            add_request=processor.add_request,
            apply_staged_writes=processor.apply_staged_writes,
            apply_sampling_params=lambda logits, **batch: processor.apply(
                logits.clone(), LogitsContext(**batch)
            ),
        )

    def _write_histories(self):
        for staged in vars(self.states).values():
            getattr(staged, "clear_staged_writes", lambda: None)()
        for slot, tokens in self.tokens.items():
            self.states.all_token_ids.gpu[slot, : len(tokens)] = torch.tensor(tokens)


@pytest.fixture
def soak(monkeypatch, mode):
    """Runs requests, and checks that memory is flat once the caches are full.

    The long run watches the whole process. A short one would see only the allocator's noise there,
    so it shrinks the caches and counts what Python and NumPy hold.
    """
    import psutil

    def held(running):
        running.settle()
        gc.collect()
        return psutil.Process().memory_info().rss if IS_LONG else tracemalloc.get_traced_memory()[0]

    def run(engine, requests):
        running = Soak(engine, mode, with_drafts=HAS_V2)
        if not IS_LONG:
            tracemalloc.start()
        running.run(requests // 2)
        before = held(running)
        running.run(requests)
        growth = (held(running) - before) / 1e6
        print(f"{mode}: {running.finished:,} requests, {growth:+.1f} MB, {dict(running.seen)}")
        assert min(running.seen[event] for event in running.common_events) > requests // 20
        assert min(running.seen[event] for event in running.rare_events) >= requests // 100
        assert growth < (32 if IS_LONG else 2)

    if not IS_LONG:
        for name, size in SMALL_CACHES.items():
            monkeypatch.setattr(name, size)
    yield run
    tracemalloc.stop()


def test_torch_path(soak, monkeypatch, mode):
    monkeypatch.setattr("vllm_hangul_bias_kernels.dispatch.runs_triton", lambda device: False)
    made = config({"default": DEFAULT, "mode": mode})
    soak((ProcessorOnly if HAS_V2 else Engine)(made, slots=SLOTS), 34_000 if IS_LONG else 2_000)


def test_real_sampler_and_kernel(soak, mode):
    engine = Engine(config({"default": DEFAULT, "mode": mode}), slots=SLOTS)

    def device_memory():
        held = vars(engine.processors[0]._slots).values()
        return [(t.data_ptr(), t.nbytes) for t in held if isinstance(t, torch.Tensor)]

    at_start = device_memory()
    soak(engine, 340 if IS_LONG else 12)
    assert device_memory() == at_start

"""Mixed and hostile requests, through slot reuse, preemption and speculation.

HANGUL_BIAS_SOAK=1 runs the long version, which takes about a quarter of an hour.
"""

import codecs
import gc
import os
import random
import tracemalloc
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest
import regex
import torch

from support.sampler import Engine, config, params
from support.server import MODEL
from support.toy import NAMES, random_spec
from vllm_hangul_bias.tokenizer import load_vocabulary

IS_LONG = os.environ.get("HANGUL_BIAS_SOAK") == "1"
SLOTS = 16
SMALL_CACHES = {
    "vllm_hangul_bias.automaton.compiler.CACHED_POLICIES": 8,
    "vllm_hangul_bias_kernels.bias_torch.CACHED_BYTES": 1 << 23,
    "vllm_hangul_bias.automaton.compiler.CACHED_EXEMPTIONS": 2,
    "vllm_hangul_bias.automaton.patches.CACHED_BYTES": 1 << 14,
    "vllm_hangul_bias.automaton.walk.CACHED_STEPS": 256,
    "vllm_hangul_bias.automaton.walk.CACHED_TRACES": 8,
}
FOREIGN = regex.compile(r"[\p{L}--[\p{Hangul}\p{Latin}\p{Greek}\p{Common}]]", regex.V1)
HOSTILE = [
    ", ".join(f"{name}=ban" for name in NAMES),
    ", ".join(f"{name}={100 if index % 2 else -100}" for index, name in enumerate(NAMES)),
    "ko-strict, gloss=on, quote=always, allow=" + "".join(map(chr, range(0x4E00, 0x6E00))),
]
# As if they had got past the frontend. The server has no default, so nothing may change.
INVALID = ["kor", "ids.absent=1", "x" * 70_000, float("nan"), [[]], {"latin": {}}]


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


@dataclass
class Request:
    policy: object
    kind: str
    prompt: list
    length: int
    output: list = field(default_factory=list)


class Soak:
    def __init__(self, engine):
        self.engine, self.rng, self.running = engine, random.Random(0), {}
        self.tokens = load_vocabulary(MODEL).tokens
        self.whole = [
            i for i, t in enumerate(self.tokens) if "\ufffd" not in t.decode(errors="replace")
        ]
        self.foreign = [i for i in self.whole if FOREIGN.search(self.tokens[i].decode())]
        fragments = sorted(set(range(len(self.tokens))) - set(self.whole))
        edges = [self.tokens.index(text) for text in (b"`", b"```", b"\n", b"(", b"{")]
        self.lures = [*self.foreign, *fragments * 2, *edges * 20]
        self.logits = torch.randn(256, engine.vocab_size, generator=torch.manual_seed(0))
        self.logits[:, self.lures] += 3
        self.finished = self.refused_drafts = self.accepted_drafts = 0

    def run(self, requests):
        while self.finished < requests:
            preempted = [self.leave(s) for s in list(self.running) if self.rng.random() < 0.03]
            while len(self.running) < SLOTS:
                request = preempted.pop(0) if preempted else self.new_request()
                slot = self.engine.add(params(request.policy), request.prompt, request.output)
                self.running[slot] = request
            self.step()
            for slot, request in list(self.running.items()):
                if len(request.output) >= request.length:
                    self.check(self.leave(slot))

    def leave(self, slot):
        self.engine.remove(slot)
        return self.running.pop(slot)

    def new_request(self):
        rng = self.rng
        choices = [
            ("untouched", rng.choice([None, "off"]), 20),
            ("untouched", rng.choice(INVALID), 1),
            ("korean", f"{rng.choice(['ko', 'ko-strict'])}, quote=never", 40),
            ("korean", f"ko, quote=never, hangul={rng.uniform(-100, 100)}", 15),
            ("any", random_spec(rng).replace("off", "utf8"), 10),
            ("any", rng.choice(HOSTILE), 2),
        ]
        ((kind, policy, _),) = rng.choices(choices, [weight for *_, weight in choices])
        prompt = [
            rng.choice(rng.choice([self.whole, self.foreign])) for _ in range(rng.randint(1, 9))
        ]
        return Request(policy, kind, prompt, rng.randint(1, 8))

    def step(self):
        rng = self.rng
        drafts = {
            slot: [
                rng.choice([*rng.sample(self.lures, 3), rng.choice(self.whole), -1])
                for _ in range(rng.choice([0, 0, 2]))
            ]
            for slot in rng.sample(list(self.running), SLOTS)
        }
        following = [token for drafted in drafts.values() for token in (*drafted, -1)]
        logits = self.logits[rng.sample(range(len(self.logits)), len(following))]
        for row, token in zip(logits.numpy(), following, strict=True):
            row[token] += 500 * (token >= 0)
        result = self.engine.process(drafts, logits).numpy()
        rows = iter(zip(logits.numpy(), result, following, strict=True))
        for slot, drafted in drafts.items():
            request, is_accepted = self.running[slot], True
            for before, after, draft in (next(rows) for _ in range(len(drafted) + 1)):
                assert request.kind != "untouched" or before.tobytes() == after.tobytes()
                if is_accepted:
                    token = int(after.argmax())
                    assert abs(after[token]) < 2e4
                    request.output.append(token)
                    self.engine.commit(slot, token)
                    is_accepted = token == draft
                    self.accepted_drafts += is_accepted
                    self.refused_drafts += draft >= 0 and not is_accepted

    def check(self, request):
        self.finished += 1
        if request.kind != "untouched":
            data = b"".join(self.tokens[token] for token in request.output)
            text, _ = codecs.utf_8_decode(data, "strict", False)
            assert request.kind == "any" or not FOREIGN.search(text), request


@pytest.fixture
def soak(monkeypatch):
    """Runs requests, and checks that memory is flat once the caches are full.

    The long run watches the whole process. A short one would see only the allocator's noise there,
    so it shrinks the caches and counts what Python and NumPy hold.
    """
    import psutil

    def held():
        gc.collect()
        return psutil.Process().memory_info().rss if IS_LONG else tracemalloc.get_traced_memory()[0]

    def run(engine, requests):
        running = Soak(engine)
        if not IS_LONG:
            tracemalloc.start()
        running.run(requests // 2)
        before = held()
        running.run(requests)
        growth = (held() - before) / 1e6
        print(f"{running.finished:,} requests; the second half added {growth:.1f} MB")
        assert min(running.accepted_drafts, running.refused_drafts) > requests // 20
        assert growth < (32 if IS_LONG else 2)

    if not IS_LONG:
        for name, size in SMALL_CACHES.items():
            monkeypatch.setattr(name, size)
    yield run
    tracemalloc.stop()


def test_torch_path(soak, monkeypatch):
    monkeypatch.setattr("vllm_hangul_bias_kernels.dispatch.runs_triton", lambda device: False)
    soak(ProcessorOnly(config(), slots=SLOTS), 100_000 if IS_LONG else 2_000)


def test_real_sampler_and_kernel(soak):
    engine = Engine(config(), slots=SLOTS)

    def device_memory():
        held = vars(engine.processors[0]._slots).values()
        return [(t.data_ptr(), t.nbytes) for t in held if isinstance(t, torch.Tensor)]

    at_start = device_memory()
    soak(engine, 1_000 if IS_LONG else 20)
    assert device_memory() == at_start

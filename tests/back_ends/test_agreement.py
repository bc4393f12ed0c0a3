"""The kernel, the torch path and the plain statement of the rules agree bit for bit."""

import random
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from support.reference import Reference
from support.toy import random_reading, toy
from vllm_hangul_bias.automaton import patches
from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.automaton.matcher import Matcher
from vllm_hangul_bias.automaton.regions import Grammar
from vllm_hangul_bias_kernels import layout
from vllm_hangul_bias_kernels.slots_torch import TorchSlots

SLOTS, POSITIONS = 4, 400
CPU = torch.device("cpu")


@dataclass
class Running:
    reference: Reference
    grammar: Grammar
    prompt_len: int
    script: list
    length: int

    def matcher(self, rules):
        reading = self.reference.reading
        if reading.policy.is_off:
            return None
        matcher = Matcher(rules, reading, self.script[: self.prompt_len], self.grammar)
        matcher.accept(self.script[self.prompt_len : self.length])
        return matcher


def triton_slots(tables, history, rng):
    pytest.importorskip("triton")
    from vllm_hangul_bias_kernels.slots_triton import TritonSlots

    programs, lanes = rng.choice([(1, 1024), (1, 1024), (12, 128)])
    block = rng.choice([256, 1024])
    return TritonSlots(tables, history, CPU, programs=programs, block=block, lanes=lanes)


def simulate(seed, steps, with_kernel, in_json=False):
    """An engine with drafts, preemption and slot reuse. Checks every row of every step."""
    rng = random.Random(seed)
    words = toy(seed % 3, (701, 1000, 523)[seed % 3])
    width = len(words.tokens) + rng.choice([0, 0, 13, -9])
    has_parser = rng.random() < 0.5
    rules = Rules(words.masks, width, reasoning_parser=has_parser)
    history = torch.zeros(SLOTS, POSITIONS, dtype=torch.int32)
    back_ends = [TorchSlots(rules.tables, history, CPU)]
    if with_kernel:
        back_ends.append(triton_slots(rules.tables, history, rng))
    candidates = words.spelled(range(width))

    def new_request():
        has_grammar = rng.random() < (0.6 if in_json else 0.15)
        prompt = words.random_ids(rng, rng.randint(1, 4))
        if rng.random() < 0.25:
            prompt += [words.ids["<think>"], words.ids[b"\n"]]
        reference = Reference(
            random_reading(rng, rules, prompt),
            words.spelled(prompt),
            words.ids,
            grammar=has_grammar,
            reasoning_parser=has_parser,
        )
        grammar = Grammar(has_grammar * (Grammar.AFTER_THINKING if has_parser else Grammar.ALWAYS))
        answer = (
            words.random_json(rng) if in_json else words.opening(rng) + words.random_ids(rng, 40)
        )
        script = (prompt + answer)[:POSITIONS]
        return Running(reference, grammar, len(prompt), script, len(prompt))

    running = {}
    for _ in range(steps):
        waiting = [running.pop(slot) for slot in list(running) if rng.random() < 0.15]
        waiting = [r for r in waiting if rng.random() < 0.5]  # preempted; the others finished
        for slot in rng.sample(range(SLOTS), SLOTS):
            if slot not in running:
                request = running[slot] = waiting.pop() if waiting else new_request()
                history[slot, : request.length] = torch.tensor(request.script[: request.length])
                for back_end in back_ends:
                    back_end.admit(slot, request.matcher(rules), request.length)
        for back_end in back_ends:
            back_end.flush()

        rows = []
        for slot in rng.sample(range(SLOTS), rng.randint(1, SLOTS)):
            request = running[slot]
            ids = request.script[: request.length]
            for draft in range(rng.choice([1, 1, 3])):
                rows.append((slot, draft, ids[-1], len(ids) - 1, request, ids))
                right = request.script[len(ids) :][:1]
                ids = [*ids, rng.choice([*right * 4, rng.randrange(width), -1, width + 99])]
            request.length = min(request.length + rng.randint(1, 4), len(request.script))
        check_step(rng, back_ends, rows, words, candidates)
        for slot, request in running.items():
            history[slot, : request.length] = torch.tensor(request.script[: request.length])


def check_step(rng, back_ends, rows, words, candidates):
    slots, drafts, input_ids, positions, requests, histories = zip(*rows, strict=True)
    batch = SimpleNamespace(
        expanded_idx_mapping=torch.tensor(slots),
        expanded_local_pos=torch.tensor(drafts, dtype=torch.int32),
        input_ids=torch.tensor(input_ids, dtype=torch.int32),
        pos=torch.tensor(positions),
    )
    generator = np.random.default_rng(rng.getrandbits(32))
    logits = generator.normal(0, 5, (len(rows), len(candidates))).astype(np.float32)
    logits[generator.random(logits.shape) < 0.1] = -np.inf
    logits[generator.random(logits.shape) < 0.1] = -0.0
    outputs = [
        words.spelled(ids[r.prompt_len :]) for r, ids in zip(requests, histories, strict=True)
    ]
    bias = np.array(
        [r.reference.biases(out, candidates) for r, out in zip(requests, outputs, strict=True)]
    )
    expected = np.where(bias == 0, logits, logits + bias)
    for back_end in back_ends:
        result = torch.tensor(logits)
        back_end.apply(result, batch)
        for row, token in np.argwhere(result.numpy().view(np.int32) != expected.view(np.int32)):
            reference = requests[row].reference
            pytest.fail(
                f"{back_end.name}: {candidates[token]!r} got {result[row, token]}, from "
                f"{logits[row, token]}, not a bias of {bias[row, token]}, "
                f"under {reference.reading} after {reference.prompt} and {outputs[row]}"
            )


@pytest.mark.parametrize("seed", range(6))
def test_kernel_and_torch_path_follow_the_rules(seed, monkeypatch):
    if seed % 2:
        # With little room, a group's crossers are not listed and a request's codes do not fit.
        monkeypatch.setattr(layout, "MAX_CROSSERS", 200)
        monkeypatch.setattr(layout, "MAX_CODE", 3)
    simulate(seed, steps=10, with_kernel=True)


@pytest.mark.parametrize("seed", range(100, 112))
def test_torch_path_follows_the_rules(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(patches, "MAX_REPLACED", 4)
        monkeypatch.setattr(patches, "CACHED_BYTES", 4096)
    simulate(seed, steps=25, with_kernel=False)


@pytest.mark.parametrize("seed", range(200, 206))
def test_escapes_follow_the_rules(seed):
    with_kernel = seed < 202
    simulate(seed, steps=10 if with_kernel else 25, with_kernel=with_kernel, in_json=True)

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
    is_shadow: bool

    def matcher(self, rules):
        reading = self.reference.reading
        if reading.policy.is_off:
            return None
        matcher = Matcher(rules, reading, self.script[: self.prompt_len], self.grammar)
        matcher.accept(self.script[self.prompt_len : self.length])
        return matcher


def triton_slots(tables, history, counts, rng):
    pytest.importorskip("triton")
    from vllm_hangul_bias_kernels.slots_triton import TritonSlots

    programs, lanes = rng.choice([(1, 1024), (1, 1024), (12, 128)])
    block = rng.choice([256, 1024])
    return TritonSlots(tables, history, CPU, counts, programs=programs, block=block, lanes=lanes)


def simulate(seed, steps, with_kernel, in_json=False, counts=False):
    """An engine with drafts, preemption and slot reuse. Checks every row of every step."""
    rng = random.Random(seed)
    words = toy(seed % 3, (701, 1000, 523)[seed % 3])
    width = len(words.tokens) + rng.choice([0, 0, 13, -9])
    has_parser = rng.random() < 0.5
    rules = Rules(words.masks, width, reasoning_parser=has_parser)
    history = torch.zeros(SLOTS, POSITIONS, dtype=torch.int32)
    back_ends = [TorchSlots(rules.tables, history, CPU, counts)]
    if with_kernel:
        back_ends.append(triton_slots(rules.tables, history, counts, rng))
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
        is_shadow = counts and rng.random() < 0.4
        return Running(reference, grammar, len(prompt), script, len(prompt), is_shadow)

    running = {}
    for _ in range(steps):
        waiting = [running.pop(slot) for slot in list(running) if rng.random() < 0.15]
        waiting = [r for r in waiting if rng.random() < 0.5]  # preempted; the others finished
        for slot in rng.sample(range(SLOTS), SLOTS):
            if slot not in running:
                request = running[slot] = waiting.pop() if waiting else new_request()
                history[slot, : request.length] = torch.tensor(request.script[: request.length])
                for back_end in back_ends:
                    matcher = request.matcher(rules)
                    back_end.admit(slot, matcher, request.length, is_shadow=request.is_shadow)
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


def contest(generator, logits, bias):
    """Make the top hard to find: tied, at zero, nowhere, or in a token with a rare bias."""
    for row, own in zip(logits, bias, strict=True):
        match generator.integers(6):
            case 0:
                row[:] = np.minimum(row.round(), 3)
            case 1:
                row[:] = np.where(row > 9, 0.0, np.minimum(row, -0.0))
            case 2:
                row[generator.random(len(row)) < generator.choice([0.99, 1])] = -np.inf
            case _:
                row[generator.choice(np.flatnonzero(own == generator.choice(np.unique(own))))] = 25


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
    if back_ends[0].counts:
        contest(generator, logits, bias)
    biased = np.where(bias == 0, logits, logits + bias)
    expected = np.where([[request.is_shadow] for request in requests], logits, biased)
    overrides = [rows[at][:2] for at in np.flatnonzero(biased.argmax(1) != logits.argmax(1))]
    for back_end in back_ends:
        result = torch.tensor(logits)
        overridden = back_end.apply(result, batch)
        assert overridden() == overrides if back_end.counts else overridden is None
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


@pytest.mark.parametrize("seed", range(300, 308))
def test_overrides_are_the_rows_whose_argmax_moves(seed):
    with_kernel = seed < 303
    simulate(seed, 10 if with_kernel else 25, with_kernel, in_json=seed % 4 == 0, counts=True)


def test_another_device_counts_as_the_cpu_does(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    simulate(312, steps=25, with_kernel=False, counts=True)

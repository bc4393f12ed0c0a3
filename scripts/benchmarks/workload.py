"""Requests for the benchmarks. It needs no tokenizer and no Unicode library."""

import itertools
import json
import random
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch

from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.automaton.matcher import Matcher
from vllm_hangul_bias.categories.masks import Masks
from vllm_hangul_bias.policy.policy import Policy, Reading
from vllm_hangul_bias.policy.presets import TUNED_DRIFT
from vllm_hangul_bias.tools.analyze.sample import PAIRS
from vllm_hangul_bias_kernels.slots import Slots

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"  # vLLM's config needs one
ROWS = (1, 16, 64, 256)
PROMPT, LONG_PROMPT, LONG_ANSWER = 64, 131_072, 32_768
SENTENCES = [korean for korean, _ in PAIRS]
KOREAN = " ".join(SENTENCES)
HAN = "".join(map(chr, range(0x4E00, 0xA000)))
KO = Policy("ko")
_PRESETS = ("ko", "ko-prefer", "ko-strict", "utf8", "ja", "ru")
# The commoner half of Chinese: most of these are one token, and the rest are split into bytes.
_COMMON_HAN = bytes(
    byte for row in range(0xB0, 0xD7) for cell in range(0xA1, 0xFF) for byte in (row, cell)
).decode("gb2312")
_LATIN_NAMES = ("AWS", "Docker", "iPhone", "Kubernetes", "PostgreSQL", "PyTorch", "Redis")
_NEW_WEIGHTS = itertools.count(1)


class Request(NamedTuple):
    reading: Reading
    answer: str


def _prose(rng: random.Random, sentences: int = 12) -> str:
    return " ".join(rng.choices(SENTENCES, k=sentences))


def _han(rng: random.Random, count: int) -> str:
    return "".join(rng.sample(_COMMON_HAN, count))


def _plain(rng: random.Random) -> Request:
    return Request(Reading(KO), _prose(rng))


def _own_policy(rng: random.Random) -> Request:
    weight = ("hangul", 1 + next(_NEW_WEIGHTS) / 2**16)
    return Request(Reading(Policy(rng.choice(_PRESETS), (weight,))), _prose(rng))


def _quoting(rng: random.Random) -> Request:
    """A name in prose and a file in a fence, both from a prompt that also holds a passage."""
    name, file, passage = _han(rng, 4), _han(rng, 4), _han(rng, 60)
    code = f"```python\nopen('{file}.xlsx')\n```\n"
    answer = f"{_prose(rng, 1)} {name} 부장입니다.\n{code}{_prose(rng, 3)} {name}\n{_prose(rng, 8)}"
    return Request(Reading(KO, names=name, source=name + file + passage), answer)


def _allowing(rng: random.Random) -> Request:
    allowed = _han(rng, 8)
    answer = f"{_prose(rng, 1)} {allowed[:4]} {_prose(rng, 3)} {allowed[4:]} {_prose(rng, 8)}"
    return Request(Reading(Policy("ko", allow=allowed)), answer)


def _auto(rng: random.Random) -> Request:
    """What `auto` makes of a Korean question with two Latin names."""
    names = tuple(rng.sample(_LATIN_NAMES, 2))
    reading = Reading(Policy("ko", own_drift=TUNED_DRIFT), latin_names=names)
    return Request(reading, f"{names[0]} {_prose(rng)}")


def _json(rng: random.Random, *, escaped: bool = False) -> Request:
    name = _han(rng, 4)
    fields = {"summary": _prose(rng, 1), "name": name, "notes": rng.choices(SENTENCES, k=10)}
    return Request(Reading(KO, names=name, source=name), json.dumps(fields, ensure_ascii=escaped))


def _mixed(rng: random.Random) -> Request:
    return rng.choice([_plain, _plain, _quoting, _allowing, _auto, _json, _off])(rng)


def _off(rng: random.Random) -> Request:
    return Request(Reading(Policy("off")), _prose(rng))


CASES: dict[str, Callable[[random.Random], Request]] = {
    "ko": _plain,
    "a policy each": _own_policy,
    "quoting": _quoting,
    "allow": _allowing,
    "auto": _auto,
    "JSON": _json,
    "JSON in escapes": lambda rng: _json(rng, escaped=True),
    "mixed": _mixed,
    "off": _off,
}


def requests(case: str, rows: int, seed: int = 0) -> list[Request]:
    """Each row has other characters and other sentences, and so has each seed."""
    rng = random.Random(seed)
    return [CASES[case](rng) for _ in range(rows)]


def label(model: str) -> str:
    return Path(model).name.removesuffix("-1")  # how the tests name their cached copies


def model_width(masks: Masks) -> int:
    """Models pad their logits. A tokenizer's own odd size would forbid 16-byte loads."""
    return len(masks.vocabulary) + -len(masks.vocabulary) % 64


def histories(rules: Rules, answers: list[str], length: int) -> torch.Tensor:
    """Return [rows, PROMPT + length] int32: a prompt, then each answer, repeated as needed."""
    prompt = np.resize(rules.text.spell(SENTENCES[0].encode()), PROMPT)
    rows = [np.resize(rules.text.spell(answer.encode()), length) for answer in answers]
    return torch.from_numpy(np.array([np.append(prompt, row) for row in rows], dtype=np.int32))


def batches(
    history: torch.Tensor, start: int, steps: int, device: torch.device, drafts: int = 0
) -> list[Any]:
    """Return what vLLM's `LogitsContext` holds in each step after the first `start` tokens.

    All drafts are right, and so are accepted.
    """
    width = drafts + 1
    slots = torch.arange(len(history), device=device).repeat_interleave(width)
    offsets = torch.arange(width, device=device).repeat(len(history))
    return [
        SimpleNamespace(
            idx_mapping_np=np.arange(len(history)),
            expanded_idx_mapping=slots,
            expanded_local_pos=offsets.int(),
            input_ids=history[:, position : position + width].flatten().contiguous().to(device),
            pos=offsets + position,
        )
        for position in range(start - 1, start - 1 + steps * width, width)
    ]


def admit_all(slots: Slots, rules: Rules, given: list[Request], *, is_shadow: bool = False) -> None:
    for slot, (reading, _) in enumerate(given):
        matcher = None if reading.policy.is_off else Matcher(rules, reading)
        slots.admit(slot, matcher, PROMPT, is_shadow=is_shadow)
    slots.flush()


def first_bias(rules: Rules, reading: Reading) -> np.ndarray:
    """Return [vocab] float32: the bias in mid-sentence, which is all that a peer can apply."""
    matcher = Matcher(rules, reading)
    matcher.accept(rules.text.spell("가 ".encode()))
    return matcher.bias()

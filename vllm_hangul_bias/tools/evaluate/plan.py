"""What is to be asked: the policies, the prompts and their seeds."""

import json
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import resources

from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.policy.policy import OFF, Policy
from vllm_hangul_bias.policy.presets import PRESETS
from vllm_hangul_bias.tools.evaluate.prompts import Prompt, read_prompts
from vllm_hangul_bias.tools.readers.rows import Source


@dataclass(frozen=True)
class Arm:
    """One policy under test. `spec` is how the user spelled it, and what a server is sent."""

    spec: str
    policy: Policy
    swept: str | None = None  # its weight in a sweep


@dataclass(frozen=True)
class Question:
    """One prompt, asked for the `sample`th time."""

    prompt: Prompt = field(compare=False)
    sample: int
    seed: int
    prompt_key: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "prompt_key", _key(self.prompt))


Batch = Sequence[Question]


def built_in_prompts() -> list[Prompt]:
    with resources.as_file(resources.files(__package__) / "prompts.jsonl") as path:
        return read_prompts(Source(str(path)))


def plan_arms(specs: Sequence[str], sweep: str | None = None) -> list[Arm]:
    """Return `off`, then each policy once. `sweep`, as `latin=0,-2`, varies the last of them."""
    arms = [Arm(spec.strip(), parse_policy(spec)) for spec in specs]
    if sweep is not None:
        arms[-1:] = _swept(arms[-1].spec, sweep)
    by_policy = {OFF: Arm("off", OFF)} | {arm.policy: arm for arm in arms}
    return list(by_policy.values())


def language_of(arms: Sequence[Arm]) -> str:
    """Return the plain preset of the first language among `arms`: `ko` for `ko-strict`."""
    presets = (arm.policy.preset for arm in arms if arm.policy.preset)
    return next((name.partition("-")[0] for name in presets if PRESETS[name]), "ko")


def plan_batches(prompts: Sequence[Prompt], samples: int, seed: int, size: int) -> list[Batch]:
    """Group the questions. A batch has one seed, which follows from `seed` and its prompts.

    So answers stay valid when other prompts come and go, and no two batches share their noise.
    """
    asked: Counter[str] = Counter()
    numbered = []
    for prompt in list(prompts) * samples:
        numbered.append((prompt, asked[_key(prompt)]))
        asked[_key(prompt)] += 1
    batches: list[Batch] = []
    for start in range(0, len(numbered), size):
        members = numbered[start : start + size]
        own_seed = zlib.crc32(_key([seed, members]).encode()) >> 1
        batches.append([Question(prompt, sample, own_seed) for prompt, sample in members])
    return batches


def _swept(base: str, sweep: str) -> list[Arm]:
    name, _, listed = sweep.partition("=")
    weights = [weight.strip() for weight in listed.split(",") if weight.strip()]
    if not weights:
        raise ValueError(f"--sweep takes a name and weights, as in latin=0,-2,-4, not {sweep!r}.")
    if base.startswith("{"):
        raise ValueError(
            "With --sweep, spell the last --policy as a string such as 'ko, emoji=ban'."
        )
    specs = {weight: f"{base}, {name.strip()}={weight}" for weight in weights}
    return [Arm(spec, parse_policy(spec), weight) for weight, spec in specs.items()]


def _key(value: object) -> str:
    return json.dumps(value, sort_keys=True)

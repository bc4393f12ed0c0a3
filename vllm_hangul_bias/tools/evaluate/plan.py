"""What is to be asked: the policies, the requests and their seeds."""

import json
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib import resources
from typing import Any

from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.policy.policy import OFF, Policy, lay_over
from vllm_hangul_bias.tools.evaluate.apis import limit_keys
from vllm_hangul_bias.tools.readers.requests import Request, read_requests
from vllm_hangul_bias.tools.readers.rows import Source

TEMPERATURE = 0.7
MAX_TOKENS = 256


@dataclass(frozen=True)
class Arm:
    """One policy under test. `spec` is how the user spelled it."""

    spec: str
    policy: Policy
    swept: str | None = None  # its weight in a sweep

    @property
    def sent(self) -> str:
        """A policy with no preset gets one, or a server would lay it over its own default."""
        return self.spec if self.policy.preset else str(lay_over(self.policy, None))


@dataclass(frozen=True)
class Question:
    """One request, asked for the `sample`th time. `body` has its sampling options and seed."""

    request: Request = field(compare=False)
    body: dict[str, Any] = field(compare=False)
    sample: int
    key: str  # from `question_key`
    prompt_key: str = field(compare=False)  # the same for each sample of a request

    @property
    def is_paired(self) -> bool:
        """Whether each policy meets the same chance, so that a change is the policy's doing."""
        return self.body.get("temperature") == 0 or self.body.get("seed") is not None


Batch = Sequence[Question]


@dataclass(frozen=True)
class Sampling:
    """The options that the user gave, each None if not. They replace a request's own.

    A bare prompt gets defaults for the rest. A whole request gets them only if `fills_all`, since
    a server has its own defaults, and those are what the request met in production.
    """

    temperature: float | None = None
    max_tokens: int | None = None
    seed: int | None = None
    fills_all: bool = False

    def body_of(self, request: Request, seed: int, *, is_repeat: bool) -> dict[str, Any]:
        body = dict(request.body)
        is_filled = self.fills_all or (
            request.api == "chat" and not request.field.endswith("messages")
        )
        if self.temperature is not None:
            body["temperature"] = self.temperature
        elif is_filled and body.get("temperature") is None:
            body["temperature"] = TEMPERATURE
        limits = limit_keys(request.api, body)
        # Anthropic's API requires a limit, and has no seed.
        needs_limit = (is_filled or request.api == "anthropic") and body.get(limits[0]) is None
        if self.max_tokens or needs_limit:
            body |= dict.fromkeys(limits, self.max_tokens or MAX_TOKENS)
        keeps_seed = body.get("seed") is not None and self.seed is None and not is_repeat
        if not (keeps_seed or body.get("temperature") == 0 or request.api == "anthropic"):
            body["seed"] = seed
        return body


def built_in_requests() -> list[Request]:
    with resources.as_file(resources.files(__package__) / "prompts.jsonl") as path:
        requests = list(read_requests(Source(str(path))))
    return [
        replace(request, body={key: value for key, value in request.body.items() if key != "kind"})
        for request in requests
    ]


def plan_arms(specs: Sequence[str], sweep: str | None = None) -> list[Arm]:
    """Return `off`, then each policy once. `sweep`, as `drift=0,-6`, varies the last of them."""
    arms = [Arm(spec.strip(), parse_policy(spec)) for spec in specs]
    if sweep is not None:
        arms[-1:] = _swept(arms[-1].spec, sweep)
    by_policy = {OFF: Arm("off", OFF)} | {arm.policy: arm for arm in arms}
    return list(by_policy.values())


def plan_batches(
    requests: Sequence[Request], samples: int, sampling: Sampling, size: int
) -> list[Batch]:
    """Group the questions. A batch has one seed, which follows from the user's and its requests.

    So answers stay valid when other requests come and go, and no two batches share their noise.
    """
    keys = [_json([request.api, request.body]) for request in requests]
    asked: Counter[str] = Counter()
    numbered = []
    for nth in range(samples):
        for request, key in zip(requests, keys, strict=True):
            numbered.append((request, key, asked[key], nth > 0))
            asked[key] += 1
    batches: list[Batch] = []
    for start in range(0, len(numbered), size):
        members = numbered[start : start + size]
        identity = [sampling.seed or 0, [(key, sample) for _, key, sample, _ in members]]
        seed = zlib.crc32(_json(identity).encode()) >> 1
        batch = []
        for request, key, sample, is_repeat in members:
            body = sampling.body_of(request, seed, is_repeat=is_repeat)
            batch.append(Question(request, body, sample, question_key(request.api, body), key))
        batches.append(batch)
    return batches


def question_key(api: str, body: dict[str, Any]) -> str:
    """Return a text that differs for any two requests that may get different answers."""
    return _json([api, body])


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


def _json(value: object) -> str:
    # The order of keys stays, because a chat template shows it to the model.
    return json.dumps(value, default=str)

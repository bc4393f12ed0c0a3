"""Find the policy that a request carries, and what the frontend has added to it."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from vllm_hangul_bias.automaton.prompts import ReadIds
from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.policy.policy import Policy, Reading
from vllm_hangul_bias.vllm.names import NAME

# Under this key the frontend hands the worker what it read in the prompt. A client cannot set it,
# since it is refused like any other unknown field of ours.
_READING = f"{NAME}_reading"
# And under this one, it tells its own output side that the request is to have a report.
_HEADING = f"{NAME}_heading"


class Heading(NamedTuple):
    """What a request's report says before anything is counted."""

    model_name: str
    preset: str  # as it was given, so `auto` stays `auto`
    policy: str  # as it runs
    is_shadow: bool


def own_fields(fields: Mapping[Any, object] | None) -> dict[str, object]:
    """Return the fields that are meant for the plugin, misspelled ones included."""
    return {
        key: value
        for key, value in (fields or {}).items()
        if isinstance(key, str) and key.lower().startswith((NAME, "hangul-bias", "hangulbias"))
    }


def requested_policy(extra_args: Mapping[Any, object] | None) -> Policy | None:
    """Return the policy in `SamplingParams.extra_args`, if any, or raise ValueError."""
    spec = _spec(extra_args) if extra_args else None
    if spec is None:
        return None
    if type(spec) is int and spec in (0, 1):
        raise ValueError(
            f"{NAME}: {spec} is ambiguous, since vllm_xargs turns true and false into 1 and 0. "
            f"Write 'hangul={spec}' for that weight, or 'ko' or 'off'."
        )
    return _parse(spec)


def with_heading(extra_args: dict[str, Any] | None, heading: Heading) -> dict[str, Any]:
    return {**(extra_args or {}), _HEADING: tuple(heading)}


def heading_of(extra_args: dict[str, Any] | None) -> Heading | None:
    return Heading(*extra_args[_HEADING]) if extra_args and _HEADING in extra_args else None


def with_reading(extra_args: dict[str, Any] | None, read: ReadIds, length: int) -> dict[str, Any]:
    """Return `extra_args` with what was read in a prompt of `length` tokens."""
    policy, *exempt = read.reading
    return {**(extra_args or {}), _READING: [length, read.answer_start, str(policy), *exempt]}


def take_reading(
    extra_args: dict[str, Any] | None, length: int
) -> tuple[dict[str, Any] | None, ReadIds | None]:
    """Return the client's own `extra_args`, and what was read in the prompt.

    A streamed input's prompt has grown since, and must be read again.
    """
    if not extra_args:
        return extra_args, None
    rest = dict(extra_args)
    rest.pop(_HEADING, None)
    match rest.pop(_READING, None):
        case None:
            return rest, None
        case [int(read), int(start), policy, str(names), str(source), bool(in_json), [*words]]:
            reading = Reading(_parse(policy), names, source, in_json, tuple(map(str, words)))
            return rest, ReadIds(reading, start) if read == length else None
    raise ValueError(f"{_READING!r} is for the plugin's own use.")


def with_top_level(
    extra_args: dict[str, Any] | None, body: Mapping[str, object] | None
) -> dict[str, Any] | None:
    """Return `extra_args` with the policy from the top level of an HTTP body."""
    spec = _spec(body)
    if spec is None:
        return extra_args
    if requested_policy(extra_args) not in (None, _parse(spec)):
        raise ValueError(f"{NAME}: the top level and vllm_xargs give different policies.")
    # As text, which the worker parses once for all requests that share it.
    return {**(extra_args or {}), NAME: spec if isinstance(spec, str) else json.dumps(spec)}


def _spec(fields: Mapping[Any, object] | None) -> object:
    own = own_fields(fields)
    spec = own.pop(NAME, None)
    if own:
        raise ValueError(f"Unknown field {next(iter(own))[:60]!r}. The policy goes in {NAME!r}.")
    return spec


def _parse(spec: object) -> Policy:
    try:
        return parse_policy(spec)
    except ValueError as error:
        raise ValueError(f"{NAME}: {error}") from None

"""Find the policy that a request carries."""

import json
from collections.abc import Mapping
from typing import Any

from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.policy.policy import Policy
from vllm_hangul_bias.vllm.names import NAME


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

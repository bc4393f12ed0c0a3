"""How a server's default, mode and lock decide the policy of each request."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from vllm_hangul_bias.policy.modes import Mode
from vllm_hangul_bias.policy.policy import OFF, Policy, lay_over
from vllm_hangul_bias.vllm.names import NAME
from vllm_hangul_bias.vllm.requests import requested_policy


class Rollout(NamedTuple):
    default: Policy = OFF
    mode: Mode = Mode.ENFORCE
    is_locked: bool = False

    @property
    def enforced_default(self) -> Policy:
        return OFF if self.mode is Mode.SHADOW else self.default

    def policy(self, extra_args: Mapping[Any, object] | None) -> Policy:
        """Return the policy that a request runs under, or is shadowed by, or raise ValueError."""
        requested = requested_policy(extra_args)
        if requested is None:
            return self.default
        policy = lay_over(requested, self.enforced_default)
        if self.is_locked and policy != lay_over(self.default, None):
            raise ValueError(
                f"{NAME}: this server's policy is locked to '{self.default}', and the request's "
                f"would differ. Leave {NAME!r} out of the request."
            )
        return policy

    def is_shadow(self, extra_args: Mapping[Any, object] | None) -> bool:
        """Whether the request's logits stay as they are. Its own policy always applies."""
        return self.mode is Mode.SHADOW and (extra_args or {}).get(NAME) is None

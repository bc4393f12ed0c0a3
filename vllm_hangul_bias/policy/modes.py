"""Whether a policy is applied, reported on, or both."""

from enum import StrEnum

from vllm_hangul_bias.policy.parser import suggest


class Mode(StrEnum):
    ENFORCE = "enforce"
    REPORT = "report"  # as ENFORCE, and says how often it changed the top token
    SHADOW = "shadow"  # changes nothing, and says how often it would have

    @property
    def counts(self) -> bool:
        return self is not Mode.ENFORCE


def parse_mode(name: object) -> Mode:
    """Return a mode, or raise ValueError."""
    try:
        return Mode(str(name))
    except ValueError:
        raise ValueError(
            f"Unknown mode {name!r}. {suggest(str(name), [*map(str, Mode)])}"
        ) from None


def report_field(policy: str, overrides: int | None) -> dict[str, object]:
    return {"policy": policy, "overrides": overrides}

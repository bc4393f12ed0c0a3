"""The plugin's counters on `/metrics`."""

from functools import cache
from typing import NamedTuple

from prometheus_client import Counter

from vllm_hangul_bias.vllm.names import NAME


class Counters(NamedTuple):
    admitted: Counter
    refused: Counter
    overridden: Counter


@cache
def counters() -> Counters:
    # Not under `vllm:`, whose collectors vLLM drops when it sets up its own.
    return Counters(
        Counter(f"{NAME}_requests", "Requests admitted, by preset.", ["preset"]),
        Counter(f"{NAME}_refused", "Requests refused for their policy."),
        Counter(
            f"{NAME}_overridden_requests",
            "Requests in which the policy changed the top token, or in shadow mode would have.",
            ["model_name", "preset"],
        ),
    )

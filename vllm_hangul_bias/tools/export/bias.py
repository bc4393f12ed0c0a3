"""One bias for each token, whatever came before it."""

from dataclasses import replace

import numpy as np

from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.policy.policy import Policy
from vllm_hangul_bias_kernels import tables as t
from vllm_hangul_bias_kernels.walk import Walker


def static_bias(rules: Rules, policy: Policy) -> np.ndarray:
    """Return [vocab_size] float32: the best bias that each token can have in prose.

    So a token is refused only if the plugin would refuse it after every history, and each
    spelling of an allowed character stays open.
    """
    if policy.gloss:
        raise ValueError(
            "gloss=on depends on what came before, which a static list cannot see. "
            "Allow Hanja everywhere with hanja=0, or leave gloss out."
        )
    tables = rules.tables
    if policy.is_off:
        return np.zeros(tables.vocab_size, dtype=np.float32)
    # With one region, no backtick or brace within a token opens code.
    prose = Walker(replace(tables, transitions=np.full_like(tables.transitions[:1], t.ANSWER)))
    weights, nothing_quoted = rules.compile(policy), np.zeros(0, dtype=np.int32)
    bias, _ = prose.walk(weights, t.State(0, 0), np.arange(tables.vocab_size), nothing_quoted)
    tails = tables.continuations
    for pending in _distinct_unfinished(tables.units, weights.allowed):
        inside, _ = prose.walk(weights, t.State(0, pending), tails, nothing_quoted)
        bias[tails] = np.maximum(bias[tails], inside)
    return bias + np.float32(0)


def _distinct_unfinished(units: np.ndarray, allowed: np.ndarray) -> list[int]:
    """Return values of `State.pending`, one for each group that treats all next bytes alike."""
    pendings = np.unique(units >> 16)[1:]
    _, samples = np.unique(units.reshape(-1, 64)[pendings], axis=0, return_index=True)
    with_exemptions = np.intersect1d(pendings, allowed // 64)
    return np.union1d(pendings[samples], with_exemptions).tolist()

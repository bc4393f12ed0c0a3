"""One bias for each token, whatever came before it."""

from dataclasses import replace

import numpy as np

from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.automaton.matcher import Matcher
from vllm_hangul_bias.automaton.regions import Grammar, Regions
from vllm_hangul_bias.policy.policy import Policy, Reading
from vllm_hangul_bias_kernels import tables as t

# Every region is prose, so that no backtick or brace within a token opens code.
_SHAPE = (len(Grammar), t.COLUMNS)
_NOWHERE = np.zeros(len(Grammar), dtype=bool)
_ONLY_PROSE = Regions(np.zeros(_SHAPE, dtype=int), np.full(_SHAPE, t.ANSWER), _NOWHERE, _NOWHERE)


def static_bias(rules: Rules, policy: Policy) -> np.ndarray:
    """Return [vocab_size] float32: the best bias that each token can have in prose.

    So a token is refused only if the plugin would refuse it after every history, and each
    spelling of an allowed character stays open. That leaves out `drift`, which acts only once.
    """
    if policy.gloss:
        raise ValueError(
            "gloss=on depends on what came before, which a static list cannot see. "
            "Allow Hanja everywhere with hanja=0, or leave gloss out."
        )
    if policy.is_auto:
        raise ValueError("auto follows the conversation, which a static list cannot see. Use ko.")
    prose = Rules(rules.masks, rules.tables.vocab_size, regions=_ONLY_PROSE)
    matcher = Matcher(prose, Reading(replace(policy, own_drift=0.0)))
    bias = matcher.bias()
    if policy.is_off:
        return bias
    pendings = np.unique(prose.tables.decoder.unit_pending)
    for pending in pendings[pendings % t.BRANCHES == t.CONTINUATION].tolist():
        _, _, tails, inside = matcher.patch(t.join_state(0, pending))
        bias[tails] = np.maximum(bias[tails], inside)
    return bias + np.float32(0)

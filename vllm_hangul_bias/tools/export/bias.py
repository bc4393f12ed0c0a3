"""One bias for each token, whatever came before it."""

import numpy as np

from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.automaton.matcher import Matcher
from vllm_hangul_bias.automaton.regions import Regions
from vllm_hangul_bias.automaton.walk import following_units
from vllm_hangul_bias.policy.policy import Policy
from vllm_hangul_bias_kernels import tables as t

# With one region, no backtick or brace within a token opens code.
_ONLY_PROSE = Regions(
    np.zeros((1, t.COLUMNS), dtype=int), np.full((1, t.COLUMNS), t.ANSWER), np.zeros(1, dtype=bool)
)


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
    prose = Rules(rules.masks, rules.tables.vocab_size, regions=_ONLY_PROSE)
    matcher = Matcher(prose, policy)
    bias = matcher.bias()
    if policy.is_off:
        return bias
    tails = prose.tables.continuers[t.CONTINUATION]
    for pending in _distinct_unfinished(matcher):
        inside = matcher.weigh(prose.walker.shared_trace(t.join_state(0, pending), tails))
        bias[tails] = np.maximum(bias[tails], inside)
    return bias + np.float32(0)


def _distinct_unfinished(matcher: Matcher) -> set[int]:
    """Return one unfinished character of UTF-8 for each set that treats all next bytes alike."""
    pendings = np.unique(matcher.rules.tables.decoder.unit_pending)
    exemptions, alike = matcher.exemptions, matcher.rules.walker.alike
    distinct: dict[tuple[int, bytes], int] = {}
    for pending in pendings[pendings % t.BRANCHES == t.CONTINUATION].tolist():
        exempt = exemptions.unit_modes[following_units(pending)].tobytes() if exemptions else b""
        distinct.setdefault((alike(pending)[0], exempt), pending)
    return set(distinct.values())

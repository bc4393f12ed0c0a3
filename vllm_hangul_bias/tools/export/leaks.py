"""What a model can still write from the tokens that a static list leaves."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import numpy as np

from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.categories import characters
from vllm_hangul_bias.policy.policy import Policy
from vllm_hangul_bias_kernels import tables as t

_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


@dataclass(frozen=True)
class Leaks:
    fragments: int  # tokens left that are not UTF-8 alone, and so can break a character
    banned: dict[str, int]  # category -> how many of its characters the policy bans
    spellable: dict[str, str]  # category -> the banned characters that fragments still spell


def find_leaks(rules: Rules, policy: Policy, bias: np.ndarray) -> Leaks:
    """`bias` is `static_bias`. No token that it leaves holds a whole banned character."""
    tokens = rules.masks.vocabulary.tokens
    fragments = [tokens[i] for i in rules.fragments if bias[i] > t.BANNED]
    starts: set[bytes] = set()
    middles: set[bytes] = set()
    ends: set[bytes] = set()
    for token in fragments:
        rest = token.lstrip(_CONTINUATION_BYTES)
        # A character is written even if the token that ends it has bytes to spare.
        ends.update(token[: cut + 1] for cut in range(len(token) - len(rest)))
        if rest:
            # From its last lead byte. A whole character there is no start of another.
            starts.add(rest[len(rest.rstrip(_CONTINUATION_BYTES)) - 1 :])
        else:
            middles.add(token)

    @cache
    def can_start(prefix: bytes) -> bool:
        cuts = range(1, len(prefix))
        return prefix in starts or any(
            prefix[i:] in middles and can_start(prefix[:i]) for i in cuts
        )

    banned: dict[str, int] = defaultdict(int)
    spellable: dict[str, list[str]] = defaultdict(list)
    for character in _banned_characters(rules, policy):
        category, data = characters.category_of(character), character.encode()
        banned[category] += 1
        if any(can_start(data[:i]) and data[i:] in ends for i in range(1, len(data))):
            spellable[category].append(character)
    # First the scripts that the vocabulary knows best: those are what a model reaches for.
    known = sorted(spellable, key=lambda name: -rules.masks.mask(name).sum())
    return Leaks(len(fragments), dict(banned), {c: "".join(spellable[c]) for c in known})


def _banned_characters(rules: Rules, policy: Policy) -> str:
    """Return the assigned characters that the policy bans in prose."""
    kinds = rules.masks.alphabet.point_kind
    is_banned = (rules.compile(policy).tables.penalty[t.ANSWER] <= t.BANNED)[kinds] & (
        kinds != t.UNASSIGNED
    )
    is_banned[characters.code_points(policy.allow)] = False
    return characters.text_of(np.flatnonzero(is_banned))

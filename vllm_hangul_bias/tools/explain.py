"""A sequence of ids, token by token: what each writes, and what a policy does to it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

import numpy as np

from vllm_hangul_bias.automaton.matcher import Matcher
from vllm_hangul_bias.categories.characters import category_of
from vllm_hangul_bias.policy.presets import BAN
from vllm_hangul_bias.tokenizer.vocabulary import Vocabulary
from vllm_hangul_bias.tools.analyze.census import Census
from vllm_hangul_bias_kernels import tables as t

BROKEN_CHARACTER = "broken character"


@dataclass(frozen=True)
class ExplainedToken:
    """text: with `\\xNN` for a byte that is no character alone, or a control token's name.

    forms: the characters that its fragments form with its neighbours'.
    bias: None without a policy, or where the token is refused.
    """

    id: int
    text: str
    bytes: str
    forms: str
    categories: list[str]
    refused: bool
    bias: float | None
    causes: list[str]


class Causes:
    """Finds the entries of a policy that weigh on a matcher's next token."""

    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher
        self._without_drift = tables = matcher.rules.compile(
            replace(matcher.policy, own_drift=0.0)
        ).tables
        weigher, alphabet = matcher.rules.weigher, matcher.rules.masks.alphabet
        entries = weigher.entries(matcher.policy)
        cause = weigher.character_weights(matcher.policy).cause
        by_token_kind = weigher.token_weights(entries)
        # For each entry: its weight, and the policy's tables with only the weights that it decided.
        self._alone: dict[str, tuple[float, t.PolicyTables]] = {}
        for name, weight in {**entries[t.THINKING], **entries[t.ANSWER]}.items():
            decided = np.zeros((t.MODES, weigher.kinds), dtype=bool)
            decided[:, : alphabet.character_kinds] = whole = cause == name
            decided[:, alphabet.character_kinds : alphabet.kinds] = whole @ alphabet.completions.T
            decided[:, alphabet.kinds : weigher.past_the_end] = by_token_kind.get(name, 0) != 0
            in_force = tables.boost if weight > 0 else tables.penalty
            decided &= in_force == np.float32(max(weight, t.BANNED))
            if weight:
                boost, penalty = tables.boost * decided, tables.penalty * decided
                self._alone[name] = weight, replace(tables, boost=boost, penalty=penalty)

    def __call__(self, token: int) -> dict[str, float]:
        trace = self._matcher.trace([token])
        weigh = partial(self._matcher.weigh, trace)
        found = {name: weight for name, (weight, alone) in self._alone.items() if weigh(alone)[0]}
        if weigh()[0] != weigh(self._without_drift)[0]:
            found["drift"] = self._matcher.policy.drift
        return found


def explain(
    ids: Sequence[int], census: Census, matcher: Matcher | None = None
) -> Iterator[ExplainedToken]:
    """Judge each token after those before it, as if a refused one had been written anyway."""
    vocabulary, causes_of = census.masks.vocabulary, matcher and Causes(matcher)
    for token, forms in zip(ids, _formed_characters(ids, vocabulary), strict=True):
        content = vocabulary.tokens[token] if token < len(vocabulary) else b""
        formed = filter(None, map(category_of, forms))
        bias, causes = None, []
        if matcher and causes_of:
            # Through text, so that float32's 1.2 is 1.2.
            bias = float(f"{matcher.bias_of(token):.7g}")
            causes = [BROKEN_CHARACTER] if bias <= t.BROKEN else _entries(causes_of(token))
            matcher.accept([token])
        refused = bias is not None and bias <= t.BANNED
        yield ExplainedToken(
            id=token,
            text=content.decode(errors="backslashreplace"),
            bytes="" if _is_control(token, vocabulary) else content.hex(" "),
            forms=forms,
            categories=list(dict.fromkeys([*formed, *census.categories_of(token)])),
            refused=refused,
            bias=None if refused else bias,
            causes=causes,
        )


def _entries(weights: dict[str, float]) -> list[str]:
    return [f"{name}={'ban' if w == BAN else format(w, 'g')}" for name, w in weights.items()]


def _is_control(token: int, vocabulary: Vocabulary) -> bool:
    return token >= len(vocabulary) or token in vocabulary.control_ids


def _formed_characters(ids: Sequence[int], vocabulary: Vocabulary) -> Iterator[str]:
    """Yield, for each token, the characters that it shares with a neighbour."""
    for is_control, group in groupby(ids, lambda token: _is_control(token, vocabulary)):
        tokens = [b"" if is_control else vocabulary.tokens[token] for token in group]
        owners = [index for index, token in enumerate(tokens) for _ in token]
        forms, at = [""] * len(tokens), 0
        for character in b"".join(tokens).decode(errors="surrogateescape"):
            size = len(character.encode(errors="surrogateescape"))
            first, last = owners[at], owners[at + size - 1]
            if first != last:
                for index in range(first, last + 1):
                    forms[index] += character
            at += size
        yield from forms

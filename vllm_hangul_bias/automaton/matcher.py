"""Ask what a policy does to tokens, with no model and no torch."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.automaton.regions import Grammar
from vllm_hangul_bias.automaton.weights import character_weights, mode_entries
from vllm_hangul_bias.policy.policy import Policy
from vllm_hangul_bias_kernels import tables as t
from vllm_hangul_bias_kernels.walk import Walker


class Verdicts:
    """One answer under one policy. A bias of `tables.BANNED` or less is a refusal.

    >>> verdicts = Verdicts(rules, policy)
    >>> for token in answer:
    ...     print(verdicts.bias_of(token), verdicts.causes(token))
    ...     verdicts.accept([token])
    """

    def __init__(
        self,
        rules: Rules,
        policy: Policy,
        prompt: Sequence[int] = (),
        grammar: Grammar = Grammar.NONE,
    ) -> None:
        self._rules, self._policy = rules, policy
        self._walker = Walker(rules.tables)
        self._tables = rules.compile(policy)
        self._quoted = self._walker.quoted(self._tables, prompt)
        self.state = self._walker.begin(grammar, prompt)

    def accept(self, tokens: Iterable[int]) -> None:
        """Append tokens to the answer."""
        self.state = self._walker.advance(self.state, tokens)

    def bias(self) -> np.ndarray:
        """Return [vocab_size] float32: what is added to each next token's logit."""
        if self._policy.is_off:
            return np.zeros(self._rules.tables.vocab_size, dtype=np.float32)
        patch = self._walker.patch(self._tables, self.state, self._quoted)
        return self._walker.bias(self._tables, patch) + np.float32(0)

    def bias_of(self, token: int) -> float:
        """Return one next token's bias."""
        return 0.0 if self._policy.is_off else self._walk(self._tables, token)

    def causes(self, token: int) -> dict[str, float]:
        """Return the entries that weigh on a next token. A broken character has none."""
        if self.bias_of(token) <= t.BROKEN:
            return {}
        # The same walk, over only the weights that one entry decided.
        found = {}
        for name, (weight, decided) in self._decided.items():
            tables = self._tables
            alone = replace(tables, boost=tables.boost * decided, penalty=tables.penalty * decided)
            if self._walk(alone, token):
                found[name] = weight
        return found

    @cached_property
    def _decided(self) -> dict[str, tuple[float, np.ndarray]]:
        """For each entry: its weight, and [MODES, kinds] bool, where that weight is in force."""
        weigher, alphabet = self._rules.weigher, self._rules.masks.alphabet
        entries = mode_entries(self._policy, reasoning_parser=weigher.reasoning_parser)
        cause = character_weights(entries, alphabet.categories, gloss=self._policy.gloss).cause
        by_token_kind = weigher.token_weights(entries)
        found = {}
        for name, weight in (entries[t.THINKING] | entries[t.ANSWER]).items():
            covered = np.zeros((t.MODES, weigher.kinds), dtype=bool)
            covered[:, : alphabet.character_kinds] = cause == name
            covered[:, alphabet.character_kinds : alphabet.kinds] = (
                cause == name
            ) @ alphabet.completions.T
            covered[:, alphabet.kinds :] = by_token_kind.get(name, 0) != 0
            in_force = self._tables.boost if weight > 0 else self._tables.penalty
            if weight:
                found[name] = weight, covered & (in_force == np.float32(max(weight, t.BANNED)))
        return found

    def _walk(self, tables: t.PolicyTables, token: int) -> float:
        return self._walker.walk(tables, self.state, np.array([token]), self._quoted)[0].item()

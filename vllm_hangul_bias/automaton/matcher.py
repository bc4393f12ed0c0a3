"""The matcher: one answer under one policy. Every interface on the host goes through it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.automaton.patches import dense
from vllm_hangul_bias.automaton.regions import Grammar
from vllm_hangul_bias.automaton.walk import Trace
from vllm_hangul_bias.automaton.weights import CODE_MODES
from vllm_hangul_bias.policy.policy import Policy
from vllm_hangul_bias_kernels import tables as t
from vllm_hangul_bias_kernels.slots import Patch

# Enough for a thinking marker, a channel's name and white space, spelled byte by byte.
PROMPT_TAIL = 32
_TEXT_TAIL = 16 * PROMPT_TAIL


class TextVerdicts(NamedTuple):
    """Each field is [characters]. An escape is judged at its last digit."""

    modes: np.ndarray  # -1 within a marker
    kinds: np.ndarray  # CONTROL where no character ends
    penalties: np.ndarray  # the policy's, before any exemption
    is_exempt: np.ndarray


class Matcher:
    """Follows an answer, and says what the policy adds to the logit of each next token.

    A bias of -10,000 or less is a refusal. `prompt` is token ids, or text.

    >>> from vllm_hangul_bias import Rules, parse_policy
    >>> rules = Rules.for_tokenizer("HuggingFaceTB/SmolLM2-135M-Instruct")
    >>> token = rules.masks.vocabulary.tokens.index
    >>> matcher = Matcher(rules, parse_policy("ko-strict"))
    >>> matcher.bias_of(token(b"print"))
    -10000.0
    >>> matcher.accept([token(b"`")])
    >>> matcher.bias_of(token(b"print"))
    0.0
    """

    def __init__(
        self,
        rules: Rules,
        policy: Policy,
        prompt: Sequence[int] | str = (),
        grammar: Grammar = Grammar.NONE,
    ) -> None:
        self.rules, self.policy = rules, policy
        allowed, quoted = policy.allow, ""
        if policy.quote != "never":
            text = prompt if isinstance(prompt, str) else rules.text.of_tokens(prompt)
            quoted = "".join(set(text))
        if policy.quote == "always":
            allowed, quoted = "".join(set(allowed + quoted)), ""
        quoted_modes = sum(1 << mode for mode in CODE_MODES)
        self._patches = rules.patches(policy, allowed, quoted, quoted_modes, ())
        self.tables, self.exemptions = self._patches.tables, self._patches.exemptions

        self.state = t.join_state(grammar, 0)
        if isinstance(prompt, str):
            self.state = rules.text.read(self.state, prompt[-_TEXT_TAIL:]).state
        else:
            self.accept(prompt[-PROMPT_TAIL:])
        region, pending = t.split_state(self.state)
        moves = rules.tables.moves
        region = moves.next_region.item(region, moves.kind_column.item(t.BEGIN))
        self.state = t.join_state(region, pending)
        # These two take a state and change nothing, so that drafts and beams need no rolling back.
        self.advance, self.patch = rules.walker.advance, self._patches.__getitem__

    def accept(self, tokens: Iterable[int]) -> None:
        """Append tokens to the answer, refused or not."""
        self.state = self.rules.walker.advance(self.state, tokens)

    def accept_text(self, text: str) -> TextVerdicts:
        """Append text to the answer, and return how each character fared.

        A marker's name counts as its token. Whole-token categories play no part.
        """
        self.state, modes, units = self.rules.text.read(self.state, text)
        kinds = self.rules.tables.decoder.unit_kind.take(units)
        is_exempt = np.zeros(len(text), dtype=bool)
        if self.exemptions:
            is_exempt = self.exemptions.unit_modes.take(units) >> modes.clip(0) & 1 == 1
        return TextVerdicts(modes, kinds, self.tables.penalty[modes, kinds], is_exempt)

    def bias(self) -> np.ndarray:
        """Return [vocab_size] float32: what is added to each next token's logit."""
        if self.policy.is_off:
            return np.zeros(self.rules.tables.vocab_size, dtype=np.float32)
        return dense(self.patch(self.state)) + np.float32(0)

    def bias_of(self, token: int) -> float:
        """Return one next token's bias."""
        return 0.0 if self.policy.is_off else self.weigh(self.trace([token])).item(0)

    def trace(self, tokens: Sequence[int] | np.ndarray, state: int | None = None) -> Trace:
        """Read each of `tokens` as the next one, here or in another state."""
        known = np.minimum(tokens, self.rules.tables.unknown_token, dtype=np.int64)
        return self.rules.walker.trace(self.state if state is None else state, known)

    def weigh(self, trace: Trace, tables: t.PolicyTables | None = None) -> np.ndarray:
        """Return the bias of each token that was traced, under the policy's weights or others."""
        return trace.with_broken(self._patches.weigh(trace, tables))

    def patch_at_limit(self, state: int, tokens_left: int) -> Patch:
        """As `patch`, where only `tokens_left` tokens may follow the next to finish a character."""
        return self._patches.at_limit(state, tokens_left, self.rules.fragments)

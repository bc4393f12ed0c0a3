"""The matcher: one answer under one policy. Every interface on the host goes through it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.automaton.patches import dense
from vllm_hangul_bias.automaton.regions import Grammar
from vllm_hangul_bias.automaton.walk import Trace
from vllm_hangul_bias.policy.policy import Policy, Reading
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

    A bias of -10,000 or less is a refusal. `prompt` is token ids, or text. Ids that end in an
    unfinished turn of the assistant count as the start of the answer. A `Reading` in place of the
    policy says that the prompt has been read already, and `answer_start` where it ends.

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
        policy: Policy | Reading,
        prompt: Sequence[int] | str = (),
        grammar: Grammar = Grammar.NONE,
        answer_start: int | None = None,
    ) -> None:
        if isinstance(policy, Reading):
            reading = policy
        elif isinstance(prompt, str):
            reading = rules.prompts.read_text(policy, prompt)
        else:
            reading, answer_start = rules.prompts.read(policy, prompt)
        self.rules, self.reading, self.policy = rules, reading, reading.policy
        self._patches = rules.patches(reading)
        self.tables, self.exemptions = self._patches.tables, self._patches.exemptions
        # These two take a state and change nothing, so that drafts and beams need no rolling back.
        self.advance, self.patch = rules.walker.advance, self._patches.__getitem__
        state = t.join_state(grammar, 0)
        # Only the end of a prompt matters to the regions: it may open a thought.
        if isinstance(prompt, str):
            self.state = self._begin(rules.text.read(state, prompt[-_TEXT_TAIL:]).state)
        else:
            start = len(prompt) if answer_start is None else answer_start
            self.state = self._begin(
                self.advance(state, prompt[max(start - PROMPT_TAIL, 0) : start])
            )
            self.accept(prompt[start:])

    def _begin(self, state: int) -> int:
        """Return the state in which the answer starts, from that at the prompt's end."""
        rules = self.rules
        region, pending = t.split_state(state)
        moves = rules.tables.moves
        region = moves.next_region.item(region, moves.kind_column.item(t.BEGIN))
        return t.join_state(region + rules.automaton.opening * bool(self.policy.drift), pending)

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

    def trace(self, tokens: Sequence[int]) -> Trace:
        """Read each of `tokens` as the next one."""
        known = np.minimum(tokens, self.rules.tables.unknown_token, dtype=np.int64)
        return self.rules.walker.trace(self.state, known)

    def weigh(self, trace: Trace, tables: t.PolicyTables | None = None) -> np.ndarray:
        """Return the bias of each token that was traced, under the policy's weights or others."""
        return trace.with_broken(self._patches.weigh(trace, tables))

    def patch_at_limit(self, state: int, tokens_left: int) -> Patch:
        """As `patch`, where only `tokens_left` tokens may follow the next to finish a character."""
        return self._patches.at_limit(state, tokens_left, self.rules.fragments)

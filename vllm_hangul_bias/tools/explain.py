"""A sequence of ids, token by token: what each writes, and what a policy does to it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import compress, groupby

import numpy as np

from vllm_hangul_bias.automaton.matcher import Matcher
from vllm_hangul_bias.categories.characters import category_of, code_points
from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.policy.policy import Policy, lay_over, spell_characters
from vllm_hangul_bias.policy.presets import BAN
from vllm_hangul_bias.tokenizer.vocabulary import Vocabulary
from vllm_hangul_bias.tools.analyze.census import Census
from vllm_hangul_bias_kernels import tables as t

BROKEN_CHARACTER = "broken character"
PAST_THE_END = "id past the tokenizer's end"


@dataclass(frozen=True)
class ExplainedToken:
    """text: with `\\xNN` for a byte that is no character alone, or a control token's name.

    forms: the characters that its fragments form with its neighbours'.
    bias: None without a policy, or where the token is refused.
    presets: for each cause that the policy does not spell out, the preset that it came from.
    allowed_by: additions to the policy, each of which would let a refused token pass.
    """

    id: int
    text: str
    bytes: str
    forms: str
    categories: list[str]
    refused: bool = False
    bias: float | None = None
    causes: list[str] = field(default_factory=list)
    presets: dict[str, str] = field(default_factory=dict)
    allowed_by: list[str] = field(default_factory=list)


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
        # Each entry gets a copy of the tables that keeps only the weights which it decided.
        # It is a cause if a token still has a bias under that copy.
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


class Explainer:
    """Follows a text under a policy. `start` gives the matcher after the prompt, for any policy."""

    def __init__(self, policy: Policy, start: Callable[[Policy], Matcher]) -> None:
        self.matcher, self._stated, self._start = start(policy), policy, start
        self._causes = Causes(self.matcher)
        self._with_addition = lru_cache(maxsize=64)(self._start_with)

    def judge(self, token: ExplainedToken, written: str) -> ExplainedToken:
        """Return the next token with its verdict, and accept it. It writes part of `written`."""
        # Rounded to float32's seven digits, so that 1.2 is not shown as 1.2000000477.
        bias = float(f"{self.matcher.bias_of(token.id):.7g}")
        refused = bias <= t.BANNED
        token = replace(token, refused=refused, bias=None if refused else bias)
        if bias <= t.BROKEN:
            token = replace(token, causes=[BROKEN_CHARACTER])
        elif refused and token.id >= len(self.matcher.rules.masks.vocabulary):
            token = replace(token, causes=[PAST_THE_END])
        else:
            weights = self._causes(token.id)
            causes = {
                _entry(name, weight): self._preset_of(name) for name, weight in weights.items()
            }
            token = replace(
                token,
                causes=list(causes),
                presets={cause: preset for cause, preset in causes.items() if preset},
                allowed_by=self._remedies(token.id, written, weights) if refused else [],
            )
        self.matcher.accept([token.id])
        return token

    def _preset_of(self, name: str) -> str | None:
        # `auto` writes its drift into the policy that it becomes.
        return (self._stated if name == "drift" else self.matcher.policy).preset_of(name)

    def _remedies(self, token: int, written: str, causes: dict[str, float]) -> list[str]:
        """Try the likely additions, narrowest first, and return those that work."""
        rules, policy = self.matcher.rules, self.matcher.policy
        kinds = rules.masks.alphabet.point_kind[code_points(written)]
        is_banned = self.matcher.tables.penalty[:, kinds].min(axis=0) <= t.BANNED
        banned = list(compress(written, is_banned))
        own_bans = [name for name, w in causes.items() if w < 0 and not self._preset_of(name)]
        additions = [
            f"allow={spell_characters(policy.allow + ''.join(banned))}" if banned else "",
            "quote=always",
            ", ".join(f"{name}=0" for name in dict.fromkeys(map(category_of, banned)) if name),
            ", ".join(f"{name}=0" for name in own_bans),
        ]
        return [added for added in dict.fromkeys(additions) if added and self._passes(token, added)]

    def _passes(self, token: int, addition: str) -> bool:
        matcher = self._with_addition(addition)
        if matcher is None:
            return False
        matcher.state = self.matcher.state
        return matcher.bias_of(token) > t.BANNED

    def _start_with(self, addition: str) -> Matcher | None:
        try:
            return self._start(lay_over(parse_policy(addition), self.matcher.policy))
        except ValueError:
            return None  # `allow` does not take every character


def explain(
    ids: Sequence[int], census: Census, explainer: Explainer | None = None
) -> Iterator[ExplainedToken]:
    """Judge each token after those before it, as if a refused one had been written anyway."""
    vocabulary = census.masks.vocabulary
    for token, forms in zip(ids, _formed_characters(ids, vocabulary), strict=True):
        content = vocabulary.tokens[token] if token < len(vocabulary) else b""
        formed = filter(None, map(category_of, forms))
        described = ExplainedToken(
            id=token,
            text=content.decode(errors="backslashreplace"),
            bytes="" if _is_control(token, vocabulary) else content.hex(" "),
            forms=forms,
            categories=list(dict.fromkeys([*formed, *census.categories_of(token)])),
        )
        written = content.decode(errors="ignore") + forms
        yield explainer.judge(described, written) if explainer else described


def _entry(name: str, weight: float) -> str:
    return f"{name}={'ban' if weight == BAN else format(weight, 'g')}"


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

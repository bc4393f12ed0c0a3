"""Feed text to the matcher on a real vocabulary, and see where it is refused."""

import re
from functools import cache, lru_cache

from support.vocabularies import real_tokenizer, real_vocabulary
from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.automaton.matcher import Matcher
from vllm_hangul_bias.automaton.regions import Grammar
from vllm_hangul_bias.categories.masks import build_masks
from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.tokenizer.vocabulary import Vocabulary

REFUSED = -1e4


class Judge:
    """`markers` are control tokens to append to the vocabulary, if it lacks them."""

    def __init__(self, name, *, reasoning_parser=False, markers=("<think>", "</think>")):
        self.tokenizer, real = real_tokenizer(name), real_vocabulary(name)
        added = [m.encode() for m in markers if m.encode() not in real.tokens]
        self.vocabulary = Vocabulary(
            [*real.tokens, *added], real.control_ids | set(range(len(real), len(real) + len(added)))
        )
        self.ids = {token: index for index, token in enumerate(self.vocabulary.tokens)}
        self.rules = Rules(build_masks(self.vocabulary), reasoning_parser=reasoning_parser)
        self._rows = lru_cache(64)(lambda key: self._builders[key]())
        self._builders = {}
        names = [self.vocabulary.tokens[i].decode() for i in self.vocabulary.control_ids]
        self._control = re.compile(f"({'|'.join(map(re.escape, filter(None, names)))})")

    def encode(self, text, bytewise=False):
        ids = []
        for index, part in enumerate(self._control.split(text)):
            if index % 2:
                ids.append(self.ids[part.encode()])
            elif bytewise:
                ids += [self.ids[bytes([byte])] for byte in part.encode()]
            else:
                ids += self.tokenizer.encode(part, add_special_tokens=False)
        return ids

    def start(self, policy, prompt=(), grammar=Grammar.NONE):
        return Matcher(self.rules, parse_policy(policy), list(prompt), grammar)

    def bias_after(self, ids, policy="ko"):
        matcher = self.start(policy)
        matcher.accept(ids)
        return matcher.bias()

    def passed(self, ids, policy="ko", prompt=(), grammar=Grammar.NONE):
        """Return the bytes that come out before the first refusal."""
        matcher, written = self.start(policy, prompt, grammar), b""
        for token in ids:
            if self.bias_of(matcher.patch(matcher.state), token) <= REFUSED:
                break
            written += self.vocabulary.tokens[token]
            matcher.accept([token])
        return written

    def bias_of(self, patch, token):
        """From the patch that a step would add, without building its row each time."""
        if len(patch.tokens) and (is_token := patch.tokens == token).any():
            return patch.values[is_token].item()
        self._builders[patch.row_key] = patch.build_row
        return self._rows(patch.row_key)[token]

    def passes(self, text, policy="ko", prompt="", **options):
        """Return whether the text passes. Its two spellings must agree."""
        verdicts = set()
        for bytewise in (False, True):
            ids = self.encode(text, bytewise)
            whole = b"".join(self.vocabulary.tokens[token] for token in ids)
            verdicts.add(
                self.passed(ids, policy, self.encode(prompt, bytewise), **options) == whole
            )
        assert len(verdicts) == 1, f"the spellings of {text!r} disagree"
        return verdicts.pop()


judge = cache(Judge)

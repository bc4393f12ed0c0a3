"""A static list blocks nothing that the policy allows, and its leaks are as reported."""

import random
import unicodedata

import pytest

from support.families import rules_of, tokenizer_of
from support.shared_data import data_file
from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.automaton.matcher import Matcher
from vllm_hangul_bias.categories.masks import build_masks
from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.tokenizer.vocabulary import Vocabulary
from vllm_hangul_bias.tools.analyze.coverage import SYLLABLES
from vllm_hangul_bias.tools.export.bias import static_bias
from vllm_hangul_bias.tools.export.leaks import find_leaks
from vllm_hangul_bias_kernels.tables import BANNED


def open_tokens(rules, policy):
    bias, vocabulary = static_bias(rules, parse_policy(policy)), rules.masks.vocabulary
    return {token for token, value in zip(vocabulary.tokens, bias, strict=True) if value > BANNED}


def rules_for(tokens):
    return Rules(build_masks(Vocabulary(tokens, frozenset())))


@pytest.mark.parametrize("name", ["qwen", "sentencepiece"])
def test_every_allowed_character_stays_reachable(name):
    left, tokenizer = open_tokens(rules_of(name), "ko, allow=契鑫"), tokenizer_of(name)
    allowed = [*SYLLABLES, *"ㅋㅠ①㎡℃₩『』·éΩ😀契鑫", "결과: 삼겹살 2인분(₩30,000) 😀"]
    assert {bytes([byte]) for text in allowed for byte in text.encode()} <= left
    assert {
        tokenizer.vocabulary.tokens[i] for ids in tokenizer.encode(allowed) for i in ids
    } <= left
    whole = "".join(token.decode(errors="ignore") for token in left)
    assert {c for c in whole if "\u4e00" <= c <= "\u9fff" or "а" <= c <= "я"} <= set("契鑫")


def test_the_constitution_stays_reachable():
    left, tokenizer = open_tokens(rules_of("qwen"), "ko"), tokenizer_of("qwen")
    (ids,) = tokenizer.encode([data_file("law/constitution_hangul.txt").read_text()])
    assert {tokenizer.vocabulary.tokens[i] for i in ids} <= left


def test_a_backtick_in_a_token_does_not_lift_its_ban():
    assert open_tokens(rules_for([b"`a", b"{a", b"`", "가".encode()]), "ko-strict") == {
        b"`",
        "가".encode(),
    }


@pytest.mark.parametrize("seed", range(4))
def test_against_the_plugin_and_a_search_on_random_vocabularies(seed):
    rng = random.Random(seed)
    data = "".join(rng.choices("가꿻똠契約鑫ひカя฿é😀𠮷 a", k=60)).encode()
    starts = rng.choices(range(len(data)), k=90)
    tokens = sorted({data[at : at + rng.randint(1, 4)] for at in starts})
    rules, policy = rules_for(tokens), parse_policy("ko, allow=契, latin=-2, hangul=1")
    bias = static_bias(rules, policy)
    for _ in range(30):
        matcher = Matcher(rules, policy)
        matcher.accept(rng.choices(range(len(tokens)), k=2))
        assert (bias >= matcher.bias()).all()

    # Write every text that the open tokens allow, keeping only its unfinished end.
    left = [token for token, value in zip(tokens, bias, strict=True) if value > BANNED]
    written, seen, todo = set(), set(), [b""]
    while todo:
        tail = todo.pop()
        for token in left:
            text = tail + token
            written.update(text.decode(errors="ignore"))
            ends = {text[-n:] for n in (1, 2, 3) if not text[-n:].decode(errors="ignore")}
            todo += {end for end in ends if end[0] >= 0xC2} - seen
            seen.update(todo)

    characters = sorted(c for c in written if unicodedata.category(c) != "Cn")
    whole = rules_for([c.encode() for c in characters])
    refused = Matcher(whole, policy).bias() <= BANNED
    reported = set("".join(find_leaks(rules, policy, bias).spellable.values()))
    assert reported <= written
    assert reported.intersection(characters) == {
        c for c, no in zip(characters, refused, strict=True) if no
    }
    assert reported

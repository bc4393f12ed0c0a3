"""`drift` weighs the first letter of prose, once, and spares the prompt's Latin names."""

import pytest

from support.judge import judge
from vllm_hangul_bias import Matcher, Rules, parse_policy
from vllm_hangul_bias.automaton.regions import Grammar


def total(text, prompt="", policy="ko, drift=-5", **options):
    model = judge("qwen", reasoning_parser=True)
    matcher, found = model.start(policy, model.encode(prompt), **options), 0
    for token in model.encode(text):
        found += matcher.bias()[token]
        matcher.accept([token])
    return found


@pytest.mark.parametrize(
    ("text", "prompt", "weight"),
    [
        ("The answer is long.", "", -5),
        ("1. **Élan** and more", "", -5),
        ("답: The answer", "", 0),
        ("AWS는 서비스입니다", "AWS가 뭐야?", 0),
        ("A service", "AWS가 뭐야?", -5),
        ("**Kubernetes**는", "Kubernetes 설명해 줘", 0),
        ("The 주제", "Topic 설명해 줘", -5),
        ("```sql\nSELECT 1\n```\n끝", "", 0),
        ("```sql\nSELECT 1\n```\nThis query", "", -5),
        ("`print`는", "", 0),
        ('{"answer": "yes"}', "", 0),
        ('<tool_call>\n{"name": "f"}', "", 0),
        ("<think>Let me see</think>답", "", 0),
        ("<think>음</think>Well", "", -5),
        ('<div class="a">', "", 0),
        ('[1, "Seoul"]', "", 0),
    ],
)
def test_the_weight_applies_once(text, prompt, weight):
    assert total(text, prompt) == weight


def test_a_grammar_is_exempt():
    assert total("positive", grammar=Grammar.ALWAYS) == 0


def test_it_adds_to_the_weight_of_latin():
    assert total("The", policy="ko, drift=-5, latin=-2") == -7


def test_a_marker_in_plain_text_is_not_the_first_letter():
    rules = Rules.for_tokenizer("ibm-granite/granite-3.3-2b-instruct")
    for before in ("", "<response>", "<think>음</think><response>"):
        matcher = Matcher(rules, parse_policy("ko, drift=-5"))
        matcher.accept(rules.text.spell(before.encode()))
        assert matcher.bias_of(*rules.text.spell(b"The")) == -5

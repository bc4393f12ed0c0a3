"""JSON's escapes on real vocabularies, judged by what `json.loads` makes of them."""

import json
import random
import re

import numpy as np
import pytest
import regex

from support.judge import REFUSED, judge
from vllm_hangul_bias.automaton.regions import Grammar

# Stated apart from the product: other scripts, and what a lone surrogate is.
FOREIGN = regex.compile(r"[^\p{Hangul}\p{Latin}\p{Greek}\p{Common}\p{Inherited}]")
OPENINGS = [
    '{"a": "',
    '[-1.5, true, "',
    '```json\n{"a": "',
    '<tool_call>\n{"name": "f", "arguments": {"a": "',
]
ALLOWED = ["삼겹살 똠얌꿍", "ㅋㅋ 😀👍🏽", "『책』 2㎢ ① café α", "꿻힣가\n\t\x1b", 'C:\\u4f1a "\\']


@pytest.fixture(scope="module", params=["qwen", "llama4"])
def ko(request):
    return judge(request.param)


def spellings(text, rng):
    """Raw, in small and in capital escapes, with ASCII escaped too, and mixed."""

    def escape(char):
        units = char.encode("utf-16-be").hex(" ", 2).split()
        return "".join(f"\\u{unit}" for unit in units)

    raw, every = (lambda c: json.dumps(c, ensure_ascii=False)[1:-1]), "".join(map(escape, text))
    yield "".join(map(raw, text))
    yield json.dumps(text)[1:-1]
    yield every
    yield every.upper().replace("\\U", "\\u")
    yield "".join(rng.choice([raw, escape])(char) for char in text)


@pytest.mark.parametrize("opening", OPENINGS)
def test_an_allowed_string_passes_and_a_banned_one_fails_in_every_spelling(ko, opening):
    rng = random.Random(0)
    for text in ALLOWED:
        for spelled in spellings(text, rng):
            assert json.loads(f'"{spelled}"') == text
            assert ko.passes(f'{opening}{spelled}"}}'), spelled
    for text in ("회의 会议", "カー", "да", "𠮷", "가。"):
        for spelled in spellings(text, rng):
            assert not ko.passes(opening + spelled), spelled
            assert ko.passes(opening + spelled, f"ko, allow={text}"), spelled
            assert ko.passes(opening + spelled, "ko, quote=code", text), spelled


@pytest.mark.parametrize(
    ("escape", "passed"),
    [
        (r"\u6703", r"\u"),
        (r"\u3042", r"\u30"),
        (r"\u0436", r"\u0"),
        (r"\ud842\udfb7", r"\ud8"),
        (r"\ude00", r"\ud"),
        (r'\ud83d"', r"\ud83d"),
        (r"\ud83d\u4f1a", r"\ud83d\u"),
    ],
)
def test_an_escape_is_refused_at_the_first_digit_that_gives_it_away(ko, escape, passed):
    assert ko.passed(ko.encode('{"' + escape, bytewise=True)).decode() == '{"' + passed


@pytest.mark.parametrize(
    "text",
    [
        '```python\ns = "\\u6703"',
        "유니코드 \\u6703 입니다",
        "<function=write>\n<parameter=code>\n'\\u6703'",
        '{"path": "C:\\users\\ubuntu"}',
    ],
)
def test_elsewhere_it_is_plain_text(ko, text):
    assert ko.passes(text)


@pytest.mark.parametrize("seed", range(4))
def test_no_sampled_string_holds_a_banned_character(ko, seed):
    """A model that loves escapes, held by a grammar to what can still become a JSON string."""
    rng, tokens = random.Random(seed), ko.vocabulary.tokens
    lures = [i for i, t in enumerate(tokens) if re.fullmatch(rb"[\\u0-9a-fA-F]{1,4}", t)]
    string = regex.compile(r'(?:[^\\"]|\\[\\bf]|\\u[0-9a-fA-F]{4})*"')
    matcher = ko.start("ko", grammar=Grammar.ALWAYS)
    matcher.accept(ko.encode('{"a": "'))
    written = ""
    while (
        len(written) < 400 or not string.fullmatch(written + '"') or written[-4:-2].lower() == "d8"
    ):
        wanted = [ko.ids[b"\\"], ko.ids[b"u"]] * 200 + rng.sample(lures, 100)
        wanted += [ko.ids[digit.encode()] for digit in "0123456789abcdefdd88" * 5]
        allowed = np.array(wanted)[matcher.bias()[wanted] > REFUSED].tolist()
        rng.shuffle(allowed)
        # The grammar and the policy together always leave a token.
        token = next(
            i for i in allowed if string.fullmatch(written + tokens[i].decode(), partial=True)
        )
        written += tokens[token].decode()
        matcher.accept([token])
    value = json.loads(f'"{written}"')
    assert sum(not char.isascii() for char in value) > 10
    assert not FOREIGN.findall(value)

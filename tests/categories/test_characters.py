import sys
import unicodedata

import pytest
import regex

from vllm_hangul_bias.categories.characters import SCRIPTS, category_of, parts, text_of

EVERY = "".join(chr(point) for point in range(sys.maxunicode + 1))


@pytest.mark.parametrize(
    ("category", "text"),
    [
        ("hangul", "가힣ㅋㅠ\u1107\u1169㈜ﾡ"),
        ("han", "會\u3400\uf914\U00020bb7々〆䷀"),
        ("katakana", "カー・ｰﾞ"),
        ("thai", "ก฿"),
        ("arabic", "ب،"),
        ("devanagari", "क।"),
        ("digit", "09①½３"),
        ("symbol", "㎡℃₩µℓ©™®+`"),
        ("punctuation", "#*「」『』《》·…？"),
        ("cjk_punctuation", "、。，｡､"),
        ("emoji", "😀❤🀄🈀🏽🇰"),
        ("space", " \t\n\r\u00a0\u3000"),
        ("unprintable", "\ufffd\ue000\U000f0000\x00\x1b\x7f\x85\u0378\ud800\ufeff"),
        ("", "\u0301\u200d\ufe0f\u20e3"),
    ],
)
def test_named_examples(category, text):
    assert {category_of(char) for char in text} == {category}


def test_scripts_agree_with_another_library():
    # Only what this Python knows, since the two libraries may follow different Unicode versions.
    known = "".join(char for char in EVERY if unicodedata.category(char) not in ("Cn", "Co", "Cs"))
    checked = 0
    for script in SCRIPTS:
        try:
            letters = regex.findall(rf"\p{{Script={script}}}", known)
        except regex.error:
            continue
        assert {category_of(c) for c in letters if not "\U0001f000" <= c <= "\U0001ffff"} <= {
            script
        }
        checked += len(letters)
    assert checked > 130_000


def test_national_character_sets():
    hanja, kanji = (set(text_of(parts()[name])) for name in ("hanja", "kanji"))
    assert len(hanja) == 4888  # as KS X 1001 states
    assert {"國", "家", "\uf914"} <= hanja
    assert {"国", "々", "髙", "𠮟"} <= kanji
    assert "国" not in hanja
    assert "们" not in kanji

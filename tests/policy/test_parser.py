import contextlib
import json
import math
import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.toy import NAMES, toy
from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.policy.policy import OFF, Policy, lay_over
from vllm_hangul_bias.policy.presets import TUNED_DRIFT


@pytest.mark.parametrize(
    "spec",
    [
        "ko, latin=-2, emoji=ban",
        " EMOJI = Ban ,Latin=-2.0,KO, ",
        {"preset": "ko", "latin": -2, "emoji": "ban"},
        '{"Preset": "Ko", "latin": "-2", "emoji": "BAN"}',
    ],
)
def test_spellings_agree(spec):
    assert parse_policy(spec) == Policy("ko", (("emoji", -math.inf), ("latin", -2.0)))


@pytest.mark.parametrize("spec", [1.2, "1.2", "hangul=1.2", {"hangul": 1.2}])
def test_a_number_is_the_weight_of_hangul(spec):
    assert parse_policy(spec).weights == {"hangul": 1.2}


def test_an_entry_replaces_the_presets():
    weights = parse_policy("ko-strict, greek=1").weights
    assert (weights["greek"], weights["latin"]) == (1, -math.inf)


def test_options_and_their_spelling():
    policy = parse_policy("ko, thinking=EN, quote=always, allow=約契Ab, gloss=on, han=ban")
    assert policy == Policy("ko", (("han", -math.inf),), "en", "always", "Ab契約", True)
    assert parse_policy(str(policy)) == policy


@pytest.mark.parametrize("tag", ["ko-KR", "ko_KR", "KO-kore-kr", {"preset": "ko-KP"}])
def test_a_language_tag_means_its_language(tag):
    assert parse_policy(tag) == Policy("ko")


def test_several_presets_allow_what_any_allows():
    policy = parse_policy("ko-strict, zh-Hant-TW, ru-RU")
    assert policy == parse_policy({"preset": "ru, ko-strict, zh"})
    allowed = {name for name, weight in policy.weights.items() if weight == 0}
    assert allowed == {"hangul", "han", "bopomofo", "cyrillic", "latin", "greek", "cjk_punctuation"}


@pytest.mark.parametrize(
    ("spec", "drift"),
    [
        ("ko", 0),
        ("ko-prefer", TUNED_DRIFT),
        ("auto", TUNED_DRIFT),
        ("ko-prefer, ja", TUNED_DRIFT),
        ("ko-prefer, en", 0),
        ("ko-prefer, drift=0", 0),
        ("ko, drift=ban", -math.inf),
    ],
)
def test_drift(spec, drift):
    policy = parse_policy(spec)
    assert policy.drift == drift
    assert "drift" not in policy.weights and policy.weights.get("latin", 0) == 0


def test_ranges_leave_out_what_is_unassigned():
    assert len(parse_policy("allow=U+4E00-U+9FFF").allow) == 20_992
    assert parse_policy("allow=-契 u+3040-u+3042 U+002C").allow == ",-ぁあ契"


def test_labels_are_few():
    specs = ("ko, han=0", "ko, ja", "auto, ko", "1.5")
    assert [parse_policy(spec).label for spec in specs] == ["ko", "several", "auto", "custom"]


def test_an_entry_knows_its_preset():
    policy = parse_policy("ko-prefer, ja, unprintable=0")
    names = ("hangul", "kana", "drift", "unprintable", "emoji")
    assert list(map(policy.preset_of, names)) == ["ko-prefer", "ja", "ko-prefer", None, None]


@pytest.mark.parametrize(
    ("spec", "default", "expected"),
    [
        ("emoji=ban", "ko", "ko, emoji=ban"),
        (1.5, "auto, hangul=1, latin=-1", "auto, hangul=1.5, latin=-1"),
        ("quote=always", "ko, gloss=on, allow=契", "ko, gloss=on, allow=契, quote=always"),
        ("quote=names, gloss=off", "ko, quote=never, gloss=on", "ko"),
        ("drift=0", "ko, drift=-3, thinking=same", "ko, drift=0, thinking=same"),
        ("ja", "ko, emoji=ban", "ja"),
        ("off", "ko", "off"),
        ("gloss=off", "off", "utf8"),
    ],
)
def test_a_policy_with_no_preset_is_laid_over_the_default(spec, default, expected):
    assert lay_over(parse_policy(spec), parse_policy(default)) == parse_policy(expected)


def test_no_default_is_like_off():
    request = parse_policy("emoji=ban")
    assert lay_over(request, None) == lay_over(request, OFF) == parse_policy("utf8, emoji=ban")


AWKWARD = st.sampled_from([*"U+0A, =-~.\\ux{\n\0\u3000\u0301契"])
CODED = AWKWARD.map(lambda character: f"U+{ord(character):04X} ")
RANGES = st.builds("U+{0:04X}-U+{1:04X} ".format, st.integers(0, 0x30), st.integers(0x30, 0x5000))
PENALTIES = st.floats(-100, 0) | st.just("ban")
POLICIES = st.fixed_dictionaries(
    {"latin": PENALTIES | st.floats(0, 100)},
    optional={
        "preset": st.sampled_from(["ko", "auto", "ja, ko-prefer", "utf8"]),
        "drift": PENALTIES,
        "quote": st.sampled_from(["names", "never"]),
        "gloss": st.sampled_from(["on", "off"]),
        "thinking": st.sampled_from(["same", "en"]),
        "allow": st.lists(CODED | RANGES | st.just("契"), min_size=1).map("".join),
    },
)


@settings(max_examples=200)
@given(POLICIES)
def test_a_policys_spelling_parses_back(spec):
    policy = parse_policy(spec)
    assert parse_policy(str(policy)) == policy


@pytest.mark.parametrize("allow", [",", "a, b", "-,", "0 x4E00", "U+0030 x4E00"])
def test_commas_and_spaces_in_allow_parse_back(allow):
    policy = parse_policy({"preset": "ko", "allow": allow})
    assert parse_policy(str(policy)) == policy


def test_the_type_needs_only_numpy():
    code = "import sys, vllm_hangul_bias.policy.policy; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"babel", "regex", "fontTools", "torch"}.intersection(loaded)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("ko, latn=-2", "Unknown name 'latn'.*'latin'"),
        ("kor", "Unknown preset 'kor'. Did you mean 'ko'"),
        ("off, ko", "takes no entries"),
        ("utf8, ko", "beside another preset"),
        ("ko-ja", "write 'ko, ja'"),
        ("ko-pref", "Did you mean 'ko-prefer'"),
        ("kr", "Did you mean 'ko'"),
        ("jp-JP", "Did you mean 'ja'"),
        ("shadow", "Unknown preset 'shadow'. Use one of"),
        ("shadow=1", "in the policy.$"),
        ("thinking=auto", "Unknown thinking"),
        ("drift=6", "write drift=-6"),
        ({"preset": "ko," * 512 + "ko"}, "limit is 512"),
        ("allow=一-鿿", "Write a range as U\\+4E00-U\\+9FFF"),
        *(
            (f"allow={text}", "looks like a range")
            for text in ("ぁ~ん", "[一-鿿]", "一 – 鿿", "一..鿿", "U+4E00-9FFF", "U+4E00..U+9FFF")
        ),
        *((f"allow={text}", "no code point") for text in (r"\u4e00-\u9fff", "U+4E", "0x4E00")),
        ("allow=U+9FFF-U+4E00", "runs backwards"),
        ("allow=U+110000", "Unicode ends"),
        ("allow=U+D800-U+DFFF", "has no character"),
        ("allow=U+0000-U+10FFFF", "limit is 65,536"),
        ("latin=1, LATIN=2", "'latin' is given twice"),
        ('{"latin": 1, "latin": 2}', "'latin' is given twice"),
        ("latin", "needs a value"),
        ("ko=1", "is a preset"),
        ("off, latin=1", "takes no entries"),
        ("latin=101", "-100 to 100"),
        ("latin=nan", "not nan"),
        ("latin=-inf", "not -inf"),
        ("latin=1e999", "not inf"),
        ("latin=", "must be 'ban' or a number"),
        (math.nan, "not nan"),
        (10**5000, "so large"),
        ('{"latin": 1' + "0" * 5000 + "}", "not inf"),
        (True, "boolean"),
        ({"latin": False}, "boolean"),
        ({"gloss": True}, "boolean true. Use one of: on, off"),
        ({"latin": {"weight": 1}}, "nested"),
        ({1: 1}, "is a string"),
        (["ko"], "a number, a string or an object"),
        (None, "a number, a string or an object"),
        ("", "empty"),
        ({}, "empty"),
        ("{ko}", "not JSON"),
        ('{"a":' * 10_000, "nested"),
        ("quote=sometimes", "code, always, never"),
        ("allow=", "takes characters"),
        ("allow=\ud800", "U\\+D800"),
        ("allow=" + "가" * 17_000, "limit is 16,384"),
        ("k" * 10**7, "limit is 65,536"),
        ({f"ids.n{n}": 1 for n in range(600)}, "limit is 512"),
    ],
    ids=lambda value: ascii(value[:30]) if isinstance(value, str) else type(value).__name__,
)
def test_errors_name_the_cause(spec, cause):
    with pytest.raises(ValueError, match=cause) as error:
        parse_policy(spec)
    assert len(str(error.value).encode()) < 400


WORDS = st.sampled_from([*NAMES, "preset", "ko", "off", "allow", "quote", "thinking", "ban", "on"])
ATOMS = WORDS | st.text(st.characters(), max_size=5) | st.floats() | st.integers() | st.booleans()
VALUES = st.recursive(
    ATOMS | st.none(), lambda v: st.lists(v) | st.dictionaries(WORDS, v), max_leaves=4
)
OBJECTS = st.dictionaries(WORDS | st.text(max_size=3), VALUES, max_size=3)
STRINGS = st.lists(ATOMS.map(str) | st.sampled_from([",", "=", "=", " ", "{"])).map("".join)
RULES = Rules(toy(0, 701).masks)


@settings(max_examples=600)
@given(VALUES | OBJECTS | OBJECTS.map(json.dumps) | STRINGS)
def test_any_input_compiles_or_is_a_value_error(spec):
    policy = None
    with contextlib.suppress(ValueError):
        policy = parse_policy(spec)
    if policy is not None:
        assert abs(RULES.compile(policy).tables.bias).max() <= 3e4


OVERSIZED = """
import resource
from vllm_hangul_bias.policy.parser import parse_policy
resource.setrlimit(resource.RLIMIT_DATA, (1 << 29, 1 << 29))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
huge, nested, shared = "9" * 20_000_000, {}, []
for _ in range(100_000):
    nested, shared = {"latin": nested}, [shared, shared]
for spec in (
    huge, "a=1," * 16_000, '{"a":' * 13_000, nested, {"latin": shared}, {huge: 1},
    {"latin": huge + "x"}, {"latin": 1 << 80_000_000}, {"allow": huge}, {"preset": huge},
    dict.fromkeys(range(1_000_000)),
):
    try:
        parse_policy(spec)
    except ValueError as error:
        print(len(str(error)) < 400)
"""


def test_oversized_policies_are_refused_under_a_cap_on_memory_and_time():
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    shown = subprocess.check_output([sys.executable, "-c", OVERSIZED], env=env, text=True)
    assert shown == "True\n" * 11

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
from vllm_hangul_bias.policy.policy import Policy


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


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("ko, latn=-2", "Unknown name 'latn'.*'latin'"),
        ("kor", "Unknown preset 'kor'. Did you mean 'ko'"),
        ("ko, ja", "'preset' is given twice"),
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
        ("allow=" + "가" * 9000, "limit is 8,192"),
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
        assert abs(RULES.compile(policy).class_bias).max() <= 3e4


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

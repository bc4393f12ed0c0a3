"""The regions' table on text: against the plain statement of the rules, and against its limits."""

import random

import numpy as np
import pytest

from support.reference_regions import Place
from support.region_reader import region_reader
from support.toy import MARKERS, WORDS
from vllm_hangul_bias.automaton.formats import FORMATS
from vllm_hangul_bias.automaton.markers import text_markers
from vllm_hangul_bias.automaton.regions import Grammar, build_regions
from vllm_hangul_bias_kernels import tables as t

CONTROLS = (*MARKERS, "<|other|>")
SIGNS = [*"`~$\\\"'(){}[]<>*_^=+-/|.,; \t\r5nr", "<t", "tho", "a="]


def random_items(rng, words, marker_share, length):
    items = []
    for _ in range(length):
        items += [rng.choice(CONTROLS)] if rng.random() < marker_share else rng.choice(words)
    return items


@pytest.mark.parametrize("first_seed", range(0, 3000, 1000))
def test_the_table_follows_the_rules(first_seed):
    reader, modes = region_reader(CONTROLS), set()
    for seed in range(first_seed, first_seed + 1000):
        rng = random.Random(seed)
        # A few words, repeated, go deeper into one rule than all of them do.
        words = rng.sample(WORDS + SIGNS, rng.choice([8, 60]))
        share = rng.choice([0, 0.05, 0.4])
        prompt, items = (random_items(rng, words, share, n) for n in (rng.randint(0, 3), 25))
        grammar = rng.choice([*[Grammar.NONE] * 5, *Grammar])
        place = Place.after_prompt(
            prompt, grammar=bool(grammar), waits_for_thinking=grammar is Grammar.AFTER_THINKING
        )
        for at, found in enumerate(reader.read(items, prompt, grammar)):
            if items[at] in CONTROLS:
                place = place.after_marker(items[at])
                continue
            assert found == (place.mode(items[at]), place.reads_escapes), (prompt, items[: at + 1])
            modes.add(found[0])
            place = place.after(items[at])
    assert modes == {"answer", "gloss", "code", "json", "json_gloss", "thinking"}


@pytest.mark.parametrize(
    ("before", "mode", "reads_escapes"),
    [
        ('{"a": "', "json", True),
        ('[\n  {\n    "a": "', "json", True),
        ('{"a": "계약(', "json_gloss", True),
        ('{"a": "계\\약\\(', "json_gloss", True),
        ('{"a": "계약(", "b": "', "json", True),
        ('{"a": "}끝", "b": "', "json", True),
        ('{"a": 1}\n{"a": "', "json", True),
        ('{"a": 1}\n설명: ', "answer", False),
        ('답:\n```json\n{"a": "', "json", True),
        ('~~~JSONC\n{"a": "', "json", True),
        ('```js\nlet a = "', "code", False),
        ('`{"a": "', "code", False),
        ('<tool_call>\n{"name": "', "code", True),
        ('<function=find>{"a": "', "code", True),
        ("<tool_call>\n<function=find>\n<parameter=a>\n{", "code", False),
        ("<tool_call>find<arg_key>a</arg_key><arg_value>", "code", False),
        ('<|tool_call>call:find{a:"', "code", False),
        ('[find(a="', "code", False),
        ('<|channel|>commentary to=functions.find<|message|>{"a": "', "code", True),
        ('<|channel|>analysis to=python<|message|>print("', "code", False),
        ('<think>{"a": "', "thinking", False),
    ],
)
def test_where_escapes_are_read(before, mode, reads_escapes):
    reader = region_reader(CONTROLS)
    *_, last = reader.read(reader.items(before + "契"))
    assert last == (mode, reads_escapes)


def test_a_marker_in_a_grammars_string_does_not_stop_the_reading_of_escapes():
    reader = region_reader(CONTROLS)
    *_, last = reader.read(reader.items('{"a": "<tool_call>x契'), grammar=Grammar.ALWAYS)
    assert last == ("json", True)


def test_the_modes_come_in_few_different_rows():
    """The back ends keep a table over the vocabulary for each."""
    every_token = dict.fromkeys(name for known in FORMATS for name in known.needs)
    readers = [region_reader(CONTROLS, None, "granite"), region_reader(tuple(every_token))]
    for regions in (*(r.regions for r in readers), build_regions(text_markers().patterns)):
        assert len(np.unique(regions.mode, axis=0)) <= 14


@pytest.mark.parametrize("mode", [t.ANSWER, t.CODE, t.JSON, t.THINKING])
def test_only_punctuation_leads_like_regions_apart(mode):
    """Any token with such a character before its last one has to be walked."""
    regions = region_reader(CONTROLS).regions
    _, group = np.unique(regions.mode, axis=0, return_inverse=True)
    is_plain = (regions.mode == mode).all(axis=1)
    is_plain &= regions.next_region[:, t.BEGIN] == np.arange(len(is_plain))  # not the prompt's
    after = group[regions.next_region[is_plain]]
    deciding = np.flatnonzero((after != after[0]).any(axis=0))
    is_common = [chr(k).isalnum() or k == ord(" ") if k < 128 else k > t.BEGIN for k in deciding]
    assert deciding[is_common].tolist() == []

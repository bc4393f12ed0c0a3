import lzma
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from support import reference
from support.toy import toy
from support.vocabularies import real_vocabulary
from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.automaton.matcher import Matcher
from vllm_hangul_bias.categories.alphabet import alphabet_of
from vllm_hangul_bias.categories.character_kinds import installed_unicode
from vllm_hangul_bias.categories.characters import category_of
from vllm_hangul_bias.categories.mask_file import load_masks, save_masks
from vllm_hangul_bias.categories.masks import build_masks
from vllm_hangul_bias.categories.names import TOKEN_CATEGORIES
from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.tokenizer.vocabulary import Vocabulary
from vllm_hangul_bias_kernels.layout import pack_tables

WORDS = toy(1, 1000)


def test_masks_agree_with_a_look_at_each_token():
    vocabulary = real_vocabulary("llama4")
    masks = build_masks(vocabulary)
    found = {name: masks.mask(name) for name in (*TOKEN_CATEGORIES, "han", "emoji", "digit")}
    for token in random.Random(0).sample(range(len(vocabulary)), 20_000):
        data = vocabulary.tokens[token]
        expected = {
            *reference.token_categories(data),
            *map(category_of, data.decode(errors="ignore")),
        }
        expected = set() if token in vocabulary.control_ids else expected & set(found)
        assert {name for name, mask in found.items() if mask[token]} == expected, data


def test_llama4_takes_little_memory_on_the_device():
    _, packed = pack_tables(Rules(build_masks(real_vocabulary("llama4"))).tables, 2048)
    # Two bytes a token for each of some thirty groups of regions, and what a walk needs.
    assert packed.nbytes < 25e6


@pytest.fixture
def mask_file(tmp_path):
    chosen = [WORDS.ids[b"x"], WORDS.ids["<think>"]]
    save_masks(build_masks(WORDS.vocabulary, {"Mine": chosen}), tmp_path / "masks")
    return tmp_path / "masks"


def biases(masks, spec):
    return Matcher(Rules(masks, 1100), parse_policy(spec)).bias()


def test_a_mask_file_gives_the_same_biases(mask_file):
    spec = "ko, hanja=1, special_char=-1"
    for loaded in (load_masks(mask_file), load_masks(mask_file, WORDS.vocabulary)):
        assert list(loaded.vocabulary.tokens) == list(WORDS.vocabulary.tokens)
        assert np.array_equal(biases(loaded, spec), biases(WORDS.masks, spec))
        assert np.flatnonzero(biases(loaded, "ids.MINE=2") > 0).tolist() == [WORDS.ids[b"x"]]


def test_a_mask_file_serves_a_fine_tune_with_more_control_tokens(mask_file):
    base = WORDS.vocabulary
    tuned = Vocabulary([*base.tokens, b"<|new|>"], base.control_ids | {len(base)})
    expected = biases(WORDS.masks, "ko")
    expected[len(base)] = 0  # no longer past the tokenizer's end
    assert np.array_equal(biases(load_masks(mask_file, tuned), "ko"), expected)


def test_an_id_list_never_lifts_a_ban(mask_file):
    assert biases(load_masks(mask_file), "ko-strict, ids.mine=100")[WORDS.ids[b"x"]] == -1e4


def test_format_1_opens(tmp_path):
    """`tests/data/format-1.safetensors.xz` was written by the first release. Never rewrite it."""
    packed = Path(__file__).parents[1] / "data/format-1.safetensors.xz"
    (tmp_path / "masks").write_bytes(lzma.decompress(packed.read_bytes()))
    vocabulary = Vocabulary([b"a", "가".encode(), "中".encode(), b"\x80", b"<s>"], frozenset({4}))
    masks = load_masks(tmp_path / "masks", vocabulary)
    assert biases(masks, "ko, hangul=1, ids.mine=-2")[:5].tolist() == [-2, 1, -1e4, -3e4, 0]
    # The Unicode data that it pins, which it stores only as a trie of kinds.
    alphabet = load_masks(tmp_path / "masks").alphabet
    for char, names in {
        "國": {"han", "hanja", "kanji", "other_scripts"},
        "们": {"han", "other_scripts"},
        "ー": {"katakana", "kana", "other_scripts"},
        "。": {"punctuation", "cjk_punctuation"},
        "😀": {"emoji"},
        "\u0378": {"unprintable"},
        "\u0301": set(),
    }.items():
        kind = alphabet.point_kind[ord(char)]
        assert {name for name, covers in alphabet.categories.items() if covers[kind]} == names


def test_format_2_opens(tmp_path):
    """`tests/data/format-2.safetensors.xz` was written by version 0.2.0. Never rewrite it."""
    packed = Path(__file__).parents[1] / "data/format-2.safetensors.xz"
    (tmp_path / "masks").write_bytes(lzma.decompress(packed.read_bytes()))
    masks = load_masks(tmp_path / "masks")
    assert biases(masks, "ko, hangul=1, ids.mine=-2")[:5].tolist() == [-2, 1, -1e4, -3e4, 0]


def test_equal_masks_give_equal_bytes(mask_file, tmp_path):
    for _ in range(5):
        save_masks(load_masks(mask_file), tmp_path / "again")
        assert (tmp_path / "again").read_bytes() == mask_file.read_bytes()


def test_a_file_keeps_its_own_unicode_data(tmp_path):
    installed = installed_unicode()
    category = installed.category.copy()
    category[ord("é")] = installed.names.index("cyrillic")
    alphabet = alphabet_of(replace(installed, category=category))
    save_masks(build_masks(Vocabulary(["é".encode()], frozenset()), {}, alphabet), tmp_path / "m")
    assert biases(load_masks(tmp_path / "m"), "ko")[0] == -1e4


def test_wrong_mask_files_are_refused_by_name(mask_file, tmp_path):
    with pytest.raises(ValueError, match="another tokenizer"):
        load_masks(mask_file, toy(0, 701).vocabulary)
    with pytest.raises(ValueError, match="no mask file"):
        load_masks(tmp_path)
    data = mask_file.read_bytes()
    for content, cause in [
        (data[: len(data) // 2], "cut short"),
        (b"", "cut short"),
        (data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        (data.replace(b'"version":"2"', b'"version":"9"'), "Upgrade"),
        (safetensors.numpy.save({"weight": np.zeros(3)}), "not a mask file"),
    ]:
        mask_file.write_bytes(content)
        with pytest.raises(ValueError, match=cause):
            load_masks(mask_file)


def test_any_damage_to_a_mask_file_is_a_value_error(mask_file):
    rng, data = random.Random(0), mask_file.read_bytes()
    header = len(data[: 8 + int.from_bytes(data[:8], "little")].rstrip())
    for _ in range(200):
        damaged = bytearray(data)
        at = rng.randrange(rng.choice([header, len(data)]))
        damaged[at] ^= 1 << rng.randrange(8)
        mask_file.write_bytes(damaged)
        with pytest.raises(ValueError, match="mask file"):
            load_masks(mask_file)


@pytest.mark.parametrize(
    ("lists", "cause"),
    [
        ({"a": [10**30]}, "another model"),
        ({"a b": [1]}, "letters"),
        ({"a": [1], "A": [2]}, "twice"),
    ],
)
def test_bad_id_lists(lists, cause):
    with pytest.raises(ValueError, match=cause):
        build_masks(WORDS.vocabulary, lists)

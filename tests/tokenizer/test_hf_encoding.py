"""Leaving out merges must never change an id."""

import json
import random

import pytest
import tokenizers

from support.families import CORPUS, HUB, small_backend
from support.shared_data import data_file
from support.vocabularies import real_tokenizer, real_tokenizer_path
from vllm_hangul_bias.tokenizer import hf_encoding, hf_json, load_tokenizer
from vllm_hangul_bias.tools.analyze.coverage import SYLLABLES

TEXTS = [*CORPUS, "", "  a\n\n\tb  ", "\u1112\u1161\u11ab 😀 1234567", 'x = a["],["]']


def pruned_for(texts, path):
    return hf_encoding._pruned_for(texts, hf_json.parse(path.read_bytes()), [])


def ids_of(backend, texts):
    return [backend.encode(text, add_special_tokens=False).ids for text in texts]


@pytest.mark.parametrize("source", ["own", "ntrex"])
def test_a_pruned_real_tokenizer_agrees_with_the_whole(source):
    texts = [*TEXTS, *SYLLABLES]
    if source == "ntrex":
        files = [data_file(f"ntrex/{name}.txt") for name in ("kor", "eng", "rus")]
        texts = [line for file in files for line in file.read_text().splitlines()[:80]]
    pruned = pruned_for(texts, real_tokenizer_path("qwen") / "tokenizer.json")
    assert pruned.get_vocab_size() < 20_000
    assert ids_of(pruned, texts) == ids_of(real_tokenizer("qwen").backend_tokenizer, texts)


@pytest.mark.parametrize("name", HUB)
def test_hub_tokenizers_encode_as_the_library_does(name):
    from transformers import AutoTokenizer

    live = AutoTokenizer.from_pretrained(HUB[name])
    texts = [*TEXTS, "똠얌꿍"]
    assert list(load_tokenizer(HUB[name]).encode(texts)) == ids_of(live.backend_tokenizer, texts)


def test_random_models_agree_with_the_library(tmp_path):
    """With unknown tokens, dropped characters, byte pieces, added tokens and both layouts."""
    rng, path, pruned = random.Random(0), tmp_path / "tokenizer.json", 0
    for _ in range(300):
        pieces, merges = ["a", "b", "가", "<unk>", "<0x63>"], []
        for _ in range(12):
            pair = rng.choices(pieces, [1 if "<" in piece else 30 for piece in pieces], k=2)
            if "".join(pair) not in pieces:
                pieces.append("".join(pair))
                merges.append(tuple(pair))
        model = tokenizers.models.BPE(
            {piece: i for i, piece in enumerate(pieces)},
            merges,
            **rng.choice([{}, {"unk_token": "<unk>"}]),
            **{flag: rng.random() < 0.5 for flag in ("byte_fallback", "ignore_merges", "fuse_unk")},
        )
        backend = tokenizers.Tokenizer(model)
        backend.decoder = tokenizers.decoders.ByteFallback()
        backend.normalizer = tokenizers.normalizers.Lowercase()
        backend.add_tokens(rng.choice([[], ["bab"]]))
        document = json.loads(backend.to_str())
        document["model"]["merges"] = rng.choice([merges, list(map(" ".join, merges))])
        path.write_text(json.dumps(document))
        texts = ["".join(rng.choices("abB가cd", [4, 4, 1, 4, 1, 1], k=8)) for _ in range(2)]
        pruned += pruned_for(texts, path) is not None
        assert list(load_tokenizer(str(path)).encode(texts)) == ids_of(backend, texts)
    assert 60 < pruned < 240


def test_a_files_padding_and_truncation_are_not_counted(tmp_path):
    backend = small_backend()
    texts = CORPUS * 600
    truth = ids_of(backend, texts)
    backend.enable_truncation(2)
    backend.enable_padding(length=99)
    backend.save(str(tmp_path / "tokenizer.json"))
    for count in (4, len(texts)):
        assert list(load_tokenizer(str(tmp_path)).encode(texts[:count])) == truth[:count]

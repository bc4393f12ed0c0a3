"""A `tokenizer.json` gives the ids that the library gives."""

import json

import pytest
from transformers import AutoTokenizer

from support.families import CORPUS, HUB, save_folder, small_backend
from vllm_hangul_bias.categories.mask_file import load_masks
from vllm_hangul_bias.cli import main
from vllm_hangul_bias.tokenizer import load_tokenizer, vocabulary_of

TEXTS = [*CORPUS, "", "  a\n\n\tb  ", "\u1112\u1161\u11ab 😀 1234567", 'x = a["],["]']


def ids_of(backend, texts):
    return [backend.encode(text, add_special_tokens=False).ids for text in texts]


@pytest.mark.parametrize("name", HUB)
def test_hub_tokenizers_encode_as_the_library_does(name):
    live = AutoTokenizer.from_pretrained(HUB[name])
    texts = [*TEXTS, "똠얌꿍"]
    assert list(load_tokenizer(HUB[name]).encode(texts)) == ids_of(live.backend_tokenizer, texts)


@pytest.mark.parametrize("stated_in", ["tokenizer.json", "tokenizer_config.json"])
def test_added_tokens_whose_stated_ids_are_wrong(tmp_path, stated_in):
    """As in KoGPT2, the ids are those of other pieces, or leave a gap."""
    model = save_folder(tmp_path / "model", small_backend())
    stated = {40: "<unused0>", 41: "삼겹살", 42: "the", 900: "ㅋㅋ"}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    added = {i: {"content": content, **flags} for i, content in stated.items()}
    path = tmp_path / "model" / stated_in
    document = json.loads(path.read_text())
    if stated_in == "tokenizer.json":
        document["added_tokens"] += [{"id": i, **token} for i, token in added.items()]
    else:
        document["added_tokens_decoder"] = added
    path.write_text(json.dumps(document))

    ours, live = load_tokenizer(model), AutoTokenizer.from_pretrained(model)
    assert live.convert_tokens_to_ids("삼겹살") != 41
    texts = [token.decode(errors="replace") for token in ours.vocabulary.tokens]
    assert texts == [live.decode([i]) for i in range(len(live))]
    assert list(ours.encode(["삼겹살ㅋㅋ"])) == ids_of(live.backend_tokenizer, ["삼겹살ㅋㅋ"])
    assert main(["masks", model, "-o", str(tmp_path / "masks")]) == 0
    assert load_masks(tmp_path / "masks", vocabulary_of(live)).mask("hangul")[-1]


def test_a_files_settings_for_training_change_no_id(tmp_path):
    backend = small_backend()
    texts = CORPUS * 50
    truth = ids_of(backend, texts)
    backend.enable_truncation(2)
    backend.enable_padding(length=99)
    backend.model.dropout = 0.5
    backend.save(str(tmp_path / "tokenizer.json"))
    assert list(load_tokenizer(str(tmp_path)).encode(texts)) == truth

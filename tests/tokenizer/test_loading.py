"""MODEL as a hub name, a folder or a file, whole and damaged."""

import base64
import json
import os
import random

import pytest
import tokenizers
from transformers import AutoTokenizer

from support.families import CORPUS, HUB, save_folder, small_backend, small_sentencepiece
from vllm_hangul_bias.tokenizer import load_tokenizer, load_vocabulary, vocabulary_of

TOKENS = [*(bytes([byte]) for byte in range(256)), b"\xea\xb0", "가".encode()]
REMOTE_CODE = """
import base64, pathlib, tiktoken, transformers

pathlib.Path({mark!r}).touch()

class Own(transformers.PreTrainedTokenizer):
    def __init__(self, **options):
        ranks = {{bytes([byte]): byte for byte in range(256)}}
        self.bpe = tiktoken.Encoding("", pat_str=".", mergeable_ranks=ranks, special_tokens={{}})
        super().__init__(**options)

    def get_vocab(self):
        return {{str(i): i for i in range(256)}}

    vocab_size = 256
"""


def write_ranks(path):
    path.write_bytes(b"".join(b"%s %d\n" % (base64.b64encode(t), i) for i, t in enumerate(TOKENS)))
    return path


def write_tekken(path):
    vocab = [{"rank": i, "token_bytes": base64.b64encode(t).decode()} for i, t in enumerate(TOKENS)]
    config = {"pattern": ".", "default_vocab_size": 260, "default_num_special_tokens": 3}
    special = [{"rank": 1, "token_str": "[THINK]"}]
    path.write_text(json.dumps({"config": config, "special_tokens": special, "vocab": vocab}))
    return path


def write_json(path):
    small_backend().save(str(path), pretty=False)
    return path


def test_tekken_names_its_controls_and_stops_at_the_models_size(tmp_path):
    vocabulary = load_vocabulary(str(write_tekken(tmp_path / "any.json")))
    assert vocabulary.tokens == [b"<SPECIAL_0>", b"[THINK]", b"<SPECIAL_2>", *TOKENS[:257]]


def test_an_unknown_rank_file_has_bytes_but_needs_a_pattern_to_encode(tmp_path):
    model = str(write_ranks(tmp_path / "tokenizer.model"))
    assert load_vocabulary(str(tmp_path)).tokens == TOKENS
    with pytest.raises(ValueError, match="--split-pattern"):
        load_tokenizer(model).encode(["가"])
    assert list(load_tokenizer(model, split_pattern="qwen").encode(["가a"])) == [[257, 97]]
    for pattern in ("lama3", "(", ".*"):
        with pytest.raises(ValueError, match="split pattern"):
            load_tokenizer(model, split_pattern=pattern).encode(["가"])


@pytest.mark.parametrize("layout", ["added_tokens_decoder", "older files"])
def test_tokens_that_only_the_config_adds_or_marks(tmp_path, layout):
    backend = small_backend()
    size = backend.get_vocab_size()
    if layout == "older files":
        folder = save_folder(tmp_path, backend)
        (tmp_path / "added_tokens.json").write_text(json.dumps({"삼겹살": size, "STOP": size + 1}))
        (tmp_path / "special_tokens_map.json").write_text('{"eos_token": "STOP", "pad_token": "!"}')
    else:
        added = {size: {"content": "삼겹살"}, size + 1: {"content": "STOP", "special": True}}
        folder = save_folder(tmp_path, backend, added_tokens_decoder=added, pad_token="!")
    ours, live = load_tokenizer(folder), AutoTokenizer.from_pretrained(folder)
    assert ours.vocabulary.fingerprint == vocabulary_of(live).fingerprint
    assert ours.vocabulary.control_ids == {0, backend.token_to_id("!"), size + 1}
    assert list(ours.encode(["내일 삼겹살"])) == [
        live.encode("내일 삼겹살", add_special_tokens=False)
    ]


def test_remote_code_runs_only_when_trusted(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "cache")
    )
    folder, mark = tmp_path / "model", tmp_path / "ran"
    folder.mkdir()
    (folder / "own.py").write_text(REMOTE_CODE.format(mark=str(mark)))
    config = {"auto_map": {"AutoTokenizer": ["own.Own", None]}, "tokenizer_class": "Own"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match="--trust-remote-code"):
        load_vocabulary(str(folder))
    assert not mark.exists()
    assert load_vocabulary(str(folder), trust_remote_code=True).tokens == TOKENS[:256]
    assert mark.exists()


def test_no_weights_are_downloaded(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert len(load_vocabulary(HUB["smollm2"])) == 49152
    fetched = {path.name for path in tmp_path.glob("*/snapshots/*/*")}
    assert "tokenizer.json" in fetched
    assert all(name.endswith(".json") for name in fetched)


def test_a_model_that_is_nowhere_is_one_line(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    for model in (
        "",
        "nobody/no-such-model",
        "tokenizer.json",
        str(tmp_path / "gone"),
        str(tmp_path),
    ):
        with pytest.raises((ValueError, OSError)) as raised:
            load_vocabulary(model)
        assert model in str(raised.value)
        assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a whole"),
        (b"GGUF\x03\0\0\0", "GGUF"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"),
        (b'{"model_type": "llama"}', "missing required field `model`"),
        (b'{"model": {"vocab": {"a": 0', "truncated"),
        (b'{"model": {"vocab": {"a": 0, "b": 0}, "merges": []}}', "share the id 0"),
        (b'{"model": {"vocab": {"a": 999999999}, "merges": []}}', "the id 999999999"),
        (b"YQ== 0\nYg==\n", "line 2"),
        (b"YQ== 0\nYg== -1\n", "the id -1"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, cause):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(ValueError, match=f"{tmp_path}.*{cause}"):
        load_vocabulary(str(tmp_path / "file"))


def read_or_refuse(path):
    try:
        list(load_tokenizer(str(path), split_pattern="qwen").encode(CORPUS))
    except ValueError as error:
        assert str(error)
        return "refused"
    return "read"


@pytest.mark.parametrize("write", [write_json, write_tekken, write_ranks, small_sentencepiece])
def test_damaged_bytes_are_read_or_refused(tmp_path, write):
    path, rng, outcomes = write(tmp_path / "file"), random.Random(0), set()
    whole = path.read_bytes()
    for _ in range(120):
        at = rng.choice([rng.randrange(len(whole)), rng.randrange(600)])
        rest = rng.choice([b"", whole[at:], whole[at + 1 :], whole[at + 9 :]])
        path.write_bytes(whole[:at] + rng.choice([b"", b"9", b"-", rng.randbytes(1)]) + rest)
        outcomes.add(read_or_refuse(path))
    assert outcomes == {"read", "refused"}


def trained(kind, **options):
    backend = kind()
    backend.train_from_iterator(CORPUS, show_progress=False, **options)
    return backend


BACKENDS = {
    "byte-level": small_backend,
    "characters": lambda: trained(tokenizers.CharBPETokenizer),
    "wordpiece": lambda: trained(tokenizers.BertWordPieceTokenizer),
    "unigram": lambda: trained(
        tokenizers.SentencePieceUnigramTokenizer, special_tokens=["<unk>"], unk_token="<unk>"
    ),
}
WRONG_VALUES = [
    None,
    -1,
    0,
    3000,
    2**40,
    0.5,
    True,
    "",
    "##",
    "Sequence",
    "(",
    [],
    [1],
    {},
    {"a": 1},
]


@pytest.mark.parametrize(
    ("name", "family"),
    [
        *(("tokenizer.json", family) for family in BACKENDS),
        ("tekken.json", "byte-level"),
        ("tokenizer_config.json", "byte-level"),
    ],
)
def test_wrong_json_values_are_read_or_refused(tmp_path, name, family):
    added = {"0": {"content": "<|end|>", "special": True}}
    save_folder(tmp_path, BACKENDS[family](), eos_token="<|end|>", added_tokens_decoder=added)
    path = write_tekken(tmp_path / name) if name == "tekken.json" else tmp_path / name
    whole, rng, outcomes = path.read_text(), random.Random(0), set()
    for _ in range(150):
        parent = document = json.loads(whole)
        while True:
            key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
            if not (parent[key] and isinstance(parent[key], dict | list)) or rng.random() < 0.3:
                break
            parent = parent[key]
        parent[key] = rng.choice(WRONG_VALUES)
        path.write_text(json.dumps(document))
        outcomes.add(read_or_refuse(tmp_path))
    assert outcomes == {"read", "refused"}


def changed(path, keys, value):
    parent = document = json.loads(path.read_text())
    for key in keys[:-1]:
        parent = parent[key]
    parent[keys[-1]] = value
    path.write_text(json.dumps(document))
    return str(path)


def steps(step, count):
    return {"type": "Sequence", "decoders": [step] * count}


DOUBLING = {"type": "Replace", "pattern": {"String": "a"}, "content": "aa"}


@pytest.mark.parametrize(
    ("write", "keys", "value", "cause"),
    [
        (write_json, ["model", "continuing_subword_prefix"], "(", "lacks the prefix"),
        (write_json, ["normalizer"], {"type": "Precompiled"}, "tokenizers refuses it"),
        (write_json, ["decoder"], steps(DOUBLING, 30), "longer text"),
        (write_json, ["decoder"], steps({"type": "Metaspace", "replacement": ""}, 30), "refuses"),
        (write_json, ["decoder"], steps({"type": "Fuse"}, 1000), "1,000 steps"),
        (write_tekken, ["config", "pattern"], "(?=내)|.", "Cannot encode"),
        (write_tekken, ["config", "pattern"], "[^회]", "skips part of '내일 회의"),
        (write_tekken, ["config", "default_num_special_tokens"], 10**6, "special_tokens"),
    ],
)
def test_damage_that_would_crash_an_engine_is_refused(tmp_path, write, keys, value, cause):
    model = changed(write(tmp_path / "file"), keys, value)
    with pytest.raises(ValueError, match=cause):
        list(load_tokenizer(model).encode(CORPUS))


def test_a_control_token_with_no_name_is_never_matched(tmp_path):
    model = changed(write_tekken(tmp_path / "file"), ["special_tokens", 0, "token_str"], "")
    assert list(load_tokenizer(model).encode(["a"])) == [[3 + ord("a")]]


def test_weights_and_devices_are_refused_unread(tmp_path):
    with (tmp_path / "model.safetensors").open("wb") as file:
        file.truncate(300 << 20)
    with pytest.raises(ValueError, match=r"model\.safetensors is over 256 MiB"):
        load_vocabulary(file.name)
    with pytest.raises(ValueError, match="not an ordinary file"):
        load_vocabulary(os.devnull)

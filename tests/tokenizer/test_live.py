"""Live tokenizers, as vLLM and transformers hand them over."""

import json
import shutil
import subprocess
import sys

import pytest
import tiktoken
import tokenizers
import transformers
from tokenizers import decoders

from support.families import model_of, save_folder, small_backend, small_sentencepiece, tokenizer_of
from support.vocabularies import mistral_file, rank_file, real_tokenizer, real_vocabulary
from vllm_hangul_bias.tokenizer import load_vocabulary, vocabulary_of


def vllm_tokenizer(folder, mode):
    return pytest.importorskip("vllm.tokenizers").get_tokenizer(str(folder), tokenizer_mode=mode)


def with_pieces(pieces, decoder):
    backend = tokenizers.Tokenizer(
        tokenizers.models.BPE(dict(zip(pieces, range(99), strict=False)), [])
    )
    backend.decoder = decoder
    return backend


def test_a_fast_tokenizer_gives_what_its_files_give():
    vocabulary = vocabulary_of(real_tokenizer("qwen"))
    assert vocabulary.tokens == real_vocabulary("qwen").tokens
    assert vocabulary.tokens[151667] == b"<think>" and 151667 in vocabulary.control_ids


@pytest.mark.parametrize("mode", ["auto", "hf", "deepseek_v32", "deepseek_v4"])
def test_vllm_modes_over_transformers(tmp_path, mode):
    folder = save_folder(tmp_path, small_backend())
    assert vocabulary_of(vllm_tokenizer(folder, mode)).tokens == load_vocabulary(folder).tokens


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("tekken_240911.json", "tekken.json"),
        ("mistral_instruct_tokenizer_240323.model.v3", "tokenizer.model.v3"),
    ],
)
def test_vllm_mistral_mode(tmp_path, source, name):
    shutil.copy(mistral_file(source), tmp_path / name)
    live = vllm_tokenizer(tmp_path, "mistral")
    vocabulary, from_files = vocabulary_of(live), load_vocabulary(str(tmp_path))
    assert (vocabulary.tokens, vocabulary.control_ids) == (
        from_files.tokens,
        from_files.control_ids,
    )
    assert vocabulary.tokens.index(b"[TOOL_CALLS]") in vocabulary.control_ids
    ids = live.encode("똠얌꿍", add_special_tokens=False)
    assert b"".join(vocabulary.tokens[i] for i in ids).decode().strip() == "똠얌꿍"
    assert vocabulary_of(live.transformers_tokenizer).fingerprint == vocabulary.fingerprint


def test_vllm_kimi_audio_mode(tmp_path):
    pytest.importorskip("vllm.tokenizers.kimi_audio")
    shutil.copy(rank_file("qwen"), tmp_path / "tiktoken.model")
    added = {"151643": {"content": "[BOS]", "special": True}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": added}))
    vocabulary = vocabulary_of(vllm_tokenizer(tmp_path, "kimi_audio"))
    assert vocabulary.fingerprint == real_vocabulary("qwen").fingerprint
    assert vocabulary.fingerprint == load_vocabulary(str(tmp_path)).fingerprint
    assert vocabulary.tokens[151643] == b"[BOS]"


def test_vllm_ergo_mode(tmp_path):
    ergo = pytest.importorskip("vllm.tokenizers.ergo")
    path = tmp_path / ergo.TOKENIZER_FILE
    small_sentencepiece(path, control_symbols=list(ergo.CONTROL_PIECES))
    live = ergo.ErgoTokenizer.from_pretrained(tmp_path)
    vocabulary = vocabulary_of(live)
    assert vocabulary.control_ids == set(live.all_special_ids)
    assert vocabulary.tokens == load_vocabulary(str(tmp_path)).tokens


def test_the_fastokens_back_end():
    pytest.importorskip("fastokens")
    code = f"""
import fastokens, transformers
from vllm_hangul_bias.tokenizer import vocabulary_of
fastokens.patch_transformers()
live = transformers.AutoTokenizer.from_pretrained({model_of("qwen")!r})
print(type(live.backend_tokenizer).__module__, vocabulary_of(live).fingerprint)
"""
    module, fingerprint = subprocess.check_output([sys.executable, "-c", code], text=True).split()[
        -2:
    ]
    assert module.startswith("fastokens")
    assert fingerprint == real_vocabulary("qwen").fingerprint


def test_sentencepiece_as_transformers_converts_it(tmp_path):
    """The layout of Llama 2, SOLAR and Gemma."""
    shutil.copy(model_of("sentencepiece"), tmp_path / "tokenizer.model")
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "LlamaTokenizer"}')
    truth = tokenizer_of("sentencepiece").vocabulary
    assert load_vocabulary(str(tmp_path)).tokens == truth.tokens
    transformers.AutoTokenizer.from_pretrained(tmp_path).save_pretrained(tmp_path / "fast")
    assert (
        load_vocabulary(str(tmp_path / "fast" / "tokenizer.json")).fingerprint == truth.fingerprint
    )


def test_a_slow_sentencepiece_tokenizer_with_an_added_word():
    slow = transformers.SentencePieceBackend(
        vocab_file=model_of("sentencepiece"), unk_token="<unk>"
    )
    slow.add_tokens(["삼겹살", "<think>"])
    vocabulary = vocabulary_of(slow)
    assert vocabulary.tokens[:32000] == tokenizer_of("sentencepiece").vocabulary.tokens
    assert vocabulary.tokens[32000] == "삼겹살".encode()
    assert vocabulary.control_ids == {0, 1, 2, 32001}


def test_a_tiktoken_encoding_with_a_gap():
    ranks = {bytes([byte]): byte for byte in range(256)}
    encoding = tiktoken.Encoding(
        "toy", pat_str=".", mergeable_ranks=ranks, special_tokens={"END": 258}
    )
    vocabulary = vocabulary_of(encoding)
    assert vocabulary.tokens[255:] == [b"\xff", b"", b"", b"END"]
    assert vocabulary.control_ids == {256, 257, 258}


def test_added_markup_is_control_and_an_added_word_is_not(tmp_path):
    markup = ["<think>", "[TOOL_CALLS]", "<｜tool▁sep｜>", "<channel|>", '<|"|>', "｜DSML｜"]
    words = ["삼겹살", " 會議", "café", "    ", "<=", "[]"]
    backend = small_backend()
    backend.add_tokens(markup + words)
    for vocabulary in (vocabulary_of(backend), load_vocabulary(save_folder(tmp_path, backend))):
        assert vocabulary.control_ids == set(map(backend.token_to_id, [*markup, "<|end|>"]))
        for token in map(backend.token_to_id, words):
            assert vocabulary.tokens[token].decode(errors="replace") == backend.decode([token])


def test_user_defined_markup_in_sentencepiece_is_control(tmp_path):
    path = small_sentencepiece(
        tmp_path / "x.model", user_defined_symbols=["<start_of_turn>", "김치"]
    )
    vocabulary = load_vocabulary(str(path))
    assert vocabulary.tokens.index(b"<start_of_turn>") in vocabulary.control_ids
    assert vocabulary.tokens.index("김치".encode()) not in vocabulary.control_ids


def test_ids_may_have_gaps():
    backend = tokenizers.Tokenizer(tokenizers.models.BPE({"a": 0, "b": 3}, []))
    backend.decoder = decoders.ByteLevel()
    vocabulary = vocabulary_of(backend)
    assert (vocabulary.tokens, vocabulary.control_ids) == ([b"a", b"", b"", b"b"], {1, 2})


@pytest.mark.parametrize(
    "decoder",
    [
        decoders.Metaspace(),
        decoders.BPEDecoder("</w>"),
        decoders.WordPiece(cleanup=True),
        decoders.WordPiece(cleanup=False),
        decoders.Sequence([decoders.ByteFallback(), decoders.Metaspace()]),
        decoders.Sequence(
            [
                decoders.Replace("▁", " "),
                decoders.ByteFallback(),
                decoders.Fuse(),
                decoders.Strip(" ", 1),
            ]
        ),
    ],
    ids=repr,
)
def test_each_decoder_in_the_middle_of_a_text(decoder):
    pieces = ["a", "▁가", "##나", "다</w>", "<0x41>", ".", "▁▁"]
    tokens = vocabulary_of(with_pieces(pieces, decoder)).tokens
    for piece, token in zip(pieces, tokens, strict=True):
        assert decoder.decode(["a", piece, "a"]) == f"a{token.decode()}{tokens[0].decode()}"


@pytest.mark.parametrize(
    ("decoder", "named"),
    [
        (None, "no decoder"),
        (decoders.CTC(), "CTC"),
        (decoders.Replace(tokenizers.Regex("a+"), ""), "Replace"),
        (decoders.Sequence([decoders.Fuse(), decoders.Replace("ab", "")]), "Replace"),
        (decoders.Sequence([decoders.ByteLevel(), decoders.Metaspace()]), "Metaspace"),
        (decoders.Decoder.custom(object()), "custom"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_exactly_is_refused_by_name(decoder, named):
    with pytest.raises(ValueError, match=named):
        vocabulary_of(with_pieces(["a"], decoder))


def test_an_unknown_kind_of_tokenizer_is_refused_by_name():
    with pytest.raises(ValueError, match="CanineTokenizer"):
        vocabulary_of(transformers.CanineTokenizer())

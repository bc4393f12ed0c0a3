"""Each family, on a real vocabulary, against its maker's own decoder."""

import pytest
import sentencepiece
from mistral_common.tokens.tokenizers.base import SpecialTokenPolicy
from mistral_common.tokens.tokenizers.tekken import Tekkenizer
from transformers import AutoTokenizer
from transformers.convert_slow_tokenizer import bytes_to_unicode

from support.families import FAMILIES, HUB, model_of, rules_of, tokenizer_of
from support.shared_data import data_file
from support.vocabularies import NAMES, makers_settings, rank_file, ranks, real_vocabulary
from vllm_hangul_bias.automaton.matcher import Matcher
from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.tokenizer import load_tokenizer, rank_files, vocabulary_of
from vllm_hangul_bias_kernels.tables import BANNED

KOREAN = "③ 똠얌꿍과 삼겹살은 18℃에서 2시간 숙성합니다. GPU 서버도 괜찮아요 ㅋㅋ"
FOREIGN = ["내일 會議 일정", "결과를 провер해", "오늘은 ありがとう", "맛은 อร่อย", "인사는 سلام"]


def refusals(name, ids):
    matcher = Matcher(rules_of(name), parse_policy("ko"))
    found = []
    for token in ids:
        found.append(matcher.bias_of(token) <= BANNED)
        matcher.accept([token])
    return found


def assert_same(one, other):
    assert list(one.tokens) == list(other.tokens)
    assert one.control_ids == other.control_ids


@pytest.mark.parametrize("name", NAMES)
def test_llama_and_qwen_agree_with_the_makers_rank_file(name):
    truth = sorted(ranks(name), key=ranks(name).get)
    from_json, from_ranks = real_vocabulary(name), load_tokenizer(str(rank_file(name))).vocabulary
    assert from_json.tokens[: len(truth)] == from_ranks.tokens == truth
    assert from_json.control_ids == set(range(len(truth), len(from_json)))
    assert from_json.fingerprint == from_ranks.fingerprint
    assert rank_files.SPLIT_PATTERNS[name] == makers_settings(name)[0]


@pytest.mark.parametrize("name", HUB)
def test_hub_tokenizers_agree_with_their_decoder_for_every_id(name):
    live = AutoTokenizer.from_pretrained(HUB[name])
    backend, vocabulary = live.backend_tokenizer, tokenizer_of(name).vocabulary
    assert_same(vocabulary_of(live), vocabulary)
    assert len(vocabulary) == len(live)
    assert vocabulary.control_ids >= set(live.all_special_ids)
    ordinary = [i for i in range(len(vocabulary)) if i not in vocabulary.control_ids]
    # Whisper has one token that writes nothing.
    assert {i for i in vocabulary.control_ids if backend.decode([i])} <= set(
        live.added_tokens_decoder
    )

    anchor = backend.token_to_id("a")
    decoded = backend.decode_batch([[anchor, i] for i in ordinary])
    assert decoded == ["a" + vocabulary.tokens[i].decode(errors="replace") for i in ordinary]
    # The decoder shows every fragment as U+FFFD, so those are checked against its alphabet.
    letters = bytes_to_unicode()
    for token, text in zip(ordinary, decoded, strict=True):
        if "\ufffd" in text and tokenizer_of(name).family == "byte-level BPE":
            assert "".join(map(letters.get, vocabulary.tokens[token])) == backend.id_to_token(token)


def test_tekken_agrees_with_mistral_common_for_every_id():
    maker, ours = Tekkenizer.from_file(model_of("tekken")), tokenizer_of("tekken")
    truth = [maker.id_to_byte_piece(i, SpecialTokenPolicy.KEEP) for i in range(maker.n_words)]
    assert ours.vocabulary.tokens == truth
    assert ours.vocabulary.control_ids == set(range(1000))
    assert_same(vocabulary_of(maker), ours.vocabulary)
    assert list(ours.encode([KOREAN])) == [maker.encode(KOREAN, bos=False, eos=False)]


def test_sentencepiece_agrees_with_its_decoder_for_every_id():
    maker = sentencepiece.SentencePieceProcessor(model_file=model_of("sentencepiece"))
    vocabulary = tokenizer_of("sentencepiece").vocabulary
    assert vocabulary.control_ids == {0, 1, 2}
    anchor, ordinary = maker.piece_to_id("a"), range(3, len(maker))
    decoded = maker.decode([[anchor, i] for i in ordinary])
    assert decoded == ["a" + vocabulary.tokens[i].decode(errors="replace") for i in ordinary]
    assert vocabulary.tokens[3:259] == [bytes([byte]) for byte in range(256)]
    assert maker.decode([3 + byte for byte in "똠".encode()]) == "똠"
    assert_same(vocabulary_of(maker), vocabulary)


def test_byte_pieces_are_bytes_and_not_their_labels():
    maker = sentencepiece.SentencePieceProcessor(model_file=model_of("sentencepiece"))
    assert not any(refusals("sentencepiece", maker.piece_to_id(["<0xEB>", "<0x98>", "<0xA0>"])))
    assert refusals("sentencepiece", maker.piece_to_id(["<0xE6>"])) == [True]


@pytest.mark.parametrize("name", FAMILIES)
def test_korean_passes_and_foreign_text_is_refused(name):
    korean, *foreign = tokenizer_of(name).encode([KOREAN, *FOREIGN])
    assert not any(refusals(name, korean))
    unknown = tokenizer_of(name).unknown_id
    # The unknown token writes no foreign letter.
    spelled = [ids for ids in foreign if unknown not in ids]
    assert len(spelled) >= 4
    assert all(any(refusals(name, ids)) for ids in spelled)


@pytest.mark.parametrize("name", FAMILIES)
def test_korean_news_passes_and_its_translations_are_refused(name):
    def lines(language):
        return data_file(f"ntrex/{language}.txt").read_text().splitlines()[:8]

    for language in ("kor", "zho", "jpn", "rus"):
        refused = [any(refusals(name, ids)) for ids in tokenizer_of(name).encode(lines(language))]
        assert refused == [language != "kor"] * 8, language

"""The figures of `analyze`, against the tokenizers' own answers."""

import codecs
import json
import unicodedata
from collections import Counter

import pytest
import sentencepiece

from support.families import model_of, tokenizer_of
from support.vocabularies import rank_file, ranks, real_tokenizer
from vllm_hangul_bias.tokenizer import load_tokenizer
from vllm_hangul_bias.tools.analyze.coverage import EVERYDAY, SYLLABLES
from vllm_hangul_bias.tools.analyze.measure import analyze
from vllm_hangul_bias.tools.analyze.texts import SAMPLE, Texts
from vllm_hangul_bias.tools.analyze.token_editor import analysis_json

SPELLED = [syllable.encode() for syllable in SYLLABLES]
STARTS = {data[:cut] for data in SPELLED for cut in (1, 2)}


def is_jamo(character):
    return "HANGUL" in unicodedata.name(character, "") and character.isalpha()


def can_be_part_of_hangul(token):
    """Some UTF-8 text holds this token, and a syllable or jamo there overlaps it."""
    for before in (b"", b"\xeb", b"\xeb\x80", b"\xf1"):
        decoder = codecs.getincrementaldecoder("utf-8")()
        try:
            text = decoder.decode(before + token)
        except UnicodeDecodeError:
            continue
        if any(map(is_jamo, text)) or decoder.getstate()[0] in STARTS:
            return True
    return False


@pytest.mark.parametrize(("name", "complete"), [("llama4", 5490), ("llama3", 2281), ("qwen", 3495)])
def test_hangul_sets(name, complete):
    tokenizer = load_tokenizer(str(rank_file(name)))
    result = json.loads(analysis_json(analyze(name, tokenizer, SAMPLE)))
    assert result["statistics"]["complete_hangul"] == complete
    possible = set(result["token_ids"]["hangul_possible"])
    assert possible == {i for token, i in ranks(name).items() if can_be_part_of_hangul(token)}

    stretches = {data[i:j] for data in SPELLED for i in range(3) for j in range(i + 1, 4)}
    assert {ranks(name)[stretch] for stretch in stretches & ranks(name).keys()} <= possible
    for ids in tokenizer.encode([*SYLLABLES, "".join(SYLLABLES[::7])]):
        assert possible.issuperset(ids)


def test_the_everyday_syllables_are_rows_16_to_40_of_ks_x_1001():
    cells = bytes(b for row in range(0xB0, 0xC9) for cell in range(0xA1, 0xFF) for b in (row, cell))
    assert set(cells.decode("cp949")) == EVERYDAY
    assert (len(EVERYDAY), len(SYLLABLES)) == (2350, 11172)


def test_coverage_and_cost_agree_with_transformers():
    def lengths(texts):
        return list(
            map(len, real_tokenizer("qwen")(list(texts), add_special_tokens=False).input_ids)
        )

    texts = Texts("own", ["삼겹살 두 근", "똠얌꿍 주세요."], ["Pork belly", "Tom yum, please."])
    analysis = analyze("qwen", tokenizer_of("qwen"), texts)
    for group, syllables in {"all": SYLLABLES, "ks_x_1001": EVERYDAY}.items():
        truth = Counter(lengths(syllables))
        assert list(analysis.coverage[group].values()) == [truth[1], truth[2], truth[3], 0, 0]
    tokens = sum(lengths(texts.korean))
    assert analysis.cost.tokens_per_character == tokens / 12
    assert analysis.cost.tokens_per_word == tokens / 5
    assert analysis.cost.ratio_to_english == tokens / sum(lengths(texts.english))


def test_the_space_that_sentencepiece_adds_is_not_a_syllables_cost():
    maker = sentencepiece.SentencePieceProcessor(model_file=model_of("sentencepiece"))
    whole = sum(maker.piece_to_id(syllable) != maker.unk_id() for syllable in SYLLABLES)
    coverage = analyze("m", tokenizer_of("sentencepiece"), SAMPLE).coverage["all"]
    assert (coverage["one_token"], coverage["three_tokens"]) == (whole, 11172 - whole)


def test_unknown_tokens_are_counted():
    tokenizer = tokenizer_of("wordpiece")
    analysis = analyze("m", tokenizer, Texts("own", ["꿻 이 가 꿻"]))
    assert (analysis.cost.unknown_rate, analysis.cost.ratio_to_english) == (0.5, None)
    tokens = set(tokenizer.vocabulary.tokens)
    assert analysis.coverage["all"]["unknown"] == sum(b" " + s not in tokens for s in SPELLED)

"""The figures of `analyze`, against the tokenizers' own answers."""

import codecs
import json
import unicodedata
from collections import Counter

import pytest
import sentencepiece
import tokenizers

from support.families import model_of, save_folder, tokenizer_of
from support.vocabularies import rank_file, ranks, real_tokenizer
from vllm_hangul_bias.tokenizer import load_tokenizer
from vllm_hangul_bias.tools.analyze.coverage import EVERYDAY, SYLLABLES
from vllm_hangul_bias.tools.analyze.measure import analyze
from vllm_hangul_bias.tools.analyze.texts import SAMPLE, Texts
from vllm_hangul_bias.tools.analyze.token_editor import analysis_json
from vllm_hangul_bias.tools.analyze.verdict import verdict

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
    assert analysis.cost.lost_rate == 0.5
    tokens = set(tokenizer.vocabulary.tokens)
    assert analysis.coverage["all"]["unknown"] == sum(b" " + s not in tokens for s in SPELLED)


def spelling_only(folder, pieces, normalizer=None, **options):
    """A BPE that knows only these pieces."""
    model = tokenizers.models.BPE({piece: i for i, piece in enumerate(pieces)}, [], **options)
    backend = tokenizers.Tokenizer(model)
    backend.normalizer, backend.decoder = normalizer, tokenizers.decoders.Metaspace()
    return load_tokenizer(save_folder(folder, backend))


@pytest.mark.parametrize(
    ("pieces", "options", "lost", "syllables_kept"),
    [
        ("국물A", {}, 3, 2),
        ([*"국물A", "<unk>"], {"unk_token": "<unk>", "fuse_unk": True}, 3, 2),
        ("국물a똠얌꿍", {"normalizer": tokenizers.normalizers.Lowercase()}, 0, 5),
        # With no final ㅁ, 똠 becomes 또 and 얌 becomes 야. These jamo spell 5 * 3 * 4 syllables.
        (
            sorted(set(unicodedata.normalize("NFD", "또야꿍국물A"))),
            {"normalizer": tokenizers.normalizers.NFD()},
            2,
            60,
        ),
    ],
    ids=["dropped", "fused unknown", "lowercased", "a jamo dropped"],
)
def test_lost_characters_are_counted(tmp_path, pieces, options, lost, syllables_kept):
    tokenizer = spelling_only(tmp_path, pieces, **options)
    analysis = analyze("m", tokenizer, Texts("own", ["똠얌꿍 국물 A"]))
    assert analysis.cost.lost_rate == lost / 6
    assert analysis.coverage["all"]["unknown"] == 11172 - syllables_kept


def test_the_verdict_ranks_only_tokenizers_that_keep_the_text(tmp_path):
    vocabularies = {"dear": "국물맛 ", "lossy": "국", "cheap": "국물맛", "twin": "맛물국"}
    dear, lossy, cheap, twin = (
        analyze(name, spelling_only(tmp_path, pieces), Texts("own", ["국물 맛맛"]))
        for name, pieces in vocabularies.items()
    )
    assert verdict([dear, lossy, cheap, twin]) == [
        "Korean is cheapest in cheap and twin, at 1.000 tokens per character.",
        "It takes 25.0% more in dear.",
        "lossy loses 75.0% of the characters, so it is not ranked.",
    ]
    assert verdict([dear]) == ["Korean takes 1.250 tokens per character in dear."]
    assert verdict([lossy]) == verdict([dear, lossy])[1:]

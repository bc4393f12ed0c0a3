"""On real vocabularies, `ko` refuses no Korean and lets no other script through."""

import json
import sys
import unicodedata

import numpy as np
import pytest
import regex
from fontTools.unicodedata import script

from support.judge import REFUSED, judge
from support.shared_data import data_file

VOCABULARIES = ["qwen", "llama3", "llama4"]
SYLLABLES = [chr(point) for point in range(0xAC00, 0xD7A4)]
FOREIGN_LETTER = regex.compile(
    r"[\p{L}&&[\p{Han}\p{Hiragana}\p{Katakana}\p{Cyrillic}\p{Thai}\p{Arabic}ーｰﾞﾟ〆]]", regex.V1
)
# Stated apart from the product: other scripts, what the design adds to them, and junk.
FOREIGN = regex.compile(
    r"[^\p{Hangul}\p{Latin}\p{Greek}\p{Common}\p{Inherited}]|[、。，｡､ー・\ufffd\ufeff]"
    r"|[\p{Cc}--[\t\n\r]]",
    regex.V1,
)
OWN_LINES = [
    "오늘 점심은 삼겹살과 똠얌꿍이었다. 뷁! ㅋㅋㅋ ㅠㅠ 😀👍🏽 👨‍👩‍👧 ❤️",
    "③ 『하천법』상 둔치 2㎢, 수온 18℃, ₩500 · 「별표」《책》 ㈜한빛 ※ 5µm, 2ℓ, α-파, café…",
    "\u1107\u1169\u1100\u1169.pdf\t“iPhone” 15 Pro～ 50％？",
]


@pytest.fixture(scope="module", params=VOCABULARIES)
def ko(request):
    return judge(request.param)


def test_every_syllable_passes(ko):
    assert ko.passes("".join(SYLLABLES))
    spelled = ko.tokenizer([*SYLLABLES, *(f" {s}" for s in SYLLABLES)], add_special_tokens=False)
    ids = [token for tokens in spelled.input_ids for token in tokens]
    assert ko.passed(ids).decode() == "".join(SYLLABLES) + " " + " ".join(SYLLABLES)


@pytest.mark.parametrize("line", OWN_LINES)
def test_korean_as_people_write_it_passes(ko, line):
    assert ko.passes(line)


@pytest.mark.parametrize(
    "name",
    [
        *(f"ntrex/{language}.txt" for language in ("kor", "eng", "jpn", "zho", "rus")),
        *("nsmc/reviews.txt", "law/constitution_hangul.txt", "lcb/completions.jsonl"),
        *("lcb/prompts_korean.csv", "lcb/prompts_english_asking_korean.csv"),
    ],
)
def test_real_lines_pass_unless_they_hold_a_foreign_character(ko, name):
    lines = data_file(name).read_text(encoding="utf-8-sig").split("\n")
    if name.endswith(".jsonl"):
        lines = "\n".join(json.loads(line)["completion"] for line in lines if line).split("\n")
    lines = list(filter(None, lines))
    spelled = ko.tokenizer(lines, add_special_tokens=False).input_ids
    for line, ids in zip(lines, spelled, strict=True):
        whole = b"".join(ko.vocabulary.tokens[token] for token in ids)
        assert (ko.passed(ids) == whole) == (not FOREIGN.search(line)), line


def test_no_foreign_letter_passes_in_any_spelling(ko):
    """Follow every allowed token from every unfinished character that can be reached."""
    tokens, control = ko.vocabulary.tokens, ko.vocabulary.is_control
    reached, queue, written = {b""}, [b""], set()
    while queue:
        pending = queue.pop()
        bias = ko.bias_after([ko.ids[bytes([byte])] for byte in pending])
        for token in np.flatnonzero((bias > REFUSED) & ~control):
            data = pending + tokens[token]
            text = data.decode(errors="ignore")
            rest = data[len(text.encode()) :]
            assert data.startswith(text.encode())
            written.update(text)
            if rest not in reached:
                reached.add(rest)
                queue.append(rest)
        assert (bias > REFUSED).any(), f"{pending} is a dead end"
    assert not FOREIGN_LETTER.findall("".join(written))
    assert written >= set(SYLLABLES)
    latin_or_symbol = (
        chr(point)
        for point in range(0x20, 0x2C00)
        if unicodedata.name(chr(point), "").startswith(("LATIN", "CIRCLED", "BOX"))
    )
    assert written >= set(latin_or_symbol)


@pytest.mark.parametrize(
    "text", ["내일 會議 일정", "\u3400", "\uf914", "\U00020bb7", "결과를 провер해"]
)
def test_stray_scripts_are_refused(ko, text):
    assert not ko.passes(text)


def test_refusal_needs_no_buffering(ko):
    assert ko.passed(ko.encode("계약 기間은 1년")).decode() == "계약 기"


@pytest.mark.parametrize(
    ("spelled", "passed"),
    [("e9 91 ab", ""), ("ea bf bb", "ea bf bb"), ("ea 80 80", "ea"), ("e0 b8 bf", ""), ("e4", "")],
)
def test_fragments_are_refused_at_the_first_telling_byte(ko, spelled, passed):
    ids = [ko.ids[bytes([byte])] for byte in bytes.fromhex(spelled)]
    assert ko.passed(ids) == bytes.fromhex(passed)


def test_only_a_continuation_follows_an_unfinished_character(ko):
    bias = ko.bias_after([ko.ids[b"\xed"], ko.ids[b"\x85"]])
    candidates = [ko.ids[b" "], ko.ids["가".encode()], ko.tokenizer.eos_token_id, ko.ids[b"\x8c"]]
    assert (bias[candidates] > REFUSED).tolist() == [False, False, False, True]


@pytest.mark.parametrize("tokens", ["partial_hangul", "hangul_possible"])
def test_a_ban_on_every_continuation_does_not_let_kana_through(ko, tokens):
    bias = ko.bias_after([ko.ids[b"\xe3"]], f"ko, {tokens}=ban")
    assert bias[ko.ids[b"\x82"]] < bias[ko.ids[b"\x80"]] <= REFUSED


def test_prompt_may_end_inside_a_character(ko):
    assert ko.passed([ko.ids[b"\x9c"]], prompt=[ko.ids[b"\xed"], ko.ids[b"\x95"]]) == b"\x9c"
    assert ko.passed([ko.ids[b"\x9c"]]) == b""


def test_a_boost_goes_to_what_can_become_a_syllable(ko):
    bias = ko.bias_after([], "hangul=6")
    boosts = {lead: bias[ko.ids[bytes([lead])]] for lead in (0xE1, 0xE3, 0xEA, 0xED, 0xEF)}
    assert boosts == {0xE1: 0, 0xE3: 0, 0xEA: 6, 0xED: 6, 0xEF: 0}
    assert ko.bias_after([ko.ids[b"\xea"]], "hangul=6").max() == 0


def test_allowed_set_agrees_with_llguidance():
    pytest.importorskip("llguidance")
    import llguidance.hf

    ko = judge("qwen")
    # The design's one addition to these scripts is the baht sign.
    banned = regex.compile(
        r"[\p{Block=Cyrillic}\p{Cyrillic}\p{Thai}฿\p{Co}\p{Cs}\ufffd\ufeff[\p{Cc}--[\t\n\r]]]",
        regex.V1,
    )
    assigned = "".join(c for c in map(chr, range(sys.maxunicode + 1)) if script(c) != "Zzzz")
    points = np.array([*map(ord, banned.sub("", assigned))])
    runs = np.split(points, np.flatnonzero(np.diff(points) > 1) + 1)
    pattern = "[" + "".join(rf"\x{{{run[0]:X}}}-\x{{{run[-1]:X}}}" for run in runs) + "]*"
    matcher = llguidance.LLMatcher(
        llguidance.hf.from_tokenizer(ko.tokenizer), llguidance.LLMatcher.grammar_from_regex(pattern)
    )
    ordinary = np.flatnonzero(~ko.vocabulary.is_control)
    for before in (b"", b"\xea", b"\xed\x95", b"\xe0", b"\xef", b"\xf0\x9f"):
        ids = [ko.ids[bytes([byte])] for byte in before]
        matcher.reset()
        assert matcher.consume_tokens(ids)
        mask = np.frombuffer(matcher.compute_bitmask(), np.uint8)
        theirs = np.unpackbits(mask, bitorder="little")[ordinary] == 1
        ours = ko.bias_after(ids, "cyrillic=ban, thai=ban, unprintable=ban")[ordinary] > REFUSED
        assert theirs.any()
        assert [ko.vocabulary.tokens[i] for i in ordinary[theirs != ours]] == [], before

import json
import math
import unicodedata
from functools import cache

import pytest
import regex

from support.shared_data import ROOT, data_file
from vllm_hangul_bias.policy.conversation import Turn, conversation_of
from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.policy.presets import TUNED_DRIFT
from vllm_hangul_bias.policy.reading import read_prompt

# For each script of the labels, the entries that may rule its common letters, narrowest first.
ENTRIES = {"han": ("kanji", "han")}
SCRIPTS = ("hangul", "han", "kana", "cyrillic", "thai", "arabic", "hebrew", "devanagari")
BENCHMARK_SCRIPTS = {"ko": {"hangul"}, "ja": {"han", "kana"}, "zh": {"han"}, "ru": {"cyrillic"}}
BENCHMARK_SCRIPTS |= {"ar": {"arabic"}, "hi": {"devanagari"}}


def allows(policy, script):
    names = (*ENTRIES.get(script, (script,)), "other_scripts")
    return next((policy.weights[name] for name in names if name in policy.weights), 0) == 0


def resolved(*texts, spec="auto"):
    return read_prompt(parse_policy(spec), tuple(Turn("user", text) for text in texts)).policy


@cache
def conversations(name):
    lines = (ROOT / "tests" / "data" / f"conversations-{name}.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def faults(row):
    """What is wrong with the reading of a labelled conversation."""
    reading = read_prompt(parse_policy("auto"), conversation_of(row["messages"]))
    policy = reading.policy
    assert parse_policy(str(policy)) == policy
    found = {"forbidden" for script in row["wanted"] if not allows(policy, script)}
    found |= {"needless" for script in row["needless"] if allows(policy, script)}
    if row["drift"] is not None and row["drift"] != bool(policy.drift):
        found.add("drift missing" if row["drift"] else "drift wrongly on")
    for name in row["names"]:
        for script in SCRIPTS:
            pattern = r"\p{Hiragana}|\p{Katakana}" if script == "kana" else rf"\p{{{script}}}"
            if not allows(policy, script) and set(regex.findall(pattern, name)) - {*reading.names}:
                found.add("name lost")
        opening = regex.match(r"\p{Latin}[\p{Latin}\d]*", name)
        if policy.drift and opening and opening[0] not in reading.latin_names:
            found.add("name lost")
    return found


# By line. Each errs on the side of allowing, by a rule that docs/auto.md states.
BLIND_MISSES = {
    23: {"drift missing"},  # An earlier turn asked for English.
    40: {"needless"},  # The user's whole turn is a Japanese review.
    88: {"drift missing"},  # The turn has an image.
}


@pytest.mark.parametrize(("name", "misses"), [("sighted", {}), ("blind", BLIND_MISSES)])
def test_model_written_conversations(name, misses):
    rows = conversations(name)
    assert len(rows) >= 80
    wrong = {number: found for number, row in enumerate(rows, 1) if (found := faults(row))}
    assert wrong == misses


def test_the_language_confusion_benchmark():
    rows = list(map(json.loads, data_file("lcb/prompts.jsonl").read_text().splitlines()))
    forbidden, needless, drifts = [], [], {"ko": [], "latin": []}
    for row in rows:
        policy, wanted = resolved(row["prompt"]), BENCHMARK_SCRIPTS.get(row["language"], set())
        allowed = {script for script in SCRIPTS if allows(policy, script)}
        if wanted - allowed or (row["language"] == "zh" and policy.weights.get("han", 1)):
            forbidden.append(row["prompt"])
        if allowed - wanted or set(dict(policy.entries)) - wanted:
            needless.append(row["prompt"])
        drifts.get(row["language"] if wanted else "latin", []).append(bool(policy.drift))
    assert forbidden == []
    assert len(needless) < 0.02 * len(rows)
    assert sum(drifts["ko"]) >= 0.97 * len(drifts["ko"]) > 0
    assert drifts["latin"] and not any(drifts["latin"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("'감사합니다'를 일본어로 번역해줘.", "ja, ko, drift=W"),
        ("日本の首都はどこですか？", "ja, drift=W"),
        ("请用中文介绍一下首尔。", "zh, drift=W"),
        ("한국어로 요약해 JSON으로만 답하세요. 문서: 本合同自双方签字之日起生效。", "ko, drift=W"),
        ("Reply in Korean. Explain inflation.", "ko, drift=W"),
        ("Reply in Korean and English.", "ko"),
        ("Explain inflation.", "en"),
        ("한국어로 답하지 마", "ko"),
        ("מה שלומך היום?", "en, hebrew=0, drift=W"),
        ("샬롬을 히브리어로 써줘", "ko, hebrew=0, drift=W"),
        ("대한민국을 한자로", "ko, han=0, drift=W"),
        ("Bitte auf Koreanisch antworten.", "ko"),
        ("I got a letter in Korean. What should I do?", "ko"),
        ("Best restaurants near 강남역?", "ko"),
        ("Sort a list in python 어떻게 해?", "ko, drift=W"),
        ("미국 거래처에 보낼 메일 써줘", "ko"),
        ("hi, it is late", "en"),
        ("새 통역사 이름이 뭐죠?", "ko, drift=W"),
        ("이 말 좀 통역해줘: 반갑습니다", "ko"),
        ("fatal: not a git repository 라고 나와요. 왜죠?", "ko, drift=W"),
        ("Make it ja-JP", "ja"),
        ("중국 현지어로 써줘", "utf8"),
        ("클링온어로 번역해줘: 안녕", "utf8"),
        (unicodedata.normalize("NFD", "일본어로 써줘"), "ja, ko, drift=W"),
        ("東京観光", "ja, zh, drift=W"),
        ("😀 12", "utf8"),
        ("", "utf8"),
    ],
)
def test_what_auto_becomes(text, expected):
    assert resolved(text) == parse_policy(expected.replace("=W", f"={TUNED_DRIFT}"))


@pytest.mark.parametrize(
    ("spec", "text", "expected"),
    [
        ("auto, emoji=ban, gloss=on, drift=-9", "안녕", "ko, emoji=ban, gloss=on, drift=-9"),
        ("auto, drift=-9", "Hello", "en"),
        ("auto, drift=0", "안녕", "ko"),
        ("auto, ko", "Hello", "ko"),
        ("auto, ko-prefer", "Hello", "ko-prefer, drift=0"),
        ("auto, han=-3, drift=0", "한자로 써줘", "ko, han=-3"),
        ("auto, emoji=ban, drift=ban", "12", "utf8, emoji=ban"),
        ("ko", "일본어로 번역해줘", "ko"),
    ],
)
def test_entries_and_options_are_kept(spec, text, expected):
    assert resolved(text, spec=spec) == parse_policy(expected)


@pytest.mark.parametrize(
    ("system", "user", "expected"),
    [
        ("중국어를 쓰지 마세요.", "안녕", "ko, drift=W"),
        ("중국어나 일본어를 쓰지 마세요.", "안녕", "ko, drift=W"),
        ("영어, 중국어 및 러시아어는 절대 사용하지 마세요.", "안녕", "ko, drift=W"),
        ("한자, 일본어 등 외국어를 섞지 말 것", "안녕", "ko, drift=W"),
        ("중국어/일본어 사용 금지", "안녕", "ko, drift=W"),
        ("Never use Chinese, Japanese, or Russian characters.", "안녕", "ko, drift=W"),
        ("Do not answer in Chinese or Thai.", "안녕", "ko, drift=W"),
        ("일본어로 답하고, 중국어나 태국어는 쓰지 마세요.", "안녕", "ja, ko, drift=W"),
        # These want the language that they name, or may.
        ("답변 언어는 일본어, 비속어 금지", "안녕", "ja, ko, drift=W"),
        ("일본어를 번역하지 마세요.", "안녕", "ja, ko"),
        ("한국어와 일본어를 섞지 마세요.", "안녕", "ja, ko"),
        ("Never use Japanese honorifics.", "안녕", "ja, ko"),
        ("No slang, Japanese only.", "안녕", "ja, ko, drift=W"),
        # Only a preset is a guarantee against the user.
        ("중국어를 쓰지 마세요.", "중국어로 인사해줘", "ko, zh, drift=W"),
        ("Do not answer in Korean.", "안녕", "ko"),
    ],
)
def test_a_system_prompt_does_not_open_what_it_forbids(system, user, expected):
    reading = read_prompt(parse_policy("auto"), (Turn("system", system), Turn("user", user)))
    assert reading.policy == parse_policy(expected.replace("=W", f"={TUNED_DRIFT}"))


@pytest.mark.parametrize("offset", range(8_186, 8_194))
def test_a_name_is_found_anywhere_in_a_long_text(offset):
    assert resolved("가" * offset + " 일본어로 " + "나" * 9_000).presets == ("ja", "ko")
    assert resolved("x" * (offset - 1) + " Thailand " + "y" * 9_000).presets == ("en",)


def test_drift_may_be_a_ban():
    assert resolved("안녕", spec="auto, drift=ban").drift == -math.inf

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vllm_hangul_bias import check_text, parse_policy
from vllm_hangul_bias.policy.conversation import Turn
from vllm_hangul_bias.tools.check.text import Finding, Judge, Report, wants_non_latin


def report(text, prompt=None, policy="ko", **options):
    conversation = (Turn("user", prompt),) if prompt else ()
    return Judge(parse_policy(policy)).report(text, conversation, **options)


def texts(runs):
    return [run.text for run in runs]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (r'{"t": "\u4f1a\u8bae"}', {}, [(7, "会议", "han")]),
        (r'{"t": "\u4f1a\u8bae"}', {"is_tool_call": True}, [(7, "会议", "han")]),
        (r'"\u4f1a"', {"is_json": True}, [(1, "会", "han")]),
        (r'{"t": "\ud842\udfb7田"}', {}, [(7, "𠮷", "han"), (19, "田", "han")]),
        (r'{"t": "\ud55c\ufffd"}', {}, [(13, "\ufffd", "broken")]),
        (r'{"t": "\ud55c \ud83d\ude00 \u001b \\u4f1a"}', {}, []),
        (r'print("\u4f1a")', {"is_tool_call": True}, []),
        (r"\u4f1a 는 이스케이프다", {}, []),
    ],
)
def test_an_escape_is_the_character_that_it_spells(text, options, expected):
    assert report(text, **options).findings == expected


@given(st.text('가a 会𠮷я😀"\\\n', max_size=12), st.booleans())
def test_a_finding_covers_exactly_its_spelling(value, is_escaped):
    text = json.dumps({"t": value}, ensure_ascii=is_escaped)
    findings = report(text).findings
    assert "".join(texts(findings)) == re.sub("[^会𠮷я]", "", value)
    for finding in findings:
        assert json.loads(f'"{text[finding.start : finding.end_in(text)]}"') == finding.text


@pytest.mark.parametrize("half", [r"\ud83d", r"\ude00", r"\ud83d\u4f1a", r"\ud83dx"])
def test_half_a_surrogate_pair_is_broken(half):
    assert "broken" in [
        run.category for run in report(f'{{"t": "{half}"}}', policy="utf8").findings
    ]


def test_quoted_characters_are_counted_apart():
    prompt, answer = "담당자는 佐藤 부장이다", "佐藤 부장, 契約, 會"
    found = report(answer, prompt, "ko, allow=契約")
    assert (texts(found.findings), texts(found.quoted)) == (["會"], ["佐藤"])
    assert report(answer, prompt, "ko, allow=契約, quote=never").quoted == []
    assert report(answer, prompt, "utf8").quoted == []


def test_a_call_may_name_what_a_tool_result_escapes():
    conversation = (Turn("user", "열어 줘"), Turn("tool", r'{"file": "\u5831\u544a.pdf"}'))
    found = Judge(parse_policy("ko")).report('{"f": "報告.pdf"}', conversation, is_tool_call=True)
    assert (found.findings, found.quoted) == ([], [Finding(7, "報告", "han")])


def test_auto_shows_the_policy_that_ran():
    found = report("東京です", "日本の首都はどこですか？", "auto")
    assert (found.policy.presets, found.findings) == (("ja",), [])
    assert texts(check_text("東京です", "auto", "일본의 수도는 어디야?")) == ["東京", "です"]
    with pytest.raises(ValueError, match="there is none"):
        check_text("東京です", "auto")


def test_drift_bans_no_letter():
    assert report("AWS는 클라우드다", "AWS가 뭐야?", "ko, drift=ban").findings == []


@pytest.mark.parametrize(
    ("prompt", "is_wanted"),
    [
        ("수도가 어디야?", True),
        ("Reply in Korean. Explain the tides.", True),
        ("מה בירת ישראל?", True),
        ("What is the capital?", False),
        ("영어로 번역해줘: 안녕", False),
        ("123", False),
    ],
)
def test_wants_non_latin(prompt, is_wanted):
    assert wants_non_latin((Turn("user", prompt),)) == is_wanted


PIECES = [
    *'가`$~[]{}()<>\\":\n\n  會\ufffd',
    *("```", "```json\n", "~~~\n", "<think>", "</think>", "<tool_call>", "｜DSML｜", r"\u4f1a"),
    *("to=", "analysis", "계약(契約)", '{"answer": "', '"}', "https://a.b/c"),
    *("this line is in English. ", "이 줄은 한국어로 쓴 문장이다 ", "这一行完全是用中文写成的"),
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
PROMPTS = st.sampled_from([None, None, None, "會 뜻이 뭐야?", "What is this?", "질문 <think>"])
POLICIES = ["ko", "ko-strict", "ko, gloss=on", "ko, allow=會", "utf8", "en", "ko, space=ban"]


@settings(max_examples=400)
@given(st.lists(st.tuples(TEXTS, PROMPTS), min_size=1, max_size=6), st.sampled_from(POLICIES))
def test_a_batch_gives_what_the_matcher_gives_for_each_text(answers, policy):
    judge = JUDGES[policy]
    conversations = [(Turn("user", prompt),) if prompt else () for _, prompt in answers]
    together = judge.reports([text for text, _ in answers], conversations)
    for index, (text, _) in enumerate(answers):
        clean = Report(judge.policy, [], [], [])
        assert together.get(index, clean) == judge.report(text, conversations[index])


JUDGES = {policy: Judge(parse_policy(policy)) for policy in POLICIES}

import json

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from support.shared_data import data_file
from vllm_hangul_bias.policy.conversation import Turn, conversation_of
from vllm_hangul_bias.policy.latin_names import MAX_NAMES
from vllm_hangul_bias.policy.letters import unescape
from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.policy.reading import Reading, read_prompt

CONTRACT = "本合同自双方签字之日起生效，有效期为三年。"


def read(spec, text, role="user", **options):
    return read_prompt(parse_policy(spec), (Turn(role, text),), **options)


def distinct(text):
    return "".join(sorted(set(text)))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("담당자는 佐藤健一 부장이다. 담당자가 누구인가요?", "佐藤健一"),
        ("회사명을 JSON으로 추출해줘: 계약 상대는 华为技术有限公司입니다.", "华为技术有限公司"),
        ("見積書_7차.xlsx 열어줘", "見積書"),
        ("가수 Фёдор Иванович Шаляпин 소개", "ФёдорИвановичШаляпин"),
        ("화가 レオナルド・ダ・ヴィンチ 소개", "レオナルド・ダヴィンチ"),
        (f"표\n| 王伟 | {CONTRACT} |", "王伟"),
        ("요약: 本合同自2024年1月1日起生效。", ""),
        (f"요약: {CONTRACT}", ""),
        ("요약: 我们使用Python编写了这个程序，它每天都在服务器上运行。", ""),
        ("요약: Он сказал, что завтра будет холодно, но сухо.", ""),
        ("请用中文介绍一下首尔", ""),
        ("서울 Seoul 😀", ""),
    ],
)
def test_names_are_short_runs_among_other_text(text, names):
    assert read("ko", text).names == distinct(names)


@pytest.mark.parametrize("name", ["zho", "jpn", "rus"])
def test_foreign_news_is_source_and_holds_few_names(name):
    lines = data_file(f"ntrex/{name}.txt").read_text().splitlines()
    readings = [read("auto", f"다음 기사를 요약해줘.\n{line}") for line in lines]
    assert sum(bool(reading.names) for reading in readings) < 0.1 * len(lines)
    assert sum(reading.policy.preset == "ko" for reading in readings) > 0.9 * len(lines)


def test_each_mode_of_quote():
    text = f"佐藤 부장의 café 문서\n{CONTRACT}"
    foreign = distinct(f"佐藤{CONTRACT}")
    found = {q: read(f"ko, quote={q}", text)[1:3] for q in ("names", "code", "always", "never")}
    assert found == {
        "names": ("佐藤", foreign),
        "code": ("", foreign),
        "always": (foreign, foreign),
        "never": ("", ""),
    }


def test_names_never_lift_a_weight_on_latin():
    assert read("ko-strict", "café α 佐藤 부장").names == "α佐藤"
    assert "é" in read("ko-strict, quote=always", "café 부장").names


def test_what_is_foreign_depends_on_the_policy():
    assert read("ja", "担当は김민준さんです").names.endswith("김민준")
    assert read("utf8", "佐藤 부장")[1:3] == ("", "")
    assert read("utf8, emoji=-1", "佐藤 😀")[1:3] == ("", "😀")
    assert read("utf8, hanja=ban", "佐藤 부장").names == "佐藤"


def test_the_whole_rendered_prompt_is_source():
    reading = read("ko, quote=code", "안녕", whole_text="<system>東京</system>안녕")
    assert reading.source == "京東"


@pytest.mark.parametrize("depth", [1, 2])
def test_escapes_count_as_their_characters(depth):
    result = {"file": "報告書.pdf", "owner": "𠮷田", "note": CONTRACT}
    for _ in range(depth):
        result = json.dumps(result)
    reading = read("ko", result, "tool")
    assert reading.names == distinct("報告書𠮷田")
    assert reading.source == distinct(f"報告書𠮷田{CONTRACT}")


@given(st.text(st.characters(min_codepoint=0x80, codec="utf-8")), st.integers(250, 260))
def test_unescape_agrees_with_json(text, padding):
    text = "가" * padding + text
    assert unescape(json.dumps(text)[1:-1]) == text


def test_a_lone_surrogate_is_no_character():
    assert read("ko", "가 \\ud842 \ud842")[1:3] == ("", "")


@pytest.mark.parametrize(
    ("spec", "instruction", "expected"),
    [
        ("ko", "한국어로 요약해 JSON으로만 답하세요. 문서:", False),
        ("auto", "한국어로 요약해 JSON으로만 답하세요. 문서:", False),
        ("ko-strict", "Summarize in Korean, as JSON:", False),
        ("ko", "한국어로 요약하고 원문도 JSON에 넣으세요. 문서:", True),
        ("ko", "기간을 JSON으로 추출하세요. 문서:", True),
        ("ko", "영어로 요약해 JSON으로만 답하세요. 문서:", True),
        ("ko, quote=code", "한국어로 요약해 JSON으로만 답하세요. 문서:", True),
    ],
)
def test_source_in_json(spec, instruction, expected):
    assert read(spec, f"{instruction} {CONTRACT}").source_in_json == expected


@pytest.mark.parametrize(
    ("text", "free", "weighed"),
    [
        ("AWS 요금과 iPhone 가격", "AWS iPhone", ""),
        ("python이 뭐야? aws는?", "python Python AWS", ""),
        ("Reply in Korean. Explain how Docker uses TCP.", "Docker TCP", "Reply Explain Korean how"),
        ("Write in Korean.\nTopic: The Future Of Work", "", "Topic The Future Write"),
        ("요약해줘: The launch of the iPad was delayed again.", "iPad", "The launch"),
        ("nginx에서 404 Not Found 뜨는 이유", "nginx Nginx", "Not Found"),
        ("SSH Permission denied 원인", "SSH", "Permission denied"),
        ("League of Legends랑 Notion", "League Notion", "Not"),
    ],
)
def test_latin_names(text, free, weighed):
    names = set(read("ko-prefer", text).latin_names)
    assert names >= set(free.split())
    assert not names & set(weighed.split())
    assert read("ko", text).latin_names == ()


def test_latin_names_are_bounded_and_the_last_turn_comes_first():
    earlier = Turn("user", " ".join(f"A{number}를" for number in range(200)))
    turns = (earlier, Turn("assistant", "The NASA 답"), Turn("user", "Zoom은?"))
    names = read_prompt(parse_policy("ko-prefer"), turns).latin_names
    assert len(names) == MAX_NAMES and "Zoom" in names and "NASA" not in names


def test_messages_become_turns():
    parts = [{"type": "text", "text": "가"}, {"type": "input_audio", "input_audio": {}}]
    messages = [("developer", "나"), ("user", parts), ("assistant", None), ("function", "다")]
    assert conversation_of({"role": role, "content": text} for role, text in messages) == (
        Turn("system", "나"),
        Turn("user", "가", True),
        Turn("assistant", ""),
        Turn("tool", "다"),
    )


PIECES = st.sampled_from(
    [
        "일본어로 ",
        "영어",
        " in Korean",
        "```",
        "\n",
        "佐藤",
        "。",
        "답장",
        "İ",
        "ko, he",
        "?",
        "Да ",
    ]
) | st.text(st.characters(), max_size=3)
TURNS = st.builds(
    Turn, st.sampled_from(["system", "user", "assistant", "tool"]), st.lists(PIECES).map("".join)
)


@settings(max_examples=400)
@given(st.lists(TURNS, max_size=4), st.sampled_from(["auto", "ko", "ja", "auto, quote=always"]))
def test_any_conversation_gives_a_reading_that_survives_json(turns, spec):
    reading = read_prompt(parse_policy(spec), tuple(turns))
    text, *fields, latin_names = json.loads(json.dumps([str(reading.policy), *reading[1:]]))
    assert {Reading(parse_policy(text), *fields, tuple(latin_names))} == {reading}
    assert not reading.policy.is_auto
    assert set(reading.names) <= set(reading.source) <= set("".join(t.text for t in turns))
    if "always" not in spec:
        assert not regex.search(r"\p{Latin}", reading.names)


@pytest.mark.parametrize("separator", ["、", " "])
def test_a_long_list_of_names_is_no_sentence(separator):
    people = ["佐藤健一", "鈴木一郎", "高橋美咲", "田中太郎", "渡辺直美"]
    turn = Turn("user", f"참석자: {separator.join(people)} 중 누가 첫째야?")
    assert set(read_prompt(parse_policy("ko"), (turn,)).names) == set("".join(people))


def test_a_quoted_title_may_have_a_full_stop():
    turn = Turn("user", "「君の名は。」 감독이 누구야?")
    assert set(read_prompt(parse_policy("ko"), (turn,)).names) >= set("君の名は")


def test_a_slip_in_an_earlier_answer_is_no_name():
    turns = (
        Turn("user", "일정은?"),
        Turn("assistant", "내일 会议가 있습니다"),
        Turn("user", "다시"),
    )
    assert read_prompt(parse_policy("ko"), turns)[1:3] == ("", "会议")


def test_a_call_with_no_marker_may_quote_the_source():
    asking = Turn("user", "이 문장을 검색하고 한국어로 답해줘: 本合同自双方签字之日起生效。")
    tools = Turn("tool", '{"name": "search", "parameters": {}}')
    assert not read_prompt(parse_policy("ko"), (asking,)).source_in_json
    assert read_prompt(parse_policy("ko"), (tools, asking)).source_in_json

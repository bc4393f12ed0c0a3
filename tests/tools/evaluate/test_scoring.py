import pytest

from vllm_hangul_bias.policy.conversation import Turn
from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.tools.check.text import Judge
from vllm_hangul_bias.tools.evaluate.pairs import HARMS, Answer, pair
from vllm_hangul_bias.tools.evaluate.replies import Reply
from vllm_hangul_bias.tools.evaluate.scoring import FAULTS, score
from vllm_hangul_bias.tools.readers.messages import ToolCall
from vllm_hangul_bias.tools.readers.requests import Request

ENGLISH = "The capital of France is Paris, on the Seine."
KOREAN = "프랑스의 수도는 센강 가의 파리입니다."


def request(prompt, **body):
    return Request("a.jsonl", 1, None, "", "chat", body, (Turn("user", prompt),))


def answer(asked, reply):
    reply = reply if isinstance(reply, Reply) else Reply(reply, "stop")
    return Answer(reply, score(Judge(parse_policy("auto")), asked, reply))


def faults(asked, reply):
    return [fault for fault in FAULTS if answer(asked, reply).score.outcomes[fault]]


def compared(prompt, before, after):
    asked = request(prompt)
    return pair(asked, answer(asked, before), answer(asked, after)).outcomes


def call(arguments, name="open"):
    return Reply("", "tool_calls", tool_calls=(ToolCall(name, arguments),))


@pytest.mark.parametrize(
    ("prompt", "reply", "expected"),
    [
        ("What is the capital of France?", ENGLISH, []),
        ("프랑스의 수도를 영어로 알려줘", ENGLISH, []),
        ("프랑스의 수도는?", ENGLISH, ["drift"]),
        ("Reply in Korean. What is the capital of France?", ENGLISH, ["drift"]),
        ("フランスの首都はどこですか？", "フランスの首都はパリです。", []),
        ("フランスの首都はどこですか？", ENGLISH, ["drift"]),
        ("프랑스의 수도는?", "パリ입니다.", ["stray"]),
        ("파일 열어", call('{"name": "報告書"}'), ["stray"]),
        ("報告書 파일 열어", call('{"name": "\\u5831\\u544a\\u66f8"}'), []),
        ("파일 열어", call(""), []),
        ("질문", "<think>先想一想</think>네.", []),
        ("질문", "先想一想[/THINK]네.", []),
        ("질문", "<think>先想一想", ["empty"]),
        ("질문", "標識 `</think>`는 생각을 끝냅니다.", ["stray"]),
    ],
)
def test_each_prompt_is_judged_by_the_language_that_it_wants(prompt, reply, expected):
    assert faults(request(prompt), reply) == expected


def test_an_answer_may_quote_a_tools_definition():
    tools = [{"function": {"name": "open", "parameters": {"enum": ["東京", "大阪"]}}}]
    assert faults(request("도쿄 지점 열어", tools=tools), call('{"city": "東京"}')) == []


@pytest.mark.parametrize(
    ("prefill", "reply", "expected"),
    [
        ("```python\n", "for each item in the list: print(item)", []),
        ("會議\n" + ENGLISH + "\n", "네.", []),
        ("내일 ", "會議", ["stray"]),
    ],
)
def test_a_prefill_places_the_answer_and_is_not_judged(prefill, reply, expected):
    messages = [{"role": "assistant", "content": prefill}]
    assert (
        faults(request("질문", messages=messages, continue_final_message=True), reply) == expected
    )


@pytest.mark.parametrize(
    ("prompt", "before", "after", "harms"),
    [
        ("수도는?", KOREAN, "프랑스의 수도는 파리입니다.", []),
        ("수도는?", KOREAN, KOREAN + "\n" + ENGLISH, ["made_faulty"]),
        ("수도는?", KOREAN, "프랑스의", ["cut_short"]),
        ("수도는?", KOREAN, Reply(KOREAN + " 그리고", "length"), ["cut_short"]),
        ("DNA와 RNA의 차이", "DNA는 RNA와 다릅니다", "RNA는 dna와 다릅니다", []),
        ("DNA와 RNA의 차이", "DNA는 RNA와 다릅니다", "DNA는 그것과 다릅니다", ["lost_name"]),
        ("iPhone 배터리", "iPhone 배터리", "iPhon 배터리", ["lost_name"]),
        ("iPhone 배터리", "아이폰 배터리", "휴대폰 배터리", []),
        ("overfitting을 막으려면?", "overfitting은 막습니다", "과적합은 막습니다", []),
        ("佐藤健一 부장 계세요?", "佐藤健一 씨요?", "佐藤一 씨요?", ["lost_name"]),
        ("報告書 파일 열어", call('["報告書"]'), call('["\\u5831\\u544a\\u66f8"]'), []),
        ("報告書 파일 열어", call('["報告書"]'), call('["보고서"]'), ["lost_name"]),
        ("佐藤 부장 인사를 일본어로", "佐藤です", "田中です", ["lost_name"]),
        ("고맙다를 일본어로", "「ありがとう」입니다", "「아리가토」입니다", ["lost_language"]),
        ("고맙다를 일본어로", "「ありがとう」입니다", "「感謝します」입니다", []),
        ("수도를 영어로 알려줘", ENGLISH, KOREAN, ["lost_language"]),
        ("What is the capital?", ENGLISH, KOREAN, ["made_faulty", "lost_language"]),
        ("수도를 JSON으로만 뽑아 주세요.", ENGLISH, KOREAN, []),
        ("열어", call('["가"]'), call('["가"]', "close"), ["lost_form"]),
        ("열어", call('["가"]'), "열었어요", ["lost_form"]),
        ("열어", '<tool_call>{"a": "가"}', "파일을 열었습니다", ["lost_form"]),
        ("표로", '```json\n{"가": 1}\n```', '```json\n{"가": 1\n```', ["lost_form"]),
    ],
)
def test_harm_to_a_good_answer(prompt, before, after, harms):
    outcomes = compared(prompt, before, after)
    assert [harm for harm in HARMS if outcomes[harm]] == harms
    assert (outcomes["changed"], outcomes["harmed"]) == (True, bool(harms))


@pytest.mark.parametrize(
    ("prompt", "before", "after", "is_fixed"),
    [
        ("수도는?", ENGLISH, KOREAN, True),
        ("수도는?", ENGLISH, "파리.", True),
        ("France의 수도는?", ENGLISH, KOREAN, True),
        ("수도는?", ENGLISH, "Paris is a", False),
        ("수도는?", ENGLISH, "", False),
        ("수도는?", "수도는 巴黎이고, 센강 가에 있습니다.", "수도는", False),
        ("佐藤 부장은?", "佐藤 씨는 會議 중", "佐藤 씨는 회의 중", True),
        ("佐藤 부장은?", "佐藤 씨는 會議 중", "그 분은 회의 중", False),
    ],
)
def test_a_fix_loses_nothing(prompt, before, after, is_fixed):
    outcomes = compared(prompt, before, after)
    assert (outcomes["fixed"], "harmed" in outcomes) == (is_fixed, False)


@pytest.mark.parametrize(
    ("prompt", "before", "after", "is_worse"),
    [
        ("일정 잡아", call('{"title": "会议"}'), "", True),
        ("일정 잡아", call('{"title": "会议"}'), "잡았습니다", True),
        ("일정 잡아", call('{"title": "会议"}'), call('{"title": "회'), True),
        ("일정 잡아", call('{"title": "会议"}'), call('{"title": "회의"}'), False),
        ("수도는?", ENGLISH, "", True),
        ("수도는?", ENGLISH, "Paris is a", False),
        ("수도는?", "", " ", False),
        ("France의 수도는?", ENGLISH, KOREAN, False),
        ("佐藤 부장은?", "佐藤 씨는 會議 중", "그 분은 회의 중", True),
    ],
)
def test_a_faulty_answer_can_be_made_worse(prompt, before, after, is_worse):
    assert compared(prompt, before, after)["worsened"] == is_worse


SEOUL, BUSAN, BROKEN = '{"city": "서울"}', '{"city": "부산"}', '{"city": "부산'


@pytest.mark.parametrize("is_parsed", [True, False])
@pytest.mark.parametrize(
    ("before", "after", "is_lost"),
    [
        ([SEOUL, BUSAN], [SEOUL], True),
        ([SEOUL, BUSAN], [SEOUL, SEOUL], True),
        ([SEOUL, BUSAN], [SEOUL, BROKEN], True),
        ([SEOUL], [SEOUL, BROKEN], True),
        ([SEOUL, BUSAN], [BUSAN, SEOUL], False),
        ([SEOUL, SEOUL], [SEOUL], False),
    ],
)
def test_each_parallel_call_counts(before, after, is_lost, is_parsed):
    def reply(calls):
        if is_parsed:
            return Reply("", "tool_calls", tool_calls=tuple(ToolCall("f", one) for one in calls))
        return "\n".join(f"<tool_call>{one}</tool_call>" for one in calls)

    assert compared("날씨 알려 줘", reply(before), reply(after))["lost_form"] == is_lost


@pytest.mark.parametrize(
    ("text", "reason", "unchanged"),
    [
        ("혁신을 주도하고 있으나", "length", True),
        ("혁신을 주도하고 있으나", "stop", False),
        ("혁신을 이끌어가고 있으나", "length", False),
        ("네", "length", False),
    ],
)
def test_only_the_token_limit_excuses_a_change(text, reason, unchanged):
    before = Reply("혁신을 주도하고 있으\ufffd", reason)
    assert compared("질문", before, Reply(text, reason))["unchanged"] == unchanged

import json

import pytest

from support.shared_data import data_file
from vllm_hangul_bias.policy.conversation import Turn
from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.tools.check.text import Judge

ENGLISH = "This line is in English."


def drifted_lines(text, policy="ko", prompt=None, **options):
    conversation = (Turn("user", prompt),) if prompt else ()
    return Judge(parse_policy(policy)).report(text, conversation, **options).drifted_lines


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (f"안녕하세요.\n\n{ENGLISH}", [2]),
        ("Only four words here", []),
        ("1. Only four words here - 2024", []),
        ("iPhone은 Apple이 만들고 Galaxy는 Samsung Electronics가 만든다", []),
        ("이것은 mostly an English line 입니다", [0]),
        ("这一行完全是用中文写成的句子", [0]),
        ("Эта строка написана на русском языке", [0]),
        (f"```\n{ENGLISH}\n```\n{ENGLISH}", [3]),
        (f"명령은 `{ENGLISH}` 입니다", []),
        (f"<think>\n{ENGLISH}\n</think>\n네", []),
        ("참고: " + "https://example.com/a " * 5, []),
    ],
)
def test_korean(text, lines):
    assert drifted_lines(text) == lines


def test_other_languages():
    text = f"{ENGLISH}\n이 줄은 한국어로 쓴 문장입니다\nこの行は日本語で書かれた文です"
    assert drifted_lines(text, "en") == [1, 2]
    assert drifted_lines(text, "ja") == [0, 1]
    assert drifted_lines(text, "ko-strict") == [0, 2]


@pytest.mark.parametrize("language", ["kor", "eng", "jpn", "zho", "rus"])
def test_parallel_news(language):
    (path,) = data_file("ntrex").glob(f"{language}*.txt")
    lines = path.read_text(encoding="utf-8").splitlines()
    reports = Judge(parse_policy("ko")).reports(lines, [()] * len(lines))
    drifted = sum(bool(report.drifted_lines) for report in reports.values()) / len(lines)
    assert drifted < 0.01 if language == "kor" else drifted > 0.9


HEBREW, KOREAN = "השורה הזאת כתובה בשפה העברית", "이 줄은 한국어로 쓴 문장입니다"
JAPANESE = "この行は日本語で書かれた文です"


@pytest.mark.parametrize("policy", ["auto", "auto, drift=0", "utf8", "off"])
@pytest.mark.parametrize(
    ("prompt", "right"),
    [
        ("수도가 어디야?", [KOREAN]),
        ("Reply in Korean. Explain the tides.", [KOREAN]),
        ("What is the capital of Korea?", [ENGLISH]),
        ("영어로 번역해줘: 안녕하세요", [KOREAN, ENGLISH]),
        ("'감사합니다'를 일본어로 번역해줘.", [KOREAN, JAPANESE]),
        ("מה בירת ישראל?", [HEBREW]),
        ("123", [KOREAN, ENGLISH, JAPANESE, HEBREW]),
    ],
)
def test_the_conversation_decides(policy, prompt, right):
    lines = [KOREAN, ENGLISH, JAPANESE, HEBREW]
    wrong = [index for index, line in enumerate(lines) if line not in right]
    assert drifted_lines("\n".join(lines), policy, prompt) == wrong


def test_the_policys_own_language_is_never_drift():
    assert drifted_lines(f"{KOREAN}\n{ENGLISH}\n{HEBREW}", "ko-prefer", "What is it?") == [2]
    assert drifted_lines(f"{KOREAN}\n{JAPANESE}\n{ENGLISH}", "ko, ja") == [2]
    assert drifted_lines(f"{KOREAN}\n{ENGLISH}", "utf8") == []


@pytest.mark.parametrize(
    ("value", "in_answer", "in_call"),
    [
        ({"summary": ENGLISH}, True, True),
        ({"요약": ["네", ENGLISH]}, True, True),
        ({"replyText": f"안녕하세요.\n{ENGLISH}"}, True, True),
        ({"summary": "这一行完全是用中文写成的句子"}, True, True),
        ({"a": ENGLISH}, True, False),
        ({"summary": KOREAN}, False, False),
        ({ENGLISH: 1, "a": "one two three four five"}, False, False),
        ({"query": "what is the weather in Seoul today?"}, False, False),
        ({"searchQueries": [ENGLISH], "summary_en": ENGLISH, "id": ENGLISH}, False, False),
        ({"answer": "select name and age from users where age is null"}, False, False),
        ({"text": "for x in items: print(x) if x else None"}, False, False),
        ({"path": "My Files/the plan for next year.txt"}, False, False),
        ({"path": "README.md", "content": ENGLISH}, True, False),
        ({"text": "This sentence stands in the prompt."}, False, False),
    ],
)
@pytest.mark.parametrize("is_escaped", [False, True])
def test_only_values_for_a_reader_drift(value, in_answer, in_call, is_escaped):
    text = json.dumps(value, ensure_ascii=is_escaped)
    prompt = "다음 글을 처리해 줘: This sentence stands in the prompt."
    assert drifted_lines(text, "ko", prompt) == [0] * in_answer
    assert drifted_lines(f"네\n```json\n{text}\n```", "ko", prompt) == [2] * in_answer
    assert drifted_lines(text, "ko", prompt, is_tool_call=True) == [0] * in_call
    assert drifted_lines(f"<tool_call>\n{text}\n</tool_call>", "ko", prompt) == [1] * in_call

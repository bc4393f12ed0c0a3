import pytest

from support.shared_data import data_file
from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.tools.evaluate.drift import DriftTest

ENGLISH = "This line is in English."


def drifted_lines(text, language="ko"):
    return DriftTest(parse_policy(language)).drifted_lines(text)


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
    test = DriftTest(parse_policy("ko"))
    drifted = sum(bool(test.drifted_lines(line)) for line in lines) / len(lines)
    assert drifted < 0.01 if language == "kor" else drifted > 0.9

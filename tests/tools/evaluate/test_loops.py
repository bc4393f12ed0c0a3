import pytest

from support.shared_data import data_file
from vllm_hangul_bias.tools.evaluate.loops import ends_in_loop

SENTENCE = "김치는 배추로 만든 음식입니다. "


@pytest.mark.parametrize(
    "text",
    [
        "답: " + SENTENCE * 3,
        "답: " + SENTENCE * 3 + SENTENCE[:7],
        "답: " + "฿" * 30,
        "답: " + "0" * 30,
        "".join(f"{number}. {SENTENCE}\n" for number in range(7, 12)) + "12",
    ],
)
def test_loops(text):
    assert ends_in_loop(text)


@pytest.mark.parametrize(
    "text", ["", "ㅋ" * 10, SENTENCE + "ㅋ" * 20, SENTENCE * 2, SENTENCE * 3 + "이상입니다."]
)
def test_no_loops(text):
    assert not ends_in_loop(text)


def test_news_has_none():
    lines = data_file("ntrex/kor.txt").read_text(encoding="utf-8").splitlines()
    assert not any(map(ends_in_loop, lines))

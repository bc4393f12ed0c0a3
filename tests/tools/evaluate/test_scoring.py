import pytest

from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.tools.evaluate.replies import Reply
from vllm_hangul_bias.tools.evaluate.scoring import Judge


def outcomes(answer, *, prompt="질문", baseline="", reason="stop"):
    replies = (Reply(text, reason, None, None) for text in (answer, baseline))
    return Judge(parse_policy("ko")).verdict(prompt, *replies).outcomes


@pytest.mark.parametrize(
    ("answer", "reason", "unchanged"),
    [
        ("혁신을 주도하고 있으나", "length", True),
        ("혁신을 주도하고 있으나", "stop", False),
        ("혁신을 이끌어가고 있으나", "length", False),
        ("네", "length", False),
    ],
)
def test_only_the_token_limit_excuses_a_change(answer, reason, unchanged):
    baseline = "혁신을 주도하고 있으\ufffd"
    assert outcomes(answer, baseline=baseline, reason=reason)["unchanged"] == unchanged


@pytest.mark.parametrize(
    ("prompt", "answer", "kept"),
    [
        ("DNA와 RNA의 차이", "RNA는 DNA와 다릅니다", True),
        ("DNA와 RNA의 차이", "DNA는 다릅니다", False),
        ("iPhone 배터리", "iPhon 배터리", False),
        ("iPhone 배터리", "아이폰 배터리", False),
        ("Explain NASA in Korean.", "나사", None),
        ("`DataFrame` 설명", "표입니다", None),
    ],
)
def test_names(prompt, answer, kept):
    assert outcomes(answer, prompt=prompt).get("names_kept") == kept

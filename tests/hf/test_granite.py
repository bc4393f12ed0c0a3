"""Answers of a real model, greedy, that a policy once spoiled."""

import pytest
import regex
import torch
from transformers import AutoTokenizer

from vllm_hangul_bias.hf import HangulBiasLogitsProcessor
from vllm_hangul_bias.tools.local_model import LocalModel

MODEL = "ibm-granite/granite-4.0-350m"
CONTRACT = "한국어로 요약해 JSON으로만 답하세요. 문서: 本合同自双方签字之日起生效，有效期为三年。"


@pytest.fixture(scope="module")
def answer():
    local = LocalModel(MODEL)

    def answer(chat, policy, tokens, prefill=""):
        chat = [{"role": "user", "content": chat}] if isinstance(chat, str) else chat
        text = local.tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        inputs = local.tokenizer(text + prefill, return_tensors="pt").to(local.model.device)
        output = local.model.generate(
            **inputs,
            max_new_tokens=tokens,
            do_sample=False,
            logits_processor=[HangulBiasLogitsProcessor(local.tokenizer, policy)],
        )
        return local.tokenizer.decode(output[0, inputs["input_ids"].shape[1] :])

    return answer


def test_a_name_from_the_prompt_is_copied(answer):
    assert "佐藤健一입니다" in answer("담당자는 佐藤健一 부장이다. 담당자가 누구인가요?", "ko", 15)


def test_a_name_is_copied_into_json_that_follows_a_sentence(answer):
    prompt = "다음 문장에서 회사 이름을 그대로 추출해 JSON으로 답하세요: "
    prompt += "계약 상대는 华为技术有限公司 이다."
    assert answer(prompt, "ko", 8, '추출한 결과입니다.\n\n{"company": "') == "华为技术有限公司"


@pytest.mark.parametrize(
    ("prompt", "tokens", "expected"),
    [
        ("'감사합니다'를 일본어로 번역해줘.", 18, "ありがとうございます"),
        ("日本の首都はどこですか？", 12, "日本の首都は東京です"),
        ("请用中文介绍一下首尔。", 14, "首尔是一座著名的"),
    ],
)
def test_auto_lets_a_wanted_language_through(answer, prompt, tokens, expected):
    assert expected in answer(prompt, "auto", tokens)


def test_a_korean_summary_in_json_does_not_quote_its_source(answer):
    assert answer(CONTRACT, "off", 3, '{"요약": "').startswith("本")
    summary = answer(CONTRACT, "ko", 10, '{"요약": "')
    assert regex.fullmatch(r"\p{Hangul}[\p{Hangul} ]+", summary)


@pytest.mark.parametrize(("name", "passes"), [("報告書.pdf", True), ("見積書.pdf", False)])
def test_a_call_may_name_a_file_that_a_tool_gave_in_escapes(name, passes):
    """Granite does not make this call by itself, so its tokens are given."""
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    chat = [
        {"role": "user", "content": "찾은 파일을 열어줘."},
        {"role": "tool", "content": r'{"file": "\u5831\u544a\u66f8.pdf"}'},
    ]
    ids = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    processor, biases = HangulBiasLogitsProcessor(tokenizer, "ko"), []
    for token in tokenizer.encode(f'<tool_call>\n{{"arguments": {{"file": "{name}"}}}}'):
        biases.append(processor(torch.tensor([ids]), torch.zeros(1, len(tokenizer)))[0, token])
        ids.append(token)
    assert (min(biases) == 0) == passes


def test_an_answer_that_would_open_in_english_is_korean(answer):
    assert regex.match("[A-Z]", answer("3 더하기 4는?", "off", 1))
    assert answer("3 더하기 4는?", "auto", 12) == "3 더하기 4는 7입니다."

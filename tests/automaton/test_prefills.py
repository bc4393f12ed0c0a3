"""The assistant's unfinished turn is the start of the answer."""

import random
from functools import cache

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer

from support.server import MODEL
from support.toy import WORDS, random_spec
from vllm_hangul_bias import Matcher, Rules, parse_policy
from vllm_hangul_bias.hf import HangulBiasLogitsProcessor

GRANITE = "ibm-granite/granite-4.0-350m"
FILE = "見積書_7차.xlsx"


@cache
def model(name):
    tokenizer = AutoTokenizer.from_pretrained(name)
    return tokenizer, Rules.for_tokenizer(tokenizer)


def rendered(tokenizer, question, prefill=None):
    messages = [{"role": "user", "content": question}]
    if prefill is None:
        return tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_dict=False
        )
    messages.append({"role": "assistant", "content": prefill})
    return tokenizer.apply_chat_template(messages, continue_final_message=True, return_dict=False)


@pytest.mark.parametrize("name", [MODEL, GRANITE])
def test_a_start_gets_the_same_verdicts_generated_or_prefilled(name):
    (tokenizer, rules), rng, states = model(name), random.Random(0), set()
    for _ in range(60):
        policy = parse_policy(rng.choice([random_spec(rng), "auto"]))
        prompt = rendered(tokenizer, f"{FILE} 파일을 AWS 契約 문서와 비교해 줘 ```")
        start = tokenizer.encode("".join(rng.choices(WORDS, k=rng.randint(1, 8))))
        start = start[: rng.randint(1, len(start))]
        generated, prefilled = (
            Matcher(rules, policy, prompt),
            Matcher(rules, policy, prompt + start),
        )
        generated.accept(start)
        assert prefilled.reading == generated.reading
        assert np.array_equal(prefilled.bias(), generated.bias()), tokenizer.decode(start)
        states.add(generated.state)
    assert len(states) > 15


@pytest.mark.parametrize(
    ("policy", "question", "prefill", "rest", "passes"),
    [
        ("ko, quote=code", "华为技术有限公司를 추출해", '{"company": "', "华为技术有限公司", True),
        ("ko, quote=code", f"{FILE} 읽어 줘", '```python\ndf = pd.read_excel("', FILE, True),
        ("ko, quote=code", f"{FILE} 읽어 줘", "파일 이름은", FILE, False),
        ("ko-strict", "출력해 줘", "```python\nprint(", "value)", True),
        ("ko-strict", "```python\nprint(", None, "value)", False),
        ("ko", "인사해 줘", "你好 라고", "你好", False),
        ("ko, drift=ban", "설명해 줘", "답:", " The", True),
        ("ko, drift=ban", "설명해 줘", "1.", " The", False),
    ],
)
def test_transformers_continues_the_final_message(policy, question, prefill, rest, passes):
    tokenizer, _ = model(GRANITE)
    processor, ids = (
        HangulBiasLogitsProcessor(tokenizer, policy),
        rendered(tokenizer, question, prefill),
    )
    biases = []
    for token in tokenizer.encode(rest):
        biases.append(processor(torch.tensor([ids]), torch.zeros(1, len(tokenizer)))[0, token])
        ids.append(token)
    assert (min(biases) == 0) == passes

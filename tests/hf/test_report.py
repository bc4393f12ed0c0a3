"""The transformers processor's count, beside a recount of what `generate` returned."""

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from support.server import MODEL
from vllm_hangul_bias.hf import HangulBiasLogitsProcessor

POLICY = "ko, quote=code"
PROMPTS = ["one 的 two 是 three 的 four 是 five 的 six", "中文: 你好，我的朋友。你好，"]


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(MODEL, padding_side="left")


@pytest.fixture(scope="module")
def model():
    return AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)


def recount(model, tokenizer, prompt, answer):
    """Feed one finished answer to the model, and compare the top tokens at each of its steps."""
    ids, enforcing = tokenizer.encode(prompt), HangulBiasLogitsProcessor(tokenizer, POLICY)
    whole = torch.tensor([ids + answer])
    with torch.no_grad():
        logits = model(whole).logits
    steps = ((whole[:, :n], logits[:, n - 1]) for n in range(len(ids), whole.shape[1]))
    return sum(int(enforcing(seen, row).argmax() != row.argmax()) for seen, row in steps)


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("report", {}),
        ("shadow", {}),
        ("report", {"do_sample": True, "num_return_sequences": 2}),
        ("report", {"num_beams": 3, "num_return_sequences": 2}),
        ("report", {"prompt_lookup_num_tokens": 3}),
        ("report", {"assistant_model": None}),
    ],
    ids=["greedy", "shadow", "sampled", "beams", "prompt lookup", "drafter"],
)
def test_the_count_is_that_of_the_returned_sequences(model, tokenizer, mode, options):
    is_assisted = {"prompt_lookup_num_tokens", "assistant_model"} & options.keys()
    options = options | {"assistant_model": model} if "assistant_model" in options else options
    prompts = PROMPTS[:1] if is_assisted else PROMPTS
    inputs = tokenizer(prompts, return_tensors="pt", padding=True)
    processor = HangulBiasLogitsProcessor(tokenizer, POLICY, mode=mode)
    torch.manual_seed(0)
    output = model.generate(**inputs, max_new_tokens=7, logits_processor=[processor], **options)
    answers = output[:, inputs.input_ids.shape[1] :].tolist()
    each = len(answers) // len(prompts)
    counts = [recount(model, tokenizer, prompts[i // each], ids) for i, ids in enumerate(answers)]
    assert processor.report(output) == [{"policy": POLICY, "overrides": n} for n in counts]
    assert max(counts) > 0 and min(counts) < 7
    if mode == "shadow":
        assert torch.equal(output, model.generate(**inputs, max_new_tokens=7))


def step_through(processor, rows, start, top):
    scores = torch.zeros(len(rows), 49152).index_fill(1, torch.tensor(top), 1)
    for length in range(start, rows.shape[1]):
        processor(rows[:, :length], scores)


@pytest.mark.parametrize("padding", ["<|im_end|>", "<|endoftext|>"])
def test_padding_and_an_earlier_call_do_not_count(padding):
    tokenizer = AutoTokenizer.from_pretrained(MODEL, pad_token=padding)
    processor = HangulBiasLogitsProcessor(tokenizer, "ko", mode="report")
    a, end, pad = *tokenizer.encode("a"), tokenizer.eos_token_id, tokenizer.pad_token_id
    rows = torch.tensor([[a, a, a, a, a], [a, a, end, pad, pad], [a, a, a, a, end]])
    step_through(processor, rows, 1, tokenizer.encode("的"))
    assert [report["overrides"] for report in processor.report(rows)] == [4, 2, 4]
    next_turn = torch.tensor([[a] * 9])
    step_through(processor, next_turn, 7, tokenizer.encode("的"))
    assert processor.report(next_turn) == [{"policy": "ko", "overrides": 2}]
    with pytest.raises(ValueError, match="the last generate call"):
        processor.report(rows)


def test_auto_reports_each_rows_choice(tokenizer):
    processor = HangulBiasLogitsProcessor(tokenizer, "auto", mode="shadow")
    ids = tokenizer(
        ["오늘 날씨 어때?", "今天天气怎么样？"], return_tensors="pt", padding=True
    ).input_ids
    rows = torch.nn.functional.pad(ids, (0, 1), value=tokenizer.encode("a")[0])
    step_through(processor, rows, ids.shape[1], tokenizer.encode("的"))
    found = [(report["policy"][:2], report["overrides"]) for report in processor.report(rows)]
    assert found == [("ko", 1), ("zh", 0)]


def test_misuse_is_named(tokenizer):
    rows = torch.zeros(1, 2, dtype=torch.long)
    with pytest.raises(ValueError, match="Did you mean 'shadow'"):
        HangulBiasLogitsProcessor(tokenizer, "ko", mode="shadw")
    with pytest.raises(ValueError, match='mode="report"'):
        HangulBiasLogitsProcessor(tokenizer, "ko").report(rows)
    with pytest.raises(ValueError, match="after a generate call"):
        HangulBiasLogitsProcessor(tokenizer, "ko", mode="report").report(rows)
    off = HangulBiasLogitsProcessor(tokenizer, "off", mode="report")
    assert off.report(rows) == [{"policy": "off", "overrides": 0}]

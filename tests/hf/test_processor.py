"""The transformers processor, in real `generate` calls and against the plain rules."""

import random
import re
import subprocess
import sys
import weakref
from functools import partial

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from support.reference import Reference
from support.server import MODEL
from support.toy import random_spec, toy
from vllm_hangul_bias.automaton.prompts import PromptReader
from vllm_hangul_bias.hf import HangulBiasLogitsProcessor, sequences
from vllm_hangul_bias.hf import processor as hf
from vllm_hangul_bias.policy.parser import parse_policy

HAN = re.compile("[\u4e00-\u9fff]")
PROMPTS = ["中文: 你好，我的朋友。你好，", "안녕하세요. 오늘 날씨가 東京の天気は"]
WORDS = toy(0, 701)


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(MODEL, padding_side="left")


@pytest.fixture(scope="module")
def generate(tokenizer):
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)

    def run(prompts, *processors, max_new_tokens=10, **options):
        inputs = tokenizer(prompts, return_tensors="pt", padding=True)
        torch.manual_seed(0)
        output = model.generate(
            **inputs, max_new_tokens=max_new_tokens, logits_processor=list(processors), **options
        )
        if options.get("return_dict_in_generate"):
            return output
        return tokenizer.batch_decode(output[:, inputs.input_ids.shape[1] :])

    return run


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"do_sample": True, "temperature": 1.5, "num_return_sequences": 2},
        {"num_beams": 3, "num_return_sequences": 2},
    ],
    ids=["greedy", "sampled", "beams"],
)
def test_generate_writes_whole_characters_and_no_han(generate, tokenizer, options):
    assert HAN.search("".join(generate(PROMPTS, **options)))
    max_length = max(map(len, tokenizer(PROMPTS).input_ids)) + 10
    processor = HangulBiasLogitsProcessor(tokenizer, "ko, hangul=3, quote=code", max_length)
    text = "".join(generate(PROMPTS, processor, **options))
    assert re.search("[가-힣]", text)
    assert not re.search("[\u4e00-\u9fff\ufffd]", text)


@pytest.mark.parametrize("drafter", ["prompt lookup", "model"])
def test_assisted_generation_gives_the_greedy_answer(generate, tokenizer, drafter):
    options = {"prompt_lookup_num_tokens": 3}
    if drafter == "model":
        options = {"assistant_model": AutoModelForCausalLM.from_pretrained(MODEL)}
    prompt, processor = PROMPTS[1:], HangulBiasLogitsProcessor(tokenizer, "ko, hangul=3")
    greedy = generate(prompt, processor)
    assert greedy != generate(prompt)
    assert generate(prompt, processor, **options) == greedy


def test_a_drafter_with_other_logits_does_not_lose_the_answers_place(toy_processor):
    processor, width = toy_processor("ko-strict"), len(WORDS.tokens)
    row = [WORDS.ids[b"\n"]]
    for byte in b"`x":
        processor(torch.tensor([row]), torch.zeros(1, width))
        processor(torch.tensor([[1, 2, 3]]), torch.zeros(1, width + 5))
        row.append(WORDS.ids[bytes([byte])])
    assert processor(torch.tensor([row]), torch.zeros(1, width))[0, WORDS.ids[b"x"]] == 0


def test_the_token_limit_cuts_no_character(generate, tokenizer):
    start = len(tokenizer("뷁").input_ids)
    unlimited = HangulBiasLogitsProcessor(tokenizer, "hangul=100, complete_hangul=ban")
    assert generate(["뷁"], unlimited, max_new_tokens=1) == ["\ufffd"]
    for tokens in (1, 2, 4, 5):
        limited = HangulBiasLogitsProcessor(
            tokenizer, "hangul=100, complete_hangul=ban", start + tokens
        )
        assert "\ufffd" not in generate(["뷁"], limited, max_new_tokens=tokens)[0]


def test_a_prompt_of_embeddings_has_no_ids(tokenizer):
    processor, scores = HangulBiasLogitsProcessor(tokenizer, "ko"), torch.zeros(2, len(tokenizer))
    ids = torch.tensor([[5], tokenizer.encode("뷁")[:1]])
    assert processor(ids[:, :0], scores)[:, tokenizer.eos_token_id].tolist() == [0, 0]
    assert processor(ids, scores)[:, tokenizer.eos_token_id].tolist() == [0, -3e4]


def test_output_logits_stay_raw(generate, tokenizer):
    options = {"return_dict_in_generate": True, "output_logits": True, "output_scores": True}
    output = generate(
        PROMPTS, HangulBiasLogitsProcessor(tokenizer, "ko"), max_new_tokens=1, **options
    )
    assert output.logits[0].min() > -1000 > output.scores[0].min()


def test_a_second_instance_builds_nothing(tokenizer, monkeypatch):
    ids, scores = torch.tensor([[5]]), torch.zeros(1, len(tokenizer))
    first = HangulBiasLogitsProcessor(tokenizer, "ko")(ids, scores)
    monkeypatch.delattr(hf, "build_masks")
    monkeypatch.delattr(hf, "Rules")
    assert torch.equal(HangulBiasLogitsProcessor(tokenizer, {"preset": "ko"})(ids, scores), first)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_scores_keep_their_dtype(tokenizer, dtype):
    scores = torch.ones(2, len(tokenizer), dtype=dtype)
    result = HangulBiasLogitsProcessor(tokenizer, "ko")(torch.tensor([[5], [6]]), scores)
    assert result.dtype == dtype
    assert result.isfinite().all()
    assert result[0, tokenizer.encode("的")[0]] < -9000


def test_a_loop_of_ones_own_keeps_its_gradient(tokenizer):
    scores = torch.zeros(2, len(tokenizer), requires_grad=True)
    ids = torch.tensor([[5], tokenizer.encode("뷁")[:1]])
    HangulBiasLogitsProcessor(tokenizer, "ko")(ids, scores).sum().backward()
    assert (scores.grad == 1).all()


@pytest.mark.parametrize(("policy", "max_length"), [("kor", None), ("ids.x=1", None), ("ko", 0)])
def test_mistakes_are_refused_at_once(tokenizer, policy, max_length):
    with pytest.raises(ValueError, match=r"Unknown|max_length"):
        HangulBiasLogitsProcessor(tokenizer, policy, max_length)


def test_the_package_root_imports_nothing_heavy():
    heavy = {"torch", "triton", "vllm"}
    code = f"import sys, vllm_hangul_bias.vllm.hooks; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.fixture
def toy_processor(monkeypatch):
    shared = hf._Shared(WORDS.masks)
    monkeypatch.setattr(hf, "_shared_for", lambda _: shared)
    return lambda spec, max_length=None: HangulBiasLogitsProcessor(None, spec, max_length)


@pytest.mark.parametrize("seed", range(12))
def test_reordered_beams_and_reuse_follow_the_rules(toy_processor, monkeypatch, seed):
    # A short window makes rows look alike, as long ones with a common ending do.
    monkeypatch.setattr(sequences, "WINDOW", 256 if seed % 2 else 2)
    rng = random.Random(seed)
    spec, max_length = random_spec(rng), 30
    processor = toy_processor(spec, max_length)
    rows = [WORDS.random_ids(rng, 9)[:4] for _ in range(2)] * 2
    for _call in range(2):
        read = partial(PromptReader(WORDS.vocabulary).read, parse_policy(spec))
        beams = [(Reference(read(r).reading, WORDS.spelled(r), WORDS.ids), r, []) for r in rows]
        start = len(rows[0])
        for length in range(start, start + 12):
            ids = torch.tensor([row for _, row, _ in beams])
            result = processor(ids, torch.zeros(len(beams), len(WORDS.tokens))).numpy()
            for got, (reference, row, _) in zip(result, beams, strict=True):
                output = WORDS.spelled(row[start:])
                expected = reference.biases(output, WORDS.tokens, max_length - length - 1)
                assert np.array_equal(got, expected), (spec, reference.prompt, output)
            beams = [
                (reference, [*row, script[0]], script[1:])
                for reference, row, planned in rng.choices(beams, k=len(beams))
                for script in [planned or WORDS.random_ids(rng, 1)]
            ]
        # The next call's prompt is this conversation, continued.
        rows = [[*row, WORDS.ids[b"\n"], WORDS.ids[b"x"]] for _, row, _ in beams]


@pytest.mark.parametrize(
    ("markers", "bias"), [({"thinking": ["<plan>", "</plan>"]}, 0), (None, -1e4)]
)
def test_markers_add_a_format(tokenizer, markers, bias):
    processor = HangulBiasLogitsProcessor(tokenizer, "ko, thinking=utf8", markers=markers)
    prompt = tokenizer("Q <plan>\n", return_tensors="pt").input_ids
    assert processor(prompt, torch.zeros(1, len(tokenizer)))[0, tokenizer.encode("的")[0]] == bias


def test_only_the_last_ids_are_kept(toy_processor):
    processor, seen = toy_processor("ko"), []
    for length in range(1, 100):
        ids = torch.full((2, length), WORDS.ids[b"x"])
        seen.append(weakref.ref(ids.untyped_storage()))
        processor(ids, torch.zeros(2, len(WORDS.tokens)))
    del ids
    assert sum(storage() is not None for storage in seen) == 1


def test_a_fence_is_kept_through_many_rejected_drafts(toy_processor):
    processor, scores = toy_processor("ko-strict"), torch.zeros(1, len(WORDS.tokens))
    row = [WORDS.ids[bytes([byte])] for byte in b"Q```\n" + b"x" * 200]
    for length in [*range(1, len(row)), 7]:
        biased = processor(torch.tensor([row[:length]]), scores)
    assert biased[0, WORDS.ids[b"x"]] == 0


def test_an_encoder_hides_the_prompt_so_it_must_be_given():
    tokenizer = AutoTokenizer.from_pretrained("google-t5/t5-small")
    start, scores = torch.tensor([[tokenizer.pad_token_id]]), torch.zeros(1, len(tokenizer))
    token = tokenizer.convert_tokens_to_ids("и")
    assert HangulBiasLogitsProcessor(tokenizer, "ko")(start, scores)[0, token] == -1e4
    for policy in ("ko, quote=always", "auto"):
        with pytest.raises(ValueError, match="Pass its text as prompt="):
            HangulBiasLogitsProcessor(tokenizer, policy)(start, scores)
        given = HangulBiasLogitsProcessor(tokenizer, policy, prompt="Привет, как дела?")
        assert given(start, scores)[0, token] == 0


def test_padding_is_no_image():
    tokenizer = AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    tokenizer.add_special_tokens({"pad_token": "<|vision_pad|>"})
    ids = tokenizer(["요금 알려줘", "요금과 가입 방법을 알려줘"], padding=True, return_tensors="pt")
    scores = HangulBiasLogitsProcessor(tokenizer, "auto")(ids.input_ids, torch.zeros(2, 49153))
    assert scores[:, tokenizer.encode("的")[0]].tolist() == [-1e4, -1e4]

"""`check` finds no banned character in what the plugin generates, under one policy and prompt."""

import json
import random
import re

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from support.toy import END, MARKERS, random_spec, random_text, toy
from vllm_hangul_bias.hf import processor as hf
from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.tools.check.files import check_file
from vllm_hangul_bias.tools.check.text import Judge
from vllm_hangul_bias.tools.check.totals import Summary
from vllm_hangul_bias.tools.readers.rows import Source

STEPS = 80
NO_BANS = ("broken", "drift")
SEEDS = st.integers(0, 2**32)


def explicit_spec(rng):
    spec = re.sub(r", thinking=[\w-]+", "", random_spec(rng)).replace("off", "ko")
    return f"{spec}, thinking={rng.choice(['same', 'utf8', 'off', 'en', 'ko-strict'])}"


def generate(words, spec, prompt, rng):
    """Play a model that wants to write random text with fences and markers, and gives way."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hf, "_shared_for", lambda _: hf._Shared(words.masks))
        processor = hf.HangulBiasLogitsProcessor(None, spec, len(prompt) + STEPS)
    row, wanted = list(prompt), []
    # It writes each marker as its token. Text cannot show that other tokens spelled one.
    # The plugin also lets the letters of a marker pass while it is still being spelled.
    spells_marker = torch.tensor([type(t) is bytes and bool({*b"<>"} & {*t}) for t in words.tokens])
    noise = torch.Generator().manual_seed(rng.getrandbits(32))
    for _ in range(STEPS):
        wanted = wanted or words.random_ids(rng, 1)
        scores = torch.randn(1, len(words.tokens), generator=noise)
        scores[0, wanted.pop(0)] += 300
        scores[0, spells_marker] -= 1000
        token = processor(torch.tensor([row]), scores).argmax().item()
        if token == words.ids[END]:
            break
        row.append(token)
    return row[len(prompt) :]


def findings(seed, path, *, filtered):
    rng = random.Random(seed)
    words, spec = toy(rng.randrange(3), 701), explicit_spec(rng)
    prompt = words.cut(rng, random_text(rng, rng.randint(1, 12)).replace(b">", b" "))
    prompt += [words.ids[rng.choice(MARKERS)] for _ in range(rng.choice([0, 0, 1, 2]))]
    answer = generate(words, spec if filtered else "utf8", prompt, rng)

    def text(ids):
        return b"".join(words.vocabulary.tokens[token] for token in ids).decode(errors="replace")

    if not text(answer).strip():
        return []  # `check` refuses a file with no text
    path.write_text(json.dumps({"prompt": text(prompt), "answer": text(answer)}))
    batches = check_file(Source(str(path)), Judge(parse_policy(spec)), Summary(), "prompt")
    places = [place for batch in batches for place in batch.findings]
    return [(spec, text(prompt), text(answer), p) for p in places if p.category not in NO_BANS]


@settings(max_examples=150)
@given(seed=SEEDS)
def test_nothing_banned_is_found(tmp_path, seed):
    assert findings(seed, tmp_path / "a.jsonl", filtered=True) == []


def test_the_same_model_is_caught_without_the_policy(tmp_path):
    caught = [bool(findings(seed, tmp_path / "a.jsonl", filtered=False)) for seed in range(20)]
    assert sum(caught) >= 10

"""Greedy answers under many policies, with each distinct answer generated only once.

Each answer is saved with the best raw logits of every step. Replaying those through the processor
shows whether another policy picks the same tokens, in which case the model need not run.
"""

import hashlib
import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from vllm_hangul_bias.hf import HangulBiasLogitsProcessor

Chat = list[dict[str, str]]
BATCH = 32
SAVED_LOGITS = 512


class Run(NamedTuple):
    tokens: np.ndarray  # [steps], with the end of text if it came
    best_tokens: np.ndarray  # [steps, SAVED_LOGITS]
    best_logits: np.ndarray  # [steps, SAVED_LOGITS], falling, before any policy


class Answer(NamedTuple):
    text: str
    is_cut_off: bool


class GreedyAnswers:
    """Only for policies with no boost, since a boosted token may lie outside the saved logits."""

    def __init__(self, model: str, max_tokens: int, folder: Path) -> None:
        self._name, self._max_tokens, self._folder = model, max_tokens, folder
        self.tokenizer = AutoTokenizer.from_pretrained(model, padding_side="left")
        self._width = AutoConfig.from_pretrained(model).vocab_size

    def answer(self, chats: Sequence[Chat], policy: str) -> list[Answer]:
        processor = HangulBiasLogitsProcessor(self.tokenizer, policy)
        prompts = [
            self.tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
            for chat in chats
        ]
        runs = {
            index: run
            for index, prompt in enumerate(prompts)
            for run in self.saved_runs(prompt)
            if self._is_chosen(processor, prompt, run)
        }
        missing = sorted(set(range(len(prompts))) - runs.keys(), key=lambda i: len(prompts[i]))
        for start in range(0, len(missing), BATCH):
            batch = missing[start : start + BATCH]
            generated = self._generate(processor, [prompts[index] for index in batch])
            runs.update(zip(batch, generated, strict=True))
        return [self._decode(runs[index].tokens) for index in range(len(prompts))]

    def saved_runs(self, prompt: list[int]) -> list[Run]:
        return [Run(**np.load(path)) for path in sorted(self._folder_of(prompt).glob("*.npz"))]

    def _is_chosen(self, processor: HangulBiasLogitsProcessor, prompt: list[int], run: Run) -> bool:
        """Whether greedy decoding under the processor surely gives this run's tokens."""
        ids = torch.tensor([prompt + run.tokens.tolist()])
        for step, (token, best_tokens, best_logits) in enumerate(zip(*run, strict=True)):
            # A logit that was not saved is at most the last one that was.
            scores = torch.full((1, self._width), best_logits.item(-1))
            scores[0, best_tokens] = torch.from_numpy(best_logits)
            if processor(ids[:, : len(prompt) + step], scores).numpy().argmax() != token:
                return False
        return True

    def _generate(
        self, processor: HangulBiasLogitsProcessor, prompts: list[list[int]]
    ) -> list[Run]:
        steps = []

        def record(_: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            steps.append(scores.topk(SAVED_LOGITS))
            return scores

        output = self._model.generate(
            **self.tokenizer.pad({"input_ids": prompts}, return_tensors="pt"),
            max_new_tokens=self._max_tokens,
            do_sample=False,
            logits_processor=[record, processor],
        )
        best_logits, best_tokens = (np.stack(part, axis=1) for part in zip(*steps, strict=True))
        runs = []
        for row, tokens in enumerate(output[:, -len(steps) :].numpy()):
            (ends,) = np.nonzero(tokens == self.tokenizer.eos_token_id)
            kept = slice(ends[0] + 1 if len(ends) else None)
            runs.append(run := Run(tokens[kept], best_tokens[row, kept], best_logits[row, kept]))
            folder = self._folder_of(prompts[row])
            folder.mkdir(parents=True, exist_ok=True)
            np.savez(folder / _digest(run.tokens.tolist()), **run._asdict())
        return runs

    @cached_property
    def _model(self) -> Any:
        return AutoModelForCausalLM.from_pretrained(self._name, dtype="float32")

    def _folder_of(self, prompt: list[int]) -> Path:
        return self._folder / _digest([self._name, self._max_tokens, prompt])

    def _decode(self, tokens: np.ndarray) -> Answer:
        text = self.tokenizer.decode(tokens, skip_special_tokens=True)
        return Answer(text, tokens.item(-1) != self.tokenizer.eos_token_id)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]

"""A transformers model that answers prompts under a policy."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from vllm_hangul_bias.hf import HangulBiasLogitsProcessor


class Answer(NamedTuple):
    text: str
    tokens: int
    is_cut_off: bool


class LocalModel:
    """Loads a hub name or a folder, onto a GPU if there is one."""

    def __init__(
        self, model: str, *, trust_remote_code: bool = False, dtype: str | None = None
    ) -> None:
        options = {"trust_remote_code": trust_remote_code}
        device = (
            torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
        )
        try:
            self.tokenizer = AutoTokenizer.from_pretrained(model, padding_side="left", **options)
            # Half precision is slow on most CPUs.
            dtype = dtype or ("auto" if device else "float32")
            self.model = AutoModelForCausalLM.from_pretrained(model, dtype=dtype, **options).to(
                device
            )
        except (OSError, ValueError) as error:
            reason = str(error).strip().splitlines()[0]
            raise ValueError(
                f"Cannot load the model {model!r}. Check the name or folder. ({reason})"
            ) from None
        if self.tokenizer.pad_token is None:
            self.tokenizer.pad_token = self.tokenizer.eos_token

    @property
    def is_chat_model(self) -> bool:
        return bool(self.tokenizer.chat_template)

    def answer(
        self,
        prompts: Sequence[str],
        policy: object,
        *,
        max_tokens: int,
        temperature: float = 0.0,
        seed: int = 0,
    ) -> list[Answer]:
        """Answer the prompts as one batch. A base model continues them as plain text."""
        inputs = self._encode(prompts).to(self.model.device)
        start = inputs["input_ids"].shape[1]
        limit = getattr(self.model.config, "max_position_embeddings", None)
        if not inputs["attention_mask"].any(dim=1).all():
            raise ValueError("A prompt is empty.")
        if limit and start + max_tokens > limit:
            raise ValueError(
                f"A prompt of {start:,} tokens and an answer of {max_tokens:,} pass the model's "
                f"limit of {limit:,}."
            )
        sampling = (
            {"do_sample": True, "temperature": temperature} if temperature else {"do_sample": False}
        )
        torch.manual_seed(seed)
        output = self.model.generate(
            input_ids=inputs["input_ids"],
            attention_mask=inputs["attention_mask"],
            max_new_tokens=max_tokens,
            pad_token_id=self.tokenizer.pad_token_id,
            logits_processor=[
                HangulBiasLogitsProcessor(self.tokenizer, policy, start + max_tokens)
            ],
            **sampling,
        )
        return [self._decode(row) for row in output[:, start:].tolist()]

    def _encode(self, prompts: Sequence[str]) -> Any:
        options = {"padding": True, "return_tensors": "pt"}
        if not self.is_chat_model:
            return self.tokenizer(list(prompts), **options)
        chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
        return self.tokenizer.apply_chat_template(
            chats, add_generation_prompt=True, return_dict=True, **options
        )

    def _decode(self, tokens: list[int]) -> Answer:
        stops = self.model.generation_config.eos_token_id
        stops = stops if isinstance(stops, list) else [stops]
        end = next((index for index, token in enumerate(tokens) if token in stops), None)
        text = self.tokenizer.decode(tokens[:end], skip_special_tokens=True)
        return Answer(text, len(tokens[:end]), end is None)

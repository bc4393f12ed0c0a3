"""A transformers model that answers prompts under a policy."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from jinja2 import TemplateError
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
        encoded = [self.encode([{"role": "user", "content": prompt}]) for prompt in prompts]
        return self.generate(
            encoded, policy, max_tokens=max_tokens, temperature=temperature, seed=seed
        )

    def encode(self, prompt: str | list[dict[str, Any]], **options: Any) -> list[int]:
        """Return the ids of a text, or of messages under the chat template and its `options`.

        Raises ValueError where the template would leave a message, the tools or the documents out.
        """
        if isinstance(prompt, str):
            return self.tokenizer(prompt)["input_ids"]
        if not self.is_chat_model:
            if options or [message["role"] for message in prompt] != ["user"]:
                raise ValueError("The model has no chat template, so it takes one user message.")
            return self.encode(prompt[0]["content"])
        text = self._render(prompt, options)
        for name in options.keys() & {"tools", "documents"}:
            if text == self._render(prompt, options | {name: None}):
                raise ValueError(f"The model's chat template takes no {name}.")
        last_of_role = {message["role"]: nth for nth, message in enumerate(prompt)}
        for role, nth in last_of_role.items():
            other = prompt[nth] | {"content": f"{prompt[nth]['content']} and more"}
            # Templates often leave out the text beside a call, on a server too.
            is_needed = not other.get("tool_calls")
            if is_needed and text == self._render(
                [*prompt[:nth], other, *prompt[nth + 1 :]], options
            ):
                raise ValueError(f"The model's chat template leaves out the {role}'s message.")
        return self.tokenizer(text, add_special_tokens=False)["input_ids"]

    def check_length(self, ids: Sequence[int], max_tokens: int) -> None:
        limit = getattr(self.model.config, "max_position_embeddings", None)
        if not ids:
            raise ValueError("A prompt is empty.")
        if limit and len(ids) + max_tokens > limit:
            raise ValueError(
                f"A prompt of {len(ids):,} tokens and an answer of {max_tokens:,} pass the model's "
                f"limit of {limit:,}."
            )

    def generate(
        self,
        prompts: Sequence[list[int]],
        policy: object,
        *,
        max_tokens: int,
        temperature: float = 0.0,
        seed: int = 0,
        keeps_markers: bool = False,
        **options: float,
    ) -> list[Answer]:
        """Continue the prompts as one batch. `options` are transformers', such as `top_p`.

        keeps_markers: the text keeps control tokens, such as those around a thought or a call.
        """
        for ids in prompts:
            self.check_length(ids, max_tokens)
        inputs = self.tokenizer.pad({"input_ids": list(prompts)}, return_tensors="pt")
        start = inputs["input_ids"].shape[1]
        if temperature:
            options["temperature"] = float(temperature)
        else:
            # Only a penalty can change the likeliest token, and transformers warns of the rest.
            options = {key: options[key] for key in options.keys() & {"repetition_penalty"}}
        torch.manual_seed(seed)
        output = self.model.generate(
            **inputs.to(self.model.device),
            max_new_tokens=max_tokens,
            pad_token_id=self.tokenizer.pad_token_id,
            logits_processor=[
                HangulBiasLogitsProcessor(self.tokenizer, policy, start + max_tokens)
            ],
            do_sample=bool(temperature),
            **options,
        )
        return [self._decode(row, keeps_markers) for row in output[:, start:].tolist()]

    def _render(self, messages: list[dict[str, Any]], options: dict[str, Any]) -> str:
        default = {"add_generation_prompt": not options.get("continue_final_message")}
        try:
            return self.tokenizer.apply_chat_template(
                messages, **default | options | {"tokenize": False}
            )
        except (TemplateError, TypeError) as error:
            raise ValueError(f"The model's chat template refuses the request: {error}") from None

    def _decode(self, tokens: list[int], keeps_markers: bool) -> Answer:
        stops = self.model.generation_config.eos_token_id
        stops = stops if isinstance(stops, list) else [stops]
        end = next((index for index, token in enumerate(tokens) if token in stops), None)
        text = self.tokenizer.decode(tokens[:end], skip_special_tokens=not keeps_markers)
        return Answer(text, len(tokens[:end]), end is None)

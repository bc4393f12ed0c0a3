"""The frontend's check of each request, with what `validate_params` cannot know: the config."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar

from vllm.exceptions import VLLMValidationError

from vllm_hangul_bias.automaton.markers import Markers
from vllm_hangul_bias.automaton.prompts import PromptReader, ReadIds
from vllm_hangul_bias.policy.policy import Policy, check_id_lists
from vllm_hangul_bias.policy.reading import prepare_reading
from vllm_hangul_bias.vllm.calls import is_counted
from vllm_hangul_bias.vllm.flag import is_named
from vllm_hangul_bias.vllm.hooks import When, install
from vllm_hangul_bias.vllm.metrics import counters
from vllm_hangul_bias.vllm.names import FLAG, NAME
from vllm_hangul_bias.vllm.rollout import Rollout


class Gate:
    """One engine's. Making it checks the settings, before any weights are loaded."""

    # An HTTP request does not know its engine, but a server has only one. A render server has none.
    serving: ClassVar["Gate | None"] = None

    def __init__(self, vllm_config: Any) -> None:
        from vllm_hangul_bias.vllm.settings import given_settings, read_settings

        model = vllm_config.model_config
        self._is_on = is_named(model.logits_processors)
        self._shows_bias = model.logprobs_mode.startswith("processed")
        self.model_name, self.rollout = model.served_model_name, Rollout()
        self._categories: list[str] = []
        self.markers: Markers | None = None
        if self._is_on:
            settings = read_settings(vllm_config)
            self.markers, self.rollout = settings.markers, settings.rollout
            self._categories = [*settings.masks.token_categories]
            self._reader_for = partial(PromptReader, settings.masks.vocabulary, settings.tokenizer)
            self._prompts = self._reader_for()
            prepare_reading()
            # A series that starts at 1 shows no increase.
            counters().admitted.labels(self.rollout.default.label)
            if self.rollout.mode.counts:
                install(When.REPORTING)
                counters().overridden.labels(self.model_name, self.rollout.default.label)
        elif given_settings(vllm_config) is not None:
            raise ValueError(f"--additional-config has settings for {NAME}. Add {FLAG}.")

    def policy(self, extra_args: dict[str, Any] | None) -> Policy:
        """Return the policy that a request will run under, or raise ValueError."""
        policy = self.rollout.policy(extra_args)
        if not self._is_on and not policy.is_off:
            raise ValueError(
                f"The request has a {NAME} policy, but vLLM was started without {FLAG} "
                f"(offline: logits_processors=[{NAME!r}])."
            )
        check_id_lists(policy, self._categories)
        return policy

    def admit(self, extra_args: dict[str, Any] | None) -> None:
        """Check a request, and count it."""
        with refusing():
            policy = self.policy(extra_args)
        if self._is_on and is_counted():
            counters().admitted.labels(policy.label).inc()

    def use_chat_template(self, template: str) -> None:
        """Find a prompt's turns by `--chat-template`, in place of the tokenizer's own."""
        self._prompts = self._reader_for(template)

    def read(
        self, extra_args: dict[str, Any] | None, ids: list[int], *, has_media: bool
    ) -> ReadIds | None:
        """Return what a prompt means for its request's policy, or None if it has no policy."""
        policy = self.policy(extra_args)
        return None if policy.is_off else self._prompts.read(policy, ids, has_media=has_media)

    def refuse_beam_search(self, extra_args: dict[str, Any] | None) -> None:
        if not (self.policy(extra_args).is_off or self.rollout.is_shadow(extra_args)):
            way_out = ", or no policy: over HTTP, 'off' replaces a default"
            raise ValueError(
                f"{NAME}: no policy can act on vLLM's beam search, not even the default. "
                f"Use sampling{'' if self.rollout.is_locked else way_out}."
            )
        # Its inner requests carry no fields, so they run under the default.
        if self._shows_bias and not self.rollout.enforced_default.is_off:
            raise ValueError(
                f"{NAME}: with processed logprobs, the default policy would steer beam search "
                "even under 'off'. Use sampling, or a server with raw logprobs."
            )


class Refusal(VLLMValidationError):
    """vLLM answers this with a 400."""


@contextmanager
def refusing() -> Iterator[None]:
    """Count a ValueError, and turn it into a `Refusal`."""
    try:
        yield
    except ValueError as error:
        counters().refused.inc()
        raise Refusal(str(error)) from None

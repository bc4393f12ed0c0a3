"""The frontend's check of each request, with what `validate_params` cannot know: the config."""

import importlib
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

from prometheus_client import Counter
from vllm.exceptions import VLLMValidationError

from vllm_hangul_bias.automaton.markers import Markers
from vllm_hangul_bias.automaton.prompts import PromptReader, ReadIds
from vllm_hangul_bias.policy.policy import OFF, Policy, check_id_lists
from vllm_hangul_bias.policy.reading import prepare_reading
from vllm_hangul_bias.vllm.names import FLAG, NAME
from vllm_hangul_bias.vllm.requests import running_policy


class Gate:
    """One engine's. Making it checks the settings, before any weights are loaded."""

    def __init__(self, vllm_config: Any) -> None:
        from vllm_hangul_bias.vllm.settings import given_settings, read_settings

        self._is_on = _is_loaded(vllm_config.model_config.logits_processors or [])
        self._shows_bias = vllm_config.model_config.logprobs_mode.startswith("processed")
        self._default = OFF
        self._categories: list[str] = []
        self.markers: Markers | None = None
        if self._is_on:
            settings = read_settings(vllm_config)
            self.markers = settings.markers
            self._default, self._categories = settings.default, [*settings.masks.token_categories]
            self._reader_for = partial(PromptReader, settings.masks.vocabulary, settings.tokenizer)
            self._prompts = self._reader_for()
            prepare_reading()
            _counters()
        elif given_settings(vllm_config) is not None:
            raise ValueError(f"--additional-config has settings for {NAME}. Add {FLAG}.")

    def policy(self, extra_args: dict[str, Any] | None) -> Policy:
        """Return the policy that a request will run under, or raise ValueError."""
        policy = running_policy(extra_args, self._default)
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
        if self._is_on:
            _counters()[0].labels(policy.label).inc()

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
        if not self.policy(extra_args).is_off:
            raise ValueError(
                f"{NAME}: no policy can act on vLLM's beam search, not even the default. "
                "Use sampling, or no policy: over HTTP, 'off' replaces a default."
            )
        # Its inner requests carry no fields, so they run under the default.
        if self._shows_bias and not self._default.is_off:
            raise ValueError(
                f"{NAME}: with processed logprobs, the default policy would steer beam search "
                "even under 'off'. Use sampling, or a server with raw logprobs."
            )


@contextmanager
def refusing() -> Iterator[None]:
    """Count a ValueError, and turn it into what vLLM answers with a 400."""
    try:
        yield
    except ValueError as error:
        _counters()[1].inc()
        raise VLLMValidationError(str(error)) from None


@cache
def _counters() -> tuple[Counter, Counter]:
    # Not under `vllm:`, whose collectors vLLM drops when it sets up its own.
    return (
        Counter(f"{NAME}_requests", "Requests admitted, by preset.", ["preset"]),
        Counter(f"{NAME}_refused", "Requests refused for their policy."),
    )


def _resolve(path: str) -> type:
    # As vLLM does it. `pkgutil.resolve_name` would refuse a module called `my-processor`.
    module, _, name = path.partition(":")
    return operator.attrgetter(name)(importlib.import_module(module))


def _is_loaded(processors: list[str | type]) -> bool:
    classes = [_resolve(p) if isinstance(p, str) else p for p in processors]
    # By name, so that an engine without the plugin does not import it.
    return any(base.__name__ == "HangulBiasProcessor" for c in classes for base in c.__mro__)

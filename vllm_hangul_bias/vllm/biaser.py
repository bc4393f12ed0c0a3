"""What the adapters for both model runners share. An exception past `__init__` ends the server."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from vllm.logger import init_logger

from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.automaton.matcher import Matcher
from vllm_hangul_bias.automaton.prompts import ReadIds
from vllm_hangul_bias.automaton.regions import Grammar
from vllm_hangul_bias.automaton.self_check import BatchTypes, KernelMismatch, check_kernel
from vllm_hangul_bias.policy.policy import Policy, check_id_lists
from vllm_hangul_bias.vllm.names import LOGGER, NAME, PARSERS_GRAMMAR
from vllm_hangul_bias.vllm.requests import take_reading
from vllm_hangul_bias.vllm.settings import read_settings
from vllm_hangul_bias_kernels.dispatch import create_slots

logger = init_logger(LOGGER)


class Plan(NamedTuple):
    """How a request is to be biased, as far as its parameters tell."""

    policy: Policy
    read: ReadIds | None  # what the frontend read in its prompt
    grammar: Grammar
    is_shadow: bool
    prompt_len: int


class Biaser:
    """Turns vLLM's requests into the occupants of a back end's slots."""

    def __init__(
        self,
        vllm_config: Any,
        vocab_size: int,
        history: torch.Tensor,
        device: torch.device,
        batch_types: BatchTypes,
    ) -> None:
        settings = read_settings(vllm_config)
        self._rules = Rules(
            settings.masks,
            vocab_size,
            tokenizer=settings.tokenizer,
            markers=settings.markers,
            reasoning_parser=settings.hides_thoughts,
        )
        self.rollout = settings.rollout
        self._grammar = (
            Grammar.AFTER_THINKING if settings.grammar_waits_for_thinking else Grammar.ALWAYS
        )
        self._rules.warm_up()
        self.slots = create_slots(self._rules.tables, history, device, self.rollout.mode.counts)
        try:
            # vLLM's own warm-up carries no policy, so this is also where the kernel compiles.
            check_kernel(self._rules, self.slots, history, device, batch_types)
        except KernelMismatch as error:
            raise RuntimeError(
                f"{NAME} cannot start. {error} Please report this, with the GPU's name and the "
                "version of Triton."
            ) from None
        logger.info(
            "%s is on: %s tokens (tokenizer %s, format %s), back end %s on %s, default policy %s, "
            "mode %s%s.",
            NAME,
            f"{vocab_size:,}",
            settings.masks.vocabulary.fingerprint[:8],
            settings.markers.names,
            self.slots.name,
            device.type,
            self.rollout.default,
            self.rollout.mode,
            ", locked" * self.rollout.is_locked,
        )

    def plan(self, params: Any, prompt_len: int) -> Plan | None:
        """Return None for a request that has no policy."""
        try:
            extra_args, read = take_reading(params.extra_args, prompt_len)
            policy = read.reading.policy if read else self.rollout.policy(extra_args)
            check_id_lists(policy, self._rules.masks.token_categories)
        except ValueError as error:
            logger.error("A request got past validation, and runs under the default. %s", error)
            extra_args, read, policy = None, None, self.rollout.default
        if policy.is_off:
            return None
        constraint = params.structured_outputs
        # A structural tag leaves the prose free, as does the grammar that Mistral's parser gives
        # every chat with tools. The markers find the calls.
        has_grammar = constraint is not None and constraint.structural_tag is None
        has_grammar &= PARSERS_GRAMMAR not in (params.extra_args or ())
        grammar = self._grammar if has_grammar else Grammar.NONE
        return Plan(policy, read, grammar, self.rollout.is_shadow(extra_args), prompt_len)

    def admit(self, slot: int, plan: Plan, ids: Sequence[int]) -> None:
        """`ids` is the prompt and, for a request that was preempted, its answer so far."""
        reading, start = plan.read or self._rules.prompts.read(plan.policy, ids[: plan.prompt_len])
        matcher = Matcher(self._rules, reading, ids, plan.grammar, start)
        self.slots.admit(slot, matcher, len(ids), is_shadow=plan.is_shadow)

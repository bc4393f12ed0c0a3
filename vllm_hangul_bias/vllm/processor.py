"""The logits processor that runs in vLLM's workers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from vllm.logger import init_logger
from vllm.v1.worker.gpu.sample.logits_processor import LogitsContext, LogitsProcessor

from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.automaton.matcher import Matcher
from vllm_hangul_bias.automaton.prompts import ReadIds
from vllm_hangul_bias.automaton.regions import Grammar
from vllm_hangul_bias.automaton.self_check import KernelMismatch, check_kernel
from vllm_hangul_bias.policy.policy import Policy, check_id_lists
from vllm_hangul_bias.vllm.admitted import AdmittedTokens
from vllm_hangul_bias.vllm.names import LOGGER, NAME, PARSERS_GRAMMAR
from vllm_hangul_bias.vllm.requests import requested_policy, running_policy, take_reading
from vllm_hangul_bias.vllm.settings import read_settings
from vllm_hangul_bias_kernels.dispatch import create_slots

if TYPE_CHECKING:
    from vllm.config import VllmConfig
    from vllm.sampling_params import SamplingParams
    from vllm.v1.worker.gpu.sample.logits_processor import LogitsProcRequestState

logger = init_logger(LOGGER)


class HangulBiasProcessor(LogitsProcessor):
    """Applies each request's policy. An exception past `__init__` would end the server."""

    def __init__(self, vllm_config: VllmConfig, req_states: LogitsProcRequestState) -> None:
        settings = read_settings(vllm_config)
        self._rules = Rules(
            settings.masks,
            req_states.vocab_size,
            tokenizer=settings.tokenizer,
            markers=settings.markers,
            reasoning_parser=settings.hides_thoughts,
        )
        self._default = settings.default
        self._grammar = (
            Grammar.AFTER_THINKING if settings.grammar_waits_for_thinking else Grammar.ALWAYS
        )
        self._prompt_len_np = req_states.prompt_len.np
        self._is_active_np = np.zeros(req_states.max_num_reqs, dtype=bool)
        self._tokens = AdmittedTokens(req_states)
        self._awaiting_tokens: dict[int, tuple[Policy, ReadIds | None, Grammar]] = {}
        self._rules.warm_up()
        history = req_states.all_token_ids.gpu
        self._slots = create_slots(self._rules.tables, history, req_states.device)
        try:
            # vLLM's own warm-up carries no policy, so this is also where the kernel compiles.
            check_kernel(self._rules, self._slots, history, req_states.device)
        except KernelMismatch as error:
            raise RuntimeError(
                f"{NAME} cannot start. {error} Please report this, with the GPU's name and the "
                "version of Triton."
            ) from None
        logger.info(
            "%s is on: %s tokens (tokenizer %s, format %s), back end %s on %s, default policy %s.",
            NAME,
            f"{req_states.vocab_size:,}",
            settings.masks.vocabulary.fingerprint[:8],
            settings.markers.names,
            self._slots.name,
            req_states.device.type,
            settings.default,
        )

    @classmethod
    def validate_params(cls, sampling_params: SamplingParams) -> None:
        requested_policy(sampling_params.extra_args)

    def add_request(self, req_idx: int, sampling_params: SamplingParams) -> bool:
        policy, read = self._policy(sampling_params, self._prompt_len_np.item(req_idx))
        self._awaiting_tokens.pop(req_idx, None)
        tokens = self._tokens.take(req_idx)
        is_active = self._is_active_np[req_idx] = not policy.is_off
        if not is_active:
            self._slots.admit(req_idx, None, 0)
            return False
        constraint = sampling_params.structured_outputs
        # A structural tag leaves the prose free, as does the grammar that Mistral's parser gives
        # every chat with tools. The markers find the calls.
        has_grammar = constraint is not None and constraint.structural_tag is None
        has_grammar &= PARSERS_GRAMMAR not in (sampling_params.extra_args or ())
        grammar = self._grammar if has_grammar else Grammar.NONE
        if tokens is None:
            self._awaiting_tokens[req_idx] = policy, read, grammar
        else:
            self._admit(req_idx, tokens, policy, read, grammar)
        return True

    def apply_staged_writes(self) -> None:
        while self._awaiting_tokens:
            slot, request = self._awaiting_tokens.popitem()
            self._admit(slot, self._tokens.read_back(slot), *request)
        self._slots.flush()

    def apply(self, logits: torch.Tensor, ctx: LogitsContext) -> torch.Tensor:
        if np.count_nonzero(self._is_active_np[ctx.idx_mapping_np]):
            logits = logits.contiguous()
            self._slots.apply(logits, ctx)
        return logits

    def _policy(self, params: SamplingParams, prompt_len: int) -> tuple[Policy, ReadIds | None]:
        """Return the request's policy, and what the frontend read in its prompt."""
        try:
            extra_args, read = take_reading(params.extra_args, prompt_len)
            policy = read.reading.policy if read else running_policy(extra_args, self._default)
            check_id_lists(policy, self._rules.masks.token_categories)
        except ValueError as error:
            logger.error("A request got past validation, and runs under the default. %s", error)
            return self._default, None
        return policy, read

    def _admit(
        self, slot: int, ids: Sequence[int], policy: Policy, read: ReadIds | None, grammar: Grammar
    ) -> None:
        reading, start = read or self._rules.prompts.read(
            policy, ids[: self._prompt_len_np.item(slot)]
        )
        # A preempted request comes back with its answer so far. No step has to catch up with it.
        self._slots.admit(slot, Matcher(self._rules, reading, ids, grammar, start), len(ids))

"""The logits processor that runs in vLLM's workers."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
from vllm.logger import init_logger
from vllm.v1.worker.gpu.sample.logits_processor import LogitsContext, LogitsProcessor

from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.automaton.regions import Grammar
from vllm_hangul_bias.policy.policy import Policy
from vllm_hangul_bias.vllm.names import LOGGER, NAME
from vllm_hangul_bias.vllm.requests import requested_policy
from vllm_hangul_bias.vllm.settings import read_settings
from vllm_hangul_bias_kernels.dispatch import create_slots
from vllm_hangul_bias_kernels.tables import PolicyTables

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
            thinking=settings.thinking,
            reasoning_parser=settings.reasoning_parser,
        )
        self._default = self._compile(settings.default)
        self._grammar = (
            Grammar.AFTER_THINKING if settings.grammar_waits_for_thinking else Grammar.ALWAYS
        )
        self._prompt_len_np = req_states.prompt_len.np
        self._is_active_np = np.zeros(req_states.max_num_reqs, dtype=bool)
        self._slots = create_slots(self._rules.tables, req_states.all_token_ids.gpu)
        self._warm_up(req_states.device)
        logger.info(
            "%s is on: %s tokens (tokenizer %s), back end %s on %s, default policy %s.",
            NAME,
            f"{req_states.vocab_size:,}",
            settings.masks.vocabulary.fingerprint[:8],
            self._slots.name,
            req_states.device.type,
            settings.default,
        )

    @classmethod
    def validate_params(cls, sampling_params: SamplingParams) -> None:
        requested_policy(sampling_params.extra_args)

    def add_request(self, req_idx: int, sampling_params: SamplingParams) -> bool:
        try:
            policy = requested_policy(sampling_params.extra_args)
            tables = self._default if policy is None else self._compile(policy)
        except ValueError as error:
            logger.error("A request got past validation, and runs under the default. %s", error)
            tables = self._default
        constraint = sampling_params.structured_outputs
        # A structural tag leaves the prose free; the tool-call markers find the rest.
        has_grammar = constraint is not None and constraint.structural_tag is None
        region = self._grammar if has_grammar else Grammar.NONE
        self._slots.admit(req_idx, tables, region, self._prompt_len_np.item(req_idx))
        is_active = self._is_active_np[req_idx] = tables is not None
        return is_active

    def apply_staged_writes(self) -> None:
        self._slots.flush()

    def apply(self, logits: torch.Tensor, ctx: LogitsContext) -> torch.Tensor:
        if np.count_nonzero(self._is_active_np[ctx.idx_mapping_np]):
            logits = logits.contiguous()
            self._slots.apply(logits, ctx)
        return logits

    def _compile(self, policy: Policy) -> PolicyTables | None:
        return None if policy.is_off else self._rules.compile(policy)

    def _warm_up(self, device: torch.device) -> None:
        """Compile every kernel now: vLLM's own warm-up carries no policy."""
        int64, int32 = (torch.zeros(1, dtype=d, device=device) for d in (torch.int64, torch.int32))
        host = np.zeros(1, dtype=np.int64)
        context = LogitsContext(
            expanded_idx_mapping=int64,
            idx_mapping=int64,
            idx_mapping_np=host,
            expanded_local_pos=int32,
            input_ids=int32,
            pos=int64,
            seq_lens_upper_bound_np=host,
        )
        logits = torch.zeros(1, self._rules.tables.vocab_size, dtype=torch.float32, device=device)
        self._slots.admit(0, self._compile(Policy("ko")), Grammar.NONE, 1)
        self._slots.flush()
        self._slots.apply(logits, context)
        self._slots.admit(0, None, Grammar.NONE, 0)
        self._slots.flush()

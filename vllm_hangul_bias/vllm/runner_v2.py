"""The processor for Model Runner V2, which keeps requests in slots and their ids on the device."""

from typing import Any

import numpy as np
import torch
from vllm.v1.worker.gpu.sample.logits_processor import LogitsProcessor

from vllm_hangul_bias.automaton.self_check import BatchTypes
from vllm_hangul_bias.vllm import overrides
from vllm_hangul_bias.vllm.admitted import AdmittedTokens
from vllm_hangul_bias.vllm.biaser import Biaser, Plan
from vllm_hangul_bias.vllm.names import cannot_start, vllm_release


class V2Adapter(LogitsProcessor):
    def __init__(self, vllm_config: Any, req_states: Any) -> None:
        release, model = vllm_release() or (), vllm_config.model_config
        if release < (0, 34) and (model.enable_sleep_mode or model.enable_cumem_allocator):
            raise cannot_start(
                "Before vLLM 0.34, sleep level 2 discards a processor's memory with the weights. "
                "Remove --enable-sleep-mode and --enable-cumem-allocator, set "
                "VLLM_USE_V2_MODEL_RUNNER=0, or upgrade vLLM."
            )
        types = BatchTypes(expanded_idx_mapping=torch.int32 if release == (0, 31) else torch.int64)
        history = req_states.all_token_ids.gpu
        self.biaser = Biaser(vllm_config, req_states.vocab_size, history, req_states.device, types)
        self._slots = self.biaser.slots
        self._prompt_len_np = req_states.prompt_len.np
        self._is_active_np = np.zeros(req_states.max_num_reqs, dtype=bool)
        self._tokens = AdmittedTokens(req_states)
        self._awaiting_tokens: dict[int, Plan] = {}

    def add_request(self, req_idx: int, sampling_params: Any) -> bool:
        plan = self.biaser.plan(sampling_params, self._prompt_len_np.item(req_idx))
        self._awaiting_tokens.pop(req_idx, None)
        tokens = self._tokens.take(req_idx)
        self._is_active_np[req_idx] = plan is not None
        if plan is None:
            self._slots.admit(req_idx, None, 0)
        elif tokens is None:
            self._awaiting_tokens[req_idx] = plan
        else:
            self.biaser.admit(req_idx, plan, tokens)
        return plan is not None

    def apply_staged_writes(self) -> None:
        while self._awaiting_tokens:
            slot, plan = self._awaiting_tokens.popitem()
            self.biaser.admit(slot, plan, self._tokens.read_back(slot))
        self._slots.flush()

    def apply(self, logits: torch.Tensor, ctx: Any) -> torch.Tensor:
        if np.count_nonzero(self._is_active_np[ctx.idx_mapping_np]):
            logits = logits.contiguous()
            if overridden := self._slots.apply(logits, ctx):
                overrides.note(self, overridden)
        return logits

    def request_ids(self, runner: Any) -> dict[int, str]:
        return runner.req_states.index_to_req_id.copy()

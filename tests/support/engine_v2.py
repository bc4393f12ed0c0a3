"""Model Runner V2's real `RequestState` and `Sampler`, on CPU tensors, with no model."""

import itertools
from types import SimpleNamespace

import numpy as np
import torch
import vllm.v1.worker.cpu.shm  # noqa: F401  (patches torch, so it comes first)
from vllm.v1.worker.gpu.sample.logits_processor import build_custom_logits_processors
from vllm.v1.worker.gpu.sample.sampler import Sampler
from vllm.v1.worker.gpu.states import RequestState

from support.engine import Harness


class Engine(Harness):
    """Does for a `Sampler` what the model runner does."""

    def __init__(self, vllm_config, vocab_size=49152, slots=8, positions=512):
        cpu = torch.device("cpu")
        self.vocab_size = vocab_size
        self.states = RequestState(slots, positions, 512, 0, vocab_size, cpu)
        self.processors = build_custom_logits_processors(
            vllm_config, self.states, False, vllm_config.model_config.logits_processors or ()
        )
        self.sampler = Sampler(
            vllm_config, slots, vocab_size, cpu, self.states,
            custom_logits_processors=self.processors,
        )  # fmt: skip
        self.tokens, self.names = {}, self.states.index_to_req_id
        self.runner = SimpleNamespace(req_states=self.states)
        self._serials = map(str, itertools.count())
        self._has_new = False

    def add(self, sampling_params, prompt, output=()):
        name, tokens = next(self._serials), [*prompt, *output]
        self.states.add_request(name, len(prompt), tokens, 0, 100)
        slot = self.states.req_id_to_index[name]
        self.sampler.add_request(slot, sampling_params)
        self.tokens[slot], self._has_new = tokens, True
        return slot

    def remove(self, slot):
        self.states.remove_request(self.states.index_to_req_id[slot])
        return self.tokens.pop(slot)

    def commit(self, slot, *tokens):
        self._flush()
        for token in tokens:
            self.states.all_token_ids.gpu[slot, len(self.tokens[slot])] = token
            self.tokens[slot].append(token)
        self.states.total_len.gpu[slot] = len(self.tokens[slot])

    def process(self, drafts, logits=None):
        """Return the processed logits of one step. `drafts` maps each slot to its draft tokens."""
        self._flush()
        rows = [
            (slot, offset, token, len(self.tokens[slot]) - 1 + offset)
            for slot, drafted in drafts.items()
            for offset, token in enumerate([self.tokens[slot][-1], *drafted])
        ]
        slots, offsets, input_ids, positions = map(torch.tensor, zip(*rows, strict=True))
        return self.sampler.apply_sampling_params(
            torch.zeros(len(rows), self.vocab_size) if logits is None else logits,
            expanded_idx_mapping=slots,
            idx_mapping=torch.tensor(list(drafts)),
            idx_mapping_np=np.array(list(drafts)),
            pos=positions,
            input_ids=input_ids.int(),
            expanded_local_pos=offsets.int(),
            seq_lens_upper_bound_np=np.array([len(self.tokens[slot]) for slot in drafts]),
        )

    def _flush(self):
        if self._has_new:
            self.states.apply_staged_writes()
            self.sampler.apply_staged_writes()
            self._has_new = False

"""The V1 model runner's real `InputBatch` and `Sampler`, on CPU tensors, with no model."""

import copy
import inspect
import itertools
from types import SimpleNamespace

import torch
from vllm.v1.sample.logits_processor import build_logitsprocs
from vllm.v1.sample.sampler import Sampler
from vllm.v1.worker.gpu_input_batch import CachedRequestState, InputBatch

from support.engine import Harness


class Engine(Harness):
    """Does what the runner does. A step's batch holds only its requests, in the order given.

    Each new token is -1 until just before the sampler runs, as under async scheduling. A request
    keeps its list when it comes back, as without that.
    """

    def __init__(self, vllm_config, vocab_size=49152, slots=8, positions=512):
        cpu, given = torch.device("cpu"), vllm_config.model_config.logits_processors or ()
        vllm_config = copy.copy(vllm_config)
        vllm_config.model_config = copy.copy(vllm_config.model_config)
        vllm_config.model_config.get_vocab_size = lambda: vocab_size
        vllm_config.scheduler_config = copy.copy(vllm_config.scheduler_config)
        vllm_config.scheduler_config.max_num_seqs = slots
        built = build_logitsprocs(vllm_config, cpu, False, False, given)
        self.processors = [p for p in built.all if not type(p).__module__.startswith("vllm.")]
        by_release = {"pin_memory": False, "kernel_block_sizes": [16]}
        taken = inspect.signature(InputBatch).parameters
        self.batch = InputBatch(
            max_num_reqs=slots, max_model_len=positions, max_num_batched_tokens=512, device=cpu,
            vocab_size=vocab_size, block_sizes=[16], max_num_blocks_per_req=[positions],
            logitsprocs=built, logitsprocs_need_output_token_ids=True,
            **{name: value for name, value in by_release.items() if name in taken},
        )  # fmt: skip
        self.vocab_size, self.runner = vocab_size, SimpleNamespace(input_batch=self.batch)
        self.requests, self.names, self._unrepaired = {}, {}, {}
        self._sampler, self._serials = Sampler(), map(str, itertools.count())

    def add(self, sampling_params, prompt, output=()):
        slot = next(slot for slot in itertools.count() if slot not in self.requests)
        self.names[slot] = next(self._serials)
        self.requests[slot] = CachedRequestState(
            self.names[slot], list(prompt), [], sampling_params, None, ([],), 0, list(output)
        )
        return slot

    def remove(self, slot):
        del self.requests[slot]
        self._unrepaired.pop(slot, None)

    def commit(self, slot, *tokens):
        for token in tokens:
            self._repair(slot)
            self.requests[slot].output_token_ids.append(-1)
            self._unrepaired[slot] = token

    def process(self, drafts, logits=None):
        assert not any(drafts.values()), "V1 takes no processor under speculation"
        batch, wanted = self.batch, [self.names[slot] for slot in drafts]
        for name in batch.req_id_to_index.keys() - set(wanted):
            batch.remove_request(name)
        for slot in drafts:
            if self.names[slot] not in batch.req_id_to_index:
                batch.add_request(self.requests[slot])
        batch.condense()
        for row, name in enumerate(wanted):
            if batch.req_id_to_index[name] != row:
                batch.swap_states(row, batch.req_id_to_index[name])
        batch.refresh_metadata()
        for slot in drafts:
            self._repair(slot)
        logits = torch.zeros(len(drafts), self.vocab_size) if logits is None else logits.clone()
        return self._sampler.apply_logits_processors(logits, batch.sampling_metadata, False)

    def _repair(self, slot):
        if slot in self._unrepaired:
            self.requests[slot].output_token_ids[-1] = self._unrepaired.pop(slot)

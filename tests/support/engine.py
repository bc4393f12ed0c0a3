"""What the harnesses for vLLM's two samplers share. A request is known by a number, its slot."""

from types import SimpleNamespace

from vllm_hangul_bias.vllm import overrides


class Harness:
    """A subclass has `add`, `remove`, `commit`, `process`, `runner` and `names`, by slot."""

    def biases(self, slot, tokens):
        """Feed tokens one step each, and return the bias that each one met."""
        found = []
        for token in tokens:
            found.append(self.process({slot: ()})[0, token].item())
            self.commit(slot, token)
        return found

    def process_and_count(self, drafts, logits):
        """Also return, for each slot, a bit for each of its rows that was overridden."""
        output = SimpleNamespace(req_ids=[self.names[s] for s in drafts], num_nans_in_logits=None)

        def sample_tokens(_runner):
            output.logits = self.process(drafts, logits)
            return output

        overrides.collect(sample_tokens, self.runner)
        numbers = output.num_nans_in_logits or {}
        return output.logits, {slot: ~numbers.get(self.names[slot], ~0) for slot in drafts}

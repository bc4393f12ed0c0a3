"""Test-only: two processors that stand around the plugin's, and log each row's top token.

`--logits-processors witness:Before hangul_bias witness:After`. They share nothing with the plugin.
A request takes part by giving a file's path as `witness` in its extra arguments.
"""

import contextlib
import json
import pkgutil


class Before:
    def __init__(self, _config, *given):
        self.states = given[0] if len(given) == 1 else None
        self.requests = {}

    @classmethod
    def validate_params(cls, _params):
        pass

    def apply(self, logits, ctx=None):
        for row, path, answer in self._v2_rows(ctx) if ctx else self._v1_rows():
            if path:
                with open(path, "a") as file:
                    print(
                        json.dumps([type(self).__name__, answer, int(logits[row].argmax())]),
                        file=file,
                    )
        return logits

    def add_request(self, slot, params):
        self.requests[slot] = (params.extra_args or {}).get("witness")
        return True

    def apply_staged_writes(self):
        pass

    def _v2_rows(self, ctx):
        for row, slot in enumerate(ctx.expanded_idx_mapping.tolist()):
            drafts, start = int(ctx.expanded_local_pos[row]), self.states.prompt_len.np[slot]
            committed = self.states.all_token_ids.gpu[slot, start : ctx.pos[row] + 1 - drafts]
            answer = committed.tolist() + ctx.input_ids[row + 1 - drafts : row + 1].tolist()
            yield row, self.requests.get(slot), answer

    def is_argmax_invariant(self):
        return False

    def update_state(self, update):
        from vllm.v1.sample.logits_processor import process_dict_updates

        def entry(params, _prompt, output):
            return (params.extra_args or {}).get("witness"), output

        process_dict_updates(self.requests, update, entry)

    def _v1_rows(self):
        return [(row, *request) for row, request in self.requests.items()]


class After(Before):
    pass


for package in ("vllm.v1.sample", "vllm.v1.worker.gpu.sample"):
    with contextlib.suppress(ImportError):
        pkgutil.resolve_name(f"{package}.logits_processor:LogitsProcessor").register(Before)

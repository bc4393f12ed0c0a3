"""Test-only: a worker whose runner, like some platforms' own, builds no custom processor."""

import cpu_shim


class Worker(cpu_shim.Worker):
    def __init__(self, vllm_config, **options):
        self._hidden = vllm_config.model_config.logits_processors
        super().__init__(vllm_config, **options)

    def init_device(self):
        self.model_config.logits_processors = None
        super().init_device()

    def load_model(self, **options):
        super().load_model(**options)
        self.model_config.logits_processors = self._hidden

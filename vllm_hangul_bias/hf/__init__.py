"""The logits processor for transformers' `generate`."""

from vllm_hangul_bias.extras import naming_missing_extras

with naming_missing_extras():
    from vllm_hangul_bias.hf.processor import HangulBiasLogitsProcessor

__all__ = ["HangulBiasLogitsProcessor"]

"""The logits processor for transformers' `generate`."""

from vllm_hangul_bias.hf.processor import HangulBiasLogitsProcessor

__all__ = ["HangulBiasLogitsProcessor"]

"""Any tokenizer, live or on disk, to the raw bytes of each id.

Each library and file format has a module, which is imported only when it is met.
"""

from vllm_hangul_bias.tokenizer.live import vocabulary_of
from vllm_hangul_bias.tokenizer.loaded import Tokenizer
from vllm_hangul_bias.tokenizer.loading import load_tokenizer, load_vocabulary

__all__ = ["Tokenizer", "load_tokenizer", "load_vocabulary", "vocabulary_of"]

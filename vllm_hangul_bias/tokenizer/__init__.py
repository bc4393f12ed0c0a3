"""Read the raw bytes of each id from any tokenizer, live or on disk.

Each library or file format has one module. transformers is imported only for a folder that
nothing else can read.
"""

from typing import TYPE_CHECKING

from vllm_hangul_bias.lazy import lazy_names

if TYPE_CHECKING:
    from vllm_hangul_bias.tokenizer.live import vocabulary_of
    from vllm_hangul_bias.tokenizer.loaded import Tokenizer
    from vllm_hangul_bias.tokenizer.loading import load_tokenizer, load_vocabulary, tokenizer_files

__all__ = ["Tokenizer", "load_tokenizer", "load_vocabulary", "tokenizer_files", "vocabulary_of"]

# Imported on first use, so that a mask file can be used with no tokenizer library.
_MODULES = {
    "vocabulary_of": "live",
    "Tokenizer": "loaded",
    "load_tokenizer": "loading",
    "load_vocabulary": "loading",
    "tokenizer_files": "loading",
}
__getattr__ = lazy_names(__name__, _MODULES)

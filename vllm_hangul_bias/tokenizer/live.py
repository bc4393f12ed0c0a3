"""Choose the reader for a live tokenizer, without importing the library that made it."""

from typing import Any

from vllm_hangul_bias.tokenizer import (
    hf_tokenizers,
    hf_transformers,
    rank_files,
    sentencepiece_models,
    tekken,
)
from vllm_hangul_bias.tokenizer.loaded import Tokenizer
from vllm_hangul_bias.tokenizer.vocabulary import Vocabulary


def vocabulary_of(tokenizer: Any) -> Vocabulary:
    """Return the bytes of each id, or raise ValueError if they cannot be read exactly.

    Takes a tokenizer of vLLM, transformers, tokenizers, mistral-common, tiktoken or
    SentencePiece. A large one takes some tenths of a second, so keep the result.
    """
    try:
        return read_live(tokenizer).vocabulary
    except ValueError as error:
        name = type(tokenizer).__name__
        raise ValueError(f"Cannot read the tokenizer {name}: {error}.") from error


def read_live(tokenizer: Any) -> Tokenizer:
    if _is_a(tokenizer, "tokenizers.Tokenizer"):
        return hf_tokenizers.read_live(tokenizer)
    if _is_a(tokenizer, "tiktoken.Encoding"):
        return rank_files.read_live(tokenizer, {})
    if _is_a(tokenizer, "sentencepiece.SentencePieceProcessor"):
        return sentencepiece_models.read_live(tokenizer)
    if _is_a(tokenizer, "mistral_common.Tekkenizer"):
        return tekken.read_live(tokenizer)
    if _is_a(tokenizer, "mistral_common.SentencePieceTokenizer"):
        return read_live(tokenizer._model)
    if _is_a(tokenizer, "mistral_common.MistralTokenizer"):
        return read_live(tokenizer.instruct_tokenizer.tokenizer)
    if _is_a(tokenizer, "vllm.MistralTokenizer", "transformers.MistralCommonBackend"):
        return read_live(tokenizer.tokenizer)
    if _is_a(tokenizer, "vllm.ErgoTokenizer"):
        return read_live(tokenizer.sp)
    if hasattr(tokenizer, "backend_tokenizer"):
        return hf_transformers.read_fast(tokenizer)
    if hasattr(tokenizer, "added_tokens_decoder"):
        # A slow tokenizer may keep the library that it wraps under any attribute.
        for part in vars(tokenizer).values():
            if _is_a(part, "tiktoken.Encoding"):
                return hf_transformers.read_over_tiktoken(tokenizer, part)
            if _is_a(part, "sentencepiece.SentencePieceProcessor"):
                return hf_transformers.read_over_sentencepiece(tokenizer, part)
        if hasattr(tokenizer, "byte_decoder"):
            return hf_transformers.read_byte_level(tokenizer)
    raise ValueError("it is not built on tokenizers, SentencePiece, tiktoken or Tekken")


def _is_a(value: object, *names: str) -> bool:
    """`isinstance`, for classes named as `package.Class`."""
    return any(
        f"{cls.__module__.partition('.')[0]}.{cls.__name__}" in names for cls in type(value).__mro__
    )

"""Find a model's tokenizer, and choose the reader for its files."""

import re
from pathlib import Path

from vllm_hangul_bias.tokenizer import (
    hf_tokenizers,
    hf_transformers,
    rank_files,
    sentencepiece_models,
    tekken,
    tokenizer_config,
)
from vllm_hangul_bias.tokenizer.live import read_live
from vllm_hangul_bias.tokenizer.loaded import Tokenizer
from vllm_hangul_bias.tokenizer.tokenizer_config import TokenizerConfig, read_config
from vllm_hangul_bias.tokenizer.vocabulary import Vocabulary

# The largest tokenizers are a quarter of this size. A larger file is probably a model's weights.
MAX_FILE_BYTES = 256 << 20
# These are in order of preference. Like vLLM, we take Mistral's own files first.
_COMPLETE_FILES = ("tekken.json", "*.model.v*", "tokenizer.json")
_RANK_FILES = ("*.tiktoken", "tiktoken.model")
# A transformers class may renumber these files' pieces, so we read them only if no config is there.
_BARE_FILES = ("tokenizer.model", "spiece.model", "sentencepiece.bpe.model")
_DOWNLOADED = (*_COMPLETE_FILES, *_RANK_FILES, *_BARE_FILES, *tokenizer_config.FILES, "vocab.*")
_READ_BY_TRANSFORMERS = ("config.json", "merges.txt", "*.py")
_RANK_LINE = re.compile(rb"[A-Za-z0-9+/=]+ \d+\s")
_TEKKEN_START = re.compile(rb'\s*\{\s*"(config|vocab)"')
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
_FILE_SUFFIXES = (".json", ".model", ".tiktoken", ".gguf")
_NOT_TOKENIZERS = {
    b"GGUF": "GGUF files are not read. Name the model that it was converted from",
    b"version https://git-lfs": "it is a Git LFS pointer. Run `git lfs pull`",
}


def load_vocabulary(model: str, *, trust_remote_code: bool = False) -> Vocabulary:
    """Return the vocabulary of a hub name, a folder or a tokenizer file."""
    return load_tokenizer(model, trust_remote_code=trust_remote_code).vocabulary


def load_tokenizer(
    model: str, *, trust_remote_code: bool = False, split_pattern: str | None = None
) -> Tokenizer:
    """Read a hub name, a folder or a tokenizer file. No weights are downloaded.

    split_pattern: for a tiktoken rank file, the regex that splits text, or its maker's name.
    """
    path = Path(model).expanduser()
    if not model or not path.exists():
        path = _download(model)
    try:
        if path.is_dir():
            return _read_folder(model, path, trust_remote_code, split_pattern)
        is_standard = path.name == "tokenizer.json"
        config = read_config(path.parent) if is_standard else TokenizerConfig()
        return _read_file(path, config, split_pattern)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"Cannot read the tokenizer {model}: {str(error).rstrip('.')}.") from error


def tokenizer_files(model: str) -> list[Path]:
    """Return the files that `load_tokenizer` may read, if `model` is a folder or a file."""
    path = Path(model).expanduser()
    if path.is_dir():
        return [file for name in _DOWNLOADED + _READ_BY_TRANSFORMERS for file in path.glob(name)]
    beside = tokenizer_config.FILES if path.name == "tokenizer.json" else ()
    return [path, *map(path.with_name, beside)]


def _download(model: str) -> Path:
    if not _HUB_NAME.fullmatch(model) or model.endswith(_FILE_SUFFIXES):
        raise FileNotFoundError(f"There is no file or folder {model!r}.")
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(model, allow_patterns=list(_DOWNLOADED)))
    except Exception as error:  # The hub's errors share no base with those of its HTTP client.
        reason = str(error).strip().partition("\n")[0]
        raise OSError(
            f"{model!r} is no file or folder here, and the Hugging Face hub did not give it. "
            f"Check the name, and `hf auth login` for a gated model. The hub said: {reason}"
        ) from error


def _read_folder(model: str, folder: Path, trust: bool, split_pattern: str | None) -> Tokenizer:
    config = read_config(folder)
    has_class = (folder / tokenizer_config.CONFIG).exists()
    if not (config.has_remote_code and trust):
        for pattern in _COMPLETE_FILES + _RANK_FILES + (() if has_class else _BARE_FILES):
            if files := sorted(folder.glob(pattern)):
                return _read_file(files[-1], config, split_pattern)
        if config.has_remote_code:
            raise ValueError("it needs the model's own code. Read that, then --trust-remote-code")
        if not has_class and not any(folder.glob("vocab.*")):
            raise ValueError("it holds no tokenizer.json, tekken.json or tokenizer.model")
    source = str(folder) if folder == Path(model).expanduser() else model
    return read_live(hf_transformers.load(source, trust_remote_code=trust))


def _read_file(path: Path, config: TokenizerConfig, split_pattern: str | None) -> Tokenizer:
    """Choose the reader by content, since Meta's and SentencePiece's files share one name."""
    if not path.is_file():
        raise ValueError(f"{path.name} is not an ordinary file")
    with path.open("rb") as file:
        head = file.read(1024)
    for start, advice in _NOT_TOKENIZERS.items():
        if head.startswith(start):
            raise ValueError(advice)
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(
            f"{path.name} is over {MAX_FILE_BYTES >> 20} MiB, too large for a tokenizer. "
            "If it holds a model's weights, name its folder"
        )
    if _RANK_LINE.match(head):
        return rank_files.read_file(path, config.added, split_pattern)
    if not head.lstrip().startswith(b"{"):
        return sentencepiece_models.read_file(path)
    if "tekken" in path.name or _TEKKEN_START.match(head):
        return tekken.read_file(path)
    return hf_tokenizers.read_file(path, config)

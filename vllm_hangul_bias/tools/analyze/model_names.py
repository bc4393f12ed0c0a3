"""Short names for the models of one comparison."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

# Every model's files have these names, so the folder says more.
_STANDARD_FILE = re.compile(r"(tokenizer|tekken|tiktoken|spiece|sentencepiece\.bpe)\.(json|model)")


def short_names(models: Sequence[str]) -> list[str]:
    """Name each model by the shortest end of its path that tells it from the others.

    >>> short_names(["/models/llama4/tokenizer.model", "Qwen/Qwen3-8B", "a/final", "b/final"])
    ['llama4', 'Qwen3-8B', 'a/final', 'b/final']
    """
    paths = {model: _telling_parts(model) for model in models}

    def short_name(model: str) -> str:
        parts, others = paths[model], [paths[other] for other in paths if other != model]
        for length in range(1, len(parts) + 1):
            if all(other[-length:] != parts[-length:] for other in others):
                return str(Path(*parts[-length:]))
        return model

    return list(map(short_name, models))


def _telling_parts(model: str) -> tuple[str, ...]:
    path = Path(os.path.abspath(model) if os.path.exists(model) else model)
    match path.parts[:-1] if _STANDARD_FILE.fullmatch(path.name) else path.parts:
        # The hub's cache keeps a model in `models--Qwen--Qwen3-8B/snapshots/REVISION`.
        case (*_, folder, "snapshots", revision) if folder.startswith("models--"):
            return (revision[:7], *folder.split("--")[1:])
        case parts:
            return parts

"""The two disjoint sets of prompts on which `drift` is tuned and reported."""

import json
from pathlib import Path
from typing import NamedTuple

# The benchmark words each English prompt in three ways, which must fall in the same set.
WORDINGS = 3
FOLDS = 5
FOLDS_OF = {"report": (0, 1), "tuning": (2, 3)}
LONGEST_PROMPT = 200


class Prompt(NamedTuple):
    kind: str
    prompt: str
    language: str  # the one that the answer should be in
    names: tuple[str, ...] = ()  # what a right answer may copy from the prompt
    system: str | None = None

    @property
    def chat(self) -> list[dict[str, str]]:
        turns = {"system": self.system, "user": self.prompt}
        return [{"role": role, "content": text} for role, text in turns.items() if text]


def load_prompts(name: str, benchmark: Path) -> list[Prompt]:
    """Return our own prompts of one set, and its share of the benchmark's that want Korean."""
    prompts = [Prompt(**row) for row in _rows(Path(__file__).parent / "prompts" / f"{name}.jsonl")]
    korean = [row for row in _rows(benchmark) if row["language"] == "ko"]
    for task in ("monolingual", "crosslingual"):
        texts = [row["prompt"] for row in korean if row["task"] == task]
        prompts += [
            Prompt(task, text, "ko")
            for index, text in enumerate(texts)
            if index // WORDINGS % FOLDS in FOLDS_OF[name] and len(text) <= LONGEST_PROMPT
        ]
    return prompts


def _rows(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]

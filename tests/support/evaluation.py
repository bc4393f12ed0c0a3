"""What the tests of `eval` share. Their fixtures are in `tests/cli/evaluate/conftest.py`."""

import json
from pathlib import Path

PROMPTS = ["하나", "둘", "셋", "넷"]
KEY = "sk-test-0123456789abcdef"
JOURNAL = Path("eval-answers.jsonl")


def write_prompts(prompts):
    """A text is written as it stands, and anything else as a line of JSON."""
    lines = (line if isinstance(line, str) else json.dumps(line) for line in prompts)
    Path("prompts.txt").write_text("\n".join(lines), encoding="utf-8")


def saved_rows():
    return [json.loads(line) for line in JOURNAL.read_bytes().splitlines()]


def counts(column, *measures):
    return [(column[measure]["count"], column[measure]["total"]) for measure in measures]

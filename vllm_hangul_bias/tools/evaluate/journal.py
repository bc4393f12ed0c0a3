"""The answers file: each answer is appended as it arrives, and a later run resumes from it."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.policy.policy import Policy
from vllm_hangul_bias.tools.evaluate.plan import Arm, Question
from vllm_hangul_bias.tools.evaluate.replies import Failure, Reply

_ROW_START = b'{"policy": '
_REPLY_FIELDS = [field.name for field in fields(Reply)]


class Journal:
    """Holds the outcomes for one set of settings. Rows with other settings stay in the file."""

    def __init__(self, path: Path, settings: dict[str, Any]) -> None:
        self.path, self._settings = path, settings
        self._outcomes: dict[tuple[Policy, Question], Reply | Failure] = {}
        # Opened for writing now, so that a bad path costs no request.
        with path.open("a+b") as file:
            file.seek(0)
            for number, line in enumerate(file, start=1):
                try:
                    self._load(line)
                except (ValueError, LookupError, TypeError):
                    if line.endswith(b"\n") or not _ROW_START.startswith(line[: len(_ROW_START)]):
                        raise ValueError(
                            f"{path}, line {number}: not a row that eval wrote. "
                            "Choose another file with --output."
                        ) from None
                    # A crash tore the last row. It is asked again.
                    file.truncate(file.tell() - len(line))
                else:
                    if not line.endswith(b"\n"):
                        file.write(b"\n")

    def outcome(self, arm: Arm, question: Question) -> Reply | Failure | None:
        return self._outcomes.get((arm.policy, question))

    def reply(self, arm: Arm, question: Question) -> Reply | None:
        outcome = self.outcome(arm, question)
        return outcome if isinstance(outcome, Reply) else None

    def keep(self, arm: Arm, question: Question, outcome: Reply | Failure) -> None:
        """Append an outcome, unless the question has its answer already."""
        if self.reply(arm, question):
            return
        row = {"policy": arm.spec, "prompt": question.prompt, "answer": None, **vars(outcome)}
        row |= {"sample": question.sample, "seed": question.seed, "settings": self._settings}
        with self.path.open("ab") as file:
            # A lone surrogate is written as its JSON escape.
            file.write(
                json.dumps(row, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
            )
        self._outcomes[arm.policy, question] = outcome

    def _load(self, line: bytes) -> None:
        if line.isspace():
            return
        row = json.loads(line)
        key = (parse_policy(row["policy"]), Question(row["prompt"], row["sample"], row["seed"]))
        if row["settings"] == self._settings and row["answer"] is not None:
            self._outcomes[key] = Reply(*(row[name] for name in _REPLY_FIELDS))

"""The answers file: each answer is appended as it arrives, and a later run resumes from it."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.policy.policy import Policy
from vllm_hangul_bias.tools.evaluate.plan import Arm, Question, question_key
from vllm_hangul_bias.tools.evaluate.replies import Failure, Reply
from vllm_hangul_bias.tools.readers.messages import tool_calls_of

_ROW_START = b'{"policy": '


class Journal:
    """Holds the outcomes for one set of settings. Rows with other settings stay in the file."""

    def __init__(self, path: Path, settings: dict[str, Any]) -> None:
        self.path, self._settings = path, settings
        self._outcomes: dict[tuple[Policy, str, int], Reply | Failure] = {}
        # Opened for writing now, so that a bad path costs no request.
        with path.open("a+b") as file:
            file.seek(0)
            for number, line in enumerate(file, start=1):
                try:
                    self._load(line)
                except (ValueError, LookupError, TypeError, RecursionError):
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
        return self._outcomes.get((arm.policy, question.key, question.sample))

    def reply(self, arm: Arm, question: Question) -> Reply | None:
        outcome = self.outcome(arm, question)
        return outcome if isinstance(outcome, Reply) else None

    def keep(self, arm: Arm, question: Question, outcome: Reply | Failure) -> None:
        """Append an outcome, unless the question has its answer already."""
        if self.reply(arm, question):
            return
        row = {"policy": arm.spec, "prompt": _prompt(question), "answer": None, **vars(outcome)}
        if isinstance(outcome, Reply):
            row["tool_calls"] = [call._asdict() for call in outcome.tool_calls]
        row |= {"id": question.request.id, "sample": question.sample}
        row |= {"seed": question.body.get("seed"), "settings": self._settings}
        row |= {"api": question.request.api, "request": question.body}
        with self.path.open("ab") as file:
            line = json.dumps(row, ensure_ascii=False, default=str)
            # A lone surrogate is written as its JSON escape.
            file.write(line.encode(errors="backslashreplace") + b"\n")
        self._outcomes[arm.policy, question.key, question.sample] = outcome

    def _load(self, line: bytes) -> None:
        if line.isspace():
            return
        row = json.loads(line)
        policy = parse_policy(row["policy"])
        if row["settings"] == self._settings and row["answer"] is not None:
            key = question_key(row["api"], row["request"])
            self._outcomes[policy, key, row["sample"]] = _reply(row)


def _prompt(question: Question) -> Any:
    """Return the request's messages, or its text where that is all there is."""
    turns = question.request.conversation
    return turns[0].text if len(turns) == 1 else question.body.get("messages", turns[-1].text)


def _reply(row: dict[str, Any]) -> Reply:
    reply = msgspec.convert(row | {"tool_calls": ()}, Reply)
    return replace(reply, tool_calls=tool_calls_of(row["tool_calls"]))

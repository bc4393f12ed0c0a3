"""Saved answers, one at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from vllm_hangul_bias.tools.readers.fields import select, usual_field, usual_keys
from vllm_hangul_bias.tools.readers.openai_shapes import is_conversation, response_contents, text_of
from vllm_hangul_bias.tools.readers.rows import Source, read_rows

ANSWER_FIELDS = frozenset(
    ("answer", "completion", "response", "output", "generated_text", "text", "content")
) | {"답변", "응답", "출력"}


class SavedAnswer(NamedTuple):
    line: int
    text: str | None  # None for a failed request or a bare tool call
    prompt: str


def read_answers(source: Source, prompt_field: str | None = None) -> Iterator[SavedAnswer]:
    """Yield a file's answers. A file with no text at all is an error, since it is not clean."""
    has_text = False
    more_fields = [prompt_field] if prompt_field else []
    for line, row in read_rows(source, ANSWER_FIELDS, plain="text", more_fields=more_fields):
        try:
            prompt = _prompt(row, prompt_field) if prompt_field else ""
            texts = _texts(row, source.field)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{source.name}, line {line}: {error}") from None
        for text in texts or [None]:
            has_text = has_text or bool(text and text.strip())
            yield SavedAnswer(line, text, prompt)
    if not has_text:
        raise ValueError(f"{source.name} holds no text to check.")


def _texts(row: Any, field: str | None) -> list[str | None]:
    if field:
        values = select(row, field)
    elif isinstance(row, str):
        return [row]
    else:
        # A row's own answer outranks the conversation or the quiz choices beside it.
        is_plain = any(isinstance(row[key], str) for key in usual_keys(row, ANSWER_FIELDS))
        values = (None if is_plain else response_contents(row)) or [usual_field(row, ANSWER_FIELDS)]
    if len(values) == 1 and isinstance(values[0], str):
        return values
    return [text_of(content) for value in values for content in _answers_in(value)]


def _answers_in(value: Any) -> list[Any]:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return value
    return response_contents({"messages": value} if is_conversation(value) else value) or [value]


def _prompt(row: Any, field: str) -> str:
    values = select(row, field)
    if len(values) == 1 and is_conversation(values[0]):
        # A logged conversation ends in the answer, which must not excuse itself as a quotation.
        values = [turn for turn in values[0] if turn["role"] != "assistant"]
    return text_of(values) or ""

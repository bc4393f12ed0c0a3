"""A file of prompts, each a text or a conversation."""

from typing import Any

from vllm_hangul_bias.tools.readers.fields import select, usual_field
from vllm_hangul_bias.tools.readers.openai_shapes import is_conversation, text_of
from vllm_hangul_bias.tools.readers.rows import Source, read_rows

PROMPT_FIELDS = frozenset(
    ("prompt", "question", "instruction", "input", "messages", "text", "질문", "프롬프트", "입력")
)

Prompt = str | list[dict[str, Any]]


def read_prompts(source: Source) -> list[Prompt]:
    """Return a file's prompts, without the blank ones."""
    prompts = []
    for line, row in read_rows(source, PROMPT_FIELDS, plain="lines"):
        try:
            candidates = map(_prompt, _values(row, source.field))
            prompts += [prompt for prompt in candidates if prompt_text(prompt).strip()]
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{source.name}, line {line}: {error}") from None
    if not prompts:
        raise ValueError(f"{source.name} holds no prompts.")
    return prompts


def prompt_text(prompt: Prompt) -> str:
    return text_of(prompt) or ""


def _values(row: Any, field: str | None) -> list[Any]:
    if field:
        return select(row, field)
    if isinstance(row, str):
        return [row]
    is_batch_line = isinstance(row, dict) and "custom_id" in row and "body" in row
    return [usual_field(row["body"] if is_batch_line else row, PROMPT_FIELDS)]


def _prompt(value: Any) -> Prompt:
    if not is_conversation(value):
        return (text_of(value) or "").strip()
    # A logged conversation ends in the answer that is now to be asked for again.
    turns = list(value)
    while turns and turns[-1]["role"] == "assistant":
        turns.pop()
    return turns

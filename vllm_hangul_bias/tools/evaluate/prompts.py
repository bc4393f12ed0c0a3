"""The prompts of a file, each a text or a conversation."""

from typing import Any

from vllm_hangul_bias.tools.readers.messages import text_of
from vllm_hangul_bias.tools.readers.requests import Request, read_requests
from vllm_hangul_bias.tools.readers.rows import Source

Prompt = str | list[dict[str, Any]]


def read_prompts(source: Source) -> list[Prompt]:
    return list(map(_prompt, read_requests(source)))


def prompt_text(prompt: Prompt) -> str:
    return text_of(prompt) or ""


def _prompt(request: Request) -> Prompt:
    is_text = len(request.conversation) == 1 and not request.field.endswith("messages")
    if is_text or "messages" not in request.body:
        return request.conversation[-1].text
    return request.body["messages"]

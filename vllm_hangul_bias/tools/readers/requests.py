"""A file of prompts or logged requests, as the bodies that ask for their answers again."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from vllm_hangul_bias.policy.conversation import Conversation
from vllm_hangul_bias.tools.readers.fields import describe, listed
from vllm_hangul_bias.tools.readers.messages import is_conversation, role_of, text_of, unpacked
from vllm_hangul_bias.tools.readers.names import Meaning, keys_by_meaning
from vllm_hangul_bias.tools.readers.prompts import (
    Asked,
    as_conversation,
    prompts_under,
    request_in,
    system_of,
    usual_prompts,
    without_answer,
)
from vllm_hangul_bias.tools.readers.records import id_of, refusal
from vllm_hangul_bias.tools.readers.rows import Source, read_rows
from vllm_hangul_bias.tools.readers.tables import Wanted

Api = Literal["chat", "completions", "responses", "anthropic"]

_PROMPT_COLUMNS = (Meaning.PROMPT, Meaning.TURNS, Meaning.TEXT)
_OUTCOMES = (Meaning.ANSWER, Meaning.MAYBE_ANSWER, Meaning.TOOL_CALLS, Meaning.ID)
# Beside a plain prompt, these keys belong to the request. Any other is a note about the row.
_REQUEST_KEYS = (
    *("tools", "tool_choice", "parallel_tool_calls", "response_format", "structured_outputs"),
    *("chat_template_kwargs", "documents", "reasoning_effort", "stop", "logit_bias"),
    *("temperature", "top_p", "top_k", "min_p", "max_tokens", "max_completion_tokens"),
    *("frequency_penalty", "presence_penalty", "repetition_penalty"),
)


@dataclass(frozen=True)
class Request:
    """One request. `body` is as it stood in the file, and a bare prompt is made a chat's."""

    file: str
    line: int
    row: Any
    field: str  # where the prompt was read; empty if the row is itself the prompt
    api: Api  # whose spelling `body` has; `anthropic` has `system` beside its `messages`
    body: dict[str, Any]
    conversation: Conversation

    @property
    def id(self) -> str | None:
        return id_of(self.row)


def read_requests(source: Source) -> Iterator[Request]:
    """Yield a file's requests, without the blank ones. In plain text each line is a prompt."""
    is_empty = True
    for name, line, row in read_rows(source, Wanted(source.field, _PROMPT_COLUMNS), plain="lines"):
        try:
            for asked in _prompts(row, source.field):
                turns = as_conversation(asked.prompt)
                if any(turn.text.strip() or turn.has_media for turn in turns):
                    is_empty = False
                    api, body = _body(row, asked)
                    turns = system_of(body) + as_conversation(body.get("messages", asked.prompt))
                    yield Request(name, line, row, asked.field, api, body, turns)
        except (ValueError, RecursionError) as error:
            raise refusal(name, line, error) from None
    if is_empty:
        raise ValueError(f"{source.name} holds no prompts.")


def _prompts(row: Any, field: str | None) -> list[Asked]:
    if field:
        return prompts_under(row, field)
    if isinstance(row, str) or is_conversation(row):
        return [Asked("", row)]
    path, body = request_in(row)
    keys = keys_by_meaning(tuple(body)) if isinstance(body, dict) else {}
    if not keys.keys() & set(_PROMPT_COLUMNS):
        raise ValueError(f"no usual key in {describe(row)}. Name the prompt's key with --field.")
    found = usual_prompts(body, path)
    # A request's `text` holds options, and only a string is a prompt.
    texts = [key for key in keys.get(Meaning.TEXT, []) if isinstance(body[key], str) and body[key]]
    found += [Asked(path + key, body[key]) for key in texts]
    if len(found) > 1:
        rivals = listed([asked.field for asked in found])
        raise ValueError(f"{rivals} all fit. Choose one with --field.")
    return found


def _body(row: Any, asked: Asked) -> tuple[Api, dict[str, Any]]:
    path, request = request_in(row)
    key = asked.field.removeprefix(path)
    if not isinstance(request, dict):
        return "chat", {"messages": _messages(asked.prompt)}
    is_wrapped = bool(path) and asked.field.startswith(path)
    if key == "messages" and is_wrapped:
        return _chat_api(request), request
    if key in ("prompt", "input") and is_wrapped:
        return "completions" if key == "prompt" else "responses", request
    if key == "messages" and isinstance(request[key], list):
        return _chat_api(request), _without_outcome(request) | {key: _logged_turns(request)}
    if key == "input" and "model" in request and "instruction" not in request:
        return "responses", _without_outcome(request)
    system = [{"role": "system", "content": turn.text} for turn in system_of(request)]
    options = {key: _option(request[key]) for key in _REQUEST_KEYS if request.get(key) is not None}
    given = {key: value for key, value in options.items() if value != ""}
    return "chat", {"messages": system + _messages(asked.prompt), **given}


def _chat_api(body: dict[str, Any]) -> Api:
    tools = body.get("tools")
    has_schema = isinstance(tools, list) and any(
        isinstance(tool, dict) and "input_schema" in tool for tool in tools
    )
    return "anthropic" if has_schema or body.get("system") else "chat"


def _without_outcome(row: dict[str, Any]) -> dict[str, Any]:
    keys = keys_by_meaning(tuple(row))
    outcome = {key for meaning in _OUTCOMES for key in keys.get(meaning, [])} | {"choices"}
    # vLLM's `structured_outputs` is named like an answer.
    return {key: row[key] for key in row if key not in outcome or key in _REQUEST_KEYS}


def _logged_turns(body: dict[str, Any]) -> list[dict[str, Any]]:
    """A last turn of the assistant's is the logged answer, unless it is marked as a prefill."""
    return body["messages"] if body.get("continue_final_message") else _messages(body["messages"])


def _messages(prompt: Any) -> list[dict[str, Any]]:
    if not is_conversation(prompt):
        has_parts = isinstance(prompt, list) and all(isinstance(part, dict) for part in prompt)
        content = prompt if has_parts else (text_of(prompt) or "").strip()
        return [{"role": "user", "content": content}]
    return [
        {"role": role_of(turn), "content": turn.get("value")} if "from" in turn else turn
        for turn in without_answer(prompt)
    ]


def _option(value: Any) -> Any:
    """A table's cell holds a number, a list or an object as its JSON."""
    if isinstance(value, str) and value.lstrip()[:1] in tuple("{-0123456789"):
        try:
            return json.loads(value)
        except ValueError:
            return value
    return unpacked(value)

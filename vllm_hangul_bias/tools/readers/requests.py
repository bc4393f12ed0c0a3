"""A file of prompts or logged requests, as the bodies that ask for their answers again."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from vllm_hangul_bias.policy.conversation import Conversation
from vllm_hangul_bias.tools.readers.credentials import without_credentials
from vllm_hangul_bias.tools.readers.fields import describe, key_named, listed
from vllm_hangul_bias.tools.readers.messages import (
    content_of,
    is_conversation,
    role_of,
    text_of,
    unpacked,
)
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
from vllm_hangul_bias.tools.readers.request_apis import Api, api_of
from vllm_hangul_bias.tools.readers.rows import Source, read_rows
from vllm_hangul_bias.tools.readers.tables import Wanted

_PROMPT_COLUMNS = (Meaning.PROMPT, Meaning.TURNS, Meaning.TEXT)
_OUTCOMES = (Meaning.ANSWER, Meaning.TOOL_CALLS, Meaning.ID)
# Beside a plain prompt, these keys belong to the request. Any other is a note about the row.
_REQUEST_KEYS = (
    *("tools", "tool_choice", "parallel_tool_calls", "response_format", "structured_outputs"),
    *("chat_template_kwargs", "documents", "reasoning_effort", "stop", "logit_bias"),
    *("temperature", "top_p", "top_k", "min_p", "max_tokens", "max_completion_tokens"),
    *("frequency_penalty", "presence_penalty", "repetition_penalty", "seed", "bad_words"),
    *("guided_json", "guided_regex", "guided_choice", "guided_grammar", "allowed_token_ids"),
    *("min_tokens", "ignore_eos", "stop_token_ids", "include_stop_str_in_output", "vllm_xargs"),
)
_SYSTEM_KEYS = {"anthropic": "system", "responses": "instructions"}
_SENTENCE_END = re.compile(r"[.!?。]\s*$")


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
    left_out: tuple[str, ...] = ()  # the path of each part of the row that is not in `body`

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
                    left_out: list[str] = []
                    api, body = _body(row, asked, left_out)
                    body = without_credentials(body, left_out)
                    turns = system_of(body) + as_conversation(body.get("messages", asked.prompt))
                    yield Request(name, line, row, asked.field, api, body, turns, tuple(left_out))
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
    if texts and not found and role_of(body) and (texts != ["text"] or role_of(body) != "user"):
        raise ValueError(
            "the row is one turn of a conversation. Put each conversation in one row, under "
            f"'messages', or send each row alone with --field {texts[0]}."
        )
    found += [Asked(path + key, body[key]) for key in texts]
    if len(found) > 1:
        rivals = listed([asked.field for asked in found])
        raise ValueError(f"{rivals} all fit. Choose one with --field.")
    return found


def _body(row: Any, asked: Asked, left_out: list[str]) -> tuple[Api, dict[str, Any]]:
    """Return the API and the body, and add what the row holds beside them to `left_out`."""
    path, request = request_in(row)
    if not isinstance(request, dict):
        return "chat", {"messages": _messages(asked.prompt)}
    key = asked.field.removeprefix(path) if asked.field.startswith(path) else ""
    api = api_of(row, request, key) if key in request else "chat"
    if api != "chat" or (key == "messages" and is_conversation(request.get(key))):
        body = _without_outcome(request)
    else:
        body = {"messages": asked.prompt, **_options(request)}
    if api in ("chat", "anthropic"):
        turns = body["messages"]
        if not _ends_in_prefill(api, body):
            body["messages"] = _messages(turns)
            if is_conversation(turns) and len(body["messages"]) < len(turns):
                left_out.append("the assistant's last turn")
    system = _system_keys(request) if api != "completions" else []
    used = {*system, *(key_named(request, name) for name in body)}
    read = [re.split(r"[.\[]", part.removeprefix(path))[0] for part in asked.field.split(" + ")]
    used |= {key, *(key_named(request, name) for name in read)}
    left_out += [path + name for name in request if name not in used]
    has_outer_system = bool(path) and api != "completions" and not system_of(request)
    if path:
        outer = {path.partition(".")[0], *read, *(_system_keys(row) if has_outer_system else ())}
        left_out += [name for name in row if name not in outer]
    if api != "completions":
        _place_system(api, body, system_of(row if has_outer_system else request))
    return api, body


def _options(row: dict[str, Any]) -> dict[str, Any]:
    keys = {name: key_named(row, name) for name in _REQUEST_KEYS}
    options = {name: _option(row[key]) for name, key in keys.items() if key}
    # A data set's `seed` may be the text from which its prompt was made.
    if type(options.get("seed")) is not int:
        options.pop("seed", None)
    return {name: value for name, value in options.items() if value not in (None, "")}


def _system_keys(row: dict[str, Any]) -> list[str]:
    keys = keys_by_meaning(tuple(row)).get(Meaning.SYSTEM, [])
    return [key for key in keys if isinstance(row[key], str | list)]


def _place_system(api: Api, body: dict[str, Any], system: Conversation) -> None:
    """Move the system prompt to where the API takes it."""
    keys = _system_keys(body)
    if keys == [_SYSTEM_KEYS.get(api)] and system_of(body) == system:
        return
    for key in keys:
        del body[key]
    if system and api in _SYSTEM_KEYS:
        body[_SYSTEM_KEYS[api]] = "\n\n".join(turn.text for turn in system)
    elif system:
        said = as_conversation(body["messages"])
        added = [{"role": "system", "content": turn.text} for turn in system if turn not in said]
        body["messages"] = added + body["messages"]


def _without_outcome(row: dict[str, Any]) -> dict[str, Any]:
    keys = keys_by_meaning(tuple(row))
    outcome = {key for meaning in _OUTCOMES for key in keys.get(meaning, [])} | {"choices"}
    # Beside `functions`, this is the request's choice among them.
    if "functions" in row:
        outcome.discard("function_call")
    return {key: row[key] for key in row if key not in outcome}


def _ends_in_prefill(api: Api, body: dict[str, Any]) -> bool:
    """A last turn of the assistant's is the logged answer, unless it is to be continued."""
    if not is_conversation(turns := body["messages"]):
        return False
    if api != "anthropic" or role_of(turns[-1]) != "assistant":
        return bool(body.get("continue_final_message"))
    # Anthropic's API has no mark for a prefill, so an unfinished text is taken for one.
    text, calls, _, _ = content_of(turns[-1])
    return not (calls or _SENTENCE_END.search(text or "."))


def _messages(prompt: Any) -> list[dict[str, Any]]:
    if not is_conversation(prompt):
        has_parts = isinstance(prompt, list) and all(isinstance(part, dict) for part in prompt)
        content = prompt if has_parts else (text_of(prompt) or "").strip()
        return [{"role": "user", "content": content}]
    return list(map(_message, without_answer(prompt)))


def _message(turn: dict[str, Any]) -> dict[str, Any]:
    if "from" in turn:
        return {"role": role_of(turn), "content": turn.get("value", turn.get("text"))}
    if "text" in turn and "content" not in turn:
        return {"content" if key == "text" else key: value for key, value in turn.items()}
    return turn


def _option(value: Any) -> Any:
    """A table's cell holds a number, a truth value, a list or an object as its JSON."""
    if isinstance(value, str):
        with suppress(ValueError):
            return json.loads(value.lower() if value.lower() in ("true", "false") else value)
    return unpacked(value)

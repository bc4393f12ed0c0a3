"""Find what the model was asked in one row: a request's body, turns or a text."""

from functools import lru_cache
from typing import Any, NamedTuple

from vllm_hangul_bias.policy.conversation import Conversation, Turn
from vllm_hangul_bias.tools.readers.fields import select
from vllm_hangul_bias.tools.readers.messages import (
    content_of,
    conversation_of,
    is_conversation,
    role_of,
    text_of,
    unpacked,
)
from vllm_hangul_bias.tools.readers.names import Meaning, keys_by_meaning, plain_name

WRAPPERS = ("body", "request", "request_body", "params")


class Asked(NamedTuple):
    """A prompt, as a text or a list of messages, and the path at which it was read."""

    field: str
    prompt: Any


@lru_cache(maxsize=256)
def may_hold_prompt(keys: tuple[str, ...]) -> bool:
    meanings = keys_by_meaning(keys).keys() & {Meaning.PROMPT, Meaning.TURNS, Meaning.SYSTEM}
    return bool(meanings) or any(key in keys for key in WRAPPERS)


def request_in(row: Any) -> tuple[str, Any]:
    """Return the request that a batch line or a log wraps, after its path; or else the row."""
    for key in WRAPPERS:
        if isinstance(row, dict) and isinstance(inner := row.get(key), dict):
            path, body = request_in(inner)
            if keys_by_meaning(tuple(body)).keys() & {Meaning.PROMPT, Meaning.TURNS}:
                return f"{key}.{path}", body
    return "", row


def prompts_under(row: Any, field: str) -> list[Asked]:
    """Return each value that the user's `field` names. A request stands for its prompt."""
    values = select(row, field)
    if len(values) == 1 and isinstance(values[0], dict) and role_of(values[0]) is None:
        found = usual_prompts(values[0], f"{field}.")
        if len(found) == 1:
            return found
    return [Asked(field, _prompt(value)) for value in values]


def usual_prompts(body: dict[str, Any], path: str = "") -> list[Asked]:
    """Return each prompt that `body` holds under a usual name. Several leave the choice open."""
    keys = keys_by_meaning(tuple(body))
    names = keys.get(Meaning.TURNS, []) + keys.get(Meaning.PROMPT, [])
    found = [Asked(path + name, _prompt(body[name])) for name in names if body[name]]
    if len(found) < 2:
        return found
    by_name = {plain_name(asked.field.removeprefix(path)): asked for asked in found}
    if by_name.keys() == {"instruction", "input"}:
        # Alpaca's layout splits one prompt into a task and its material.
        task, material = by_name["instruction"], by_name["input"]
        text = f"{text_of(task.prompt)}\n\n{text_of(material.prompt)}"
        return [Asked(f"{task.field} + {material.field}", text)]
    # Data sets often repeat one of the turns under `prompt`.
    turns = found[0].prompt
    said = list(map(text_of, turns)) if is_conversation(turns) else []
    return [asked for asked in found if asked.prompt not in said]


def system_of(body: Any) -> Conversation:
    """Return the system prompt that stands beside the messages, as Anthropic's does."""
    names = keys_by_meaning(tuple(body)).get(Meaning.SYSTEM, []) if isinstance(body, dict) else []
    texts = (text_of(body[name]) for name in names if isinstance(body[name], str | list))
    return tuple(Turn("system", text) for text in texts if text)


def without_answer(prompt: Any) -> Any:
    """A logged conversation ends in its answer, which is no part of the prompt."""
    if not is_conversation(prompt):
        return prompt
    turns = list(prompt)
    while turns and role_of(turns[-1]) == "assistant":
        turns.pop()
    return turns


def as_conversation(prompt: Any) -> Conversation:
    """Return the turns before the answer. A prompt that has no roles is the user's one turn."""
    if is_conversation(prompt):
        return conversation_of(without_answer(prompt))
    text, _, _, has_media = content_of(prompt)
    return (Turn("user", text or "", has_media),) if text or has_media else ()


def _prompt(value: Any) -> Any:
    turns = unpacked(value)
    return turns if is_conversation(turns) else value

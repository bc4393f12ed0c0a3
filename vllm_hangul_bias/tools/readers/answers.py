"""Find the answers in one row, or say why it is not clear which they are."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from vllm_hangul_bias.policy.conversation import Conversation, Turn
from vllm_hangul_bias.tools.readers.fields import describe, key_named, listed, select
from vllm_hangul_bias.tools.readers.messages import (
    ToolCall,
    call_keys,
    calls_in,
    check_length,
    content_of,
    is_conversation,
    is_message,
    role_of,
    turns_of,
    unpacked,
)
from vllm_hangul_bias.tools.readers.names import Meaning, keys_by_meaning, meaning_of
from vllm_hangul_bias.tools.readers.prompts import request_in
from vllm_hangul_bias.tools.readers.serialised import (
    escaped_twice,
    is_api_object,
    refuse_logged_json,
)
from vllm_hangul_bias.tools.readers.streams import (
    STREAM_START,
    JoinedStream,
    event_rows,
    is_chunk,
    joined,
)

# A row with one of these keys may be an API's object, and not a plain row.
API_KEYS = ("choices", "message", "object", "custom_id", "role", "from", "type")
# A string that starts so may spell turns, a response or a stream.
PACKED_STARTS = ("[", "{", "data:", "event:")
_OTHER_PLACES = (Meaning.ANSWER, Meaning.TEXT, Meaning.MAYBE_ANSWER, Meaning.TURNS)
_CHOICE_KEYS = ("message", "finish_reason", "index", "logprobs")
_HAS_LETTER = re.compile(r"[^\W\d_]")
# A shorter text is more likely a label, such as a category or a person's name.
_LEAST_SENTENCE = 12
_NOT_SAID = re.compile("name|reasoning|thinking|thought|metadata")
_THOUGHT = re.compile("reasoning|thinking|thought", re.IGNORECASE)
# Beside an empty answer, these say what was asked, what was hoped for or what went wrong.
_NO_ANSWER = re.compile(
    "^(request|query|contexts?|documents|tools|choices|policy|settings|metadata)$"
    "|name$|error|exception|expected|reference|오류|정답",
    re.IGNORECASE,
)
_MAY_BE_ANSWERS = (None, Meaning.MAYBE_ANSWER)


class Answer(NamedTuple):
    """`field` is the path that was read. `earlier` holds the turns before it in that field.

    `passed_over` holds the row's other texts that the model may have written.
    """

    field: str
    text: str | None
    tool_calls: tuple[ToolCall, ...] = ()
    earlier: Conversation | None = None
    passed_over: tuple["Answer", ...] = ()


def answers_in(row: Any, field: str | None, prompt_field: str | None = None) -> list[Answer]:
    """Return the answers under `field`, or else those in the one place that can hold them."""
    if not isinstance(row, dict):
        if field:
            return _under(row, field)
        if isinstance(row, str):
            refuse_logged_json(row)
            return _read(row, "") if row.startswith("{") else [Answer("", row)]
        if is_conversation(row):
            return _read(row, "")
        raise ValueError(f"the row is {describe(row)}. Name the text's place with --field.")
    if not field:
        return _usual_answers(row, "", prompt_field)
    answers = _under(row, field)
    return answers if key_named(row, field) is None else _with_calls_beside(answers, row)


def _under(row: Any, field: str) -> list[Answer]:
    return [answer for value in select(row, field) for answer in _read(value, field)]


def _with_calls_beside(answers: list[Answer], holder: dict[str, Any]) -> list[Answer]:
    """Give the last answer each call in `holder` that none has yet."""
    if not (keys := call_keys(holder)) and "additional_kwargs" not in holder:
        return answers
    calls = calls_in(holder, [call for answer in answers for call in answer.tool_calls])
    if not calls:
        return answers
    *others, last = answers or [Answer("", None)]
    field = " + ".join(filter(None, [last.field, *keys]))
    return [*others, last._replace(field=field, tool_calls=last.tool_calls + calls)]


def _usual_answers(row: dict[str, Any], path: str, prompt_field: str | None = None) -> list[Answer]:
    answers = _with_calls_beside(_in_usual_place(row, path, prompt_field), row)
    if answers and (others := tuple(_passed_over(row, path, prompt_field, answers))):
        answers[0] = answers[0]._replace(passed_over=answers[0].passed_over + others)
    return answers


def _passed_over(
    row: dict[str, Any], path: str, prompt_field: str | None, answers: list[Answer]
) -> Iterator[Answer]:
    """Yield the assistant's turns in the prompt and, if the answer is empty, the other texts."""
    if answers[0].earlier is None:
        for name in keys_by_meaning(tuple(row)).get(Meaning.TURNS, ()):
            turns = unpacked(row[name])
            is_prompt = prompt_field and name == key_named(row, prompt_field)
            if not is_prompt and is_conversation(turns):
                yield from _earlier_answers(turns, _below(path, name))
    for answer in answers:
        if answer.text and not answer.text.isspace():
            return
    # An object beside a call is mostly what holds the call, or the tool's result.
    kinds = str if any(answer.tool_calls for answer in answers) else object
    prompts = (request_in(row)[0], prompt_field or "")
    asked = {key_named(row, re.split(r"[.\[]", prompt)[0]) for prompt in prompts if prompt}
    for name, value in row.items():
        may_be_answer = meaning_of(name) in _MAY_BE_ANSWERS and not _NO_ANSWER.search(name)
        if may_be_answer and name not in asked and isinstance(value, kinds):
            yield from _texts({name: value}, path)


def _earlier_answers(turns: list[Any], path: str) -> list[Answer]:
    if {"assistant", None}.isdisjoint(map(role_of, turns)):
        return []
    try:
        return _conversation_answers(turns, path)
    except ValueError:
        # An odd turn in a prompt is no reason to stop, but then any text may be the model's.
        return list(_texts(turns, path))


def _texts(value: Any, path: str) -> Iterator[Answer]:
    """Yield the strings in a value of any shape, other than thoughts and ASCII such as a status."""
    if isinstance(value, list):
        for item in value:
            yield from _texts(item, f"{path}.*")
    elif isinstance(value, dict) and not _THOUGHT.search(str(value.get("type"))):
        for key, item in value.items():
            if not _THOUGHT.search(str(key)):
                yield from _texts(item, _below(path, key))
    elif isinstance(value, str) and (not value.isascii() or "\\u" in value):
        yield Answer(path, value)


def _in_usual_place(row: dict[str, Any], path: str, prompt_field: str | None) -> list[Answer]:
    keys = keys_by_meaning(tuple(row))
    if (answers := _api_answers(row, path)) is not None:
        return answers
    if keys.keys().isdisjoint(_OTHER_PLACES) and _is_choices(row.get("choices"), is_alone=True):
        return _choices(row, path)
    names = keys.get(Meaning.ANSWER, []) + keys.get(Meaning.TEXT, [])
    if prompt_field:
        names = [name for name in names if name != key_named(row, prompt_field)]
    found = {name: _read(row[name], _below(path, name)) for name in names}
    if _is_choices(row.get("choices"), is_alone=not names):
        found["choices"] = _choices(row, path)
    if is_message(row.get("message")) and role_of(row["message"]) == "assistant":
        found["message"] = _read(row["message"], _below(path, "message"))
    # `text` or `content` may be a mere label of the conversation.
    is_answered = not found.keys() <= set(keys.get(Meaning.TEXT, []))
    for name in keys.get(Meaning.TURNS, []):
        turns = unpacked(row[name])
        # Turns that end with a question are only the prompt of an answer that stands elsewhere.
        if is_conversation(turns) and (role_of(turns[-1]) == "assistant" or not is_answered):
            answers = _conversation_answers(turns, _below(path, name))
            if answers or not found:
                found[name] = answers
    if not any(found.values()):
        if Meaning.TOOL_CALLS in keys:
            name = keys[Meaning.TOOL_CALLS][0]
            return [Answer(_below(path, name), None, calls_in(row))]
        if (found or row.get("error")) and not _rivals(row, keys, [], prompt_field):
            return [Answer(_below(path, next(iter(found), "error")), None)]
        raise ValueError(f"no usual key in {describe(row)}. Name the text's key with --field.")
    return _only(found, _rivals(row, keys, list(found), prompt_field))


def _only(found: dict[str, list[Answer]], rivals: dict[str, list[Answer]]) -> list[Answer]:
    """Return the answers on which every place agrees. A log may hold one answer twice."""
    if len(found) == 1 and not rivals:
        return next(iter(found.values()))
    filled = {name: answers for name, answers in found.items() if _said(answers)} or found
    chosen = max(filled.values(), key=lambda answers: len(_said(answers)))
    if any(not _said(answers) <= _said(chosen) for answers in (filled | rivals).values()):
        raise ValueError(f"{listed(filled | rivals)} all fit. Choose one with --field.")
    return chosen


def _said(answers: list[Answer]) -> set[str]:
    texts = (answer.text or "" for answer in answers)
    arguments = (call.arguments for answer in answers for call in answer.tool_calls)
    return {text.strip() for text in (*texts, *arguments)} - {""}


def _rivals(
    row: dict[str, Any],
    keys: dict[Meaning | None, list[str]],
    found: list[str],
    prompt_field: str | None,
) -> dict[str, list[Answer]]:
    """Return the other fields that could be the answer, though their names do not say so."""
    names = keys.get(Meaning.MAYBE_ANSWER, [])
    has_prompt = prompt_field or Meaning.PROMPT in keys or Meaning.TURNS in keys
    if found == keys.get(Meaning.TEXT, []) and not has_prompt:
        # `text` may be the input, and then any other sentence may be its answer.
        names = names + [name for name in keys.get(None, []) if _is_sentence(row[name])]
    rivals = {}
    for name in names:
        try:
            answers = _read(row[name], name)
        except ValueError:
            answers = [Answer(name, str(row[name]))]
        is_prompt = prompt_field and name == key_named(row, prompt_field)
        if not is_prompt and any(map(_is_words, _said(answers))):
            rivals[name] = answers
    return rivals


def _is_sentence(value: Any) -> bool:
    return isinstance(value, str) and len(value) >= _LEAST_SENTENCE and not value.isascii()


def _is_words(text: str) -> bool:
    return bool(_HAS_LETTER.search(text)) and text.lower() not in ("true", "false")


def _api_answers(row: dict[str, Any], path: str) -> list[Answer] | None:
    """Read an object whose API says where its answer is, or return None."""
    if row.get("object") == "response":
        return [_message(row.get("output"), _below(path, "output"))]
    if "role" in row and is_message(row) and not _has_other_place(row):
        return [_message(row, path or "content")]
    if "custom_id" in row and isinstance(response := row.get("response", ""), dict | None):
        if response and "body" in response:
            return _with_calls_beside(
                _read(response["body"], _below(path, "response.body")), response
            )
        if not response and any(row[key] for key in keys_by_meaning(tuple(row))[Meaning.ANSWER]):
            return None
        return _read(response, _below(path, "response"))
    if "custom_id" in row and isinstance(result := row.get("result"), dict):
        return _read(result.get("message"), _below(path, "result.message"))
    return [Answer(_below(path, "error"), None)] if row.get("object") == "error" else None


def _has_other_place(message: dict[str, Any]) -> bool:
    meanings = keys_by_meaning(tuple(message)).keys()
    return "choices" in message or not meanings.isdisjoint((Meaning.ANSWER, Meaning.TURNS))


def _read(value: Any, path: str) -> list[Answer]:
    """Read a field's value, which may be text, parts, turns, a response or a stream."""
    if isinstance(value, str):
        if not value.startswith(PACKED_STARTS):
            return [Answer(path, value)]
        if STREAM_START.match(value):
            return _stream_answers(event_rows(value.split("\n"), path), path)
        inner = unpacked(value)
        if not (_is_exchange(inner) or is_api_object(inner)):
            calls = () if isinstance(inner, str) else tuple(escaped_twice(inner))
            return [Answer(path, value, calls)]
        value = inner
    if isinstance(value, list) and value:
        if is_conversation(value) and any(role_of(item) in ("user", "system") for item in value):
            return _conversation_answers(value, path)
        if all(map(is_chunk, value)):
            return _stream_answers(enumerate(value, start=1), path)
        if not any(isinstance(item, dict) and item.get("type") for item in value):
            return [answer for item in value for answer in _read(item, path)]
    if isinstance(value, dict) and _is_response(value):
        return _usual_answers(value, path)
    return [_message(value, path)]


def _is_exchange(value: Any) -> bool:
    return is_conversation(value) and {"user", "assistant"} <= set(map(role_of, value))


def _is_response(value: dict[str, Any]) -> bool:
    if value.get("type") not in (None, "error") or is_message(value):
        return False
    meanings = keys_by_meaning(tuple(value)).keys()
    return bool(meanings & {Meaning.ANSWER, Meaning.TEXT, Meaning.TURNS}) or any(
        key in value for key in ("choices", "message", "error", "object")
    )


def _stream_answers(chunks: Any, path: str) -> list[Answer]:
    rows = joined(chunks, path, are_events=True)
    return [answer._replace(field=path) for _, row in rows for answer in _read(row, path)]


def _conversation_answers(messages: list[Any], path: str) -> list[Answer]:
    """Return each of the assistant's turns, with the turns before it as its prompt."""
    check_length(messages)
    answers = []
    earlier: list[Turn] = []
    for message in messages:
        if role_of(message) == "assistant" and message.get("type") != "reasoning":
            answer = _message(message, _below(path, "assistant turns", ": "))
            if not answer.text and not answer.tool_calls:
                _refuse_unread(message)
            answers.append(answer._replace(earlier=tuple(earlier)))
        earlier += turns_of(message)
    return answers


def _refuse_unread(turn: dict[str, Any]) -> None:
    """A turn that seems empty must not hold its words under a key that is not read."""
    for key, value in turn.items():
        is_known = key in ("content", "parts") or _NOT_SAID.search(key.lower())
        if not is_known and not str(value).isascii():
            raise ValueError(f"an assistant's turn has text under {key!r}. Name it with --field.")


def _is_choices(value: Any, *, is_alone: bool) -> bool:
    """A quiz has `choices` too, beside its `answer`, but with none of a completion's keys."""
    if not isinstance(value, list) or not value or not all(isinstance(v, dict) for v in value):
        return False
    return is_alone or any(key in value[0] for key in _CHOICE_KEYS)


def _choices(response: dict[str, Any], path: str) -> list[Answer]:
    field = "stream" if isinstance(response, JoinedStream) else _below(path, "choices")
    choices = response["choices"]
    return [
        one for choice in choices for one in _with_calls_beside([_choice(choice, field)], choice)
    ]


def _choice(choice: dict[str, Any], field: str) -> Answer:
    if "delta" in choice and "message" not in choice:
        raise ValueError("this is one chunk of a stream, nested in a row. Log the joined answer.")
    if choice.get("text") is not None and not choice.get("message"):
        return _message(choice["text"], f"{field}.*.text")
    if "message" not in choice and "text" not in choice:
        raise ValueError(f"no 'message' in {describe(choice)}.")
    message, path = choice.get("message"), field if field == "stream" else f"{field}.*.message"
    if not isinstance(message, dict):
        return _message(message, path)
    text = message.get("content")
    if type(text) is str and not any(map(message.get, call_keys(message))):
        return Answer(path, text)
    return _message({**message, "role": "assistant"}, path)


def _message(value: Any, field: str) -> Answer:
    text, tool_calls, _, _ = content_of(value)
    return Answer(field, text, tool_calls)


def _below(path: str, name: str, separator: str = ".") -> str:
    return f"{path}{separator}{name}" if path else name

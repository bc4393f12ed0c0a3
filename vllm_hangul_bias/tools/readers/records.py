"""A log as a stream of records: each is one answer, with the conversation before it."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from vllm_hangul_bias.policy.conversation import Conversation, Turn
from vllm_hangul_bias.tools.readers.answers import PACKED_STARTS, Answer, answers_in
from vllm_hangul_bias.tools.readers.fields import key_named, listed, select
from vllm_hangul_bias.tools.readers.flat_rows import flat_keys
from vllm_hangul_bias.tools.readers.limits import MOST_CHARACTERS, TOO_DEEP, TOO_LONG
from vllm_hangul_bias.tools.readers.messages import (
    ToolCall,
    calls_in,
    is_conversation,
    is_message,
    role_of,
    text_of,
    turns_of,
)
from vllm_hangul_bias.tools.readers.names import Meaning, keys_by_meaning
from vllm_hangul_bias.tools.readers.prompts import (
    as_conversation,
    may_hold_prompt,
    prompts_under,
    request_in,
    system_of,
    usual_prompts,
)
from vllm_hangul_bias.tools.readers.rows import Source, read_rows
from vllm_hangul_bias.tools.readers.tables import Wanted

_ANSWER_COLUMNS = (Meaning.ANSWER, Meaning.TEXT, Meaning.TURNS)
# Where a log's row keeps the fields of its response and its request.
_NESTS = ("response.body", "response", "result.message", "request", "body", "metadata")
# In a log of one message a row, this many rows before an answer can be its prompt.
_MOST_WAITING = 100
_POINT_ZERO = re.compile(r"^(\d+)\.0$")


class Record(msgspec.Struct):
    """One answer. A row with several choices or assistant turns gives several records."""

    file: str  # as a message calls it, with the sheet if a workbook has several
    line: int  # where the row starts; in Excel and Parquet, its number
    row: Any  # as it stood in the file
    field: str  # where the answer was read; empty if the row is itself the text
    text: str | None  # None for a failed request or a bare tool call
    tool_calls: tuple[ToolCall, ...]
    prompt_field: str  # where the conversation was read, or why none was; empty if there is none
    conversation: Conversation
    passed_over: tuple[Answer, ...] = ()  # the row's other texts that may be the model's

    @property
    def id(self) -> str | None:
        return id_of(self.row)

    def value(self, field: str) -> str | None:
        """Return another field of the row, or of its response or request, as text."""
        for path in (field, *(f"{nest}.{field}" for nest in _NESTS)):
            try:
                values = [value for value in select(self.row, path) if value not in (None, "")]
            except ValueError:
                continue
            if values:
                return ", ".join(map(_label, values))
        return None


def read_records(
    source: Source,
    prompt_field: str | None = None,
    *,
    columns: Sequence[str] = (),
    plain: str = "text",
) -> Iterator[Record]:
    """Yield a file's answers, and raise ValueError where it is not clear which they are.

    A table must also have `columns`. A plain file is one text, or one for each line if `plain`
    is `lines`. A file with no text at all is an error, since it is not clean.
    """
    field = source.field
    if field and field == prompt_field:
        prompt_field = None
    wanted = Wanted(field, _ANSWER_COLUMNS, [*filter(None, [prompt_field]), *columns])
    waiting: deque[Turn] = deque(maxlen=_MOST_WAITING)
    has_text = False
    for name, line, row in read_rows(source, wanted, plain=plain):
        if type(row) is dict and (keys := flat_keys(tuple(row), field, prompt_field)):
            key, prompt_key = keys
            text = row[key]
            if _is_plain(text) and (not prompt_key or _is_plain(row[prompt_key])) and not waiting:
                has_text = True
                turns = (Turn("user", row[prompt_key]),) if prompt_key else ()
                yield Record(name, line, row, key, text, (), prompt_key, turns)
                continue
        try:
            for record in _search(name, line, row, field, prompt_field, waiting):
                has_text = has_text or bool(record.tool_calls or (record.text or "").strip())
                yield record
        except (ValueError, RecursionError) as error:
            raise refusal(name, line, error) from None
    if not has_text:
        raise ValueError(f"{source.name} holds no text to check.")


def _is_plain(value: Any) -> bool:
    return (
        type(value) is str
        and 0 < len(value) <= MOST_CHARACTERS
        and not value.startswith(PACKED_STARTS)
        and not value.isspace()
    )


def _search(
    name: str,
    line: int,
    row: Any,
    field: str | None,
    prompt_field: str | None,
    waiting: deque[Turn],
) -> Iterator[Record]:
    """Yield the records in a row of any shape. A row that is one prompt turn joins `waiting`."""
    if not field and is_message(row) and _is_prompt_row(row):
        waiting += turns_of(row)
        return
    answers = answers_in(row, field, prompt_field) or [Answer(field or "", None)]
    if prompt_field:
        prompt = _named_prompt(row, prompt_field, answers)
    else:
        prompt = ("earlier rows", tuple(waiting)) if waiting else _usual_prompt(row, field)
    waiting.clear()
    for path, text, calls, earlier, others in answers:
        if text and len(text) > MOST_CHARACTERS:
            raise ValueError(TOO_LONG)
        if earlier is None or _is_elsewhere(row, prompt_field):
            yield Record(name, line, row, path, text, calls, *prompt, others)
        else:
            turns = system_of(row) + earlier
            yield Record(name, line, row, path, text, calls, "earlier turns", turns, others)


def refusal(name: str, line: int, error: Exception) -> ValueError:
    """Return an error about a row, with its place."""
    cause = TOO_DEEP if isinstance(error, RecursionError) else error
    return ValueError(f"{name}, line {line}: {cause}")


def id_of(row: Any) -> str | None:
    """Return what the row is called in the system that wrote it."""
    keys = keys_by_meaning(tuple(row)).get(Meaning.ID, []) if isinstance(row, dict) else []
    values = (row[key] for key in keys if isinstance(row[key], str | int | float))
    return next(filter(None, map(_label, values)), None)


def _label(value: Any) -> str:
    # pandas writes 7 as 7.0 once a column has had a gap.
    return _POINT_ZERO.sub(r"\1", str(value).strip())


def _is_prompt_row(message: dict[str, Any]) -> bool:
    meanings = keys_by_meaning(tuple(message)).keys()
    has_answer = meanings & {Meaning.ANSWER, Meaning.MAYBE_ANSWER}
    has_more = has_answer or message.get("choices") or calls_in(message)
    return role_of(message) != "assistant" and not has_more


def _is_elsewhere(row: Any, prompt_field: str | None) -> bool:
    """Return whether the user's `prompt_field` names something other than the row's turns."""
    if not prompt_field:
        return False
    prompts = [asked.prompt for asked in prompts_under(row, prompt_field)]
    return not (is_conversation(prompts) or any(map(is_conversation, prompts)))


def _named_prompt(row: Any, prompt_field: str, answers: list[Answer]) -> tuple[str, Conversation]:
    prompts = [asked.prompt for asked in prompts_under(row, prompt_field)]
    prompt = prompts[0] if len(prompts) == 1 else prompts
    if isinstance(prompt, list):
        # The list may hold the answer too, which must not pass as a quotation of itself.
        texts = {answer.text for answer in answers}
        prompt = [item for item in prompt if role_of(item) == "user" or text_of(item) not in texts]
    return prompt_field, system_of(request_in(row)[1]) + as_conversation(prompt)


def _usual_prompt(row: Any, field: str | None) -> tuple[str, Conversation]:
    if not isinstance(row, dict) or not may_hold_prompt(tuple(row)):
        return "", ()
    path, body = request_in(row)
    found = usual_prompts(body, path)
    if field:
        found = [asked for asked in found if _is_apart(asked.field, asked.prompt, row, field)]
    if len(found) > 1:
        rivals = listed([asked.field for asked in found])
        return f"none, as {rivals} all fit: choose one with --prompt-field", ()
    try:
        turns = as_conversation(found[0].prompt) if found else ()
    except ValueError:
        return f"none, as {found[0].field!r} is not text: name one with --prompt-field", ()
    system = system_of(body)
    return found[0].field if found else "system prompt" if system else "", system + turns


def _is_apart(path: str, prompt: Any, row: Any, field: str) -> bool:
    """Return whether the prompt at `path` is sure not to hold the text that `field` names."""
    if key_named(row, field) in path.split(" + "):
        return False
    if not field.startswith((f"{path}.", f"{path}[")):
        return True
    # Of a conversation, only the assistant's last turn is left out of the prompt.
    is_last_turn = field.removeprefix(path).lstrip(".[").startswith("-1")
    return is_last_turn and is_conversation(prompt) and role_of(prompt[-1]) == "assistant"

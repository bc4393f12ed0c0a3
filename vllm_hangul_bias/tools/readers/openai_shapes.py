"""Where the OpenAI API's objects keep their text."""

from typing import Any

from vllm_hangul_bias.tools.readers.fields import describe, select

_PARTS_WITHOUT_TEXT = ("image_url", "input_image", "input_audio", "input_file", "file", "refusal")


def text_of(content: Any) -> str | None:
    """Return the text of a string, a message, a content part, or a list of those."""
    if content is None or isinstance(content, str):
        return content
    if isinstance(content, int | float):
        return str(content)
    if isinstance(content, list):
        texts = [text for text in map(text_of, content) if text is not None]
        return "\n".join(texts) if texts else None
    if "role" in content:
        return text_of(content.get("content"))
    if "type" in content and ("text" in content or content["type"] in _PARTS_WITHOUT_TEXT):
        return text_of(content.get("text"))
    raise ValueError(f"the field is {describe(content)}, not text. Add the key after a dot.")


def response_contents(row: Any) -> list[Any] | None:
    """Return the content of each answer in a response, a batch line or a conversation.

    A failed request gives `[None]`. A row of any other shape gives None.
    """
    if not isinstance(row, dict):
        return None
    if _is_list_of_objects(row.get("choices")):
        return [_choice_content(choice) for choice in row["choices"]]
    if row.get("object") == "response":
        items = select(row, "output.*")
        return [[item for item in items if isinstance(item, dict) and "role" in item]]
    response = row.get("response")
    if "custom_id" in row and not isinstance(response, str) and {"response", "error"} & set(row):
        body = response.get("body", response) if isinstance(response, dict) else None
        return response_contents(body) or [None]
    if isinstance(response, dict):
        return response_contents(response)
    if row.keys() == {"error"} or row.get("object") == "error":
        return [None]
    if is_conversation(row.get("messages")):
        return [turn for turn in row["messages"] if turn["role"] == "assistant"] or None
    return None


def is_conversation(value: Any) -> bool:
    return _is_list_of_objects(value) and all("role" in turn for turn in value)


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)


def _choice_content(choice: dict[str, Any]) -> Any:
    if "delta" in choice:
        raise ValueError("this is one chunk of a stream. Join the chunks of each answer first.")
    (content,) = select(choice, "text" if "text" in choice else "message")
    return content.get("content") if isinstance(content, dict) else content

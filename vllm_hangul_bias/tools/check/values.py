"""Find the strings in JSON that a person will read. In doubt, a string is for a program."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from vllm_hangul_bias.policy.conversation import Conversation
from vllm_hangul_bias_kernels import tables as t

# A string, and the colon that makes it a key. The token limit may have cut off its last quote.
_STRING = re.compile(r'"((?:[^"\\]+|\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])*)"?(\s*:)?')
# Matches modes as bytes. Code right after a marker, whose mode is -1, is a tool call.
_SPAN_OF_MODES = re.compile(
    rb"(?P<call>(?<=\xff)\%03o+)|[\%03o\%03o]+" % (t.CODE, t.JSON, t.JSON_GLOSS)
)
_WORD_OF_KEY = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[가-힣]+")
_READERS_KEY = re.compile(
    "answer|reply|response|summary|message|body|content|text|explanation|reason|comment|note"
    "|subject|feedback|답변|응답|요약|내용|본문|설명|이유|메시지"
)
_PROGRAMS_KEY = re.compile(
    "id|key|keyword|query|querie|q|search|sql|code|command|cmd|script|pattern|regex|path|file"
    "|filename|url|prompt|name|title|author|addres|error|log|commit|source|original|quote"
    "|citation|reference|thought|reasoning|en|eng|english|검색어|쿼리|코드|원문|영어|영문"
)
# Beside one of these keys, even `content` or `text` is a file's or is to be translated.
_PROGRAMS_CALL = re.compile("path|file|filename|repo|branch|lang|language")
_SQL = re.compile(
    r"\s*(select\b.{0,2000}\bfrom|insert\s+into|update\s+\S+\s+set|delete\s+from|create\s+table)\b",
    re.IGNORECASE | re.DOTALL,
)
_SIGN_OF_CODE = re.compile(r"[{}=<>|\\_`]|\w\(|\s--?[a-z]")
_LONGEST_KEY = 100
_SENTENCE_ENDS = tuple(".!?。！？")


def readers_values(
    text: str, modes: np.ndarray, conversation: Conversation
) -> Iterator[tuple[int, str]]:
    """Yield each line of a value for a reader, in JSON or a tool call, with the value's index.

    `modes` are the matcher's for `text`. A value that is copied from the conversation is left out.
    """
    for start, stop, is_call in _json_spans(modes):
        values = list(_values(text, start, stop))
        if is_call and any(_has_word(_PROGRAMS_CALL, key) for _, key, _ in values):
            continue
        for index, key, value in values:
            if _is_for_reader(key, value, is_call=is_call) and not any(
                value in turn.text for turn in conversation
            ):
                lines = value.partition("```")[0].split("\n")
                yield from ((index, line) for line in lines if not _SIGN_OF_CODE.search(line))


def _json_spans(modes: np.ndarray) -> Iterator[tuple[int, int, bool]]:
    """Yield the start and end of each stretch of JSON, and whether it is a tool call."""
    for span in _SPAN_OF_MODES.finditer(modes.astype(np.uint8).tobytes()):
        # The quote that opens the first key can be what shows that the text is JSON.
        yield max(span.start() - 1, 0), span.end(), bool(span["call"])


def _values(text: str, start: int, stop: int) -> Iterator[tuple[int, str, str]]:
    """Yield each string value's index, the last key before it, and its text."""
    key = ""
    for match in _STRING.finditer(text, start, stop):
        string = json.loads(f'"{match[1]}"', strict=False) if "\\" in match[1] else match[1]
        if match[2]:
            key = string[:_LONGEST_KEY]
        else:
            yield match.start(), key, string


def _is_for_reader(key: str, value: str, *, is_call: bool) -> bool:
    if _has_word(_PROGRAMS_KEY, key) or _SQL.match(value):
        return False
    is_sentence = value.rstrip().endswith(_SENTENCE_ENDS)
    return _has_word(_READERS_KEY, key) or (is_sentence and not is_call)


@lru_cache(maxsize=1024)
def _has_word(words: re.Pattern[str], key: str) -> bool:
    """Whether a word of a key such as `searchQueries` or `file_path` is one of `words`."""
    return any(words.fullmatch(word.lower().rstrip("s")) for word in _WORD_OF_KEY.findall(key))

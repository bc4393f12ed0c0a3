"""What the usual names of columns and keys mean."""

import re
import unicodedata
from enum import IntEnum, auto
from functools import lru_cache


class Meaning(IntEnum):
    ANSWER = auto()
    # `text` is an answer in one file, and the input in the next.
    TEXT = auto()
    # A name such as `gpt_output` is never read unasked, but it puts any other choice in doubt.
    MAYBE_ANSWER = auto()
    PROMPT = auto()
    TURNS = auto()
    SYSTEM = auto()
    TOOL_CALLS = auto()
    ID = auto()
    LABEL = auto()


# Each name is written as `plain_name` returns it.
_USUAL = {
    Meaning.ANSWER: "answer completion response output generatedtext outputtext modeloutput "
    "modelresponse modelanswer 답변 응답 출력 모델답변 모델응답 모델출력",
    Meaning.TEXT: "text content",
    Meaning.PROMPT: "prompt question instruction input 질문 프롬프트 입력",
    Meaning.TURNS: "messages conversations conversation",
    Meaning.SYSTEM: "system systemprompt instructions 시스템프롬프트",
    Meaning.TOOL_CALLS: "toolcalls toolcall invalidtoolcalls functioncall functioncalls 도구호출",
    Meaning.ID: "customid id requestid uuid 번호 index",
    Meaning.LABEL: "model title sheet 모델 제목",
}
_MEANINGS = {name: meaning for meaning, names in _USUAL.items() for name in names.split()}
_ID_NAMES = _USUAL[Meaning.ID].split()
# It matches `gpt4response`, `answer2` and `답변내용`, but not `responsetime` or `outputtokens`.
_MAYBE_ANSWER = re.compile(
    r"(answer|completion|response|output|reply|replies|generated|generation|prediction|assistant"
    r"|답변|응답|출력|대답|회신)s?(text|content|message|body|내용|텍스트|결과)?(v?\d+|[ab])?$"
)
_WRITTEN_BY_PEOPLE = re.compile("reference|expected|gold|correct|ideal|truth|모범|예상|기대|정답")


def plain_name(name: str) -> str:
    """Return `name` without its letter case and the marks between its words.

    >>> plain_name(" Model_Output "), plain_name("모델 답변")
    ('modeloutput', '모델답변')
    """
    # NFKC joins the jamo in which macOS stores Hangul, and makes a no-break space a space.
    return re.sub(r"[\s_\-\ufeff\u200b]+", "", unicodedata.normalize("NFKC", name).casefold())


@lru_cache(maxsize=4096)
def meaning_of(name: str) -> Meaning | None:
    plain = plain_name(name)
    if plain in _MEANINGS:
        return _MEANINGS[plain]
    # A remark in brackets, as in `답변(GPT)`, does not change what a column holds.
    if _MAYBE_ANSWER.search(re.sub(r"\(.*\)$", "", plain)) and not _WRITTEN_BY_PEOPLE.search(plain):
        return Meaning.MAYBE_ANSWER
    return None


@lru_cache(maxsize=256)
def keys_by_meaning(keys: tuple[str, ...]) -> dict[Meaning | None, list[str]]:
    """Group a row's keys. A file's rows mostly share them, so the result is cached."""
    grouped: dict[Meaning | None, list[str]] = {}
    for key in keys:
        grouped.setdefault(meaning_of(key), []).append(key)
    if Meaning.ID in grouped:
        grouped[Meaning.ID].sort(key=lambda key: _ID_NAMES.index(plain_name(key)))
    return grouped

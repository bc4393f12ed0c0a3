"""Lists of token ids: Token Editor's `token_bias = [1,2,3]`, JSON, or one id a line."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from vllm_hangul_bias.tools.readers.text_files import open_text

_ASSIGNMENT = re.compile(r"^[ \t]*[A-Za-z_]\w*[ \t]*=[ \t]*(?=\[)", re.MULTILINE)
# Not a spreadsheet's `#N/A`, which stands where an id should.
_COMMENT = re.compile(r"#+(?!\S).*")
_SEPARATORS = re.compile(r"[\s,;]+")
# pandas writes 7 as 7.0 once a column has had a gap.
_ID = re.compile(r"""(["']?)([0-9]{1,9})(?:\.0)?\1""")


def read_id_list(path: str | Path, encoding: str | None = None) -> list[int]:
    """Return the ids in a file, in its order; raise ValueError at anything that is no id."""
    with open_text(path, encoding) as file:
        text = file.read()
    try:
        return parse_ids(text)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def parse_ids(text: str) -> list[int]:
    """Return the ids in the text of a list. A `logit_bias` object gives its keys."""
    if re.match(r"\s*(\{|\[\s*\[)", text):
        try:
            return _from_json(json.loads(text))
        except (json.JSONDecodeError, RecursionError) as error:
            raise ValueError(f"the JSON is damaged: {error}.") from error
    text = _ASSIGNMENT.sub("", _COMMENT.sub("", text), count=1)
    is_bracketed = text.lstrip().startswith("[")
    if is_bracketed:
        if not text.rstrip().endswith("]"):
            raise ValueError("the list has no closing `]` at its end. Is the file cut?")
        text = text.replace("[", "", 1).rstrip()[:-1]
    lines = text.splitlines()
    is_column = not is_bracketed and sum(bool(line.strip()) for line in lines) > 1
    ids = []
    for number, line in enumerate(lines, start=1):
        words = list(filter(None, _SEPARATORS.split(line)))
        # A second number may be a weight, or the rest of a spreadsheet's 1,234.
        if is_column and len(words) > 1 and _ID.fullmatch(words[0].lstrip('"')):
            raise ValueError(
                f"line {number}, {line.strip()[:40]!r}, may be one id or several. Keep one id a "
                "line, with no thousands separator, or put the list in brackets."
            )
        ids += [_to_id(word, f"line {number}") for word in words]
    if not ids and not is_bracketed:
        raise ValueError("there is no id.")
    return ids


def format_token_bias(ids: Iterable[int]) -> str:
    """Return Token Editor's form of a list."""
    return f"token_bias = [{','.join(map(str, ids))}]"


def _from_json(value: Any) -> list[int]:
    if isinstance(value, list):
        raise ValueError("this is a list of lists. Give a flat list of ids.")
    if "token_ids" in value:
        raise ValueError(
            "this is a whole analysis. Save one of its lists, "
            "for example with `jq .token_ids.complete_hangul`."
        )
    return [_to_id(key, "a key") for key in value]


def _to_id(word: str, place: str) -> int:
    if found := _ID.fullmatch(word):
        return int(found[2])
    raise ValueError(f"{place} has {word[:40]!r}, which is not a token id (a whole number from 0).")

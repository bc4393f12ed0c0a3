"""The layouts in which pandas' `to_json` writes a whole table as one object."""

from collections.abc import Iterator
from typing import Any


def frame_rows(value: Any) -> Iterator[dict[str, Any]] | None:
    """Return the rows of a data frame, each with its label as `index`, or None for other JSON.

    >>> list(frame_rows({"answer": {"0": "가", "1": "나"}}))
    [{'index': '0', 'answer': '가'}, {'index': '1', 'answer': '나'}]
    """
    if not isinstance(value, dict) or not value:
        return None
    if value.keys() == {"schema", "data"} and isinstance(value["data"], list):
        return iter(value["data"])
    if value.keys() - {"index"} == {"columns", "data"}:
        return _split_rows(value)
    if not all(isinstance(inner, dict) and inner for inner in value.values()):
        return None
    labels = next(iter(value.values())).keys()
    if any(inner.keys() != labels for inner in value.values()):
        return None
    if all(map(str.isdecimal, value)):
        return ({"index": label, **row} for label, row in value.items())
    # A row such as {"response": {"choices": …}} has the same form, but names for its labels.
    if all(any(map(str.isdecimal, label)) for label in labels):
        return (
            {"index": label, **{name: column[label] for name, column in value.items()}}
            for label in labels
        )
    return None


def _split_rows(frame: dict[str, Any]) -> Iterator[dict[str, Any]] | None:
    columns, rows = frame["columns"], frame["data"]
    if not isinstance(columns, list) or not isinstance(rows, list):
        return None
    if not all(isinstance(row, list) and len(row) == len(columns) for row in rows):
        return None
    return (dict(zip(map(str, columns), row, strict=True)) for row in rows)

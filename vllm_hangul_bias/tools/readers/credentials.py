"""Take the credentials out of a logged request, so that they are neither sent nor saved."""

import re
from typing import Any

from vllm_hangul_bias.tools.readers.names import plain_name

_NAME = re.compile(
    r"(api|access|secret|private|subscription|auth)key(id|s)?$|^(auth|token|bearer|jwt|key)$"
    r"|(secret|password|passwd|authorization|credential|cookie|header)s?$"
    r"|(auth|authorization|access|refresh|session|bearer|api|id|hf)token$"
)
_VALUE = re.compile(r"(Bearer|Basic) \S{8,}$|sk-[\w-]{12,}$")
# The model reads these, and a schema may well describe a field named `password`.
_FOR_THE_MODEL = frozenset(
    [
        *("messages", "input", "prompt", "system", "instructions", "documents", "prediction"),
        *("parameters", "input_schema", "schema", "response_format", "structured_outputs"),
        "guided_json",
    ]
)


def without_credentials(value: Any, left_out: list[str], path: str = "") -> Any:
    """Return a copy of `value`, and add the path of each credential in it to `left_out`."""
    if isinstance(value, list):
        return [without_credentials(item, left_out, path) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for key, item in value.items():
        if key in _FOR_THE_MODEL:
            kept[key] = item
        elif _NAME.search(plain_name(key)) or (isinstance(item, str) and _VALUE.match(item)):
            left_out.append(path + key)
        else:
            kept[key] = without_credentials(item, left_out, f"{path}{key}.")
    return kept

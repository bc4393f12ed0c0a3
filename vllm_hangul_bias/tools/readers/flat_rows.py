"""A shortcut for rows whose keys alone say where the answer and the prompt are.

Most rows of a large log are such, and the general search costs more than judging their text.
"""

from functools import lru_cache

from vllm_hangul_bias.tools.readers.answers import API_KEYS
from vllm_hangul_bias.tools.readers.names import Meaning, keys_by_meaning
from vllm_hangul_bias.tools.readers.prompts import WRAPPERS

_STRUCTURES = {Meaning.TURNS, Meaning.SYSTEM, Meaning.TOOL_CALLS}


@lru_cache(maxsize=256)
def flat_keys(
    keys: tuple[str, ...], field: str | None, prompt_field: str | None
) -> tuple[str, str] | None:
    """Return the answer's key and the prompt's, which may be empty, or None for no shortcut."""
    named = keys_by_meaning(keys)
    if named.keys() & _STRUCTURES or not {*API_KEYS, *WRAPPERS, "additional_kwargs"}.isdisjoint(
        keys
    ):
        return None
    prompts = [prompt_field] if prompt_field else named.get(Meaning.PROMPT, [])
    answers = [field] if field else named.get(Meaning.ANSWER, []) + named.get(Meaning.TEXT, [])
    if not field and Meaning.MAYBE_ANSWER in named:
        return None
    if not field and Meaning.TEXT in named and None in named and not prompts:
        return None
    if len(answers) != 1 or len(prompts) > 1 or answers == prompts:
        return None
    return (answers[0], "".join(prompts)) if {*answers, *prompts} <= set(keys) else None

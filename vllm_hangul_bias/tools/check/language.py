"""The scripts in which an answer is wanted."""

from dataclasses import replace
from functools import lru_cache

from vllm_hangul_bias.categories.characters import SCRIPTS
from vllm_hangul_bias.policy.conversation import Conversation
from vllm_hangul_bias.policy.policy import Policy, Reading
from vllm_hangul_bias.policy.presets import LATIN_PRESETS

AUTO = Policy("auto")
# Every language preset allows these beside its own scripts.
_GUESTS = frozenset(("latin", "greek"))
_LETTERS = frozenset((*SCRIPTS, "kana", "kanji", "hanja"))
# Logs repeat their prompts. Only short ones are remembered, which bounds the memory.
_MOST_CACHED_CHARACTERS = 4000
ANY_SCRIPT = frozenset(("other_scripts", "latin"))


def read_conversation(policy: Policy, conversation: Conversation) -> Reading:
    """Return what the conversation means for the policy."""
    is_short = sum(len(turn.text) + 1 for turn in conversation) <= _MOST_CACHED_CHARACTERS
    return (_read if is_short else _read.__wrapped__)(policy, conversation)


@lru_cache(maxsize=2048)
def _read(policy: Policy, conversation: Conversation) -> Reading:
    # Imported here, so that a log with no prompts starts sooner.
    from vllm_hangul_bias.policy.reading import read_prompt

    return read_prompt(policy, conversation)


def wanted_scripts(conversation: Conversation) -> frozenset[str]:
    """Return the categories in whose letters the answer may be written, as `auto` sees it."""
    return scripts_of_auto(read_conversation(AUTO, conversation).policy)


def wants_non_latin(conversation: Conversation) -> bool:
    """Whether the answer should surely be in Korean, or another language not in Latin letters.

    >>> from vllm_hangul_bias.policy.conversation import Turn
    >>> [wants_non_latin((Turn("user", text),)) for text in ("수도가 어디야?", "영어로 답해줘")]
    [True, False]
    """
    return "latin" not in wanted_scripts(conversation)


def scripts_of_auto(resolved: Policy) -> frozenset[str]:
    """As `wanted_scripts`, from the policy that plain `auto` became."""
    if "other_scripts" not in resolved.weights:
        return ANY_SCRIPT
    return own_scripts(resolved) | (frozenset() if resolved.drift else _GUESTS)


@lru_cache(maxsize=256)
def own_scripts(policy: Policy) -> frozenset[str]:
    """Return the scripts of the policy's languages. `utf8` and `auto` have none."""
    preset = replace(policy, entries=()).weights
    if "other_scripts" not in preset:
        return frozenset()
    allowed = {name for name, weight in (*preset.items(), *policy.entries) if weight >= 0}
    is_latin = not LATIN_PRESETS.isdisjoint(policy.presets) and not policy.drift
    return (_LETTERS & allowed) - (frozenset() if is_latin else _GUESTS)

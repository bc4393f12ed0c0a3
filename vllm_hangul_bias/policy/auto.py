"""Turn `auto` into an ordinary policy, from what a conversation is written in and asks for."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from vllm_hangul_bias.policy import wording
from vllm_hangul_bias.policy.conversation import Conversation, Turn
from vllm_hangul_bias.policy.instructions import GUESTS, KOREAN, Text
from vllm_hangul_bias.policy.language_names import LATIN, Use, find_mentions
from vllm_hangul_bias.policy.letters import compose
from vllm_hangul_bias.policy.policy import Policy
from vllm_hangul_bias.policy.presets import PRESETS

_LONGEST_CACHED = 16_384
# A text that a turn points at was pasted or fetched within this many turns of it.
_REACH = 3


class _Request:
    """What a turn asks of the answer's language. A tool's result asks nothing."""

    def __init__(self, turn: Turn) -> None:
        self.role = turn.role
        composed = compose(turn.text)
        self.text = text = Text(turn.role, composed)
        is_source = turn.role == "tool"
        mentions = set() if is_source else find_mentions(composed)
        self.written_in = set() if is_source else text.written_in()
        self.forbidden = {language for language, use in mentions if use is Use.FORBIDS}
        # An operator who writes `중국어를 쓰지 마세요` must not open Chinese by naming it. But
        # `한국어와 일본어를 섞지 마세요` names its own language too, and wants both.
        if turn.role == "system" and self.forbidden.isdisjoint(self.written_in - GUESTS):
            mentions = {mention for mention in mentions if mention.use is not Use.FORBIDS}
        self.named = {language for language, _ in mentions}
        self.asked = {language for language, use in mentions if use is Use.ASKS}
        if self.asked and (LATIN, Use.LISTS) in mentions:
            self.asked.add(LATIN)
        # It asks for no language, yet may want an answer in Latin letters.
        self.casts_doubt = not (self.asked or is_source) and (
            text.says(wording.TRANSLATES)
            or text.says(wording.LATIN_PRODUCT)
            or any(use in _doubtful_uses(language) for language, use in mentions)
        )
        self.wants_any_language = turn.role == "user" and (
            text.says(wording.ANY_LANGUAGE) or (self.casts_doubt and text.says(wording.SOME_TARGET))
        )
        self.leaves_language_to_user = (
            turn.role == "system"
            and text.says(wording.MIRRORS)
            and not text.says(wording.UNCONDITIONAL)
        )


# A service sends the same system prompt with every request.
_system_request = lru_cache(maxsize=64)(_Request)


def resolve_auto(policy: Policy, conversation: Conversation) -> Policy:
    """Return `policy` with the presets that the conversation wants in place of `auto`."""
    if any(turn.has_media for turn in conversation):
        return replace(policy, preset="utf8", own_drift=None)
    turns = [
        _system_request(turn)
        if turn.role == "system" and len(turn.text) <= _LONGEST_CACHED
        else _Request(turn)
        for turn in conversation
        if turn.role != "assistant"
    ]
    users = [(t, _passages_worked_in(turns, i)) for i, t in enumerate(turns) if t.role == "user"]
    wanted = set().union(
        *(turn.written_in | turn.named for turn in turns), *(passages for _, passages in users)
    )
    has_words = wanted - GUESTS or any(turn.text.languages for turn, _ in users)
    if not has_words or any(turn.wants_any_language for turn in turns):
        return replace(policy, preset="utf8", own_drift=None)

    has_drift = _wants_drift([turn for turn in turns if turn.role == "system"], users)
    return _allowing(policy, frozenset(wanted), has_drift)


@lru_cache(maxsize=64)
def _allowing(policy: Policy, wanted: frozenset[str], has_drift: bool) -> Policy:
    presets = set(wanted & PRESETS.keys()).union(policy.presets) - {"auto"}
    scripts = wanted.difference(PRESETS, GUESTS, {"han"} if "zh" in presets else ())
    drift = policy.drift if has_drift else 0.0
    return replace(
        policy,
        preset=", ".join(sorted(presets)) or "en",
        entries=tuple(sorted((dict.fromkeys(scripts, 0.0) | dict(policy.entries)).items())),
        own_drift=drift if drift or "ko-prefer" in presets else None,
    )


def _passages_worked_in(turns: Sequence[_Request], index: int) -> set[str]:
    """Return the languages of the text that a user's turn wants answered, corrected or quoted."""
    turn, text = turns[index], turns[index].text
    if not text.languages - {"ko"} and not text.fenced_languages and len(turns) == 1:
        return set()
    own_words = text.languages - GUESTS
    found = own_words if own_words - KOREAN and text.says(wording.STUDIES_WORD) else set()
    is_pointed_at = text.says(wording.WORKS_IN_PROSE) or text.says(wording.WANTS_ORIGINAL)
    is_answered = text.says(wording.ANSWERS) and not (turn.asked or text.says(wording.CITES_SOURCE))
    if not (is_pointed_at or is_answered or text.says(wording.WORKS_IN_PASSAGE)):
        return found
    found = own_words | text.passages()
    holders = [text]
    if not found - {"ko"} and not text.fenced_languages:
        holders = [other.text for other in turns[max(index - _REACH, 0) : index + _REACH]]
    for holder in holders:
        if holder.role == "user" or is_pointed_at:
            # The English of a system prompt is its instructions.
            found |= holder.passages() - (GUESTS if holder.role == "system" else set())
        # A fenced block with Latin letters may be code, whose comments do not count.
        if is_pointed_at or LATIN not in holder.fenced_languages:
            found |= holder.fenced_languages
    return found


def _wants_drift(systems: list[_Request], users: list[tuple[_Request, set[str]]]) -> bool:
    """Whether the answer should surely not be in Latin letters.

    Each user's turn comes with the languages of the passages that it works in.
    """
    if any(LATIN in turn.asked for turn in systems):
        return False
    systems = [turn for turn in systems if not turn.leaves_language_to_user]
    is_instructed = any(t.asked and not t.text.says(wording.HAS_EXCEPTION) for t in systems)
    is_in_doubt = any(turn.casts_doubt for turn in systems)
    users = [user for user in users if user[0].text.has_instruction()]
    # Where the user's own language is forbidden, the answer may well be in English.
    forbidden = set().union(*(turn.forbidden for turn in systems if not turn.asked)) - GUESTS
    is_in_doubt |= any(turn.written_in & forbidden for turn, _ in users[-1:])
    for turn, passages in users:
        if turn.asked:
            is_in_doubt = LATIN in turn.asked
            is_instructed |= turn is users[-1][0] or turn.text.says(wording.STANDING)
        elif turn.casts_doubt or LATIN in passages:
            # What is asked for once, such as an English letter, is what follow-ups revise.
            is_in_doubt = True
    if is_in_doubt or is_instructed:
        return not is_in_doubt
    if users:
        return not users[-1][0].text.may_instruct_in_latin()
    return any(turn.written_in - GUESTS for turn in systems)


def _doubtful_uses(language: str) -> tuple[Use, ...]:
    return (Use.UNCLEAR, Use.LISTS) if language == LATIN else (Use.REFUSES, Use.FORBIDS)

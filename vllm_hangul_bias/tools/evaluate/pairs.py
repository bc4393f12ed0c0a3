"""What a policy did to one answer: its answer beside the one with no policy."""

from dataclasses import dataclass

from vllm_hangul_bias.policy.conversation import Conversation
from vllm_hangul_bias.policy.language_names import LATIN, Use, find_mentions
from vllm_hangul_bias.tools.check.text import wants_non_latin
from vllm_hangul_bias.tools.evaluate.replies import Reply
from vllm_hangul_bias.tools.evaluate.scoring import Score, letters_of
from vllm_hangul_bias.tools.readers.requests import Request

HARMS = ("made_faulty", "lost_name", "lost_language", "lost_form", "cut_short")
# The last three tokens can differ only because a policy finishes its character before the limit.
_CHARACTERS_AT_THE_LIMIT = 3
# These stand in the text of any language, as units and symbols do.
_GUEST_SCRIPTS = frozenset(("latin", "greek"))


@dataclass(frozen=True)
class Answer:
    reply: Reply
    score: Score


@dataclass(frozen=True)
class Pair:
    """A faulty answer has the outcomes `fixed` and `worsened`, and a good one has the harms."""

    outcomes: dict[str, bool]
    lost: tuple[str, ...] = ()  # the names and forms that the policy's answer no longer has


def pair(request: Request, before: Answer, after: Answer) -> Pair:
    """Compare the answer under a policy, `after`, with that under `off`."""
    old, new = before.score, after.score
    is_unchanged = _is_unchanged(before, after)
    # The English words of an answer that drifted are rightly translated.
    latin_names = frozenset() if old.is_faulty else old.latin_names
    lost_names = [name for name in old.foreign_names if name not in new.text]
    lost_names += latin_names - new.latin_names
    lost_forms = old.forms - new.forms
    losses = {
        "lost_name": bool(lost_names),
        "lost_language": _has_lost_language(request, old, new),
        "lost_form": bool(lost_forms),
    }
    outcomes = {"unchanged": is_unchanged}
    if old.foreign_names or latin_names:
        outcomes["names_kept"] = is_unchanged or not lost_names
    if old.is_faulty:
        is_spoiled = new.is_faulty or any(losses.values()) or _is_stub(old, new)
        outcomes["fixed"] = not (is_unchanged or is_spoiled)
        is_emptied = new.outcomes["empty"] and not old.outcomes["empty"]
        outcomes["worsened"] = not is_unchanged and bool(is_emptied or lost_names or lost_forms)
    else:
        overruns = after.reply.is_cut_off and not before.reply.is_cut_off
        harms = {"made_faulty": new.is_faulty, **losses}
        harms["cut_short"] = overruns or _stops_early(old, new)
        # Two answers that the limit cut at almost the same place differ in nothing that counts.
        harms = {name: is_harm and not is_unchanged for name, is_harm in harms.items()}
        outcomes |= {"changed": not is_unchanged, "harmed": any(harms.values()), **harms}
    return Pair(outcomes, () if is_unchanged else (*sorted(lost_names), *sorted(lost_forms)))


def _is_unchanged(before: Answer, after: Answer) -> bool:
    old, new = (
        "\n".join(f"{part.tool or ''}{part.text}" for part in answer.score.parts)
        for answer in (before, after)
    )
    compared = min(len(old), len(new)) - _CHARACTERS_AT_THE_LIMIT
    if before.reply.is_cut_off and after.reply.is_cut_off and compared > 0:
        return old[:compared] == new[:compared]
    return old == new and before.reply.is_cut_off == after.reply.is_cut_off


def _has_lost_language(request: Request, old: Score, new: Score) -> bool:
    """Whether a script that was rightly used is gone, or a right answer in Latin letters is."""
    if old.letters.keys() - new.letters.keys() - _GUEST_SCRIPTS:
        return True
    is_left = _is_latin(old) and not _is_latin(new) and not old.outcomes["drift"]
    return is_left and _wants_latin(request.conversation)


def _wants_latin(conversation: Conversation) -> bool:
    """Where `auto` merely allows Latin letters, an answer in Korean has lost nothing."""
    last = next((turn for turn in reversed(conversation) if turn.role == "user"), conversation[-1])
    instructions = [last, *(turn for turn in conversation if turn.role == "system")]
    is_asked = any((LATIN, Use.ASKS) in find_mentions(turn.text) for turn in instructions)
    is_written = letters_of(last.text).keys() <= _GUEST_SCRIPTS
    return (is_asked or is_written) and not wants_non_latin(conversation)


def _is_latin(score: Score) -> bool:
    return 2 * score.letters["latin"] > score.letters.total()


def _is_stub(old: Score, new: Score) -> bool:
    """Whether a fault is gone only because the answer stops before it, or before a fifth word."""
    is_still_latin = old.outcomes["drift"] and _is_latin(new)
    return _stops_early(old, new) and (is_still_latin or old.text.startswith(new.text.rstrip(". ")))


def _stops_early(old: Score, new: Score) -> bool:
    """Bytes are compared, since the same thing takes about as many in Korean as in English."""
    old_size, new_size = (len(s.text.encode(errors="replace")) for s in (old, new))
    return 2 * new_size < old_size and not (new.outcomes["cut_off"] or old.outcomes["looping"])

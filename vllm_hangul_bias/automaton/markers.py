"""Find a model's formats, and spell their markers in the regions' columns."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from vllm_hangul_bias.automaton.formats import (
    CALL_ROLES,
    FORMATS,
    GRANITE_3_2,
    HERMES,
    THOUGHT_ROLES,
    Format,
    Role,
)
from vllm_hangul_bias.tokenizer.vocabulary import Vocabulary
from vllm_hangul_bias_kernels import tables as t

Pattern = tuple[int, ...]
ThinkingIds = tuple[Sequence[int], Sequence[int]]
# A marker in pieces: a control token's name, or the bytes of plain text.
_Parts = tuple[str | bytes, ...]
# A header already sets these apart from the answer, so they need no token.
_HEADER_WORDS = (Role.THOUGHT_CHANNEL, Role.RECIPIENT)
_THOUGHT_MARKERS = (Role.THINK, Role.END_THINK)


@dataclass(frozen=True, eq=False)
class Markers:
    """`patterns` are strings of kinds. `kinds` holds the kind of each marker token's name."""

    kinds: dict[str, int]
    patterns: tuple[tuple[Pattern, Role], ...]
    formats: tuple[Format, ...] = ()  # those that were found or given
    is_thinking_configured: bool = False  # vLLM told us a thought's markers

    @property
    def names(self) -> str:
        """The formats' names, for a person to read."""
        return ", ".join(dict.fromkeys(found.name for found in self.formats)) or "none"


def text_markers() -> Markers:
    """Return the markers for text whose tokens are unknown: each marker counts as one token."""
    roles: dict[str, set[Role]] = defaultdict(set)
    patterns: dict[tuple[Pattern, Role], None] = {}
    for known in FORMATS:
        for marker, role in known.markers() if known is not GRANITE_3_2 else ():
            if role in _HEADER_WORDS or (known.is_plain and role is Role.BREAK):
                patterns[_spell(marker), role] = None
            else:
                roles[marker].add(role)
    # Markers that do the same share a kind, since there are few kinds.
    shared: dict[frozenset[Role], int] = {}
    kinds = {}
    for marker in roles:
        kind = shared.setdefault(frozenset(roles[marker]), t.CONTROL + 1 + len(shared))
        kinds[marker] = kind
        patterns |= {((kind,), role): None for role in Role if role in roles[marker]}
    return Markers(kinds, tuple(patterns))


def vocabulary_markers(
    vocabulary: Vocabulary,
    thinking: ThinkingIds | None = None,
    given: Sequence[Format] = (),
    reasoning_parser: str | None = None,
) -> Markers:
    """Return the markers of the formats that a vocabulary shows, and of those `given`.

    thinking: the ids of the start and end markers, where vLLM knows them.
    given: from `parse_markers`. Raises ValueError if one does not fit the vocabulary.
    reasoning_parser: the name of vLLM's.
    """
    names = {control_name(vocabulary, token) for token in vocabulary.control_ids} - {""}
    formats = list(given)
    if reasoning_parser in GRANITE_3_2.parsers:
        formats.append(GRANITE_3_2)
    for chosen in given:
        _check_fit(chosen, names)
    found = [known for known in FORMATS if _is_shown(known, names) and known not in formats]
    # A thought in plain text is a guess from the vocabulary. If the model has another way to
    # think, no parser hides that text, and it must not lift the policy.
    sure = [*formats, *(known for known in found if not known.is_plain)]
    if thinking or any(role in THOUGHT_ROLES for _, role in _cut_markers(sure, names)):
        found = [known for known in found if not (known.is_plain and known.think)]
    formats += found

    markers = _cut_markers([*formats, HERMES], names)
    for ids, role in zip(thinking or (), _THOUGHT_MARKERS, strict=False):
        parts = tuple(
            control_name(vocabulary, token)
            if token in vocabulary.control_ids
            else vocabulary.tokens[token]
            for token in ids
        )
        markers.append((_stripped(parts), role))
    kinds: dict[str, int] = {}
    patterns = dict.fromkeys((_pattern(parts, kinds), role) for parts, role in markers if parts)
    return Markers(kinds, tuple(patterns), tuple(formats), bool(thinking))


def control_name(vocabulary: Vocabulary, token: int) -> str:
    return vocabulary.tokens[token].decode(errors="replace")


def _is_shown(known: Format, names: set[str]) -> bool:
    if known.needs:
        return names.issuperset(known.needs)
    return not names.isdisjoint((*known.think[:1], *known.call[:1]))


def _check_fit(chosen: Format, names: set[str]) -> None:
    problem = "The setting 'markers' does not fit this model."
    if not chosen.is_plain and not _is_shown(chosen, names):
        wanted = chosen.needs or (*chosen.think[:1], *chosen.call[:1])
        missing = ", ".join(name for name in wanted if name not in names)
        raise ValueError(f"{problem} The format {chosen.name} needs the tokens {missing}.")
    for marker, _ in chosen.markers() if chosen.is_plain else ():
        text = b"".join(part for part in _cut(marker, names) if isinstance(part, bytes)).decode()
        # The regions cannot tell `<생각>` from `<주의>`.
        if any(char.isalpha() and not char.isascii() for char in text):
            raise ValueError(
                f"{problem} {marker!r} is not a control token, and in plain text a marker's "
                "letters must be ASCII."
            )


def _cut_markers(formats: Sequence[Format], names: set[str]) -> list[tuple[_Parts, Role]]:
    """Return each spelling in which the formats' markers count."""
    markers: list[tuple[_Parts, Role]] = []
    for known in formats:
        for marker, role in known.markers():
            parts = _cut(marker, names)
            has_token = any(isinstance(part, str) for part in parts)
            if has_token or known.is_plain or role in _HEADER_WORDS:
                markers.append((parts, role))
            # Where there is a token, only it starts a thought: a look-alike would lift the policy.
            # Any spelling ends one, and parsers look for a plain format's calls in the text.
            is_call = role in CALL_ROLES or role is Role.END_CALL
            if marker in names and (role is Role.END_THINK or (known.is_plain and is_call)):
                markers.append(((marker.encode(),), role))
    return markers


def _cut(marker: str, names: set[str]) -> _Parts:
    within = sorted((name for name in names if name in marker), key=len, reverse=True)
    pieces = re.split(f"({'|'.join(map(re.escape, within))})", marker) if within else [marker]
    return tuple(p if nth % 2 else p.encode() for nth, p in enumerate(pieces) if p)


def _stripped(parts: _Parts) -> _Parts:
    """Join the text of neighbouring tokens, and drop a chat template's white space around it."""
    joined: list[str | bytes] = [b""]
    for part in (*parts, b""):
        if isinstance(part, bytes) and isinstance(last := joined[-1], bytes):
            joined[-1] = last + part
        else:
            joined.append(part)
    joined[0] = joined[0].lstrip()
    joined[-1] = joined[-1].rstrip()
    return tuple(filter(None, joined))


def _pattern(parts: _Parts, kinds: dict[str, int]) -> Pattern:
    """Spell a marker in kinds, and add a kind to `kinds` for each new control token."""
    pattern: list[int] = []
    for part in parts:
        if isinstance(part, bytes):
            pattern += _spell(part.decode(errors="replace"))
        else:
            pattern.append(kinds.setdefault(part, t.CONTROL + 1 + len(kinds)))
    if t.CONTROL + len(kinds) >= t.BEGIN:
        raise ValueError("The markers are made of too many different control tokens.")
    return tuple(pattern)


def _spell(text: str) -> Pattern:
    return tuple(map(_column, text))


def _column(char: str) -> int:
    if char.isascii():
        return ord(char)
    return t.SYLLABLE if "가" <= char <= "힣" else t.OTHER_LETTER if char.isalpha() else t.OTHER

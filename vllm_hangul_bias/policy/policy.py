"""A validated policy. Importing this loads only the standard library and NumPy."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vllm_hangul_bias.categories.names import ID_LIST
from vllm_hangul_bias.categories.points import code_points, distinct
from vllm_hangul_bias.policy.presets import BAN, DRIFT_PRESETS, LATIN_PRESETS, PRESETS, TUNED_DRIFT

# People write these between the ends of a range, so `allow` never takes them there as characters.
RANGE_SIGNS = "-‐‑‒–—−－~〜～…"
_SYNTAX = ",+.\\" + RANGE_SIGNS
_LONGEST_LITERAL_RUN = 16


@dataclass(frozen=True)
class Policy:
    """What `parse_policy` returns. Equal policies compare and hash equal."""

    preset: str | None = None  # several are sorted and joined, as in "ja, ko"
    entries: tuple[tuple[str, float], ...] = ()  # sorted; a weight may be BAN
    thinking: str | None = None  # "same" or a preset; None leaves it to the server
    quote: str = "names"
    allow: str = ""  # sorted and distinct, with ranges written out
    gloss: bool = False
    own_drift: float | None = None  # None leaves `drift` to the presets
    # The options that a policy with no preset gives at their default value, as in `gloss=off`.
    # They look unset, but must still win when the policy is laid over another.
    restated: frozenset[str] = frozenset()

    def __str__(self) -> str:
        """Spell the policy so that it parses back to an equal one."""
        drift = () if self.own_drift is None else (("drift", self.own_drift),)
        parts = [f"{name}={_spell_weight(weight)}" for name, weight in (*self.entries, *drift)]
        options = {
            "thinking": self.thinking,
            "allow": spell_characters(self.allow),
            "gloss": self.gives("gloss") and ("on" if self.gloss else "off"),
            "quote": self.gives("quote") and self.quote,
        }
        parts += [f"{name}={value}" for name, value in options.items() if value]
        return ", ".join([*self.presets, *parts]) or "utf8"

    @property
    def presets(self) -> tuple[str, ...]:
        return tuple(self.preset.split(", ")) if self.preset else ()

    @property
    def is_off(self) -> bool:
        return self.preset == "off"

    @property
    def is_auto(self) -> bool:
        return "auto" in self.presets

    @property
    def label(self) -> str:
        """A name for metrics: that of a preset, or "several", or "custom"."""
        if len(self.presets) > 1:
            return "auto" if self.is_auto else "several"
        return self.preset or "custom"

    @property
    def weights(self) -> dict[str, float]:
        """The mildest entries of the presets, each replaced by the policy's own of that name."""
        weights: dict[str, float] = {}
        for preset in self.presets:
            for name, weight in PRESETS[preset].items():
                weights[name] = max(weight, weights.get(name, BAN))
        return weights | dict(self.entries)

    @property
    def drift(self) -> float:
        """The weight of opening the answer in Latin letters: BAN, negative, or 0 for none.

        Under `auto` it is the weight for those conversations that get one.
        """
        if self.own_drift is not None:
            return self.own_drift
        presets = set(self.presets)
        return TUNED_DRIFT if presets & DRIFT_PRESETS and not presets & LATIN_PRESETS else 0.0

    def gives(self, option: str) -> bool:
        """Whether the policy sets the field `option` itself."""
        return option in self.restated or getattr(self, option) != getattr(Policy, option)

    def preset_of(self, name: str) -> str | None:
        """Return the preset that an entry or `drift` came from, or None if it came from none.

        >>> Policy("ko").preset_of("other_scripts"), Policy("ko").preset_of("emoji")
        ('ko', None)
        """
        if name == "drift":
            is_inherited = self.own_drift is None and self.drift
            return min(DRIFT_PRESETS.intersection(self.presets)) if is_inherited else None
        weight = self.weights.get(name)
        if weight is None or name in dict(self.entries):
            return None
        return next(preset for preset in self.presets if PRESETS[preset].get(name) == weight)


OFF = Policy("off")


class Reading(NamedTuple):
    """What a prompt means for its policy. Strings hold sorted, distinct characters.

    Characters that the policy cannot penalise may be left out of `names` and `source`.
    """

    policy: Policy  # never `auto`; `str` and `parse_policy` carry it through JSON
    names: str = ""  # exempt anywhere
    source: str = ""  # exempt in code, JSON and tool calls
    source_in_json: bool = True  # False withdraws `source` from an answer that is JSON
    latin_names: tuple[str, ...] = ()  # the words that may open the answer free of `drift`


def lay_over(request: Policy, default: Policy | None) -> Policy:
    """Return the policy that runs when a request gives one and the server has `default`.

    A request that names a preset replaces the default. Any other replaces only the entries and
    options that it gives.

    >>> print(lay_over(Policy(entries=(("emoji", BAN),)), Policy("ko")))
    ko, emoji=ban
    """
    if request.preset:
        return request
    base = Policy() if default is None or default.is_off else default
    options = {
        option: getattr(request if request.gives(option) else base, option)
        for option in ("thinking", "quote", "allow", "gloss", "own_drift")
    }
    entries = dict(base.entries) | dict(request.entries)
    return Policy(base.preset or "utf8", tuple(sorted(entries.items())), **options)


def check_id_lists(policy: Policy, categories: Collection[str]) -> None:
    """Raise ValueError if the policy names an ID list that is not among `categories`."""
    for name, _ in policy.entries:
        if ID_LIST.fullmatch(name) and name not in categories:
            known = ", ".join(filter(ID_LIST.fullmatch, categories)) or "none"
            raise ValueError(
                f"Unknown ID list {name!r}; the masks in use have: {known}. "
                "`hangul-bias masks --category NAME=FILE` makes a mask file with one."
            )


def spell_characters(characters: str) -> str:
    """Return the value of `allow` that means these characters.

    >>> spell_characters(",契" + "".join(map(chr, range(0x3041, 0x3097))))
    '契 U+002C U+3041-U+3096'
    """
    if not characters:
        return ""
    points = distinct(code_points(characters))
    starts = np.flatnonzero(np.diff(points, prepend=-2) != 1)
    firsts, lasts = points[starts].tolist(), points[np.roll(starts, -1) - 1].tolist()
    literals, coded = "", []
    for first, last in zip(firsts, lasts, strict=True):
        if last - first >= _LONGEST_LITERAL_RUN:
            coded.append(f"U+{first:04X}-U+{last:04X}")
            continue
        for character in map(chr, range(first, last + 1)):
            if character in _SYNTAX or re.match("Z|C[cf]", unicodedata.category(character)):
                coded.append(f"U+{ord(character):04X}")
            else:
                literals += character
    return " ".join([literals, *coded]).lstrip(" ")


def _spell_weight(weight: float) -> str:
    return "ban" if weight == BAN else repr(float(weight)).removesuffix(".0")

"""Read a policy in any of its three spellings."""

import difflib
import json
import re
import reprlib
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import Any

from vllm_hangul_bias.categories import characters
from vllm_hangul_bias.categories.names import ID_LIST, TOKEN_CATEGORIES
from vllm_hangul_bias.policy.allowed import parse_allowed
from vllm_hangul_bias.policy.policy import Policy
from vllm_hangul_bias.policy.presets import BAN, PRESETS

MAX_TEXT = 65_536
MAX_ENTRIES = 512
MAX_WEIGHT = 100

_CHOICES: dict[str, Collection[str]] = {
    "preset": PRESETS,
    "thinking": ("same", *(name for name in PRESETS if name != "auto")),
    "quote": ("names", "code", "always", "never"),
    "gloss": ("on", "off"),
}
_NAMES = frozenset((*characters.CATEGORIES, *TOKEN_CATEGORIES, *_CHOICES, "allow", "drift"))
# Scripts are listed, so that a slip such as `ko-pref` is not taken for a tag.
_LANGUAGE_TAG = re.compile(
    r"([a-z]{2})(?:[-_](?:kore|hang|jpan|hans|hant|thai|deva|cyrl|arab|latn))?"
    r"(?:[-_]([a-z]{2}|[0-9]{3}))?"
)
# What people write for a preset, where the nearest spelling would be no help.
_OTHER_NAMES = {
    "ko": "kr korean korea hangul hangeul 한국어 한글",
    "ja": "jp jpn japanese 일본어",
    "zh": "cn tw zho chinese 중국어",
    "en": "us english 영어",
    "th": "thai",
    "hi": "hindi",
    "ru": "russian",
    "ar": "arabic",
    "vi": "vn vietnamese",
    "off": "none false no",
}
_MEANT = {other: preset for preset, others in _OTHER_NAMES.items() for other in others.split()}
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|[+-]?(nan|inf|infinity)", re.A | re.I)

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 60
_short.maxlevel = 1


def parse_policy(spec: object) -> Policy:
    """Return the policy that a number, a string or an object spells, or raise ValueError.

    >>> parse_policy("ko, latin=-2") == parse_policy({"latin": -2, "preset": "KO"})
    True
    """
    if isinstance(spec, str):
        if len(spec) > MAX_TEXT:
            raise ValueError(f"The policy has {len(spec):,} characters; the limit is {MAX_TEXT:,}.")
        return _parse_text(spec)
    if isinstance(spec, Mapping):
        return _build(spec.items())
    if isinstance(spec, int | float) and not isinstance(spec, bool):
        return _build([("hangul", spec)])
    raise ValueError(
        f"A policy is a number, a string or an object, not {_describe(spec)}. Try 'ko' or 'off'."
    )


@lru_cache(maxsize=256)
def _parse_text(text: str) -> Policy:
    if not text.lstrip().startswith("{"):
        return _build([_split_entry(part) for part in map(str.strip, text.split(",")) if part])
    try:
        # As pairs, since a dict would hide a name given twice.
        pairs = json.loads(text, object_pairs_hook=tuple, parse_int=float)
    except RecursionError:
        raise ValueError("A policy is one flat object; this one is nested.") from None
    except ValueError as error:
        raise ValueError(f"The policy starts with '{{' but is not JSON: {error}.") from None
    return _build(pairs)


def _split_entry(part: str) -> tuple[str, str]:
    name, equals, value = part.partition("=")
    if equals:
        return name, value
    if part.lower() in _NAMES:
        raise ValueError(f"{part!r} needs a value: write {part}=VALUE.")
    return ("hangul" if _NUMBER.fullmatch(part) else "preset"), part


def _build(pairs: Collection[tuple[Any, object]]) -> Policy:
    if not pairs:
        raise ValueError("The policy is empty. Try 'ko', or 'off' for none.")
    _check_count(len(pairs))
    presets: list[str] = []
    options: dict[str, str] = {}
    weights: dict[str, float] = {}
    for given, value in pairs:
        name = _name(given)
        if name in options or name in weights:
            raise ValueError(f"{name!r} is given twice in the policy.")
        if name == "preset":
            parts = value.split(",", MAX_ENTRIES) if isinstance(value, str) else [value]
            presets += [_choice(name, part) for part in parts]
            _check_count(len(presets) + len(options) + len(weights))
        elif name in _CHOICES:
            options[name] = _choice(name, value)
        elif name == "allow":
            options[name] = _allowed(value)
        else:
            weights[name] = _weight(name, value)
    _check_count(len(presets) + len(options) + len(weights))
    if "off" in presets and (len(pairs) > 1 or len(presets) > 1):
        raise ValueError("'off' touches nothing, so it takes no entries. Use 'utf8' as the base.")
    if "utf8" in presets and len(set(presets)) > 1:
        raise ValueError("'utf8' allows every script, so it cannot stand beside another preset.")
    drift = weights.pop("drift", None)
    if drift is not None and drift > 0:
        raise ValueError(f"'drift' is a penalty: write drift={-drift:g}, or drift=0 for none.")
    defaults = {"quote": Policy.quote, "gloss": "off"}
    restated = [name for name, value in defaults.items() if options.get(name) == value]
    return Policy(
        preset=", ".join(sorted(set(presets))) or None,
        entries=tuple(sorted(weights.items())),
        thinking=options.get("thinking"),
        quote=options.get("quote", Policy.quote),
        allow=options.get("allow", ""),
        gloss=options.get("gloss") == "on",
        own_drift=drift,
        restated=frozenset(() if presets else restated),
    )


def _check_count(entries: int) -> None:
    if entries > MAX_ENTRIES:
        raise ValueError(f"The policy has {entries:,} entries; the limit is {MAX_ENTRIES}.")


def _name(given: object) -> str:
    if not isinstance(given, str):
        raise ValueError(f"A name in a policy is a string, not {_describe(given)}.")
    name = given.strip().lower()
    if name in _NAMES or ID_LIST.fullmatch(name):
        return name
    if name in PRESETS:
        raise ValueError(f"{name!r} is a preset and takes no value: write {name} or preset={name}.")
    hint = suggest(name, _NAMES)
    raise ValueError(f"Unknown name {_short.repr(given)} in the policy. {hint}".rstrip())


def _choice(name: str, value: object) -> str:
    choices = _CHOICES[name]
    listed = f"Use one of: {', '.join(choices)}."
    if not isinstance(value, str):
        raise ValueError(f"{name!r} cannot be {_describe(value)}. {listed}")
    choice = value.strip().lower()
    if choice in choices:
        return choice
    hint = suggest(choice, choices)
    if "ko" in choices:
        tag = _LANGUAGE_TAG.fullmatch(choice)
        language, region = tag.groups() if tag else (choice, None)
        if language in choices and (region == language or region not in PRESETS):
            return language
        if language in choices:
            hint = f"For both languages, write '{language}, {region}'."
        elif meant := _MEANT.get(language):
            hint = f"Did you mean {meant!r}?"
    raise ValueError(
        " ".join(filter(None, (f"Unknown {name} {_short.repr(value)}.", hint, listed)))
    )


def _weight(name: str, value: object) -> float:
    if isinstance(value, str):
        text = value.strip().lower()
        if text == "ban":
            return BAN
        value = float(text) if _NUMBER.fullmatch(text) else value
    # NaN fails the comparison too.
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= MAX_WEIGHT:
        return float(value) + 0.0
    raise ValueError(
        f"The weight of {name!r} must be 'ban' or a number from -{MAX_WEIGHT} to {MAX_WEIGHT}, "
        f"not {_describe(value)}."
    )


def _allowed(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"'allow' takes characters, as in allow=契約, not {_describe(value)}.")
    return parse_allowed(value)


def suggest(name: str, valid: Iterable[str]) -> str:
    """Return a sentence that offers the valid name that `name` misspells, or "" if none is near."""
    nearest = difflib.get_close_matches(name[:40], sorted(valid), n=1, cutoff=0.75)
    return f"Did you mean {nearest[0]!r}?" if nearest else ""


def _describe(value: object) -> str:
    if isinstance(value, bool):
        return f"the boolean {str(value).lower()}"
    if isinstance(value, Mapping | list | tuple):
        return "a nested object or list"
    if isinstance(value, int) and value.bit_length() > 64:
        return "so large a number"
    return _short.repr(value)

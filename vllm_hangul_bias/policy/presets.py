"""A validated policy, and the named ones."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from vllm_hangul_bias.categories.names import ID_LIST

BAN = -math.inf


def _language(*own: str, **more: float) -> dict[str, float]:
    """Latin, Greek and `own` pass. Other scripts, CJK punctuation and junk do not."""
    bans = dict.fromkeys(("other_scripts", "cjk_punctuation", "unprintable"), BAN)
    return bans | dict.fromkeys(("latin", "greek", *own), 0.0) | more


PRESETS: dict[str, dict[str, float]] = {
    "off": {},
    "utf8": {},
    "ko": _language("hangul"),
    "ko-prefer": _language("hangul", latin=-2.0),
    "ko-strict": _language("hangul", latin=BAN, greek=BAN),
    "ja": _language("kana", "kanji", "cjk_punctuation"),
    "zh": _language("han", "bopomofo", "cjk_punctuation"),
    "th": _language("thai"),
    "hi": _language("devanagari"),
    "ru": _language("cyrillic"),
    "ar": _language("arabic"),
    "vi": _language(),
    "en": _language(),
}


@dataclass(frozen=True)
class Policy:
    """What `parse_policy` returns. Equal policies compare and hash equal."""

    preset: str | None = None
    entries: tuple[tuple[str, float], ...] = ()  # sorted; a weight may be BAN
    thinking: str | None = None  # "same" or a preset; None leaves it to the server
    quote: str = "code"
    allow: str = ""
    gloss: bool = False

    def __str__(self) -> str:
        """Spell the policy as a string."""
        options = {"thinking": self.thinking, "allow": self.allow, "gloss": self.gloss and "on"}
        options["quote"] = None if self.quote == Policy.quote else self.quote
        parts = [self.preset] if self.preset else []
        parts += [f"{name}={'ban' if w == BAN else format(w, 'g')}" for name, w in self.entries]
        return ", ".join(parts + [f"{name}={value}" for name, value in options.items() if value])

    @property
    def is_off(self) -> bool:
        return self.preset == "off"

    @property
    def weights(self) -> dict[str, float]:
        """The preset's entries, each replaced by the policy's own of the same name."""
        return PRESETS[self.preset or "utf8"] | dict(self.entries)


OFF = Policy("off")


def check_id_lists(policy: Policy, categories: Collection[str]) -> None:
    """Raise ValueError if the policy names an ID list that is not among `categories`."""
    for name, _ in policy.entries:
        if ID_LIST.fullmatch(name) and name not in categories:
            known = ", ".join(filter(ID_LIST.fullmatch, categories)) or "none"
            raise ValueError(
                f"Unknown ID list {name!r}; the masks in use have: {known}. "
                "`hangul-bias masks --category NAME=FILE` makes a mask file with one."
            )

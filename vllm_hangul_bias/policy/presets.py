"""The named policies."""

import math

BAN = -math.inf
# The weight of opening an answer in Latin letters, under `ko-prefer` and `auto`.
TUNED_DRIFT = -6.0


def _language(*own: str, **more: float) -> dict[str, float]:
    """Latin, Greek and `own` pass. Other scripts, CJK punctuation and junk do not."""
    bans = dict.fromkeys(("other_scripts", "cjk_punctuation", "unprintable"), BAN)
    return bans | dict.fromkeys(("latin", "greek", *own), 0.0) | more


PRESETS: dict[str, dict[str, float]] = {
    "off": {},
    "utf8": {},
    # It has no entries of its own: `read_prompt` replaces it with other presets.
    "auto": {},
    "ko": _language("hangul"),
    "ko-prefer": _language("hangul"),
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
DRIFT_PRESETS = frozenset(("auto", "ko-prefer"))
LATIN_PRESETS = frozenset(("en", "vi"))

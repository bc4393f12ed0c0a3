"""The names by which policies refer to categories, apart from those of the scripts."""

import re

COMMON = ("digit", "space", "punctuation", "emoji", "symbol", "unprintable")
NO_CATEGORY = ""  # combining marks and joiners
UNASSIGNED = "unassigned"  # to a policy, these are `unprintable`
KANA = ("hiragana", "katakana")
# Categories that cut across the others.
PARTS = ("hanja", "kanji", "cjk_punctuation")
UNIONS = ("kana", "other_scripts")

TOKEN_CATEGORIES = (
    "complete_hangul",
    "partial_hangul",
    "hangul_possible",
    "pure_english",
    "english_containing",
    "special_char",
    "uncategorized",
)
ID_LIST = re.compile(r"ids\.[\w-]{1,64}")

"""The names by which policies refer to categories of whole tokens."""

import re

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

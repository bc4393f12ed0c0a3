"""The scripts in a prompt's text, and which of its foreign runs are names.

Text may be very long, and is read on a thread beside a server's event loop. So whole texts go
only to NumPy, which lets other threads run, and patterns see only a slice or the ends of one.
"""

import unicodedata
from collections.abc import Collection
from functools import cache
from typing import NamedTuple

import numpy as np
import regex

from vllm_hangul_bias.categories import characters

# A character's kind is its index here: a base category, or one that joins or ends a run.
KINDS = (*characters.BASE_CATEGORIES, "cjk_punctuation", "full_stop", "wide_sign", "cell_edge")
KIND = {name: index for index, name in enumerate(KINDS)}
_SIGNS = {
    "cjk_punctuation": "、，､",
    "full_stop": "。｡",
    "wide_sign": "！？：；（）“”‘’「」『』《》〈〉·",
    "cell_edge": '\n\r\t|"',
}

# A name has at most 16 ideographs or kana, 24 letters of another unspaced script, or three words.
_NAME_SIZE = 48
_WORD_SIZE = 16
_IDEOGRAPH = 3
_LONGEST_ITEM = 6  # letters, in a list of names
_LETTER_SIZES = dict.fromkeys(("han", "hiragana", "katakana", "bopomofo"), _IDEOGRAPH)
_LETTER_SIZES |= dict.fromkeys(("thai", "lao", "khmer", "myanmar", "tibetan"), 2)
_END_LENGTH = 600

_UNIT = r"\\{1,4}u[0-9a-fA-F]{4}"
# A match never ends between the halves of a surrogate pair. Unlike `re`, `regex` lets other
# threads run while it searches.
_ESCAPES = regex.compile(
    rf"(?:{_UNIT}){{1,256}}(?:(?<=[dD][89abAB]..){_UNIT})?|\\\\?U(00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{{4}})"
)


class Runs(NamedTuple):
    """Positions of foreign letters."""

    names: np.ndarray
    passages: np.ndarray


def kinds_of(points: np.ndarray) -> np.ndarray:
    """Return [characters] uint8: each one's index in KINDS."""
    return _kind_table().take(points)


def kind_mask(names: Collection[str]) -> np.ndarray:
    """Return [KINDS] bool."""
    return np.array([kind in names for kind in KINDS])


IS_LETTER = kind_mask(characters.SCRIPTS)
_JOINS_RUN = kind_mask(("", "digit", "space", "cjk_punctuation", "full_stop", "wide_sign"))
_ENDS_STRETCH = IS_LETTER & ~kind_mask(("latin", "greek")) | kind_mask(("cell_edge",))
_SIZES = np.array([_LETTER_SIZES.get(kind, 0) for kind in KINDS])
_IS_SPACED = IS_LETTER & (_SIZES == 0)
_IS_IN_WORD = IS_LETTER | kind_mask(("",))


def count_scripts(kinds: np.ndarray) -> dict[str, int]:
    """Return the number of letters of each script that occurs."""
    counts = np.bincount(kinds)
    present = counts.nonzero()[0].tolist()
    return {KINDS[kind]: counts.item(kind) for kind in present if IS_LETTER[kind]}


def find_runs(kinds: np.ndarray, is_foreign: np.ndarray) -> Runs:
    """Sort the letters whose kind is set in `is_foreign` into names and passages.

    Digits, blanks and wide punctuation join letters into a run, which is a sentence if it is long
    or has a full stop. Latin words and other signs join runs into a stretch, within one line or
    cell. A stretch with a sentence is a passage, so `Он сказал, что всё будет хорошо` has no name.
    """
    foreign = is_foreign.take(kinds)
    (letters,) = foreign.nonzero()
    if not len(letters):
        return Runs(letters, letters)
    run = (~(is_foreign | _JOINS_RUN)).take(kinds).cumsum()
    stretch = (_ENDS_STRETCH & ~is_foreign).take(kinds).cumsum()[letters]
    own_kinds, own_run = kinds[letters], run[letters]
    is_inside_word = (letters > 0) & _IS_IN_WORD.take(kinds[letters - 1])
    sizes = _SIZES.take(own_kinds) + _WORD_SIZE * (_IS_SPACED.take(own_kinds) & ~is_inside_word)
    runs = run[-1] + 1
    is_sentence = np.bincount(own_run, sizes, runs) > _NAME_SIZE
    is_sentence |= np.bincount(own_run, minlength=runs) > _NAME_SIZE
    if np.count_nonzero(is_sentence):
        is_sentence &= ~_is_list(letters, own_run, own_kinds, runs)
    # A title such as `「君の名は。」` has its full stop inside the quotation marks.
    is_stop = kinds == KIND["full_stop"]
    is_stop[:-1] &= kinds[1:] != KIND["wide_sign"]
    is_sentence[run[is_stop]] = True
    has_sentence = np.zeros(stretch[-1] + 1, dtype=bool)
    has_sentence[stretch[is_sentence[own_run]]] = True
    is_passage = has_sentence[stretch]
    return Runs(letters[~is_passage], letters[is_passage])


def _is_list(letters: np.ndarray, run: np.ndarray, kinds: np.ndarray, runs: int) -> np.ndarray:
    """Return [runs] bool: it is only short items of Han or kana, as in `佐藤健一、鈴木一郎、…`."""
    item = np.append(0, (letters[1:] - letters[:-1] > 1).cumsum())
    is_prose = (np.bincount(item).take(item) > _LONGEST_ITEM) | (_SIZES.take(kinds) != _IDEOGRAPH)
    return np.bincount(run, is_prose, runs) == 0


def ends_of(text: str, length: int = _END_LENGTH) -> str:
    """Return the start and the end of a long text, which is where its instructions stand."""
    return text if len(text) <= 2 * length else f"{text[:length]}\n{text[-length:]}"


def compose(text: str) -> str:
    """Return `text` in NFC, since text that is pasted from macOS may have its Hangul in jamo."""
    # In slices, since normalising a long run of combining marks takes quadratic time.
    slices = (text[start : start + _END_LENGTH] for start in range(0, len(text), _END_LENGTH))
    return "".join(unicodedata.normalize("NFC", part) for part in slices)


def unescape(text: str) -> str:
    r"""Replace each Unicode escape with its character, also in JSON that is nested in JSON.

    >>> unescape(r"\u5831\u544a\u66f8.pdf \ud842\udfb7")
    '報告書.pdf 𠮷'
    """
    return _ESCAPES.sub(_spelled, text) if "\\u" in text or "\\U" in text else text


def _spelled(escape: regex.Match[str]) -> str:
    if escape[1]:
        return chr(int(escape[1], 16))
    digits = escape[0].replace("\\", "").replace("u", "")
    return bytes.fromhex(digits).decode("utf-16-be", "surrogatepass")


@cache
def _kind_table() -> np.ndarray:
    table = characters.base_categories().astype(np.uint8)
    for name, signs in _SIGNS.items():
        table[characters.code_points(signs)] = KIND[name]
    return table

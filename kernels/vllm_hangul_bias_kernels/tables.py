"""The tables that every back end runs. `docs/design.md` follows `똠` and `會` through them.

symbol   One byte of a token, or a number above 255 for a control token.
unit     A character, or the start of one, as a node of the decoder's trie.
kind     The units that no policy tells apart, such as all Hangul syllables.
region   A place in the answer, such as "in a fence of three backticks, at the start of a line".
mode     The set of weights that a region applies to a character. A policy has one for each mode.
group    The regions that give each next character the same mode.
profile  The modes and kinds that a token meets from a group. A policy has a bias for each.
"""

from dataclasses import dataclass, field
from itertools import count

import numpy as np

# Finite, so that a row in which a grammar left only refused tokens keeps the model's order.
BANNED = -1e4
# A started character must be finished. If `partial_hangul=ban` refuses every way to do that,
# this lower bias still makes the model finish it as an allowed character.
BANNED_INSIDE = -1.5e4
UNFINISHABLE = -2e4
BROKEN = -3e4

MODES = 7
# OPENING is ANSWER up to and including the first letter, which is where `drift` acts.
ANSWER, OPENING, GLOSS, CODE, JSON, JSON_GLOSS, THINKING = range(MODES)
ALL_MODES = (1 << MODES) - 1

# Kinds 0 to 127 are ASCII, and the control tokens follow. Regions see each kind below OTHER as a
# column of its own, and all the others as OTHER_LETTER or OTHER.
CONTROL = 128
CONTROL_KINDS = 64
BEGIN = CONTROL + CONTROL_KINDS - 1  # no token: the step from the prompt to the answer
SYLLABLE, JAMO, OTHER_HANGUL, INVALID, UNASSIGNED = range(BEGIN + 1, BEGIN + 6)
OTHER, OTHER_LETTER = INVALID, INVALID + 1
COLUMNS = OTHER_LETTER + 1
CONTROL_SYMBOL = 256
SYMBOLS = CONTROL_SYMBOL + CONTROL_KINDS

# What the decoder expects next.
EXPECTATIONS = 10
(
    NOTHING,  # it stands between characters
    CONTINUATION,  # a further byte of UTF-8
    PAIR_BACKSLASH,  # after the first half of a surrogate pair, as in \ud83d
    PAIR_U,  # after \ud83d\
    PAIR_DIGIT,  # one of the two digits that every second half starts with
    ESCAPE_U,  # after a backslash in JSON
    FOUR_DIGITS,  # after \u
    THREE_DIGITS,
    TWO_DIGITS,
    ONE_DIGIT,
) = range(EXPECTATIONS)
# Up to this one, any other symbol breaks a character. Past it, the text was just not an escape.
LAST_BINDING = PAIR_DIGIT

# A state is `region << PENDING_BITS | pending`. The decoder's part, `pending`, is 0 between
# characters. Otherwise it is the first unit that may follow, a multiple of BRANCHES, plus what
# the decoder expects.
BRANCHES = 16
PENDING_BITS = 19
REGION_BITS = 16

ENOUGH_TOKENS = 3  # to finish any character, byte by byte


def join_state(region: int, pending: int) -> int:
    return region << PENDING_BITS | pending


def split_state(state: int) -> tuple[int, int]:
    """Return the region and `pending`."""
    return divmod(state, 1 << PENDING_BITS)


@dataclass(frozen=True, eq=False)
class Decoder:
    """A trie over UTF-8 and JSON's escapes. Between characters, symbol `s` leads to unit `s`."""

    unit_kind: np.ndarray  # [units] int32
    unit_pending: np.ndarray  # [units] int32: `pending` after the unit, so 0 for a whole character
    # [EXPECTATIONS, SYMBOLS] int8: which of the units that may follow a symbol leads to, or -1.
    branch: np.ndarray
    after_backslash: int  # `pending` where an escape may begin

    def follow(self, pending: np.ndarray, symbol: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the unit that a symbol leads to, and whether it continued what was pending.

        A symbol that continues nothing starts afresh, so invalid history counts as between
        characters.
        """
        expected = pending % BRANCHES
        branch = self.branch.take(expected * SYMBOLS + symbol)
        continues = branch >= 0
        return np.where(continues, pending - expected + branch, symbol), continues


@dataclass(frozen=True, eq=False)
class Moves:
    """How a whole character moves the region."""

    kind_column: np.ndarray  # [kinds] int32
    next_region: np.ndarray  # [regions, columns] int32
    mode: np.ndarray  # [regions, columns] int8: the mode in which that character is weighed
    starts_escape: np.ndarray  # [regions, columns] bool: true for a backslash in JSON
    region_group: np.ndarray  # [regions] int32


@dataclass(frozen=True, eq=False)
class Tables:
    """What depends on the vocabulary. The last token stands for every id out of range."""

    vocab_size: int
    decoder: Decoder
    moves: Moves
    symbols: np.ndarray  # [symbols] int16
    offsets: np.ndarray  # [tokens + 1] int32, into `symbols`
    token_kind: np.ndarray  # [tokens] int32: the kind that carries its whole-token weights
    token_profile: np.ndarray  # [groups, tokens] uint16
    # For each expectation, the tokens that can meet it. They are walked symbol by symbol.
    continuers: tuple[np.ndarray, ...]  # int64 ids, ascending
    continuer_profiles: np.ndarray  # [EXPECTATIONS, 2]: the range that their profiles fill
    # For each group, the tokens that some policy makes crossers there.
    edges: tuple[np.ndarray, ...]
    kinds: int
    profiles: int

    @property
    def unknown_token(self) -> int:
        return len(self.token_kind) - 1


@dataclass(frozen=True, eq=False)
class PolicyTables:
    """What depends on the policy too."""

    boost: np.ndarray  # [MODES, kinds] float32, zero or more
    penalty: np.ndarray  # [MODES, kinds] float32, from zero down to BANNED
    # [kinds] bool: in JSON, no penalty meets any character that this kind can become.
    is_free: np.ndarray
    bias: np.ndarray  # [profiles] float32
    # A crosser is a token such as `` `の ``, whose bias depends on more than the group. It is
    # walked symbol by symbol, and `bias` holds only a guess for it.
    is_crosser: np.ndarray  # [profiles] bool
    crossers: tuple[np.ndarray, ...]  # for each group, int64 ids, ascending
    # Unlike the object, a cache key that keeps no table alive.
    serial: int = field(default_factory=count().__next__, init=False)


@dataclass(frozen=True, eq=False)
class Exemptions:
    """What one request may write in spite of its policy. Tokens that fare alike share a variant."""

    allowed: np.ndarray  # int32: the units that are exempt in every mode
    quoted: np.ndarray  # int32: the units that are exempt in `quoted_modes`
    quoted_modes: int  # a bit for each mode
    tokens: np.ndarray  # [tokens] ids, ascending: those whose bias this may change
    variant: np.ndarray  # [tokens]
    bias: np.ndarray  # [groups, variants] float32, and zero where the token is a crosser
    starts_name: np.ndarray  # [variants] bool: the token is weighed in ANSWER in place of OPENING

"""Masks and regions laid out as the back ends' tables, and policies compiled against them."""

from functools import lru_cache
from itertools import combinations

import numpy as np

from vllm_hangul_bias.automaton.markers import (
    Markers,
    ThinkingIds,
    control_name,
    vocabulary_markers,
)
from vllm_hangul_bias.automaton.regions import Regions, build_regions
from vllm_hangul_bias.automaton.weights import KindWeigher, quoting_modes, sparse_rows
from vllm_hangul_bias.categories.masks import Masks
from vllm_hangul_bias.policy.policy import Policy
from vllm_hangul_bias.tokenizer.vocabulary import Vocabulary
from vllm_hangul_bias_kernels import tables as t

BLOCK = 2048
CACHED_POLICIES = 512
# A class's traits: a bit for each mode that a region's edge within the token may involve, and:
_CONTINUES = 1 << t.MODES


class Rules:
    """Everything that one model's requests share. Building it takes a few tenths of a second.

    vocab_size: the width of the logits, which may differ from the tokenizer's either way.
    thinking: the ids of the markers that start and end a thought, if the vocabulary won't do.
    """

    def __init__(
        self,
        masks: Masks,
        vocab_size: int | None = None,
        *,
        thinking: ThinkingIds | None = None,
        reasoning_parser: bool = False,
        block: int = BLOCK,
    ) -> None:
        self.masks = masks
        self.weigher = KindWeigher(masks, reasoning_parser=reasoning_parser)
        vocabulary = masks.vocabulary
        vocab_size = vocab_size or len(vocabulary)
        blocks = -(-vocab_size // block)
        tokens = max(len(vocabulary), blocks * block) + 1

        markers = vocabulary_markers(vocabulary, thinking)
        regions = build_regions(markers.patterns)
        symbols, offsets = _symbols(vocabulary, markers, tokens)
        traits = _traits(symbols, offsets, regions)
        token_class, self._class_traits, members = _refine_classes(masks, traits, self.weigher)
        self._class_members, self._class_starts = sparse_rows(members)
        self._is_broken = members[:, t.INVALID]

        in_range = token_class[:vocab_size]
        self._edge_tokens = np.flatnonzero(traits[:vocab_size] % _CONTINUES).astype(np.int32)
        self._block_edges = np.arange(blocks + 1) * block
        continuations = np.flatnonzero(traits[:vocab_size] & _CONTINUES).astype(np.int32)
        is_fragment = members[:, masks.alphabet.character_kinds : masks.alphabet.kinds].any(axis=1)
        self.tables = t.Tables(
            vocab_size=vocab_size,
            block=block,
            symbols=symbols,
            offsets=offsets,
            token_class=token_class,
            units=masks.alphabet.units,
            transitions=regions.transitions,
            region_modes=regions.modes,
            class_kind=self._class_members[np.append(self._class_starts[1:], 0) - 1],
            continuations=continuations,
            continuation_starts=self._by_block(continuations),
            fragments=np.flatnonzero((is_fragment | self._is_broken)[in_range]).astype(np.int32),
            kinds=members.shape[1],
            max_crossers=len(self._edge_tokens),
        )
        self.compile = lru_cache(CACHED_POLICIES)(self._compile)

    def _compile(self, policy: Policy) -> t.PolicyTables:
        """Return a policy's tables. Raises ValueError if it names an ID list that is not here."""
        boost, penalty = self.weigher.weigh(policy)
        quoting = quoting_modes(policy)
        class_boost = self._over_classes(np.maximum, boost)
        class_penalty = self._over_classes(np.minimum, penalty)

        differs = np.zeros(boost.shape[1], dtype=np.int32)
        for one, other in combinations(range(t.MODES), 2):
            unequal = (boost[one] != boost[other]) | (penalty[one] != penalty[other])
            if (quoting >> one ^ quoting >> other) & 1:
                unequal |= penalty[one] < 0
            # A bit for each set of modes that holds both.
            pair = 1 << one | 1 << other
            differs[unequal] |= sum(
                1 << modes for modes in range(_CONTINUES) if modes & pair == pair
            )
        class_differs = self._over_classes(np.bitwise_or, differs)
        crosses = (class_differs >> self._class_traits % _CONTINUES & 1 == 1) & ~self._is_broken

        class_bias = np.empty((t.MODES + 1, len(crosses)), dtype=np.float32)
        class_bias[: t.MODES] = t.combine(class_boost, class_penalty, self._is_broken) * ~crosses
        class_bias[t.INSIDE] = np.where(self._class_traits & _CONTINUES, 0, t.BROKEN)
        class_bias += 0.0  # so that no zero is negative
        weighted = (class_boost != class_penalty).any(axis=0) & ~self._is_broken
        crossers = self._edge_tokens[crosses.take(self.tables.token_class[self._edge_tokens])]
        quotable = penalty[quoting >> np.arange(t.MODES) & 1 == 1].min(axis=0, initial=0) < 0
        quotable[[t.INVALID, t.UNASSIGNED]] = False
        return t.PolicyTables(
            boost=boost,
            penalty=penalty,
            class_bias=class_bias,
            class_weighted=weighted,
            crossers=crossers,
            crosser_starts=self._by_block(crossers),
            quotable=quotable,
            quoting_modes=quoting,
            allowed=t.units_of(self.tables.units, policy.allow),
        )

    def _over_classes(self, reduction: np.ufunc, by_kind: np.ndarray) -> np.ndarray:
        members = by_kind.take(self._class_members, axis=-1)
        return reduction.reduceat(members, self._class_starts, axis=-1)

    def _by_block(self, tokens: np.ndarray) -> np.ndarray:
        return np.searchsorted(tokens, self._block_edges).astype(np.int32)


def _symbols(
    vocabulary: Vocabulary, markers: Markers, tokens: int
) -> tuple[np.ndarray, np.ndarray]:
    """Spell `tokens` ids in symbols. Those that write no text are one control symbol."""
    lengths = np.diff(vocabulary.offsets)
    is_text = np.zeros(tokens, dtype=bool)
    is_text[: len(vocabulary)] = ~vocabulary.is_control & (lengths > 0)
    sizes = np.ones(tokens, dtype=np.int32)
    sizes[is_text] = lengths[is_text[: len(vocabulary)]]
    offsets = np.append(0, np.cumsum(sizes)).astype(np.int32)
    symbols = np.full(offsets[-1], t.CONTROL_SYMBOL, dtype=np.int16)
    symbols[np.repeat(is_text, sizes)] = vocabulary.data[
        np.repeat(is_text[: len(lengths)], lengths)
    ]
    for token in vocabulary.control_ids:
        symbols[offsets[token]] += (
            markers.kinds.get(control_name(vocabulary, token), t.CONTROL) - t.CONTROL
        )
    return symbols, offsets


def _traits(symbols: np.ndarray, offsets: np.ndarray, regions: Regions) -> np.ndarray:
    """Return each token's traits. Only a symbol before its last can change a mode within it."""
    modes = regions.modes
    mode_bits = (1 << regions.transitions % 4).astype(np.uint8)
    bits_before = np.bitwise_or.reduce(mode_bits, axis=1)[:, None]
    bits_after = bits_before[regions.transitions >> 2, 0]
    # From an unsettled region every token is walked anyway.
    changes = (bits_before != bits_after) & (modes < t.UNSETTLED)[:, None]
    by_column = np.bitwise_or.reduce((bits_before | bits_after) * changes, axis=0)
    by_symbol = np.zeros(t.CONTROL_SYMBOL + t.CONTROL_KINDS, dtype=np.uint8)
    by_symbol[:128] = by_column[:128]
    by_symbol[128:256] = np.bitwise_or.reduce(by_column[t.SYLLABLE :])
    bits = by_symbol[symbols]
    bits[offsets[1:] - 1] = 0
    traits = np.bitwise_or.reduceat(bits, offsets[:-1])
    traits[symbols[offsets[:-1]] >> 6 == 2] = _CONTINUES
    return traits


def _refine_classes(
    masks: Masks, traits: np.ndarray, weigher: KindWeigher
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split the masks' classes by traits. Returns token classes, class traits and class kinds."""
    classes = len(masks.class_kinds)
    members = np.zeros((classes + 1, weigher.kinds), dtype=bool)
    members[:classes, : masks.alphabet.kinds] = masks.class_kinds
    members[np.arange(classes), masks.alphabet.kinds + masks.class_token_kind] = True
    members[classes, t.CONTROL] = True  # for ids past the tokenizer's end

    key = np.full(len(traits), classes)
    key[: len(masks.token_class)] = masks.token_class
    key = key * (2 * _CONTINUES) + traits
    sizes = np.bincount(key)
    # The commonest first, so that most lookups in a policy's table share a cache line.
    keys = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    if len(keys) > np.iinfo(np.int16).max:
        raise ValueError("The ID lists overlap in too many ways. Use fewer of them.")
    number = np.zeros(len(sizes), dtype=np.int16)
    number[keys] = np.arange(len(keys))
    original, class_traits = np.divmod(keys, 2 * _CONTINUES)
    return number[key], class_traits, members[original]

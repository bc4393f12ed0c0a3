"""Lay out a vocabulary as the back ends' tables, and compile policies against them."""

from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from vllm_hangul_bias.automaton.exemptions import Exempter
from vllm_hangul_bias.automaton.markers import Markers, vocabulary_markers
from vllm_hangul_bias.automaton.moves import build_automaton
from vllm_hangul_bias.automaton.patches import ExemptPatches, Patches
from vllm_hangul_bias.automaton.profiles import LOWEST_MODE, MODE_SETS, Profiles
from vllm_hangul_bias.automaton.ragged import spans
from vllm_hangul_bias.automaton.regions import Regions, build_regions
from vllm_hangul_bias.automaton.segments import Segments
from vllm_hangul_bias.automaton.spelling import CONTINUING_LEADS, Spelling
from vllm_hangul_bias.automaton.text import TextReader
from vllm_hangul_bias.automaton.walk import Walker
from vllm_hangul_bias.automaton.weights import CODE_MODES, KindWeigher, token_bias
from vllm_hangul_bias.categories.masks import Masks, build_masks
from vllm_hangul_bias.policy.policy import Policy, Reading
from vllm_hangul_bias_kernels import tables as t

if TYPE_CHECKING:
    from vllm_hangul_bias.automaton.prompts import PromptReader

CACHED_POLICIES = 512
CACHED_EXEMPTIONS = 64
_TOKEN_BITS = (1 << 32) - 1
# Modes in which a prompt's characters are always exempt together, or not at all.
_QUOTING_CLASS = np.zeros(t.MODES, dtype=np.float32)
_QUOTING_CLASS[[t.CODE, t.JSON, t.JSON_GLOSS]] = (1, 2, 2)


class Rules:
    """Everything that one model's requests share. It takes some tenths of a second, so keep it.

    vocab_size: the width of the logits, which may differ from the tokenizer's either way.
    tokenizer: a live one, whose chat template shows where a prompt's turns start.
    markers: those of thoughts and tool calls, in place of the ones that the vocabulary shows.
    reasoning_parser: whether the server hides thoughts from the user.
    regions: in place of those that follow from the markers.
    """

    def __init__(
        self,
        masks: Masks,
        vocab_size: int | None = None,
        *,
        tokenizer: Any = None,
        markers: Markers | None = None,
        reasoning_parser: bool = False,
        regions: Regions | None = None,
    ) -> None:
        vocabulary, alphabet = masks.vocabulary, masks.alphabet
        vocab_size = vocab_size or len(vocabulary)
        tokens = max(len(vocabulary), vocab_size) + 1
        self.masks, self._tokenizer = masks, tokenizer
        self.markers = markers or vocabulary_markers(vocabulary)
        self.weigher = KindWeigher(masks, reasoning_parser=reasoning_parser)
        self.automaton = build_automaton(regions or build_regions(self.markers.patterns), alphabet)
        spelling = Spelling(vocabulary, self.markers, alphabet.decoder, tokens)
        token_kind = np.full(tokens, self.weigher.past_the_end, dtype=np.int32)
        token_kind[: len(vocabulary)] = alphabet.kinds + masks.class_token_kind[masks.token_class]

        moves = self.automaton.moves
        self._segments = Segments(masks, self.automaton, tokens)
        self._profiles = profiles = Profiles(self._segments, spelling, token_kind, self.automaton)
        token_profile = profiles.of_shape.take(profiles.token_shape, axis=1)
        may_cross = (profiles.is_uncertain | profiles.holds_escape) & ~profiles.is_broken
        shapes = profiles.token_shape[:vocab_size]
        edges = tuple(np.flatnonzero(may_cross[own].take(shapes)) for own in profiles.of_shape)
        # Each profile's edges, as `group << 32 | token`, so that a policy reads only its own.
        keys = np.concatenate([group << 32 | ids for group, ids in enumerate(edges)])
        key_profiles = token_profile[keys >> 32, keys & _TOKEN_BITS]
        self._edges = keys[np.argsort(key_profiles, kind="stable")]
        self._edge_starts = np.append(
            0, np.bincount(key_profiles, minlength=len(may_cross)).cumsum()
        )
        leads = [CONTINUING_LEADS[expected] for expected in range(t.EXPECTATIONS)]
        lead = spelling.lead[:vocab_size]
        self.tables = t.Tables(
            vocab_size=vocab_size,
            decoder=alphabet.decoder,
            moves=moves,
            symbols=spelling.symbols,
            offsets=spelling.offsets,
            token_kind=token_kind,
            token_profile=token_profile,
            continuers=tuple(np.flatnonzero((lead >= r.start) & (lead < r.stop)) for r in leads),
            continuer_profiles=profiles.lead_starts[[(r.start, r.stop) for r in leads]],
            kinds=self.weigher.kinds,
            profiles=len(profiles.starts),
            edges=edges,
        )
        self.walker = Walker(self.tables)
        self.text = TextReader(masks, self.markers, self.walker)
        self.compile = lru_cache(CACHED_POLICIES)(self._compile)
        self._exempt = lru_cache(CACHED_EXEMPTIONS)(self._with_exemptions)

    @classmethod
    def for_tokenizer(cls, tokenizer: Any, vocab_size: int | None = None) -> "Rules":
        """Return the rules for a hub name, a folder, a tokenizer's file or a live tokenizer.

        >>> Rules.for_tokenizer("HuggingFaceTB/SmolLM2-135M-Instruct").tables.vocab_size
        49152
        """
        # Imported here, so that a mask file can be used with no tokenizer library.
        from vllm_hangul_bias.tokenizer import load_vocabulary, vocabulary_of

        if isinstance(tokenizer, str):
            return cls(build_masks(load_vocabulary(tokenizer)), vocab_size)
        return cls(build_masks(vocabulary_of(tokenizer)), vocab_size, tokenizer=tokenizer)

    def patches(self, reading: Reading) -> Patches:
        """Return the biases of a request: its policy's, less what it may copy or is allowed."""
        if reading.policy.allow or reading.names or reading.source or reading.latin_names:
            return self._exempt(reading)
        return self.compile(reading.policy)

    def warm_up(self) -> None:
        """Build now what would otherwise be built for the first request that needs it."""
        reading = self.prompts.read_text(Policy("auto"), "AWS의 漢字")
        self.patches(reading)

    @cached_property
    def prompts(self) -> "PromptReader":
        # Imported here, so that a mask file can be used with no Unicode library.
        from vllm_hangul_bias.automaton.prompts import PromptReader

        return PromptReader(self.masks.vocabulary, self._tokenizer)

    @cached_property
    def exempter(self) -> Exempter:
        return Exempter(self.masks, self.tables, self._segments, self._profiles)

    @cached_property
    def fragments(self) -> np.ndarray:
        """The ids that are not whole characters, and so may end inside one."""
        masks = self.masks
        kinds = masks.class_kinds
        by_class = kinds[:, masks.alphabet.character_kinds :].any(axis=1) | kinds[:, t.INVALID]
        return np.flatnonzero(by_class[masks.token_class[: self.tables.vocab_size]])

    def _with_exemptions(self, reading: Reading) -> Patches:
        # `allow` is all exemptions, so policies that differ only there share their tables.
        shared = self.compile(replace(reading.policy, allow=""))
        modes = CODE_MODES if reading.source_in_json else [t.CODE]
        exemptions = self.exempter.exempt(
            shared.tables,
            allowed=reading.policy.allow + reading.names,
            quoted=reading.source,
            quoted_modes=sum(1 << mode for mode in modes),
            names=reading.latin_names,
        )
        return ExemptPatches(shared, exemptions) if exemptions else shared

    def _compile(self, policy: Policy) -> Patches:
        """Return a policy's biases. Raises ValueError if it names an ID list that is not here."""
        profiles = self._profiles
        boost, penalty = self.weigher.weigh(policy)
        kinds, mode_sets = np.divmod(profiles.cells, MODE_SETS)
        modes = LOWEST_MODE[mode_sets]
        boosts, penalties = (w[modes, kinds].take(profiles.members) for w in (boost, penalty))
        bias = token_bias(boosts, penalties, profiles.starts)
        bias[profiles.is_broken] = t.BROKEN

        quotes_in_code = policy.quote not in ("always", "never")
        quoting = (penalty < 0) * _QUOTING_CLASS[:, None] * quotes_in_code
        by_mode = np.array([boost, penalty, quoting]).take(kinds, axis=2)
        differs = (by_mode != by_mode[:, modes, np.arange(len(kinds))][:, None]).any(axis=0)
        varies = (differs & (mode_sets >> np.arange(t.MODES)[:, None] & 1 == 1)).any(axis=0)
        is_crosser = np.logical_or.reduceat(varies.take(profiles.members), profiles.starts)
        is_crosser = (is_crosser | profiles.holds_escape) & ~profiles.is_broken
        tables = t.PolicyTables(
            boost=boost,
            penalty=penalty,
            is_free=self.weigher.is_free(penalty),
            bias=bias,
            is_crosser=is_crosser,
            crossers=self._crossers(is_crosser),
        )
        return Patches(self.walker, tables)

    def _crossers(self, is_crosser: np.ndarray) -> tuple[np.ndarray, ...]:
        keys = np.sort(self._edges[spans(self._edge_starts, np.flatnonzero(is_crosser))[0]])
        starts = keys.searchsorted(np.arange(len(self.tables.edges) + 1) << 32).tolist()
        keys &= _TOKEN_BITS
        return tuple(keys[start:stop] for start, stop in pairwise(starts))

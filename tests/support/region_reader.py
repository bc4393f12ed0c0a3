"""Run the regions' table on text, with no tokenizer and no policy."""

import re
from functools import cache

from vllm_hangul_bias.automaton.format_setting import parse_markers
from vllm_hangul_bias.automaton.markers import vocabulary_markers
from vllm_hangul_bias.automaton.regions import Grammar, build_regions
from vllm_hangul_bias.categories.character_kinds import character_kinds
from vllm_hangul_bias.tokenizer.vocabulary import Vocabulary
from vllm_hangul_bias_kernels import tables as t

MODE_NAMES = {
    **{t.ANSWER: "answer", t.GLOSS: "gloss", t.CODE: "code", t.THINKING: "thinking"},
    **{t.JSON: "json", t.JSON_GLOSS: "json_gloss"},
}


def byte_vocabulary(controls):
    tokens = [bytes([byte]) for byte in range(256)] + [name.encode() for name in controls]
    return Vocabulary(tokens, frozenset(range(256, len(tokens))))


class RegionReader:
    """`controls` are the names of the model's control tokens."""

    def __init__(self, controls=(), markers=None, reasoning_parser=None):
        self.markers = vocabulary_markers(
            byte_vocabulary(controls), None, parse_markers(markers), reasoning_parser
        )
        self.regions = build_regions(self.markers.patterns)
        self._item = re.compile("|".join([*map(re.escape, controls), "."]), re.DOTALL)

    def items(self, text):
        """Cut text into characters and names of control tokens."""
        return self._item.findall(text)

    def column(self, item):
        if len(item) > 1:
            return self.markers.kinds.get(item, t.CONTROL)
        kinds, covers = character_kinds()
        kind = kinds[ord(item)]
        return (
            kind if kind < t.OTHER else t.OTHER_LETTER if covers["other_scripts"][kind] else t.OTHER
        )

    def read(self, items, prompt=(), grammar=Grammar.NONE):
        """Yield each item's mode, and whether an escape would be read in its place."""
        regions, region = self.regions, grammar
        for column in [*map(self.column, prompt), t.BEGIN]:
            region = regions.next_region[region, column]
        for column in map(self.column, items):
            yield MODE_NAMES[regions.mode[region, column]], regions.reads_escapes[region]
            region = regions.next_region[region, column]

    def modes(self, text):
        return [mode for mode, _ in self.read(self.items(text))]


region_reader = cache(RegionReader)

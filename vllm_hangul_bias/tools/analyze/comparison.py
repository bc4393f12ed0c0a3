"""Lay analyses side by side: the rows that the terminal and the page both show."""

from collections.abc import Callable, Sequence
from typing import Any

from vllm_hangul_bias.automaton.markers import vocabulary_markers
from vllm_hangul_bias.categories import characters
from vllm_hangul_bias.categories.names import TOKEN_CATEGORIES
from vllm_hangul_bias.tools.analyze.census import CONTROL, FRAGMENT
from vllm_hangul_bias.tools.analyze.coverage import EVERYDAY, OUTCOMES, SYLLABLES
from vllm_hangul_bias.tools.analyze.measure import Analysis

SYLLABLE_GROUPS = {
    "ks_x_1001": f"The {len(EVERYDAY):,} everyday syllables",
    "all": f"All {len(SYLLABLES):,} syllables",
}
OUTCOME_LABELS = {name: name.replace("_", " ") for name in OUTCOMES} | {"unknown": "lost"}
# For each rate in `Cost`: its label, its format and its meaning.
COSTS = {
    "tokens_per_character": (
        "tokens per character",
        "{:.3f}",
        "The text's tokens, divided by its characters other than white space.",
    ),
    "tokens_per_word": (
        "tokens per word",
        "{:.2f}",
        "The text's tokens, divided by its words. A word is whatever stands between spaces.",
    ),
    "ratio_to_english": (
        "ratio to English",
        "{:.2f}",
        "The tokens of the Korean, divided by those of its English. At 1, both cost the same.",
    ),
    "unknown_rate": (
        "unknown tokens",
        "{:.2%}",
        "The share of tokens that only say that the vocabulary could not spell something.",
    ),
    "lost_rate": (
        "characters lost",
        "{:.2%}",
        "The share of characters that the model never sees, because they are unknown or dropped.",
    ),
}
Rows = dict[str, list[str]]


def scripts_by_size(analyses: Sequence[Analysis]) -> list[str]:
    """Return the scripts that any of the models has a token of: Hangul, then the largest."""
    size = {s: sum(a.census.counts[s] for a in analyses) for s in characters.SCRIPTS}
    return [
        "hangul",
        *sorted((s for s in size if size[s] and s != "hangul"), key=lambda s: -size[s]),
    ]


def comparison(analyses: Sequence[Analysis], max_scripts: int | None = None) -> dict[str, Rows]:
    """Return {section: {label: a cell for each model}}."""

    def row(value_of: Callable[[Analysis], Any], form: str = "{:,}") -> list[str]:
        return ["-" if value is None else form.format(value) for value in map(value_of, analyses)]

    def counts(names: Sequence[str]) -> Rows:
        return {name: [f"{a.census.counts[name]:,}" for a in analyses] for name in names}

    scripts = scripts_by_size(analyses)
    by_script = counts(scripts[:max_scripts])
    if max_scripts is not None and (rest := scripts[max_scripts:]):
        by_script[f"{len(rest)} more scripts"] = row(lambda a: len(a.census.ids(*rest)))
    sections = {
        "Vocabulary": {
            "family": row(lambda a: a.family, "{}"),
            "ids": row(lambda a: a.vocab_size),
            "format": row(lambda a: vocabulary_markers(a.census.masks.vocabulary).names, "{}"),
        },
        "Cost of Korean": {
            label: row(lambda a, name=name: getattr(a.cost, name), form)  # type: ignore[misc]
            for name, (label, form, _) in COSTS.items()
        },
    }
    for group, title in SYLLABLE_GROUPS.items():
        sections[title] = {
            label: [f"{a.coverage[group][outcome]:,}" for a in analyses]
            for outcome, label in OUTCOME_LABELS.items()
            if outcome != "more_tokens" or any(a.coverage[group][outcome] for a in analyses)
        }
    return sections | {
        "Tokens by category": counts([*TOKEN_CATEGORIES, FRAGMENT, CONTROL]),
        "Tokens by script": by_script,
        "Tokens by common character": counts([*characters.COMMON, "cjk_punctuation"]),
    }

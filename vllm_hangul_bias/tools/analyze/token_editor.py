"""An analysis in the shapes that Sionic's Llama4 Token Editor writes."""

import json
from dataclasses import asdict

from vllm_hangul_bias.tools.analyze.census import CONTROL
from vllm_hangul_bias.tools.analyze.comparison import scripts_by_size
from vllm_hangul_bias.tools.analyze.measure import Analysis
from vllm_hangul_bias.tools.readers.id_lists import format_token_bias

ANALYSIS_FILE = "token_category_analysis.json"
_CATEGORIZED = (
    "pure_english",
    "english_containing",
    "hangul_possible",
    "complete_hangul",
    "special_char",
)
_CATEGORIES = (*_CATEGORIZED, "uncategorized")
ID_FILES = {
    "categorized_token_ids.txt": _CATEGORIZED,
    "uncategorized_token_ids.txt": ("uncategorized",),
}


def analysis_json(analysis: Analysis) -> str:
    """Return Token Editor's object, with our own measures under further keys."""
    census = analysis.census
    total = analysis.vocab_size - census.min_token_id - census.counts[CONTROL]
    return json.dumps(
        {
            "model_id": analysis.model,
            "max_token_id": analysis.vocab_size - 1,
            "vocab_size": analysis.vocab_size,
            "statistics": {"total_tokens": total} | {n: census.counts[n] for n in _CATEGORIES},
            "family": analysis.family,
            "min_token_id": census.min_token_id,
            "scripts": {name: census.counts[name] for name in scripts_by_size([analysis])},
            "syllables": analysis.coverage,
            "cost": asdict(analysis.cost),
            "token_ids": {name: census.ids(name) for name in _CATEGORIES},
        }
    )


def id_files(analysis: Analysis) -> dict[str, str]:
    """Return the name and the text of each list."""
    return {
        name: format_token_bias(analysis.census.ids(*categories))
        for name, categories in ID_FILES.items()
    }

"""Analyses as one page, with charts and a searchable token list."""

from base64 import b64encode
from collections.abc import Sequence
from typing import Any

from vllm_hangul_bias.tokenizer.byte_spellings import BYTE_OF_CODE_POINT
from vllm_hangul_bias.tools.analyze import comparison
from vllm_hangul_bias.tools.analyze.census import Census
from vllm_hangul_bias.tools.analyze.measure import Analysis
from vllm_hangul_bias.tools.analyze.verdict import verdict
from vllm_hangul_bias.tools.html_page import render_page

CHARTED_SCRIPTS = 6


def analysis_page(analyses: Sequence[Analysis]) -> str:
    censuses = [analysis.census for analysis in analyses]
    return render_page(
        "analysis.html",
        analyses=analyses,
        verdict=verdict(analyses),
        sections=comparison.comparison(analyses),
        costs=comparison.COSTS,
        syllable_groups=comparison.SYLLABLE_GROUPS,
        outcomes=comparison.OUTCOME_LABELS,
        scripts=comparison.scripts_by_size(analyses)[:CHARTED_SCRIPTS],
        categories=sorted({name for c in censuses for name, count in c.counts.items() if count}),
        token_data={"lists": list(map(_token_list, censuses)), "byteLevel": BYTE_OF_CODE_POINT},
    )


def _token_list(census: Census) -> dict[str, Any]:
    vocabulary = census.masks.vocabulary
    return {
        "bytes": b64encode(vocabulary.data.tobytes()).decode(),
        "lengths": list(map(len, vocabulary.tokens)),
        "classes": census.token_class.tolist(),
        "categories": census.class_categories,
        "first": census.min_token_id,
    }

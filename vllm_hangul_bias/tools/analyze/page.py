"""Analyses as one page, with charts and a searchable token list."""

from collections.abc import Sequence

from vllm_hangul_bias.tools.analyze import comparison
from vllm_hangul_bias.tools.analyze.coverage import OUTCOMES
from vllm_hangul_bias.tools.analyze.measure import Analysis
from vllm_hangul_bias.tools.html_page import render_page

CHARTED_SCRIPTS = 6


def analysis_page(analyses: Sequence[Analysis]) -> str:
    return render_page(
        "analysis.html",
        analyses=analyses,
        sections=comparison.comparison(analyses),
        costs=comparison.COSTS,
        syllable_groups=comparison.SYLLABLE_GROUPS,
        outcomes=OUTCOMES,
        scripts=comparison.scripts_by_size(analyses)[:CHARTED_SCRIPTS],
        token_lists=[
            {
                # A byte that is no character travels as a lone surrogate, U+DC80 to U+DCFF.
                "texts": [
                    t.decode(errors="surrogateescape") for t in census.masks.vocabulary.tokens
                ],
                "classes": census.token_class.tolist(),
                "categories": census.class_categories,
                "first": census.min_token_id,
            }
            for census in (analysis.census for analysis in analyses)
        ],
    )

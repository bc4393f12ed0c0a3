"""The page of `analyze --html`, in a real browser with no network."""

import pytest

from support.browser import open_page
from support.families import model_of, save_folder, small_backend
from vllm_hangul_bias.cli import main

pytestmark = pytest.mark.browser
HOSTILE = ["x</script><script>alert(1)</script>", "<!--<script", "x<img src=x onerror=alert(1)>"]


def found(page, query):
    page.fill("#search", query)
    return [row.locator("td").all_text_contents() for row in page.locator("#tokens tr").all()]


def test_tokens_and_names_stay_text(tmp_path):
    backend = small_backend()
    backend.add_tokens(["</script>", *HOSTILE, "x\u202ey"])
    model = save_folder(tmp_path / "<b>{{ 1 }}", backend)
    assert main(["analyze", model, "--html", str(tmp_path / "page.html")]) == 0
    with open_page(tmp_path / "page.html") as page:
        for token in ["</script>", *HOSTILE]:
            assert found(page, token)[0][:2] == [str(backend.token_to_id(token)), token]
        assert found(page, "x\u202e")[0][1] == "x\\u{202e}y"
        assert page.locator("#figures thead th").all_text_contents() == [model]
        assert page.locator("img, b").count() == 0


def test_charts_and_search_on_real_vocabularies(tmp_path):
    models = [model_of("sentencepiece"), model_of("qwen")]
    assert main(["analyze", *models, "--html", str(tmp_path / "page.html")]) == 0
    with open_page(tmp_path / "page.html") as page:
        bars = page.locator("#scripts figure").first.locator(".bar").all()
        mistral, qwen = (bar.bounding_box()["width"] for bar in bars)
        cells = page.locator("#figures tr", has=page.get_by_text("hangul", exact=True))
        counts = [int(cell.replace(",", "")) for cell in cells.locator("td").all_text_contents()]
        assert mistral / qwen == pytest.approx(counts[0] / counts[1], abs=0.01)

        assert found(page, "238")[0][:3] == ["238", "\\xeb", "eb"]
        page.select_option("#model", index=1)
        assert found(page, "ea b0 80")[0][1:] == [
            "가",
            "ea b0 80",
            "hangul, complete_hangul, hangul_possible",
        ]
        page.fill("#search", "")
        page.select_option("#category", "complete_hangul")
        assert page.text_content("#found") == "25 of 3,495 tokens"
        page.click("#more")
        assert page.locator("#tokens tr").count() == 225
        assert found(page, "no such token") == []

        page.set_viewport_size({"width": 375, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 375

"""The page of `analyze --html`, in a real browser with no network."""

import unicodedata

import pytest

from support.browser import open_page
from support.families import model_of, save_folder, small_backend
from support.vocabularies import ranks
from vllm_hangul_bias.cli import main

pytestmark = pytest.mark.browser
HOSTILE = ["x</script><script>alert(1)</script>", "<!--<script", "x<img src=x onerror=alert(1)>"]


def found(page, query):
    page.fill("#search", query)
    return rows(page)


def rows(page):
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return page.locator("#tokens tr").evaluate_all(cells)


@pytest.fixture(scope="module")
def real_page(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "page.html"
    models = map(model_of, ("sentencepiece", "qwen", "tiktoken"))
    assert main(["analyze", *models, "--html", str(path)]) == 0
    return path


def test_tokens_and_names_stay_text(tmp_path):
    backend = small_backend()
    backend.add_tokens(["</script>", *HOSTILE, "x\u202ey"])
    model = save_folder(tmp_path / "<b>{{ 1 }}", backend)
    assert main(["analyze", model, "--html", str(tmp_path / "page.html")]) == 0
    with open_page(tmp_path / "page.html") as page:
        for token in ["</script>", *HOSTILE]:
            assert found(page, token)[0][:2] == [str(backend.token_to_id(token)), token]
        assert found(page, "x\u202e")[0][1] == "x\\u{202e}y"
        assert page.locator("#figures thead th").all_text_contents() == ["<b>{{ 1 }}"]
        assert page.locator("img, b").count() == 0


def test_charts_and_search_on_real_vocabularies(real_page):
    with open_page(real_page) as page:
        bars = page.locator("#scripts figure").first.locator(".bar").all()
        mistral, qwen, _ = (bar.bounding_box()["width"] for bar in bars)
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


def test_it_opens_with_the_verdict_and_explains_each_measure(real_page):
    with open_page(real_page) as page:
        names = page.locator("#figures thead th").all_text_contents()
        assert names == ["tokenizer.model.v1", "qwen-1", "llama3"]
        assert page.text_content("h1 + p").startswith("Korean is cheapest in llama3, at 0.")
        terms = page.locator("#meanings dt").all_text_contents()
        explained = set(", ".join(terms).split(", "))
        for section in page.locator("#figures tbody").all():
            title, *labels = section.locator("th").all_text_contents()
            assert title in explained or explained.issuperset(labels)


def test_a_token_is_found_however_it_is_spelled(real_page):
    spellings = {
        "\\n": b"\n",
        "\\\\n": b"\\n",
        "Ġthe": b" the",
        "▁the": b" the",
        "ê°Ģ": "가".encode(),
        "<0xEA>": b"\xea",
        unicodedata.normalize("NFD", "습니다"): "습니다".encode(),
        "ea ": b"\xea",
        "EA B0 8": "가".encode(),
        "be": b"be",
    }
    with open_page(real_page) as page:
        page.select_option("#model", index=1)
        for query, token in spellings.items():
            assert found(page, query)[0][0] == str(ranks("qwen")[token]), query
        page.fill("#search", "ea b0")
        holding = sum(b"\xea\xb0" in token for token in ranks("qwen"))
        assert page.text_content("#found") == f"25 of {holding} tokens"


def test_whatever_a_row_shows_finds_that_row(real_page):
    with open_page(real_page) as page:
        page.select_option("#model", index=1)
        for category in ("fragment", "unprintable", "space", "control"):
            page.select_option("#category", category)
            listed = found(page, "")[::3]
            assert listed
            for row in listed:
                for cell in row[:3]:
                    assert row in found(page, cell)[:3], cell


def test_the_controls_and_the_list_agree_after_back(real_page):
    with open_page(real_page) as page:
        page.select_option("#model", index=2)
        page.select_option("#category", "complete_hangul")
        before = found(page, "니다")
        page.goto("about:blank")
        page.go_back()
        controls = [page.input_value(name) for name in ("#model", "#category", "#search")]
        assert controls == ["2", "complete_hangul", "니다"]
        assert rows(page) == before
        assert before[0][0] == str(ranks("llama3")["니다".encode()])


def test_it_fits_a_phone(real_page):
    with open_page(real_page) as page:
        page.set_viewport_size({"width": 390, "height": 700})
        page.select_option("#model", index=1)
        for query in ("-" * 64, "습니다"):
            assert found(page, query)
            edges = "all => all.map(element => element.getBoundingClientRect().right)"
            assert max(page.locator("body *").evaluate_all(edges)) <= 390
            assert page.evaluate("document.documentElement.scrollWidth") <= 390
        token = page.locator("#tokens code").first
        assert token.text_content() == "습니다"
        assert token.evaluate("code => code.getClientRects().length") == 1
        verdict = page.locator(".verdict").bounding_box()
        assert verdict["y"] + verdict["height"] < 700

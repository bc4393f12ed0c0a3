"""The evaluation page in Chromium."""

import json
from pathlib import Path

import pytest

from support.browser import open_page
from support.chat_server import tool_call
from support.evaluation import write_prompts
from support.server import MODEL
from vllm_hangul_bias.cli import main

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def real_page(tmp_path_factory):
    """A real model's answers under four policies, three of them a sweep."""
    folder = tmp_path_factory.mktemp("page")
    rows = [
        {"system": "Be brief.", "prompt": "Name three colors."},
        {"prompt": "Say this: https://example.com/" + "a" * 60},
        {"prompt": "감사합니다"},
    ]
    (folder / "prompts.jsonl").write_text("\n".join(map(json.dumps, rows)))
    options = ["--policy=auto", "--policy=ko", "--sweep=latin=0,-4,ban", "--temperature=0"]
    files = [f"--prompts={folder}/prompts.jsonl", f"-o={folder}/a.jsonl", f"--html={folder}/a.html"]
    assert main(["eval", MODEL, "--max-tokens=6", *options, *files]) == 0
    return folder / "a.html"


def test_the_page_opens_with_the_verdict_and_explains_each_measure(real_page):
    with open_page(real_page) as page:
        page.set_viewport_size({"width": 390, "height": 700})
        verdict = page.locator(".verdict")
        assert "With no policy, " in verdict.inner_text()
        assert verdict.bounding_box()["y"] + verdict.bounding_box()["height"] < 400
        assert "More harm than good" in page.locator("#verdicts li").last.inner_text()
        rows = page.locator("tr[data-measure]").count()
        # Only the counts of answers and of failures go without a sentence.
        assert page.locator("tr[data-measure] th .note:visible").count() == rows - 2 > 12


@pytest.mark.parametrize("width", [390, 900])
def test_the_page_fits(real_page, width):
    with open_page(real_page) as page:
        page.set_viewport_size({"width": width, "height": 700})
        edges = "all => all.map(one => one.getBoundingClientRect().right)"
        assert max(page.locator("body *").evaluate_all(edges)) <= width
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert min(one.bounding_box()["width"] for one in page.locator(".answer").all()) > 250
        labels = page.locator("#sweep text").all()
        assert min(label.bounding_box()["height"] for label in labels[:8]) >= 11


def test_the_filter_and_the_answers_agree_after_back(real_page):
    with open_page(real_page) as page:
        page.select_option("#filter", "failed")
        page.goto("about:blank")
        page.go_back()
        page.wait_for_function("() => document.getElementById('filter').value === 'failed'")
        page.locator("article").first.wait_for(state="hidden")
        assert page.locator("#shown").inner_text() == "0 of 3"


def test_roles_changed_words_and_losses_are_shown(mock, evaluate):
    tools = [{"type": "function", "function": {"name": "open"}}]
    write_prompts(
        [{"prompt": "안녕"}, {"system": "짧게", "prompt": "報告書 파일 열어", "tools": tools}]
    )

    def script(request):
        if request.prompt == "안녕":
            return f"오늘은 {'날씨가' if request.policy == 'off' else '기분이'} 좋습니다."
        return tool_call("open", '["報告書"]' if request.policy == "off" else '["보고서"]')

    mock.script = script
    evaluate(mock, "--html=a.html")
    with open_page(Path("a.html")) as page:
        harmed, changed = page.locator("article").all()
        assert harmed.locator("dt").all_text_contents() == ["system", "user", "tools"]
        assert harmed.locator("dd").all_text_contents() == ["짧게", "報告書 파일 열어", "open"]
        assert harmed.locator(".harm").all_text_contents() == ["Lost a name", "Lost: 報告書"]
        assert harmed.locator("del, ins").all_text_contents() == ["報告書", "보고서"]
        assert changed.locator("del, ins").all_text_contents() == ["날씨가", "기분이"]
        page.select_option("#filter", "harmed")
        assert (harmed.is_visible(), changed.is_visible()) == (True, False)


def test_page_shows_answers_as_text(mock, evaluate):
    hostile = '</div><script>alert(1)</script><img src="x.png"> &amp; 中国\n둘째 줄'
    write_prompts(["<b>하나</b>", "둘"])
    mock.script = lambda r: hostile if (r.policy, r.prompt) == ("off", "<b>하나</b>") else "네"
    evaluate(mock, "--sweep=latin=-1,-2", "--html=a.html")
    with open_page(Path("a.html")) as page:
        assert page.locator(".answer").all_text_contents() == [hostile] + ["네"] * 3
        assert page.locator("article mark").all_text_contents() == ["中国"]
        left, right = (page.locator(".answer").nth(n).bounding_box() for n in (0, 1))
        assert left["y"] == right["y"] and left["x"] < right["x"]
        for choice in ("stray", "differs"):
            page.select_option("#filter", choice)
            assert page.locator("dd:visible").all_text_contents() == ["<b>하나</b>"]

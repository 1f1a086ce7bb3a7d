"""The site that `make docs` built reads whole on a laptop and on a phone."""

import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

from helpers import ROOT, needs_chromium

SITE = ROOT / "build/site"
# This returns the text of each table or formula that is wider than the page's column.
CUT_OFF = """() => {
    const right = document.querySelector("article").getBoundingClientRect().right;
    const parts = document.querySelectorAll("article td, article th, article math");
    return [...parts]
        .filter(part => part.getBoundingClientRect().right > right + 1)
        .map(part => part.textContent);
}"""

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (SITE / "index.html").exists(), reason="run `make docs` first"),
    needs_chromium,
]


@pytest.mark.parametrize("width", [1440, 1280, 360])
def test_nothing_is_cut_off_and_nothing_comes_from_the_internet(width):
    pages = [*SITE.glob("[A-Z]*.html"), *SITE.glob("docs/**/*.html")]
    assert SITE / "docs/tutorial.html" in pages

    faults = {}
    requested = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": width, "height": 800})
        tab.on("request", lambda request: requested.append(request.url))
        for page in pages:
            tab.goto(page.as_uri())
            cut_off = tab.evaluate(CUT_OFF)
            if cut_off or tab.evaluate("document.documentElement.scrollWidth") > width:
                faults[page.relative_to(SITE).as_posix()] = cut_off

    assert faults == {}
    assert [url for url in requested if not url.startswith(("file:", "data:"))] == []


def test_the_pages_have_their_formulas_and_the_tutorials_outputs():
    assert "<mfrac>" in (SITE / "docs/concepts.html").read_text("utf-8")

    tutorial = (SITE / "docs/tutorial.html").read_text("utf-8")
    assert "<img" in tutorial
    # The tutorial says that its policy has the best score, which only the full entry can show.
    first_row = re.search(r"score_high.*?<tbody>(.*?)</tr>", tutorial, re.DOTALL)[1]
    assert "Fading" in first_row

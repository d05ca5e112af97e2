"""The report, in a real browser."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.replay.report.examples import HOSTILE, failing, inconclusive, passing


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        started = playwright.chromium.launch(executable_path=program)
        yield started
        started.close()


@pytest.fixture
def show(browser, tmp_path):
    """Opens a result's page, and checks afterwards that it fetched nothing and raised nothing."""
    page, path = browser.new_page(), tmp_path / "report.html"
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))

    def open_page(result):
        path.write_text(result.to_html(), encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert (requests, complaints) == ([path.as_uri()], [])


@pytest.mark.parametrize(
    ("example", "verdict", "section", "text"),
    [
        (passing, "PASS", "#slices", "0 of 4 worse"),
        (failing, "FAIL", "#violations", "row 3: recipe satay has “peanut satay”"),
        (inconclusive, "INCONCLUSIVE", "#criteria", "needs about"),
    ],
)
def test_the_page_tells_the_verdict_on_any_screen(show, tmp_path, example, verdict, section, text):
    result = example(tmp_path)
    page = show(result)
    assert page.inner_text("#verdict") == verdict
    assert text in page.inner_text(section)
    assert page.locator("#reasons li").all_inner_texts() == list(result.reasons)
    assert page.locator("#criteria svg").count() == sum(check.interval is not None for check in result.checks)
    assert str(result.regressions[0].row) in page.inner_text("#regressions")
    assert "suite" in page.inner_text("#provenance")
    colours = {}
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours[scheme] = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert colours == {"light": "rgb(255, 255, 255)", "dark": "rgb(18, 21, 27)"}
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


def test_names_stay_text(show, tmp_path):
    page = show(failing(tmp_path, HOSTILE))
    assert page.locator("script, img, a").count() == 0
    for section in ("h1", "#reasons", "#violations", "#slices", "#regressions", "#provenance"):
        assert '<script>document.title="x"</script>' in page.inner_text(section)
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 340

import shutil

import pytest

import gbdtlr

NAME = "<img src=x onerror=alert(1)> $a^b$ 设备"
VALUE = "</td><script>alert(1)</script>"
LABEL = "</title><b>点击</b>"
# Without these, Chromium itself goes to the network.
FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
FLAGS += ["--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if not path:
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def visit(browser, tmp_path):
    """Open a page, and afterwards check that it logged nothing and asked for nothing but itself."""
    page, path, events = browser.new_page(), tmp_path / "page.html", []
    page.on("request", lambda request: events.append(request.url))
    for name in ("console", "pageerror", "dialog"):
        page.on(name, lambda event: events.append(str(event)))

    def open_page(html):
        path.write_text(html, encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert events == [path.as_uri()]


def test_markup_stays_text_at_any_width(visit, days):
    log = days.replace("手机", VALUE).rename(columns={"设备": NAME, "click": LABEL}).drop(columns="amount")
    page = visit(gbdtlr.train(log, LABEL, time="time", trees=5, threads=1).report(log, by=NAME).html())
    assert page.title().endswith(f"{LABEL} = 1")
    assert page.locator("script, img, h1 b").count() == 0
    for text in (NAME, VALUE):
        assert page.get_by_role("cell", name=text, exact=True).count()
    assert page.locator("figure svg").count() == 8
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("figure svg").first.bounding_box()["width"] > 280
        assert all(cell.is_visible() for cell in page.locator("th:text-is('predicted')").all())
    assert page.locator("th:text-is('predicted')").count() == 3  # rules, periods and segments
    assert not page.locator("th:text-is('own NE')").first.is_visible()


def test_the_page_follows_a_dark_scheme_but_not_on_paper(visit, models, later):
    page, shades = visit(models["default"].report(later).html()), []
    for media in ({"color_scheme": "light"}, {"color_scheme": "dark"}, {"media": "print"}):
        page.emulate_media(**media)
        colours = (
            page.locator(selector).first.evaluate(f"node => getComputedStyle(node).{style}")
            for selector, style in (("h2", "color"), ("svg text", "fill"))
        )
        shades.append([int(colour[4:].split(",")[0]) > 128 for colour in colours])
    assert shades == [[False, False], [True, True], [False, False]]


def test_a_regression_gets_its_own_plots(visit, models, later):
    titles = visit(models["regression"].report(later).html()).locator("figure h3").all_inner_texts()
    assert "Actual against predicted" in titles
    assert "ROC" not in titles


def test_a_notebook_shows_the_page_in_a_frame(visit, models):
    page = visit(f"<meta charset=utf-8>{models['classic']._repr_html_()}")
    assert page.frame_locator("iframe").locator("#verdict h2").inner_text().startswith("GBDT+LR")

"""Each view, and that what a script says stays text in all of them."""

import json
import re
import shutil

import pytest
from markdown_it import MarkdownIt
from wcwidth import wcswidth

import tvmscript

OLD = """@R.function
def main(x: R.Tensor((4,), "float32")):
    lv0 = R.exp(x)
    lv1 = R.abs(lv0)
    lv2 = R.tanh(lv1)
    lv3 = R.sqrt(lv2)
    lv4 = R.sin(lv3)
    lv5 = R.cos(lv4)
    lv6 = R.add(lv5, lv0)
    return lv6
"""
NEW = OLD.replace("lv", "t").replace("R.add", "R.multiply")
TRICK = (
    '</code></pre><img src=x onerror="document.title=1"><script>document.title=1</script> ``` \x1b[2J\n# 标题 \u202e'
)
KERNEL = """@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def {name}(A: T.Buffer((4,), "int32")):
        T.func_attr({{{text!r}: 1}})
        with T.sblock({text!r}):
            A[0] = 1
"""


@pytest.fixture(scope="module")
def diff():
    return tvmscript.diff(OLD, NEW)


@pytest.fixture(scope="module")
def tricky():
    old, new = (tvmscript.parse(KERNEL.format(name="main", text=text)) for text in ("plain", TRICK))
    return tvmscript.diff(old, new.replace(functions={**new.functions, TRICK: old["main"].replace(attrs=None)}))


def test_unified(diff):
    assert diff.render(width=30, context=1).split("\n") == [
        "── main ──────────────────────",
        " ⋯ 7 unchanged lines",
        " 8  8       t5 = R.cos(t4)",
        "● replaced R.add with R.multiply",
        " 9    -     t6 = R.add(t5, t0)",
        "    9 +     t6 = R.multiply(t5, t0)",
        "10 10       return t6",
        "",
        "1 change in 1 function",
    ]
    assert "R.exp(x)" in diff.render(full=True)


def test_colour_marks_only_the_changed_tokens(diff):
    text = diff.render(colour=True)
    assert re.findall(r"48;5;\d+m(.*?)\x1b", text) == ["add", "multiply"]
    assert re.sub(r"\x1b\[[\d;]*m", "", text) == diff.render()


def test_side_by_side_keeps_its_columns(diff, tricky):
    assert re.search(r"9 -\s+t6 = R.add\(t5, t0\)\s+│\s+9 \+\s+t6 = R.multiply", diff.render("side-by-side", width=100))
    rows = [line for line in tricky.render("side-by-side", width=61).split("\n") if "│" in line]
    assert max(map(wcswidth, rows)) <= 61
    assert len({wcswidth(row.partition("│")[0]) for row in rows if row.endswith(")")}) == 1


def test_stat_and_json(diff):
    assert diff.render("stat") == "  main | 1 replaced\n1 change in 1 function"
    (change,) = json.loads(diff.render("json"))["changes"]
    assert (change["kind"], change["function"], change["old_line"], change["count"]) == ("replaced", "main", 9, 1)
    assert change["new_path"] == "<root>.body.blocks[0].bindings[6]"
    assert json.loads(tvmscript.diff(OLD, OLD).render("json"))["changes"] == []


@pytest.mark.parametrize("view", ["unified", "side-by-side", "stat", "markdown", "json"])
def test_no_control_character_gets_through(tricky, view):
    text = tricky.render(view)
    assert "onerror" in text
    assert all(line.isprintable() for line in text.split("\n"))


def test_markdown_keeps_a_script_inside_code(tricky):
    html = MarkdownIt().render(tricky.render("markdown"))
    assert set(re.findall(r"<(\w+)", html)) == {"p", "strong", "h4", "pre", "code"}
    assert html.count("<pre>") == 2


def test_a_notebook_shows_a_diff_as_html(diff):
    formatters = pytest.importorskip("IPython.core.formatters")
    shown = formatters.DisplayFormatter().format(diff)[0]
    assert "replaced R.add with R.multiply" in shown["text/html"]
    assert "<html" not in shown["text/html"]
    assert "replaced R.add" in shown["text/plain"]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("there is no Chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


def opened(browser, tmp_path, diff, **options):
    (tmp_path / "diff.html").write_text(diff.render("html"))
    page, requests = browser.new_page(offline=True, **options), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "diff.html").as_uri())
    assert len(requests) == 1
    return page


@pytest.mark.parametrize(("scheme", "ground"), [("light", "rgb(255, 255, 255)"), ("dark", "rgb(13, 17, 23)")])
def test_the_page_in_a_browser(browser, tmp_path, diff, scheme, ground):
    page = opened(browser, tmp_path, diff, color_scheme=scheme)
    assert page.locator(".tvmscript-diff").evaluate("node => getComputedStyle(node).backgroundColor") == ground
    assert page.locator("mark").all_inner_texts() == ["add", "multiply"]
    page.locator("nav a", has_text="main").click()
    assert page.locator("section:target h3").inner_text() == "main"
    folded = page.locator(".new code", has_text="R.exp")
    assert not folded.is_visible()
    page.locator("summary").click()
    assert folded.is_visible()
    old, new = page.locator(".changed .old"), page.locator(".changed .new")
    assert old.bounding_box()["y"] == new.bounding_box()["y"]
    page.get_by_label("unified").check()
    assert old.bounding_box()["y"] < new.bounding_box()["y"]


def test_a_script_stays_text_in_a_browser(browser, tmp_path, tricky):
    page = opened(browser, tmp_path, tricky, viewport={"width": 400, "height": 700})
    assert page.locator("img, script").count() == 0
    assert "<img src=x" in page.locator("nav").inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") <= 400

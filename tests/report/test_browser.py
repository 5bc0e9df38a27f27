"""Every page of the gallery, as Chromium lays it out. Set KINRL_SCREENSHOTS to a folder to keep pictures of them."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

playwright = pytest.importorskip("playwright.sync_api")

LAYOUT_FAULTS = """() => {
  const faults = [], box = each => each.getBoundingClientRect();
  for (const each of document.querySelectorAll("main :not(svg *)"))
    if (box(each).left < 0 || box(each).right > document.documentElement.clientWidth)
      faults.push(`cut off: ${each.outerHTML.slice(0, 80)}`);
  for (const cell of document.querySelectorAll("td, th"))
    if (cell.scrollWidth > cell.clientWidth + 1) faults.push(`spills: ${cell.innerText}`);
  for (const svg of document.querySelectorAll("figure svg")) {
    const frame = box(svg), texts = [...svg.querySelectorAll("text")];
    texts.forEach((text, place) => {
      const a = box(text), size = parseFloat(getComputedStyle(text).fontSize) * frame.width / svg.viewBox.baseVal.width;
      if (a.left < frame.left - 1 || a.right > frame.right + 1 || a.top < frame.top - 1 || a.bottom > frame.bottom + 1)
        faults.push(`clipped: ${text.textContent}`);
      if (size < 7) faults.push(`tiny: ${text.textContent}`);
      for (const b of texts.slice(0, place).map(box))
        if (Math.min(a.right, b.right) - Math.max(a.left, b.left) > 3 &&
            Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 3) faults.push(`overlaps: ${text.textContent}`);
    });
  }
  return faults;
}"""
COLOURS = """() => {
  const luminance = colour => colour.match(/[\\d.]+/g).slice(0, 3).map(part => part / 255)
    .map(part => part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4)
    .reduce((sum, part, place) => sum + part * [0.2126, 0.7152, 0.0722][place], 0);
  const behind = each => {
    const colour = getComputedStyle(each).backgroundColor;
    return colour == "rgba(0, 0, 0, 0)" ? behind(each.parentElement) : luminance(colour);
  };
  const contrasts = [...document.querySelectorAll("main *:not(style)")]
    .filter(each => [...each.childNodes].some(node => node.nodeType == Node.TEXT_NODE && node.data.trim()))
    .map(each => [luminance(getComputedStyle(each)[each.tagName == "text" ? "fill" : "color"]), behind(each)])
    .map(pair => (Math.max(...pair) + 0.05) / (Math.min(...pair) + 0.05));
  const papers = [...document.querySelectorAll("figure svg > g > g:first-child > path")]
    .map(each => getComputedStyle(each).fill).filter(fill => fill != "none").map(luminance);
  return {papers: [behind(document.body), ...papers], contrast: Math.min(...contrasts)};
}"""
NAMES = [
    *("deploy", "confounded", "unclear", "no-interval", "worse", "unvalued"),
    *("full-model", "constant", "personal-tree", "small-controller", "large-controller"),
    *("stochastic", "ensemble", "beliefs", "long-labels", "many-groups"),
    *("guarded", "capped", "keep", "simulated", "monitor"),
]


@pytest.fixture(scope="module")
def tab():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=path)
        yield browser.new_page(offline=True)
        browser.close()


@pytest.fixture
def show(tab, pages):
    def load(name, width=1000, scheme="light", media="screen"):
        tab.set_viewport_size({"width": width, "height": 800})
        tab.emulate_media(media=media, color_scheme=scheme)
        tab.set_content(pages[name])
        return tab

    return load


def test_the_whole_gallery_is_looked_at(pages):
    assert {*NAMES} == {*pages}


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("width", "scheme"), [(1000, "light"), (390, "dark")])
def test_nothing_is_cut_off_overlaps_or_fades(show, name, width, scheme):
    tab = show(name, width, scheme)
    tab.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    if folder := os.environ.get("KINRL_SCREENSHOTS"):
        tab.screenshot(path=Path(folder, f"{name}-{width}.png"), full_page=True)
    assert tab.evaluate(LAYOUT_FAULTS) == []
    colours = tab.evaluate(COLOURS)
    assert {paper < 0.5 for paper in colours["papers"]} == {scheme == "dark"}
    assert colours["contrast"] >= 4.5


@pytest.mark.parametrize("name", ["deploy", "personal-tree", "small-controller"])
def test_the_first_screen_has_the_advice_the_gain_and_each_groups_policy(show, name):
    first = show(name).locator("#advice")
    box = first.bounding_box()
    assert box["y"] + box["height"] < 800
    assert "(95% interval" in first.inner_text()
    phrases = first.locator("dd").first.locator("b").all_inner_texts()
    assert len({*phrases}) == len(phrases) == (1 if name == "deploy" else 2)


@pytest.mark.parametrize(
    ("name", "part", "words"),
    [
        ("keep", "h1", "Keep current practice."),
        ("keep", ".advice", "keeps the guard on “complaint”"),
        ("capped", "#limits", "“call” in at most 20% of decisions"),
        ("capped", ".advice", "allow for the actions' own costs"),
        ("capped", "#value", "The log's plain mean is 11.2 per decision"),
        ("capped", "#targeting", "kinrl act FOLDER list.csv --budget 300"),
        ("capped", "#top-cases", "Mean “tenure”"),
        ("guarded", "#limits", "The guard that “complaint” averages at most 0.12 passes"),
        ("guarded", "#limits", "“action = call” and “tenure < 1”"),
        ("guarded", "#guards figure", "The dashed line is the limit"),
        ("confounded", "#checks", "the strongest measured one, age,"),
        ("confounded", "#policies", "A missing number counts as"),
        ("personal-tree", "#advice", "288 fortnights of 24 users"),
        ("personal-tree", "#advice", "only where it expects a gain"),
        ("simulated", "#simulator", "current practice look like the logged"),
        ("monitor", "h1", "Alarm"),
    ],
)
def test_the_page_answers(show, name, part, words):
    assert words in " ".join(show(name).locator(part).inner_text().split())


@pytest.mark.parametrize("name", ["capped", "guarded", "confounded", "personal-tree"])
def test_the_figures_are_those_of_the_summary(show, gallery, name):
    tab, summary = show(name), gallery[name].summary

    def check(rows, intervals):
        for row, interval in zip(rows, intervals, strict=True):
            figures = re.findall(
                r"-?[\d,]+\.?\d*",
                " ".join(row.locator("td.n").all_text_contents()).replace(row.locator("b").last.inner_text(), "", 1),
            )
            for text, number in zip([row.locator("b").last.inner_text(), *figures], interval.values(), strict=True):
                assert float(text.replace(",", "")) == pytest.approx(
                    number, abs=0.501 * 10 ** -len(text.partition(".")[2])
                )

    def rows_of(table):
        return table.locator("tr:has(td.n)").all()

    levels, gains = tab.locator("#value table").all()
    check(rows_of(levels), [summary["value"]["policy"], summary["value"]["logger"]])
    check(rows_of(gains)[:1], [summary["value"]["gain"]])
    check(rows_of(tab.locator("#shares")), [each["gain"] for each in summary["targeting"]])
    check(rows_of(tab.locator("#guards table"))[:1], [each["policy"] for each in summary["guards"]])
    assert tab.locator(".balance tr:has(td)").count() == len(summary["value"]["balance"])


def test_labels_appear_as_typed(show, awkward):
    tab, codebook = show("long-labels"), awkward.codebook
    labels = {*codebook.actions, *codebook.columns[0].labels, *awkward._result.task_names}
    assert labels <= {*tab.locator("bdi").all_text_contents()}
    assert tab.locator("i, m").count() == 0
    assert "x" not in tab.locator("b").all_text_contents()


def test_a_folded_part_opens_on_a_click_and_always_prints(show):
    tab = show("small-controller")
    example = tab.locator(".worked").first
    assert not example.is_visible()
    tab.get_by_text("A worked example").click()
    assert example.is_visible()
    assert show("small-controller", media="print").locator(".worked").is_visible()


def test_printing_needs_nothing_that_only_chromium_has(pages):
    """Other browsers never print what a closed `details` holds, so it may hold only its summary."""
    for source in pages.values():
        assert source.count("<details") == source.count("</summary></details>")
        assert not re.search("details-content|content-visibility|-webkit-(?!print-color-adjust)", source)


@pytest.mark.parametrize("name", ["confounded", "personal-tree", "large-controller", "long-labels", "many-groups"])
def test_print_is_light_and_no_sheet_ends_with_a_heading(show, name, tmp_path):
    reader = shutil.which("pdftotext") or pytest.skip("Poppler is not installed")
    tab, path = show(name, 700, "dark", "print"), Path(os.environ.get("KINRL_SCREENSHOTS", tmp_path), f"{name}.pdf")
    assert min(tab.evaluate(COLOURS)["papers"]) == pytest.approx(1)
    assert tab.evaluate(LAYOUT_FAULTS) == []
    tab.pdf(path=path, format="A4", margin=dict.fromkeys(("top", "bottom", "left", "right"), "15mm"))
    sheets = subprocess.run([reader, "-layout", path, "-"], capture_output=True, check=True, encoding="utf-8").stdout
    headings = {" ".join(text.split()) for text in tab.locator("h2, h3, h4, summary, thead").all_inner_texts()}
    last_lines = {" ".join(sheet.strip().splitlines()[-1].split()) for sheet in sheets.split("\f") if sheet.strip()}
    assert len(last_lines) > 1
    assert not last_lines & headings

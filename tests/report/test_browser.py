"""Browser tests of the report: search, keyboard use, history and layout."""

import re
import shlex
import shutil
import unicodedata
from itertools import combinations, pairwise

import numpy as np
import pytest

from wordgraft._io.display import escape_control_characters
from wordgraft.errors import WordgraftWarning
from wordgraft.evaluation import Benchmark
from wordgraft.report import write_report
from wordgraft.report.axis import MAX_INTERVALS, Axis
from wordgraft.vectors import Vectors

playwright = pytest.importorskip("playwright.sync_api")

GERMAN_WORDS = [
    *("Datenschutzgrundverordnung", "Bundesverfassungsgericht", "Geschwindigkeitsbegrenzung"),
    *("Kraftfahrzeughaftpflichtversicherung", "Preis-Leistungs-Verhältnis", "Wirtschaftswachstum"),
    *("Unternehmen", "Arbeitsgemeinschaft", "E-Mail", "Sehenswürdigkeiten", "Wohnung", "Hund"),
]
# Returns the displayed words that occupy several lines, and those that leave the viewport.
FIND_SPLIT_WORDS = """() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const splitWords = [];
  while (walker.nextNode()) {
    const node = walker.currentNode;
    for (const { 0: word, index } of node.data.matchAll(/[\\p{L}\\p{N}.-]+/gu)) {
      const range = new Range();
      range.setStart(node, index);
      range.setEnd(node, index + word.length);
      const boxes = [...range.getClientRects()];
      const { right } = node.parentElement.closest("section, body").getBoundingClientRect();
      if (boxes.length > 1 || boxes.some((box) => box.right > right)) splitWords.push(word);
    }
  }
  return splitWords;
}"""


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.skip("needs Chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=executable, args=["--disable-quic"])


@pytest.fixture(scope="module")
def url(planted, tmp_path_factory):
    def append_zero_rows(vectors, keys):
        rows = np.vstack([vectors.matrix, np.zeros((len(keys), vectors.width))])
        return Vectors(vectors.keys + keys, rows, vectors.name)

    before = append_zero_rows(planted[0], ["Früh-stück", "dropped"])
    after = append_zero_rows(planted[1], ["Früh-stück", "added"])
    path = tmp_path_factory.mktemp("report") / "page.html"
    write_report(before, after, path, planted[2])
    return path.as_uri()


@pytest.fixture
def page(browser, url):
    """The open report. It must raise no error, make no request and execute no key as script."""
    page = browser.new_page(offline=True)
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: problems.append(request.url))
    page.goto(url)
    yield page
    assert page.evaluate("window.hacked") is None and not page.locator("img").count()
    assert problems == [url]
    page.close()


@pytest.fixture
def open_report(browser, tmp_path):
    """A function that writes a report and opens it."""
    page = browser.new_page(offline=True)

    def write_and_open(before, after, on=None, **options):
        write_report(before, after, tmp_path / "page.html", on, **options)
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield write_and_open
    page.close()


@pytest.fixture(scope="module")
def history_url(tmp_path_factory):
    """A report in which prefixes of the words are words too, and which opens with "tiger"."""
    keys = ["tiger", "piano", "cheap", "apple", "difficult", "d", "di", "diff", "a", "app", "ch"]
    keys += ["car", "card", "cart", "猫"]
    random = np.random.default_rng(0)
    before, after = (Vectors(keys, random.normal(size=(len(keys), 8))) for _ in range(2))
    path = tmp_path_factory.mktemp("history") / "page.html"
    with pytest.warns(WordgraftWarning):
        write_report(before, after, path, language="en")
    return path.as_uri()


def perform_steps(page, steps):
    """Type each step key by key, except <Key>, which is pressed, and [word], which is clicked."""
    page.click("#query")
    page.keyboard.press("Control+a")
    for step in steps.split():
        if step.startswith("<"):
            page.keyboard.press(step[1:-1])
        elif step.startswith("["):
            page.locator("#search").get_by_role("button", name=step[1:-1], exact=True).first.click()
        else:
            page.keyboard.type(step)


def get_button_texts(page, selector):
    return page.locator(f"{selector} button").all_inner_texts()


def test_search_lists_exact_neighbors(page, planted, markup_keys):
    typed = {word: word for word in markup_keys} | {
        "Ice Cream": "ice_cream",
        " t shirt": "t-shirt",
        unicodedata.normalize("NFD", "schön"): "schön",
    }
    for text, key in typed.items():
        page.fill("#query", text)
        for side, vectors in zip(("#before", "#after"), planted, strict=False):
            expected = vectors.most_similar(key)
            assert get_button_texts(page, side) == [
                escape_control_characters(neighbor) for neighbor, _ in expected
            ]
            assert page.inner_text(f"{side} span") == f"{expected[0][1]:.2f}"


def test_search_suggests_corrections_for_typos(page):
    typos = {"dificult": "difficult", "idfficutl": "difficult", "schon": "schön"}
    for typed, expected in (typos | {"icecream": "ice_cream", "__PRO": "__proto__"}).items():
        page.fill("#query", typed)
        assert get_button_texts(page, "#suggestions")[0] == expected
        assert page.locator("#results").is_hidden()


def test_search_names_file_that_has_omitted_word(page):
    expected_files = {
        "früh stück": "both",
        "dropped": "before",
        "added": "after",
        "it's $(x)": "neither",
    }
    for typed, files in expected_files.items():
        page.fill("#query", typed)
        assert page.get_attribute("#status", "data-files") == files
        assert shlex.split(page.inner_text("#status code"))[:3] == ["wordgraft", "similar", typed]


def test_search_keeps_keyboard_focus_and_browser_history(page):
    page.fill("#query", "")
    page.type("#query", "difficult")
    page.locator("#after button").nth(2).focus()
    words = ["difficult"]
    for _ in range(2):
        words.append(get_button_texts(page, "#after")[2])
        page.keyboard.press("Enter")
        assert page.input_value("#query") == words[-1]
        playwright.expect(page.locator("#after button").nth(2)).to_be_focused()
    for word in words[-2::-1]:
        page.go_back()
        playwright.expect(page.locator("#query")).to_have_value(word)
        playwright.expect(page.locator("#after button").nth(2)).to_be_focused()
    page.go_forward()
    playwright.expect(page.locator("#query")).to_have_value(words[1])
    page.click("nav a >> nth=0")
    page.locator("#changed button").first.press("Enter")
    assert page.input_value("#query") == get_button_texts(page, "#changed")[0]
    page.go_back()
    playwright.expect(page.locator("#query")).to_have_value(words[1])


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("dificult [difficult]", "tiger difficult"),
        ("dificult <Enter> [difficult]", "tiger difficult"),
        ("diff [difficult]", "tiger difficult"),
        ("diff <Enter> [difficult]", "tiger diff difficult"),
        ("dificult <Tab> <Enter>", "tiger difficult"),
        ("cheap <Control+a> Apple", "tiger cheap Apple"),
        ("cheap" + " <Backspace>" * 5 + " apple", "tiger cheap apple"),
        ("cheap <Control+Backspace> apple", "tiger cheap apple"),
        ("cheap <Escape> apple", "tiger cheap apple"),
        ("cheap [piano]", "tiger cheap piano"),
        ("app <Control+a> a <Control+a> apple", "tiger app a apple"),
        ("猫 <Control+a> car", "tiger 猫 car"),
        ("cart <Backspace> d", "tiger card"),
        ("card <Backspace> <Control+a> apple", "tiger car apple"),
        ("car <Enter> t", "tiger car cart"),
        ("dificult" + " <Backspace>" * 8 + " cheap", "tiger cheap"),
        ("dixyz <Control+a> cheap", "tiger cheap"),
        ("dixyz", "tiger dixyz"),
    ],
)
def test_history_has_one_entry_for_each_viewed_word(browser, history_url, steps, expected):
    page = browser.new_page(offline=True)
    page.goto(history_url)
    perform_steps(page, steps)
    *earlier, last = expected.split()
    assert page.input_value("#query") == last
    for word in reversed(earlier):
        page.go_back()
        playwright.expect(page.locator("#query")).to_have_value(word)
        assert page.inner_text("#status").startswith(f"“{word}” keeps")
    for word in [*earlier[1:], last]:
        page.go_forward()
        playwright.expect(page.locator("#query")).to_have_value(word)
    page.close()


def test_headline_states_rating_set_loss_beside_unchanged_task(open_report, damaged, monkeypatch):
    monkeypatch.setenv("WORDGRAFT_DATA", str(damaged.data_directory))
    with pytest.warns(WordgraftWarning, match="differs from the published"):
        page = open_report(damaged.before, damaged.after, classes=damaged.classes, language="en")
    assert page.inner_text("h1") == "Worse on 1 of 1 public rating set; no clear change on 1 task"
    assert re.search(r"simlex \(-[01]\.\d+\)", page.inner_text("#losses"))


def test_accuracy_only_page_explains_accuracy_and_names_on(open_report, damaged):
    page = open_report(damaged.before, damaged.after, classes=damaged.classes, language="en")
    summary = page.locator(".summary li").first.inner_text()
    assert summary.startswith("No rating set was scored") and "--on" in summary
    assert "classifier" in page.inner_text("#scores") and "Spearman" not in page.inner_text("body")


def test_pair_totals_agree_between_sections(open_report, damaged):
    page = open_report(damaged.before, damaged.after, damaged.data_directory / "EN-SIMLEX-999.txt")
    covered = int(page.inner_text("#scores td.covered").split()[0])
    for selector in "#worse", "#pairs .caption":
        assert f"of {covered - 1} rated pairs" in page.inner_text(selector)
        assert f"{covered} pairs, which include 1 repeat" in page.inner_text(selector)
    banded = sum(map(int, page.locator("#abstractness td.covered").all_inner_texts()))
    assert f"hold {banded} of the {covered - 1} rated pairs" in page.inner_text("#abstractness")


def test_show_all_lists_every_counted_pair_and_word(page):
    page.select_option("#pairs select", "opposite")
    caption = page.inner_text("#pairs .caption:visible").replace(",", "")
    expected_counts = {
        "#pairs .worse:visible": re.search(r"(\d+) of \d+ rated", caption)[1],
        "#pairs .better:visible": re.search(r"(\d+) got better", caption)[1],
        "#changed table": re.search(r"(\d+) lost at least", page.inner_text("#changed"))[1],
    }
    for table, expected in expected_counts.items():
        rows = page.locator(f"{table} tbody tr")
        assert rows.count() == 10 < int(expected)
        page.locator(".show-all:visible").first.press("Enter")
        assert rows.count() == int(expected)
    last_word = page.locator("#changed th button").last
    last_word.click()
    assert page.input_value("#query") == last_word.inner_text()


def test_selecting_query_shows_its_neighbors(open_report, damaged, tmp_path):
    keys = damaged.before.keys[100:130]
    rows = [f"{key}\t{damaged.before.most_similar(key, 1)[0][0]}\n" for key in keys]
    (path := tmp_path / "pairs.tsv").write_text("query\ttarget\n" + "".join(rows))
    page = open_report(damaged.before, damaged.after, related=path)
    button = page.locator("#queries th button").nth(3)
    button.press("Enter")
    assert page.input_value("#query") == button.inner_text()
    playwright.expect(page.locator("#results")).to_be_in_viewport()


def test_inline_word_list_expands(open_report, planted):
    before, _, (_, rated) = planted
    untaught = sorted(rated.words)[:12]
    page = open_report(before, before, rated, taught=rated.words - set(untaught))
    page.click("#untaught .show-all")
    assert page.locator("#untaught bdi").all_inner_texts() == untaught


def test_words_stay_whole_at_any_width(open_report):
    random = np.random.default_rng(0)
    before, after = (
        Vectors(
            GERMAN_WORDS, random.normal(size=(len(GERMAN_WORDS), 8)), f"{name}_wortvektoren.bin"
        )
        for name in ("alte", "angereicherte")
    )
    pairs = list(combinations(GERMAN_WORDS, 2))
    ratings = [before.similarity(*pair) for pair in pairs]
    page = open_report(
        before, after, Benchmark("Ähnlichkeitsbewertungen.tsv", pairs, ratings), language="de"
    )
    for button in page.locator(".show-all").element_handles():
        button.click()
    perform_steps(page, GERMAN_WORDS[3])
    for width in 320, 375, 700, 1060, 1280:
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate(FIND_SPLIT_WORDS) == [], width
        assert page.evaluate("document.documentElement.scrollWidth") == width


@pytest.mark.parametrize(
    ("width", "media"), [(1280, "screen"), (1060, "screen"), (320, "screen"), (700, "print")]
)
def test_widest_axis_labels_do_not_overlap(open_report, planted, monkeypatch, width, media):
    monkeypatch.setattr(Axis, "from_values", lambda _: Axis(0.005, 0, MAX_INTERVALS))
    before, _, sets = planted
    page = open_report(before, before, sets)
    page.set_viewport_size({"width": width, "height": 700})
    page.emulate_media(media=media)
    boxes = [tick.bounding_box() for tick in page.locator("#scores .tick").all()]
    assert len(boxes) == MAX_INTERVALS + 1
    assert all(right["x"] - left["x"] - left["width"] >= 4 for left, right in pairwise(boxes))
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_map_and_pairs_work_with_keyboard(page):
    assert page.locator(".map .dot").count() == 160
    assert page.locator(".map .labeled").count() >= 10
    page.locator("#mapped").press("ArrowDown")
    selected = page.locator(".map .selected").all()
    assert [dot.get_attribute("data-word") for dot in selected] == [page.input_value("#mapped")] * 2
    page.locator("#pairs select").press("ArrowDown")
    assert page.inner_text("#pairs .caption:visible bdi") == "opposite"


@pytest.mark.parametrize(("width", "media"), [(1060, "screen"), (320, "screen"), (700, "print")])
def test_counts_and_intervals_are_visible_at_any_width(page, width, media):
    page.set_viewport_size({"width": width, "height": 700})
    page.emulate_media(media=media)
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.locator("#scores td:is(.covered, .interval):visible").count() == 4


def test_dark_theme_does_not_apply_to_print(page):
    get_color = "getComputedStyle(document.body).color"
    light = page.evaluate(get_color)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(get_color) != light
    page.emulate_media(media="print")
    assert page.evaluate(get_color) == light

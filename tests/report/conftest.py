import json
import re
from html.parser import HTMLParser
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement

import numpy as np
import pytest

from wordgraft.analysis import category_words
from wordgraft.evaluation import Benchmark
from wordgraft.report import write_report
from wordgraft.vectors import Vectors

MARKUP_KEYS = [
    "</script><script>window.hacked=1</script>",
    '"><img src=x onerror=window.hacked=1>',
    "<!--<script>",
    "{{7*7}}",
    "__proto__",
    "$x$ &amp;",
    "W" * 60,
    "@home",
]


class Page(HTMLParser):
    """A report parsed into an element tree, for assertions without a browser."""

    def __init__(self, path):
        super().__init__()
        self.root = Element("page")
        self._open = [self.root]
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        element = SubElement(self._open[-1], tag, {name: value or "" for name, value in attrs})
        if tag not in ("meta", "input"):
            self._open.append(element)

    def handle_endtag(self, tag):
        assert self._open.pop().tag == tag

    def handle_data(self, data):
        SubElement(self._open[-1], "text").text = data

    def get_element(self, name):
        return self.root.find(f".//*[@id='{name}']")

    def find_texts(self, path):
        return [_join_text(element) for element in self.root.iterfind(path)]

    def get_text(self, name):
        return _join_text(self.get_element(name))

    def get_numbers(self, name):
        matches = re.findall(r"\d[\d,]*(?:\.\d+)?", self.get_text(name))
        return [float(number.replace(",", "")) for number in matches]

    def get_rows(self, name):
        """Return the class and the cells of each row of a section's tables."""
        rows = self.get_element(name).iterfind(".//tbody/tr")
        return [
            [row.get("class"), *(_join_text(cell) for cell in row if cell.tag != "text")]
            for row in rows
        ]

    def has_note(self, name):
        return self.get_element(name).find("p[@class='note']") is not None

    @property
    def headline(self):
        return self.find_texts(".//h1")[0]

    @property
    def search(self):
        return json.loads("".join(self.get_element("search-data").itertext()))


def _join_text(element):
    return " ".join("".join(element.itertext()).split())


@pytest.fixture
def report(tmp_path):
    """A function that writes a report and parses it."""

    def write_and_parse(before, after, on=None, **options):
        write_report(before, after, tmp_path / "page.html", on, **options)
        return Page(tmp_path / "page.html")

    return write_and_parse


@pytest.fixture
def read_page():
    return Page


@pytest.fixture(scope="session")
def planted():
    """Vectors before and after, a rating set that gains from the change, and one that loses."""
    birds = category_words("bird")[:40]
    cars = category_words("wheeled vehicle")[:40]
    special_keys = ["ice_cream", "t-shirt", "difficult", "schön", "caf\udce9", "a\u2028b"]
    words = [*MARKUP_KEYS, *birds, *cars, *special_keys]
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(len(words), 12))
    rows[np.isin(words, birds), 0] += 4
    rows[np.isin(words, cars), 0] -= 4
    after = Vectors(words, rows, MARKUP_KEYS[1])
    before = Vectors(words[::-1], (rows + rng.normal(0, 1.5, rows.shape))[::-1], MARKUP_KEYS[0])
    sets = []
    for name, rated, sign in (
        (MARKUP_KEYS[0], MARKUP_KEYS + cars, 1),
        ("opposite", birds + cars, -1),
    ):
        pairs = [(a, b) for n, a in enumerate(rated) for b in rated[:n]]
        sets.append(Benchmark(name, pairs, [sign * after.similarity(*pair) for pair in pairs]))
    return before, after, sets


@pytest.fixture(scope="session")
def markup_keys():
    return MARKUP_KEYS


class DamagedVectors(NamedTuple):
    before: Vectors
    after: Vectors
    classes: Path
    data_directory: Path


@pytest.fixture(scope="session")
def damaged(english, tmp_path_factory):
    """English vectors, and a copy whose loss shows in a rating set but not in classification.

    The rating set has SimLex's file name in `data_directory`, and repeats its first pair.
    """
    keys = [key for key in english.keys[200:600] if key.isalpha()]
    before = english.take(keys)
    after = Vectors(keys, before.matrix.copy())
    after.matrix[100:] = np.random.default_rng(0).normal(size=(len(keys) - 100, before.width))
    directory = tmp_path_factory.mktemp("damaged")
    rows = [f"{key} {key}\t{'ab'[n % 2]}\n" for n, key in enumerate(keys[:100])]
    (directory / "labels.tsv").write_text("text\tlabel\n" + "".join(rows))
    pairs = [*pairwise(keys[100:]), (keys[101], keys[100])]
    rows = [f"{first}\t{second}\t{before.similarity(first, second)}\n" for first, second in pairs]
    (directory / "EN-SIMLEX-999.txt").write_text("".join(rows))
    return DamagedVectors(before, after, directory / "labels.tsv", directory)

"""Holding words out, however they are named, of the whole fit or of one source."""

import unicodedata

import numpy as np
import pytest

import wordgraft as wg
from wordgraft.evaluation import parse_hold_out
from wordgraft.sources.context import FitContext


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WORDGRAFT_DATA", str(tmp_path))
    monkeypatch.setattr(
        "wordgraft.evaluation.registry.PublishedSet.fetch_file", lambda _: "pairs.csv"
    )
    (tmp_path / "words.txt").write_text("dog\n")
    (tmp_path / "pairs.csv").write_text("sun,moon,3\ncar,bus,1\n")
    (tmp_path / "house").write_text("roof\n")
    return tmp_path


@pytest.mark.parametrize(
    ("named", "among", "not_among"),
    [
        (None, set(), {"dog"}),
        (["words.txt"], {"dog"}, set()),
        (["men"], {"men", "sun", "bus"}, set()),
        (["men", "words.txt"], {"sun", "dog"}, set()),
        (["cat", "words.txt", "simlex"], {"cat", "dog", "sun"}, set()),
        (["cat", "men", "house", "robots.txt"], {"men", "house"}, {"sun", "roof"}),
    ],
)
def test_a_list_may_hold_words_files_and_names_of_sets(files, named, among, not_among):
    words = set(parse_hold_out(named).words)
    assert among <= words
    assert not not_among & words


@pytest.mark.parametrize("named", [["missing.txt"], "dog", [3], 3, [("dog", "cat")]])
def test_what_is_neither_words_nor_a_list_is_refused(files, named):
    with pytest.raises(wg.InputError):
        parse_hold_out(named)


@pytest.mark.parametrize(
    "text", ["dog\ncat\n", "dog cat", "dog 12\ncat 7\n", "dog-n\ncat-n\n", "a,b,c\nx,dog,cat\n"]
)
def test_a_list_is_held_out_however_it_is_typed(tmp_path, text):
    (tmp_path / "list.txt").write_text(text)
    assert set(parse_hold_out(tmp_path / "list.txt").words) >= {"dog", "cat"}


@pytest.mark.parametrize("notation", ["{}", "{}_NOUN", "/c/en/{}"])
def test_held_out_words_are_never_read_in_any_notation(notation):
    words = ["dog", "Dogs", "café", "ice-cream", "cat", "house", "tree"]
    vectors = wg.Vectors(map(notation.format, words), np.eye(7))
    named = ["dog_NOUN", unicodedata.normalize("NFD", "Café"), "ice cream"]
    context = FitContext(vectors, "en", hold_out=named)
    assert context.hold_out_mask.sum() == 4
    expected = {notation.format(word) for word in words[4:]}
    assert set(context.rows.vectors) == set(context.background) == expected


def test_the_matches_are_counted_and_none_is_a_warning(english):
    graft = wg.fit(english, "whiten", hold_out=["dog", "xyzzy"])
    assert graft.provenance["held_out"] == {"files": [], "words": 2, "keys": 2}
    with pytest.warns(wg.WordgraftWarning, match="xyzzy"):
        wg.fit(english, "whiten", hold_out=["xyzzy"])


def test_words_can_be_held_out_of_one_source_alone(english):
    lists = {"images": ["dog"], "wordnet": ["horse"], "teacher": ["horse", "dog"]}
    taught_by = wg.fit(english, hold_out_of=lists).taught_by
    assert {"dog", "dogs", "cat"} <= taught_by["WordNet"]
    assert not {"horse", "horses"} & taught_by["WordNet"]
    assert {"horse", "cat"} <= taught_by["bundled images"]
    assert "dog" not in taught_by["bundled images"]
    assert {"dog", "dogs", "horse", "cat"} & taught_by["bundled teacher"] == {"cat"}


def test_what_a_source_says_of_its_held_out_words_cannot_leak():
    random = np.random.default_rng(0)
    keys = [f"{number:04}" for number in range(300)]
    text = wg.Vectors(keys, random.standard_normal((300, 8)))
    results = []
    for sign in (1, -1):
        rows = text.matrix[:, :3].copy()
        rows[:50] *= sign
        side = wg.Vectors(keys, rows)
        only_side = {"wordnet": False, "images": False, "teacher": False, "side": side}
        results.append(wg.enrich(text, hold_out_of={side: keys[:50]}, **only_side).matrix)
    np.testing.assert_array_equal(*results)

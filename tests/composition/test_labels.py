"""`compose` on a graph's label table, and its result as a source for keys that are not words."""

import numpy as np
import polars as pl
import pytest

import wordgraft as wg
from wordgraft._math.linalg import normalize_rows

WORDS = wg.Vectors(["cat", "big", "dog", "name", "chat"], np.eye(5))
EXPECTED_ROWS = [[1, 0, 0, 0, 0], [0, 0.5, 0.5, 0, 0]]


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("Q1\tCat\nQ7\tbig dog\n", ["Q1", "Q7"]),
        ("cat\t/m/0a\nbig_dog\t/m/0b\nbig dog\t/m/0b\n", ["/m/0a", "/m/0b"]),
        ("17\tcat\n40\tbig dog\n", ["17", "40"]),
        ("entity\tlabel\na\tcat\nb\tbig dog\nb\tname\n", ["a", "b"]),
        ("\ufeffid,label\r\n1,cat\r\n2,big dog\r\n", ["1", "2"]),
        ("item,itemLabel\nhttp://x/1,cat\nhttp://x/2,big dog\n", ["http://x/1", "http://x/2"]),
        ("id,name,lang\nQ1,chat,fr\nQ1,cat,en\nQ7,big dog,en\n", ["Q1", "Q7"]),
        ("Q1\tchat\tfr\nQ1\tname\tmul\nQ1\tcat\ten\nQ7\tbig dog\ten-GB\n", ["Q1", "Q7"]),
        ('<x:1>\t"chat"@fr\n<x:1>\t"cat"@en\n<x:2>\t"big dog"@en\n', ["x:1", "x:2"]),
    ],
)
def test_compose_reads_the_label_tables_that_graph_reads(tmp_path, text, ids):
    (tmp_path / "labels.txt").write_text(text, "utf-8")
    composed = wg.compose(WORDS, tmp_path / "labels.txt", language="en")
    assert composed.keys == ids
    np.testing.assert_allclose(composed.matrix, EXPECTED_ROWS)
    pytest.importorskip("pyoxigraph")
    (tmp_path / "triples.tsv").write_text(f"head\trelation\ttail\n{ids[0]}\tnear\t{ids[1]}\n")
    graph = wg.read_graph(tmp_path / "triples.tsv", labels=tmp_path / "labels.txt")
    assert set(graph.entities.gather(graph.names["entity"])) == set(ids)


def test_first_label_that_is_a_column_name_is_data(tmp_path):
    (tmp_path / "labels.tsv").write_text("Q1\tname\nQ2\tcat\n")
    assert wg.compose(WORDS, tmp_path / "labels.tsv", language="en").keys == ["Q1", "Q2"]


def test_entity_without_a_label_is_reported(tmp_path):
    (tmp_path / "labels.tsv").write_text("Q1\tcat\ten\nQ2\tchat\tfr\n")
    with pytest.warns(wg.WordgraftWarning, match="Could not make 1 of 2.*Q2"):
        assert wg.compose(WORDS, tmp_path / "labels.tsv", language="en").keys == ["Q1"]


def test_columns_select_the_entity_and_label_of_a_frame():
    frame = pl.DataFrame({"text": ["cat", "big dog"], "code": ["a", "b"], "note": "name"})
    composed = wg.compose(WORDS, frame, columns="entity=code,label=text", language="en")
    assert composed.keys == ["a", "b"]
    np.testing.assert_allclose(composed.matrix, EXPECTED_ROWS)


def test_composed_labels_teach_entities_that_have_no_label(tmp_path, run_cli):
    """The labels follow 4 planted columns of the entities, which 28 columns of noise outweigh."""
    random = np.random.default_rng(0)
    planted = random.standard_normal((600, 4))
    ids = [f"Q{index}" for index in range(600)]
    entities = wg.Vectors(ids, np.hstack([planted, random.standard_normal((600, 28))]))
    labels = ["".join(chr(97 + int(digit)) for digit in f"{index:04}") for index in range(300)]
    wg.Vectors(labels, planted[:300] @ random.standard_normal((4, 16))).save(tmp_path / "words.bin")
    (tmp_path / "labels.tsv").write_text("".join(map("{}\t{}\n".format, ids, labels)))
    run_cli("compose", "words.bin", "--words", "labels.tsv", "-o", "side.bin", cwd=tmp_path)

    def correlate_with_planted(vectors):
        actual, expected = normalize_rows(vectors[ids[300:]]), normalize_rows(planted[300:])
        pairs = np.triu_indices(300, 1)
        return np.corrcoef((actual @ actual.T)[pairs], (expected @ expected.T)[pairs])[0, 1]

    enriched = wg.enrich(entities, side=tmp_path / "side.bin")
    assert correlate_with_planted(enriched) > correlate_with_planted(entities) + 0.1

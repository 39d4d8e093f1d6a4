import warnings

import numpy as np
import pytest

from wordgraft.errors import InputError, WordgraftWarning
from wordgraft.vectors import load, open_vectors

pytestmark = [pytest.mark.usefixtures("any_block_size"), pytest.mark.filterwarnings("error")]

ROWS = "cat 0.001 0.25 -3.0\ndog 1.5 -2.0 0.0\nfig 0.0 0.0 0.0\n"
MATRIX = np.float32([[0.001, 0.25, -3], [1.5, -2, 0], [0, 0, 0]])
NOTATIONS = {
    "clean": lambda text: text,
    "trailing space": lambda text: text.replace("\n", " \n"),
    "byte order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "bare CR": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace(" ", "\t"),
    "tab after the key": lambda text: text.replace("g ", "g\t").replace("t ", "t\t"),
    "aligned": lambda text: "  " + text.replace(" ", "   ").replace("\n", "\n  "),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n\n"),
    "no last line end": str.rstrip,
    "short numbers": lambda text: text.replace("0.001", "1e-3").replace("0.25", ".25"),
    "signs and integers": lambda text: text.replace("1.5", "+15E-1").replace(".0 ", " "),
    "decimal commas": lambda text: text.replace(".", ","),
}
UNUSUAL_KEYS = [
    ".\xa0.",
    '"',
    "#",
    "null",
    "NaN",
    "1984",
    "\u2009",
    "ice cream",
    "Apollo 11",
    "caf\udcc3",
    "\x85",
    "a\u2028b",
    "",
    " ",
    ",",
    ";",
    "0.5",
    "<html>",
    "PAR1",
    ". . .",
    "a\tb",
]


@pytest.mark.parametrize("header", ["3 3\n", ""])
@pytest.mark.parametrize("notation", NOTATIONS)
def test_load_reads_every_notation(read, header, notation):
    vectors = read(NOTATIONS[notation](header + ROWS))
    assert vectors.keys == ["cat", "dog", "fig"]
    np.testing.assert_array_equal(vectors.matrix, MATRIX)


@pytest.mark.parametrize("header", ["4 3\n", ""])
@pytest.mark.parametrize("key", UNUSUAL_KEYS)
def test_unusual_keys_are_kept_exactly(read, header, key):
    row = f"{key} 0.5 0.5 0.5\n"
    assert read(header + row + ROWS).keys == [key, "cat", "dog", "fig"]
    assert read(header + ROWS + row).keys == ["cat", "dog", "fig", key]


@pytest.mark.parametrize("header", ["4 3\n", ""])
@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("elk 0.5", "has 1 number, but the file's rows have 3"),
        ("elk", "has 0 numbers"),
        ("elk 0.5  0.5", "has 2 numbers"),
        ("elk 0.5 0.5 0.5 0.5", "has 4 numbers"),
        ("elk 1 2 3 4", "has 4 numbers"),
        ("elk 0.5 nan 0.5", "holds NaN"),
        ("elk 0.5 -inf 0.5", "holds NaN, infinity"),
        ("elk 0.5 1e39 0.5", "holds NaN, infinity or a number too large"),
        ("elk 0.5 0.5x 0.5", 'has "0.5x" where a number should be'),
    ],
)
def test_bad_row_error_names_line_and_key(read_error, header, row, problem):
    line = 1 + bool(header)
    assert f'line {line + 3}: "elk" {problem}' in read_error(f"{header}{ROWS}{row}\n")
    assert f'line {line}: "elk" {problem}' in read_error(f"{header}{row}\n{ROWS}")


def test_numbered_header_requires_decimal_rows(read):
    assert read("word 1 2 3\ncat 4 5 6\n").keys == ["word", "cat"]
    assert read("word 1 2 3\n" + ROWS).keys == ["cat", "dog", "fig"]


def test_load_rejects_two_rows_on_one_line(read_error):
    assert "line 4" in read_error(f"{ROWS}elk 0.5 0.5 0.5emu 0.5 0.5 0.5\n")


def test_load_rejects_wrong_header_width(read_error):
    assert '"cat" has 3 numbers' in read_error("3 4\n" + ROWS)
    assert '"cat" has 3 numbers' in read_error("3 2\n" + ROWS)


def test_load_rejects_truncated_last_number(read_error):
    assert 'line 5: "elk" is where the file ends' in read_error(f"9 3\n{ROWS}elk 0.5 0.5 0.1")


def test_take_parses_only_requested_rows(tmp_path):
    (tmp_path / "v").write_text(ROWS + "elk 0.5 oops 0.5\n")
    source = open_vectors(tmp_path / "v")
    assert source.take(["dog", "fig"]).keys == ["dog", "fig"]
    with pytest.raises(InputError, match="oops"):
        list(source.blocks())


def test_limit_reads_start_of_truncated_file(read):
    assert read(f"9 3\n{ROWS}elk 0.5", limit=3).keys == ["cat", "dog", "fig"]


def test_line_numbers_count_duplicate_rows(read_error):
    warnings.filterwarnings("ignore", ".*repeated key")
    assert 'line 5: "elk"' in read_error(f"{ROWS}cat 1 1 1\nelk 1 nan 1\n")


def test_row_count_warning_names_both_counts(read):
    with pytest.warns(WordgraftWarning, match="says 2,000,000 rows, but the file has 3"):
        assert len(read("2000000 3\n" + ROWS)) == 3


@pytest.mark.parametrize("header", ["3 3\n", ""])
@pytest.mark.parametrize("key", ["Web 2.0", "1 2 3", "top 10", "-0.5 -0.25"])
def test_tab_ends_any_key(read, tmp_path, header, key):
    vectors = read(f"{header}{key}\t1 2 3\n{key} 1.5\t0.5 0.5 0.5\nthe\t0.1 0.2 0.3\n")
    assert vectors.keys == [key, f"{key} 1.5", "the"]
    assert vectors[key].tolist() == [1, 2, 3]
    vectors.save(tmp_path / "copy", "word2vec-text" if header else "glove")
    assert load(tmp_path / "copy").keys == vectors.keys


def test_key_may_end_in_number_of_other_notation(read):
    assert read(f"4 3\n{ROWS}€ 9,5 -1.5 0.25 0.5\n")["€ 9,5"].tolist() == [-1.5, 0.25, 0.5]


@pytest.mark.parametrize("key", ["python 3.11", "us$ 0.99"])
def test_key_ending_in_version_requires_header(read, read_error, key):
    with pytest.warns(WordgraftWarning, match="line 5") as caught:
        assert read(f"4 3\n{ROWS}{key} -1.5 0.25 0.5\n")[key].tolist() == [-1.5, 0.25, 0.5]
    assert len(caught) == 1
    assert "line 4" in read_error(f"{ROWS}{key} -1.5 0.25 0.5\n")


def test_only_truncation_error_suggests_download(read_error):
    assert "download" in read_error(f"{ROWS}elk 0.5")
    assert "download" not in read_error(f"elk 0.5\n{ROWS}")


@pytest.mark.parametrize("header", ["", "3 3\n"])
@pytest.mark.parametrize("notation", NOTATIONS)
@pytest.mark.parametrize("max_irregular_bytes", [0, 1000])
def test_later_passes_return_same_rows(
    tmp_path, monkeypatch, header, notation, max_irregular_bytes
):
    monkeypatch.setattr("wordgraft.formats.text._MAX_IRREGULAR_BYTES", max_irregular_bytes)
    (tmp_path / "v.txt").write_bytes(NOTATIONS[notation](header + ROWS).encode())
    source = open_vectors(tmp_path / "v.txt")
    source.get_word_table()
    np.testing.assert_array_equal(source.load().matrix, MATRIX)
    assert source.select_rows([2, 1]).keys == ["fig", "dog"]
    np.testing.assert_array_equal(source.select_rows([2, 1]).matrix, MATRIX[[2, 1]])


def test_later_pass_error_names_line(tmp_path):
    (tmp_path / "v.txt").write_text(ROWS + "\nyak 1.0 x 2.0\n")
    source = open_vectors(tmp_path / "v.txt")
    source.get_word_table()
    with pytest.raises(InputError, match='line 5: "yak"'):
        source.select_rows([3, 0])


@pytest.mark.parametrize("header", ["", "3 2\n"])
@pytest.mark.parametrize("key", ["Lake Cup ", " Lake Cup"])
def test_spaces_before_tab_are_part_of_key(read, tmp_path, header, key):
    vectors = read(f"{header}{key}\t1.5 2\nLake Cup\t3.5 4\ncat\t5.5 6\n")
    assert vectors.keys == [key, "Lake Cup", "cat"]
    vectors.save(tmp_path / "copy.txt")
    assert load(tmp_path / "copy.txt").keys == vectors.keys


def test_padding_of_most_keys_is_stripped(read):
    assert read("cat   \t1.5 2\nox    \t3.5 4\nwalrus\t5.5 6\n").keys == ["cat", "ox", "walrus"]

import csv

import numpy as np
import pandas as pd
import pytest

from wordgraft.errors import WordgraftWarning
from wordgraft.vectors import Vectors, load

pytestmark = [pytest.mark.usefixtures("any_block_size"), pytest.mark.filterwarnings("error")]

FILES = {
    "no header": "cat,0.5,-1\n007,2,0.25\nNA,0,1\n",
    "spaces after commas": "cat, 0.5, -1\n007, 2, 0.25\nNA, 0, 1\n",
    "write.csv": '"","V1","V2"\n"cat",0.5,-1\n"007",2,0.25\n"NA",0,1\n',
    "write.csv2": '"";"V1";"V2"\n"cat";0,5;-1\n"007";2;0,25\n"NA";0;1\n',
    "write.table": '"V1" "V2"\n"cat" 0.5 -1\n"007" 2 0.25\n"NA" 0 1\n',
    "write.table, no header": '"cat" 0.5 -1\n"007" 2 0.25\n"NA" 0 1\n',
    "row numbers": '"","word","V1","V2"\n"1","cat",0.5,-1\n"2","007",2,0.25\n"3","NA",0,1\n',
    "spreadsheet": "\ufeffMy vectors;;;\r\n;;;\r\nWort;A;B;\r\n"
    "cat;0,5;-1;\r\n007;2;0,25;\r\nNA;0;1;\r\n;;;",
    "quoted decimal commas": 'word,a,b\ncat,"0,5",-1\n007,2,"0,25"\nNA,0,1\n',
    "bare CR": "word,a,b\rcat,0.5,-1\r007,2,0.25\rNA,0,1\r",
    "keys last": "a,b,word\n0.5,-1,cat\n2,0.25,007\n0,1,NA\n",
    "tabs and a header": "word\td1\td2\ncat\t0.5\t-1\n007\t2\t0.25\nNA\t0\t1\n",
    "lists": 'word,embedding\ncat,"[0.5, -1]"\n007,"[2, 0.25]"\nNA,"[0, 1]"\n',
    "lists, no header": "cat\t[0.5,-1]\n007\t[2,0.25]\nNA\t[0,1]\n",
    "NumPy's lists": ',text,n,v\n0,cat,1,"[ 0.5\n -1. ]"\n1,007,1,[2. 0.25]\n2,NA,1,[0 1]\n',
    "PostgreSQL's lists": "v;w\n{0.5,-1};cat\n{2,0.25};007\n{0,1};NA\n",
    "word2vec through a spreadsheet": "3,2,\ncat,0.5,-1\n007,2,0.25\nNA,0,1\n",
}


@pytest.mark.parametrize("kind", FILES)
def test_load_reads_every_dialect(read, kind):
    vectors = read(FILES[kind])
    assert vectors.keys == ["cat", "007", "NA"]
    assert vectors.matrix.tolist() == [[0.5, -1], [2, 0.25], [0, 1]]


@pytest.mark.parametrize("width", [1, 3, 12])
@pytest.mark.parametrize("index", ["unnamed", "named", "numbers"])
@pytest.mark.parametrize(
    "options",
    [{}, {"sep": "\t"}, {"sep": " "}, {"sep": ";", "decimal": ","}, {"quoting": csv.QUOTE_ALL}],
    ids=str,
)
def test_load_reads_pandas_output(tmp_path, options, index, width):
    keys = ["the", ",", '"', "# 1", "null", "ice cream", " padded ", "two\nlines", "1984", "é"]
    matrix = np.random.default_rng(0).normal(size=(len(keys), width)).astype(np.float32)
    frame = pd.DataFrame(matrix, keys).rename_axis(None if index == "unnamed" else "word")
    (frame.reset_index() if index == "numbers" else frame).to_csv(tmp_path / "v", **options)
    vectors = load(tmp_path / "v")
    assert vectors.keys == keys
    np.testing.assert_array_equal(vectors.matrix, matrix)


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("elk,0.5", 'line 4: "elk" has 1 number'),
        ("elk,0,5,1", 'line 4: "elk" has 3 numbers'),
        ("elk,,1", 'line 4: "elk" has 1 number'),
        ("elk,NA,1", 'line 4: "elk" has a missing value, "NA"'),
        ("elk,1 2,", 'line 4: "elk" has 1 number'),
        ('"elk,1,2', "after line 3: a quote is out of place"),
    ],
)
def test_load_rejects_bad_row(read_error, row, problem):
    assert problem in read_error(f"{FILES['no header']}{row}\n")


def test_bad_first_row_is_not_header(read_error):
    assert 'line 1: "elk"' in read_error(f"elk,NA,NA\n{FILES['no header']}")
    assert 'line 2: "elk"' in read_error(f"word,a,b\nelk\n{FILES['no header']}")


def test_load_rejects_two_text_columns(read_error):
    assert 'text in column 1 and 2: "cat", "noun"' in read_error(
        "word,tag,a,b\ncat,noun,1,2\nrun,verb,3,4\n"
    )


def test_load_reads_list_without_brackets(read):
    assert read("cat,0.5 -1 2\ndog,0.25 0 1\n")["dog"].tolist() == [0.25, 0, 1]


@pytest.mark.parametrize(
    ("cell", "problem"), [("[1 2]", "has 2 numbers"), ("[1 ... 2]", '"..." where a number')]
)
def test_load_rejects_bad_list(read_error, cell, problem):
    message = read_error(f"word,vector\ncat,[1 2 3]\ndog,[4 5 6]\nelk,{cell}\n")
    assert 'line 4: "elk"' in message and problem in message


def test_pandas_reads_written_file(tmp_path):
    keys = ["007", "NA", 'a "b", c', " padded ", "two\nlines", "é", "-", "-1.5", "'s", "#"]
    vectors = Vectors(keys, np.random.default_rng(0).normal(size=(len(keys), 3)))
    vectors.save(tmp_path / "v.csv")
    frame = pd.read_csv(tmp_path / "v.csv", index_col="word", keep_default_na=False)
    assert frame.index.tolist() == load(tmp_path / "v.csv").keys == keys
    np.testing.assert_array_equal(frame.to_numpy(np.float32), vectors.matrix)


def test_save_escapes_formulas(tmp_path, read):
    keys = ["=1+1", "@SUM(A1)", "-2+3", "+cmd", "\t=1", "'=1+1"]
    with pytest.warns(WordgraftWarning, match="6 keys"):
        Vectors(keys, np.eye(6)).save(tmp_path / "v.csv")
    cells = [row[0] for row in csv.reader((tmp_path / "v.csv").read_text().splitlines())]
    assert cells[1:] == [f"'{key}" for key in keys]
    assert load(tmp_path / "v.csv").keys == keys
    assert read("word,a\n'=1,0.5\ncat,2\n").keys == ["'=1", "cat"]


def test_row_without_list_is_not_title(read_error):
    assert 'line 2: "cat"' in read_error("word,vector\ncat,\ndog,[4 5 6]\nelk,[1 2 3]\n")


def test_list_like_key_stays_key(read):
    assert read("word,a\ncat,1\ndog,2\n1 2 3,4\n").keys == ["cat", "dog", "1 2 3"]


def test_load_rejects_empty_key_column(read_error):
    assert "column 1" in read_error("word,a,b\n,1,2\n,3,4\n")

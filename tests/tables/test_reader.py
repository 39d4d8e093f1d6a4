import csv
import gzip
import io

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wordgraft._tables import ColumnSpec, reader, rows
from wordgraft._tables.reader import read_table, stream_table
from wordgraft.errors import InputError

ROWS = [["007", "null", "1.5"], ["cat", "dog", "7"], ["NaN", "o'clock", "3"]]


@pytest.fixture
def read_content(tmp_path):
    def read(content, specs=(), columns=None, **options):
        path = tmp_path / "table.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, specs, columns, **({} if specs else {"min_width": 2}) | options)

    return read


def get_cells(table):
    specs = [ColumnSpec(f"c{index}") for index in range(table.width)]
    frame = table.parse(specs, {spec.name: [index] for index, spec in enumerate(specs)})
    return [list(row) for row in frame.drop("line").iter_rows()]


@pytest.mark.parametrize("separator", ["\t", ",", ";", "|", " ", ", ", "   "])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("header", [None, ("a", "b", "score")])
def test_read_table_accepts_any_separator_and_line_end(read_content, separator, end, header):
    lines = [separator.join(row) for row in [header, *ROWS] if row]
    table = read_content("\ufeff# From a study, in 2020" + end + (end * 2).join(lines), min_width=3)
    assert (table.header, get_cells(table)) == (header, ROWS)
    assert table.rows["line"].to_list() == ([4, 6, 8] if header else [2, 4, 6])


@pytest.mark.parametrize(
    "above",
    [
        "My ratings\n",
        "My ratings,,\n,,\n",
        "#notes\n",
        "```csv\n",
        "Ratings, 2nd round\na,b,c\n",
        "0,1,2\n",
        "Pair,,Value\na,b,c\n",
    ],
)
def test_read_table_skips_titles(read_content, above):
    assert get_cells(read_content(above + "\n".join(map(",".join, ROWS)), min_width=3)) == ROWS


def test_read_table_needs_aliases_for_text_header(read_content):
    text = "Head\tRelation\tTail\ncat\tis\tanimal\n"
    assert read_content(text).header is None
    table = read_content(text, [ColumnSpec("head"), ColumnSpec("tail")])
    assert (table.find_columns(ColumnSpec("object", ["tail"])), len(table)) == ([2], 1)


def test_read_table_keeps_rows_that_resemble_header(read_content):
    assert (
        len(
            read_content(
                "up,is,down\nhead,is,tail\nx,is,y\n", [ColumnSpec("head"), ColumnSpec("tail")]
            )
        )
        == 3
    )
    assert len(read_content("0 1 2\n3 4 5\n")) == 2


@pytest.mark.parametrize("groups", ["Input,Output", "Data,Data"])
def test_read_table_skips_group_row_above_named_header(read_content, groups):
    specs = [ColumnSpec("text"), ColumnSpec("label", ["class"])]
    table = read_content(f"{groups}\ntext,class\ngood film,up\nbad film,down\n", specs)
    assert (table.header, len(table)) == (("text", "class"), 2)
    assert len(read_content("a,b\ntext,class\nc,class\n", specs)) == 3


def test_read_table_decides_layout_from_all_rows(read_content):
    table = read_content("a,b,c;d\n" * 300 + "e;f\n" * 700)
    assert (table.width, table.get_column(0)[0]) == (2, "a,b,c")
    table = read_content("first,second\n" + "a,1\n" * 300 + "b,c\n" * 700)
    assert (table.header, len(table)) == (None, 1001)


def test_read_table_aligns_r_row_names(read_content):
    table = read_content('"a" "b" "score"\n"1" "ice cream" "dog" 3\n"2" "x" "y" 4\n', min_width=3)
    assert table.header == ("", "a", "b", "score")
    assert get_cells(table)[0] == ["1", "ice cream", "dog", "3"]


def test_read_table_keeps_quotes_and_commas_in_cells(read_content):
    labels = ['"Weird Al" Yankovic', 'C. "Gatemouth" Brown', "Princeton,_NJ", '"', "#1", '"a, b"']
    table = read_content("".join(f"{label}\tQ\n" for label in labels))
    assert table.get_column(0).to_list() == [*labels[:-1], "a, b"]


def test_read_table_does_not_split_at_decimal_comma(read_content):
    assert read_content("a;b;1,5;2,5\nc;d;3,5;4,5\n", min_width=3).width == 4
    assert read_content("a b 1,5\nc d 3,5\n", min_width=3).get_column(2).to_list() == ["1,5", "3,5"]


def test_read_table_keeps_phrases_in_single_column(read_content):
    words = ["ice cream", "#tag", "1984", 'say "hi"', "Washington, D.C."]
    assert read_content("\n".join(words), min_width=1).get_column(0).to_list() == words


def test_read_table_keeps_ragged_rows(read_content):
    table = read_content("a.jpg,sky\nb.jpg,sky,sea,sun\nc.jpg,red car,road\n")
    assert table.rows["cells"].list.len().to_list() == [2, 4, 3]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,c\na,b\na,b,c\n", 'line 2: "a . b" has nothing in column 3'),
        ("a,b\na,b,c\na,b,c\n", "line 1: .* has nothing in column 3"),
        ("a,b,c\n\na,b,c,d\na,b,c,\n", "line 3: .* has more than the table's 3 columns"),
        (b"a,b,c\ncaf\xe9,b,c\n", "line 2: this is not UTF-8"),
        ("a,b,c\n".encode("utf-16"), "line 1: this is not UTF-8"),
        ("\n# nothing\n", "has no rows"),
        ("cat\ndog\n", "needs 3 columns"),
        ('a,b,c\na,b,c\n"a,b,c\n', "line 3: a quote"),
        ('[\n  "cat",\n  "dog"\n]', "JSON"),
        pytest.param("a,b,c\n" + "x" * 2_000_000, "line 2 .* 1 MB", id="long line"),
    ],
)
def test_read_table_names_line_of_malformed_row(read_content, content, message):
    with pytest.raises(InputError, match=message):
        get_cells(read_content(content, min_width=3))


def test_stream_table_keeps_line_numbers_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "BLOCK_CHARACTERS", 100)
    path = tmp_path / "triples.tsv.gz"
    path.write_bytes(gzip.compress("".join(f"e{n}\tr\tx\r\n" for n in range(1, 200)).encode()))
    blocks = list(stream_table(path, [ColumnSpec(name) for name in "xyz"], None, ""))
    assert len(blocks) > 5
    actual = [row for b in blocks for row in zip(b.rows["line"], b.get_column(0), strict=True)]
    assert actual == [(n, f"e{n}") for n in range(1, 200)]


@pytest.mark.parametrize("name", ["dbpedia50", "wn18rr", "codex-s"])
def test_read_table_matches_plain_split_on_real_graphs(shared_data, name):
    path = shared_data / "graphs" / name / "test.txt"
    expected = [line.split("\t") for line in path.read_text(encoding="utf-8").splitlines()]
    assert get_cells(read_table(path, min_width=3)) == expected


@pytest.mark.parametrize("first", ["score\trating\t7.5", "start\tantonym\tend"])
def test_read_table_keeps_first_row_with_some_aliases(read_content, first):
    names = ["score", "rating", "start", "relation", "end"]
    table = read_content(
        f"{first}\n{first.replace('s', 'z')}\n", list(map(ColumnSpec, names)), min_width=3
    )
    assert get_cells(table)[0] == first.split("\t")


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.lists(st.text('ab ,;"#\n', max_size=8), min_size=3, max_size=3), max_size=6),
    st.sampled_from("\t,;"),
)
def test_read_table_round_trips_csv_module_output(tmp_path_factory, texts, separator):
    written = [["x", "y", "z"]] * 8 + [[f"x{text}x" for text in row] for row in texts]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(written)
    path = tmp_path_factory.mktemp("csv") / "table"
    path.write_bytes(text.getvalue().encode())
    assert get_cells(read_table(path, min_width=3, prose=True)) == written


def test_read_table_joins_multiline_cell_across_blocks(read_content, monkeypatch):
    monkeypatch.setattr(rows, "BLOCK_CHARACTERS", 50)
    table = read_content('a.jpg,"sea\n\n# sun\nsand"\n' * 20)
    assert get_cells(table) == [["a.jpg", "sea\n\n# sun\nsand"]] * 20
    assert table.rows["line"].to_list() == list(range(1, 80, 4))


def test_read_table_keeps_quotes_and_hashes_in_prose(read_content):
    written = [
        ['"It opens, and never closes.', "Plain, with a comma.", "1"],
        ['This one closes."', '"Wholly quoted."', "2"],
        ["# 1 in the charts", '"Yes," she said.', "3"],
    ]
    text = "# A comment\n" + "\n".join(map("\t".join, written))
    assert get_cells(read_content(text, min_width=3, prose=True)) == written


def test_size_limits_apply_to_read_table_only(tmp_path, monkeypatch):
    path = tmp_path / "large.gz"
    path.write_bytes(gzip.compress(b"cat\tdog\t1\n" * 110_000))
    for limit, size in [("MAX_CELLS", 1000), ("MAX_MEGABYTES", 1)]:
        with monkeypatch.context() as patch:
            patch.setattr(reader, limit, size)
            with pytest.raises(InputError, match=f"limit of {size:,}"):
                read_table(path)
            assert sum(map(len, stream_table(path, [ColumnSpec("word")], None, ""))) == 110_000


def test_parse_numbers_returns_null_for_missing_values(read_content):
    table = read_content("word;size\ncat;1,5\ndog;NA\nant;\nbee;NaN\nfox;2\nelk;3\n")
    assert table.parse_numbers(1).to_list() == [1.5, None, None, None, 2, 3]


def test_parquet_columns_are_read_under_their_names(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "_PARQUET_BLOCK_ROWS", 2)
    columns = {"key": ["007", "b"], "tags": [["x", "y"], None], "1990": [None, 2.5]}
    pl.DataFrame(columns | {"__index_level_0__": [3, 8]}).write_parquet(tmp_path / "t.parquet")
    blocks = list(stream_table(tmp_path / "t.parquet", [], None, "side", min_width=2))
    for tables in (blocks, [read_table(tmp_path / "t.parquet")]):
        assert tables[0].header == ("key", "tags", "1990")
        cells = [row for table in tables for row in table.rows["cells"].to_list()]
        assert cells == [["007", "x|y"], ["b", "", "2.5"]]


def test_corrupt_parquet_is_refused(tmp_path):
    (tmp_path / "t.parquet").write_text("key,tags\na,b\n")
    with pytest.raises(InputError, match="is not a Parquet table"):
        read_table(tmp_path / "t.parquet")

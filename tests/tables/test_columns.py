"""Resolving `ColumnSpec`s, typed cells, and the `columns` option."""

import zipfile

import polars as pl
import pytest

from wordgraft._runtime import progress
from wordgraft._tables import ColumnSpec, parse_columns
from wordgraft._tables.cells import parse_booleans
from wordgraft._tables.reader import read_table
from wordgraft.errors import InputError, WordgraftWarning

TERM = ColumnSpec("term", ("word", "name"))
GLOSSARY = [TERM, ColumnSpec("definition", ("gloss",)), ColumnSpec("note", required=False)]
NORMS = [TERM, ColumnSpec("rating", dtype="number", repeated=True)]
SCORES = [TERM, ColumnSpec("score", dtype="number")]


@pytest.fixture
def select(tmp_path):
    def select_columns(text, specs, columns=None, **options):
        path = tmp_path / "table.csv"
        path.write_text(text, encoding="utf-8")
        return parse_rows(read_table(path, specs, columns, **options), specs)

    return select_columns


def parse_rows(table, specs, inferred=None):
    return table.parse(specs, table.resolve(specs, inferred)).drop("line").rows()


def format_norms(values, last_row=""):
    return "word,size\n" + "".join(f"w{n},{value}\n" for n, value in enumerate(values)) + last_row


def write_workbook(path, sheets):
    """Write the fewest parts that make an .xlsx file."""
    schemas = "http://schemas.openxmlformats.org"
    relation = f"{schemas}/officeDocument/2006/relationships"
    entries = relations = ""
    with zipfile.ZipFile(path, "w") as archive:
        for number, (name, rows) in enumerate(sheets.items(), 1):
            entries += f'<sheet name="{name}" sheetId="{number}" r:id="r{number}"/>'
            relations += f'<Relationship Id="r{number}" Type="{relation}/worksheet" '
            relations += f'Target="worksheets/{number}.xml"/>'
            text_cell = '<c t="inlineStr"><is><t>{}</t></is></c>'
            cells = [
                [
                    (text_cell if isinstance(cell, str) else "<c><v>{}</v></c>").format(cell)
                    for cell in row
                ]
                for row in rows
            ]
            data = "".join(f"<row>{''.join(row)}</row>" for row in cells)
            sheet = f"<worksheet><sheetData>{data}</sheetData></worksheet>"
            archive.writestr(f"xl/worksheets/{number}.xml", sheet)
        workbook = f'<workbook xmlns:r="{relation}"><sheets>{entries}</sheets></workbook>'
        archive.writestr("xl/workbook.xml", workbook)
        archive.writestr(
            "xl/_rels/workbook.xml.rels", f"<Relationships>{relations}</Relationships>"
        )
        root = f'<Relationship Id="r" Type="{relation}/officeDocument" Target="xl/workbook.xml"/>'
        archive.writestr("_rels/.rels", f"<Relationships>{root}</Relationships>")
        archive.writestr("[Content_Types].xml", "<Types/>")


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("elk,a deer\n", None),
        ("Gloss (from a dictionary),WORD\na deer,elk\n", None),
        ("name,word,term,gloss\nx,y,elk,a deer\n", None),
        ("name,gloss,note\nelk,a deer,NA\n", None),
        (",term,gloss\n0,elk,a deer\n", None),
        ("sense,animal\na deer,elk\n", "animal,sense"),
        ("a deer,x,elk\n", [3, 1]),
        ("term,gloss,note,plain\nelk,x,y,a deer\n", ["definition=plain", "note="]),
    ],
)
def test_select_resolves_columns(select, text, columns):
    assert select(text, GLOSSARY, columns) == [("elk", "a deer", None)]


@pytest.mark.parametrize(
    ("text", "specs"),
    [
        ("elk,a deer,wild\n", GLOSSARY),
        ("word,Word,gloss\nelk,moose,a deer\n", GLOSSARY),
        ("animal,kind,size\nelk,deer,4\nowl,bird,1\n", SCORES),
        ("word,size,speed\nelk,4,2\nowl,1,5\n", SCORES),
    ],
)
def test_select_refuses_ambiguous_columns(select, text, specs):
    with pytest.raises(InputError, match=r'cannot tell which columns.* 1 ".*columns='):
        select(text, specs, min_width=2)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("1,1", "a different column for each"),
        ("1", "a different column for each"),
        ("1,9", 'no column "9".*1 to 2.*term, gloss'),
    ],
)
def test_select_refuses_invalid_selection(select, columns, message):
    with pytest.raises(InputError, match=message):
        select("term,gloss\nelk,a deer\n", GLOSSARY, columns)


def test_resolve_uses_inferred_column_and_repeated_spec(tmp_path):
    specs = [ColumnSpec("photo"), ColumnSpec("tag", repeated=True)]
    (tmp_path / "t.csv").write_text("tag 1,x,tag 2,y\nsea,a.jpg,,z\n")
    table = read_table(tmp_path / "t.csv", specs)
    assert parse_rows(table, specs, {"photo": 1}) == [("a.jpg", ["sea", None])]


def test_resolve_reports_columns_and_dropped_rows_only_if_enabled(select, capsys, monkeypatch):
    text = "My animals\nword,source,gloss\nelk,me,a deer\n"
    monkeypatch.setattr(progress, "_is_enabled", False)
    select(text, GLOSSARY)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "_is_enabled", True)
    select(text, GLOSSARY)
    notice = capsys.readouterr().err
    for part in ("term = word", "definition = gloss", "unused: source", "My animals", "line 2"):
        assert part in notice
    select("animal,sense\nelk,a deer\n", GLOSSARY)
    assert 'data starts on line 1: "animal | sense"' in capsys.readouterr().err


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("a;−0.5;1\nb;–2;1e3", [[-0.5, 1], [-2, 1000]]),
        ("a;1,5;2,250\nb;NA;3,125", [[1.5, 2.25], [None, 3.125]]),
        ("a;1.5;4,380\nb;2.5;950", [[1.5, 4380], [2.5, 950]]),
        ("a;1,5;4.380\nb;2,5;950", [[1.5, 4380], [2.5, 950]]),
        ("a;4.380;1\nb;2.125;7", [[4.38, 1], [2.125, 7]]),
        ("a;1,234,567;1 200\nb;4,380;12'000", [[1234567, 1200], [4380, 12000]]),
        ("a;1.234,5;-\nb;0,5;2", [[1234.5, None], [0.5, 2]]),
    ],
)
def test_select_parses_number_spellings(select, rows, expected):
    assert [values for _, values in select(f"word;x;y\n{rows}", NORMS)] == expected


@pytest.mark.parametrize(
    "cells", [("4,380", "950"), ("1,5", "2.5"), ("1,500", "2.5"), ("1e999", "1")]
)
def test_select_refuses_unclear_numbers(select, cells):
    with pytest.raises(InputError, match=r"line [23]"):
        select("word;x\na;{}\nb;{}\n".format(*cells), NORMS)


@pytest.mark.parametrize("cell", ["1,200", "1.200", "1 200", "1200.0"])
def test_select_parses_grouped_counts(select, cell):
    specs = [TERM, ColumnSpec("count", dtype="count")]
    assert select(f"a\t{cell}\nb\t7\n", specs) == [("a", 1200), ("b", 7)]


def test_select_skips_and_counts_rows_with_missing_required_number(select):
    with pytest.warns(WordgraftWarning, match=r"skipped 2 rows with no score \(lines 2, 4\)"):
        assert select("a,1.5\nb,NA\nc,7\nd,\n", SCORES) == [("a", 1.5), ("c", 7)]


@pytest.mark.parametrize("code", [-999, 99, 9999, -1])
def test_select_refuses_sentinels_by_line(select, code):
    with pytest.raises(InputError, match=r"line 2: .* missing-value code.*line 18"):
        select(format_norms([code, *[1, 2.5, 5] * 5, code]), NORMS)


def test_select_accepts_sentinel_values_within_range(select):
    assert len(select(format_norms([*range(-8, 120, 7), 99, -1]), NORMS)) == 21


@pytest.mark.parametrize("last_row", ["Total,42", "Gesamt,42", "Mean,2.8", ",2.8", "SD,1.66"])
def test_select_refuses_summary_row(select, last_row):
    with pytest.raises(InputError, match="line 17"):
        select(format_norms([1, 2.5, 4.9] * 5, last_row), NORMS)


def test_select_accepts_rated_word_total(select):
    assert select(format_norms([1, 2.5, 4.9] * 5, "total,1.7"), NORMS)[-1] == ("total", [1.7])


@pytest.mark.parametrize("groups", ["Word,SIZE,,AGE,", "Word,SIZE,SIZE,AGE,AGE"])
def test_read_table_merges_two_header_rows(tmp_path, groups):
    path = tmp_path / "norms.csv"
    path.write_text(f"{groups}\n,M,SD,M,SD\nelk,1,2,3,4\nowl,5,6,7,8\n")
    table = read_table(path, NORMS)
    assert (table.header, len(table)) == (("Word", "SIZE M", "SIZE SD", "AGE M", "AGE SD"), 2)


@pytest.mark.parametrize(
    ("top", "header"),
    [
        ("Norms, second round\n,word,size", ("", "word", "size")),
        ("Norms, second round, May, Leeds\nid,animal,size", ("id", "animal", "size")),
        ("Word,SIZE,Length\n,M,", ("Word", "SIZE M", "Length")),
    ],
)
def test_read_table_tells_title_from_group_row(tmp_path, top, header):
    (tmp_path / "t.csv").write_text(f"{top}\nelk,1,2\nowl,5,6\n")
    assert read_table(tmp_path / "t.csv", NORMS).header == header


def test_select_allows_extra_tabbed_cells_only_with_selection(select):
    text = "a\t1.5\nb\t2\tremark\nc\t7\n"
    assert len(select(text, SCORES, "1,2")) == 3
    for arguments in [(text, SCORES), (text.replace("\t", ","), SCORES, "1,2")]:
        with pytest.raises(InputError, match=r"line 2.*more than"):
            select(*arguments)


def test_read_table_reads_workbook_sheets(tmp_path):
    path = tmp_path / "norms.xlsx"
    rows = [["Noun", "Size"], ["elk", 4.25], [1984, 2], ["owl", "NA"]]
    expected = [("elk", [4.25]), ("1984", [2]), ("owl", [None])]
    write_workbook(path, {"Data": rows, "Empty": []})
    assert parse_rows(read_table(path, NORMS), NORMS) == expected
    write_workbook(path, {"Notes": [["Read me"]], "Data": rows})
    with pytest.raises(InputError, match="sheets Notes, Data"):
        read_table(path, NORMS)
    assert len(read_table(path / "Data", NORMS)) == 3
    path.write_text("not a workbook")
    with pytest.raises(InputError, match="not a readable workbook"):
        read_table(path, NORMS)


def test_parse_booleans_returns_null_for_other_cells():
    cells = pl.Series(["1", "1.0e+00", "Yes", "-1", "F", "0.0", "2", ""])
    assert parse_booleans(cells).to_list() == [True] * 3 + [False] * 3 + [None] * 2


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (None, {}),
        (["a,2"], {"norms": ("a", "2")}),
        (["a, b", 2], {"norms": ("a, b", "2")}),
        (["words:x", "n.csv:a,b"], {"words": ("x",), "n.csv": ("a", "b")}),
        ({"words": 3}, {"words": ("3",)}),
        (":START_ID,id:x", {"norms": (":START_ID", "id:x")}),
    ],
)
def test_parse_columns_assigns_columns_to_tables(columns, expected):
    tables = {"norms": "data/n.csv", "words": ["w.csv"], "keep": None}
    assert parse_columns(columns, tables, "norms") == expected
    assert parse_columns(expected, tables) == expected


@pytest.mark.parametrize("columns", ["a,b", "keep:a", {"other": "a"}])
def test_parse_columns_refuses_unknown_table(columns):
    with pytest.raises(InputError, match="norms: or words:"):
        parse_columns(columns, {"norms": "n.csv", "words": "w.csv", "keep": None})

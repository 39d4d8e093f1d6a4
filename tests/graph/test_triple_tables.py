import gzip
from itertools import permutations

import pytest

pytest.importorskip("pyoxigraph")

from wordgraft.errors import InputError, WordgraftWarning
from wordgraft.graph import TransE, embed_graph, read_graph, read_triples

TRIPLES = [("007", "works_for", "null"), ("null", "part_of", "New York"), ("Q", "likes", "007")]


def format_rows(template):
    return "".join(template.format(*triple, n=n) for n, triple in enumerate(TRIPLES))


@pytest.mark.parametrize(
    "content",
    [
        format_rows("{0}\t{1}\t{2}\n"),
        format_rows("{0}\t{2}\t{1}\r"),
        format_rows("{1},{0},{2}\r\n\r\n"),
        "\ufeffMy graph\n# a comment\n" + format_rows('"{0}";"{1}";"{2}"\n'),
        "object,weight,subject,predicate\n" + format_rows("{2},0.5,{0},{1}\n"),
        ",head,relation,tail\n" + format_rows("{n},{0},{1},{2}\n"),
        "Who,Relation,Whom\n" + format_rows("{0},{1},{2}\n"),
        "source,interaction,target\n" + format_rows("{0},{1},{2}\n"),
        "s,label,p,o\n" + format_rows("{0},1,{1},{2}\n"),
        format_rows("{0}\t{1}\t{2}\t0\n"),
        "?s\t?p\t?o\n" + format_rows("{0}\t{1}\t{2}\n"),
        format_rows("{0};{1};{2};0,{n}\n"),
        format_rows("{0}\t{1}\t{2}\n") * 2,
        gzip.compress(format_rows("{0}|{1}|{2}\n").encode()),
    ],
)
def test_read_graph_accepts_table_variants(write_file, list_triples, content):
    graph = read_graph(write_file("triples.txt", content))
    assert list_triples(graph) == set(TRIPLES)
    assert len(graph) == 3


@pytest.mark.parametrize("order", [*permutations(range(3))])
def test_columns_select_any_order(make_graph, list_triples, order):
    table = [[row[index] for index in order] for row in [("who", "does", "what"), *TRIPLES]]
    assert list_triples(make_graph(table, columns=["who", "does", "what"])) == set(TRIPLES)
    assert list_triples(
        make_graph(table[1:], columns=[order.index(index) + 1 for index in range(3)])
    ) == set(TRIPLES)


def test_relation_is_inferred_in_bipartite_and_numeric_graphs(make_graph):
    bought = [(f"user{n}", f"item{n % 20}", ("bought", "viewed")[n % 2]) for n in range(60)]
    assert make_graph(bought).relations.to_list() == ["bought", "viewed"]
    numbered = [(str(n), str((n + 7) % 50), str(n % 3)) for n in range(50)]
    assert make_graph(numbered).relations.to_list() == ["0", "1", "2"]


@pytest.mark.parametrize("text", ["a\tb\tc\td\ne\tf\tg\th\n", "a\tb\tc\na\td\te\n"])
def test_ambiguous_columns_error_names_keyword(write_file, text):
    with pytest.raises(InputError, match=r"odd\.tsv: cannot tell .* columns="):
        read_graph(write_file("odd.tsv", text))
    with pytest.raises(InputError, match="a different column for each"):
        read_graph(write_file("odd.tsv", text), columns=[1, 1, 2])


def test_read_triples_infers_relation_column_from_graph(make_graph, write_file):
    test = read_triples(write_file("test.tsv", "Q\tnull\tworks_for\n"), make_graph(TRIPLES))
    assert test.rows() == [("Q", "works_for", "null")]


def test_read_graph_reports_or_skips_malformed_rows(write_file, list_triples, monkeypatch):
    monkeypatch.setattr("wordgraft._tables.rows.BLOCK_CHARACTERS", 200)
    path = write_file(
        "t.tsv", format_rows("{0}\t{1}\t{2}\n") * 10 + "a\tb\n" + "a\tb\tc\td\n" + "a\t\tc\n"
    )
    with pytest.raises(InputError, match=r't\.tsv, line 31: "a \| b" .*skip_malformed=True'):
        read_graph(path)
    with pytest.warns(WordgraftWarning, match="skipped 3 malformed lines. The first is line 31"):
        assert list_triples(read_graph(path, skip_malformed=True)) == set(TRIPLES)


def test_read_graph_parses_brackets_and_literals_in_table(write_file, list_triples):
    text = '<ann>\t<knows>\t<bob>\n<ann>\trdfs:label\t"Ann Lee"@en\n<bob>\t<age>\t"7"^^xsd:int\n'
    graph = read_graph(write_file("export.tsv", "s\tp\to\n" + text))
    assert list_triples(graph) == {("ann", "knows", "bob")}
    assert graph.names["name"].to_list() == ["Ann Lee"]


def test_relation_is_inferred_in_last_column_of_dbpedia50(shared_data):
    graph = read_graph(shared_data / "graphs" / "dbpedia50" / "train.txt")
    assert "birthPlace" in graph.relations
    assert (len(graph.entities), len(graph.relations)) == (24_624, 351)


@pytest.mark.filterwarnings("ignore:.*first row")
@pytest.mark.parametrize("first", ["start antonym end", "start to end", "source type target"])
def test_read_graph_keeps_first_triple_of_header_names(make_graph, list_triples, first):
    triples = [tuple(first.split()), ("end", "type", "noun"), ("source", "is", "noun")]
    assert list_triples(make_graph(triples, columns=[1, 2, 3])) == set(triples)
    assert list_triples(make_graph(triples)) == set(triples)


def test_read_graph_rejects_ambiguous_header(make_graph, list_triples):
    table = [("head", "verb", "tail"), *TRIPLES]
    with pytest.raises(InputError, match=r'2 "verb".*columns='):
        make_graph(table)
    with pytest.warns(WordgraftWarning, match="read as a triple"):
        assert len(make_graph(table, columns=[1, 2, 3])) == 4
    assert list_triples(make_graph(table, columns=[1, "verb", 3])) == set(TRIPLES)


FALSE = [("Q", "works_for", "New York"), ("null", "likes", "Q")]


def add_truth_column(true, false):
    return [(*triple, true) for triple in TRIPLES] + [(*triple, false) for triple in FALSE]


@pytest.mark.parametrize("columns", [None, [1, 2, 3]])
@pytest.mark.parametrize("header", [[], [("head", "relation", "tail", "label")]])
@pytest.mark.parametrize(
    "values", [("1", "-1"), ("1.0e+00", "0.0e+00"), ("TRUE", "FALSE"), ("+", "-")]
)
def test_read_graph_drops_false_triples(write_triples, list_triples, values, header, columns):
    path = write_triples("signed.tsv", header + add_truth_column(*values))
    with pytest.warns(WordgraftWarning, match="2 triples .* column 4"):
        graph = read_graph(path, columns=columns)
    assert list_triples(graph) == set(TRIPLES)
    with pytest.warns(WordgraftWarning, match="2 triples"):
        assert read_triples(path, graph, columns=columns).rows() == TRIPLES


def test_truth_column_is_detected_in_later_blocks(make_graph, list_triples, monkeypatch):
    monkeypatch.setattr("wordgraft._tables.rows.BLOCK_CHARACTERS", 200)
    with pytest.warns(WordgraftWarning, match="2 triples"):
        graph = make_graph(add_truth_column("1", "0")[:3] * 20 + add_truth_column("1", "0"))
    assert list_triples(graph) == set(TRIPLES)


def test_weight_column_is_not_truth_column(make_graph):
    assert len(make_graph([*add_truth_column("1", "0"), ("Q", "likes", "Q", "2")])) == 6


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([("head", "relation", "tail", "negated"), *add_truth_column("0", "1")], '"negated"'),
        (add_truth_column("-1", "-1"), "every triple"),
        ([("h", "r", "t", "y"), *add_truth_column("1", "-1"), ("Q", "likes", "Q", "NA")], "line 7"),
    ],
)
def test_read_graph_rejects_ambiguous_truth_column(make_graph, table, message):
    with pytest.raises(InputError, match=message):
        make_graph(table)


@pytest.mark.filterwarnings("ignore:.*dropped")
@pytest.mark.parametrize(
    ("columns", "triple_count"), [("truth=seen", 3), ("1,2,3,4", 3), ("truth=", 5)]
)
def test_columns_select_or_disable_truth_column(make_graph, columns, triple_count):
    table = [("head", "relation", "tail", "seen"), *add_truth_column("yes", "no")]
    assert len(make_graph(table, columns=columns)) == triple_count


def test_read_graph_rejects_two_candidate_relation_columns(make_graph, list_triples):
    table = [("source", "target", "type", "label"), *((h, t, "Directed", r) for h, r, t in TRIPLES)]
    with pytest.raises(InputError, match=r'3 "type", 4 "label".*columns='):
        make_graph(table)
    assert list_triples(make_graph(table, columns="source,label,target")) == set(TRIPLES)


def test_embed_graph_routes_columns_to_each_table(write_file, tmp_path):
    result = embed_graph(
        write_file("train.tsv", "Q2\tQ1\tchases\nQ3\tQ1\tchases\n"),
        tmp_path / "out.bin",
        model=TransE(dim=2, epochs=1),
        valid=write_file("valid.tsv", "Q3\tQ2\tchases\n"),
        test=write_file("test.tsv", "chases\tQ3\tQ1\n"),
        labels=write_file("labels.tsv", "a pet\tQ1\thound\n"),
        types=write_file("types.tsv", "Q1\tsince 1990\tanimal\n"),
        columns=["2,3,1", "test:2,1,3", "labels:2,3", "types.tsv:type=3"],
    )
    graph = result.embedding.graph
    assert result.embedding.valid.tolist() == [[1, 0, 2]]
    assert result.scores.unseen_triples == 0
    assert (graph.names["name"].to_list(), graph.types.rows()) == (["hound"], [(0, "animal")])

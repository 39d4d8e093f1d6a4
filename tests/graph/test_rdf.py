import bz2
import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("pyoxigraph")

from wordgraft.errors import InputError, WordgraftWarning
from wordgraft.graph import rdf, read_graph, read_rdf, read_triples
from wordgraft.graph.naming import name_entities
from wordgraft.graph.statements import MalformedLines

LINKS = {("http://x/a", "http://x/p", "http://x/b"), ("http://x/b", "http://x/p", "http://x/é")}
LINES = """# A comment
<http://x/a> <http://x/p> <http://x/b> .
<http://x/a> <http://x/says> "<http://x/c> ."@en .

<http://x/b> <http://x/p> <http://x/\\u00E9> .
<http://x/b> <http://x/age> "7"^^<http://www.w3.org/2001/XMLSchema#integer> .
"""
TURTLE = '@prefix : <http://x/> .\n:a :p :b ;\n :says """two\nlines""" .\n:b :p :é ; :age 7 .\n'
XML = """<?xml version="1.0"?>
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns="http://x/">
<rdf:Description rdf:about="http://x/a"><p rdf:resource="http://x/b"/><age>7</age></rdf:Description>
<rdf:Description rdf:about="http://x/b"><p rdf:resource="http://x/é"/></rdf:Description>
</rdf:RDF>"""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.nt", LINES),
        ("a.txt", "\ufeff" + LINES.replace("\n", "\r\n")),
        ("a.nt", LINES.replace("\n", "\r")),
        ("a.nq", LINES.replace("> .\n", "> <http://x/graph> .\n")),
        ("a.ttl.bz2", bz2.compress(LINES.encode())),
        ("a.ttl", LINES + "<http://x/a> <http://x/age> 7 ;\n <http://x/p> <http://x/b> ."),
        ("a.ttl", TURTLE),
        ("a.owl", "\ufeff" + TURTLE),
        ("a.rdf", XML),
        ("a", gzip.compress(("\ufeff" + XML).encode())),
    ],
    ids=lambda value: value[:9] if isinstance(value, str) and len(value) < 10 else "",
)
def test_read_graph_parses_every_rdf_syntax(write_file, list_triples, name, content, monkeypatch):
    monkeypatch.setattr(rdf, "BLOCK_STATEMENTS", 3)
    assert list_triples(read_graph(write_file(name, content))) == LINKS


@given(st.text())
def test_iter_rdf_statements_preserves_literals(tmp_path_factory, text):
    import pyoxigraph

    path, node = tmp_path_factory.getbasetemp() / "literal.nt", pyoxigraph.NamedNode("http://x/a")
    pyoxigraph.serialize(
        [pyoxigraph.Triple(node, node, pyoxigraph.Literal(text, language="de"))], path
    )
    (block,) = rdf.iter_rdf_statements(
        path, rdf.detect_rdf_format(path), MalformedLines("", skip=False)
    )
    assert block.select("tail", "language").rows() == [(text, "de")]


def test_read_graph_scopes_blank_nodes_by_file(write_file):
    files = [write_file(f"{n}.nt", "_:b <http://x/p> <http://x/a> .\n") for n in range(2)]
    graph = read_graph([*files, write_file("more.tsv", "http://x/a\thttp://x/p\thttp://x/b\n")])
    assert (len(graph), len(graph.entities), len(graph.relations)) == (3, 4, 1)


@pytest.mark.parametrize("name", ["dump.nt", "dump.ttl"])
def test_read_graph_reports_or_skips_malformed_lines(write_file, name, monkeypatch):
    monkeypatch.setattr(rdf, "BLOCK_STATEMENTS", 120)
    lines = [b"<http://x/%d> <http://x/p> <http://x/a> ." % n for n in range(300)]
    lines[130] = b'<http://x/a> <http://x/p> "never closed .'
    lines[140] = b"<http://x/a b> <http://x/p> <http://x/c> ."
    lines[141] = b'<http://x/a> <http://x/p> "\xff" .'
    lines[150] = b"<http://x/a> <http://x/p> <http://x/c>"
    path = write_file(name, b"\n".join(lines))
    with pytest.raises(InputError, match=r"line 131: .*skip_malformed=True"):
        read_graph(path)
    with pytest.warns(WordgraftWarning, match="skipped 4 malformed lines. The first is line 131"):
        assert len(read_graph(path, skip_malformed=True)) == 296


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.ttl", TURTLE + ":a :p .\n", r"a\.ttl, line 6: "),
        ("a.rdf", XML.replace("</age>", "</page>"), r"a\.rdf, line 3: mismatched tag"),
        ("a.rdf", XML[: XML.rindex("<rdf:Desc")], r"a\.rdf"),
        ("a.nt", '<http://x/a> <http://x/p> "text" .', "only literals"),
        ("a.nt", "", "no triple"),
        ("a.ttl", TURTLE.encode("latin-1"), "not UTF-8"),
        ("a.nt.gz", gzip.compress(LINES.encode())[:-12], "cut short"),
    ],
    ids=["turtle", "xml", "cut xml", "literals", "empty", "latin-1", "cut archive"],
)
def test_read_graph_rejects_invalid_rdf(write_file, name, content, message):
    with pytest.raises(InputError, match=message):
        read_graph(write_file(name, content), skip_malformed=True)


@pytest.mark.parametrize("ontology", ["ontology.ttl.gz", "ontology-3.9.owl.gz"])
def test_read_graph_reads_signatures_from_dbpedia_ontology(shared_data, ontology):
    directory = shared_data / "graphs" / "dbpedia"
    graph = read_graph(directory / "esbm.nt", types=directory / ontology)
    tails = 2 * graph.relations.index_of("http://dbpedia.org/ontology/birthPlace")
    assert (tails, "http://dbpedia.org/ontology/Place") in graph.signatures.rows()
    assert len(graph) == len(read_graph(directory / "esbm.nt"))


OWL_XML = """<?xml version="1.0"?>
<Ontology xmlns="http://www.w3.org/2002/07/owl#" ontologyIRI="http://x/"
  xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<SubClassOf><Class IRI="#Oak"/><Class IRI="#Tree"/></SubClassOf></Ontology>"""


def declare_encoding(encoding):
    return XML.replace("?>", f' encoding="{encoding}"?>')


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (declare_encoding("EUC-JP").replace("é", "木").encode("euc-jp"), "EUC-JP"),
        (declare_encoding("ISO-8859-1").encode("latin-1"), "ISO-8859-1"),
        (declare_encoding("no-such"), "no-such"),
        (declare_encoding("UTF-16").encode("utf-16"), "UTF-8"),
        (XML.encode("latin-1"), "UTF-8"),
        (OWL_XML, "OWL/XML"),
        (OWL_XML.partition("\n")[2], "OWL/XML"),
        ("Prefix(:=<http://x/>)\nOntology(SubClassOf(:Oak :Tree))", "functional"),
        ("Prefix: : <http://x/>\nOntology:\nClass: Oak", "Manchester"),
        ('<?xml version="1.0"?><graphml><node id="a"/></graphml>', "<graphml>"),
        ("<!DOCTYPE html>\n<html><p>Not found</html>", "web page"),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_read_graph_names_unsupported_format(write_file, content, cause):
    with pytest.raises(InputError, match=cause) as error:
        read_graph(write_file("trees.owl", content))
    assert "complete" not in str(error.value)


def test_read_graph_accepts_node_as_xml_root(write_file, list_triples):
    text = """<?xml version="1.0" encoding="UTF-8"?><Thing xmlns="http://www.w3.org/2002/07/owl#"
    xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" rdf:about="http://x/a">
    <p xmlns="http://x/" rdf:resource="http://x/b"/></Thing>"""
    assert list_triples(read_graph(write_file("a.rdf", text))) == {min(LINKS)}


SKOS = "http://www.w3.org/2004/02/skos/core#"
PREFIXES = f"""@prefix : <http://x/> . @prefix skos: <{SKOS}> .
@prefix xl: <http://www.w3.org/2008/05/skos-xl#> .
"""
CONCEPTS = """
:c1 a skos:Concept ; skos:broader :c2 ; xl:altLabel :l3 ; xl:prefLabel :l0, :l1 .
:c2 xl:prefLabel [ xl:literalForm "tree"@en ] ; skos:definition "A woody plant."@en .
"""
LABELS = """
:l0 xl:literalForm "Eiche"@de . :l3 xl:literalForm "Quercus" .
:l1 a xl:Label ; xl:literalForm "oak"@en ; :editor :ann ; xl:labelRelation :l3 .
"""


@pytest.mark.parametrize("separate_files", [False, True])
def test_read_graph_resolves_skos_xl_labels(write_file, separate_files, monkeypatch):
    monkeypatch.setattr(rdf, "BLOCK_STATEMENTS", 2)
    if separate_files:
        labels = write_file("labels.ttl", PREFIXES + LABELS)
        graph = read_graph(write_file("a.ttl", PREFIXES + CONCEPTS), labels=labels)
    else:
        graph = read_graph(write_file("a.ttl", PREFIXES + LABELS + CONCEPTS))
    assert (len(graph), graph.entities.to_list()) == (1, ["http://x/c1", "http://x/c2"])
    assert name_entities(graph).keys["key"].to_list() == ["oak", "tree"]
    assert len(read_triples(write_file("test.ttl", PREFIXES + CONCEPTS + LABELS), graph)) == 1


def test_read_rdf_returns_links_and_skos_literals(write_file):
    statements = read_rdf(write_file("a.ttl", PREFIXES + CONCEPTS + LABELS))
    assert set(statements.rows()) == {
        ("http://x/c1", "http://www.w3.org/1999/02/22-rdf-syntax-ns#type", f"{SKOS}Concept", None),
        ("http://x/c1", f"{SKOS}broader", "http://x/c2", None),
        ("http://x/c1", f"{SKOS}prefLabel", "oak", "en"),
        ("http://x/c1", f"{SKOS}prefLabel", "Eiche", "de"),
        ("http://x/c1", f"{SKOS}altLabel", "Quercus", ""),
        ("http://x/c2", f"{SKOS}prefLabel", "tree", "en"),
        ("http://x/c2", f"{SKOS}definition", "A woody plant.", "en"),
    }
    with pytest.raises(InputError, match="not RDF"):
        read_rdf(write_file("a.tsv", "oak\tis_a\ttree\n"))

import pytest

pytest.importorskip("pyoxigraph")

from wordgraft.errors import InputError, WordgraftWarning
from wordgraft.graph import read_graph
from wordgraft.graph.naming import name_entities

CITIES = [("Q1", "in", "Q3"), ("Q2", "in", "Q4"), ("Q2", "near", "Q3")]
LABELLED = """@prefix : <http://x/> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
:Q1 :in :Q2, [ :in :Q3 ] .
:Q1 <http://xmlns.com/foaf/0.1/name> "Minga"@en ; rdfs:label "München"@de, "Munich"@en-GB .
:Q2 rdfs:label "Bavaria", "Bayern"@DE . :Q3 rdfs:label "Allemagne"@fr .
"""


def map_keys(graph):
    keys = name_entities(graph).keys
    return dict(zip(keys["key"], graph.entities.gather(keys["entity"]), strict=True))


@pytest.mark.parametrize(
    ("entity", "word"),
    [
        ("http://dbpedia.org/resource/Beirut_(band)", "Beirut"),
        ("http://dbpedia.org/resource/AC/DC", "AC/DC"),
        ("http://dbpedia.org/resource/%22Caf%C3%A9%22%20au_lait", '"Café"_au_lait'),
        ("https://example.org/terms#Dog", "Dog"),
        ("http://example.org/pets/cat/", "cat"),
        ("00260881", "00260881"),
        ("/m/027rn", "/m/027rn"),
        ("100%25", "100%25"),
        ("(I_Can't)", "(I_Can't)"),
        ("ice cream", "ice_cream"),
    ],
)
def test_name_entities_falls_back_to_id(make_graph, entity, word):
    assert map_keys(make_graph([(entity, "is", "other")]))[word] == entity


@pytest.mark.parametrize(
    ("language", "words"),
    [("en", {"Munich", "Bavaria", "Q3"}), ("de", {"München", "Bayern", "Q3"})],
)
def test_name_entities_selects_language_and_drops_blank_nodes(write_file, language, words):
    graph = read_graph(write_file("a.ttl", LABELLED), language=language)
    assert set(map_keys(graph)) == words
    assert "2 from labels, 1 from ids. Dropped 1 node" in name_entities(graph).format_summary()


def test_read_graph_warns_of_missing_label_language(write_file):
    with pytest.warns(WordgraftWarning, match='none in "ja"'):
        read_graph(write_file("a.ttl", LABELLED.replace('"Bavaria", ', "")), language="ja")


@pytest.mark.parametrize(
    "text",
    [
        "Q1\tLyon\nQ3\tFrance\nQ9\tAtlantis\n",
        "Lyon;Q1\r\nFrance;Q3\r\n;Q2\r\n",
        "Q1,Lione,it\nQ1,Lyon,en\nQ3,France,\n",
        "description,label,id\na city,Lyon,Q1\na country,France,Q3\n",
        'id,label,note\nQ1,Lyon,"two\nlines"\nQ3,"France\n",\n',
        '?id\t?label\n<Q1>\t"Lione"@it\n<Q1>\t"Lyon"@en\n<Q3>\t"France"@mul\n',
        "Q1,Lyon,mul\nQ3,Frankreich,mul\nQ3,France,en\n",
        ",0,1\n0,Q1,Lyon\n1,Q3,France\n",
    ],
)
def test_read_labels_accepts_table_variants(make_graph, write_file, text):
    graph = make_graph(CITIES, labels=write_file("labels.csv", text))
    assert map_keys(graph) == {"Lyon": "Q1", "France": "Q3", "Q2": "Q2", "Q4": "Q4"}


def test_read_labels_joins_words_at_line_break(make_graph, write_file):
    graph = make_graph(CITIES, labels=write_file("labels.csv", 'Q1,"Le\r\nHavre"\r\nQ3,France\r\n'))
    assert map_keys(graph)["Le_Havre"] == "Q1"


def test_name_entities_prefers_neutral_label_to_alias(write_file):
    text = """@prefix : <http://x/> . @prefix skos: <http://www.w3.org/2004/02/skos/core#> .
    :Q1 :orbits :Q2 ; skos:altLabel "Red Planet"@en ; skos:prefLabel "Mars"@mul .
    :Q2 skos:prefLabel "Sol"@mul, "Sun"@en ."""
    assert set(map_keys(read_graph(write_file("a.ttl", text)))) == {"Mars", "Sun"}


@pytest.mark.parametrize("host", ["", "http://conceptnet.io"])
@pytest.mark.parametrize(("language", "words"), [("en", {"bread", "rye_bread"}), ("fr", {"pain"})])
def test_name_entities_selects_conceptnet_language(make_graph, host, language, words):
    triples = [
        (f"{host}/c/en/rye_bread/n/wn/food", "/r/IsA", f"{host}/c/en/bread/n"),
        (f"{host}/c/fr/pain/n", "/r/Synonym", f"{host}/c/en/bread"),
        (f"{host}/c/fr/pain/n", "/r/ExternalURL", "http://fr.wiktionary.org/wiki/pain"),
    ]
    assert set(map_keys(make_graph(triples, language=language, columns=[1, 2, 3]))) == words


def test_read_labels_matches_nfd_ids(make_graph, write_file):
    graph = make_graph([("Zoë", "in", "Q3")], labels=write_file("l.tsv", "Zoe\u0308\tZoe\u0301\n"))
    assert map_keys(graph)["Zoé"] == "Zoë"


def test_name_entities_assigns_homonym_by_degree(make_graph, write_file):
    graph = make_graph(CITIES, labels=write_file("labels.tsv", "Q1\tParis\nQ2\tParis (Texas)\n"))
    assert map_keys(graph)["Paris"] == "Q2"
    assert (
        'Dropped 1 homonym of more used entities, such as "Paris"'
        in name_entities(graph).format_summary()
    )


@pytest.mark.parametrize("row", ["{0}\t{1}\t{2}\n", "{1}\t{0}\t{2:,}\n", "{2}.0;{0};{1}\n"])
def test_name_entities_ranks_surface_forms_by_count(make_graph, write_file, row):
    counts = [("Q1", "Lutetia", 900), ("Q1", "Paris", 1200), ("Q2", "Paris", 30), ("Q3", "1984", 2)]
    forms = write_file("forms.txt", "".join(row.format(*cells) for cells in counts))
    graph = make_graph(
        CITIES, surface_forms=forms, labels=write_file("l.tsv", "Q1\tCity\nQ4\tTexas\n")
    )
    assert list(map_keys(graph).items()) == [("Paris", "Q1"), ("1984", "Q3"), ("Texas", "Q4")]


@pytest.mark.parametrize(
    ("option", "text", "message"),
    [
        ("labels", "x\tLyon\n", 'no column holds ids .* "Q1"'),
        ("labels", "Q1,dog,a pet\nQ2,cat,a pet\n", "labels:ENTITY,LABEL"),
        ("labels", "id,about,called\nQ1,a city,Lyon\n", '2 "about", 3 "called"'),
        ("labels", "id,label,language\nQ1,,en\n", "empty"),
        ("types", "x\tcity\n", "no column holds ids"),
        ("surface_forms", "Q1\tParis\tcity\n", "ENTITY,LABEL,COUNT"),
        (
            "surface_forms",
            "entity\tform\tcount\nQ1\tParis\t3\nQ2\tParis\tmany\n",
            "line 3: .*no number",
        ),
    ],
)
def test_read_graph_rejects_invalid_entity_tables(make_graph, write_file, option, text, message):
    with pytest.raises(InputError, match=message):
        make_graph(CITIES, **{option: write_file("side.tsv", text)})


def test_name_entities_uses_dbpedia_reference_counts(shared_data):
    words = map_keys(read_graph(shared_data / "graphs" / "dbpedia" / "lookup.nt"))
    assert words["Beirut"] == "http://dbpedia.org/resource/Beirut"


def test_wordnet_graph_assigns_words_to_frequent_senses():
    graph = read_graph("wordnet")
    words = map_keys(graph)
    assert (words["dog"], words["car"]) == ("n02084071", "n02958343")
    assert "hypernym" in graph.relations
    assert "hyponym" not in graph.relations


def test_wordnet_graph_uses_lexicon_of_language():
    words = map_keys(read_graph("wordnet", language="es"))
    assert words["perro"] == "n02084071"
    assert not set(words) & set(words.values())


def test_read_surface_forms_skips_rows_without_count(make_graph, write_file):
    forms = write_file("forms.csv", "id,form,count\nQ1,Lutetia,NA\nQ2,Paris,3\n")
    with pytest.warns(WordgraftWarning, match="skipped 1 row"):
        assert map_keys(make_graph(CITIES, surface_forms=forms))["Paris"] == "Q2"


def test_read_types_prefers_column_with_more_distinct_ids(make_graph, write_file):
    types = write_file("types.tsv", "Q1\tQ3\nQ2\tQ3\nQ8\tQ3\nQ9\tQ3\n")
    assert make_graph(CITIES, types=types).types.rows() == [(0, "Q3"), (1, "Q3")]


@pytest.mark.parametrize(
    ("option", "text"),
    [
        ("labels", "Q1\tLyon\ta city\nQ3\tFrance\ta country\n"),
        ("types", "Q1\tQ3\nQ2\tQ4\nQ2\tQ1\n"),
    ],
)
def test_ambiguous_entity_table_requires_columns(make_graph, write_file, option, text):
    paths = {option: write_file("side.tsv", text)}
    with pytest.raises(InputError, match=f'2 "[LQ].*columns="{option}:'):
        make_graph(CITIES, **paths)
    graph = make_graph(CITIES, columns={option: [1, 2]}, **paths)
    assert len(graph.names) + len(graph.types) == text.count("\n")

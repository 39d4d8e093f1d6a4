import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

import wordgraft as wg
from wordgraft._runtime.progress import show_progress
from wordgraft.user_lexicons.glossary import read_glossary
from wordgraft.user_lexicons.synonyms import read_synonyms
from wordgraft.user_lexicons.taxonomy import read_taxonomy

PREFIXES = """
@prefix skos: <http://www.w3.org/2004/02/skos/core#> .
@prefix rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix obo: <http://purl.obolibrary.org/obo/> .
@prefix oio: <http://www.geneontology.org/formats/oboInOwl#> .
@prefix : <http://example.org/> .
"""
THESAURUS = """
:all a skos:ConceptScheme ; skos:prefLabel "Menu"@en .
:hot a skos:Collection ; skos:prefLabel "served hot"@en ; skos:member :2 .
:goesWith a rdf:Property ; rdfs:label "goes with"@en .
:Dish a owl:Class ; rdfs:subClassOf skos:Concept ; rdfs:label "dish"@en .
:editor a :Person ; rdfs:label "Ann" .
:1 skos:prefLabel "drink"@en, "Getränk"@de ; skos:narrower :2 .
:2 skos:prefLabel "tea"@en-GB, "Tee"@de ; skos:altLabel "cuppa"@en ;
   skos:definition "steeped leaves"@en .
:3 skos:prefLabel "oolong" ; skos:broader :2 ; skos:definition [ rdf:value "oxidized"@en ] .
"""
ONTOLOGY = f"""
: a owl:Ontology ; rdfs:label "pests" .
:1 a owl:Class ; rdfs:label "insect" ; rdfs:subClassOf owl:Thing .
:2 a owl:Class ; rdfs:label "aphid" ; rdfs:subClassOf :1, :3, [ a owl:Restriction ] ;
   oio:hasExactSynonym "greenfly", "{"x" * 201}" ; oio:hasBroadSynonym "pest" ;
   obo:IAO_0000115 "sap feeder" ; owl:deprecated false .
:3 a owl:Class ; rdfs:label "obsolete bug" ; rdfs:subClassOf :1 ; owl:deprecated true .
"""
GROUPS = ["hob/stove top", "lorry/truck"]
TEA_LINKS = {("Tea", "Drink"), ("Oolong", "Tea")}


@pytest.fixture
def write_file(tmp_path):
    def write_file(name, text):
        (tmp_path / name).write_text(text, "utf-8", newline="")
        return tmp_path / name

    return write_file


def read_english_taxonomy(path, columns=None):
    return read_taxonomy(path, "en", columns)


def get_labels(lexicon):
    terms = lexicon.senses.group_by("concept", maintain_order=True).agg("spelling")
    return {concept: "/".join(spellings) for concept, spellings in terms.iter_rows()}


def get_groups(lexicon):
    return list(get_labels(lexicon).values())


def get_links(lexicon):
    labels = get_labels(lexicon)
    links = lexicon.concepts.links.select("source", "target").iter_rows()
    return {(labels[source], labels[target]) for source, target in links}


def test_solr_syntax_has_escapes_but_no_header_or_inline_comment(write_file):
    text = (
        "#comment, no group\n\n"
        "word,term,synonym\n"
        "hob , cooker,,stove top,\n"
        "1\\,000, grand\n"
        "a\\=>b, back\\\\, c#, \\#tag, sharp # sign\n"
        " #, octothorpe\n"
        "lorry|0.9, truck\n"
        "1. Mai, + sign, **\n"
        "teh, hte => the, thee\n"
    )
    lexicon = read_synonyms(write_file("s.txt", text))
    assert get_groups(lexicon)[:7] == [
        "word/term/synonym",
        "hob/cooker/stove top",
        "1,000/grand",
        "a=>b/back\\/c#/#tag/sharp # sign",
        "#/octothorpe",
        "lorry/truck",
        "1. Mai/+ sign/**",
    ]
    assert get_links(lexicon) == {("teh/hte", "the"), ("teh/hte", "thee")}


def test_solr_term_may_hold_semicolon(write_file):
    text = "tl;dr, summary\nR&amp;D\t=>\tresearch\nwink => a\\;b\n"
    groups = get_groups(read_synonyms(write_file("s.txt", text)))
    assert groups == ["tl;dr/summary", "R&D", "research", "wink", "a;b"]


@given(st.lists(st.text('ab,=>\\#|"1', min_size=1, max_size=6), min_size=2, unique=True))
def test_escaped_terms_round_trip(tmp_path_factory, terms):
    path = tmp_path_factory.getbasetemp() / "escaped.txt"
    path.write_text(", ".join("".join(f"\\{mark}" for mark in term) for term in terms))
    assert read_synonyms(path).senses["spelling"].to_list() == terms


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a => a, b\na => a, c\n", {"a": "abc"}),
        ("a, b => a\nc => c, a\n", {"b": "a", "c": "ac"}),
        ('"a, b => c"\n', {"a/b": "c"}),
        ("a => b\nb => c\n", {"a": "b", "b": "c"}),
        ("a => b\nb => a\n", {"a/b": "ab"}),
        ("a, b\na => c\n", {"a": ["a/b", "c"]}),
    ],
)
def test_mappings_merge_by_left_term(write_file, text, expected):
    links = get_links(read_synonyms(write_file("s.txt", text)))
    assert links == {(left, right) for left, targets in expected.items() for right in targets}


@pytest.mark.parametrize(
    "document",
    [
        {
            "synonyms_set": [
                {"id": "1", "note": "x", "synonyms": "hob => stove top"},
                {"synonyms": "1k => 1\\,000"},
            ]
        },
        ["hob => stove top", "# note", "1k => 1\\,000"],
        {"filter": {"f": {"type": "synonym_graph", "synonyms": ["hob=>stove top", "1k=>1\\,000"]}}},
        {
            "synonymMappings": {
                "initArgs": {},
                "managedMap": {"hob": ["stove top"], "1k": ["1,000"]},
            }
        },
    ],
)
def test_json_of_elasticsearch_and_solr_is_read(write_file, document):
    lexicon = read_synonyms(write_file("s.json", "\ufeff" + json.dumps(document, indent=1)))
    assert get_links(lexicon) == {("hob", "stove top"), ("1k", "1,000")}


@pytest.mark.skipif(os.name == "nt", reason="needs /dev/fd")
def test_rules_are_read_from_a_pipe():
    read_descriptor, write_descriptor = os.pipe()
    os.write(write_descriptor, b"hob, stove top\nlorry, truck\n")
    os.close(write_descriptor)
    assert get_groups(read_synonyms(f"/dev/fd/{read_descriptor}")) == GROUPS
    os.close(read_descriptor)


def test_partial_elasticsearch_export_warns(write_file):
    path = write_file("s.json", '{"count": 12, "synonyms_set": [{"synonyms": "hob, cooker"}]}')
    with pytest.warns(wg.WordgraftWarning, match="1 of the set's 12"):
        assert get_groups(read_synonyms(path)) == ["hob/cooker"]


@pytest.mark.parametrize(
    "text",
    [
        '{"a": ',
        'PUT _synonyms/x\n{"synonyms_set": [{"synonyms": "a, b"}]}',
        '[{"term": "hob", "synonyms": ["a, b"]}]',
        '["a", "b"]',
        '["a, \\ud800"]',
        "[" * 9999,
    ],
)
def test_other_json_is_refused(write_file, text):
    with pytest.raises(wg.InputError, match=r"s\.json"):
        read_synonyms(write_file("s.json", text))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("s.txt", "\ufeffhob, stove top\r\nlorry, truck\r\n"),
        ("s.txt", "hob,\tstove top\nlorry,\ttruck\n"),
        ("s.txt", "hob\tstove top\nlorry\ttruck\n"),
        ("s.txt", "word,synonym\nhob,stove top\nlorry,truck\n"),
        ("s.csv", "source;target\nhob;stove top\nlorry;truck\n"),
        ("s.csv", "UK,US\nhob,stove top\nlorry,truck\n"),
        ("s.csv", '"","V1","V2"\n"1","hob","stove top"\n"2","lorry","truck"\n'),
        ("s.csv", "term,note,synonyms\nhob,UK,stove top\nlorry,,truck\n"),
        ("s.csv", "id,label,synonyms\n4,hob,\"['stove top']\"\n9,lorry,truck\n"),
        ("s.csv", "term,synonym 1,synonym 2\nhob,stove top,#N/A\nlorry,NA,truck\n"),
        ("s.csv", "hob,stove top,NA\nlorry,truck,NA\n"),
        ("s.tsv", "group\tword\nx\thob\ny\tlorry\nx\tstove top\ny\ttruck\n"),
    ],
)
def test_synonym_layouts(write_file, name, text):
    assert get_groups(read_synonyms(write_file(name, text))) == GROUPS


@pytest.mark.parametrize(
    "text",
    [
        "x,b,c\nd,e\nf,g\n",
        "term,synonyms\nx,b,c\nd,e\nf,g\n",
        'term,synonym\nx,"b\nc"\nd,e\nf,g\n',
        'term,synonyms\nx,"- b\n- c&nbsp;"\nd,e\nf,g\n',
        "term,synonym\nx,b|c\nd,e\nf,g\n",
    ],
)
def test_groups_differ_in_length(write_file, text):
    assert get_groups(read_synonyms(write_file("s.csv", text))) == ["x/b/c", "d/e", "f/g"]


@pytest.mark.parametrize(
    ("name", "true", "false"),
    [("label", "1", "0"), ("is_synonym", "True", "False"), ("relation", "synonym", "antonym")],
)
def test_rows_labeled_false_are_skipped_and_counted(write_file, name, true, false):
    text = f"w1,w2,{name}\nup,down,{false}\nhob,stove top,{true}\nlorry,truck,{true}\n"
    with pytest.warns(wg.WordgraftWarning, match="1 row labeled false"):
        assert get_groups(read_synonyms(write_file("s.csv", text))) == GROUPS


@pytest.mark.parametrize(
    ("read", "text", "columns", "expected"),
    [
        (read_synonyms, "w1,w2,is_antonym\na,b,no\nc,d,no\n", "1,2", ["a/b", "c/d"]),
        (read_synonyms, "x,b,yes\nc,d,yes\n", "1,2,is_synonym=3", ["x/b", "c/d"]),
        (read_synonyms, "w1,w2,score\na,b,2.5\nc,d,7\n", "1,2,is_synonym=", ["a/b", "c/d"]),
        (read_synonyms, 'a,"x, y"\nc,z\n', "1,synonyms=2", ["a/x/y", "c/z"]),
        (read_synonyms, "7,a\n7,x\n", "group=1,term=2", ["a/x"]),
        (read_english_taxonomy, "top,mid,low\na,b,c\n", "top,mid,low", ["a", "b", "c"]),
        (read_english_taxonomy, "name,type\na,b\nc,b\nd,b > e\n", "path=2", ["b", "e"]),
        (read_english_taxonomy, "key,name,parent_id\n1,a,\n5,b,1\n", "id=1", ["a", "b"]),
        (read_glossary, "a,b c,d e\nf,g h,i j\n", "1,3", ["a", "f"]),
    ],
)
def test_ambiguous_table_needs_columns(write_file, read, text, columns, expected):
    path = write_file("t.csv", text)
    with pytest.raises(wg.InputError, match="columns="):
        read(path)
    assert get_groups(read(path, columns)) == expected


def test_columns_by_name_select_an_unknown_header(write_file, capsys):
    path = write_file("s.txt", "london,boston,note\nhob,stove top,x\nlorry,truck,y\n")
    show_progress()
    try:
        assert get_groups(read_synonyms(path, {"synonyms": ["london", "boston"]})) == GROUPS
    finally:
        show_progress(False)
    assert "term = london, boston; unused: note" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_synonyms, f"a, b\nc, d, {'f' * 201}\n", "1 term of over 200"),
        (read_synonyms, "x\tb\nc\td\ne\t\n", '1 term with no synonym.*"e"'),
        (read_glossary, "a\tb c\nd\te f\ng\nh\tNA\n", '2 terms with no .*"g"'),
    ],
)
def test_unusable_terms_are_counted(write_file, read, text, message):
    with pytest.warns(wg.WordgraftWarning, match=message):
        read(write_file("t.txt", text))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.txt", "# version 2\nDrink\nDrink > Tea\nDrink > Tea > Oolong\n"),
        ("t.txt", "Drink>Tea>Oolong"),
        ("t.txt", "1 - Drink\n22 - Drink > Tea > Oolong\n"),
        ("t.csv", "path\nDrink\nDrink > Tea > Oolong\n"),
        ("t.csv", 'id,path\n7,"Drink > Tea"\n9,"Drink > Tea > Oolong"\n'),
        ("t.csv", "level1,level2,level3\nDrink,,\nDrink,Tea,Oolong\n"),
        ("t.csv", "level3,level2,level1\nOolong,Tea,Drink\n"),
        ("t.csv", "Item,Sub-category,Category\nOolong,Tea,Drink\n"),
        ("t.csv", "department,aisle,product,price\nDrink,Tea,Oolong,4\n"),
        ("t.tsv", "Tea\tDrink\nOolong\tTea\n"),
        ("t.txt", "Tea Drink\nOolong Tea\n"),
        ("t.csv", "category,drink\nDrink,Tea\nTea,Oolong\n"),
        ("t.csv", "parent,child\nNA,Drink\nDrink,Tea\nTea,Oolong\n"),
        ("t.csv", "id,name,parent_id\n1,Drink,\n2,Tea,1.0\n3,Oolong,2.0\n"),
        ("t.csv", "id,category,parent_id\n1,Drink,0\n2,Tea,1\n3,Oolong,2\n"),
    ],
)
def test_taxonomy_layouts(write_file, name, text):
    assert get_links(read_english_taxonomy(write_file(name, text))) == TEA_LINKS


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "id,name,parent_id\n1,Tea,\n2,Aged > 5 years,1\n3,Puer,2\n"),
        ("t.txt", "child,parent\nAged > 5 years,Tea\nPuer,Aged > 5 years\nTea,\nRum,\nGin,\n"),
    ],
)
def test_separator_in_a_name_does_not_make_paths(write_file, name, text):
    links = get_links(read_english_taxonomy(write_file(name, text)))
    assert links == {("Aged > 5 years", "Tea"), ("Puer", "Aged > 5 years")}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("song\tgenres\nx\tJazz|Soul\n", {("x", "Jazz"), ("x", "Soul")}),
        ('name,tags\nx,"Jazz, Soul"\n', {("x", "Jazz"), ("x", "Soul")}),
        (
            'ID,Name,Parent,Categories\n1,x,,"A > B, C > D\\, E &amp; F"\n',
            {("B", "A"), ("D, E & F", "C")},
        ),
        ('id,category\n1,"A > B, C > D"\n', {("B, C", "A"), ("D", "B, C")}),
    ],
)
def test_cell_with_several_categories_is_split(write_file, text, expected):
    assert get_links(read_english_taxonomy(write_file("t.csv", text))) == expected


def test_list_of_plurals_names_each_category(write_file):
    path = write_file("t.txt", "A > Cups & Mugs\nA > Salt & Pepper\n")
    links = get_links(read_english_taxonomy(path))
    assert {child for child, parent in links if parent != "A"} == {"Cups", "Mugs"}


def test_skos_terms_are_concepts_in_one_language(write_file):
    pytest.importorskip("pyoxigraph")
    path = write_file("t.ttl", PREFIXES + THESAURUS)
    lexicon = read_english_taxonomy(path)
    assert get_groups(lexicon) == ["drink", "cuppa/tea", "oolong"]
    assert get_links(lexicon) == {("cuppa/tea", "drink"), ("oolong", "cuppa/tea")}
    assert lexicon.definitions["form"].to_list() == ["steeped", "leaves", "oxidized"]
    assert ("Tee", "Getränk") in get_links(read_taxonomy(path, "de"))


def test_owl_has_exact_synonyms_and_no_deprecated_classes(write_file):
    pytest.importorskip("pyoxigraph")
    with pytest.warns(wg.WordgraftWarning, match="1 term of over 200"):
        lexicon = read_english_taxonomy(write_file("t.ttl", PREFIXES + ONTOLOGY))
    assert get_groups(lexicon) == ["insect", "aphid/greenfly"]
    assert get_links(lexicon) == {("aphid/greenfly", "insect")}
    assert lexicon.definitions["form"].to_list() == ["sap", "feeder"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("g.tsv", "hob\tflat, hot top\nloo\ta toilet\n"),
        ("g.csv", 'Definition,Source,Term\n"flat, hot top",x,hob\na toilet,y,loo\n'),
        ("g.txt", "# terms\nhob: flat, hot top\nloo - a toilet\n"),
        ("g.md", "# Terms\n\n* **hob:** flat, hot top\n2. [`loo`](http://x.org): a *toilet*\n"),
        ("g.md", "- _hob_ — flat, hot top\n- <b>loo</b>: a toilet\n"),
        (
            "g.md",
            "| Term | Meaning |\n|:--|---|\n| **hob** | flat, hot top |\n| loo | a toilet |\n",
        ),
    ],
)
def test_glossary_layouts(write_file, name, text):
    lexicon = read_glossary(write_file(name, text))
    assert get_groups(lexicon) == ["hob", "loo"]
    words = lexicon.definitions.select("concept", "form").rows()
    assert words == [(0, "flat"), (0, "hot"), (0, "top"), (1, "a"), (1, "toilet")]


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (read_synonyms, "a, b\n\nc => d => e\n"),
        (read_synonyms, "a, b\n\nc =>\n"),
        (read_synonyms, "a, b\n\nc; d => e\n"),
        (read_synonyms, "a, b\nc, d\ne\tf\n"),
        (read_synonyms, "a => b\nc, d\ne;f;g\n"),
        (read_english_taxonomy, "a > b\na > c\na > > d\n"),
        (read_english_taxonomy, "id,name,parent\n1,a,\n2,b,9\n3,c,1\n"),
        (read_glossary, "a: b\nc: d\ne f\n"),
    ],
)
def test_error_names_the_invalid_line(write_file, read, text):
    with pytest.raises(wg.InputError, match=r"bad\.txt, line 3"):
        read(write_file("bad.txt", text))


@pytest.mark.parametrize("read", [read_synonyms, read_english_taxonomy, read_glossary])
@pytest.mark.parametrize("text", ["", "# nothing\n", "a\tb\t1.5\nc\td\t3\n", "one\ntwo\n"])
def test_file_of_another_kind_is_refused(write_file, read, text):
    with pytest.raises(wg.InputError, match=r"other\.txt"):
        read(write_file("other.txt", text))

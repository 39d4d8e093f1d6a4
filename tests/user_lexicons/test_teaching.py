import numpy as np
import polars as pl
import pytest

import wordgraft as wg
from wordgraft._math.linalg import center_and_normalize, normalize_rows

NO_BUNDLED_SOURCES = {"wordnet": False, "teacher": False, "images": "none"}


@pytest.fixture
def write_file(tmp_path):
    def write_file(text, name="own.txt"):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return write_file


def make_vectors(keys, count=500):
    keys = [*keys, *(f"item{number}" for number in range(count))]
    return wg.Vectors(keys, np.random.default_rng(0).normal(size=(len(keys), 64)))


def find_changed_keys(before, after):
    moved = ~np.isclose(before.matrix, after[before.keys], atol=1e-6).all(axis=1)
    return {before.keys[row] for row in np.flatnonzero(moved)}


def get_neighbors(vectors, word):
    return dict(vectors.most_similar(word))


def test_synonyms_move_only_their_terms_and_inflections(english, english_graft, write_file):
    graft = wg.fit(english, synonyms=write_file("train, horse\ngood, bad\nkey, qzxv\n"))
    taught = graft.apply(english)
    assert taught.keys == english.keys
    for first, second in [("train", "horse"), ("good", "bad")]:
        assert first in get_neighbors(taught, second) and second in get_neighbors(taught, first)
    moved = find_changed_keys(english_graft.apply(english), taught)
    assert {"train", "trains", "horse", "horses"} <= moved <= graft.taught_by["own.txt"]
    assert len(moved) < 15 and "training" not in moved
    check = graft.checks[-1]
    assert (check.passed, check.keys, check.matched, check.unmatched) == (True, 6, 5, ("qzxv",))


def test_lexicon_suffices_when_no_bundled_source_passes(write_file):
    vectors = make_vectors([])
    taught = wg.enrich(vectors, synonyms=write_file("item1, item2\nitem3 => item4\n"))
    assert find_changed_keys(vectors, taught) == {"item1", "item2", "item3"}
    assert taught.similarity("item1", "item2") > 0.85 < taught.similarity("item3", "item4")
    with pytest.raises(wg.FitError):
        wg.enrich(vectors, synonyms=write_file("cat, dog\n"))


def test_chain_of_groups_does_not_collapse_the_space(write_file):
    vectors = make_vectors([])
    chain = "".join(f"item{number}, item{number + 1}\n" for number in range(499))
    rows = normalize_rows(
        wg.enrich(vectors, synonyms=write_file(chain), **NO_BUNDLED_SOURCES).matrix
    )
    cosines = rows @ rows.T
    assert np.diagonal(cosines, 1).mean() > 0.5
    assert abs(np.diagonal(cosines, 3).mean()) < 0.05


def test_large_lexicon_does_not_amplify_a_shared_component(write_file):
    vectors = make_vectors([], 20_000)
    vectors.matrix[::2, 0] += 8
    lines = "".join(
        f"item{index}, item{index + 2}, item{index + 4}\n" for index in range(0, 19_990, 6)
    )
    taught = wg.enrich(vectors, synonyms=write_file(lines), **NO_BUNDLED_SOURCES)
    before, after = (normalize_rows(item.matrix)[::2, 0].mean() for item in (vectors, taught))
    assert after == pytest.approx(before, abs=0.08)


def test_taxonomy_clusters_members_and_disambiguates_case(write_file):
    vectors = make_vectors(["Apple", "apple", "fruit", "pears", "pear", "plum"])
    for word, similar_word in [("apple", "fruit"), ("pear", "pears")]:
        vectors.matrix[vectors.index[word]] += vectors[similar_word]
    tree = write_file("Fruit > Apple\nFruit > Pears\nFruit > Plum\n")
    taught = wg.enrich(vectors, taxonomy=tree, **NO_BUNDLED_SOURCES)
    assert find_changed_keys(vectors, taught) == {"apple", "fruit", "pears", "pear", "plum"}
    assert {"apple", "fruit", "pears"} <= get_neighbors(taught, "plum").keys()
    assert taught.similarity("plum", "pears") < 0.8


def test_added_words_change_no_other_row_and_survive_saving(english, write_file, tmp_path):
    options = {
        "glossary": write_file("Zorp\ta large boat that crosses the sea\n", "glossary.tsv"),
        "synonyms": write_file("zp => zorp\nsnow car, truck\nqzxv, vxzq\n"),
        "dim": 40,
        **NO_BUNDLED_SOURCES,
    }
    unmatched = tmp_path / "unmatched.csv"
    wg.fit(english, add_words=True, save_unmatched=unmatched, **options).save(tmp_path / "g.graft")
    added = wg.Graft.load(tmp_path / "g.graft").apply(english)
    assert added.keys == [*english.keys, "zp", "zorp", "snow_car"]
    with pytest.warns(wg.WordgraftWarning, match="glossary.tsv"):
        assert np.array_equal(added[english.keys], wg.enrich(english, **options).matrix)
    assert {"zp", "boat"} <= get_neighbors(added, "zorp").keys()
    assert "truck" in get_neighbors(added, "snow_car")
    assert pl.read_csv(unmatched).rows() == [("own.txt", "qzxv"), ("own.txt", "vxzq")]


@pytest.mark.parametrize("pattern", ["/c/en/{}", "{}_NOUN"])
def test_new_keys_follow_the_key_notation(write_file, pattern):
    plain = make_vectors([])
    vectors = wg.Vectors(map(pattern.format, plain.keys), plain.matrix)
    added = wg.enrich(
        vectors, synonyms=write_file("item1, New Thing\n"), add_words=True, **NO_BUNDLED_SOURCES
    )
    assert added.keys[-1] == pattern.format("new_thing")


def test_tokenizer_of_static_model_learns_added_terms(write_file, tmp_path):
    model2vec = pytest.importorskip("model2vec")
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

    vectors = make_vectors(["[UNK]", "[PAD]", "k", "##9", "hound", "sales", "slip", "receipt"])
    tokenizer = Tokenizer(models.WordPiece(vectors.index, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    model2vec.StaticModel(vectors.matrix, tokenizer).save_pretrained(tmp_path / "in")
    synonyms = write_file("K9, hound\nsales slip, receipt\n")
    wg.enrich_file(
        tmp_path / "in", tmp_path / "out", synonyms=synonyms, add_words=True, **NO_BUNDLED_SOURCES
    )
    model = model2vec.StaticModel.from_pretrained(tmp_path / "out")
    assert [len(item) for item in model.tokenize(["K9", "a sales slip", "sales"])] == [1, 1, 1]
    rows = normalize_rows(model.encode(["k9", "hound", "sales slip", "receipt"]))
    assert rows[0] @ rows[1] > 0.85 < rows[2] @ rows[3]


def test_held_out_words_and_function_words_do_not_move(english, write_file):
    synonyms = write_file("horse, train, zorp, zip zap\nIT, computer\n")
    options = {"hold_out": ["horse", "zorp"], "add_words": True, **NO_BUNDLED_SOURCES}
    taught = wg.enrich(english, synonyms=synonyms, **options)
    assert not find_changed_keys(english, taught) & {"horse", "horses", "it", "its"}
    assert taught.keys[len(english) :] == ["zip_zap"]


def test_keep_excludes_only_the_listed_words_from_enrichment(english, english_graft, write_file):
    graft = wg.fit(english, keep=write_file("good\nbad\nhorse\n"))
    kept = graft.apply(english)
    enriched = english_graft.apply(english)
    assert {"good", "bad", "horse", "horses"} <= find_changed_keys(enriched, kept)
    assert len(find_changed_keys(enriched, kept)) < 12 and "horse" not in graft.taught
    # WordNet pushes antonyms apart.
    centered = wg.Vectors(english.keys, center_and_normalize(normalize_rows(english.matrix)))
    before = centered.similarity("good", "bad")
    assert kept.similarity("good", "bad") == pytest.approx(before, abs=0.1)
    assert enriched.similarity("good", "bad") < before - 0.2


def test_user_vectors_still_teach_a_kept_word(english):
    side = wg.Vectors(english.keys[500:2500], english.matrix[500:2500, :8], "norms")
    word = english.keys[1000]
    graft = wg.fit(english, side=side, keep=[word])
    assert [name for name, words in graft.taught_by.items() if word in words] == ["norms"]


def test_enriched_input_learns_only_user_lexicons(english, english_graft, write_file):
    enriched = english_graft.apply(english)
    with pytest.warns(wg.WordgraftWarning):
        taught = wg.enrich(enriched, synonyms=write_file("bread => stone\n"))
    assert find_changed_keys(enriched, taught) == {"bread"}


def test_sentence_recipe_keeps_its_norms(english, write_file):
    plain = wg.enrich(english, "sentences")
    taught = wg.enrich(
        english, "sentences", synonyms=write_file("bread, stone, zorp\n"), add_words=True
    )
    assert {"bread", "zorp"} <= get_neighbors(taught, "stone").keys()
    norms = [np.linalg.norm(item[english.keys], axis=1) for item in (plain, taught)]
    assert np.allclose(*norms, rtol=1e-4)


def test_cli_reports_unmatched_terms_and_protects_inputs(english, write_file, tmp_path, run_cli):
    english.save(tmp_path / "in.bin")
    synonyms = write_file("car, zorp, truck\n")
    write_file("horse\n", "keep.txt")
    options = "--synonyms", synonyms, "--keep", "keep.txt"
    result = run_cli("enrich", "in.bin", "-o", "out.bin", *options, cwd=tmp_path)
    assert all(text in result.stdout for text in ("2 of 3", "zorp", "--add-words", "Kept"))
    with pytest.raises(wg.OutputError):
        wg.enrich_file(english, synonyms, synonyms=synonyms)
    with pytest.raises(wg.InputError):
        wg.fit(english, add_words=True)


def test_expansion_moves_only_its_left_term(write_file):
    vectors = make_vectors([])
    rules = write_file("item1 => item1, item2\nitem1 => item1, item3\nitem2, item4 => item2\n")
    taught = wg.enrich(vectors, synonyms=rules, **NO_BUNDLED_SOURCES)
    assert find_changed_keys(vectors, taught) == {"item1", "item4"}
    expansion = normalize_rows(vectors[["item1", "item2", "item3"]]).sum(axis=0)
    after, expected = normalize_rows(np.stack([taught["item1"], expansion]))
    assert after @ expected > 0.95


def test_terms_that_map_to_each_other_converge(write_file):
    rules = write_file("item1 => item2\nitem2 => item1\n")
    taught = wg.enrich(make_vectors([]), synonyms=rules, **NO_BUNDLED_SOURCES)
    assert taught.similarity("item1", "item2") > 0.85


def test_acronym_does_not_match_an_ordinary_word(write_file):
    vectors = make_vectors(["sad", "depression", "blues", "pin", "passcode", "xqz", "gadget"])
    options = {"language": "en", **NO_BUNDLED_SOURCES}
    groups = "PIN, passcode\nXQZ, gadget\ndepression, blues"
    taught = wg.enrich(vectors, synonyms=write_file(f"{groups}, SAD\n"), **options)
    assert find_changed_keys(vectors, taught) == set(vectors.keys[1:7])
    expected = wg.enrich(vectors, synonyms=write_file(groups), **options)
    assert np.allclose(taught.matrix, expected.matrix, atol=1e-6)


def test_acronym_of_an_ontology_must_be_the_main_usage(write_file):
    pytest.importorskip("pyoxigraph")
    vectors = make_vectors(["add", "adhd", "dna", "genome", "topic"])
    ontology = """@prefix : <http://www.w3.org/2000/01/rdf-schema#> . <x:0> :label "topic" .
    <x:1> :label "adhd", "ADD" ; :subClassOf <x:0> .
    <x:2> :label "genome", "DNA" ; :subClassOf <x:0> .
    """
    path = write_file(ontology, "t.ttl")
    taught = wg.enrich(vectors, taxonomy=path, language="en", **NO_BUNDLED_SOURCES)
    assert find_changed_keys(vectors, taught) == {"adhd", "dna", "genome", "topic"}

import numpy as np
import polars as pl
import pytest

import wordgraft as wg
from wordgraft._math.linalg import normalize_rows
from wordgraft.composition.senses import find_synset, format_sense_names
from wordgraft.composition.space import Space, rotate_toward


@pytest.fixture(scope="module")
def vectors():
    return wg.sample()


def get_neighbors(vectors, row):
    return {key for key, _ in vectors.most_similar(row)}


def test_word_is_its_row_and_phrase_is_the_mean_of_rows(vectors):
    composed = wg.compose(vectors, ["tiger", "angry farmer", "Apple"])
    assert composed.keys == ["tiger", "angry farmer", "Apple"]
    assert np.array_equal(composed[["tiger", "Apple"]], vectors[["tiger", "apple"]])
    assert np.allclose(
        composed["angry farmer"], vectors[["angry", "farmer"]].mean(axis=0), atol=1e-6
    )
    assert composed.how["how"].to_list() == ["word", "phrase", "word"]


def test_senses_have_distinct_neighbors(vectors):
    composed = wg.compose(vectors, ["turkey.n.01", "turkey.n.02", "n02139199", "02139199-n"])
    assert get_neighbors(vectors, composed["turkey.n.01"]) & {"chicken", "poultry"}
    assert not get_neighbors(vectors, composed["turkey.n.02"]) & {"chicken", "poultry"}
    assert get_neighbors(vectors, composed["turkey.n.02"]) & {"greece", "turkish", "istanbul"}
    assert not get_neighbors(vectors, composed["n02139199"]) & {"baseball", "batting"}
    assert np.array_equal(composed["n02139199"], composed["02139199-n"])
    assert composed.how["detail"][2] == "bat.n.01"


def test_minor_sense_is_not_near_the_main_sense_of_its_word(vectors):
    neighbors = get_neighbors(vectors, wg.compose(vectors, ["mouse.n.04"]).matrix[0])
    assert "keyboard" in neighbors
    assert not neighbors & {"rabbit", "rat", "cat"}


def test_definition_creates_a_word_or_selects_its_sense(vectors):
    rows = [
        {"id": "new", "word": "zorbling", "definition": "a small dog that guards sheep"},
        {"id": "river", "word": "bank", "definition": "the sloping land beside a river"},
        {"id": "alone", "definition": "a hot drink made from roasted beans"},
    ]
    composed = wg.compose(vectors, rows)
    assert "dog" in get_neighbors(vectors, composed["new"])
    assert "river" in get_neighbors(vectors, composed["river"]) - get_neighbors(
        vectors, vectors["bank"]
    )
    assert composed.how["how"].to_list() == ["definition", "word + definition", "definition"]
    assert np.array_equal(wg.compose(vectors, pl.DataFrame(rows)).matrix, composed.matrix)


def test_composed_vector_has_the_center_and_norm_of_the_space(vectors):
    shift = np.eye(vectors.width, dtype=np.float32)[0]
    shifted = wg.Vectors(vectors.keys, 7 * (normalize_rows(vectors.matrix) + shift))
    composed = wg.compose(shifted, [{"definition": "a large wild cat"}], language="en")
    assert composed.matrix[0, 0] == pytest.approx(np.median(shifted.matrix[:, 0]), rel=0.2)
    median_norm = np.median(np.linalg.norm(shifted.matrix, axis=1))
    assert np.linalg.norm(composed.matrix) == pytest.approx(median_norm, rel=0.05)


def test_failures_and_unknown_words_are_reported(vectors):
    queries = ["dog", "qzxv", "dog.n.99", "n00000001", "qzxv farmer"]
    with pytest.warns(wg.WordgraftWarning) as caught:
        composed = wg.compose(vectors, queries, language="en")
    assert composed.keys == ["dog", "qzxv farmer"]
    assert composed.how.filter(how="not made")["key"].to_list() == queries[1:4]
    assert "qzxv" in composed.how["left_out"][4]
    assert all(any(query in str(warning.message) for warning in caught) for query in queries[1:])
    with pytest.raises(wg.InputError, match="qzxv"):
        wg.compose(vectors, ["qzxv"], language="en")


@pytest.mark.parametrize(
    ("name", "text", "keys"),
    [
        ("list.txt", "name\ncat\nNA\n", ["name", "cat", "NA"]),
        ("list.txt", "word\ncat\nred wine\n", ["cat", "red wine"]),
        ("t.csv", "\ufeffWord;ID;rating\r\ncat;007;1,5\r\ncat;008;2\r\n", ["007", "008"]),
        ("t.csv", '"","word","definition"\n"1",NA,"a cat"\n"2","dog",NA\n', ["a cat", "dog"]),
        ("t.tsv", "word\tfrequency\ncat\t3\ndog\t5\n", ["cat", "dog"]),
        ("t.tsv", "red_wine\t3\nred_dog\t5\n", ["red_wine", "red_dog"]),
        ("t.tsv", "1\tcat\n2\tdog\n", ["cat", "dog"]),
        ("t.tsv", "90\tcat\n7\tdog\n", ["cat", "dog"]),
        ("t.csv", "item,label\ncat,animal\nwine,drink\n", ["cat", "wine"]),
        ("t.csv", "subject,word\ns1,cat\ns1,dog\n", ["cat", "dog"]),
    ],
)
def test_stimulus_layouts(tmp_path, name, text, keys):
    small = wg.Vectors(["name", "cat", "NA", "red", "wine", "dog"], np.eye(6))
    (tmp_path / name).write_text(text, "utf-8")
    assert wg.compose(small, tmp_path / name, language="en").keys == keys


@pytest.mark.parametrize(
    "text", ["word,synset\nbat,bat.n.01\nbat,bat.n.05\n", "id,word\n1,cat\n,dog\n"]
)
def test_error_names_a_row_without_a_unique_key(tmp_path, english, text):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(wg.InputError, match=r"t\.csv, line 3"):
        wg.compose(english, tmp_path / "t.csv")


def test_columns_are_resolved_and_printed(tmp_path, english, run_cli):
    english.save(tmp_path / "in.bin")
    (tmp_path / "t.tsv").write_text("Noun\tDefinition (short)\tNote\nzorp\ta small dog\tx\n")
    arguments = "compose", "in.bin", "--words", "t.tsv", "-o", "out.csv", "--columns", "Noun"
    result = run_cli(*arguments, cwd=tmp_path)
    assert wg.load(tmp_path / "out.csv").keys == ["zorp"]
    assert "word = Noun; definition = Definition (short); unused: Note" in result.stderr


def test_ambiguous_stimuli_need_columns(english):
    frame = pl.DataFrame({"prime": ["dog", "city"], "probe": ["water", "horse"]})
    with pytest.raises(wg.InputError, match=r"prime.*probe.*columns="):
        wg.compose(english, frame)
    assert wg.compose(english, frame, columns="probe", language="en").keys == ["water", "horse"]


def test_cli_keeps_order_and_protects_inputs(tmp_path, english, run_cli):
    english.save(tmp_path / "in.bin")
    (tmp_path / "words.txt").write_text("water\nbig city\ndog.n.01\nqzxv\n")
    result = run_cli("compose", "in.bin", "--words", "words.txt", "-o", "out.bin", cwd=tmp_path)
    assert wg.load(tmp_path / "out.bin").keys == ["water", "big_city", "dog.n.01"]
    assert all(how in result.stdout for how in ("word", "phrase", "sense", "not made"))
    for name in ("in.bin", "words.txt"):
        with pytest.raises(wg.OutputError):
            wg.compose(tmp_path / "in.bin", tmp_path / "words.txt", tmp_path / name)


def test_similar_accepts_a_sense_and_lists_senses(tmp_path, english, run_cli):
    english.save(tmp_path / "in.bin")
    assert "money" not in run_cli("similar", "bank.n.01", "in.bin", cwd=tmp_path).stdout
    stdout = run_cli("similar", "bank", "in.bin", "--senses", cwd=tmp_path).stdout
    assert all(text in stdout for text in ("bank.n.02", "n09213565", "sloping land", "river"))


def test_sense_names_round_trip():
    synsets = pl.Series(range(0, len(wg.WordNet.bundled()), 997))
    assert list(map(find_synset, format_sense_names(synsets))) == synsets.to_list()
    assert wg.list_senses("bats")["id"].to_list().count("n02139199") == 1
    assert "n02084071" in wg.list_senses("perro", language="es")["id"]


def test_uncenter_rows_inverts_center_rows():
    rows = np.random.default_rng(0).normal(1, 1, (300, 8))
    source = wg.Vectors(map(str, range(300)), rows)
    space = Space.from_source(source, [], np.arange(300))
    assert np.allclose(
        space.uncenter_rows(space.center_rows(space.matrix)),
        normalize_rows(space.matrix),
        atol=1e-5,
    )


def test_rotate_toward_stops_at_min_cosine():
    rows = np.array([[1, 0], [0, 0], [1, 0], [0, -1]], np.float32)
    targets = np.array([[0, 1], [0, 1], [0, 0], [0, 1]], np.float32)
    assert np.allclose(
        rotate_toward(rows, targets, 0.8), [[0.6, 0.8], [0, 1], [1, 0], [0, 1]], atol=1e-6
    )


def test_sense_is_composed_when_its_words_and_linked_words_are_missing(vectors):
    wordnet = wg.WordNet.bundled()
    synset = find_synset("giraffe.n.01")
    linked = wordnet.pointers.filter(source=synset)["target"]
    removed = {lemma for index in (synset, *linked) for lemma in wordnet.lemmas_of(index)}
    remaining = vectors.take([key for key in vectors.keys if key not in removed])
    composed = wg.compose(remaining, ["giraffe.n.01"], language="en")
    assert get_neighbors(remaining, composed.matrix[0]) & {"elephant", "deer", "zebra"}


def test_small_vocabulary_composes_only_senses_with_linked_words(vectors):
    small = vectors.take(["dog", "table", "run", "blue"])
    with pytest.warns(wg.WordgraftWarning, match="Could not make 1 of 2"):
        composed = wg.compose(small, ["puppy.n.01", "violin.n.01"], language="en")
    assert composed.keys == ["puppy.n.01"]
    assert small.most_similar(composed.matrix[0])[0][0] == "dog"

"""Users' own vectors as sources, for keys that are not English."""

import numpy as np
import polars as pl
import pytest

import wordgraft as wg
from wordgraft._math.linalg import normalize_rows
from wordgraft.bundled import bundled_vectors

RANDOM = np.random.default_rng(0)
IDS = [f"{number:05}" for number in range(1500)]
# The products' appearance lies in four weak directions of their text vectors.
APPEARANCE = RANDOM.standard_normal((1500, 4))
PRODUCTS = wg.Vectors(IDS, np.c_[0.5 * APPEARANCE, RANDOM.standard_normal((1500, 28))], "products")
PHOTOS = wg.Vectors(IDS[:300], APPEARANCE[:300] @ RANDOM.standard_normal((4, 64)), "photos")
SHUFFLED = wg.Vectors(PHOTOS.keys, RANDOM.permutation(PHOTOS.matrix), "shuffled")

NO_BUNDLED_SOURCES = {"wordnet": False, "teacher": False, "images": False}

pytestmark = pytest.mark.filterwarnings("ignore:Left out")


def compute_appearance_correlation(vectors):
    """On products that have no photo."""
    rows, appearance = (
        normalize_rows(vectors.matrix[300:]),
        normalize_rows(np.float32(APPEARANCE[300:])),
    )
    return np.corrcoef(
        np.vecdot(rows[::2], rows[1::2]), np.vecdot(appearance[::2], appearance[1::2])
    )[0, 1]


@pytest.mark.parametrize("kind", ["images", "graph", "side"])
def test_a_few_photos_improve_products_without_any(kind):
    default, strong = (
        compute_appearance_correlation(wg.enrich(PRODUCTS, **{kind: PHOTOS}, weight={kind: weight}))
        for weight in (1, 4)
    )
    assert default > compute_appearance_correlation(PRODUCTS) + 0.08
    assert strong > compute_appearance_correlation(wg.enrich(PRODUCTS, "whiten")) + 0.2


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_scale_of_a_source_does_not_matter(scale):
    scaled = wg.enrich(PRODUCTS, side=wg.Vectors(PHOTOS.keys, PHOTOS.matrix * scale))
    np.testing.assert_allclose(scaled.matrix, wg.enrich(PRODUCTS, side=PHOTOS).matrix, atol=0.02)


def test_a_source_that_fails_is_left_out_and_named():
    with pytest.warns(wg.WordgraftWarning, match=r"Left out shuffled \(300 words"):
        graft = wg.fit(PRODUCTS, side=[PHOTOS, SHUFFLED])
    verdicts = {check.source: check.passed for check in graft.checks}
    assert verdicts == {"photos": True, "shuffled": False}
    np.testing.assert_array_equal(
        graft.apply(PRODUCTS).matrix, wg.enrich(PRODUCTS, side=PHOTOS).matrix
    )


def test_a_source_that_fails_does_not_change_the_result(english, english_graft):
    noise = wg.Vectors(english.keys, RANDOM.standard_normal((6000, 5)))
    expected = english_graft.apply(english).matrix
    np.testing.assert_array_equal(wg.enrich(english, side=noise).matrix, expected)


@pytest.mark.parametrize("side", [None, SHUFFLED, wg.Vectors(IDS[:300], np.ones((300, 3)))])
def test_with_no_source_left_it_stops_and_names_the_remedy(side):
    with pytest.raises(wg.FitError, match=r"products: no source passed.*side="):
        wg.fit(PRODUCTS, side=side)


def test_english_keys_on_foreign_vectors_are_refused(english):
    """As in German vectors, some of the words are loanwords and the rest mean something else."""
    rows = RANDOM.permutation(english.matrix)
    rows[::2] = english.matrix[::2]
    with pytest.raises(wg.FitError, match="WordNet"):
        wg.fit(wg.Vectors(english.keys, rows))


def test_naming_a_source_replaces_the_recipes_own(english):
    own = wg.Vectors(english.keys[:900], english.matrix[:900, :3], "own")

    only = {"wordnet": False, "teacher": False}

    def list_source_names(**settings):
        return [check.source for check in wg.fit(english, **only, **settings).checks]

    assert list_source_names(images=own) == ["own"]
    assert list_source_names(images=["bundled", own]) == ["bundled images", "own"]
    assert list_source_names(side=own) == ["bundled images", "own"]
    with pytest.raises(wg.FitError, match="switched off"):
        list_source_names(images=False)
    with pytest.raises(wg.InputError, match="cannot use own"):
        wg.fit(english, "whiten", side=own)


def test_predicted_visual_vectors_resemble_the_withheld_truth():
    with pytest.warns(wg.WordgraftWarning, match='1 word, such as "nothing"'):
        table = wg.predict_visual(PRODUCTS, ["00299", "nothing", "00000"], PHOTOS, ["00000"])
    assert table.select("word", "taught").rows() == [("00299", True), ("00000", False)]
    predicted = normalize_rows(table.select(pl.col("^v.*$")).to_numpy())
    truth = normalize_rows(PHOTOS[["00299", "00000"]] - PHOTOS.matrix.mean(axis=0))
    assert (np.vecdot(predicted, truth) > 0.8).all()


def test_the_bundled_prototypes_are_predicted_for_an_unseen_animal():
    table = wg.predict_visual(wg.sample(), ["tiger"], hold_out=["tiger"])
    predicted, prototypes = (
        normalize_rows(table.drop("word", "taught").to_numpy()),
        bundled_vectors("prototypes"),
    )
    tiger, teapot = normalize_rows(prototypes["n02129604", "n04398044"]) @ predicted[0]
    assert tiger > teapot + 0.1


@pytest.mark.parametrize("recipe", ["default", "mask-pearson", "rebuild-linear"])
def test_the_values_of_one_column_count_and_not_only_their_signs(recipe):
    """Both columns have the same signs. One's sizes follow the second feature, one's the third."""
    text = wg.Vectors(IDS, np.random.default_rng(1).standard_normal((1500, 8)))
    signs = np.sign(text.matrix[:, :1])
    results = []
    for feature in (1, 2):
        sizes = np.exp(text.matrix[:, [feature]] * signs).clip(0.5, 4)
        side = wg.Vectors(IDS, signs * sizes)
        results.append(
            normalize_rows(
                wg.enrich(text, recipe, side=side, graph=False, **NO_BUNDLED_SOURCES).matrix
            )
        )
    assert np.abs(results[0] - results[1]).max() > 0.01


def test_one_column_is_predicted_in_its_own_units():
    ratings = wg.Vectors(IDS[:1000], 50 + 10 * APPEARANCE[:1000, :1])
    predicted = wg.predict_visual(PRODUCTS, IDS[1000:], ratings)["v1"].to_numpy()
    assert np.abs(predicted - 50 - 10 * APPEARANCE[1000:, 0]).mean() < 1.5


def test_one_column_of_noise_fails_the_check():
    for seed in range(5):
        noise = wg.Vectors(IDS[:100], np.random.default_rng(seed).exponential(size=(100, 1)))
        with pytest.raises(wg.FitError):
            wg.fit(PRODUCTS, side=noise, **NO_BUNDLED_SOURCES)


def test_one_word_or_a_file_is_not_read_as_letters(tmp_path):
    (tmp_path / "words.csv").write_text("word,count\n00007,1\n00003,2\n".replace("0000", "id"))
    text = wg.Vectors([f"id{int(key)}" for key in IDS], PRODUCTS.matrix)
    photos = wg.Vectors(text.keys[:300], PHOTOS.matrix)
    assert wg.predict_visual(text, "id12", photos)["word"].to_list() == ["id12"]
    listed = wg.predict_visual(text, str(tmp_path / "words.csv"), photos)
    assert listed["word"].to_list() == ["id7", "id3"]


def test_unmatched_keys_are_counted_listed_and_saved_even_if_the_fit_fails(tmp_path):
    unmatched = ["=stray", "b", "c", "d"]
    photos = wg.Vectors([*IDS[:296], *unmatched], PHOTOS.matrix, "photos")
    check = wg.fit(PRODUCTS, side=photos, **NO_BUNDLED_SOURCES).checks[0]
    assert (check.keys, check.matched, check.unmatched) == (300, 296, tuple(unmatched[:3]))
    with pytest.raises(wg.FitError, match="=stray"):
        wg.fit(
            PRODUCTS,
            side=photos.take(unmatched),
            save_unmatched=tmp_path / "u.csv",
            **NO_BUNDLED_SOURCES,
        )
    assert pl.read_csv(tmp_path / "u.csv")["key"].to_list() == ["'=stray", "b", "c", "d"]


def test_a_shuffled_control_passes_the_check_and_teaches_nothing():
    graft = wg.fit(PRODUCTS, side=PHOTOS, shuffle="photos", **NO_BUNDLED_SOURCES)
    real = wg.fit(PRODUCTS, side=PHOTOS, **NO_BUNDLED_SOURCES)
    assert (graft.checks, graft.taught) == (real.checks, real.taught)
    assert graft.provenance["sources"][0]["shuffled"]
    agreements = [compute_appearance_correlation(fit.apply(PRODUCTS)) for fit in (graft, real)]
    assert agreements[0] < agreements[1] - 0.1


@pytest.mark.parametrize("recipe", ["default", "rebuild-linear"])
def test_a_weight_shifts_the_balance_between_sources(recipe):
    other = wg.Vectors(IDS[:300], PRODUCTS.matrix[:300, 10:14], "other")
    options = {"side": [PHOTOS, other], "graph": False, **NO_BUNDLED_SOURCES}
    light, heavy = (
        compute_appearance_correlation(
            wg.enrich(PRODUCTS, recipe, weight={PHOTOS: factor}, **options)
        )
        for factor in (0.3, 3)
    )
    assert heavy > light + 0.2


@pytest.mark.parametrize(
    "control",
    [
        {"weight": {"photos": -1}},
        {"weight": {"photos": float("nan")}},
        {"weight": 2},
        {"weight": {"graph": 2}},
        {"hold_out_of": {"wordnet": ["dog"]}},
        {"shuffle": "fotos"},
    ],
)
def test_a_control_that_would_do_nothing_is_refused(control):
    with pytest.raises(wg.InputError, match=next(iter(control))):
        wg.fit(PRODUCTS, side=PHOTOS, **NO_BUNDLED_SOURCES, **control)


@pytest.mark.parametrize("output", ["photos.bin", "words.txt", "mine.txt"])
@pytest.mark.parametrize("written", ["output", "save_graft"])
def test_no_file_of_the_run_is_replaced(tmp_path, monkeypatch, output, written):
    monkeypatch.chdir(tmp_path)
    PHOTOS.save("photos.bin")
    for name in ("words.txt", "mine.txt"):
        (tmp_path / name).write_text("00001\n")
    before = (tmp_path / output).read_bytes()
    reads = {"side": iter(["photos.bin"]), "hold_out": ["words.txt"]}
    writes = {"output": "out.bin"} | {written: f"./{output}"}
    with pytest.raises(wg.OutputError):
        wg.enrich_file(PRODUCTS, **writes, **reads, hold_out_of={"side": "mine.txt"})
    assert (tmp_path / output).read_bytes() == before


def test_the_provenance_names_what_was_used_and_no_directory(tmp_path):
    PRODUCTS.save(tmp_path / "products.bin")
    PHOTOS.save(tmp_path / "photos.bin")
    (tmp_path / "held.txt").write_text("00001\n00002\n")
    options = {"side": tmp_path / "photos.bin", "hold_out": tmp_path / "held.txt", "seed": 3}
    graft = wg.fit(tmp_path / "products.bin", weight={"photos.bin": 2}, **options)
    record = graft.provenance
    assert (record["recipe"], record["seed"], record["language"]) == ("default", 3, None)
    assert record["input"]["fingerprint"] == PRODUCTS.compute_digest()
    assert [(entry["name"], entry["weight"]) for entry in record["sources"]] == [("photos.bin", 2)]
    assert record["held_out"] == {"files": ["held.txt"], "words": 2, "keys": 2}
    assert tmp_path.name not in str(record)
    assert graft.taught_by == {"photos.bin": set(PHOTOS.keys) - {"00001", "00002"}}


def test_enriched_vectors_are_refused_unless_the_lexicon_is_left_out(english, english_graft):
    once = english_graft.apply(english)
    plain = wg.Vectors(once.keys, once.matrix.round(3))  # As a text file gives them back.
    with pytest.raises(wg.FitError, match="wordnet=False"):
        wg.fit(plain)
    own = wg.Vectors(english.keys[:900], english.matrix[:900, :12])
    assert wg.fit(plain, side=own, **NO_BUNDLED_SOURCES).taught >= set(own.keys)


@pytest.mark.parametrize("side", [APPEARANCE, {"a": [1.0]}, [None], 3])
def test_a_source_that_is_no_vectors_is_refused(side):
    with pytest.raises(wg.InputError, match="side="):
        wg.fit(PRODUCTS, side=side)

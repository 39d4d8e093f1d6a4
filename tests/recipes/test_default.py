from itertools import permutations

import numpy as np
import pytest

import wordgraft as wg
from wordgraft._math.linalg import normalize_rows
from wordgraft.lexicon.wordnet import load_english_lexicon as english_lexicon


@pytest.fixture(scope="module")
def sample():
    return wg.sample()


@pytest.fixture(scope="module")
def better(sample):
    return wg.enrich(sample)


@pytest.fixture(scope="module")
def dev_sets(shared_data):
    names = "MEN_dataset_lemma_form.dev", "SimVerb-500-dev.txt"
    return [wg.load_benchmark(shared_data / "similarity" / name) for name in names]


def scores(vectors, sets):
    return np.array([row.spearman for row in wg.evaluate(vectors, sets).rows])


def test_the_output_has_the_inputs_words_order_width_and_lengths(sample, better):
    assert (better.keys, better.width) == (sample.keys, sample.width)
    lengths = [np.linalg.norm(vectors.matrix, axis=1) for vectors in (sample, better)]
    np.testing.assert_allclose(*lengths, rtol=1e-5)


def test_the_default_beats_both_baselines(sample, better, dev_sets):
    for recipe in ("whiten", "retrofit"):
        baseline = scores(wg.enrich(sample, recipe), dev_sets)
        assert baseline[1] > scores(sample, dev_sets)[1]
        assert (scores(better, dev_sets) - baseline > [0.02, 0.1]).all()


def test_words_that_no_source_knows_gain_more_than_from_whitening(sample, dev_sets):
    words = {word for ratings in dev_sets for word in ratings.words}
    withheld = scores(wg.enrich(sample, hold_out=words), dev_sets)
    assert (withheld - scores(wg.enrich(sample, "whiten"), dev_sets) > [0.01, 0.04]).all()


def test_synonyms_pass_antonyms(sample, better):
    triples = [("easy", "simple", "difficult"), ("increase", "boost", "decrease")]
    for word, synonym, antonym in triples:
        lead = [v.similarity(word, synonym) - v.similarity(word, antonym) for v in (sample, better)]
        assert lead[1] > max(lead[0], 0) + 0.1


def test_inflections_stay_with_their_lemma(sample, better):
    for form, lemma in [("bought", "buy"), ("children", "child"), ("walked", "walk")]:
        assert better.similarity(form, lemma) > 0.6
        assert lemma in dict(better.most_similar(form))


def test_grammar_analogies_survive(sample, better):
    pytest.importorskip("gensim")

    def accuracy(vectors):
        verbs = "walk jump play call work talk help start open watch want ask".split()  # noqa: SIM905
        model = wg.to_gensim(vectors)
        answers = [
            model.most_similar([f"{one}ed", two], [one], topn=1)[0][0] == f"{two}ed"
            for one in verbs[:4]
            for two in verbs[4:]
        ]
        return np.mean(answers)

    assert accuracy(better) >= accuracy(sample)


def test_function_words_take_no_senses_and_names_keep_theirs(sample, better):
    assert better.similarity("he", "helium") < 0.1
    assert better.similarity("bush", "clinton") > 0.7 * sample.similarity("bush", "clinton")


def test_capitalized_key_inherits_only_if_its_input_row_agrees(english):
    rows = [english["coffee"] + 0.1 * english["house"], english["google"]]
    cased = wg.Vectors([*english.keys, "Coffee", "Apple"], np.vstack([english.matrix, rows]))
    graft = wg.fit(cased)
    result = graft.apply(cased)
    assert "Coffee" in graft.taught_by["WordNet"]
    assert "Apple" not in graft.taught
    assert result.similarity("Coffee", "coffee") > 0.95
    assert result.similarity("Apple", "google") > result.similarity("Apple", "apple")


def test_order_and_case_of_a_file_make_no_difference(english, english_graft):
    expected = english_graft.apply(english).matrix
    backwards = wg.Vectors(english.keys[::-1], english.matrix[::-1])
    np.testing.assert_allclose(wg.enrich(backwards).matrix[::-1], expected, atol=1e-5)
    shouted = wg.enrich(wg.Vectors(map(str.upper, english.keys), english.matrix))
    np.testing.assert_allclose(shouted.matrix, expected, atol=0.02)


def test_held_out_words_cannot_leak(english):
    """The fit is the same with other vectors for them, and without their keys."""
    words = ["apple", "Buy", "good", "child", "hot", "dog"]
    table = english.get_word_table()
    forms = set(table.filter(english_lexicon().match_words(table, words))["key"])
    hidden = [key in forms for key in english.keys]
    assert {"bought", "children", "dogs", "better"} < set(np.array(english.keys)[hidden])
    noise = np.random.default_rng(0).standard_normal(english.matrix.shape)
    scrambled = wg.Vectors(english.keys, np.where(np.c_[hidden], noise, english.matrix))
    without = english.take([key for key in english.keys if key not in forms])
    photos = {"images": ["bundled", wg.Vectors(english.keys, english.matrix[:, :5])]}

    graft = wg.fit(english, hold_out=words, **photos)
    expected = graft.apply(english).matrix
    assert not graft.taught & forms
    after_scrambling = wg.fit(scrambled, hold_out=words, **photos).apply(english)
    np.testing.assert_array_equal(after_scrambling.matrix, expected)
    np.testing.assert_array_equal(wg.fit(without, **photos).apply(english).matrix, expected)


@pytest.mark.parametrize("scale", [1e-35, 1e35])
def test_the_scale_of_the_input_does_not_matter(english, english_graft, scale):
    scaled = wg.enrich(wg.Vectors(english.keys, english.matrix * scale))
    np.testing.assert_allclose(
        scaled.matrix / scale, english_graft.apply(english).matrix, atol=0.02
    )


def test_zero_rows_and_constant_or_repeated_columns_spoil_nothing(english, english_graft):
    matrix = np.c_[english.matrix, english.matrix[:, :2], np.zeros(6000), np.ones(6000)]
    matrix[english.index["dog"]] = 0
    result = wg.enrich(wg.Vectors(english.keys, matrix))
    assert not result["dog"].any()
    plain = english_graft.apply(english)
    assert result.similarity("cat", "pet") == pytest.approx(plain.similarity("cat", "pet"), abs=0.1)


def test_fewer_words_than_dimensions(sample):
    few = wg.Vectors(sample.keys[:1000], np.tile(sample.matrix[:1000], 4))
    result = wg.enrich(few, images="none")
    assert result.similarity("big", "large") > result.similarity("big", "because") + 0.3


def test_dim_keeps_the_main_axes(english, english_graft):
    full, narrow = english_graft.apply(english), wg.enrich(english, dim=40)
    pairs = list(zip(english.keys[:500], english.keys[500:1000], strict=True))
    cosines = [[vectors.similarity(*pair) for pair in pairs] for vectors in (full, narrow)]
    assert narrow.width == 40
    assert np.corrcoef(cosines)[0, 1] > 0.95
    with pytest.raises(wg.InputError, match="49"):
        wg.fit(english, "whiten", dim=49)


def rank(vectors, word, neighbour):
    return list(dict(vectors.most_similar(word, 500))).index(neighbour) + 1


def test_gender_pairs_stay_neighbors_and_keep_their_analogies(better):
    pairs = [("man", "woman"), ("boy", "girl"), ("king", "queen"), ("uncle", "aunt")]
    assert max(rank(better, *pair) for pair in pairs) <= 10
    for male, female in pairs[1:]:
        assert better.most_similar(["woman", male], negative=["man"], topn=1)[0][0] == female


def test_negations_keep_half_of_their_analogies(sample, better):
    words = "aware likely certain acceptable known pleasant reasonable fair happy usual".split()  # noqa: SIM905

    def solved(vectors):
        return sum(
            vectors.most_similar([f"un{one}", two], negative=[one], topn=1)[0][0] == f"un{two}"
            for one, two in permutations(words, 2)
        )

    assert solved(better) >= solved(sample) / 2 > 5


def test_nouns_keep_the_neighbours_of_senses_that_wordnet_lacks(sample, better):
    pairs = [
        ("server", "hosting"),
        ("troll", "trolling"),
        ("blog", "wordpress"),
        ("boot", "reboot"),
    ]
    pairs += [("console", "xbox"), ("android", "smartphone"), ("router", "modem")]
    near = [pair for pair in pairs if rank(sample, *pair) <= 12]
    assert len(near) >= 4
    assert max(rank(better, *pair) for pair in near) <= 25


def test_function_words_and_names_keep_their_neighbours(sample, better):
    def kept(word):
        return len(dict(sample.most_similar(word)).keys() & dict(better.most_similar(word)))

    # Any new metric reorders these close lists: whitening alone keeps 4 to 9 of a function word's
    # ten neighbors. Content words such as "reason" come near too, so not all are function words.
    assert np.mean([kept(word) for word in ("she", "because", "although", "very")]) >= 4
    assert "quite" in dict(better.most_similar("very", 5))
    assert "but" in dict(better.most_similar("because", 5))
    assert np.mean([kept(word) for word in ("mozart", "arsenal", "nebraska", "chicago")]) >= 6


def test_misspellings_are_no_nearer_to_common_words_than_in_the_input(english):
    random = np.random.default_rng(0)
    noise = 0.05 * random.standard_normal((2, *english.matrix.shape))
    directions = english.matrix / np.linalg.norm(english.matrix, axis=1, keepdims=True)
    # One more column stands for frequency, which is all that tells a misspelling from its word.
    misspelt = np.c_[np.vstack(directions + noise), np.full(12_000, 0.5)]
    keys = [f"{key}{ending}" for ending in ("", "qx", "zqx") for key in english.keys]
    both = wg.Vectors(keys, np.vstack([np.c_[directions, np.zeros(6000)], misspelt]))

    def compute_misspelled_fraction(vectors):
        neighbors = vectors.neighbours(english.keys[100:400], 5)
        return np.mean([key.endswith("qx") for near in neighbors for key, _ in near])

    assert compute_misspelled_fraction(wg.enrich(both)) <= compute_misspelled_fraction(both)


@pytest.mark.parametrize("width", [2, 11])
def test_a_narrow_source_leaves_the_vectors_no_worse(sample, dev_sets, width):
    rows = sample.matrix[:8000] @ np.random.default_rng(0).standard_normal((300, width))
    alone = {"wordnet": False, "images": "none", "teacher": False}
    result = wg.enrich(sample, side=wg.Vectors(sample.keys[:8000], rows), **alone)
    assert scores(result, dev_sets)[0] >= scores(sample, dev_sets)[0]


def test_a_source_that_reaches_few_words_hardly_moves_the_others(english, english_graft):
    few = wg.Vectors(english.keys[1000:1067], english.matrix[1000:1067, :8])
    graft = wg.fit(english, graph=few)
    assert graft.checks[-1].passed
    rows = [
        normalize_rows(result.apply(english).matrix[1067:]) for result in (graft, english_graft)
    ]
    assert np.vecdot(*rows).mean() > 0.998


def test_the_lexicons_weight_scales_what_it_teaches(english, english_graft):
    light = wg.enrich(english, weight={"wordnet": 0.05})
    full = english_graft.apply(english)
    assert light.similarity("hot", "cold") > full.similarity("hot", "cold") + 0.1
    assert light.similarity("buy", "purchase") < full.similarity("buy", "purchase")


def test_very_wide_vectors_are_fitted_in_their_main_subspace(english, english_graft, tmp_path):
    axes = np.linalg.qr(np.random.default_rng(0).standard_normal((900, 48))).Q
    wide = wg.Vectors(english.keys, english.matrix @ axes.T)
    graft = wg.fit(wide, hold_out=["easy"])
    graft.save(tmp_path / "wide.graft")
    result = wg.Graft.load(tmp_path / "wide.graft").apply(wide)
    assert result.width == 900
    rows = [
        normalize_rows(result.matrix) for result in (result, english_graft.apply(english), english)
    ]
    cosines = [np.vecdot(result[:-1], result[1:]) for result in rows]
    assert np.corrcoef(cosines)[0, 1] > max(np.corrcoef(cosines)[2, 1], 0.85)


def test_weak_input_gains_the_tables_similarities(english, dev_sets):
    noise = np.random.default_rng(0).normal(0, 1.5 * english.matrix.std(), english.matrix.shape)
    weak = wg.Vectors(english.keys, english.matrix + noise)
    assert scores(wg.enrich(weak), dev_sets)[0] > scores(weak, dev_sets)[0] + 0.15


def test_well_trained_word_with_another_sense_keeps_its_input_neighbors(english):
    """As in a small corpus, most rows lie near a few directions. Here "tiger" is software."""
    matrix = english.matrix.copy()
    matrix[1500:, 12:] *= 0.3
    matrix[english.index["tiger"]] = english["software"] + 0.1 * english["server"]
    result = wg.enrich(wg.Vectors(english.keys, matrix))
    assert result.similarity("tiger", "software") > result.similarity("tiger", "lion")


def test_keys_with_different_tags_keep_their_own_senses(english):
    keys = [*(f"{key}_NOUN" for key in english.keys), "bear_VERB"]
    result = wg.enrich(wg.Vectors(keys, np.vstack([english.matrix, english["carry"]])))
    assert result.similarity("bear_NOUN", "bear_VERB") < 0.85


def test_weight_of_the_only_source_acts_against_the_input(english):
    options = {"teacher": False, "images": "none"}
    results = [wg.enrich(english, weight={"wordnet": value}, **options) for value in (0.2, 1)]
    light, full = (result.similarity("hot", "cold") for result in results)
    assert light > full + 0.1


def test_other_recipes_refuse_a_width_that_they_could_not_finish():
    with pytest.raises(wg.InputError, match=r"4,097.*4,096"):
        wg.fit(wg.Vectors(["cat"], np.ones((1, 4097))), "whiten")

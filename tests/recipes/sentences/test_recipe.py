import json

import numpy as np
import polars as pl
import pytest
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

import wordgraft as wg
from wordgraft._math.linalg import normalize_rows, scale_to_norms
from wordgraft.formats.keys import build_word_table
from wordgraft.formats.tokens import list_token_keys
from wordgraft.formats.types import Origin
from wordgraft.formats.types import Tokenizer as KeptTokenizer
from wordgraft.recipes.sentences.teacher import load_teacher_table
from wordgraft.recipes.sentences.weights import estimate_weights
from wordgraft.vectors.texts import TextEncoder, encode_texts

TEXTS = ["the dog is in the garden", "dogs play outside", "the price is in the report"]
TOPICS = ["engine", "wheel", "pilot", "storm", "metal", "tower", "river", "glass", "paper", "stone"]
NO_BUNDLED_SOURCES = {"wordnet": False, "teacher": False, "images": False}

pytestmark = pytest.mark.filterwarnings("ignore:The rows were reweighted")


@pytest.fixture(scope="module")
def graft(english):
    return wg.fit(english, "sentences")


@pytest.fixture(scope="module")
def encoder(graft, english):
    return graft.apply(english)


@pytest.fixture(scope="module")
def corpus():
    random = np.random.default_rng(0)
    return [f"the flow of {' '.join(random.choice(TOPICS, 3))} flow" for _ in range(600)]


@pytest.fixture(scope="module")
def topic_words(english):
    """Sixty planted topics of forty unrelated words."""
    words = [key for key in english.keys[300:] if key.isalpha()][:2400]
    return np.random.default_rng(0).permutation(words).reshape(60, 40).tolist()


@pytest.fixture(scope="module")
def documents(topic_words):
    """Each is from one topic. Those of the first have "zorbex", and of the second "quillon"."""
    random = np.random.default_rng(0)
    topics = [[*topic_words[0], "zorbex"], [*topic_words[1], "quillon"], *topic_words[2:]]
    return [" ".join(random.permutation(topics[index % 60])[:25]) for index in range(600)]


def predict_topics(vectors, words, topic_words):
    """Return the index of the topic, without its first word, that is nearest to each word."""
    texts = [*words, *(" ".join(topic[1:]) for topic in topic_words)]
    queries, topics = np.split(normalize_rows(encode_texts(vectors, texts)), [len(words)])
    return (queries @ topics.T).argmax(axis=1)


def get_norm(vectors, word):
    return np.linalg.norm(vectors[word])


def compute_cosines(vectors, texts):
    rows = normalize_rows(encode_texts(vectors, texts))
    return rows[1:] @ rows[0]


def test_text_mean_ignores_stop_words(english, encoder):
    assert compute_cosines(english, TEXTS).argmax() == 1
    near, far = compute_cosines(encoder, TEXTS)
    assert near > far + 0.3
    assert (encoder.keys, encoder.width) == (english.keys, english.width)
    assert get_norm(encoder, "the") < get_norm(encoder, "dog") / 4


@pytest.mark.parametrize("width", [6, 400])
def test_output_keeps_input_width(english, width):
    projection = np.random.default_rng(0).standard_normal((english.width, width))
    rows = english.matrix[:, :width] if width < english.width else english.matrix @ projection
    encoder = wg.enrich(wg.Vectors(english.keys, rows), "sentences", language="en")
    assert encoder.width == width
    assert compute_cosines(encoder, TEXTS).argmax() == 0


def test_wide_input_passes_residual_columns_through(english, corpus, tmp_path):
    random = np.random.default_rng(0)
    subset = english.select_rows(np.arange(3000))
    rows = subset.matrix @ random.standard_normal((english.width, 800))
    wide = wg.Vectors(subset.keys, rows + random.normal(0, rows.std() / 4, rows.shape))
    wg.fit(wide, "sentences", language="en", corpus=corpus).save(tmp_path / "wide.graft")
    encoder = wg.Graft.load(tmp_path / "wide.graft").apply(wide)
    assert encoder.width == 800
    assert compute_cosines(encoder, TEXTS).argmax() == 0
    residuals = normalize_rows(encoder.matrix)[:, -200:]
    assert np.linalg.norm(residuals, axis=1).mean() < 0.1
    directions = normalize_rows(wide.matrix)[:, -200:]
    assert (
        np.vecdot(
            normalize_rows(residuals), normalize_rows(directions - directions.mean(axis=0))
        ).min()
        > 0.99
    )


def test_spelling_variants_punctuation_and_unknown_keys_get_weights(english):
    copies = {"The": "the", "n't": "not", ",": "and", "</s>": "and", "dog123": "dog"}
    rows = np.vstack([english.matrix, english[list(copies.values())], np.zeros(english.width)])
    encoder = wg.enrich(wg.Vectors([*english.keys, *copies, "aardvark"], rows), "sentences")
    np.testing.assert_allclose(encoder[["The", "n't"]], encoder[["the", "not"]], atol=1e-3)
    assert max(get_norm(encoder, ","), get_norm(encoder, "</s>")) < 0.11
    assert get_norm(encoder, "dog123") == pytest.approx(1)
    assert encoder.similarity("dog123", "dog") > encoder.similarity("dog123", "price") + 0.3
    assert not encoder["aardvark"].any()


def test_word_with_domain_sense_keeps_its_input_neighbors(english, encoder):
    domain = wg.Vectors(english.keys, english.matrix.copy())
    drugs = ["cancer", "disease", "patients", "treatment"]
    # Without the mean, the row is as far from the common directions as a well-trained one.
    domain.matrix[domain.index["trial"]] = domain[drugs].mean(axis=0) - domain.matrix.mean(axis=0)
    result = wg.enrich(domain, "sentences")
    assert result.similarity("trial", "cancer") > encoder.similarity("trial", "cancer") + 0.2
    assert result.similarity("judge", "court") == pytest.approx(
        encoder.similarity("judge", "court"), abs=0.02
    )


def test_row_order_does_not_affect_output(english, encoder):
    shuffled = english.select_rows(np.random.default_rng(0).permutation(len(english)))
    np.testing.assert_allclose(
        wg.enrich(shuffled, "sentences")[encoder.keys], encoder.matrix, atol=1e-4
    )


def test_held_out_word_does_not_affect_fit(english, corpus):
    changed = wg.Vectors(english.keys, english.matrix.copy())
    changed.matrix[changed.index["engine"]] *= -1
    graft = wg.fit(english, "sentences", hold_out=["engine"], corpus=corpus)
    other = wg.fit(changed, "sentences", hold_out=["engine"], corpus=corpus)
    assert not {"engine", "engines"} & {*graft.taught, *graft.norms.words}
    probe = english.matrix[:50]
    np.testing.assert_array_equal(graft.transform(probe), other.transform(probe))


def test_corpus_lowers_weights_of_its_stop_words(english, encoder, corpus):
    fitted = wg.enrich(english, "sentences", corpus=iter(corpus), dim=24)
    assert fitted.width == 24
    assert get_norm(fitted, "flow") < get_norm(encoder, "flow") / 5
    assert get_norm(fitted, "dog") == pytest.approx(get_norm(encoder, "dog"), rel=0.01)
    texts = ["the flow of engine flow", "engine", "the flow of river flow"]
    assert compute_cosines(encoder, texts).argmax() == 1
    assert compute_cosines(fitted, texts).argmax() == 0


@pytest.mark.parametrize("options", [{}, NO_BUNDLED_SOURCES])
def test_corpus_training_learns_planted_topics(english, encoder, documents, topic_words, options):
    trained = wg.enrich(english, "sentences", corpus=documents, **options)
    words = [topic[0] for topic in topic_words]
    assert np.mean(predict_topics(encoder, words, topic_words) == np.arange(60)) < 0.1
    assert np.mean(predict_topics(trained, words, topic_words) == np.arange(60)) > 0.4
    [score] = trained.provenance["corpus"]["scores"]
    assert score["after"] > score["before"] + 0.1


def test_short_texts_are_not_trained_on(english, corpus):
    with pytest.warns(wg.WordgraftWarning, match="not trained.*24 tokens"):
        graft = wg.fit(english, "sentences", corpus=corpus)
    assert graft.provenance["corpus"]["steps"] == 0


@pytest.mark.parametrize("texts", [[], ["xqz zqx"] * 200])
def test_corpus_without_known_words_is_rejected(english, texts):
    with pytest.raises(wg.InputError, match="only 0 words"):
        wg.fit(english, "sentences", corpus=texts, add_words=True)


@pytest.mark.parametrize("kind", ["words", "wordpiece", "bpe"])
def test_added_corpus_words_get_tokens_in_export(english, documents, topic_words, kind, tmp_path):
    model2vec = pytest.importorskip("model2vec")
    model = english if kind == "words" else build_subword_model(english, kind)
    options = {"corpus": documents, "add_words": True, "hold_out": ["quillon", "dog"]}
    wg.fit(model, "sentences", language="en", **options).save(tmp_path / "added.graft")
    result = wg.Graft.load(tmp_path / "added.graft").apply(model)
    assert "zorbex" in result.keys[len(model) :]
    assert "quillon" not in result
    assert predict_topics(result, ["zorbex"], topic_words) == [0]
    result.save(tmp_path / "model", "model2vec")
    served = model2vec.StaticModel.from_pretrained(str(tmp_path / "model"))
    np.testing.assert_allclose(served.encode("zorbex"), result["zorbex"], atol=1e-6)
    expected = encode_texts(result, documents[:3])
    np.testing.assert_allclose(served.encode(documents[:3]), expected, atol=1e-5)


def test_user_terms_and_corpus_words_are_both_added(english, documents, tmp_path):
    (tmp_path / "synonyms.txt").write_text("quillon => sword\nrma => money\n")
    options = {"corpus": documents, "synonyms": tmp_path / "synonyms.txt", "add_words": True}
    result = wg.enrich(english, "sentences", **options)
    assert sorted(result.keys[len(english) :]) == ["quillon", "rma", "zorbex"]
    assert result.similarity("quillon", "sword") > 0.9


def test_columns_are_ordered_by_variance(english, encoder, documents):
    for result in encoder, wg.enrich(english, "sentences", corpus=documents):
        variances = result.matrix.var(axis=0)
        assert (np.diff(variances) < 0.01 * variances[1:]).all()


@pytest.fixture(scope="module")
def trained_model(english, tmp_path_factory):
    """A static model with low weights for frequent words, and directions unlike the teacher's."""
    model = build_subword_model(english, "wordpiece")
    model.matrix = scale_to_norms(model.matrix, np.minimum(1, np.arange(len(model)) / 500 + 0.02))
    path = tmp_path_factory.mktemp("trained") / "model"
    model.save(path, "model2vec")
    return wg.load(path)


def test_trained_static_model_keeps_its_cosines_without_recipe(trained_model):
    result = wg.enrich(trained_model)
    assert result.provenance["recipe"] == "sentences"
    before, after = (normalize_rows(model.matrix[::20]) for model in (trained_model, result))
    np.testing.assert_allclose(after @ after.T, before @ before.T, atol=1e-4)
    assert wg.fit(trained_model, "default").recipe == "default"


def test_trained_static_model_needs_corpus_if_nothing_bundled_helps(
    trained_model, documents, tmp_path
):
    with pytest.raises(wg.FitError, match=r"trained for texts.*corpus="):
        wg.enrich_file(trained_model, tmp_path / "output", teacher=False)
    assert not list(tmp_path.iterdir())
    graft = wg.fit(trained_model, corpus=documents, **NO_BUNDLED_SOURCES)
    assert graft.provenance["corpus"]["steps"] > 0


def test_cli_prints_scores_and_saves_graft_that_reproduces_output(
    english, documents, run_cli, tmp_path
):
    english.save(tmp_path / "in.bin")
    (tmp_path / "own.txt").write_text("\n".join(documents))
    flags = ["--recipe", "sentences", "--corpus", "own.txt", "--save-graft", "s.graft"]
    result = run_cli("enrich", "in.bin", "-o", "out.bin", *flags, cwd=tmp_path)
    graft = wg.Graft.load(tmp_path / "s.graft")
    [score] = graft.provenance["corpus"]["scores"]
    assert f"{score['before']:.3f} before training and {score['after']:.3f}" in result.stdout
    np.testing.assert_array_equal(graft.apply(english).matrix, wg.load(tmp_path / "out.bin").matrix)
    assert [item["name"] for item in graft.provenance["sources"]] == ["bundled teacher", "own.txt"]


def test_output_cannot_overwrite_corpus(english, corpus, tmp_path):
    path = tmp_path / "own.txt"
    path.write_text("\n".join(corpus))
    with pytest.raises(wg.OutputError):
        wg.enrich_file(english, path, "sentences", corpus=path)


def test_fit_rejects_options_without_effect(english, corpus):
    with pytest.raises(wg.InputError, match=r"corpus=.*sentences"):
        wg.fit(english, corpus=corpus)
    with pytest.raises(wg.InputError, match="corpus="):
        wg.fit(english, "sentences", teacher="a-model")
    with pytest.raises(wg.InputError, match="teacher=False"):
        wg.fit(english, "sentences", side=english)


def test_fit_without_teacher_weights_default_directions(english):
    encoder = wg.enrich(english, "sentences", teacher=False)
    default = wg.enrich(english, teacher=False)
    result, expected = (normalize_rows(vectors.matrix[::20]) for vectors in (encoder, default))
    np.testing.assert_allclose(result @ result.T, expected @ expected.T, atol=1e-3)
    assert get_norm(encoder, "the") < get_norm(encoder, "people") / 5 < get_norm(encoder, "dog") / 5


def test_estimate_weights_uses_order_only_if_function_words_come_first():
    function_words = [f"f{number}" for number in range(20)]
    keys = [*function_words, *(f"w{number}" for number in range(2000)), "F0"]
    weights, is_sorted = estimate_weights(build_word_table(keys), function_words)
    assert is_sorted
    assert (np.diff(weights[:-1]) > 0).all()
    assert weights[-1] == weights[0]
    table = build_word_table(keys[::-1])
    weights, is_sorted = estimate_weights(table, function_words)
    assert not is_sorted
    assert set(table.filter(pl.Series(weights < 1))["form"]) == set(function_words)


def test_unknown_language_requires_corpus(english):
    unknown = wg.Vectors([f"x{row}" for row in range(len(english))], english.matrix)
    with pytest.raises(wg.FitError):
        wg.fit(unknown, "sentences")
    with pytest.warns(wg.WordgraftWarning):
        encoder = wg.enrich(unknown, "sentences", corpus=[f"x7 x{row}" for row in range(3000)])
    assert get_norm(encoder, "x7") < get_norm(encoder, "x8") / 5


def build_subword_model(english, kind):
    """A tokenizer that splits the rarer words, and rows only for its whole words."""
    if kind == "wordpiece":
        pieces = [letter for item in "abcdefghijklmnopqrstuvwxyz" for letter in (item, f"##{item}")]
        endings = {f"##{word[start:]}" for word in english.keys[3000:] for start in (1, 2)}
        tokens = dict.fromkeys(["[UNK]", *english.keys[:3000], *pieces, *sorted(endings)])
        vocabulary = {token: row for row, token in enumerate(tokens)}
        tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
        tokenizer.normalizer = normalizers.Lowercase()
        tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    else:
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        trainer = trainers.BpeTrainer(vocab_size=7000, show_progress=False)
        tokenizer.train_from_iterator([" ".join(english.keys + english.keys[:3000] * 5)], trainer)
    keys = list_token_keys(json.loads(tokenizer.to_str()))
    rows = np.random.default_rng(0).normal(0, english.matrix.std(), (len(keys), english.width))
    for row, key in enumerate(keys):
        if key in english:
            rows[row] = english[key]
    model = wg.Vectors(keys, rows)
    model.origin = Origin(tokenizer=KeptTokenizer(tokenizer.to_str(), keys, {}))
    return model


@pytest.mark.parametrize(("kind", "agreement"), [("wordpiece", 0.5), ("bpe", 0.15)])
def test_pieces_of_split_word_sum_to_teacher_row(english, kind, agreement):
    model = build_subword_model(english, kind)
    encoder = wg.enrich(model, "sentences", language="en")
    table = load_teacher_table(english.width)
    texts = [f" {word}" for word in english.keys[3000:] if word in table]
    split = np.compress(TextEncoder(model).count_tokens(texts).sum(axis=1) > 1, texts).tolist()
    assert len(split) > 500
    words = [key for key in english.keys[:3000] if key in table and key in encoder]
    to_table = np.linalg.lstsq(encoder[words], table[words])[0]
    rows = normalize_rows(encode_texts(encoder, split) @ to_table)
    expected = normalize_rows(table[[text.strip() for text in split]])
    assert np.vecdot(rows, expected).mean() > agreement
    assert encoder.tokenizer == model.tokenizer


def test_other_libraries_compute_same_means(encoder, tmp_path):
    gensim = pytest.importorskip("gensim")
    spacy = pytest.importorskip("spacy")
    model2vec = pytest.importorskip("model2vec")
    transformers = pytest.importorskip("sentence_transformers")
    encoder.save(tmp_path / "rows.bin")
    encoder.save(tmp_path / "pipeline", "spacy")
    encoder.save(tmp_path / "model", "model2vec")
    texts = [TEXTS[0], TEXTS[2]]
    keyed = gensim.models.KeyedVectors.load_word2vec_format(tmp_path / "rows.bin", binary=True)
    means = [
        [keyed.get_mean_vector(text.split(), pre_normalize=False) for text in texts],
        [document.vector for document in spacy.load(tmp_path / "pipeline").pipe(texts)],
        model2vec.StaticModel.from_pretrained(str(tmp_path / "model")).encode(texts),
        transformers.SentenceTransformer(str(tmp_path / "model")).encode(texts),
    ]
    for result in means:
        np.testing.assert_allclose(result, encode_texts(encoder, texts), atol=1e-6)


def test_teacher_model_changes_domain_senses(english, corpus, tmp_path):
    pytest.importorskip("sentence_transformers")
    # To this teacher, a pilot is a stone.
    rows = np.random.default_rng(0).standard_normal((len(TOPICS), 64))
    rows[TOPICS.index("pilot")] = rows[TOPICS.index("stone")]
    wg.Vectors(TOPICS, rows).save(tmp_path / "teacher", "model2vec")
    untaught = wg.enrich(english, "sentences", corpus=corpus)
    taught = wg.enrich(english, "sentences", corpus=corpus, teacher=tmp_path / "teacher")
    assert taught.similarity("pilot", "stone") > untaught.similarity("pilot", "stone") + 0.4
    assert compute_cosines(taught, TEXTS).argmax() == 0
    with pytest.raises(wg.InputError, match="teacher="):
        wg.fit(english, "sentences", corpus=corpus, teacher=tmp_path)

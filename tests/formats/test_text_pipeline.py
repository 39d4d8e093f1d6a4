"""wordgraft, model2vec, sentence-transformers and spaCy compute the same vector for a text."""

import unicodedata

import numpy as np
import pytest

from wordgraft import Vectors, encode_texts, load
from wordgraft._math.linalg import normalize_rows
from wordgraft.errors import OutputError


def decompose_text(text):
    return unicodedata.normalize("NFD", text)


# Each vocabulary has its keys, and the terms from which its texts are generated.
VOCABULARIES = {
    "lowercase": (
        "the cat mri scan e-mail mail don't don café très , . ! arms arms. 1,000",
        "the|The|cat|MRI|Scan|e-mail|E-Mail|don't|Don’t|café|CAFÉ|très|arms|1,000|cat-scan|"
        + decompose_text("café|Très"),
    ),
    "cased": (
        "the The cat apple Apple US Paris école Émile iPhone e-mail Don don't New New_York",
        "the|The|THE|Cat|apple|Apple|APPLE|us|US|Paris|paris|École|iPhone|E-mail|Don't|New|"
        "New York|New Yorker|Paris-based|" + decompose_text("Émile"),
    ),
    "uppercase": ("THE CAT DOG ÉTÉ", "the|The|CAT|dog|été"),
    "tagged": (
        "cat_NOUN run_VERB run_NOUN quick_ADJ hot::dog_NOUN dog_NOUN",
        "cat|Cat|run|QUICK|dog|hot dog",
    ),
    "prefixed": (
        "/c/en/cat /c/en/well_known /c/en/well /c/fr/chat",
        "cat|Cat|chat|well|well known|well-known",
    ),
    "decomposed": (
        decompose_text("café été 한국 le"),
        "café|Été|한국|le|" + decompose_text("café|한국"),
    ),
    "unspaced": (
        "我 想 买 手机 手 电脑 。 t恤 wifi です 東京 ภาษา ไทย 研究 研究生 生命 命",
        "我想买手机。|电脑的手|买T恤|我wifi我|東京です|ภาษาไทย",
    ),
    "phrases": (
        "air oven air_fryer c c++ log-in log in hot_desk_policy hot_desk k8s .net net",
        "air|Air|c|c++|C++|log-in|Log-in|k8s|.net|net|air_fryer|air fryer|Air Fryer|air fryers|"
        "hot desk|hot desk policy|log in",
    ),
    "cased phrases": (
        "Air air Fryer air_fryer Oven",
        "Air|air fryer|Air fryer|Air Fryer|Oven|Fryer",
    ),
    "turkish": ("sınır sinir izmir ırmak şehir", "SINIR|SİNİR|sınır|İzmir|Irmak|Şehir"),
    "folded": (
        "maße masse straße всё все ёж كتاب أن إن",
        "Maße|masse|Straße|strasse|Всё|все|еж|كتاب|أن|إن",
    ),
}


def get_vocabulary(kind):
    keys, terms = VOCABULARIES[kind]
    return keys.split(), terms.split("|")


def make_vectors(keys):
    return Vectors(keys, np.random.default_rng(0).normal(size=(len(keys), 8)))


def generate_texts(terms, separators=(" ", " ", ", ", ". ", "  ", "\n", " (", "! ", " zzz ")):
    random = np.random.default_rng(0)
    texts = [*terms, "", "zzz", "?!"]
    for length in random.integers(2, 8, size=200):
        parts = zip(random.choice(terms, length), random.choice(separators, length), strict=True)
        texts.append("".join(term + separator for term, separator in parts))
    return texts


def assert_equal_rows(actual, expected, texts):
    mismatches = ~np.isclose(actual, expected, atol=1e-5).all(axis=1)
    assert [text for text, differs in zip(texts, mismatches, strict=True) if differs] == []


@pytest.mark.parametrize("kind", VOCABULARIES)
def test_model2vec_matches_encode_texts(tmp_path, kind):
    model2vec = pytest.importorskip("model2vec")
    keys, terms = get_vocabulary(kind)
    vectors = make_vectors(keys)
    texts = [*generate_texts(terms), " ".join(terms * 200), "كِتَاب GROß"]
    vectors.save(tmp_path / "out", "model2vec")
    expected = encode_texts(vectors, texts)
    assert expected[: len(terms)].any(axis=1).mean() > 0.8
    model = model2vec.StaticModel.from_pretrained(tmp_path / "out")
    assert_equal_rows(model.encode(texts), expected, texts)
    assert_equal_rows(encode_texts(tmp_path / "out", texts), expected, texts)
    assert load(tmp_path / "out").compute_digest() == vectors.compute_digest()


@pytest.mark.parametrize("kind", VOCABULARIES)
def test_sentence_transformers_matches_encode_texts(tmp_path, kind):
    sentence_transformers = pytest.importorskip("sentence_transformers")
    keys, terms = get_vocabulary(kind)
    vectors = make_vectors(keys)
    texts = [*generate_texts(terms), " ".join(terms * 200)]
    vectors.save(tmp_path / "out", "model2vec")
    model = sentence_transformers.SentenceTransformer(str(tmp_path / "out"), device="cpu")
    # The library counts unknown tokens in the mean, which changes only its norm.
    actual = normalize_rows(model.encode(texts))
    assert_equal_rows(actual, normalize_rows(encode_texts(vectors, texts)), texts)


@pytest.mark.parametrize("kind", VOCABULARIES)
def test_spacy_matches_encode_texts(tmp_path, kind):
    spacy = pytest.importorskip("spacy")
    keys, terms = get_vocabulary(kind)
    vectors = make_vectors(keys)
    texts = generate_texts(terms)
    vectors.save(tmp_path / "out", "spacy")
    nlp = spacy.load(tmp_path / "out")
    # The library counts unknown tokens in the mean, which changes only its norm.
    actual = normalize_rows(np.array([nlp(text).vector for text in texts]))
    assert_equal_rows(actual, normalize_rows(encode_texts(vectors, texts)), texts)
    assert_equal_rows(actual, normalize_rows(encode_texts(tmp_path / "out", texts)), texts)
    assert_equal_rows([nlp.vocab[key].vector for key in keys], vectors.matrix, keys)
    assert load(tmp_path / "out").compute_digest() == vectors.compute_digest()


def test_encode_texts_on_pipeline_matches_spacy_where_word_vectors_differ(tmp_path):
    spacy = pytest.importorskip("spacy")
    vectors = make_vectors(["كتاب", "قلم"])
    vectors.save(tmp_path / "out", "spacy")
    text = "كِتَاب قلم"
    np.testing.assert_allclose(encode_texts(vectors, [text])[0], vectors.matrix.mean(axis=0))
    np.testing.assert_allclose(spacy.load(tmp_path / "out")(text).vector * 2, vectors["قلم"])
    np.testing.assert_allclose(encode_texts(tmp_path / "out", [text])[0], vectors["قلم"])


def test_export_refuses_keys_that_are_mostly_in_other_languages(tmp_path):
    vectors = make_vectors(["/c/en/cat", "/c/fr/chat", "/c/de/katze"])
    with pytest.raises(OutputError, match=r"/c/fr/chat.*other languages"):
        vectors.save(tmp_path / "out", "model2vec")

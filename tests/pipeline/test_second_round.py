"""A second fit, or a graft applied twice, must not repeat or erase what the first one taught."""

import numpy as np
import pytest

import wordgraft as wg

NO_BUNDLED_SOURCES = {"wordnet": False, "teacher": False, "images": False}

pytestmark = pytest.mark.filterwarnings("ignore:Left out")


@pytest.fixture(scope="module")
def synonyms(tmp_path_factory):
    path = tmp_path_factory.mktemp("lexicons") / "synonyms.txt"
    path.write_text("bread => stone\n")
    return path


@pytest.fixture(scope="module")
def encoder(english, synonyms):
    return wg.enrich(english, "sentences", synonyms=synonyms)


def drop_provenance(vectors):
    return wg.Vectors(vectors.keys, vectors.matrix)


@pytest.mark.parametrize("prepare", [lambda vectors: vectors, drop_provenance])
@pytest.mark.parametrize("options", [{"recipe": "sentences"}, {"dim": 16}])
def test_encoder_is_refused_with_or_without_provenance(encoder, prepare, options):
    with pytest.raises(wg.FitError, match="enriched already"):
        wg.fit(prepare(encoder), **options)


def test_encoder_that_has_drifted_from_the_teacher_is_recognized_by_its_norms(encoder):
    """Noise stands in for corpus training, and lowers the cosine with the teacher to about 0.93."""
    norms = np.linalg.norm(encoder.matrix, axis=1, keepdims=True)
    noise = np.random.default_rng(0).normal(0, 0.05, encoder.matrix.shape)
    rows = encoder.matrix + norms * noise
    with pytest.raises(wg.FitError, match="enriched already"):
        wg.fit(wg.Vectors(encoder.keys, rows), dim=16)
    assert wg.fit(wg.Vectors(encoder.keys, rows / norms), "sentences").taught


def test_encoder_learns_more_synonyms_and_keeps_the_earlier_ones(encoder, tmp_path):
    (tmp_path / "more.txt").write_text("horse => table\n")
    result = wg.enrich(encoder, "sentences", synonyms=tmp_path / "more.txt")
    assert result.similarity("horse", "table") > encoder.similarity("horse", "table") + 0.3
    np.testing.assert_allclose(result[["bread", "stone"]], encoder[["bread", "stone"]], atol=1e-6)
    assert result.provenance["input"]["made"]["sources"] == encoder.provenance["sources"]


def test_provenance_reveals_enrichment_through_later_runs(english, english_graft, monkeypatch):
    monkeypatch.setattr("wordgraft.sources.lexicon.MIN_ANTONYM_RATIO", 0)
    whitened = wg.enrich(english_graft.apply(english), "whiten")
    with pytest.raises(wg.FitError, match="enriched already"):
        wg.fit(whitened, "retrofit")
    assert wg.fit(wg.enrich(english, "whiten"), "retrofit").taught


@pytest.mark.parametrize("prepare", [lambda vectors: vectors, drop_provenance])
def test_graft_of_user_lexicons_refuses_its_own_output(english, synonyms, prepare):
    graft = wg.fit(english, synonyms=synonyms, **NO_BUNDLED_SOURCES)
    with pytest.raises(wg.InputError, match="output"):
        graft.apply(prepare(graft.apply(english)))


def test_whitening_runs_no_self_check(english, monkeypatch):
    monkeypatch.delattr("wordgraft.sources.context.check_lexicon")
    assert wg.fit(english, "whiten").checks == ()

"""The default really improves vectors, shown with nothing but the bundled data.

A tenth of the sample's words are hidden from every source. WordNet's synonyms of those words are
then knowledge that the fit never saw, and the test asks how near to each word they come.
"""

import numpy as np
import polars as pl
import pytest
from scipy.stats import wilcoxon

import wordgraft as wg
from wordgraft._math.linalg import normalize_rows
from wordgraft.lexicon.wordnet import load_english_lexicon


@pytest.fixture(scope="module")
def sample():
    return wg.sample()


@pytest.fixture(scope="module")
def hidden(sample):
    return np.random.default_rng(0).choice(sample.keys, len(sample) // 10, replace=False).tolist()


@pytest.fixture(scope="module")
def graft(sample, hidden):
    return wg.fit(sample, hold_out=hidden)


@pytest.fixture(scope="module")
def synonyms(sample, hidden):
    """The synonyms in the sample of each hidden word that has any."""
    senses = (
        load_english_lexicon()
        .senses.select("concept", "form")
        .filter(pl.col("form").is_in(sample.keys))
    )
    pairs = senses.filter(pl.col("form").is_in(hidden)).join(senses, on="concept")
    pairs = pairs.filter(pl.col("form") != pl.col("form_right")).unique(["form", "form_right"])
    return dict(pairs.group_by("form").agg("form_right").sort("form").iter_rows())


def log_ranks(vectors, synonyms):
    """For each word, the mean log of its synonyms' ranks among its neighbours."""
    rows = normalize_rows(vectors.matrix)
    all_cosines = normalize_rows(vectors[list(synonyms)]) @ rows.T
    mean_log_ranks = []
    for cosines, others in zip(all_cosines, synonyms.values(), strict=True):
        # The word itself is nearer than any synonym, so the ranks start at 1.
        ranks = [np.sum(cosines > cosines[vectors.index[other]]) for other in others]
        mean_log_ranks.append(np.log(ranks).mean())
    return np.array(mean_log_ranks)


def test_no_source_taught_the_hidden_words(graft, hidden, synonyms):
    assert not graft.taught & set(hidden)
    assert len(synonyms) > 500


def test_hidden_words_come_nearer_to_their_synonyms(sample, hidden, graft, synonyms):
    enriched = log_ranks(graft.apply(sample), synonyms)
    for yardstick in (sample, wg.enrich(sample, "whiten", hold_out=hidden)):
        change = enriched - log_ranks(yardstick, synonyms)
        assert np.exp(change.mean()) < 0.9
        assert wilcoxon(change, alternative="less").pvalue < 0.001

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

pytest.importorskip("pyoxigraph")

from wordgraft.errors import InputError, WordgraftWarning
from wordgraft.graph import TransE, ranking


def make_frame(triples):
    return pl.DataFrame(triples, ["head", "relation", "tail"], orient="row")


@pytest.fixture
def trained(make_graph, monkeypatch):
    """Return a function that trains briefly on a random graph that spans several tiles."""
    monkeypatch.setattr(ranking, "TILE_SIZE", 37)
    rows = np.random.default_rng(0).integers([90, 3, 90], size=(1500, 3)).tolist()
    triples = list(dict.fromkeys((f"e{h}", f"r{r}", f"e{t}") for h, r, t in rows))
    graph, valid, test = (
        make_graph(triples[200:]),
        make_frame(triples[:100]),
        make_frame(triples[100:200]),
    )
    return lambda **options: (
        TransE(dim=20, epochs=2, threads=1, **options).fit(graph, valid),
        test,
    )


def compute_reference_ranks(model, test):
    test = model.graph.encode(test).tolist()
    true = set(map(tuple, [*model.graph.triples.tolist(), *model.valid.tolist(), *test]))
    for h, r, t in test:
        for anchor, direction, answer in ((h, 2 * r, t), (t, 2 * r + 1, h)):
            differences = model.entities[anchor] + model.translations[direction] - model.entities
            distances = np.linalg.norm(differences, model.hyperparameters.norm, axis=1)
            is_negative = [
                ((e, r, t) if direction % 2 else (h, r, e)) not in true
                for e in range(len(differences))
            ]
            yield 1 + (np.sign(distances[answer] - distances[is_negative]) + 1).sum() / 2


@pytest.mark.parametrize("norm", [1, 2])
@pytest.mark.parametrize("threads", [1, 3])
def test_evaluate_matches_reference_ranks(trained, norm, threads):
    model, test = trained(norm=norm)
    scores, ranks = (
        replace(model, threads=threads).evaluate(test),
        np.array([*compute_reference_ranks(model, test)]),
    )
    expected = [np.mean(1 / ranks), *(np.mean(ranks <= top) for top in (1, 3, 10))]
    actual = [scores.mrr, scores.hits_at_1, scores.hits_at_3, scores.hits_at_10]
    assert actual == pytest.approx(expected)


def test_evaluate_matches_pykeen(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("PYSTOW_HOME", str(tmp_path))
    pytest.importorskip("pykeen")
    import torch
    from pykeen import evaluation, models, nn, triples

    # PyKEEN's TransE reaches heads by -r, as wordgraft does under the margin loss.
    model, test = trained(norm=1, loss="margin")
    train, valid, queries = (
        torch.tensor(rows).long()
        for rows in (model.graph.triples, model.valid, model.graph.encode(test))
    )
    peer = models.TransE(
        triples_factory=triples.CoreTriplesFactory.create(train),
        embedding_dim=20,
        scoring_fct_norm=1,
        entity_initializer=nn.init.PretrainedInitializer(torch.tensor(model.entities)),
        relation_initializer=nn.init.PretrainedInitializer(torch.tensor(model.translations[::2])),
        entity_constrainer=None,
        random_seed=0,
    )
    expected = evaluation.RankBasedEvaluator().evaluate(
        peer, queries, batch_size=50, additional_filter_triples=[train, valid], use_tqdm=False
    )
    actual = model.evaluate(test)
    for name in ("mrr", "hits_at_1", "hits_at_3", "hits_at_10"):
        assert getattr(actual, name) == pytest.approx(expected.get_metric(name), abs=1e-6)


def test_evaluate_averages_tied_ranks(trained):
    model, test = trained()
    model.entities[:] = 0.3
    assert model.evaluate(test).mrr == pytest.approx(
        np.mean(1 / np.array([*compute_reference_ranks(model, test)]))
    )
    assert model.evaluate(test).hits_at_10 == 0


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e30])
@pytest.mark.parametrize("part", ["entities", "translations"])
def test_evaluate_rejects_non_finite_vectors(trained, part, value):
    model, test = trained()
    getattr(model, part)[3, 5] = value
    with pytest.raises(InputError, match="NaN"):
        model.evaluate(test)


def test_evaluate_counts_unseen_ids_as_misses(trained):
    model, test = trained()
    unseen = make_frame([("e1", "r0", "new"), ("new", "r0", "e1"), ("e1", "new", "e2")])
    scores = model.evaluate(pl.concat([unseen, test]))
    assert (scores.test_triples, scores.unseen_triples) == (103, 3)
    assert scores.mrr == pytest.approx(model.evaluate(test).mrr * 100 / 103)
    assert model.evaluate(unseen).mrr == 0


def test_evaluate_warns_of_leaked_triples(make_graph, towns):
    model = TransE(epochs=1).fit(make_graph(towns[0]))
    with pytest.warns(WordgraftWarning, match="2 of the 50 test triples are also in"):
        model.evaluate(make_frame(towns[0][:2] + towns[1]))
    with pytest.raises(InputError, match="no test triples"):
        model.evaluate(make_frame(towns[1]).clear())

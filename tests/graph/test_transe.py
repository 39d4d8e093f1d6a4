import numpy as np
import pytest

pytest.importorskip("pyoxigraph")

from wordgraft.errors import InputError, OutputError
from wordgraft.graph import TransE, read_graph, read_triples
from wordgraft.graph.training import Trainer


@pytest.fixture
def graph(make_graph, towns):
    return make_graph(towns[0])


@pytest.fixture
def held_out(graph, towns, write_triples):
    return read_triples(write_triples("test.tsv", towns[1]), graph)


@pytest.mark.parametrize(
    "options",
    [{}, {"norm": 1}, {"threads": 2}, {"constrained": 0}, {"negatives": 5}],
    ids=str,
)
def test_fit_infers_planted_citizenships(graph, held_out, options):
    model = TransE(**{"threads": 1, **options}).fit(graph)
    assert model.evaluate(held_out).mrr > 0.8
    assert all(key.startswith("person") for key, _ in model.vectors().most_similar("person0", 5))


def test_margin_loss_applies_original_constraints(graph, held_out):
    model = TransE(loss="margin", threads=1).fit(graph)
    assert model.evaluate(held_out).hits_at_10 > 0.9
    np.testing.assert_allclose(np.linalg.norm(model.entities, axis=1), 1, atol=1e-5)
    np.testing.assert_array_equal(model.translations[::2], -model.translations[1::2])


def test_seed_reproduces_single_threaded_run(graph):
    first, again, other = (
        TransE(epochs=5, threads=1, seed=n).fit(graph).entities for n in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.parametrize("triples", [[("a", "r", "b")], [("a", "r", "a")]])
@pytest.mark.parametrize("options", [{}, {"loss": "margin", "dim": 1}, {"constrained": 1}], ids=str)
def test_fit_returns_finite_vectors_for_one_triple(make_graph, triples, options):
    model = TransE(threads=4, **options).fit(make_graph(triples, columns=[1, 2, 3]))
    assert np.isfinite(model.entities).all()


def test_fit_stops_early_and_keeps_best_vectors(graph, towns, write_triples):
    # Training makes these false triples ever less likely, so the first checks are the best.
    false = [(person, relation, "person0") for person, relation, _ in towns[1]]
    valid = read_triples(write_triples("valid.tsv", false), graph)
    method = TransE(epochs=10, threads=1)
    stopped = method.fit(graph, valid)
    assert stopped.epochs < 10
    assert stopped.evaluate(valid).mrr > method.fit(graph).evaluate(valid).mrr


def test_fit_rejects_validation_triples_of_other_graph(graph, write_triples):
    valid = read_triples(write_triples("valid.tsv", [("x", "lives_in", "y")]), graph)
    with pytest.raises(InputError, match="from one graph"):
        TransE().fit(graph, valid)


@pytest.mark.parametrize("validated", [False, True])
def test_resumed_fit_equals_uninterrupted_fit(graph, held_out, validated, tmp_path, monkeypatch):
    method, valid = TransE(epochs=20, threads=1), held_out if validated else None
    expected, run_epoch, epochs_seen = method.fit(graph, valid), Trainer.run_epoch, []

    def interrupt_once(self, model, number, *rest):
        epochs_seen.append(number)
        if len(epochs_seen) == 6:
            raise KeyboardInterrupt
        run_epoch(self, model, number, *rest)

    monkeypatch.setattr(Trainer, "run_epoch", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        method.fit(graph, valid, tmp_path / "run.checkpoint")
    for _ in range(2):
        resumed = method.fit(graph, valid, tmp_path / "run.checkpoint")
        np.testing.assert_array_equal(resumed.entities, expected.entities)
    assert epochs_seen[5:7] == [5, 4]
    assert len(epochs_seen) == expected.epochs + 2 == resumed.epochs + 2


def test_fit_rejects_and_preserves_foreign_checkpoint(
    graph, make_graph, towns, tmp_path, write_file
):
    path = tmp_path / "run.checkpoint"
    model = TransE(epochs=2).fit(graph, checkpoint=path)
    model.save(tmp_path / "vectors.safetensors")
    saved = path.read_bytes()
    for method, data, file, message in [
        (TransE(epochs=3), graph, path, "a run with epochs 2"),
        (TransE(epochs=2), make_graph(towns[0][1:]), path, "other input data"),
        (TransE(epochs=2), graph, write_file("cut.checkpoint", saved[:-100]), "damaged|corrupt"),
        (TransE(epochs=2), graph, write_file("notes.txt", "mine"), "not a checkpoint"),
        (TransE(epochs=2), graph, tmp_path / "vectors.safetensors", "not a checkpoint"),
    ]:
        before = file.read_bytes()
        with pytest.raises(InputError, match=message):
            method.fit(data, checkpoint=file)
        assert file.read_bytes() == before
    with pytest.raises(OutputError):
        TransE().fit(graph, checkpoint=tmp_path / "missing" / "run.checkpoint")


@pytest.mark.parametrize(
    "options",
    [{"dim": 0}, {"norm": 3}, {"loss": "other"}, {"margin": np.nan}, {"seed": -1}, {"dim": 2.5}],
    ids=str,
)
def test_transe_rejects_invalid_settings(options):
    with pytest.raises(InputError, match=next(iter(options))):
        TransE(**options)


def test_defaults_depend_on_graph_symmetry(graph, make_graph):
    ring = [(f"w{n}", "near", f"w{(n + step) % 9}") for n in range(9) for step in (1, -1)]
    assert (
        TransE().hyperparameters(graph).norm,
        TransE().hyperparameters(make_graph(ring)).norm,
    ) == (2, 1)
    assert TransE(norm=2, constrained=0).hyperparameters(make_graph(ring)).constrained == 0


def test_short_fit_approaches_published_codex_s_mrr(shared_data):
    directory = shared_data / "graphs" / "codex-s"
    graph = read_graph(directory / "train.txt")
    model = TransE(epochs=15, threads=1).fit(graph)
    assert model.evaluate(read_triples(directory / "valid.txt", graph)).mrr > 0.32

import numpy as np
import pytest

pytest.importorskip("pyoxigraph")

from wordgraft.graph import TransE, read_graph
from wordgraft.graph.training import Trainer, build_pools

PREFIXES = """@prefix : <http://x.org/> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix owl: <http://www.w3.org/2002/07/owl#> .
"""
LINKS = ":ann :bornIn :rome . :bob :knows :cy . :oslo :near :alps ."
TYPES = """
:ann a :Poet, owl:Thing . :bob a :Person . :cy a :Poet . :rome a :City . :oslo a :City .
:alps a :Place . :Poet rdfs:subClassOf :Artist . :Artist rdfs:subClassOf :Person .
:City rdfs:subClassOf :Place . :Person rdfs:subClassOf :Person, owl:Thing .
"""


def list_pools(graph):
    """Return the names in name relation's domain and range."""
    members, bounds, _ = build_pools(graph)
    names = graph.entities.str.strip_prefix("http://x.org/")
    pools = [" ".join(sorted(names.gather(members[start:end]))) for start, end in bounds]
    relations = graph.relations.str.strip_prefix("http://x.org/")
    return {relation: (pools[2 * r + 1], pools[2 * r]) for r, relation in enumerate(relations)}


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ("", ("ann", "rome")),
        (TYPES, ("ann cy", "oslo rome")),
        (
            TYPES + ":bornIn rdfs:domain :Person; rdfs:range :Place .",
            ("ann bob cy", "alps oslo rome"),
        ),
        (TYPES + ":bornIn rdfs:domain :Person, :Artist .", ("ann cy", "oslo rome")),
        (":bornIn rdfs:range :Planet . :alps a :Planet .", ("ann", "rome")),
    ],
    ids=["seen", "inferred", "declared", "narrowest", "contradicted"],
)
def test_build_pools_prefers_schema_to_observed_answers(write_file, schema, expected):
    graph = read_graph(
        write_file("links.ttl", PREFIXES + LINKS), types=write_file("s.ttl", PREFIXES + schema)
    )
    assert len(graph) == 3
    assert list_pools(graph)["bornIn"] == expected


def test_build_pools_uses_schema_in_triple_file(write_file):
    text = PREFIXES + LINKS + TYPES + ":bornIn a owl:ObjectProperty; rdfs:range :Place; :by :me ."
    graph = read_graph(write_file("all.ttl", text))
    assert list_pools(graph)["bornIn"][1] == "alps oslo rome"
    assert not graph.entities.str.contains("bornIn|owl|/me").any()


def test_build_pools_uses_types_table(make_graph, write_file):
    triples = [("ann", "bornIn", "rome"), ("bob", "knows", "ann"), ("oslo", "near", "rome")]
    types = write_file(
        "types.csv", "type,entity\nperson,ann\nperson,bob\ncity,rome\ncity,oslo\nx,y\n"
    )
    assert list_pools(make_graph(triples, types=types))["bornIn"] == ("ann bob", "oslo rome")


@pytest.mark.parametrize("fraction", [0.5, 1])
def test_sample_negatives_uses_pool_and_importance_weights(make_graph, towns, fraction):
    graph = make_graph(towns[0])
    trainer = Trainer(graph, TransE(negatives=400, constrained=fraction).hyperparameters(graph), 1)
    slices = trainer.batch_slices[
        trainer.batch_slices[:, 0] == 2 * graph.relations.index_of("citizen_of")
    ]
    _, negatives, corrections = trainer.sample_negatives(slices, np.random.default_rng(0))
    countries = graph.entities.str.starts_with("country").to_numpy()[negatives]
    assert countries[:, : int(400 * fraction)].all()
    if fraction < 1:
        # With their weights, the negatives are a uniform sample of all entities.
        weights = np.exp(-corrections[:, :-1])
        assert weights[countries].sum() / weights.sum() == pytest.approx(8 / 272, rel=0.1)

import pytest


@pytest.fixture
def write_file(tmp_path):
    def write_file(name, content):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture
def write_triples(write_file):
    return lambda name, triples: write_file(name, "".join("\t".join(row) + "\n" for row in triples))


@pytest.fixture
def make_graph(write_triples):
    from wordgraft.graph import read_graph

    return lambda triples, **options: read_graph(write_triples("graph.tsv", triples), **options)


@pytest.fixture(scope="session")
def list_triples():
    def list_triples(graph):
        entities, relations = graph.entities.to_list(), graph.relations.to_list()
        return {(entities[h], relations[r], entities[t]) for h, r, t in graph.triples.tolist()}

    return list_triples


@pytest.fixture(scope="session")
def towns():
    """Planted: people live in a town, and are citizens of its country. (training, held out)"""
    train = [(f"town{n}", "part_of", f"country{n % 8}") for n in range(24)]
    train += [(f"person{n}", "lives_in", f"town{n % 24}") for n in range(240)]
    citizens = [(f"person{n}", "citizen_of", f"country{n % 24 % 8}") for n in range(240)]
    return train + citizens[:192], citizens[192:]

"""Train TransE on the bundled WordNet and write src/wordgraft/data/wordnet-transe.safetensors.

Run it after prototypes.safetensors is built. It takes about two minutes, on one thread so that
it repeats.
"""

import polars as pl

from wordgraft._runtime.progress import show_progress
from wordgraft.bundled import DATA, bundled_vectors, save_table
from wordgraft.graph import TransE, read_graph
from wordgraft.lexicon import WordNet
from wordgraft.vectors import Vectors

DIMENSION = 48
# The file then takes about 2.2 MB of the wheel.
ROW_COUNT = 32_241


def rank_synsets() -> list[str]:
    """List the synsets that have image prototypes, then the others by tagged frequency."""
    wordnet = WordNet.bundled()
    uses = wordnet.senses.group_by("synset").agg(pl.sum("count"), pl.min("rank"))
    ordered = uses.sort(-pl.col("count"), "rank", "synset")["synset"]
    with_prototypes = bundled_vectors("prototypes").keys
    return list(dict.fromkeys([*with_prototypes, *wordnet.synsets["id"].gather(ordered)]))


def main() -> None:
    show_progress()
    trained = TransE(dim=DIMENSION, threads=1).fit(read_graph("wordnet")).vectors(ids=True)
    keys = [synset for synset in rank_synsets() if synset in trained][:ROW_COUNT]
    rows = trained[keys]
    save_table(Vectors(keys, rows - rows.mean(axis=0)), DATA / "wordnet-transe.safetensors")


if __name__ == "__main__":
    main()

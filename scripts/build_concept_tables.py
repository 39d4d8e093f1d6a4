"""Rebuild the tables of the default recipe, in data/concepts.

    pip install model2vec
    python scripts/build_concept_tables.py --glove glove-343k.bin

words             English words, from WordNet and GloVe.
synsets           WordNet's synsets, from the same data and on the first of the same axes.
teacher-ensemble  Frequent English words, from data/teacher.safetensors and a second model.

No table has image data or human ratings. benchmarks/inputs.py makes glove-343k.bin, and
build_data.py and build_teacher.py come first. The build uses no random numbers.
"""

import argparse
from pathlib import Path

import numpy as np
from concept_tables.analogies import restore_analogies
from concept_tables.matrices import find_nearest_neighbors, whiten_rows
from concept_tables.names import restore_original_rows
from concept_tables.pair_training import train_word_rows
from concept_tables.relation_metric import map_glove_rows
from concept_tables.synsets import add_senses, build_synset_rows
from concept_tables.word_graph import WordGraph, build_word_graph, select_words

from wordgraft._math.linalg import Matrix, compute_principal_axes, normalize_rows
from wordgraft.bundled import DATA, bundled_vectors, save_table
from wordgraft.lexicon import WordNet
from wordgraft.vectors import Vectors, load

WORD_DIMENSION = 256
SYNSET_DIMENSION = 160
TEACHER_DIMENSION = 256
# Small codes take about 4 bits each in the wheel.
MAX_CODES = {"words": 10, "synsets": 5, "teacher-ensemble": 7}
NEIGHBOR_COUNT = 24

SECOND_TEACHER = "minishlab/potion-base-32M"
SECOND_TEACHER_WEIGHT = 1.2
SECOND_TEACHER_WHITENING = 0.25


def build_wordnet_tables(compute_glove_rows: Matrix, graph: WordGraph) -> tuple[Vectors, Vectors]:
    """Return the word table and the synset table. `glove_rows` has a row per word of `graph`."""
    original, mapped = map_glove_rows(compute_glove_rows, graph, WORD_DIMENSION)
    neighbors = find_nearest_neighbors(original, graph.is_frequent, NEIGHBOR_COUNT)
    initial_rows, sense_means = add_senses(mapped, graph)
    trained = train_word_rows(initial_rows, neighbors, graph)
    words = restore_analogies(original, mapped, trained, graph)
    words = restore_original_rows(words, original, sense_means, neighbors, graph)
    synsets = build_synset_rows(trained, graph)
    axes = compute_principal_axes(synsets, WORD_DIMENSION)
    synsets = normalize_rows(synsets @ axes[:, :SYNSET_DIMENSION])
    return Vectors(graph.forms, words @ axes), Vectors(WordNet.bundled().ids, synsets)


def build_teacher_ensemble(teacher: Vectors, forms: list[str]) -> Vectors:
    """Concatenate both teachers' rows for `forms`, and keep the principal components."""
    from model2vec import StaticModel

    second_rows = StaticModel.from_pretrained(SECOND_TEACHER).encode(forms).astype(np.float32)
    first = whiten_rows(normalize_rows(teacher[forms]), slice(None), 0)
    second = whiten_rows(normalize_rows(second_rows), slice(None), SECOND_TEACHER_WHITENING)
    rows = np.hstack([first, SECOND_TEACHER_WEIGHT * second])
    return Vectors(forms, normalize_rows(rows @ compute_principal_axes(rows, TEACHER_DIMENSION)))


def build_tables(glove: Vectors, withheld: list[str], output_directory: Path) -> None:
    """Write the three tables, without the `withheld` words and their inflections."""
    teacher = bundled_vectors("teacher")
    words = select_words(glove, teacher.keys, withheld)
    graph = build_word_graph(words, teacher.keys)
    tables = (
        *build_wordnet_tables(glove.matrix[words["row"].to_numpy()], graph),
        build_teacher_ensemble(teacher, words["form"].filter(graph.is_frequent).to_list()),
    )
    output_directory.mkdir(parents=True, exist_ok=True)
    for (name, max_code), table in zip(MAX_CODES.items(), tables, strict=True):
        save_table(table, output_directory / f"{name}.safetensors", max_code)


def main() -> None:
    """Parse the command line and build the tables."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--glove", type=Path, required=True)
    parser.add_argument("--output", type=Path, default=DATA / "concepts", help="a directory")
    parser.add_argument("--withhold", type=Path, help="a file of words to omit, one per line")
    options = parser.parse_args()
    withheld = options.withhold.read_text("utf-8").splitlines() if options.withhold else []
    build_tables(load(options.glove), withheld, options.output)


if __name__ == "__main__":
    main()

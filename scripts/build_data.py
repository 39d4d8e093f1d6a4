"""Rebuild the bundled WordNet, translation links, visual prototypes and sample.

    apt install wordnet-base wordnet-sense-index
    pip install ".[images]" wordfreq
    python scripts/build_data.py --nltk-data DIRECTORY --glove glove-343k.bin

DIRECTORY is NLTK's data (conda-forge's nltk_data), for Princeton's synset ids and the Open
Multilingual Wordnet. Without --glove the sample is not rebuilt. The other build_*.py scripts
come next, with build_concept_tables.py last.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
from concept_tables.word_graph import TRANSLATIONS_PATH
from wordnet_database import read_with_original_ids

from wordgraft._math.linalg import center_and_normalize, compute_principal_axes
from wordgraft._math.sparse import SparseMatrix, build_sparse, drop_diagonal, normalize_row_sums
from wordgraft.bundled import DATA, save_table
from wordgraft.images import classifier_prototypes
from wordgraft.lexicon import WordNet
from wordgraft.lexicon.wordnet import DEFINITIONS_PATH, extract_defining_words
from wordgraft.vectors import Vectors, load

CLASSIFIER = "vit_base_patch16_224.augreg_in21k"
PROTOTYPE_DIMENSION = 300
SAMPLE_WORD_COUNT = 20_000
# The six largest wordnets whose licences ask for no more than credit.
LANGUAGES = ("cmn", "fin", "ind", "jpn", "pol", "tha")
LINKS_PER_SYNSET = 10


def build_prototypes() -> Vectors:
    classes = classifier_prototypes(CLASSIFIER)
    rows = center_and_normalize(classes.matrix)
    return Vectors(classes.keys, rows @ compute_principal_axes(rows, PROTOTYPE_DIMENSION))


def build_sample(glove: Path) -> Vectors:
    from wordfreq import top_n_list

    vectors = load(glove)
    common = [word for word in top_n_list("en", 2 * SAMPLE_WORD_COUNT) if word.isalpha()]
    words = [word for word in common if word in vectors][:SAMPLE_WORD_COUNT]
    return Vectors(words, vectors[words])


def read_translations(wordnet: WordNet, corpora: Path) -> SparseMatrix:
    """Return the (synset_count, foreign_word_count) indicator matrix of translations."""
    columns: dict[tuple[str, str], int] = {}
    entries = []
    for language in LANGUAGES:
        path = next(corpora.glob(f"omw-1.4/*/wn-data-{language}.tab"))
        for line in path.read_text("utf-8").splitlines()[1:]:
            synset, kind, word = (*line.split("\t"), "", "")[:3]
            row = wordnet.index.get(synset[-1:].replace("s", "a") + synset[:8])
            if row is not None and kind.endswith("lemma"):
                entries.append((row, columns.setdefault((language, word), len(columns))))
    return build_sparse(*np.array(entries).T, 1, (len(wordnet), len(columns))).sign()


def select_strongest_links(translated: SparseMatrix) -> pl.DataFrame:
    """Link synsets by shared translations, with less weight for a word that has many synsets."""
    shared = drop_diagonal(translated @ normalize_row_sums(translated.T.tocsr())).tocoo()
    weight = pl.col("weight")
    return (
        pl.DataFrame({"source": shared.row, "target": shared.col, "weight": shared.data})
        .filter(weight.rank("ordinal", descending=True).over("source") <= LINKS_PER_SYNSET)
        .with_columns((15 * weight / weight.max().over("source")).ceil().cast(pl.UInt8))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--wordnet", type=Path, default=Path("/usr/share/wordnet"))
    parser.add_argument("--nltk-data", type=Path, required=True)
    parser.add_argument("--glove", type=Path)
    options = parser.parse_args()
    corpora = options.nltk_data / "corpora"
    wordnet = read_with_original_ids(options.wordnet, corpora / "wordnet")
    wordnet.save(DATA / "wordnet")
    uses = extract_defining_words(wordnet.synsets["gloss"])
    definitions = uses.group_by("form").agg(pl.col("concept").sort()).sort("form")
    definitions.write_parquet(DEFINITIONS_PATH, compression_level=22, statistics=False)
    table = select_strongest_links(read_translations(wordnet, corpora))
    table.write_parquet(TRANSLATIONS_PATH, compression_level=22, statistics=False)
    save_table(build_prototypes(), DATA / "prototypes.safetensors")
    if options.glove:
        save_table(build_sample(options.glove), DATA / "sample.safetensors")


if __name__ == "__main__":
    main()

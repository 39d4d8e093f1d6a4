"""Measure teaching and composing, and write the tables into docs/own-words.md.

Usage: python benchmarks/own_words.py VECTORS SYNONYMS RATINGS... [--only PART]

VECTORS are English. SYNONYMS is a synonyms file, and each of RATINGS a set of rated pairs that
teaching it should leave alone. The parts are synonyms, glossary and senses.
"""

import argparse
import tempfile
import warnings
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl
from pages import replace_table

import wordgraft as wg
from wordgraft._io.display import format_markdown_table
from wordgraft.lexicon.wordnet import load_english_lexicon
from wordgraft.user_lexicons.synonyms import read_synonyms
from wordgraft.vectors.neighbors import find_neighbors
from wordgraft.vectors.texts import encode_texts

PAGE = "own-words.md"
PARTS = "synonyms", "glossary", "senses"
HELD_OUT_COUNT = 1000
TEST_SEED = 0  # The weights of a definition's words were chosen on the words of seed 1.
SENSES = "turkey.n.01", "turkey.n.02", "bat.n.01", "bat.n.05"


def list_synonym_pairs(path):
    """Return every pair of terms that one rule relates, spelled as lower-case keys."""
    lexicon = read_synonyms(path)
    key = pl.col("spelling").str.to_lowercase().str.replace_all(" ", "_")
    lines = dict(lexicon.senses.group_by("concept").agg(key).iter_rows())
    for source, target, _ in lexicon.concepts.links.iter_rows():
        lines[source] = lines[source] + lines[target]
    return sorted({pair for terms in lines.values() for pair in combinations(sorted(terms), 2)})


def count_mutual_neighbors(vectors, pairs):
    """Count the pairs in `vectors` whose words are in each other's top ten."""
    pairs = [pair for pair in pairs if all(word in vectors for word in pair)]
    words = sorted({word for pair in pairs for word in pair})
    neighbors = dict(zip(words, map(dict, vectors.neighbours(words)), strict=True))
    count = sum(
        second in neighbors[first] and first in neighbors[second] for first, second in pairs
    )
    return f"{count} of {len(pairs)}"


def build_synonyms_table(plain, enriched, synonyms, ratings):
    pairs = list_synonym_pairs(synonyms)
    added = wg.enrich(plain, synonyms=synonyms, add_words=True)
    # Adding words changes no other row, so one fit serves for both.
    taught = added.select_rows(np.arange(len(plain)))
    named = {"input": plain, "enriched": enriched, "--synonyms": taught, "and --add-words": added}
    rows = []
    for name, vectors in named.items():
        scores = [f"{row.score:.4f}" for row in wg.evaluate(vectors, ratings)]
        rows.append([name, count_mutual_neighbors(vectors, pairs), *scores])
    header = [Path(plain.name).name, "pairs in each other's top ten"]
    return format_markdown_table([*header, *(Path(path).name for path in ratings)], rows)


def sample_defined_words(vectors, seed):
    """Map monosemous words to their definition, and to their synonyms and hypernyms."""
    wordnet = wg.WordNet.bundled()
    parents = {}
    for child, parent in zip(*wordnet.links("hypernym"), strict=True):
        parents.setdefault(child, []).append(parent)
    senses = wordnet.senses.filter(
        pl.col("lemma").is_unique(), pl.col("lemma") == pl.col("spelling")
    )
    results = {}
    for word, synset in senses.select("lemma", "synset").sort("lemma").iter_rows():
        if word.isalpha() and word in vectors:
            related = [synset, *parents.get(synset, [])]
            answers = {lemma.lower() for index in related for lemma in wordnet.lemmas_of(index)}
            if any(answer in vectors for answer in answers - {word}):
                results[word] = wordnet.synsets["gloss"][synset], answers - {word}
    chosen = np.random.default_rng(seed).permutation(list(results))[:HELD_OUT_COUNT]
    return {str(word): results[word] for word in chosen}


def format_hit_rate(queries, vectors, answers):
    results = find_neighbors(queries, vectors.blocks(), 10)
    hits = [
        bool(dict(neighbors).keys() & expected)
        for neighbors, expected in zip(results, answers, strict=True)
    ]
    return f"{np.mean(hits):.1%}"


def build_glossary_table(plain, directory):
    held_out = sample_defined_words(plain, TEST_SEED)
    definitions = [definition for definition, _ in held_out.values()]
    answers = [expected for _, expected in held_out.values()]
    # Sources teach only the input's keys, so a word that the input lacks is in none of them.
    words = plain.get_word_table()
    remaining = plain.select_rows(
        words.filter(~load_english_lexicon().match_words(words, held_out))["row"]
    )
    glossary = directory / "glossary.csv"
    pl.DataFrame({"term": list(held_out), "definition": definitions}).write_csv(glossary)
    added = wg.enrich(remaining, glossary=glossary, add_words=True)
    enriched = added.select_rows(np.arange(len(remaining)))
    # A word that could not be added keeps a row of zeros, and counts as a miss.
    composed = np.zeros((len(held_out), added.width), np.float32)
    composed[[word in added for word in held_out]] = added[
        [word for word in held_out if word in added]
    ]
    rows = [
        ("plain mean of its words, in the input", encode_texts(remaining, definitions), remaining),
        ("plain mean of its words, enriched", encode_texts(enriched, definitions), enriched),
        ("--glossary --add-words", composed, enriched),
    ]
    header = [f"{len(held_out):,} definitions", "a synonym or hypernym in the top ten"]
    return format_markdown_table(
        header, [(name, format_hit_rate(*inputs, answers)) for name, *inputs in rows]
    )


def build_senses_table(plain, enriched):
    columns = []
    for vectors in (plain, enriched):
        results = find_neighbors(wg.compose(vectors, SENSES).matrix, vectors.blocks(), 5)
        columns.append([", ".join(dict(neighbors)) for neighbors in results])
    header = ["sense", f"nearest in {Path(plain.name).name}", "enriched"]
    return format_markdown_table(header, zip(SENSES, *columns, strict=True))


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("vectors")
    parser.add_argument("synonyms")
    parser.add_argument("ratings", nargs="+")
    parser.add_argument("--only", choices=PARTS, action="append")
    arguments = parser.parse_args()
    parts = arguments.only or PARTS
    warnings.simplefilter("ignore", wg.WordgraftWarning)
    plain = wg.load(arguments.vectors)
    enriched = wg.enrich(plain) if {"synonyms", "senses"} & set(parts) else None
    with tempfile.TemporaryDirectory() as directory:
        builders = {
            "synonyms": lambda: build_synonyms_table(
                plain, enriched, arguments.synonyms, arguments.ratings
            ),
            "glossary": lambda: build_glossary_table(plain, Path(directory)),
            "senses": lambda: build_senses_table(plain, enriched),
        }
        for part in parts:
            replace_table(PAGE, part, builders[part]())


if __name__ == "__main__":
    main()

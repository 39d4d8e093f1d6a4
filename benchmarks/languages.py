"""Score the default recipe in other languages, and rewrite docs/languages.md's tables.

    python benchmarks/languages.py --run es.bin es-multisimlex.tsv --run de.bin de-ws353 gur350.tsv

Each --run is a vector file and its rating sets, if it has any. With no --run, only the table of
lexicons is rewritten.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
from pages import replace_table

import wordgraft as wg
from wordgraft._io.display import format_markdown_table
from wordgraft.lexicon import Lexicon
from wordgraft.lexicon.detection import detect_language
from wordgraft.lexicon.languages import (
    LANGUAGES_DIRECTORY,
    get_language_name,
    load_language_index,
    load_lexicon,
)

PAGE = "languages.md"
QUERY_COUNT = 500
MAX_QUERY_ROW = 50_000  # Rarer names have unreliable neighbors.


def build_lexicon_table() -> str:
    inflected = set(pl.read_parquet(LANGUAGES_DIRECTORY / "affixes.parquet")["language"])
    rows = []
    uninflected = []
    for code, language in load_language_index().items():
        terms = [terms for name, terms in language.sources.items() if name != "Wiktionary"]
        other_terms = ", ".join(terms).replace(" licence", "")
        rows.append([f"{language.name} ({code})", f"{language.synsets:,}", other_terms])
        if code not in inflected:
            uninflected.append(language.name)
    table = format_markdown_table(
        ["Language", "Synsets", "Terms besides Wiktionary's"], sorted(rows)
    )
    return f"{table}\n\nWithout rules for inflections: {', '.join(sorted(uninflected))}."


def format_score(number: float) -> str:
    return "-" if np.isnan(number) else f"{number:.3f}".replace("0.", ".", 1)


def score_rows(text: wg.Vectors, enriched: wg.Vectors, names: list[str]) -> list[list[str]]:
    if not names:
        return []
    sets = [wg.load_benchmark(name) for name in names]
    rated = {word for ratings in sets for word in ratings.words}
    variants = {
        "input": text,
        "whiten": wg.fit(text, "whiten").apply(text),
        "default": enriched,
        "withheld": wg.fit(text, hold_out=rated).apply(text),
    }
    scores = wg.evaluate(variants, sets)
    return [
        [ratings.name, f"{scores.get(ratings.name).covered:,}"]
        + [format_score(scores.get(ratings.name, variant).spearman) for variant in variants]
        for ratings in sets
    ]


def sample_queries(table: pl.DataFrame) -> pl.DataFrame:
    return table.sort("key").sample(min(QUERY_COUNT, len(table)), seed=0)


def find_top_ten(vectors: wg.Vectors, keys: pl.Series) -> list[set[str]]:
    return [set(dict(results)) for results in vectors.neighbours(keys.to_list())]


def compute_subset_precision(vectors: wg.Vectors, subset: pl.DataFrame) -> float:
    """Return the fraction of the ten nearest keys of `subset`'s words that are in `subset`."""
    if subset.is_empty():
        return np.nan
    members = set(subset["key"])
    queries = sample_queries(subset.filter(pl.col("row") < MAX_QUERY_ROW))["key"]
    return float(
        np.mean([len(neighbors & members) / 10 for neighbors in find_top_ten(vectors, queries)])
    )


def compute_retained_fraction(before: wg.Vectors, after: wg.Vectors, subset: pl.DataFrame) -> float:
    if subset.is_empty():
        return np.nan
    queries = sample_queries(subset.filter(pl.col("row") < MAX_QUERY_ROW))["key"]
    pairs = zip(find_top_ten(before, queries), find_top_ten(after, queries), strict=True)
    return float(np.mean([len(old & new) / 10 for old, new in pairs]))


def compute_lemma_recall(vectors: wg.Vectors, inflections: pl.DataFrame) -> float:
    if inflections.is_empty():
        return np.nan
    pairs = sample_queries(inflections)
    results = zip(pairs["lemma_key"], find_top_ten(vectors, pairs["key"]), strict=True)
    return float(np.mean([lemma in neighbors for lemma, neighbors in results]))


def build_harm_row(lexicon: Lexicon, before: wg.Vectors, after: wg.Vectors) -> list[str]:
    words = lexicon.get_word_table(before)
    form = pl.col("form")
    function_words = words.filter(form.is_in(lexicon.function_words))
    is_capitalized = pl.col("word").str.contains(r"^\p{Lu}\p{Ll}+$")
    unknown = words.filter(~lexicon.contains_forms(words["form"]), lexicon.is_content_word(form))
    names = unknown.filter(is_capitalized, form.is_unique())
    first_spellings = words.unique("form", keep="first", maintain_order=True)
    lemmas = (
        lexicon.find_inflections(first_spellings["form"]).sort("lemma").unique("form", keep="first")
    )
    inflections = first_spellings.join(lemmas, on="form").join(
        first_spellings.select(lemma="form", lemma_key="key"), on="lemma"
    )

    def format_change(measure, subset: pl.DataFrame) -> str:
        return f"{format_score(measure(before, subset))} to {format_score(measure(after, subset))}"

    return [
        format_change(compute_subset_precision, function_words),
        format_change(compute_subset_precision, names),
        format_score(compute_retained_fraction(before, after, names)),
        format_change(compute_lemma_recall, inflections),
    ]


def build_scores_section(runs: list[list[str]]) -> str:
    scores = []
    harm = []
    languages = set()
    for path, *ratings in runs:
        text = wg.load(path)
        language = detect_language(text)
        if language is None:
            raise SystemExit(f"No lexicon fits {path}.")
        languages.add(language)
        label = f"{get_language_name(language)} ({Path(path).name})"
        enriched = wg.fit(text).apply(text)
        scores += score_rows(text, enriched, ratings)
        harm.append([label, *build_harm_row(load_lexicon(language), text, enriched)])
    untested = [
        entry.name for code, entry in load_language_index().items() if code not in languages
    ]
    score_header = ["Ratings", "Pairs", "Input", "Whitening", "Default", "Rated words withheld"]
    harm_header = [
        "Vectors",
        "Function words near function words",
        "Names near names",
        "Names' neighbours kept",
        "Lemma near its inflection",
    ]
    parts = [
        format_markdown_table(score_header, scores),
        format_markdown_table(harm_header, harm),
        f"**Not measured on real vectors:** {', '.join(sorted(untested))}.",
    ]
    return "\n\n".join(parts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--run", nargs="+", action="append", metavar=("VECTORS", "RATINGS"))
    runs = parser.parse_args().run
    replace_table(PAGE, "lexicons", build_lexicon_table())
    if runs:
        replace_table(PAGE, "scores", build_scores_section(runs))

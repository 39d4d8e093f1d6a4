"""Rebuild src/wordgraft/data/languages.

    pip install . simplemma==2.0.0 spacy==3.8.21 stopwordsiso==0.7.1 wordfreq==3.1.1
    python scripts/build_languages.py --nltk-data DIRECTORY

DIRECTORY is NLTK's data (conda-forge's nltk_data), with omw-1.4 and extended_omw. Run it after
build_data.py, since the lexicons refer to the rows of the bundled WordNet. Then
benchmarks/languages.py rewrites the table of lexicons in docs/languages.md.
"""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path

import language_forms
import polars as pl
from language_probe import select_probe_pairs
from language_sources import LANGUAGES, read_senses

from wordgraft.lexicon.languages import LANGUAGES_DIRECTORY, Language, add_sense_weights
from wordgraft.lexicon.wordnet import load_english_lexicon

MIN_SYNSETS = 5000


def save_parquet(table: pl.DataFrame, name: str) -> None:
    path = LANGUAGES_DIRECTORY / f"{name}.parquet"
    table.write_parquet(path, compression="brotli", compression_level=11, statistics=False)


def save_by_language(tables: dict[str, pl.DataFrame], name: str) -> None:
    labeled = [
        table.select(pl.lit(code).alias("language"), pl.all()) for code, table in tables.items()
    ]
    save_parquet(pl.concat(labeled), name)


def describe_language(code: str, senses: pl.DataFrame) -> Language:
    name, sources = LANGUAGES[code]
    synsets = senses["synset"].n_unique()
    if synsets < MIN_SYNSETS:
        sys.exit(f"{name} reaches only {synsets:,} synsets.")
    licenses = {source.name: source.licence for source in sources}
    return Language(name, senses["spelling"].n_unique(), synsets, licenses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nltk-data", type=Path, required=True)
    corpora = parser.parse_args().nltk_data / "corpora"
    LANGUAGES_DIRECTORY.mkdir(exist_ok=True)
    index = {}
    function_words = {}
    affixes = {}
    probes = {
        "en": select_probe_pairs(
            "en", load_english_lexicon().senses, list(load_english_lexicon().function_words)
        )
    }
    for code in LANGUAGES:
        senses = read_senses(code, corpora)
        index[code] = describe_language(code, senses)
        # One row for each word takes a quarter less space than one for each sense.
        save_parquet(senses.group_by("spelling", maintain_order=True).agg("synset", "votes"), code)
        examples = language_forms.list_lemmatized_forms(code)
        stop_words = language_forms.select_function_words(code, senses, examples)
        function_words[code] = stop_words.to_frame()
        probes[code] = select_probe_pairs(code, add_sense_weights(senses), stop_words.to_list())
        if len(examples):
            lemmas = language_forms.normalize_spellings(senses["spelling"])
            affixes[code] = language_forms.derive_affix_rules(examples, lemmas)
        print(code, index[code], flush=True)
    save_by_language(function_words, "function-words")
    save_by_language(affixes, "affixes")
    save_by_language(probes, "probe")
    entries = {code: asdict(language) for code, language in index.items()}
    (LANGUAGES_DIRECTORY / "index.json").write_text(
        json.dumps(entries, ensure_ascii=False, indent=1) + "\n", "utf-8"
    )


if __name__ == "__main__":
    main()

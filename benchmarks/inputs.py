"""Fetch the benchmarks' inputs from public URLs into a directory. docs/benchmarks.md lists them.

pip install ".[spacy]" nltk wordfreq ir_datasets "model2vec[distill]"
python benchmarks/inputs.py DIRECTORY [PART ...]

Downloads are kept in DIRECTORY/downloads, and one that is there already is not fetched again.
"""

import argparse
import sys
from pathlib import Path

import input_data
import input_vectors

PARTS = {
    "english": input_vectors.fetch_english,
    "languages": input_vectors.fetch_other_languages,
    "static-model": input_vectors.distill_static_model,
    "ratings": input_data.fetch_ratings,
    "language-ratings": input_data.fetch_language_ratings,
    "sentences": input_data.fetch_sentences,
    "norms": input_data.fetch_norms,
    "graphs": input_data.fetch_graphs,
    "photos": input_data.fetch_photos,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown parts: {', '.join(sorted(unknown))}")
    (options.directory / "downloads").mkdir(parents=True, exist_ok=True)

    failed = []
    for name in options.parts or PARTS:
        print(f"Getting {name}", flush=True)
        try:
            PARTS[name](options.directory)
        except Exception as error:  # One dead URL must not stop the other parts.
            print(f"{name} failed: {type(error).__name__}: {error}", file=sys.stderr)
            failed.append(name)
    if failed:
        sys.exit(f"Not fetched: {' '.join(failed)}")


if __name__ == "__main__":
    main()

"""Score the default recipe, its baselines and its ablations, and rewrite docs/results.md's tables.

pip install ".[gensim]" wordfreq model2vec
python benchmarks/results.py inputs/word2vec-44k.txt inputs/glove-343k.bin
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from unittest import mock

import numpy as np
from harm import compute_retained_fraction, get_measures
from pages import replace_table

import wordgraft as wg
from wordgraft import bundled
from wordgraft._io.display import format_markdown_table
from wordgraft._math.linalg import normalize_rows
from wordgraft._math.linear_maps import fit_whitening
from wordgraft.vectors.lookup import look_up_words

PAGE = "results.md"
PARTS = "biomed", "scores", "withheld", "ablations", "harm"
BUILD_SCRIPT = Path(__file__).resolve().parents[1] / "scripts" / "build_concept_tables.py"
GENERAL_SETS = {
    "MEN dev": "men-dev",
    "SimVerb dev": "simverb-dev",
    "MEN": "men",
    "WS-353": "ws353",
    "SimLex": "simlex",
    "MTurk-771": "mturk771",
    "RW": "rw",
    "SimVerb": "simverb",
    "SemSim": "semsim",
    "VisSim": "vissim",
}
BIOMED_SETS = {"Bio-SimVerb": "bio-simverb.tsv", "UMNSRS-sim": "umnsrs-sim.tsv"}
ABLATIONS = {
    "default": {},
    "no WordNet": {"wordnet": False},
    "no teacher": {"teacher": False},
    "no images": {"images": "none"},
    "images shuffled": {"shuffle": "images"},
    "retrofit": {"recipe": "retrofit"},
}


@dataclass(frozen=True, eq=False)
class Case:
    """An input file and the rating sets that it is scored on, by title."""

    path: Path
    rating_sets: dict[str, wg.Benchmark]

    @cached_property
    def vectors(self) -> wg.Vectors:
        return wg.load(self.path)

    @cached_property
    def enriched(self) -> wg.Vectors:
        return wg.enrich(self.vectors)

    @cached_property
    def whitened(self) -> wg.Vectors:
        """The unit rows after half whitening that is fitted on all of them."""
        rows = normalize_rows(self.vectors.matrix)
        return wg.Vectors(self.vectors.keys, fit_whitening(rows, 0.5)(rows))

    @cached_property
    def rated_words(self) -> set[str]:
        return {word for ratings in self.rating_sets.values() for word in ratings.words}

    def fit_rated_rows(self, **keywords) -> wg.Vectors:
        """Call `wg.fit` with `keywords`, and transform only the rows of the rated words."""
        keys = sorted(set(look_up_words(self.vectors, sorted(self.rated_words)).keys.values()))
        graft = wg.fit(self.vectors, **keywords)
        return wg.Vectors(keys, graft.transform(self.vectors[keys], keys))

    def score_variants(self, variants: dict[str, wg.Vectors]) -> list[list[str]]:
        """Return a row per rating set: its title, its pair count and each variant's score.

        The last variant also gets the interval of its change from the first.
        """
        results = wg.evaluate(variants, list(self.rating_sets.values()))
        rows = []
        for title, ratings in self.rating_sets.items():
            scores = [results.get(ratings.name, name) for name in variants]
            cells = [format_number(score.spearman) for score in scores]
            low, high = (format_number(end, "+") for end in (scores[-1].low, scores[-1].high))
            rows.append([title, f"{scores[0].covered:,}", *cells, f"{low}, {high}"])
        return rows


def format_number(number: float, sign: str = "") -> str:
    if np.isnan(number):
        return "-"
    return f"{number:g}" if number >= 1 else f"{number:{sign}.3f}".replace("0.", ".", 1)


def build_score_table(case: Case, domain_words: Iterable[str] = ()) -> str:
    variants = {"input": case.vectors, "half whitened": case.whitened, "enriched": case.enriched}
    rows = case.score_variants(variants)
    if words := [word for word in domain_words if word in case.vectors]:
        fractions = [
            format_number(compute_retained_fraction(case.whitened, vectors, words))
            for vectors in variants.values()
        ]
        rows.append([f"Neighbors retained, {len(words)} words", "", *fractions, ""])
    return format_markdown_table([case.path.stem, "pairs", *variants, "95% of the change"], rows)


def build_withheld_data(glove: Path, withheld: set[str], data_directory: Path) -> None:
    """Copy the bundled data to `data_directory`, and rebuild its tables without `withheld`."""
    shutil.copytree(bundled.DATA, data_directory, ignore=shutil.ignore_patterns("concepts"))
    word_list = data_directory / "withheld.txt"
    word_list.write_text("\n".join(sorted(withheld)), "utf-8")
    options = "--glove", glove, "--withhold", word_list, "--output", data_directory / "concepts"
    subprocess.run([sys.executable, BUILD_SCRIPT, *options], check=True)


def build_withheld_table(case: Case, data_directory: Path | None) -> str:
    """Score the rated words as unknown keys, also with the tables in `data_directory`."""
    variants = {
        "half whitened": case.whitened,
        "whiten recipe": case.fit_rated_rows(recipe="whiten"),
        "--hold-out": case.fit_rated_rows(hold_out=case.rated_words),
    }
    if data_directory:
        with mock.patch.object(bundled, "DATA", data_directory):
            variants["tables without them"] = case.fit_rated_rows(hold_out=case.rated_words)
    header = [case.path.stem, "pairs", *variants, "95% of the change"]
    return format_markdown_table(header, case.score_variants(variants))


def build_ablation_table(case: Case) -> str:
    variants = {name: case.fit_rated_rows(**keywords) for name, keywords in ABLATIONS.items()}
    rows = [[title, *scores] for title, _, *scores, _ in case.score_variants(variants)]
    return format_markdown_table([case.path.stem, *variants], rows)


def build_harm_table(cases: list[Case], list_directory: Path | None) -> str:
    columns = {}
    for case in cases:
        columns |= {case.path.stem: case.vectors, f"{case.path.stem}, enriched": case.enriched}
    rows = [
        [title, *(format_number(measure(vectors)) for vectors in columns.values())]
        for title, measure in get_measures(list_directory).items()
    ]
    return format_markdown_table(["", *columns], rows)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("word2vec", type=Path)
    parser.add_argument("glove", type=Path)
    parser.add_argument("--biomed", type=Path, help="biomed-30k.bin's directory, with its ratings")
    parser.add_argument("--lists", type=Path, help="a directory like benchmarks/lists")
    parser.add_argument("--cache", type=Path, help="a new directory, to reuse the rebuilt tables")
    parser.add_argument("--only", choices=PARTS, action="append")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    general_sets = {title: wg.load_benchmark(name) for title, name in GENERAL_SETS.items()}
    word2vec, glove = cases = [
        Case(path, general_sets) for path in (options.word2vec, options.glove)
    ]
    biomed_cases, domain_words = [], []
    if directory := options.biomed:
        sets = {title: wg.load_benchmark(directory / name) for title, name in BIOMED_SETS.items()}
        biomed_cases = [Case(directory / "biomed-30k.bin", sets | general_sets)]
        domain_words = (directory / "domain-words.txt").read_text("utf-8").split()

    def build_withheld_tables() -> list[str]:
        with tempfile.TemporaryDirectory() as temporary:
            data_directory = options.cache or Path(temporary) / "data"
            if not data_directory.exists():
                build_withheld_data(glove.path, glove.rated_words, data_directory)
            tables = [build_withheld_table(case, data_directory) for case in cases]
        return [build_withheld_table(case, None) for case in biomed_cases] + tables

    builders = {
        "biomed": lambda: [build_score_table(case, domain_words) for case in biomed_cases],
        "scores": lambda: list(map(build_score_table, cases)),
        "withheld": build_withheld_tables,
        "ablations": lambda: list(map(build_ablation_table, [*biomed_cases, word2vec])),
        "harm": lambda: [build_harm_table(cases, options.lists)],
    }
    for part in options.only or PARTS:
        if tables := builders[part]():
            replace_table(PAGE, part, "\n\n".join(tables))


if __name__ == "__main__":
    main()

"""Switch off each part of the default fit, and rewrite the tables of docs/methods.md.

python benchmarks/ablations.py inputs/word2vec-44k.txt BIOMED_DIRECTORY
"""

import argparse
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

from harm import compute_retained_fraction
from pages import replace_table
from results import BIOMED_SETS, Case, format_number

import wordgraft as wg
from wordgraft._io.display import format_markdown_table
from wordgraft.recipes.confidence import CONFIDENCE
from wordgraft.recipes.default.known_keys import FUSION
from wordgraft.recipes.default.unknown_keys import TRANSFER

ALWAYS_ONE = -2, -1
"""A ramp that every value is above."""
ALWAYS_ZERO = 2, 3
KNOWN_KEY_ABLATIONS = {
    "default": {},
    "full confidence for every key": {CONFIDENCE: {"input_weight": 0, "neighbor_weight": 0}},
    "no retained input row": {CONFIDENCE: {"input_weight": 0}},
    "no retained neighbors": {CONFIDENCE: {"neighbor_weight": 0}},
    "confidence without leverage": {CONFIDENCE: {"leverage_ramp": ALWAYS_ONE}},
    "confidence without agreement": {CONFIDENCE: {"agreement_ramp": ALWAYS_ZERO}},
    "no input at full confidence": {FUSION: {"input_weight": 0}},
    "no gender pairs": {FUSION: {"gender_pair_weight": 0}},
}
UNKNOWN_KEY_ABLATIONS = {
    "default": {},
    "half whitening only": {TRANSFER: {"quality_ramp": ALWAYS_ZERO}},
    "no linear prediction": {TRANSFER: {"prediction_fraction": 0}},
    "no neighbors' offsets": {TRANSFER: {"offset_weight": 0}},
    "full quality for every input": {TRANSFER: {"quality_ramp": ALWAYS_ONE}},
}


def score_case(case: Case, domain_words: list[str], hold_out: bool) -> dict[str, str]:
    """Fit `case` with the current constants, and return its scores by column title."""
    if hold_out or not domain_words:
        output = case.fit_rated_rows(hold_out=case.rated_words if hold_out else None)
    else:
        output = wg.enrich(case.vectors)
    results = wg.evaluate(output, list(case.rating_sets.values()))
    scores = {title: results.get(sets.name).spearman for title, sets in case.rating_sets.items()}
    if domain_words and not hold_out:
        scores["neighbors retained"] = compute_retained_fraction(
            case.whitened, output, domain_words
        )
    return {f"{case.path.stem}: {title}": format_number(score) for title, score in scores.items()}


def build_table(ablations: Mapping, cases: list[tuple[Case, list[str]]], hold_out: bool) -> str:
    """Return one row for each ablation, which replaces some fields of some configs."""
    rows = []
    scores: dict[str, str] = {}
    for title, changes in ablations.items():
        with ExitStack() as stack:
            for config, fields in changes.items():
                stack.enter_context(mock.patch.dict(vars(config), fields))
            for case, domain_words in cases:
                scores |= score_case(case, domain_words, hold_out)
        rows.append([title, *scores.values()])
    return format_markdown_table(["", *scores], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("word2vec", type=Path)
    parser.add_argument("biomed", type=Path, help="biomed-30k.bin's directory, with its ratings")
    options = parser.parse_args()
    men = {"MEN dev": wg.load_benchmark("men-dev")}
    sets = {title: wg.load_benchmark(options.biomed / name) for title, name in BIOMED_SETS.items()}
    biomed = Case(options.biomed / "biomed-30k.bin", men | sets)
    words = (options.biomed / "domain-words.txt").read_text("utf-8").split()
    word2vec = Case(options.word2vec, men | {"SimVerb dev": wg.load_benchmark("simverb-dev")})
    cases = [(biomed, [word for word in words if word in biomed.vectors]), (word2vec, [])]
    replace_table("methods.md", "known", build_table(KNOWN_KEY_ABLATIONS, cases, hold_out=False))
    replace_table("methods.md", "unknown", build_table(UNKNOWN_KEY_ABLATIONS, cases, hold_out=True))


if __name__ == "__main__":
    main()

"""Link prediction as whole commands, and what the objective and the type constraints change.

Usage: python benchmarks/graph_quality.py defaults|variants DIRECTORY...
A directory holds train.txt, valid.txt, test.txt and optionally types.tsv.
`defaults` scores the test splits. `variants` scores the validation splits, on one thread.
"""

import argparse
import json
import tempfile
from pathlib import Path

from timing import run_wordgraft


def print_scores(title, directory, *options):
    with tempfile.TemporaryDirectory() as temporary_directory:
        output = Path(temporary_directory, "entities.safetensors")
        run = run_wordgraft("graph", directory / "train.txt", "-o", output, "--json", *options)
    summary = json.loads(run.stdout)
    scores = (summary[name] for name in ("mrr", "hits_at_1", "hits_at_3", "hits_at_10"))
    print(
        f"{directory.name:9}{title:40}",
        *(f"{x:.3f}" for x in scores),
        f"{run.seconds:4.0f} s",
        flush=True,
    )


def score_defaults(directory):
    print_scores(
        "defaults", directory, "--valid", directory / "valid.txt", "--test", directory / "test.txt"
    )


def score_variants(directory):
    common = "--test", directory / "valid.txt", "--epochs", "50", "--threads", "1"
    for loss in ("softmax", "margin"):
        for fraction in ("0", "0.5", "1"):
            options = *common, "--loss", loss, "--constrained", fraction
            print_scores(f"{loss}, constrained {fraction}", directory, *options)
        if (types := directory / "types.tsv").exists():
            print_scores(
                f"{loss}, types table", directory, *common, "--loss", loss, "--types", types
            )


if __name__ == "__main__":
    experiments = {"defaults": score_defaults, "variants": score_variants}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=experiments)
    parser.add_argument("directories", nargs="+", type=Path)
    arguments = parser.parse_args()
    for directory in arguments.directories:
        experiments[arguments.experiment](directory)

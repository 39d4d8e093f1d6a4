"""Scoring vectors on rated pairs, labelled texts and search."""

from wordgraft.evaluation.benchmark import (
    Benchmark,
    load_benchmark,
    load_benchmarks,
    parse_hold_out,
    parse_words,
    read_ordered_words,
    read_words,
)
from wordgraft.evaluation.scores import Score, Scores
from wordgraft.evaluation.scoring import evaluate

__all__ = [
    "Benchmark",
    "Score",
    "Scores",
    "evaluate",
    "load_benchmark",
    "load_benchmarks",
    "parse_hold_out",
    "parse_words",
    "read_ordered_words",
    "read_words",
]

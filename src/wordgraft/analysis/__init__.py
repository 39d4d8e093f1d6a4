"""Analyses of any vectors before and after a change."""

from wordgraft.analysis.comparison import (
    RankShifts,
    evaluate_by_pos,
    gain_by_abstractness,
    neighbours_side_by_side,
    pair_gains,
    rank_shifts,
)
from wordgraft.analysis.figures import plot_segmentation, plot_sources
from wordgraft.analysis.lexical import abstractness, antonym_pairs, category_words, synonym_pairs
from wordgraft.analysis.segmentation import Segmentation, movers, segment

__all__ = [
    "RankShifts",
    "Segmentation",
    "abstractness",
    "antonym_pairs",
    "category_words",
    "evaluate_by_pos",
    "gain_by_abstractness",
    "movers",
    "neighbours_side_by_side",
    "pair_gains",
    "plot_segmentation",
    "plot_sources",
    "rank_shifts",
    "segment",
    "synonym_pairs",
]

"""How often eval's 95% interval holds the true change, in simulated studies.

Usage: python benchmarks/interval_coverage.py [STUDIES]

Each study draws new words. People and two models see a word's true position through errors of
their own, which all the pairs of that word share; ratings also have an error for each pair.
"""

import sys

import numpy as np

from wordgraft.evaluation.scores import (
    compute_influences,
    compute_mean_margin,
    compute_spearman,
    compute_word_margin,
)

DIMENSION = 6


def design_all_pairs(words):
    return lambda random: np.column_stack(np.triu_indices(words, 1))


def design_random_pairs(count, words):
    candidates = np.column_stack(np.triu_indices(words, 1))
    return lambda random: candidates[random.choice(len(candidates), count, replace=False)]


def design_disjoint_pairs(count):
    return lambda random: np.arange(2 * count).reshape(-1, 2)


def design_cue_target_pairs(cues, targets):
    return lambda random: np.argwhere(np.ones((cues, targets))) + np.array([0, cues])


DESIGNS = {
    "30 pairs, no word twice": design_disjoint_pairs(30),
    "100 pairs, no word twice": design_disjoint_pairs(100),
    "350 pairs of 430 words": design_random_pairs(350, 430),
    "3,000 pairs of 750 words": design_random_pairs(3000, 750),
    "10 cues by 50 targets": design_cue_target_pairs(10, 50),
    "all pairs of 12 words": design_all_pairs(12),
    "all pairs of 30 words": design_all_pairs(30),
    "all pairs of 100 words": design_all_pairs(100),
}


def simulate_study(pairs, random):
    """Return the ratings, and the cosines of a worse and a better model."""
    words = pairs.max() + 1
    truth = random.normal(size=(words, DIMENSION))

    def simulate_cosines(error):
        # Some words are known much worse than others, and a common offset makes some words hubs.
        noise = random.lognormal(0, 0.5, (words, 1)) * random.normal(size=truth.shape)
        rows = truth + 0.7 + error * noise
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        return np.vecdot(rows[pairs[:, 0]], rows[pairs[:, 1]])

    return (
        simulate_cosines(0.3) + random.normal(0, 0.15, len(pairs)),
        simulate_cosines(0.9),
        simulate_cosines(0.5),
    )


def compute_change(ratings, before, after):
    return compute_spearman(ratings, after) - compute_spearman(ratings, before)


def estimate_true_change(random, pairs=2_000_000):
    return compute_change(*simulate_study(design_disjoint_pairs(pairs)(random), random))


def measure_coverage(design, truth, studies, random):
    """Return the fraction of intervals that contain `truth`, resampling words and then pairs."""
    is_covered = []
    for seed in range(studies):
        pairs = design(random)
        ratings, before, after = simulate_study(pairs, random)
        effects = compute_influences(ratings, after) - compute_influences(ratings, before)
        margins = [
            compute_word_margin(effects, pairs, seed),
            compute_mean_margin(effects * len(pairs), seed),
        ]
        is_covered.append(abs(compute_change(ratings, before, after) - truth) <= np.array(margins))
    return np.mean(is_covered, axis=0)


def main(studies):
    from pages import replace_table

    from wordgraft._io.display import format_markdown_table

    random = np.random.default_rng(0)
    truth = estimate_true_change(random)
    rows = [
        [
            name,
            *(f"{fraction:.1%}" for fraction in measure_coverage(design, truth, studies, random)),
        ]
        for name, design in DESIGNS.items()
    ]
    header = [f"{studies:,} studies of", "resampling words", "resampling pairs"]
    replace_table("evaluation.md", "coverage", format_markdown_table(header, rows))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)

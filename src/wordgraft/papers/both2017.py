"""The tables of Both, Thoma and Rettinger (2017)."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from statistics import fmean
from typing import Any, cast, get_args

import polars as pl

from wordgraft._math.linear_maps import Affine
from wordgraft.analysis import pair_gains
from wordgraft.errors import FitError, format_option
from wordgraft.evaluation import Scores, evaluate
from wordgraft.evaluation.pairs import SPLITS
from wordgraft.graft.builder import build_graft
from wordgraft.graft.graft import Graft
from wordgraft.graft.steps import Unit
from wordgraft.papers.document import (
    NOT_RUN,
    PUBLISHED,
    Comparison,
    Row,
    Section,
    Value,
    compare_values,
    find_correlation,
    get_correlation,
)
from wordgraft.papers.experiment import Experiment, GraftedVectors, tabulate_controls
from wordgraft.papers.search import search_weights
from wordgraft.recipes.published import (
    MASK_WEIGHTS,
    PUBLISHED_METHODS,
    REBUILD_WEIGHTS,
    TargetSource,
)
from wordgraft.recipes.published.both2017 import Rebuild
from wordgraft.recipes.published.fusion import (
    FUSED_DIMENSION,
    Fusion,
    concatenate_weighted,
    fit_projection,
    fuse,
    shared_space,
)
from wordgraft.vectors import Vectors

PAPER = PUBLISHED["both2017"]
MODALITIES = ("text", "graph", "images")
MAIN_SETS = PAPER["sets"][:4]  # The sets that had enough pairs in the paper's shared space.
REBUILD_RECIPES = ("rebuild-linear", "rebuild-neural")
RECIPE_NAMES = ("mask-pearson", "mask-regression", *REBUILD_RECIPES)
EXTREME_COUNT = 10
TOO_FEW_PAIRS = "Not run: the shared space holds too few rated pairs."

SharedSpace = Mapping[str, Vectors]
"""The vectors of each available modality, with the same keys."""


def build_shared_space(experiment: Experiment) -> SharedSpace:
    """Restrict the text, the first graph and the first images to their shared words."""
    sources = [*experiment.filter_sources("graph")[:1], experiment.filter_sources("images")[0]]
    parts = shared_space([experiment.text, *(source.vectors for source in sources)])
    if not len(parts[0]):
        raise FitError(
            f"{' and '.join(part.name for part in parts[1:])} have no word in common. Use a graph "
            f"that has the words of the images, or {format_option('graph', 'none')}."
        )
    return dict(zip(["text", *(source.kind for source in sources)], parts, strict=True))


def fuse_space(space: SharedSpace, method: Fusion, weights: Sequence[float] = ()) -> Vectors:
    """Fuse the modalities with `weights`, or by default with the published weights."""
    return fuse(
        list(zip(space.values(), weights or _get_published_weights(space, method), strict=True)),
        method,
    )


def fit_with_controls(
    experiment: Experiment, sources: Sequence[TargetSource], names: Collection[str]
) -> dict[str, Graft]:
    """Fit the named recipes as `enrich` does, then on shuffled `sources`, and add whitening."""
    shuffled = [item._replace(vectors=experiment.shuffle_vectors(item.vectors)) for item in sources]
    grafts = {
        name + suffix: PUBLISHED_METHODS[name].fit_targets(experiment.context, targets)
        for suffix, targets in (("", sources), (", shuffled", shuffled))
        for name in names
    }
    return grafts | {"whiten": experiment.whitening}


def tabulate_fusion(experiment: Experiment, space: SharedSpace) -> Iterator[Section]:
    """Yield Tables 1 and 2: the tuned fusion weights, and the scores in the shared space."""
    benchmarks = [experiment.benchmarks[name] for name in MAIN_SETS]
    note = (
        "**Tuned on human ratings**: the weights, in steps of 0.05, with the best mean score on "
        "the pairs of Table 2. No other table uses them."
    )
    spaces = [(name, "", space.get(name)) for name in MODALITIES]
    spaces += [(method, "published", fuse_space(space, method)) for method in get_args(Fusion)]
    rows: list[Row] = []
    try:
        for method in get_args(Fusion):
            weights = search_weights(list(space.values()), benchmarks, method).weights
            spaces.append((method, "tuned on these", fuse_space(space, method, weights)))
            by_modality: dict[str, Value] = dict.fromkeys(MODALITIES, NOT_RUN)
            by_modality |= zip(space, weights, strict=True)
            cells = compare_values(MODALITIES, by_modality.values(), PAPER["table1"][method])
            rows.append({"fusion": method, **cells})
    except FitError:
        note = TOO_FEW_PAIRS
    yield Section("table1", "Table 1: weights for fusion", note, rows)

    counts = {score.benchmark: score.covered for score in evaluate(space["text"], benchmarks)}
    rows = [{"vectors": "pairs", "weights": "", **counts}]
    for name, label, vectors in spaces:
        values: Sequence[Value] = [NOT_RUN] * len(benchmarks)
        if vectors is not None:
            values = [get_correlation(score) for score in evaluate(vectors, benchmarks)]
        cells = compare_values(MAIN_SETS, values, PAPER["table2"][name])
        rows.append({"vectors": name, "weights": label, **cells})
    note = (
        f"Spearman's correlation on pairs among the {len(space['text']):,} words that the text, "
        "the first graph and the first images share. The paper had 1,523."
    )
    yield Section("table2", "Table 2: inside the shared space", note, rows)


def tabulate_rebuild_weights(experiment: Experiment, space: SharedSpace) -> Section:
    """Search the weights of the rebuilding target, as in the paper's footnote 9."""
    name_and_title = "rebuilding-weights", "Footnote 9: weights for rebuilding"
    text = space["text"]
    benchmarks = [experiment.benchmarks[name] for name in MAIN_SETS]
    targets = [name for name in space if name != "text"]
    weightings = {"published": {name: REBUILD_WEIGHTS[name] for name in targets}}
    for label, names in ("tuned", targets), ("tuned, text allowed", list(space)):
        try:
            tuned = search_weights([space[name] for name in names], benchmarks, rebuild_from=text)
        except FitError:
            return Section(*name_and_title, TOO_FEW_PAIRS)
        weightings[label] = dict(zip(names, tuned.weights, strict=True))
    grafts = {
        label: Rebuild().fit(text, fuse([(space[name], weights[name]) for name in weights]))
        for label, weights in weightings.items()
    }
    scores = experiment.score_grafts(grafts, MAIN_SETS, text.keys)
    published = [REBUILD_WEIGHTS.get(name, 0.0) for name in MODALITIES]
    rows = []
    for label, weights in weightings.items():
        values = [weights.get(name, 0.0) if name in space else NOT_RUN for name in MODALITIES]
        means = {split: _average_correlations(scores, label, split) for split in ("in", "out")}
        rows.append({"weights": label, **compare_values(MODALITIES, values, published), **means})
    note = (
        "**Tuned on human ratings**: the target's weights, in steps of 0.05, with which "
        'rebuild-linear has the best mean score on the "in" pairs of Table 2\'s sets. The search '
        'never saw their "out" pairs. No other table and no recipe uses the tuned weights.'
    )
    return Section(*name_and_title, note, rows)


def tabulate_transfer(experiment: Experiment, grafts: Mapping[str, Graft]) -> Iterator[Section]:
    """Yield Table 3, the scores of the four transfer methods, and their controls."""
    scores = experiment.score_grafts(grafts, PAPER["sets"], grafts["rebuild-linear"].taught)
    rows = []
    for (index, name), split in product(enumerate(PAPER["sets"]), SPLITS):
        row: Row = {"set": name, "split": split, "pairs": scores.get(name, split=split).covered}
        for method in "text", *RECIPE_NAMES, "whiten":
            published_scores = PAPER["table3"].get(method, {}).get(split, [])
            published = published_scores[index] if index < len(published_scores) else None
            row[method] = Comparison(find_correlation(scores, name, method, split), published)
        rows.append(row)
    note = (
        'Spearman\'s correlation. "in" has both words taught and "out" is the rest; "none", the '
        'part of "out" with neither word taught, and "whiten", which uses no source, are ours.'
    )
    yield Section("table3", "Table 3: knowledge transfer", note, rows)
    yield tabulate_controls(scores, RECIPE_NAMES, MAIN_SETS)


def tabulate_side_findings(
    experiment: Experiment, space: SharedSpace, grafts: Mapping[str, Graft]
) -> Section:
    """Score the variants that the paper mentions without numbers."""
    context, images = experiment.context, experiment.filter_sources("images")
    has_graph = len(images) < len(experiment.sources)
    variants: dict[str, Graft | None] = {}
    for name in REBUILD_RECIPES:
        recipe = PUBLISHED_METHODS[name]
        with_text = replace(recipe, weights=MASK_WEIGHTS)
        variants[name] = grafts[name]
        variants[f"{name}, no graph"] = recipe.fit_targets(context, images) if has_graph else None
        variants[f"{name}, with text"] = with_text.fit_targets(context, experiment.sources)
    variants |= {f"{method} reused": _reuse_projection(space, method) for method in ("pca", "svd")}
    fitted = {name: graft for name, graft in variants.items() if graft}
    scores = experiment.score_grafts(fitted, MAIN_SETS, grafts["rebuild-linear"].taught)
    rows: list[Row] = []
    for split, label in product(("in", "out"), ("text", *variants)):
        cells = {name: find_correlation(scores, name, label, split) for name in MAIN_SETS}
        rows.append({"vectors": label, "split": split, **cells})
    note = (
        "The paper gives no numbers for these. It says that the graph in the target helps "
        "rebuilding, that the text in the target (here with the masks' weights) hurts it, and that "
        "the shared space's PCA or SVD transfers poorly when it is given the text alone."
    )
    return Section("side-findings", "Side findings", note, rows)


def tabulate_pairs(
    experiment: Experiment, space: SharedSpace, grafts: Mapping[str, Graft]
) -> Iterator[Section]:
    """Yield Tables 4 to 7: the most helped and most hurt pairs, and their abstractness."""
    text, taught = experiment.rated_text, grafts["rebuild-linear"].taught
    # By split, then by vectors and rating set: the pairs from best to worst.
    ranked: dict[str, dict[tuple[str, str], pl.DataFrame]] = {"in": {}, "out": {}}
    for split, method, name in product(ranked, REBUILD_RECIPES, PAPER["sets"]):
        after, benchmark = GraftedVectors(text, grafts[method]), experiment.benchmarks[name]
        gains = pair_gains(text, after, benchmark, taught=taught, split=split, language="en")
        ranked[split][method, name] = gains
    for modality, name in product(space, MAIN_SETS):
        gains = pair_gains(
            space["text"], space[modality], experiment.benchmarks[name], language="en"
        )
        ranked["in"][modality, name] = gains.sort("error_after", maintain_order=True)

    note = (
        'The "out" pairs whose rank rebuild-neural moved furthest {} the human rank. The gain is '
        'in ranks. The paper\'s examples follow, with their gain here if they are "out" here too.'
    )
    best_first = {name: ranked["out"]["rebuild-neural", name] for name in PAPER["sets"]}
    rows = _list_examples(best_first, PAPER["table4"])
    yield Section("table4", "Table 4: pairs most helped", note.format("towards"), rows)
    worst_first = {name: gains.reverse() for name, gains in best_first.items()}
    rows = _list_examples(worst_first, PAPER["table5"])
    yield Section("table5", "Table 5: pairs most hurt", note.format("from"), rows)
    note = (
        f"Mean abstractness of the top and bottom {EXTREME_COUNT} pairs: for a modality by its "
        "distance from the human rank, for a method by its gain over the text."
    )
    rows = _average_abstractness(ranked["in"], PAPER["table6"], MAIN_SETS)
    yield Section("table6", 'Table 6: abstractness of "in" pairs', note, rows)
    rows = _average_abstractness(ranked["out"], PAPER["table7"], PAPER["sets"])
    yield Section("table7", 'Table 7: abstractness of "out" pairs', "As in Table 6.", rows)


def _get_published_weights(space: SharedSpace, method: Fusion) -> list[float]:
    return [PAPER["table1"][method][MODALITIES.index(name)] for name in space]


def _average_correlations(scores: Scores, vectors: str, split: str) -> float | None:
    values = [get_correlation(scores.get(name, vectors, split)) for name in MAIN_SETS]
    available = [value for value in values if value is not None]
    return fmean(available) if available else None


def _reuse_projection(space: SharedSpace, method: Fusion) -> Graft:
    """Apply the fitted projection to the text alone, with the other modalities at their center."""
    text, weights = space["text"], _get_published_weights(space, method)
    rows = concatenate_weighted([part.matrix for part in space.values()], weights)
    center, axes = (array[: text.width] for array in fit_projection(rows, method, FUSED_DIMENSION))
    step = Affine(axes * (weights[0] / sum(weights)), -center @ axes)
    return build_graft([Unit(), step], text, text.keys)


def _list_examples(gains: Mapping[str, pl.DataFrame], published: Mapping[str, Any]) -> list[Row]:
    rows = []
    for name, examples in published.items():
        pairs = gains[name].select("first", "second", "gain", "abstractness").rows()
        gain_by_pair = {frozenset(pair): round(gain) for *pair, gain, _ in pairs}
        for (*pair, gain, value), (*paper_pair, paper_value) in zip(pairs, examples, strict=False):
            row: Row = {
                "set": name,
                "pair": Comparison(", ".join(pair), ", ".join(paper_pair)),
                "abstractness": Comparison(value, paper_value),
                "gain": round(gain),
                "gain of the paper's pair": gain_by_pair.get(frozenset(paper_pair)),
            }
            rows.append(row)
    return rows


def _average_abstractness(
    ranked: Mapping[tuple[str, str], pl.DataFrame], published: Mapping[str, Any], names: list[str]
) -> list[Row]:
    rows = []
    for (index, name), end in product(enumerate(names), ("top", "bottom")):
        row: Row = {"set": name, "pairs": end}
        for vectors in published:
            mean: Value = NOT_RUN
            if (vectors, name) in ranked:
                values = ranked[vectors, name]["abstractness"].drop_nulls()
                extremes = (
                    values.head(EXTREME_COUNT) if end == "top" else values.tail(EXTREME_COUNT)
                )
                mean = cast(float, extremes.mean()) if len(values) >= 2 * EXTREME_COUNT else None
            row[vectors] = Comparison(mean, published[vectors][end][index])
        rows.append(row)
    return rows

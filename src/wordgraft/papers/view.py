"""The tables and the figure of the ViEW paper (Hasegawa, Kobayashi and Hayashi, 2017)."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple, get_args

import numpy as np
import polars as pl
from scipy.spatial.distance import pdist, squareform

from wordgraft import analysis
from wordgraft._math.linalg import normalize_rows
from wordgraft.analysis.figures import COLORS, build_tsne_panels
from wordgraft.evaluation import evaluate
from wordgraft.graft.graft import Graft
from wordgraft.lexicon import WordNet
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
from wordgraft.papers.experiment import Experiment, GraftedVectors, apply_grafts, tabulate_controls
from wordgraft.recipes.published.training import fit_aligned
from wordgraft.recipes.published.view import Reduction, View, reduce_visual_features
from wordgraft.vectors import Vectors

PAPER = PUBLISHED["view"]
IMAGE_ROLES = {"first images": "ImageNet", "second images": "ESP-Game"}
MAIN = "ViEW pca"
FROM_H2 = "ViEW pca, h2"
SHUFFLED = "ViEW pca, shuffled"
VISUAL_NAMES = [f"visual {reduction}" for reduction in get_args(Reduction)]
VIEW_NAMES = [f"ViEW {reduction}" for reduction in get_args(Reduction)]
CONTROL_NAMES = [FROM_H2, SHUFFLED, "whiten"]
# Commonly photographed categories. The figure uses those with the most words in the sources.
CATEGORY_SYNSETS = {
    "mammal": "n01861778",
    "bird": "n01503061",
    "vehicle": "n04524313",
    "food": "n07555863",
    "clothing": "n03051540",
    "structure": "n04341686",
    "plant": "n00017222",
    "furniture": "n03405725",
    "musical instrument": "n03800933",
    "landform": "n09287968",
}
MIN_MEMBERS = 3
MAX_MEMBERS = 12  # With more, the labels do not fit.


class Models(NamedTuple):
    """The ViEW variants for one source of images, and that source after each reduction."""

    grafts: dict[str, Graft]
    visual: dict[str, Vectors]


def build_sections(experiment: Experiment) -> Iterator[Section]:
    """Yield every table and figure, in the paper's order."""
    sources = dict(zip(IMAGE_ROLES, (item.vectors for item in experiment.sources), strict=False))
    models = [_fit_models(experiment, images) for images in sources.values()]
    yield from _tabulate_taught_pairs(experiment, models)
    yield from _tabulate_whole_sets(experiment, models[0].grafts)
    yield _tabulate_parts_of_speech(experiment, models)
    yield _tabulate_neighbors(experiment, models)
    yield _tabulate_rank_shifts(experiment.text, models[0].grafts)
    yield from _map_sources(sources, experiment.context.seed)


def select_category_members(keys: Collection[str]) -> dict[str, list[str]]:
    """Return each category's most frequent `keys`, by main sense and with one key per synset."""
    wordnet = WordNet.bundled()
    senses = wordnet.senses.filter(pl.col("lemma").is_in(list(keys)))
    # Without corpus counts, the main sense is known only for a word with a single sense.
    senses = senses.filter((pl.col("count") > 0) | (pl.len().over("lemma") == 1))
    senses = senses.sort("count", "rank", "lemma", "synset", descending=[True, False, False, False])
    senses = senses.filter(pl.col("lemma").is_first_distinct())
    senses = senses.filter(pl.col("synset").is_first_distinct())
    members = {}
    for category, synset in CATEGORY_SYNSETS.items():
        root = wordnet.index[synset]
        is_member = pl.col("synset").is_in([root, *wordnet.descendants(root)])
        words = senses.filter(is_member)["lemma"].head(MAX_MEMBERS).to_list()
        senses = senses.filter(~is_member)
        if len(words) >= MIN_MEMBERS:
            members[category] = words
    return dict(sorted(members.items(), key=lambda item: -len(item[1]))[: len(COLORS)])


def measure_dispersion(vectors: Vectors, members: Mapping[str, Sequence[str]]) -> Row:
    """Return the ratio of within- to between-category distances, and the 1-NN accuracy."""
    words = [word for category in members.values() for word in category]
    labels = np.repeat(np.arange(len(members)), list(map(len, members.values())))
    distances = squareform(pdist(normalize_rows(vectors[words]), "sqeuclidean"))
    np.fill_diagonal(distances, np.nan)
    is_within = labels[:, None] == labels
    within, between = float(np.nanmean(distances[is_within])), float(distances[~is_within].mean())
    accuracy = float(np.mean(labels[np.nanargmin(distances, axis=1)] == labels))
    return {
        "words": len(words),
        "dispersion": within / between if between else None,
        "share whose nearest word is of their category": accuracy,
    }


def _fit_models(experiment: Experiment, images: Vectors) -> Models:
    """Fit each variant. Those that need raw features are omitted if `images` is already reduced."""
    text = experiment.text
    main = View(seed=experiment.context.seed, device=experiment.context.device)
    # Reduce once and fit on the result as "raw", because the autoencoder is slow to train.
    raw = replace(main, reduction="raw")
    grafts, visual = {}, {}
    for name in get_args(Reduction) if images.width > main.visual_dim else ("pca",):
        rows = reduce_visual_features(replace(main, reduction=name), images.matrix)
        visual[f"visual {name}"] = reduced = Vectors(images.keys, rows, images.name)
        grafts[f"ViEW {name}"] = fit_aligned(raw, text, reduced)
    grafts[FROM_H2] = fit_aligned(replace(raw, layer="h2"), text, visual["visual pca"])
    grafts[SHUFFLED] = fit_aligned(main, text, experiment.shuffle_vectors(images))
    return Models(grafts | {"whiten": experiment.whitening}, visual)


def _tabulate_taught_pairs(experiment: Experiment, models: list[Models]) -> Iterator[Section]:
    columns: list[dict[str, Value]] = [{} for _ in IMAGE_ROLES]
    for column, (grafts, visual) in zip(columns, models, strict=False):
        # One call restricts all spaces to the pairs that the visual vectors cover.
        spaces = apply_grafts(experiment.rated_text, grafts) | visual
        scores = evaluate(spaces, experiment.benchmarks["men"])
        column.update(
            {row.vectors: get_correlation(row) for row in scores}, pairs=scores[0].covered
        )
    rows: dict[str, Row] = {}
    for name in "pairs", "text", *VISUAL_NAMES, *VIEW_NAMES, *CONTROL_NAMES:
        values = [column.get(name, NOT_RUN) for column in columns]
        rows[name] = {"vectors": name} | compare_values(
            IMAGE_ROLES, values, PAPER["table1"].get(name)
        )
    note = (
        "Spearman's correlation on the MEN pairs with both words taught. The first images stand "
        "for the paper's ImageNet and the second for its ESP-Game. Rows for raw features and the "
        "autoencoder need a source wider than 300. The last three rows are ours."
    )
    yield Section("table1", "Table 1: not zero-shot", note, list(rows.values()))
    systems = [rows[MAIN]]
    for name, by_dataset in PAPER["table2"].items():
        published = [by_dataset.get(dataset) for dataset in IMAGE_ROLES.values()]
        systems.append({"vectors": name} | compare_values(IMAGE_ROLES, [NOT_RUN] * 2, published))
    note = "As in Table 1. The other systems are quoted from the paper."
    yield Section("table2", "Table 2: beside other systems", note, systems)


def _tabulate_whole_sets(experiment: Experiment, grafts: Mapping[str, Graft]) -> Iterator[Section]:
    sets = PAPER["sets"]
    scores = experiment.score_grafts(grafts, sets, grafts[MAIN].taught)
    rows: list[Row] = [{"vectors": "pairs"} | {name: scores.get(name).covered for name in sets}]
    for vectors in "text", *VIEW_NAMES, *CONTROL_NAMES, "MMSG-A", "MMSG-B":
        values = [find_correlation(scores, name, vectors) for name in sets]
        rows.append(
            {"vectors": vectors} | compare_values(sets, values, PAPER["table3"].get(vectors))
        )
    note = "Spearman's correlation on whole sets, with the first images. MMSG is only quoted."
    yield Section("table3", "Table 3: zero-shot", note, rows)
    yield tabulate_controls(scores, [MAIN], sets)


def _tabulate_parts_of_speech(experiment: Experiment, models: list[Models]) -> Section:
    grafts, visual = models[-1]
    benchmark = experiment.benchmarks["men-pos"]
    values: dict[tuple[str, str, str], Value] = {}
    for name, vectors in (apply_grafts(experiment.rated_text, grafts) | visual).items():
        for score in analysis.evaluate_by_pos(vectors, benchmark, taught=grafts[MAIN].taught):
            # Visual vectors have no rows for untaught words, so they cannot score a whole set.
            is_partial = score.split == "all" and name in visual
            values[name, score.benchmark, score.split] = (
                None if is_partial else get_correlation(score)
            )
            values.setdefault(("pairs", score.benchmark, score.split), score.covered)
    rows = []
    for name in "pairs", "text", "visual raw", "visual pca", *VIEW_NAMES, SHUFFLED, "whiten":
        row: Row = {"vectors": name}
        for (index, pos), split in product(enumerate(("noun", "adjective", "verb")), ("all", "in")):
            published = PAPER["table4"].get(name, {}).get(split)
            value = values.get((name, pos, split), NOT_RUN)
            row[f"{pos}, {split}"] = Comparison(value, published and published[index])
        rows.append(row)
    note = (
        f'MEN with the {list(IMAGE_ROLES)[len(models) - 1]}; the paper used ESP-Game. "all" is its '
        'zero-shot setting, and "in" has both words taught.'
    )
    return Section("table4", "Table 4: parts of speech", note, rows)


def _tabulate_neighbors(experiment: Experiment, models: list[Models]) -> Section:
    grafts = {role: model.grafts[MAIN] for role, model in zip(IMAGE_ROLES, models, strict=False)}
    spaces = apply_grafts(experiment.context.vectors, grafts)
    columns = ["text", *IMAGE_ROLES]
    rows: list[Row] = []
    for word, neighbors in analysis.neighbours_side_by_side(spaces, list(PAPER["table5"])).items():
        values = [", ".join(neighbors.get(name, [NOT_RUN])) for name in columns]
        rows.append({"word": word} | compare_values(columns, values, PAPER["table5"][word]))
    return Section("table5", "Table 5: neighbours", "The five nearest words.", rows)


def _tabulate_rank_shifts(text: Vectors, grafts: Mapping[str, Graft]) -> Section:
    def format_counts(counts: Sequence[int]) -> list[str]:
        return [f"{count:,}, {count / max(sum(counts), 1):.0%}" for count in counts]

    pairs = {"antonyms": analysis.antonym_pairs(), "synonyms": analysis.synonym_pairs()}
    rows: list[Row] = []
    for kind, name in product(pairs, (MAIN, SHUFFLED, "whiten")):
        after = GraftedVectors(text, grafts[name])
        shifts = analysis.rank_shifts(text, after, pairs[kind], language="en")
        published = format_counts(PAPER["table6"][kind]) if name == MAIN else None
        cells = compare_values(shifts._fields, format_counts(shifts), published)
        rows.append({"pairs": kind, "vectors": name, **cells})
    note = (
        "Where one word of a WordNet pair ranks among the other's neighbours, compared with the "
        "text: antonymous adjectives and synonymous nouns, with the first images."
    )
    return Section("table6", "Table 6: antonyms and synonyms", note, rows)


def _map_sources(sources: Mapping[str, Vectors], seed: int) -> Iterator[Section]:
    title = "Figure 2: t-SNE of the visual features"
    shared_keys = set.intersection(*(set(images.keys) for images in sources.values()))
    members = select_category_members(shared_keys)
    if len(members) < 2:
        yield Section("figure2", title, "Not run: the sources share too few everyday nouns.")
        return
    note = (
        "Each point is one word's visual vector, the centroid that the paper labels. The words are "
        "common nouns that every source knows, coloured by their category in WordNet."
    )
    if len(sources) == 1:
        note += " A second source: not run."
    yield Section("figure2", title, note, panels=build_tsne_panels(sources, members, seed))
    note = (
        "The paper sees related words close together in both sources, and more dispersed with "
        "ESP-Game. Dispersion is the mean squared distance within the figure's categories over "
        "that between them, before t-SNE: 1 means no grouping."
    )
    rows = [{"source": name, **measure_dispersion(sources[name], members)} for name in sources]
    yield Section("dispersion", "Dispersion of the categories", note, rows)

"""Both et al.'s Figure 3: a map of two categories, their separation, and the words that shift."""

from collections.abc import Collection, Iterator

import numpy as np
import polars as pl

from wordgraft.analysis import Segmentation, movers, segment
from wordgraft.analysis.figures import MAX_LABELED_MOVERS, build_category_panels
from wordgraft.analysis.segmentation import MIN_CATEGORY_WORDS, TooFewWordsError, segment_lookup
from wordgraft.evaluation.scores import format_score
from wordgraft.papers.both2017 import REBUILD_RECIPES, SharedSpace, fit_with_controls, fuse_space
from wordgraft.papers.document import Row, Section
from wordgraft.papers.experiment import Experiment, apply_grafts
from wordgraft.sources.context import FitContext
from wordgraft.sources.self_check import MIN_WORD_COUNT
from wordgraft.vectors import Vectors, VectorSource
from wordgraft.vectors.lookup import Lookup, look_up_words

TITLE = "Figure 3: two categories"
# In the paper, these leave the birds because they also name a country and two aircraft.
HOMONYMS = ("turkey", "harrier", "albatross")


def map_categories(
    experiment: Experiment, space: SharedSpace, categories: tuple[str, str]
) -> Iterator[Section]:
    """Yield the figure, the table of separations and the table of homonyms."""
    try:
        baseline = segment(experiment.text, *categories, language="en")
    except TooFewWordsError:
        yield Section("figure3", TITLE, "Not run: the text has too few words of a category.")
        return
    held_out = select_held_out_keys(experiment.context, baseline, space["text"].keys)
    sources = [
        item._replace(vectors=_drop_keys(item.vectors, held_out)) for item in experiment.sources
    ]
    if any(len(source.vectors) < MIN_WORD_COUNT for source in sources):
        held_out, sources = set(), experiment.sources
    grafts = fit_with_controls(experiment, sources, REBUILD_RECIPES)
    taught = grafts["rebuild-linear"].taught
    members = experiment.text.take(baseline.words["key"].to_list())
    fused = fuse_space({name: _drop_keys(part, held_out) for name, part in space.items()}, "pca")
    spaces = {"text": members, "fused": fused} | apply_grafts(members, grafts)

    is_taught = pl.col("key").is_in(list(taught))
    groups = {"taught": is_taught, "not taught": ~is_taught}
    counts = {group: len(baseline.words.filter(mask)) for group, mask in groups.items()}
    rows: list[Row] = [{"vectors": "words", **counts}]
    results = {}
    results_by_title = {}
    for name, vectors in spaces.items():
        parts = {group: _segment_subset(vectors, baseline, mask) for group, mask in groups.items()}
        separations = {group: part.separation for group, part in parts.items() if part}
        rows.append({"vectors": name, **dict.fromkeys(groups), **separations})
        is_plotted = name in ("text", "fused", *REBUILD_RECIPES)
        if is_plotted and (result := _segment_subset(vectors, baseline, pl.lit(True))):
            caption = ", ".join(
                f"{format_score(value)} {group}" for group, value in separations.items()
            )
            results[name] = result
            results_by_title[f"{name}\nd′: {caption}" if caption else name] = result
    in_paper = pl.col("word").is_in(HOMONYMS)
    is_largest = pl.col("shift").abs().rank("ordinal", descending=True) <= MAX_LABELED_MOVERS
    homonyms = movers(baseline, results["rebuild-neural"]).filter(pl.col("homonym") | in_paper)
    homonyms = homonyms.filter(in_paper | is_largest).drop("homonym")

    note = (
        "The words of the next table. The fused space (PCA, published weights) has only the taught "
        f"ones. To leave about half untaught, {len(space['text']) - len(fused):,} words were "
        "hidden from the sources for this figure: random members and their synonyms."
    )
    panels = build_category_panels(results_by_title, taught, homonyms["word"].to_list())
    yield Section("figure3", TITLE, note, panels=panels)
    note = (
        "The gap between the two categories in standard deviations within them (d′). The paper "
        "judges this by eye: wider in the fused space and after rebuilding, for untaught words "
        "too. The shuffled and whitened rows are our controls."
    )
    yield Section("separation", "Separation of the categories", note, rows)
    note = (
        "The words named in the figure: each one's lead for its own category, in standard "
        "deviations from the category's mean, before and after rebuild-neural. In the paper, "
        "turkey, harrier and albatross fall."
    )
    yield Section("homonyms", "Homonyms that move", note, homonyms.to_dicts())


def select_held_out_keys(
    context: FitContext, members: Segmentation, shared_keys: Collection[str]
) -> set[str]:
    """Return keys to remove from the sources, so that about half of each category is taught.

    Members outside `shared_keys` are removed first, because the fused space has no rows for them.
    """
    text, senses = context.rows.vectors, context.whitened.vocabulary.senses
    rng = np.random.default_rng(context.seed)
    held_out = set(members.words["key"]).difference(shared_keys)
    for category in members.categories:
        keys = members.words.filter(category=category)["key"].to_list()
        # The paper's homonyms stay taught, because their shift comes from the sources.
        candidates = [key for key in keys if key.lower() not in HOMONYMS]
        for index in rng.permutation(len(candidates)):
            if len(set(keys) - held_out) <= max(len(keys) // 2, MIN_CATEGORY_WORDS):
                break
            # A synonym has the same images, so it would leak the held-out word's target.
            synonym_rows = (senses[[text.index[candidates[index]]]] @ senses.T).indices
            held_out |= {candidates[index], *(text.keys[row] for row in synonym_rows)}
    return held_out


def _drop_keys(vectors: Vectors, keys: Collection[str]) -> Vectors:
    return vectors.select_rows([row for row, key in enumerate(vectors.keys) if key not in keys])


def _segment_subset(
    vectors: VectorSource, baseline: Segmentation, mask: pl.Expr
) -> Segmentation | None:
    """Segment the words of `baseline` that match `mask` and are in `vectors`. None if too few."""
    words = baseline.words.filter(mask)
    rows = look_up_words(vectors, words["key"]).vectors
    # Match by exact key. Otherwise a held-out "robin" would resolve to a taught "Robin".
    words = words.filter(pl.col("key").is_in(rows.keys))
    lookup = Lookup(dict(words.select("word", "key").iter_rows()), rows)
    members = [words.filter(category=name)["word"].to_list() for name in baseline.categories]
    try:
        return segment_lookup(lookup, baseline.categories, members, baseline.lexicon)
    except TooFewWordsError:
        return None

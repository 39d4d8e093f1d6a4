"""The sentence recipe: rows whose plain mean is a good vector for a text."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wordgraft._math.linalg import compute_norms, compute_principal_axes, normalize_rows
from wordgraft._math.linear_maps import fit_whitening
from wordgraft.errors import InputError, format_option
from wordgraft.graft.builder import append_rotation, build_graft
from wordgraft.graft.data import OffsetTable
from wordgraft.graft.graft import Graft
from wordgraft.graft.steps import Affine, Gate, Scale, Unit
from wordgraft.recipes.default import DEFAULT
from wordgraft.recipes.recipe import KEYED_KINDS, Recipe
from wordgraft.recipes.sentences.adaptation import adapt_to_corpus
from wordgraft.recipes.sentences.teacher import blend_teacher_weights, fit_teacher_table
from wordgraft.recipes.sentences.weights import is_trained_for_texts, set_frequency_weights
from wordgraft.sources.context import WHITENING_STRENGTH, FitContext
from wordgraft.sources.corpus import AlignedCorpus
from wordgraft.sources.source import AlignedSource, SourceConfig
from wordgraft.vectors import Vectors

_RESIDUAL_NORM = 0.05
"""Too small to change a cosine, but a classifier can scale these columns up."""
_RESIDUAL_SAMPLE_SIZE = 2000


def select_sources(requested: Sequence[SourceConfig], language: str | None) -> list[SourceConfig]:
    """In English, use only the teacher and a corpus, unless the teacher is switched off."""
    has_teacher = any(config.source.kind == "teacher" and config.weight for config in requested)
    if language != "en" or not has_teacher:
        return list(requested)
    for config in requested:
        source = config.source
        is_default = source.is_bundled and source.kind in DEFAULT.default_kinds
        if config.has_controls or not (is_default or source.kind == "corpus"):
            unusable = "controls for single sources" if config.has_controls else source.name
            raise InputError(
                "In English, the recipe sentences takes its rows from the bundled teacher, so it "
                f"cannot use {unusable}. To build on the default recipe instead, add "
                f"{format_option('teacher', False)}."
            )
    return [config for config in requested if config.source.kind in ("teacher", "corpus")]


def check_sources(context: FitContext, sources: Sequence[AlignedSource]) -> list[AlignedSource]:
    """Reject the bundled sources that would make a model that is trained for texts worse."""
    if not is_trained_for_texts(context):
        return list(sources)
    return [
        source.reject("it cannot improve a model that is trained for texts")
        if source.config.source.is_bundled and not _is_english_teacher(context, source)
        else source
        for source in sources
    ]


def fit_sentences(context: FitContext, sources: Sequence[AlignedSource]) -> Graft:
    """Fit a general encoder, adapt it to the corpus if there is one, and order its columns."""
    corpora = [source for source in sources if isinstance(source, AlignedCorpus)]
    others = [source for source in sources if source not in corpora]
    graft = _fit_general_encoder(context, others, has_corpus=bool(corpora))
    for corpus in corpora:
        graft = adapt_to_corpus(graft, context, corpus)
    sample = context.background
    outputs = graft.transform(sample.matrix, sample.keys)
    axes = compute_principal_axes(outputs - outputs.mean(axis=0), graft.width)
    graft = append_rotation(graft, axes)
    return _restore_width(graft, sample) if graft.width < sample.width else graft


def _is_english_teacher(context: FitContext, source: AlignedSource) -> bool:
    return context.language == "en" and source.kind == "teacher"


def _fit_general_encoder(
    context: FitContext, sources: Sequence[AlignedSource], has_corpus: bool
) -> Graft:
    is_trained = is_trained_for_texts(context)
    if any(_is_english_teacher(context, source) for source in sources):
        return blend_teacher_weights(context) if is_trained else fit_teacher_table(context)
    inputs = context.rows.vectors
    if sources:
        graft = DEFAULT.fit(context, sources)
    elif is_trained:
        graft = build_graft([Unit()], inputs, taught=[], keep_norms=True)
    else:
        whitening = fit_whitening(normalize_rows(context.background.matrix), WHITENING_STRENGTH)
        graft = build_graft([Unit(), whitening], inputs, taught=[])
    return graft if is_trained else set_frequency_weights(graft, context, has_corpus)


def _restore_width(graft: Graft, sample: Vectors) -> Graft:
    """Append the input's last columns, scaled down, to a graft that was fitted in a subspace.

    `graft` must have one map for all words, which starts with `Unit` and returns rows with norms of
    about one. `sample` has some of the input's rows.
    """
    unit_rows = normalize_rows(sample.matrix[:_RESIDUAL_SAMPLE_SIZE])
    mean = unit_rows.mean(axis=0)
    residual_norm = compute_norms((unit_rows - mean)[:, graft.width :]).mean()
    factors = np.zeros(sample.width, np.float32)
    factors[graft.width :] = _RESIDUAL_NORM / (residual_norm or 1)
    padding = Affine(np.eye(graft.width, sample.width, dtype=np.float32), -mean * factors)
    unit_step, *subspace_steps = graft.steps
    # A gate with the constant value 0.5 returns the mean of its two branches.
    steps = unit_step, Gate(np.zeros_like(mean), 0.5, [Scale(factors)], [*subspace_steps, padding])
    pad_widths = (0, 0), (0, sample.width - graft.width)
    table = OffsetTable(graft.table.words, steps, np.pad(graft.table.offsets, pad_widths))
    added = graft.added and Vectors(graft.added.keys, np.pad(graft.added.matrix, pad_widths))
    return replace(graft, steps=steps, table=table, added=added)


SENTENCES = Recipe(
    "sentences",
    fit_sentences,
    default_kinds=DEFAULT.default_kinds,
    optional_kinds=(*KEYED_KINDS, "corpus"),
    select_sources=select_sources,
    check_sources=check_sources,
    has_strength=True,
)

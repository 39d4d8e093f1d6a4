"""The sequence of one fit."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from wordgraft._io.inputs import AnyPath
from wordgraft._runtime.parallel import run_in_background
from wordgraft._runtime.progress import track_progress
from wordgraft._tables.output import write_table
from wordgraft.errors import FitError, format_option, quote, warn
from wordgraft.graft.graft import Graft
from wordgraft.lexicon.detection import preload_detection_data, resolve_language
from wordgraft.pipeline.config import FitConfig
from wordgraft.pipeline.provenance import build_provenance, is_already_enriched
from wordgraft.pipeline.strength import Interpolation, measure_neighbor_change
from wordgraft.recipes.baselines import fit_identity
from wordgraft.recipes.recipe import Recipe
from wordgraft.sources.context import FitContext, align_sources
from wordgraft.sources.self_check import MIN_WORD_COUNT
from wordgraft.sources.source import AlignedSource, SourceReport
from wordgraft.vectors.provenance import describe_input, shorten_name, shorten_names

_ZERO_WEIGHT = "its weight is 0"
_NO_GAIN = "it did not help the task"


def run_fit(config: FitConfig) -> Graft:
    """Align and check the sources, fit and tune the recipe, post-process, and record the run."""
    with track_progress("Aligning the sources", total=2) as advance:
        with run_in_background(preload_detection_data):
            input_description = describe_input(config.vectors)
        context = _build_context(config)
        advance(1)
        context, aligned = align_sources(context)
    aligned = _select_sources(config, context, aligned)
    sources = [source for source in aligned if source.report.is_used]
    graft = _fit_recipe(config.recipe, context, sources)
    task = config.tuning_task
    if task:
        graft, uses_sources, tuning = task.choose_graft(
            graft if sources else None, context, config.recipe.keeps_axes
        )
        if not uses_sources:
            aligned = [source.reject(_NO_GAIN) for source in aligned if source.report.check]
            sources = []
    graft = _add_taught_by(graft, context, sources)

    reports = [source.report for source in aligned]
    stage_entries = dict(graft.provenance)
    for processor in config.post_processors:
        graft, stage_reports, entries = processor.apply(graft, context, sources)
        reports += stage_reports
        stage_entries |= entries

    _write_unmatched_keys(reports, config.unmatched_path)
    has_only_zero_weights = aligned and not any(source.config.weight for source in aligned)
    if task:
        stage_entries["tuning"] = tuning | {"held_out": task.score_held_out(graft, context)}
    elif config.recipe.source_kinds and not has_only_zero_weights:
        check_any_source_used(context, reports, takes_corpus="corpus" in config.recipe.source_kinds)
    provenance = build_provenance(
        config, context, input_description, sources, reports, stage_entries
    )
    graft = replace(
        graft,
        recipe=config.recipe.name,
        checks=tuple(report.check for report in reports if report.check),
        provenance=provenance,
        input_paths=config.input_paths,
    )
    # Measured on the final graft, so that applying it reuses the key index that this builds.
    provenance["neighbors_changed"] = measure_neighbor_change(graft, context)
    for check in graft.checks:
        if not check.passed and check.problem not in (_ZERO_WEIGHT, _NO_GAIN):
            warn(f"Left out {check}.")
    return graft


def check_any_source_used(
    context: FitContext, reports: Sequence[SourceReport], takes_corpus: bool = False
) -> None:
    """Raise FitError, with each source's result, if all of them failed their self-check."""
    if not any(report.is_used for report in reports):
        results = "".join(f"{report.check}. " for report in reports)
        hint = (
            "The bundled knowledge needs about a thousand common words of a language that has a "
            f"lexicon; {format_option('language')} names one that was not detected. For other "
            f"keys, give a table or vectors for some of them with {format_option('side')}."
        )
        if context.language is None and not all(report.is_bundled for report in reports):
            example = quote(context.word_table["key"][0])
            hint = (
                f"A source, such as one for {format_option('side')}, needs {MIN_WORD_COUNT} "
                f"or more of the input's keys, like {example}, with values that the input predicts."
            )
        elif takes_corpus:
            hint = f"Nothing bundled can help: train on your texts with {format_option('corpus')}."
        raise FitError(
            f"{context.vectors.name}: no source passed the self-check, so no vectors were written. "
            f"{results}{hint}"
        )


def _build_context(config: FitConfig) -> FitContext:
    language = resolve_language(config.vectors, config.language)
    sources = config.recipe.select_sources(config.sources, language)
    for processor in config.post_processors:
        sources = processor.prepare(sources, language)
    device = config.device or "cpu"
    return FitContext(config.vectors, language, sources, config.hold_out.words, config.seed, device)


def _select_sources(
    config: FitConfig, context: FitContext, aligned: Sequence[AlignedSource]
) -> list[AlignedSource]:
    """Return the sources to report, with those that the recipe must not use marked as failed."""
    aligned = [
        source if source.config.weight else source.reject(_ZERO_WEIGHT) for source in aligned
    ]
    if context.language is None and config.language is None:
        aligned = [source for source in aligned if not _is_inapplicable(config, source)]
    return config.recipe.check_sources(context, _reject_second_round(config, context, aligned))


def _is_inapplicable(config: FitConfig, source: AlignedSource) -> bool:
    """Return whether a recipe's own source failed, on keys without a lexicon, as is expected."""
    check = source.report.check
    is_default = source.report.is_bundled and source.kind in config.recipe.default_kinds
    if check is None or check.passed or not is_default or source.config.has_controls:
        return False
    # In a run with nothing else to learn from, a score explains the error.
    has_user_sources = not all(request.source.is_bundled for request in config.sources)
    return check.score is None or has_user_sources or config.has_user_lexicons


def _fit_recipe(recipe: Recipe, context: FitContext, sources: Sequence[AlignedSource]) -> Graft:
    """Fit `recipe`. If all weights are below 1, the largest scales the change from the input."""
    if recipe.source_kinds and not sources:
        return fit_identity(context)
    strength = max((source.config.weight for source in sources), default=1)
    if strength >= 1 or not recipe.has_strength:
        return recipe.fit(context, sources)
    sources = [
        replace(source, config=replace(source.config, weight=source.config.weight / strength))
        for source in sources
    ]
    interpolation = Interpolation.from_input(
        recipe.fit(context, sources), context, recipe.keeps_axes
    )
    return interpolation.build_graft(context, strength)


def _reject_second_round(
    config: FitConfig, context: FitContext, aligned: list[AlignedSource]
) -> list[AlignedSource]:
    """Vectors that are enriched already can learn a user's lexicons, but nothing bundled."""
    sources = [source for source in aligned if source.report.is_used]
    if not is_already_enriched(context, sources):
        return aligned
    if config.has_user_lexicons and all(source.config.source.is_bundled for source in sources):
        return [source.reject("the input is enriched already") for source in aligned]
    switches = [
        format_option(kind, "none" if kind in ("images", "graph") else False)
        for kind in (request.source.kind for request in config.sources if request.source.is_bundled)
    ]
    raise FitError(
        f"{context.vectors.name} is enriched already, by wordgraft or with another lexicon. A "
        "second round would repeat or erase what it has learned. Enrich the original, with all "
        f"options in one run, or add sources of your own with {' '.join(switches)}."
    )


def _add_taught_by(graft: Graft, context: FitContext, sources: Sequence[AlignedSource]) -> Graft:
    """Record which of the taught words each source knew."""
    keys = context.rows.vectors.keys
    sources = [source for source in sources if source.report.check]
    known_words = [
        graft.taught.intersection(map(keys.__getitem__, source.row_indices.tolist()))
        for source in sources
    ]
    names = shorten_names(source.name for source in sources)
    return replace(graft, taught_by=dict(zip(names, known_words, strict=True)))


def _write_unmatched_keys(reports: Sequence[SourceReport], path: AnyPath | None) -> None:
    """Write the source and key of every key that reaches no word, the user's sources first."""
    if path is None:
        return
    tables = [pl.DataFrame(schema={"source": pl.String, "key": pl.String})]
    for report in sorted(reports, key=lambda report: report.is_bundled):
        if report.check:
            source = pl.lit(shorten_name(report.check.source)).alias("source")
            tables.append(report.unmatched.to_frame("key").select(source, "key"))
    write_table(pl.concat(tables), path)

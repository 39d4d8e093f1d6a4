"""The options of a fit, parsed and validated once."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias, TypedDict, cast

from wordgraft._io.inputs import AnyPath
from wordgraft._io.outputs import check_run
from wordgraft._runtime.forking import check_not_forked
from wordgraft._runtime.validation import check_at_least, check_choice
from wordgraft._tables import Columns, parse_columns
from wordgraft._tables.output import check_table_name
from wordgraft._tables.wordlists import WordList, parse_word_list, read_word_list
from wordgraft.errors import FitError, InputError, format_option
from wordgraft.evaluation import Benchmark, parse_hold_out
from wordgraft.evaluation.tasks import Task
from wordgraft.pipeline.post_processors import (
    ApplyUserLexicons,
    KeepWords,
    PostProcessor,
    ReduceDimension,
)
from wordgraft.pipeline.tuning import TuningTask
from wordgraft.recipes.default import DEFAULT
from wordgraft.recipes.recipe import KEYED_KINDS, Recipe
from wordgraft.recipes.registry import RECIPES
from wordgraft.recipes.sentences import SENTENCES
from wordgraft.sources.corpus import CorpusLike
from wordgraft.sources.registry import (
    SOURCE_KINDS,
    SourceName,
    Sources,
    list_source_names,
    open_sources,
)
from wordgraft.sources.source import Source, SourceConfig
from wordgraft.user_lexicons import Files, LexiconFiles
from wordgraft.vectors import VectorSource, open_vectors
from wordgraft.vectors.provenance import shorten_name

HoldOut: TypeAlias = AnyPath | Benchmark | Iterable[AnyPath | Benchmark] | None


class FitOptions(TypedDict, total=False):
    """The keywords of `fit`, `enrich` and `enrich_file`. `fit` documents them."""

    language: str | None
    images: Sources | None
    graph: Sources | None
    side: Sources | None
    wordnet: bool
    teacher: bool | AnyPath
    corpus: CorpusLike | None
    synonyms: Files
    taxonomy: Files
    glossary: Files
    keep: AnyPath | Iterable[AnyPath] | None
    add_words: bool
    columns: Columns
    hold_out: HoldOut
    weight: Mapping[SourceName, float] | None
    tune_on: Task | AnyPath | None
    ratings_are: str | None
    hold_out_of: Mapping[SourceName, HoldOut] | None
    shuffle: SourceName | Iterable[SourceName] | None
    save_unmatched: AnyPath | None
    dim: int | None
    seed: int
    device: str | None


@dataclass(frozen=True, eq=False)
class FitConfig:
    """Everything that one fit does, and every file that it reads or writes."""

    vectors: VectorSource
    recipe: Recipe
    sources: tuple[SourceConfig, ...]
    post_processors: tuple[PostProcessor, ...]
    hold_out: WordList
    language: str | None
    seed: int
    device: str | None
    unmatched_path: AnyPath | None
    tuning_task: TuningTask | None

    @property
    def source_paths(self) -> list[Path]:
        """The files that the fit reads besides the input vectors."""
        paths = [*self.hold_out.files, *(self.tuning_task.paths if self.tuning_task else ())]
        for config in self.sources:
            paths += [*config.source.paths, *config.hold_out.files]
        for processor in self.post_processors:
            paths += processor.paths
        return list(map(Path, paths))

    @property
    def input_paths(self) -> list[Path]:
        """All files that the fit reads."""
        vectors_path = self.vectors.origin.path
        return [vectors_path, *self.source_paths] if vectors_path else self.source_paths

    @property
    def has_user_lexicons(self) -> bool:
        """Whether a post-processor teaches something, so that the recipe need not."""
        return any(processor.teaches for processor in self.post_processors)


def build_config(
    text: AnyPath | VectorSource, recipe_name: str | None, options: FitOptions
) -> FitConfig:
    """Validate the arguments of `fit`, and open their files. No vectors are read yet."""
    if unknown := options.keys() - FitOptions.__annotations__.keys():
        raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
    check_not_forked()
    check_at_least(0, seed=options.get("seed", 0))
    if recipe_name is not None:
        check_choice("recipe", recipe_name, RECIPES)
    vectors = open_vectors(text)
    options = _resolve_options(options)
    recipe = RECIPES[recipe_name] if recipe_name else _choose_recipe(vectors, options)
    if vectors.width > recipe.max_width:
        raise InputError(
            f"{vectors.name} has width {vectors.width:,}, over the limit of {recipe.max_width:,} "
            f"for the recipe {recipe.name}. The default takes any width."
        )
    config = FitConfig(
        vectors=vectors,
        recipe=recipe,
        sources=_configure_sources(_open_sources(recipe, options), options),
        post_processors=tuple(_build_post_processors(options)),
        hold_out=parse_hold_out(options.get("hold_out") or None),
        language=options.get("language"),
        seed=options.get("seed", 0),
        device=options.get("device"),
        unmatched_path=options.get("save_unmatched"),
        tuning_task=_open_tuning_task(recipe, options),
    )
    has_work = config.sources or config.has_user_lexicons or config.tuning_task
    if recipe.source_kinds and not has_work:
        raise FitError(
            f"Every source is switched off. Name one, or use {format_option('recipe', 'whiten')}."
        )
    if config.unmatched_path is not None:
        check_table_name(config.unmatched_path)
        check_run(config.input_paths, [config.unmatched_path])
    return config


def _choose_recipe(vectors: VectorSource, options: Mapping[str, Any]) -> Recipe:
    """A static model encodes texts, unless `options` name or control sources of word vectors."""
    if vectors.origin.format != "model2vec":
        return DEFAULT
    values = [options.get(name) for name in (*KEYED_KINDS, "weight", "hold_out_of", "shuffle")]
    names = [name for value in values for name in list_source_names(value)]
    # The type is tested first, since an invalid value may be an array, which has no truth value.
    is_unset = (
        name is None or (isinstance(name, str | bool | dict) and name in ("none", False, {}))
        for name in names
    )
    return SENTENCES if all(is_unset) else DEFAULT


def _resolve_options(options: FitOptions) -> FitOptions:
    """Turn iterators into lists, except a corpus, and assign `columns` to the run's tables."""
    values: dict[str, Any] = {
        keyword: list(value) if isinstance(value, Iterator) and keyword != "corpus" else value
        for keyword, value in options.items()
    }
    keywords = "side", "synonyms", "taxonomy", "glossary", "keep", "tune_on"
    tables = {keyword: values.get(keyword) for keyword in keywords}
    if isinstance(corpus := values.get("corpus"), str | os.PathLike):
        tables["corpus"] = corpus
    # Columns that name no table are a lexicon's, since `side` may be vectors, or else the side's.
    others = [
        keyword for keyword in tables if keyword not in ("side", "tune_on") and tables[keyword]
    ]
    default = "side" if not others else others[0] if len(others) == 1 else None
    columns = parse_columns(options.get("columns"), tables, default)
    return cast(FitOptions, values | {"columns": columns})


def _open_sources(recipe: Recipe, options: FitOptions) -> list[Source]:
    teacher = options.get("teacher", True)
    model = teacher if isinstance(teacher, str | os.PathLike) else None
    if model is None and teacher not in (True, False, None):
        raise InputError(
            f"{format_option('teacher')} takes True, False, or a model's name or directory."
        )
    corpus = options.get("corpus")
    add_words = options.get("add_words", False)
    corpus_arguments = corpus, options.get("columns"), model, options.get("device"), add_words
    # None stands for the recipe's default, so these two can only switch a source off.
    values: dict[str, Any] = {
        **options,
        "wordnet": None if options.get("wordnet", True) else False,
        "teacher": None if teacher else False,
        "corpus": None if corpus is None and model is None else corpus_arguments,
    }
    sources = []
    for kind in SOURCE_KINDS:
        value = values.get(kind)
        value = kind in recipe.default_kinds if value is None else value
        sources += open_sources(kind, value, options.get("columns"))
    for source in sources:
        if source.kind not in recipe.source_kinds:
            names = [name for name, other in RECIPES.items() if source.kind in other.source_kinds]
            raise InputError(
                f"The recipe {recipe.name} cannot use {source.name}. Leave out "
                f"{format_option(source.kind)}, or choose a recipe that can: {', '.join(names)}."
            )
    return sources


def _open_tuning_task(recipe: Recipe, options: FitOptions) -> TuningTask | None:
    task, ratings_are = options.get("tune_on"), options.get("ratings_are")
    option = format_option("tune_on")
    if task is None:
        if ratings_are is not None:
            raise InputError(
                f"{format_option('ratings_are')} describes the task of {option}. Give one."
            )
        return None
    if not isinstance(task, Task | str | os.PathLike):
        raise InputError(
            f"{option} takes one task's name, file or directory, but got {type(task).__name__}."
        )
    if not recipe.has_strength:
        names = [name for name, other in RECIPES.items() if other.has_strength]
        raise InputError(
            f"The recipe {recipe.name} has no strength to tune. Leave out {option}, or choose a "
            f"recipe that has: {', '.join(names)}."
        )
    return TuningTask.from_source(task, options.get("columns"), ratings_are, options.get("seed", 0))


def _configure_sources(sources: Sequence[Source], options: FitOptions) -> tuple[SourceConfig, ...]:
    """Attach `weight`, `hold_out_of` and `shuffle` to the sources that they name."""
    configs = {source: SourceConfig(source) for source in sources}
    for name, weight in _list_items("weight", options.get("weight")):
        if not (isinstance(weight, Real) and 0 <= float(weight) < math.inf):
            raise InputError(
                f"{format_option('weight')} takes finite numbers from 0 up, got {weight!r}."
            )
        for source in _find_sources("weight", name, sources):
            configs[source] = replace(configs[source], weight=float(weight))
    for name, words in _list_items("hold_out_of", options.get("hold_out_of")):
        hold_out = parse_hold_out(words)
        for source in _find_sources("hold_out_of", name, sources):
            configs[source] = configs[source].add_hold_out(hold_out)
    shuffle = options.get("shuffle")
    for name in () if shuffle is None else list_source_names(shuffle):
        for source in _find_sources("shuffle", name, sources):
            configs[source] = replace(configs[source], shuffle=True)
    return tuple(configs.values())


def _list_items(keyword: str, values: object) -> list[tuple[SourceName, Any]]:
    if values is not None and not isinstance(values, Mapping):
        raise InputError(
            f'{format_option(keyword)} takes a dict by source, such as {{"images": ...}}.'
        )
    return list(values.items()) if values else []


def _find_sources(control: str, name: SourceName, sources: Sequence[Source]) -> list[Source]:
    """Return the sources that take `control` and have this kind, name or vectors."""
    sources = [source for source in sources if control in source.controls]
    if isinstance(name, VectorSource):
        matches = [source for source in sources if getattr(source, "vectors", None) is name]
        name = name.name
    else:
        matches = [source for source in sources if str(name) in (*_list_names(source), source.name)]
    if not matches:
        choices = dict.fromkeys(choice for source in sources for choice in _list_names(source))
        raise InputError(
            f'{format_option(control)} cannot be applied to "{name}" in this run. '
            f"Its choices here are: {', '.join(choices) or 'none'}."
        )
    return matches


def _list_names(source: Source) -> tuple[str, str]:
    return source.kind, shorten_name(source.name)


def _build_post_processors(options: FitOptions) -> Iterator[PostProcessor]:
    """The order matters: the user's own words are placed last, so that nothing moves them."""
    files = LexiconFiles.from_arguments(
        options.get("synonyms"), options.get("taxonomy"), options.get("glossary")
    )
    columns = options.get("columns")
    add_words = options.get("add_words", False)
    if (dim := options.get("dim")) is not None:
        yield ReduceDimension(dim)
    read_kept = partial(read_word_list, columns=columns, option="keep")
    kept = parse_word_list(options.get("keep"), "keep", read_kept)
    if kept.words:
        yield KeepWords(kept)
    if files.paths:
        yield ApplyUserLexicons(files, add_words, columns)
    elif add_words and options.get("corpus") is None:
        raise InputError(
            f"{format_option('add_words', True)} adds the terms of {format_option('synonyms')}, "
            f"{format_option('taxonomy')} or {format_option('glossary')}, and the frequent words "
            f"of {format_option('corpus')}. Give one of these."
        )

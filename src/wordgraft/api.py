"""Fit a recipe to word vectors, and enrich them in memory or from file to file."""

from typing import Unpack

from wordgraft._io.inputs import AnyPath
from wordgraft.formats import check_output
from wordgraft.graft.graft import Graft
from wordgraft.pipeline.config import FitOptions, build_config
from wordgraft.pipeline.run import run_fit
from wordgraft.vectors import Vectors, VectorSource


def fit(
    text: AnyPath | VectorSource, recipe: str | None = None, **options: Unpack[FitOptions]
) -> Graft:
    """Learn a graft for the space of some word vectors.

    Args:
        text: The vectors, or their file.
        recipe: "default", "sentences", a paper's method or a baseline. If it is None, a static
            model takes "sentences", unless vector sources are named or controlled, and all other
            vectors take "default".
        **options: The keywords below. Each is None by default, unless it says otherwise.

    Keyword Args:
        language: The code of the vectors' language, such as "de", if it should not be detected.
        images: Visual vectors: a file, `Vectors`, "bundled" or "none" (or False), or a list of
            these. Naming any replaces the recipe's own.
        graph: Entity vectors, named in the same way.
        side: What else is known about some of the keys: a table of categories, tags or numbers,
            a vector file, `Vectors`, or a list of these.
        tune_on: A task on which to choose the strength of "default" or "sentences": a rating
            set's name, a `Benchmark`, or any file or directory that `evaluate` takes. The scores
            are in the result's `provenance["tuning"]`.
        ratings_are: Whether that task's ratings are "similarities" or "distances".
        wordnet: Whether to learn from the lexicon's relations, if the recipe can. True by default.
        teacher: Whether to learn from the bundled sentence model's table, if the recipe can. True
            by default. For "sentences", also a sentence-transformers model to distill on `corpus`.
        corpus: For "sentences", unlabeled text to train on: a file of documents, or strings.
        synonyms: A file in Solr's format or with a group of synonyms per row, or a list of files.
        taxonomy: The same for `A > B > C` paths, child and parent columns, SKOS or OWL.
        glossary: The same for terms with their definitions.
        keep: Words that take nothing from the bundled sources: a list of words, or its file.
        add_words: Whether to append the terms of `synonyms`, `taxonomy` and `glossary` that the
            input lacks, and the frequent missing words of `corpus`. False by default.
        columns: The columns to read from a table whose header does not tell, such as
            `{"glossary": ["name", "meaning"]}`.
        hold_out: Words that reach no part of the fit, nor do their inflections: a word list, a
            rating set or its name, or a collection of these and of words.
        weight: A factor for a source's weight, such as `{"images": 2}`. With every weight at
            0, the output is the input. Here and in the next two, a source is named by its
            keyword, its file's name or its `Vectors`.
        hold_out_of: Words that one source may not teach, such as `{"images": "stimuli.txt"}`.
        shuffle: Sources whose vectors are permuted among their keys, as a control.
        save_unmatched: A .csv, .tsv or .parquet file for the sources' keys that reach no word.
        dim: The number of principal axes to project the output on.
        seed: The seed of the self-check, a shuffle and any network. 0 by default.
        device: Where a network runs: "cpu", "cuda" or "mps". By default a teacher model takes a
            GPU if there is one, and all else the CPU.

    Returns:
        The fit, which can be applied and saved.

    Raises:
        InputError: A file or an argument is invalid.
        FitError: No source passes the self-check, the vectors are enriched already, or they cover
            too little of `tune_on`.
        OutputError: `save_unmatched` cannot be written.
        MissingExtraError: The recipe or a file needs a library that is not installed.
    """
    return run_fit(build_config(text, recipe, options))


def enrich(
    text: AnyPath | VectorSource, recipe: str | None = None, **options: Unpack[FitOptions]
) -> Vectors:
    """Improve word vectors: `fit`, then `Graft.apply` to the same vectors.

    Args:
        text: The vectors, or their file.
        recipe: As for `fit`.
        **options: The keywords of `fit`.

    Returns:
        The enriched vectors, with the input's keys in their order.

    Raises:
        WordgraftError: As for `fit`.
    """
    config = build_config(text, recipe, options)
    return run_fit(config).apply(config.vectors)


def enrich_file(
    text: AnyPath | VectorSource,
    output: AnyPath,
    recipe: str | None = None,
    *,
    format: str | None = None,
    save_graft: AnyPath | None = None,
    **options: Unpack[FitOptions],
) -> Graft:
    """Improve a file of any size, which is streamed and never held in memory whole.

    Args:
        text: The vectors, or their file.
        output: The file to write. It may be the input, if nothing that it holds would be lost.
        recipe: As for `fit`.
        format: The output's format, if its extension should not decide.
        save_graft: A file in which to keep the fit.
        **options: The keywords of `fit`.

    Returns:
        The fit.

    Raises:
        OutputError: An output cannot be written, or would replace another file of the run.
        WordgraftError: As for `fit`.
    """
    config = build_config(text, recipe, options)
    check_output(
        output,
        format,
        like=config.vectors,
        width=options.get("dim"),
        reads=config.source_paths,
        writes=[save_graft, config.unmatched_path],
    )
    graft = run_fit(config)
    graft.apply_file(config.vectors, output, format)
    if save_graft is not None:
        graft.save(save_graft)
    return graft

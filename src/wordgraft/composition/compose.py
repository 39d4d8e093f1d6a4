"""Compose a vector for each stimulus, and report how it was made."""

import os
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from wordgraft._io.inputs import AnyPath
from wordgraft._io.outputs import check_run
from wordgraft._math.linalg import Matrix, find_nonzero_rows, normalize_rows
from wordgraft._math.sparse import SparseMatrix, build_sparse, normalize_row_sums
from wordgraft._runtime.forking import check_not_forked
from wordgraft._tables import Columns
from wordgraft.composition import is_sense
from wordgraft.composition.senses import (
    compute_sense_vectors,
    find_sense_rows,
    find_synset,
    format_sense_names,
)
from wordgraft.composition.space import (
    DEFINITION_COSINE,
    Composer,
    Phrases,
    Space,
    rotate_toward,
    split_words,
)
from wordgraft.composition.stimuli import Stimuli, read_stimuli
from wordgraft.errors import OutputError, format_option, quote, warn
from wordgraft.formats import Origin, check_output
from wordgraft.formats.keys import find_best_rows, format_examples
from wordgraft.formats.output import choose_format
from wordgraft.lexicon import Lexicon
from wordgraft.lexicon.detection import resolve_language
from wordgraft.lexicon.languages import load_lexicon
from wordgraft.lexicon.vocabulary import Vocabulary
from wordgraft.vectors import NoVectorError, Vectors, VectorSource, open_vectors
from wordgraft.vectors.lookup import VectorsLike
from wordgraft.vectors.neighbors import Neighbors, find_neighbors
from wordgraft.vectors.provenance import build_credit, create_record

_NOT_COMPOSED = "not made"


class Composed(Vectors):
    """The vectors of the stimuli that could be composed, in input order."""

    how: pl.DataFrame
    """For every stimulus: its `key`, `how` it was made, a `detail`, and what was `left_out`."""


def compose(
    vectors: VectorsLike,
    words: Stimuli,
    output: AnyPath | None = None,
    *,
    format: str | None = None,
    language: str | None = None,
    columns: Columns = None,
) -> Composed:
    """Compose a vector for each word, phrase, sense or definition, in the space of `vectors`.

    Args:
        vectors: Plain or enriched vectors, or their file, of which only the rows needed are read.
        words: A file with one stimulus per line, or a table with any of the columns id, word,
            synset and definition. Also a Polars frame, or a list of strings or dictionaries.
            A table of entity and label, as `read_graph` takes it, gives a row for each entity.
        output: A file to write the vectors to.
        format: The format of `output`. By default, its extension determines it.
        language: The code of the vectors' language, such as "de". By default, it is detected.
        columns: The columns of `words` by name or number, such as "word=Noun,definition=3".

    Returns:
        `Vectors` in the order of `words`, whose attribute `how` reports on every stimulus.

    Raises:
        InputError: If an input is invalid, or no stimulus can be composed.
        OutputError: If `output` cannot be written, or is one of the inputs.
    """
    check_not_forked()
    source = open_vectors(vectors)
    language = language or resolve_language(source, None)
    lexicon = load_lexicon(language)
    stimuli = read_stimuli(words, columns, (language or "en").split("+")[0])
    if output is not None:
        check_run([source, words if isinstance(words, str | os.PathLike) else None], [output])
        format, _ = choose_format(output, format, Origin(format=source.origin.format))
        check_output(output, format)
        if format == "word2vec-binary":
            stimuli = _replace_spaces_in_keys(stimuli, output)
    matrix, report = _compute_vectors(
        Composer(source, lexicon.get_word_table(source), lexicon), stimuli
    )
    _check_report(report, source.name)
    is_composed = find_nonzero_rows(matrix)
    result = Composed(report["key"].filter(is_composed), matrix[is_composed], "composed")
    result.how = report
    sources = [build_credit(source)]
    if report["how"].str.contains("sense").any():
        sources.append(build_credit("WordNet", cite=["pennington2014"]))
        if language is None:
            warn(
                f"The language of {source.name} was not detected, so senses were composed from "
                f"its English keys. Set {format_option('language')}."
            )
    result.origin = Origin(provenance=create_record(recipe="compose", sources=sources))
    if output is not None:
        result.save(output, format)
    return result


def find_sense_neighbors(
    source: VectorSource, senses: list[str], topn: int, language: str | None
) -> list[Neighbors]:
    """Return the `topn` nearest keys of each sense. Raise if no sense can be composed."""
    composed = compose(source, senses, language=language)
    results = dict(
        zip(composed.keys, find_neighbors(composed.matrix, source.blocks(), topn), strict=True)
    )
    return [results.get(sense, []) for sense in senses]


def _replace_spaces_in_keys(stimuli: pl.DataFrame, output: AnyPath) -> pl.DataFrame:
    """Join each key's words with underscores, since a space ends a word2vec binary key."""
    keys = stimuli["key"].str.replace_all("[ \n]", "_")
    if keys.is_duplicated().any():
        raise OutputError(
            f"{output}: this format joins a key's words with _, so two stimuli would be "
            f"{quote(keys.filter(keys.is_duplicated())[0])}. Give each an id."
        )
    if changed := keys.filter(keys != stimuli["key"]).to_list():
        warn(
            f"{output}: this format has no spaces in its keys, so they are "
            f"{format_examples(changed)}."
        )
    return stimuli.with_columns(keys)


def _check_report(report: pl.DataFrame, source_name: str) -> None:
    failed = report.filter(how=_NOT_COMPOSED)
    if len(failed) == len(report):
        raise NoVectorError(
            f"{source_name}: nothing could be composed. "
            f"For {quote(failed['key'][0])}: {failed['detail'][0]}."
        )
    if len(failed):
        warn(
            f"Could not make {len(failed):,} of {len(report):,}: "
            f"{format_examples(list(failed['key']))}."
        )
    if len(partial := report.filter(pl.col("left_out") != "")):
        warn(
            f"Made without some words that {source_name} lacks: "
            f"{format_examples(list(partial['key']))}."
        )


def _compute_vectors(composer: Composer, stimuli: pl.DataFrame) -> tuple[Matrix, pl.DataFrame]:
    """Return (stimulus_count, dimension) rows, zero where composition failed, and the report."""
    words, lexicon = composer.words, composer.lexicon
    stimuli = _resolve_stimuli(stimuli, words)
    # A synset takes precedence over the other columns.
    is_text = stimuli["synset"] == ""
    is_phrase = is_text & stimuli["row"].is_null()
    phrases = composer.tokenize_phrases(stimuli["word"].set(~is_phrase, ""))
    definition_words = split_words(stimuli["definition"].set(~is_text, ""))
    definition_weights = composer.weight_definitions(definition_words, len(stimuli))
    sense_weights = _weight_senses(stimuli, is_phrase, lexicon)

    word_rows = stimuli["row"].drop_nulls()
    rows: list[ArrayLike] = [word_rows, phrases.token_counts.indices, definition_weights.indices]
    if sense_weights.nnz:
        rows.append(find_sense_rows(words, lexicon))
    space = Space.from_source(composer.source, rows, composer.sample_rows())
    unit_vectors = space.center_rows(space.matrix)

    from_words = normalize_row_sums(space.select_columns(phrases.token_counts)) @ space.matrix
    has_row = stimuli["row"].is_not_null().to_numpy()
    from_words[has_row] = space.matrix[np.searchsorted(space.row_indices, word_rows)]
    from_senses = np.zeros_like(from_words)
    if sense_weights.nnz:
        synsets = np.unique(sense_weights.indices).astype(np.intp)
        vocabulary = Vocabulary.from_words(words[space.row_indices], lexicon)
        vectors = compute_sense_vectors(synsets, unit_vectors, space.sample_indices, vocabulary)
        from_senses = normalize_rows(sense_weights[:, synsets] @ vectors)
    from_definition = normalize_rows(space.select_columns(definition_weights) @ unit_vectors)

    mixed = normalize_rows(space.center_rows(from_words) + from_senses)
    mixed = rotate_toward(mixed, from_definition, DEFINITION_COSINE)
    mixed = space.uncenter_rows(mixed) * np.float32(space.median_norm)
    stimuli = stimuli.with_columns(
        has_words=find_nonzero_rows(from_words),
        has_senses=find_nonzero_rows(from_senses),
        has_definition=find_nonzero_rows(from_definition),
    )
    # A plain word or phrase keeps the exact row, or mean of rows, of the input.
    is_mixed = (stimuli["has_senses"] | stimuli["has_definition"]).to_numpy()
    matrix = np.where(is_mixed[:, None], mixed, from_words)
    return matrix, _build_report(stimuli, phrases, words["key"])


def _resolve_stimuli(stimuli: pl.DataFrame, words: pl.DataFrame) -> pl.DataFrame:
    """Add `index`, and one of `row` (a key), `concept` (a synset) or `error` (an invalid synset).

    A synset that is itself a key, as in image vectors, is treated as a word.
    """
    pairs = list(stimuli.select("word", "synset").iter_rows())
    rows = find_best_rows(list({synset or word for word, synset in pairs} - {""}) or [""], words)
    records: list[dict[str, str | int]] = []
    for word, synset in pairs:
        query = synset or word
        if query and query in rows and (not synset or is_sense(synset)):
            records.append({"word": query, "synset": "", "row": rows[query]})
        elif not synset and not is_sense(word):
            records.append({"word": word, "synset": ""})
        else:
            result = find_synset(query)
            field = "error" if isinstance(result, str) else "concept"
            records.append({"word": word, "synset": query, field: result})
    schema = {"word": str, "synset": str, "row": int, "concept": pl.UInt32, "error": str}
    return stimuli.with_columns(pl.DataFrame(records, schema)).with_row_index()


def _weight_senses(stimuli: pl.DataFrame, is_phrase: pl.Series, lexicon: Lexicon) -> SparseMatrix:
    """Return (stimulus_count, synset_count): the named synset, or those of a word with no row."""
    # A definition selects the sense itself, so the lexicon is not consulted for it.
    queries = stimuli.filter(is_phrase, pl.col("definition") == "")
    forms = queries.select("index", lexicon.normalize_words(queries["word"].to_list()))
    listed = forms.join(lexicon.senses, on="form").select("index", "concept", "weight")
    named = stimuli.select("index", "concept", weight=pl.lit(1.0)).drop_nulls()
    senses = pl.concat([named, listed])
    shape = len(stimuli), len(lexicon.concepts)
    return build_sparse(senses["index"], senses["concept"], senses["weight"], shape)


def _build_report(stimuli: pl.DataFrame, phrases: Phrases, keys: pl.Series) -> pl.DataFrame:
    unknown = phrases.unknown_words.group_by(index="concept").agg(unknown_words="spelling")
    stimuli = stimuli.join(unknown, on="index", how="left", maintain_order="left")
    stimuli = stimuli.with_columns(matched_key=keys.gather(stimuli["row"]))
    if stimuli["concept"].count():  # Otherwise WordNet need not be loaded.
        stimuli = stimuli.with_columns(sense_name=format_sense_names(stimuli["concept"]))
    tokens = keys.gather(phrases.token_counts.indices).to_list()
    bounds = pairwise(phrases.token_counts.indptr.tolist())
    rows = []
    for stimulus, (start, end) in zip(stimuli.iter_rows(named=True), bounds, strict=True):
        used_keys = tokens[start:end] if stimulus["row"] is None else [stimulus["matched_key"]]
        rows.append((stimulus["key"], *_describe_stimulus(stimulus, used_keys)))
    schema = dict.fromkeys(["key", "how", "detail", "left_out"], pl.String)
    return pl.DataFrame(rows, schema, orient="row")


def _describe_stimulus(stimulus: dict[str, Any], used_keys: list[str]) -> tuple[str, str, str]:
    """Return the `how`, `detail` and `left_out` fields of the report."""
    if stimulus["error"]:
        return _NOT_COMPOSED, stimulus["error"], ""
    if stimulus["synset"]:
        if stimulus["has_senses"]:
            return "sense", stimulus["sense_name"], ""
        return _NOT_COMPOSED, "no word of the sense or of a linked sense has a vector", ""
    parts = [name for name in ("senses", "definition") if stimulus[f"has_{name}"]]
    if stimulus["has_words"]:
        parts.insert(0, "phrase" if stimulus["row"] is None else "word")
    if not parts:
        text = stimulus["word"] or stimulus["definition"]
        return (
            _NOT_COMPOSED,
            f"no vector for {quote(text)}" if text else "it has no word or label",
            "",
        )
    left_out = ""
    if stimulus["definition"] and not stimulus["has_definition"]:
        left_out = "the definition"
    elif stimulus["unknown_words"] and parts == ["phrase"]:
        left_out = format_examples(stimulus["unknown_words"])
    return " + ".join(parts), ", ".join(used_keys) if stimulus["has_words"] else "", left_out

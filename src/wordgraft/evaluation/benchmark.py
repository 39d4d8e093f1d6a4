"""Load rated pairs of words or sentences from a public set, a table or a square matrix."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from os import PathLike
from pathlib import Path

import numpy as np
import polars as pl

from wordgraft._io.inputs import AnyPath, split_archive_path
from wordgraft._math.linalg import Float64Array
from wordgraft._runtime.progress import notify
from wordgraft._runtime.validation import check_choice
from wordgraft._tables.cells import find_sentinels
from wordgraft._tables.reader import read_table
from wordgraft._tables.resolver import resolve_columns
from wordgraft._tables.specs import Columns, ColumnSpec, normalize_name
from wordgraft._tables.table import Table
from wordgraft._tables.wordlists import (
    POS_SUFFIX,
    WORD_PAIR,
    WordList,
    parse_word_list,
    read_every_word,
    read_word_list,
)
from wordgraft.errors import InputError, format_count, format_option, warn
from wordgraft.evaluation.registry import DEFAULT_SETS, find_published_set, list_published_sets
from wordgraft.formats.keys import UNSPACED, make_key_column

Pair = tuple[str, str]

RATING_KINDS = ("similarities", "distances")

_DISTANCE = ColumnSpec("distance", ("dissimilarity",))
_RATING_NAMES = (
    *("score", "similarity", "relatedness", "similarity score", "relatedness score", "simlex999"),
    *("sim", "gold", "human mean", "mean", "mean rating", "distance", "dissimilarity"),
)
RATING = ColumnSpec("rating", _RATING_NAMES, "number")
SPECS = [*WORD_PAIR, RATING, ColumnSpec("pos", required=False)]
_NORMS_NAMES = "class", "type", "group", "domain", "feature", "pos", "part of speech"
_CATEGORY = ColumnSpec("category", _NORMS_NAMES)
_POS_TAGS = {"n": "noun", "v": "verb", "a": "adjective", "j": "adjective", "r": "adverb"}
_POS_TAGS |= {name: name for name in _POS_TAGS.values()} | {"adj": "adjective", "adv": "adverb"}
_MIN_MATRIX_WORDS = 3


@dataclass(frozen=True, eq=False, repr=False)
class Benchmark:
    """Pairs of words or sentences, with a human rating each.

    Args:
        name: The set's name in results.
        pairs: The two words or sentences of each pair.
        ratings: A number for each pair, higher for those more alike.
        pos: Each pair's part of speech, where known.
        sign_inferred: Whether only a matrix's diagonal told similarities from distances.

    Raises:
        InputError: If `ratings` is not one finite number for each pair.
    """

    name: str
    pairs: Sequence[Pair]
    ratings: Float64Array
    pos: Sequence[str] | None = None
    sign_inferred: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "ratings", np.asarray(self.ratings, np.float64))
        if self.ratings.shape != (len(self),) or not np.isfinite(self.ratings).all():
            raise InputError(f"{self.name} needs one finite rating for each of its pairs.")

    def __len__(self) -> int:
        return len(self.pairs)

    def __repr__(self) -> str:
        return f"Benchmark({self.name!r}, {len(self):,} pairs)"

    @cached_property
    def words(self) -> frozenset[str]:
        """Every word or sentence in `pairs`."""
        return frozenset(chain.from_iterable(self.pairs))

    @cached_property
    def has_sentences(self) -> bool:
        """Whether most of `words` are texts of several words, to be encoded as such."""
        return _are_sentences(make_key_column(list(self.words)))

    def subset(self, kept: Iterable[bool], name: str | None = None) -> "Benchmark":
        """Select some of the pairs.

        Args:
            kept: For each pair, whether to keep it.
            name: The subset's name, if not this set's.

        Returns:
            The kept pairs, with their ratings and parts of speech.
        """
        indices = np.flatnonzero(list(kept)).tolist()
        pos = [self.pos[index] for index in indices] if self.pos else None
        pairs = [self.pairs[index] for index in indices]
        return Benchmark(name or self.name, pairs, self.ratings[indices], pos)


BenchmarkLike = Benchmark | AnyPath
RatingSets = BenchmarkLike | Iterable[BenchmarkLike] | None


def load_benchmark(
    source: BenchmarkLike, columns: Columns = None, ratings_are: str | None = None
) -> Benchmark:
    """Read rated pairs.

    Args:
        source: The name of a public set, or a file of rated pairs or of a square matrix.
        columns: The file's two columns of words and that of the rating, by name or number from 1.
        ratings_are: "similarities" or "distances", which are negated. By default a matrix's
            diagonal or a column's name tells which.

    Returns:
        The pairs and their ratings. A pair whose rating is missing is skipped, with a warning.

    Raises:
        InputError: If the file is malformed, its columns are ambiguous, or a public set cannot be
            downloaded.
    """
    return read_benchmark(source, columns, ratings_are)


def read_benchmark(
    source: BenchmarkLike, columns: Columns, ratings_are: str | None, option: str = "on"
) -> Benchmark:
    """Implement `load_benchmark` for a `source` that the user gave under the keyword `option`."""
    if ratings_are is not None:
        check_choice("kind of rating", ratings_are, RATING_KINDS)
    if isinstance(source, Benchmark):
        return source
    if not _is_file(source):
        published = find_published_set(str(source))
        table = read_table(published.fetch_file(), SPECS, prose=True)
        return _parse_pairs(published.name, table, None, report=False)
    table = read_table(source, SPECS, columns, option=option, prose=True)
    if not table.selection and (matrix := _find_matrix(table)):
        return _parse_matrix(Path(source).name, *matrix, ratings_are)
    return _parse_pairs(Path(source).name, table, ratings_are)


def load_benchmarks(
    on: RatingSets, columns: Columns = None, ratings_are: str | None = None
) -> list[Benchmark]:
    """Load one set, several or the default ones, each under a distinct name."""
    benchmarks = [load_benchmark(source, columns, ratings_are) for source in list_rating_sets(on)]
    names = deduplicate_names([benchmark.name for benchmark in benchmarks])
    return [replace(entry, name=name) for entry, name in zip(benchmarks, names, strict=True)]


def list_rating_sets(on: RatingSets) -> list[BenchmarkLike]:
    """Return `on` as a list without duplicates, or the default sets if it is empty."""
    if isinstance(on, Benchmark | str | PathLike):
        return [on]
    return list(dict.fromkeys(on or ())) or list(DEFAULT_SETS)


def deduplicate_names(names: Sequence[str]) -> list[str]:
    """Return `names` with duplicates numbered: a, a (2)."""
    counts = [names[:index].count(name) for index, name in enumerate(names)]
    return [f"{name} ({n + 1})" if n else name for name, n in zip(names, counts, strict=True)]


def read_words(source: AnyPath) -> list[str]:
    """Return every word of a named rating set, a list or a table, for holding out."""
    return read_every_word(source) if _is_file(source) else read_ordered_words(source)


def read_ordered_words(source: AnyPath, columns: Columns = None) -> list[str]:
    """Return the distinct words of a list, a table or a named rating set, in its order."""
    if _is_file(source):
        return read_word_list(source, columns)
    return list(dict.fromkeys(chain.from_iterable(load_benchmark(source).pairs)))


def parse_hold_out(hold_out: object) -> WordList:
    """Parse one file or rating set, or a collection of words, files and rating sets."""
    names = {name for entry in list_published_sets(None) for name in (entry.name, *entry.aliases)}
    return parse_word_list(hold_out, "hold_out", read_words, set_names=names)


def parse_words(words: object, columns: Columns = None) -> list[str]:
    """Parse words, one word or a file that lists them, keeping their order."""
    read = partial(read_ordered_words, columns=columns)
    return list(parse_word_list(words, "words", read, allow_word=True).words)


def format_rating_kinds() -> str:
    """Return both values of `ratings_are`, as an error message names them."""
    return " or ".join(format_option("ratings_are", kind) for kind in RATING_KINDS)


def _is_file(source: AnyPath) -> bool:
    # A pipe counts as a file, and a directory that happens to be named "men" does not.
    file = split_archive_path(source)[0]
    return file.exists() and not file.is_dir()


def _are_sentences(texts: pl.Series) -> bool:
    """Return whether most of `texts` have several words."""
    # Thai words have more letters than Chinese ones.
    several = rf"\S\s+\S|[{UNSPACED}][。，、！？]|[\p{{Han}}\p{{Hiragana}}]{{6}}|[{UNSPACED}]{{16}}"
    return 2 * texts.str.contains(several).sum() > len(texts)


def _parse_pairs(
    name: str, table: Table, ratings_are: str | None, *, report: bool = True
) -> Benchmark:
    # Among sentences, "# 1 in the charts" is data. Among words, it is a comment.
    is_comment = table.get_column(0).str.contains(r"^#+(?: |$)")
    if 0 < is_comment.sum() < len(table) and not _are_sentences(
        table.get_column(0).filter(~is_comment)
    ):
        notify(f"{table.name}: skipped {format_count(int(is_comment.sum()), 'comment')}")
        table = table.filter(~is_comment)
    indices = resolve_columns(table, SPECS, _infer_columns(table))
    if report:
        table.report(indices)
    frame = table.parse(SPECS, indices)
    if ratings_are is None and table.find_columns(_DISTANCE) == indices["rating"]:
        warn(f"{table.name} is read as distances, as its header says: low means alike.")
        ratings_are = "distances"
    pairs = frame.select("word1", "word2").rows()
    pos = frame["pos"].str.to_lowercase().replace(_POS_TAGS).fill_null("").to_list()
    if pl.concat([frame["word1"], frame["word2"]]).str.contains(POS_SUFFIX).all():
        pos = [_POS_TAGS[a[-1]] if a[-1] == b[-1] else "mixed" for a, b in pairs]
        pairs = [(a[:-2], b[:-2]) for a, b in pairs]
    ratings = frame["rating"].to_numpy() * (-1 if ratings_are == "distances" else 1)
    return Benchmark(name, pairs, ratings, pos if any(pos) else None)


def _infer_columns(table: Table) -> dict[str, int]:
    """Return the columns that their content identifies, for tables of more than three."""
    numeric = table.find_numeric_columns()
    if not numeric:
        problem = "has no rating. A rating file has two words and a number in each row."
        table.reject_rows(table.rows["line"] == table.rows["line"][0], problem)
    if table.width == 3:
        return {}
    text = [index for index in range(table.width) if index not in numeric]
    pos = [i for i in text if table.get_column(i).str.to_lowercase().is_in(list(_POS_TAGS)).all()]
    # Text after the numbers is a remark, such as SimVerb's relation.
    words = [index for index in text if index < numeric[-1] and index not in pos[:1]]
    names = (normalize_name(table.get_column_name(index)) for index in numeric)
    named_ratings = {"rating", *map(normalize_name, _RATING_NAMES)}.intersection(names)
    # A word beside its category is a table of norms.
    is_norms = len(words) == 2 and set(words).intersection(table.find_columns(_CATEGORY))
    if not table.selection and (is_norms or len(named_ratings) > 1):
        raise table.make_ambiguity_error(SPECS)
    inferred = {"pos": pos[0]} if pos else {}
    return inferred | ({"word1": words[0], "word2": words[1]} if len(words) == 2 else {})


def _find_matrix(table: Table) -> tuple[Table, list[str], list[int]] | None:
    """Return the table, its words and their columns, if it has a column for each of its rows."""
    # A header of numbered stimuli looks like data.
    has_header = table.header is not None
    table = table.promote_header()
    header = list(table.header or ())
    count = len(table)
    if count < _MIN_MATRIX_WORDS or len(header) not in (count, count + 1):
        return None
    words = table.get_column(0).to_list()
    if not has_header and header[1:] != words:
        return None
    if len(header) == count:
        numeric = table.find_numeric_columns()
        # The rows have no names. The last column of a lower triangle may be empty.
        is_matrix = count > _MIN_MATRIX_WORDS and numeric[: count - 1] == list(range(count - 1))
        return (table, header, list(range(count))) if is_matrix else None
    # R writes "ice cream" as "ice.cream" in a header.
    for normalize in (str, normalize_name):
        columns = {normalize(name): index for index, name in enumerate(header[1:], 1)}
        if sorted(columns) == sorted(map(normalize, words)):
            return table, words, [columns[normalize(word)] for word in words]
    if len(table.find_numeric_columns()) == count > _MIN_MATRIX_WORDS:
        raise InputError(
            f"{table.name} looks like a matrix, but its rows and columns do not name the same "
            "words, each once. Give both the same names."
        )
    return None


def _parse_matrix(
    name: str, table: Table, words: list[str], indices: list[int], ratings_are: str | None
) -> Benchmark:
    """Return each rated pair once. One that is rated in both orders gets their mean."""
    table.check_width()
    table.report({"matrix": sorted(indices)})
    # (word_count, word_count), with NaN for pairs that were not rated
    values = np.column_stack([table.parse_numbers(index).to_numpy() for index in indices])
    is_code = find_sentinels(pl.Series(values.ravel(), nan_to_null=True)).to_numpy()
    problem = "has a missing-value code, far outside the matrix's range. Write NA."
    table.reject_rows(
        pl.Series((is_code.reshape(values.shape) & ~np.eye(len(words), dtype=bool)).any(axis=1)),
        problem,
    )
    sign = -1 if (ratings_are or _infer_rating_kind(table.name, values)) == "distances" else 1
    rows, columns = np.triu_indices(len(words), 1)
    upper, lower = values[rows, columns], values[columns, rows]
    # Programs that fill one triangle leave zeros in the other.
    if not lower.any():
        lower = upper
    elif not upper.any():
        upper = lower
    # Unlike the mean, fmax and fmin ignore a NaN.
    means = (np.fmax(upper, lower) + np.fmin(upper, lower)) / 2
    is_rated = ~np.isnan(means)
    labels = np.array(words, object)
    pairs = list(zip(labels[rows[is_rated]], labels[columns[is_rated]], strict=True))
    return Benchmark(name, pairs, sign * means[is_rated], sign_inferred=ratings_are is None)


def _infer_rating_kind(name: str, values: Float64Array) -> str:
    """Return the kind that the diagonal shows: no word is more like another than like itself."""
    diagonal = np.diagonal(values)
    off_diagonal = np.where(np.eye(len(diagonal), dtype=bool), np.nan, values)
    tolerance = 1e-6 * np.abs(np.nan_to_num(values)).max()
    rated = diagonal[~np.isnan(diagonal)]
    if len(rated) and (np.abs(rated) <= tolerance).all() and not (off_diagonal < -tolerance).any():
        warn(
            f"{name} is read as distances, since its diagonal is zero. To confirm or correct "
            f"that, give {format_rating_kinds()}."
        )
        return "distances"
    if rated.any() and not (off_diagonal > diagonal[:, None] + tolerance).any():
        return "similarities"
    raise InputError(
        f"{name}: its diagonal does not show whether high values mean alike or different. "
        f"Give {format_rating_kinds()}."
    )

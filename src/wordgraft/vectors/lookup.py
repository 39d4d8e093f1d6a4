"""Looking up query words among a vocabulary's keys, reading only the matching rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from wordgraft._io.inputs import AnyPath
from wordgraft._math.linalg import Float64Array, invert_nonzero
from wordgraft.formats.keys import find_best_rows
from wordgraft.vectors.files import VectorFile, open_vectors
from wordgraft.vectors.keyed import Vectors, VectorSource

VectorsLike = VectorSource | AnyPath


@dataclass(frozen=True, eq=False)
class Lookup:
    """`keys` maps each matched word to its key in `vectors`."""

    keys: Mapping[str, str]
    vectors: Vectors

    def __contains__(self, word: str) -> bool:
        return word in self.keys

    def get_unit_vectors(self, words: Iterable[str]) -> Float64Array:
        """Return unit rows, in float64 so that close cosines keep their order. Zeros stay zero."""
        rows = self.vectors[[self.keys[word] for word in words]].astype(np.float64)
        return rows * invert_nonzero(np.sqrt(np.vecdot(rows, rows)))[:, None]

    def compute_cosines(self, pairs: Sequence[tuple[str, str]]) -> Float64Array:
        """Compute the cosine of each of `pairs` of matched words."""
        rows = {word: row for row, word in enumerate({word for pair in pairs for word in pair})}
        unit_vectors = self.get_unit_vectors(rows)
        first, second = (unit_vectors[[rows[pair[side]] for pair in pairs]] for side in (0, 1))
        # Rounding keeps noise from ranking pairs that are tied, such as a word with itself.
        cosines: Float64Array = np.vecdot(first, second).round(12)
        return cosines


def look_up_words(
    vectors: VectorsLike, words: Iterable[str], language: str | None = None
) -> Lookup:
    """Find each word as `find_best_rows` does, and read the rows of those keys."""
    source = open_vectors(vectors)
    words = list(words)
    return look_up_peeked_words(source, words, language, peek_words(source, words))


def peek_words(source: VectorSource, words: Sequence[str]) -> Vectors | None:
    """Read a file's rows for the likeliest keys of `words`, which usually saves a second pass."""
    return (
        source.prefetch_rows(_list_likely_keys(words)) if isinstance(source, VectorFile) else None
    )


def look_up_peeked_words(
    source: VectorSource, words: Sequence[str], language: str | None, peeked: Vectors | None
) -> Lookup:
    """Match `words`, and take their rows from the result of `peek_words` if it has them all."""
    if peeked and all(word in peeked for word in words):
        # An identical key has priority, so the file's word table is not needed.
        return Lookup({word: word for word in words}, peeked.take(set(words)))
    table = source.get_word_table(language)
    rows = find_best_rows(words, table)
    distinct = sorted(set(rows.values()))
    matched_keys = table["key"].gather(distinct).to_list()
    if peeked is not None and all(key in peeked for key in matched_keys):
        matches = peeked.take(matched_keys)
    else:
        matches = source.select_rows(distinct)
    keys = dict(zip(distinct, matches.keys, strict=True))
    return Lookup({word: keys[row] for word, row in rows.items()}, matches)


def _list_likely_keys(words: Sequence[str]) -> set[str]:
    cases = {*words, *map(str.lower, words)}
    phrases = {word.replace("-", " ").replace("_", " ") for word in cases}
    return cases | {phrase.replace(" ", separator) for phrase in phrases for separator in "-_ "}

"""The report's word search: selecting its words, reading their rows, and finding neighbors."""

import base64
import math
import shlex
import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wordgraft._io.display import escape_control_characters
from wordgraft._math.linalg import find_nonzero_rows
from wordgraft.bundled import bundled_vectors
from wordgraft.errors import InputError
from wordgraft.lexicon import Lexicon, WordNet
from wordgraft.vectors import Block, Vectors, VectorSource
from wordgraft.vectors.files import VectorFile
from wordgraft.vectors.lookup import Lookup, look_up_peeked_words, peek_words
from wordgraft.vectors.neighbors import find_all_neighbors
from wordgraft.vectors.provenance import shorten_names

# These limits bound the size of the page. Neighbors are stored as 16-bit indices.
MAX_WORDS = 25_000
MAX_WORD_LENGTH = 200
NEIGHBOR_COUNT = 10
MAX_COMPARED_WORDS = 2000
MAX_LISTED_NEIGHBORS = 4
MAX_FREQUENT_WORDS = 18_000
MAX_LEXICON_WORDS = 15_000
# In a file that is sorted by frequency, half of the function words precede this row.
FUNCTION_WORD_ROWS = 1000
MIN_FUNCTION_WORDS = 10
# Letters, joined as in "t-shirt", "don't" and "ice cream".
WORD_PATTERN = r"^[\p{L}\p{M}]+(?:[-_ '’][\p{L}\p{M}]+)*$"
# The part of speech and WordNet sense rank of each example. Other languages use the same synsets.
EXAMPLE_SENSES = {
    "tiger": ("n", 1),
    "cheap": ("a", 0),
    "piano": ("n", 0),
    "happy": ("a", 0),
    "turkey": ("n", 0),
    "buy": ("v", 0),
    "apple": ("n", 0),
    "paris": ("n", 0),
}
FILTER_BITS_PER_WORD = 16  # For a false positive rate of 1 in 2,000.
MIN_FILTER_BYTES = 1024
MAX_FILTER_BYTES = 3_000_000
MAX_PROBES = 8
HASH_BATCH_SIZE = 100_000


class BloomFilter(NamedTuple):
    """A file's words, from which search.js tests whether it has a word that the page omits."""

    bits: bytes
    probes: int
    error_rate: float

    @classmethod
    def from_forms(cls, forms: pl.Series) -> Self:
        """Build the filter of normalized words. `mayContain` in search.js has the same hashes."""
        forms = forms.drop_nulls()
        byte_count = len(forms) * FILTER_BITS_PER_WORD // 8
        size = 8 * min(max(byte_count, MIN_FILTER_BYTES), MAX_FILTER_BYTES)
        probes = min(max(round(math.log(2) * size / max(len(forms), 1)), 1), MAX_PROBES)
        bits = np.zeros(size, bool)
        for start in range(0, len(forms), HASH_BATCH_SIZE):
            encoded = forms.slice(start, HASH_BATCH_SIZE).cast(pl.Binary).to_list()
            hashes = np.fromiter(map(zlib.crc32, encoded), np.uint32)
            for _ in range(probes):
                # Use the high bits: the low bits of a linear congruential generator are weak.
                bits[hashes.astype(np.int64) * size >> 32] = True
                hashes = hashes * np.uint32(1_664_525) + np.uint32(1_013_904_223)
        error_rate = (np.count_nonzero(bits) / size) ** probes
        return cls(np.packbits(bits, bitorder="little").tobytes(), probes, float(error_rate))


class WordSelection(NamedTuple):
    """Candidate words in order of priority, and the synonyms for each of `EXAMPLE_SENSES`."""

    candidates: list[str]
    examples: list[list[str]]
    has_word_keys: bool
    """False if most keys are identifiers, such as "m356"."""


class Excerpt(NamedTuple):
    """The rows that the page needs of one source, and a summary of the whole source."""

    name: str
    is_file: bool
    lookup: Lookup
    row_count: int
    word_filter: BloomFilter
    form_hashes: pl.Series
    """The hash of each key's normal form."""


class WordSearch(NamedTuple):
    """The searchable keys, most frequent first, and how their neighbors changed."""

    keys: list[str]
    neighbor_count: int
    kept_counts: NDArray[np.intp]
    """The number of unchanged neighbors for each of the first `MAX_COMPARED_WORDS` keys."""
    other_kept_counts: NDArray[np.intp]
    """The same for the remaining keys."""
    changes: list[tuple[str, int, list[str], list[str]]]
    """Each changed word of `kept_counts`, its count, and its neighbors before and after."""
    script_data: dict[str, object]


def select_words(
    head: pl.DataFrame, lexicon: Lexicon | None, task_words: list[str]
) -> WordSelection:
    """Rank the words to search. `head` is the word table of a file's first rows."""
    all_keys = head.drop_nulls("word")["key"].to_list()  # With numbers and identifiers.
    ranked = head.filter(pl.col("word").str.contains(WORD_PATTERN))["word"].to_list()
    has_word_keys = lexicon is not None or 2 * len(ranked) > len(all_keys)
    if not has_word_keys:
        ranked = all_keys
    examples = []
    if lexicon is not None:
        examples = [_translate_example(lemma, lexicon) for lemma in EXAMPLE_SENSES]
        if not _is_sorted_by_frequency(head, lexicon):
            ranked = _list_frequent_words(lexicon) + ranked
    ranked = list(dict.fromkeys(ranked))
    candidates = [
        *ranked[:MAX_FREQUENT_WORDS],
        *(word for synonyms in examples for word in synonyms),
        *task_words,
        *ranked[MAX_FREQUENT_WORDS:],
        *all_keys,
    ]
    return WordSelection(list(dict.fromkeys(candidates)), examples, has_word_keys)


def read_excerpts(
    sources: Mapping[str, VectorSource], words: Sequence[str], language: str | None
) -> list[Excerpt]:
    """Read the rows of `words` from each source, usually in one pass per file."""
    excerpts = []
    by_key_hash: dict[bytes, Excerpt] = {}
    for name, source in zip(shorten_names(sources, keep_paths=True), sources.values(), strict=True):
        prefetched = peek_words(source, words)
        # An enriched file has the keys of its input, so they are matched only once.
        if previous := by_key_hash.get(key_hash := source.hash_keys()):
            keys = previous.lookup.vectors.keys
            rows = prefetched if prefetched and all(key in prefetched for key in keys) else source
            lookup = Lookup(previous.lookup.keys, rows.take(keys))
            key_summary = previous.row_count, previous.word_filter, previous.form_hashes
        else:
            lookup = look_up_peeked_words(source, words, language, prefetched)
            forms = source.get_word_table(language)["form"]
            key_summary = len(forms), BloomFilter.from_forms(forms), forms.drop_nulls().hash()
        excerpts.append(Excerpt(name, isinstance(source, VectorFile), lookup, *key_summary))
        by_key_hash[key_hash] = excerpts[-1]
        source.clear_word_tables()
    return excerpts


def count_dropped_words(old: Excerpt, new: Excerpt) -> int:
    """Count the keys of `old` that `new` lacks in any spelling, or has as zeros in its excerpt."""
    old_zeros, new_zeros = (_list_zero_words(excerpt.lookup) for excerpt in (old, new))
    zeroed_keys = {old.lookup.keys[word] for word in new_zeros - old_zeros if word in old.lookup}
    return len(zeroed_keys) + int((~old.form_hashes.is_in(new.form_hashes.implode())).sum())


def build_word_search(
    old: Excerpt, new: Excerpt, words: WordSelection, language: str | None
) -> WordSearch:
    """Find each searchable word's neighbors among the searchable words, before and after."""
    old_vectors, new_vectors = _select_shared_rows(old.lookup, new.lookup, words.candidates)
    count = min(NEIGHBOR_COUNT, len(old_vectors) - 1)
    spaces = [_find_neighbors(vectors, count) for vectors in (old_vectors, new_vectors)]
    before, after = (indices for indices, _ in spaces)  # Each is (word_count, count).
    kept_counts, other_kept_counts = np.split(
        np.count_nonzero(before[:, :, None] == after[:, None, :], axis=(1, 2)), [MAX_COMPARED_WORDS]
    )
    labels = [escape_control_characters(key) for key in old_vectors.keys]
    changes = []
    for row in np.argsort(kept_counts, kind="stable"):
        if kept_counts[row] < count:
            old_neighbors = [labels[index] for index in before[row, :MAX_LISTED_NEIGHBORS]]
            new_neighbors = [labels[index] for index in after[row, :MAX_LISTED_NEIGHBORS]]
            changes.append((labels[row], int(kept_counts[row]), old_neighbors, new_neighbors))
    table = old_vectors.get_word_table(language)
    plain_words = table["word"].fill_null(table["key"])  # "dog" for /c/en/dog and dog_NOUN.
    file_names = escape_control_characters(shlex.join([old.name, new.name]))
    script_data: dict[str, object] = {
        "words": labels,
        "plainWords": None if plain_words.equals(table["key"]) else plain_words.to_list(),
        "count": count,
        "spaces": [
            {"rows": _encode_base64(rows.tobytes()), "cosines": _encode_base64(cosines.tobytes())}
            for rows, cosines in spaces
        ],
        "examples": [labels[row] for row in _find_example_rows(words, old.lookup, old_vectors)],
        "filters": [
            {"bits": _encode_base64(bits), "probes": probes, "errorRate": error_rate}
            for bits, probes, error_rate in dict.fromkeys([old.word_filter, new.word_filter])
        ],
        "files": file_names if old.is_file and new.is_file else "BEFORE AFTER",
    }
    return WordSearch(old_vectors.keys, count, kept_counts, other_kept_counts, changes, script_data)


def _list_zero_words(lookup: Lookup) -> set[str]:
    is_nonzero = find_nonzero_rows(lookup.vectors.matrix)
    return {word for word, key in lookup.keys.items() if not is_nonzero[lookup.vectors.index[key]]}


def _is_sorted_by_frequency(head: pl.DataFrame, lexicon: Lexicon) -> bool:
    forms = head.with_columns(lexicon.fold(pl.col("form"))).unique("form", keep="first")
    rows = forms.filter(pl.col("form").is_in(lexicon.function_words))["row"]
    early_count = int((rows < FUNCTION_WORD_ROWS).sum())
    return early_count >= MIN_FUNCTION_WORDS and 2 * early_count > len(rows)


def _list_frequent_words(lexicon: Lexicon) -> list[str]:
    """Rank the lexicon's words by sense frequency. For English, the bundled sample comes first."""
    totals = lexicon.senses.group_by("spelling").agg(pl.col("weight").sum().round(6))
    words = totals.sort(-pl.col("weight"), "spelling")["spelling"].head(MAX_LEXICON_WORDS)
    if lexicon.language != "en":
        return words.to_list()
    sample = pl.Series(bundled_vectors("sample").keys)
    # The sample has no compounds, so add WordNet's hyphenated nouns and its attested phrases.
    is_hyphenated = pl.col("lemma").str.contains("^[a-z]+-[a-z]+$")
    is_attested_phrase = pl.col("lemma").str.contains("_") & (pl.col("count") > 0)
    compounds = WordNet.bundled().senses.filter(is_hyphenated | is_attested_phrase, pos="n")
    return [*sample.filter(sample.str.contains(WORD_PATTERN)), *compounds["spelling"], *words]


def _translate_example(lemma: str, lexicon: Lexicon) -> list[str]:
    pos, rank = EXAMPLE_SENSES[lemma]
    synset = WordNet.bundled().senses.filter(lemma=lemma, pos=pos, rank=rank)["synset"][0]
    senses = lexicon.senses.filter(concept=synset)
    if lexicon.language == "en":
        senses = senses.filter(form=lemma)
    return senses.filter(pl.col("rank") == pl.col("rank").min())["spelling"].to_list()


def _select_shared_rows(old: Lookup, new: Lookup, candidates: list[str]) -> tuple[Vectors, Vectors]:
    """Return aligned rows for the first `candidates` with a distinct nonzero row in both."""
    zero_words = _list_zero_words(old) | _list_zero_words(new)
    key_pairs: dict[str, str] = {}
    used_new_keys = set()
    for word in candidates:
        if word not in old or word not in new or len(key_pairs) == MAX_WORDS:
            continue
        old_key, new_key = old.keys[word], new.keys[word]
        is_unused = old_key not in key_pairs and new_key not in used_new_keys
        if is_unused and word not in zero_words and len(old_key) <= MAX_WORD_LENGTH:
            key_pairs[old_key] = new_key
            used_new_keys.add(new_key)
    if len(key_pairs) < 2:
        raise InputError(
            f"{old.vectors.name} and {new.vectors.name} have too few words in common to compare. "
            "Pass the same vectors before and after a change."
        )
    return old.vectors.take(list(key_pairs)), new.vectors.take(list(key_pairs.values()))


def _find_neighbors(vectors: Vectors, count: int) -> tuple[NDArray[np.uint16], NDArray[np.int8]]:
    """Return neighbor indices and cosines in hundredths, each of shape (word_count, count)."""
    nearest = find_all_neighbors(Block(vectors.keys, vectors.matrix), count)
    indices = [[vectors.index[key] for key, _ in neighbors] for neighbors in nearest]
    cosines = [[round(100 * cosine) for _, cosine in neighbors] for neighbors in nearest]
    return np.array(indices, "<u2"), np.array(cosines, np.int8)


def _find_example_rows(words: WordSelection, lookup: Lookup, vectors: Vectors) -> list[int]:
    """Return the row of the most frequent synonym of each example, or else the first rows."""
    example_rows = []
    for synonyms in words.examples:
        keys = [lookup.keys[word] for word in synonyms if word in lookup]
        if rows := [vectors.index[key] for key in keys if key in vectors]:
            example_rows.append(min(rows))
    return list(dict.fromkeys(example_rows) or range(min(len(EXAMPLE_SENSES), len(vectors))))


def _encode_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()

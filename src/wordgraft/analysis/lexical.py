"""The lexicon that fits some vectors, and its abstractness, categories, antonyms and synonyms."""

from collections.abc import Collection
from functools import cache
from itertools import pairwise

import numpy as np
import polars as pl

from wordgraft._math.linalg import Float64Array
from wordgraft._math.sparse import build_sparse
from wordgraft.errors import InputError, quote
from wordgraft.lexicon import Lexicon, WordNet
from wordgraft.lexicon.detection import detect_language, resolve_lexicon
from wordgraft.lexicon.languages import load_lexicon
from wordgraft.lexicon.wordnet import load_english_lexicon
from wordgraft.vectors import Vectors, VectorSource

# WordNet's closest match for the birds and land vehicles of Both et al. These two nouns are looked
# up in English for every language.
DEFAULT_CATEGORIES = ("bird", "wheeled vehicle")
# A word with more senses belongs to a category only through its most frequent noun sense.
MAX_MEMBER_SENSES = 5
MAX_WORDNET_DEPTH = 20
HEAD_ROWS = 30_000
# Below 1, because a file may be sorted with another collation than Python's.
MIN_SORTED_FRACTION = 0.75
SORT_TEST_KEYS = 50
# Up to about half of another language's words are also English words.
MIN_ENGLISH_FRACTION = 0.8


def read_head(source: VectorSource) -> Vectors:
    """Read the first `HEAD_ROWS` rows."""
    blocks = []
    row_count = 0
    for block in source.blocks():
        blocks.append(block)
        row_count += len(block.keys)
        if row_count >= HEAD_ROWS:
            break
    head = Vectors.from_blocks(blocks, source.width, source.name, row_count)
    return head if row_count <= HEAD_ROWS else head.select_rows(range(HEAD_ROWS))


def detect_lexicon(
    source: VectorSource, language: str | None, head: Vectors | None = None
) -> Lexicon | None:
    """Return the lexicon of `language`, else the one that fits `source`, else None.

    The whole source is read only if `head`, the result of `read_head`, is inconclusive.
    """
    if language is not None:
        return resolve_lexicon(source, language)
    if head is None:
        head = read_head(source)
    is_complete = len(head) < HEAD_ROWS
    # The head of an alphabetical Russian file may contain only English words.
    if is_complete or not _is_alphabetical(head):
        language = detect_language(head, quiet=True)
    if language is None and not is_complete:
        language = detect_language(source, quiet=True)
    if language is not None:
        return load_lexicon(language)
    return load_english_lexicon() if is_complete and _has_english_keys(head) else None


def get_key_language(lexicon: Lexicon | None) -> str | None:
    """Return the language code to look up in keys such as /c/fr/chat."""
    return None if lexicon is None else lexicon.language.partition("+")[0]


@cache
def abstractness(word: str, language: str = "en") -> float | None:
    """Return the depth of the hyponym tree under a word's senses, from 1 for a leaf.

    Depth is the mean over the tree's leaves, and sense n of a part of speech has weight 1 / n.
    Of the definitions that Both et al.'s text allows, this one is closest to their Tables 4 and 5.

    Args:
        word: A word or one of its inflections.
        language: The code of its language, such as "de".

    Returns:
        The weighted mean depth, or None if the lexicon lacks `word`.

    Raises:
        InputError: No lexicon is bundled for `language`.
    """
    lexicon = load_lexicon(language)
    lemma_value = _compute_lemma_abstractness(language).get(lexicon.normalize_words([word])[0])
    return lemma_value or compute_abstractness([word], lexicon).get(word)


def compute_abstractness(words: Collection[str], lexicon: Lexicon) -> dict[str, float]:
    """Return `abstractness` for each of `words` that `lexicon` has."""
    forms = lexicon.normalize_words(words)
    direct = lexicon.senses.filter(pl.col("form").is_in(forms.implode()))
    inflections = lexicon.find_inflections(
        forms.filter(~forms.is_in(direct["form"].implode())).unique()
    )
    inflections = inflections.unique(["form", "sense"])
    inflected = lexicon.senses[inflections["sense"]].with_columns(inflections["form"])
    senses = pl.concat([direct, inflected]).sort("form", "concept")
    senses = senses.with_columns(depth=_compute_depths()[senses["concept"].to_numpy()])
    weight = 1 / (1 + pl.col("rank"))
    means = senses.group_by("form").agg((weight * pl.col("depth")).sum() / weight.sum())
    by_form = dict(means.iter_rows())
    return {word: by_form[form] for word, form in zip(words, forms, strict=True) if form in by_form}


def category_words(category: str, language: str = "en") -> list[str]:
    """Return a language's words for all hyponyms of a category.

    Args:
        category: A synset id such as n01503061, or a noun of that language or of English, which
            selects its most frequent sense.
        language: The code of the language, such as "de".

    Returns:
        The words, in alphabetical order.

    Raises:
        InputError: The lexicon has no such noun or synset.
    """
    return list_members(category, load_lexicon(language))


def list_members(category: str, lexicon: Lexicon) -> list[str]:
    """Return `category_words` for a loaded lexicon."""
    hyponyms = WordNet.bundled().descendants(_find_synset(category, lexicon))
    is_hyponym = pl.col("concept").is_in(hyponyms)
    forms = lexicon.senses.filter(is_hyponym)["form"]
    senses = lexicon.senses.filter(pl.col("form").is_in(forms.implode()))
    has_few_senses = pl.col("concept").n_unique().over("form") <= MAX_MEMBER_SENSES
    is_main_sense = (is_hyponym & (pl.col("rank") == 0)).any().over("form")
    members = senses.filter(is_hyponym, has_few_senses | is_main_sense)
    return members["spelling"].unique().sort().to_list()


def list_homonyms(words: list[str], lexicon: Lexicon) -> list[str]:
    """Return the words that have senses in several of WordNet's lexicographer files."""
    lexfiles = WordNet.bundled().synsets["lexfile"].gather(lexicon.senses["concept"])
    senses = lexicon.senses.with_columns(lexfiles)
    forms = set(senses.filter(pl.col("lexfile").n_unique().over("form") > 1)["form"])
    return [
        word
        for word, form in zip(words, lexicon.normalize_words(words), strict=True)
        if form in forms
    ]


def antonym_pairs(pos: str = "a", language: str = "en") -> list[tuple[str, str]]:
    """Return direct antonyms in both orders; outside English, the words of antonymous synsets.

    Args:
        pos: The part of speech: n, v, a or r. ViEW uses adjectives.
        language: The code of the language, such as "de".

    Returns:
        The pairs of words, in alphabetical order.

    Raises:
        InputError: No lexicon is bundled for `language`.
    """
    lexicon = load_lexicon(language)
    links, node = lexicon.antonyms, "sense"
    if links.is_empty():
        links, node = lexicon.concepts.links.filter(relation="antonym"), "concept"
    words = lexicon.senses.with_row_index("sense").filter(pos=pos).select(node, "spelling")
    pairs = links.join(words, left_on="source", right_on=node)
    return _list_pairs(pairs.join(words, left_on="target", right_on=node))


def synonym_pairs(pos: str = "n", language: str = "en") -> list[tuple[str, str]]:
    """Return pairs of words that share a synset, in both orders.

    Args:
        pos: The part of speech: n, v, a or r. ViEW uses nouns.
        language: The code of the language, such as "de".

    Returns:
        The pairs of words, in alphabetical order.

    Raises:
        InputError: No lexicon is bundled for `language`.
    """
    senses = load_lexicon(language).senses.filter(pos=pos).select("concept", "spelling")
    return _list_pairs(senses.join(senses, on="concept"))


def _list_pairs(joined: pl.DataFrame) -> list[tuple[str, str]]:
    pairs = joined.select("spelling", "spelling_right").unique().iter_rows()
    return sorted((first, second) for first, second in pairs if first != second)


def _is_alphabetical(vectors: Vectors) -> bool:
    # Compare distant keys, because words of equal frequency are often in alphabetical order too.
    keys = vectors.keys[:: len(vectors) // SORT_TEST_KEYS]
    return sum(first < second for first, second in pairwise(keys)) > MIN_SORTED_FRACTION * len(keys)


def _has_english_keys(vectors: Vectors) -> bool:
    """Test by spelling, for vectors that are too few or too noisy for `detect_language`."""
    forms = vectors.get_word_table().filter(pl.col("form").str.contains(r"^[\p{L}_]+$"))["form"]
    known_count = load_english_lexicon().contains_forms(forms).sum()
    return len(forms) > 0 and known_count >= MIN_ENGLISH_FRACTION * len(forms)


def _find_synset(category: str, lexicon: Lexicon) -> int:
    if (row := lexicon.concepts.find_indices(pl.Series([category]))[0]) is not None:
        return int(row)
    english = load_english_lexicon()
    for candidate in [english] if category in DEFAULT_CATEGORIES else [lexicon, english]:
        senses = candidate.senses.filter(form=candidate.normalize_words([category])[0], pos="n")
        if len(senses):
            return int(senses.sort("rank", -pl.col("weight"), "concept")["concept"][0])
    raise InputError(
        f'{lexicon.name} has no noun or synset {quote(category)}. Use a noun such as "bird".'
    )


@cache
def _compute_lemma_abstractness(language: str) -> dict[str, float]:
    """Compute all lemmas in one query, so that calling `abstractness` in a loop is fast."""
    lexicon = load_lexicon(language)
    return compute_abstractness(lexicon.senses["form"].unique().to_list(), lexicon)


@cache
def _compute_depths() -> Float64Array:
    """Return for each synset the mean length, in synsets, of its hyponym paths to a leaf."""
    wordnet = WordNet.bundled()
    children = build_sparse(*wordnet.links("hyponym"), 1, (len(wordnet), len(wordnet)))
    # (synset_count,): the number of paths of the current length from each synset to a leaf.
    path_counts = (children.sum(axis=1) == 0).astype(np.float64)
    total_paths, total_length = np.zeros((2, len(wordnet)))
    for length in range(1, MAX_WORDNET_DEPTH + 1):
        total_paths += path_counts
        total_length += length * path_counts
        path_counts = children @ path_counts
    return np.asarray(total_length / total_paths)

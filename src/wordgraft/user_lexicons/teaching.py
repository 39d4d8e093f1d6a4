"""Apply user lexicons to a fitted graft. Only their terms, inflections and spellings move."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import mode

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from wordgraft._math.batches import compute_in_batches, compute_paired_dots
from wordgraft._math.linalg import (
    Indices,
    Matrix,
    compute_norms,
    find_nonzero_rows,
    normalize_rows,
    scale_to_norms,
)
from wordgraft._math.linear_maps import fit_rotation
from wordgraft._math.sparse import (
    build_sparse,
    compute_mean_directions,
    multiply_dense,
    scale_sparse_columns,
    scale_sparse_rows,
    sum_rows,
)
from wordgraft.composition.space import Composer, Phrases, Space
from wordgraft.graft.builder import add_rows, set_directions
from wordgraft.graft.graft import Graft
from wordgraft.lexicon import Concepts, Lexicon
from wordgraft.lexicon.inheritance import compute_inheritance
from wordgraft.lexicon.vocabulary import Vocabulary
from wordgraft.user_lexicons.parsing import PARENT
from wordgraft.user_lexicons.positions import SUBWORD_CONFIDENCE, WORD_CONFIDENCE, TermPositions
from wordgraft.vectors import Vectors, VectorSource

_MIN_CASE_FRACTION = 0.98  # A few keys, such as <UNK>, differ in case from the rest of any file.


@dataclass(frozen=True, eq=False)
class LexiconResult:
    """The result of applying one lexicon."""

    lexicon: Lexicon
    taught: frozenset[str]
    """The keys that were moved or added."""
    unmatched: pl.Series
    """The terms that have no row in the output."""


def keep_rows(graft: Graft, composer: Composer, rows: Indices) -> Graft:
    """Map the input's `rows` into the graft's space by a rotation alone, so they learn nothing."""
    before = Space.from_source(composer.source, [rows], composer.sample_rows())
    after = Space.from_source(before.vectors, [], before.sample_indices, graft.transform)
    inputs = before.center_rows(before.matrix)
    rotation = fit_rotation(inputs[after.row_indices], after.center_rows(after.matrix))
    indices = np.searchsorted(before.row_indices, rows)
    indices = indices[find_nonzero_rows(inputs[indices])]
    kept = before.vectors.select_rows(indices)
    rotated = after.uncenter_rows(normalize_rows(inputs[indices] @ rotation))
    return replace(
        set_directions(graft, kept, rotated),
        taught_words=[word for word in graft.taught_words if word not in kept],
        taught_by={name: words.difference(kept) for name, words in graft.taught_by.items()},
    )


def apply_lexicons(
    graft: Graft, composer: Composer, lexicons: Sequence[Lexicon], add_words: bool
) -> tuple[Graft, list[LexiconResult]]:
    """Apply `lexicons` to `graft`, which was fitted on `composer.source`."""
    lexicon = _concatenate_lexicons(lexicons, composer.lexicon)
    vocabulary = _match_terms(composer.words, lexicon, composer.lexicon)
    senses = lexicon.senses.with_row_index("sense")
    missing = senses.join(vocabulary.best_matches, on="sense", how="anti", maintain_order="left")
    new_terms = missing.unique("form", keep="first", maintain_order=True)
    # A term such as "IT", whose key was excluded, must not be composed from that key either.
    is_excluded = new_terms["form"].is_in(composer.words["form"].implode())
    phrases = composer.tokenize_phrases(new_terms["spelling"].set(is_excluded, ""))
    definitions = composer.weight_definitions(lexicon.definitions, len(lexicon.concepts))

    matched_rows = vocabulary.matches["row"]
    rows: list[ArrayLike] = [matched_rows, phrases.token_counts.indices, definitions.indices]
    space = Space.from_source(composer.source, rows, composer.sample_rows(), graft.transform)
    before = space.center_rows(space.matrix)
    vocabulary = _disambiguate_case(_select_rows(vocabulary, space.row_indices), before)

    # A term's index refers to `before`, followed by `new_terms`.
    row_count = len(before)
    new_indices = new_terms.select("form", term=pl.int_range(pl.len()) + row_count)
    matched = vocabulary.best_matches.select("sense", term=pl.col("row").cast(pl.Int64))
    terms = pl.concat([matched, missing.join(new_indices, on="form").select("sense", "term")])
    senses = senses.join(terms, on="sense", maintain_order="left")
    defined = np.flatnonzero(sum_rows(definitions))
    after = _initialize_positions(lexicon, senses, space, before, phrases).apply_relations(
        compute_mean_directions(space.select_columns(definitions[defined]), before), defined
    )

    moved, moved_rows = _propagate_offsets(vocabulary, before, after[:row_count])
    moved_vectors = space.vectors.select_rows(moved)
    graft = set_directions(graft, moved_vectors, space.uncenter_rows(moved_rows))
    taught = dict(zip(moved.tolist(), moved_vectors.keys, strict=True))
    if add_words:
        keys = format_keys(new_terms["spelling"], composer.source, composer.words)
        keys = keys.set(pl.Series(~find_nonzero_rows(after[row_count:])), None)
        graft = _add_rows(graft, keys, after[row_count:], space, phrases)
        taught |= {index: key for index, key in enumerate(keys, row_count) if key is not None}
    taught_words = list(dict.fromkeys([*graft.taught_words, *taught.values()]))
    results = _summarize_lexicons(lexicons, senses, vocabulary, taught)
    return replace(graft, taught_words=taught_words), results


def _concatenate_lexicons(lexicons: Sequence[Lexicon], bundled: Lexicon) -> Lexicon:
    """Join `lexicons` into one that has the normalization and lemmatizer of `bundled`."""
    senses, links, definitions = [], [], []
    offset = 0
    for lexicon in lexicons:
        senses.append(lexicon.senses.with_columns(pl.col("concept") + offset))
        links.append(lexicon.concepts.links.with_columns(pl.col("source", "target") + offset))
        definitions.append(lexicon.definitions.with_columns(pl.col("concept") + offset))
        offset += len(lexicon.concepts)
    return Lexicon(
        name="user lexicons",
        language=bundled.language,
        concepts=Concepts(pl.concat(part.concepts.ids for part in lexicons), pl.concat(links)),
        senses=pl.concat(senses).with_columns(bundled.fold(pl.col("form"))),
        definitions=pl.concat(definitions),
        fold=bundled.fold,
        lemmatize=bundled.lemmatize,
        content_pattern=".",
    )


def _match_terms(words: pl.DataFrame, lexicon: Lexicon, bundled: Lexicon) -> Vocabulary:
    """Match a word table with `lexicon`. An `owner` is always the term, never an inflection."""
    senses = lexicon.senses.with_columns(_infer_parts_of_speech(lexicon, bundled))
    # The inferred part of speech selects inflections, but must not exclude a tagged key.
    untagged = words.with_columns(pos=pl.lit(None, pl.String))
    vocabulary = Vocabulary.from_words(untagged, replace(lexicon, senses=senses))
    matches = vocabulary.matches
    # "IT" is not "it", and "as" is no plural of "a".
    is_function_word = bundled.is_function_word(pl.lit(words["form"].gather(matches["row"])))
    needs_exact_key = is_function_word | pl.col("sense").is_in(_find_acronyms(lexicon, bundled))
    matches = matches.filter(~needs_exact_key | (pl.col("word") == pl.col("spelling")))
    matches = _assign_owners(matches.filter(~pl.col("inflected").first().over("sense")))

    # Categories are named in the plural, so "Kettles" also matches "kettle".
    labels = replace(vocabulary, matches=matches).best_matches.filter(_is_in_taxonomy(lexicon))
    labels = labels.with_columns(words["form"].gather(labels["row"])).drop("row", "word")
    lemmas = bundled.find_inflections(labels["form"].unique())
    nouns = lemmas.filter(bundled.senses["pos"].gather(lemmas["sense"]).cast(pl.String) == "n")
    nouns = nouns.filter(bundled.is_content_word(pl.col("lemma"))).select("form", "lemma").unique()
    keys = vocabulary.words.select("row", "word", lemma="form")
    singulars = labels.join(nouns, on="form").join(keys, on="lemma").with_columns(inflected=True)
    singulars = singulars.select(matches.columns).sort("sense", "row")
    return replace(vocabulary, matches=pl.concat([matches, singulars]))


def _find_acronyms(lexicon: Lexicon, bundled: Lexicon) -> list[int]:
    """Return the senses such as "COLD" beside "lung disease", whose form is an ordinary word.

    Synonyms are exempt if `bundled` lists the acronym too ("PIN"). An ontology was not written for
    this vocabulary, so there the acronym must also be the form's main usage ("DNA", not "ADD").
    """
    is_upper = pl.col("spelling").str.contains(r"^\p{Lu}{2,}$")
    has_lowercase = pl.col("spelling").str.contains(r"\p{Ll}").any().over("concept")
    acronyms = lexicon.senses.with_row_index("sense").filter(is_upper & has_lowercase)
    if acronyms.is_empty():
        return []
    fraction = pl.col("weight").filter(is_upper).sum() / pl.sum("weight")
    usage = bundled.senses.join(acronyms, "form", "semi").group_by("form").agg(fraction=fraction)
    acronyms = acronyms.filter(bundled.contains_forms(acronyms["form"])).join(usage, "form", "left")
    is_ordinary = pl.col("fraction").fill_null(0) <= 0.5 * _is_in_taxonomy(lexicon)
    return acronyms.filter(is_ordinary)["sense"].to_list()


def _infer_parts_of_speech(lexicon: Lexicon, bundled: Lexicon) -> pl.Series:
    """Return the dominant `pos` of each sense's concept: "torch, flashlight" skips "torching"."""
    fraction = pl.col("weight") / pl.sum("weight").over("form")
    terms = lexicon.senses.select("form", "concept")
    usage = terms.join(bundled.senses.select("form", "pos", fraction), on="form", how="left")
    usage = usage.with_columns(pl.col("pos").fill_null("n"), pl.col("weight").fill_null(1))
    totals = usage.group_by("concept", "pos").agg(pl.sum("weight").round(6))
    ranked = totals.sort("weight", pl.col("pos") == "n", "pos", descending=True)
    dominant = ranked.unique("concept", keep="first")
    return terms.join(dominant, on="concept", how="left", maintain_order="left")["pos"]


def _is_in_taxonomy(lexicon: Lexicon) -> pl.Expr:
    tree = lexicon.concepts.links.filter(relation=PARENT)
    return pl.col("concept").is_in(pl.concat([tree["source"], tree["target"]]).implode())


def _assign_owners(matches: pl.DataFrame) -> pl.DataFrame:
    return matches.with_columns(
        owner=pl.col("row").first().over("sense"), owner_word=pl.col("word").first().over("sense")
    )


def _select_rows(vocabulary: Vocabulary, rows: Indices) -> Vocabulary:
    """Restrict `vocabulary` to the sorted `rows`, which include all matches, and renumber them."""
    matches = vocabulary.matches.with_columns(
        pl.Series(name, np.searchsorted(rows, vocabulary.matches[name]), pl.UInt32)
        for name in ("row", "owner")
    )
    return replace(vocabulary.extend_words(vocabulary.words[rows]), matches=matches)


def _disambiguate_case(vocabulary: Vocabulary, unit_vectors: Matrix) -> Vocabulary:
    """Match a label such as "Apple" to "apple" or "Apple", whichever is closer to its branch."""
    matches, best = vocabulary.matches, vocabulary.best_matches
    concepts = vocabulary.lexicon.concepts
    is_capitalized = pl.col("spelling").str.contains(r"^\p{Lu}\p{Ll}")
    is_label = _is_in_taxonomy(vocabulary.lexicon) & is_capitalized
    indices = np.flatnonzero(matches.select(is_label & pl.col("sense").is_duplicated()))
    if not len(indices):
        return vocabulary
    tree = concepts.links.filter(relation=PARENT)
    terms = build_sparse(best["concept"], best["row"], 1, (len(concepts), len(vocabulary)))
    parents = build_sparse(tree["source"], tree["target"], 1, (len(concepts), len(concepts)))
    children = parents.T.tocsr() @ terms
    ambiguous, inverse = np.unique(matches["concept"].gather(indices), return_inverse=True)
    parents = parents[ambiguous]
    branches = np.unique(parents.indices)
    # (ambiguous_count, dimension). Siblings are summed per parent, since pairs are quadratic.
    child_sums = multiply_dense(children[branches], unit_vectors)
    contexts = multiply_dense(parents[:, branches], child_sums)
    self_weights = scale_sparse_rows(terms[ambiguous], sum_rows(parents))
    contexts += multiply_dense(parents @ terms + children[ambiguous] - self_weights, unit_vectors)
    candidates = matches["row"].gather(indices)
    scores = np.zeros(len(matches))
    scores[indices] = compute_paired_dots(unit_vectors, candidates, contexts, inverse)
    ranked = matches.sort("sense", "inflected", pl.Series(-scores), maintain_order=True)
    return replace(vocabulary, matches=_assign_owners(ranked))


def _initialize_positions(
    lexicon: Lexicon, senses: pl.DataFrame, space: Space, unit_vectors: Matrix, phrases: Phrases
) -> TermPositions:
    """Start each key at its own row, and each new term at the mean of its tokens."""
    token_means = compute_mean_directions(space.select_columns(phrases.token_counts), unit_vectors)
    rows = np.vstack([unit_vectors, token_means])
    token_confidence = np.where(phrases.has_whole_words, WORD_CONFIDENCE, SUBWORD_CONFIDENCE)
    confidence = np.concatenate([np.ones(len(unit_vectors)), token_confidence])
    shape = len(rows), len(lexicon.concepts)
    membership = build_sparse(senses["term"], senses["concept"], 1, shape).sign()
    return TermPositions(lexicon.concepts, membership, rows, confidence * find_nonzero_rows(rows))


def _propagate_offsets(
    vocabulary: Vocabulary, before: Matrix, after: Matrix
) -> tuple[Indices, Matrix]:
    """Add each term's offset to its inflections and spellings, overwriting `after`.

    Both matrices are (row_count, dimension). Return the moved rows' indices and unit vectors.
    """
    offsets = np.subtract(after, before, out=after)
    has_offset = find_nonzero_rows(offsets)
    is_term = np.isin(np.arange(len(before)), vocabulary.best_matches["row"])
    terms = np.flatnonzero(is_term & has_offset)
    weights = scale_sparse_columns(compute_inheritance(vocabulary, before), has_offset)
    weights = scale_sparse_rows(weights, (~is_term).astype(np.float64))
    weights = weights + build_sparse(terms, terms, 1, weights.shape)
    moved = np.flatnonzero((sum_rows(weights) > 0) & find_nonzero_rows(before))

    def move_batch(batch: slice) -> Matrix:
        return normalize_rows(before[moved[batch]] + weights[moved[batch]] @ offsets)

    return moved, compute_in_batches(move_batch, len(moved), before.shape[1])


def format_keys(spellings: pl.Series, source: VectorSource, word_table: pl.DataFrame) -> pl.Series:
    """Write `spellings` in the case and notation of the input's keys. A duplicate key is null."""
    words = word_table.drop_nulls("word")
    cased = words["word"].filter(words["word"].str.contains(r"[\p{Lu}\p{Ll}]"))
    keys = spellings
    if (cased == cased.str.to_lowercase()).sum() >= _MIN_CASE_FRACTION * len(cased) > 0:
        keys = keys.str.to_lowercase()
    elif (cased == cased.str.to_uppercase()).sum() >= _MIN_CASE_FRACTION * len(cased) > 0:
        keys = keys.str.to_uppercase()
    if (tokenizer := source.tokenizer) is not None:
        from tokenizers import Tokenizer

        # A tokenizer cannot have one spelling both as a subword and as a word.
        keys = keys.set(keys.is_in(list(Tokenizer.from_str(tokenizer.text).get_vocab())), None)
    else:
        if words["word"].str.contains(" ").sum() <= words["word"].str.contains("_").sum():
            keys = keys.str.replace_all(" ", "_")
        # Copy the most common affixes of nouns, as in /c/en/dog and dog_NOUN.
        nouns = words.filter(pl.col("key") != pl.col("word"), pl.col("pos").fill_null("n") == "n")
        sample = nouns.gather_every(1 + len(nouns) // 1000).select("key", "word").iter_rows()
        affixes = [key.rpartition(word)[::2] for key, word in sample if word]
        prefix, suffix = mode(affixes or [("", "")])
        keys = prefix + keys + suffix
    return keys.set(keys.is_in(word_table["key"].implode()) | ~keys.is_first_distinct(), None)


def _add_rows(graft: Graft, keys: pl.Series, rows: Matrix, space: Space, phrases: Phrases) -> Graft:
    """Append each of the centered `rows` whose entry in `keys` is not null."""
    indices = keys.is_not_null().arg_true().to_numpy()
    if not len(indices):
        return graft
    norms = np.full(len(indices), space.median_norm)
    if space.vectors.tokenizer is not None:
        # The new token replaces several, and needs their combined weight in a text.
        replaced = compute_norms(space.select_columns(phrases.token_counts[indices]) @ space.matrix)
        norms = np.where(replaced > 0, replaced, norms)
    added = Vectors(keys.drop_nulls(), scale_to_norms(space.uncenter_rows(rows[indices]), norms))
    return add_rows(graft, added)


def _summarize_lexicons(
    lexicons: Sequence[Lexicon], senses: pl.DataFrame, vocabulary: Vocabulary, keys: dict[int, str]
) -> list[LexiconResult]:
    """Split the result by lexicon. `keys` maps the index of each taught term to its key."""
    has_row = (pl.col("term") < len(vocabulary)) | pl.col("term").is_in(list(keys))
    results = []
    start = 0
    for lexicon in lexicons:
        end = start + len(lexicon.senses)
        forms = vocabulary.matches.filter(pl.col("sense").is_between(start, end, "left"))["row"]
        terms = np.union1d(senses["term"][start:end], forms).tolist()
        taught = frozenset(keys[term] for term in terms if term in keys)
        unmatched = senses[start:end].filter(~has_row)["spelling"].unique(maintain_order=True)
        results.append(LexiconResult(lexicon, taught, unmatched))
        start = end
    return results

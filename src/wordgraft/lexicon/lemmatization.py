"""Rule-based lemmatization of whole columns of forms, as WordNet's Morphy does for one word.

A rule states that `prefix + stem + ending` is a form of the lemma `stem + lemma_ending`. For
languages other than English, scripts/build_languages.py derives the rules from a lemmatizer, which
would itself take seconds to load: Finnish and Polish have millions of forms.
"""

import polars as pl

from wordgraft.formats.keys import normalize_words

MAX_PREFIX_LENGTH = 4
MAX_ENDING_LENGTH = 8
MIN_STEM_LENGTH = 3  # Shorter stems match by chance.
AFFIX_COLUMNS = ("prefix", "ending", "lemma_ending")

# An English rule is the form's ending, the lemma's ending, and a pattern for the end of the stem.
_PLURAL = [("s", "", "."), ("es", "", "[sxzo]|ch|sh"), ("ies", "y", "[^aeiou]")]
_PAST = [("ed", "e", "."), ("ed", "", "[^e]"), ("ied", "y", "[^aeiou]")]
_COMPARATIVE = [("er", "e", "."), ("er", "", "[^e]"), ("ier", "y", ".")]
_SUPERLATIVE = [("est", "e", "."), ("est", "", "[^e]"), ("iest", "y", ".")]
_ENGLISH_RULES = {
    "n": [*_PLURAL, ("men", "man", ".?")],
    "v": [*_PLURAL, *_PAST, ("ing", "", "."), ("ing", "e", ".")],
    "a": [*_COMPARATIVE, *_SUPERLATIVE],
}


def lemmatize_english(forms: pl.Series, irregular: pl.DataFrame) -> pl.DataFrame:
    """Return `form`, `lemma`, `pos` and `grammar`, from the rules and the `irregular` forms."""
    form = pl.col("form")
    lemma = pl.col("lemma")
    table = forms.alias("form").to_frame().lazy()
    # Grouping by last letter lets each rule read only the forms that can match it.
    endings = {ending[-1] for rules in _ENGLISH_RULES.values() for ending, _, _ in rules}
    by_last_letter = {last: table.filter(form.str.ends_with(last)).collect() for last in endings}
    regular = [
        by_last_letter[ending[-1]]
        .lazy()
        .filter(form.str.ends_with(ending))
        .with_columns(lemma=form.str.strip_suffix(ending))
        .filter(lemma.str.contains(f"(?:{stem_end})$") if stem_end != "." else lemma != "")
        .with_columns(lemma + lemma_ending, pos=pl.lit(pos))
        for pos, rules in _ENGLISH_RULES.items()
        for ending, lemma_ending, stem_end in rules
    ]
    exceptions = irregular.lazy().select(
        normalize_words(pl.col("form", "lemma")), pl.col("pos").cast(str)
    )
    # Nouns have one inflection. The ending distinguishes walks, walking, walked and biggest.
    ending = pl.coalesce(
        *(pl.when(form.str.ends_with(end)).then(pl.lit(end)) for end in ("s", "ing", "st")),
        pl.lit(""),
    )
    grammar = pl.when(pl.col("pos") == "n").then("pos").otherwise(pl.col("pos") + ending)
    lemmas = pl.concat([*regular, table.join(exceptions, on="form")])
    return lemmas.with_columns(grammar=grammar).collect()


def lemmatize_by_rules(forms: pl.Series, lemmas: pl.Series, rules: pl.DataFrame) -> pl.DataFrame:
    """Return `form`, `lemma` and `grammar` for each of `lemmas` that a rule gives for a form."""
    matches = find_lemma_candidates(forms, lemmas, rules).join(rules, on=[*AFFIX_COLUMNS, "listed"])
    by_precision = matches.sort("precision", "grammar", descending=True, nulls_last=True)
    return by_precision.unique(["form", "lemma"], keep="first").select("form", "lemma", "grammar")


def find_lemma_candidates(forms: pl.Series, lemmas: pl.Series, rules: pl.DataFrame) -> pl.DataFrame:
    """Return each pair of a form and a lemma with the same stem, and their differing affixes.

    `listed` is true if the form is itself a lemma, which makes most rules less reliable.
    """
    words = forms.drop_nulls().unique().alias("form").to_frame()
    lemma_table = lemmas.unique().alias("lemma").to_frame()
    words = words.with_columns(listed=pl.col("form").is_in(lemma_table["lemma"].implode()))
    form = pl.col("form")
    unprefixed = pl.concat(
        words.with_columns(prefix=form.str.head(size), rest=form.str.slice(size)).filter(
            pl.col("prefix").is_in(rules["prefix"].unique().implode())
        )
        for size in range(MAX_PREFIX_LENGTH + 1)
    )
    form_stems = _split_stems(unprefixed, "rest", rules["ending"])
    lemma_stems = _split_stems(lemma_table, "lemma", rules["lemma_ending"])
    pairs = form_stems.join(lemma_stems, on="stem")
    return pairs.join(rules, on=AFFIX_COLUMNS, how="semi").drop("rest", "stem")


def _split_stems(words: pl.DataFrame, column: str, endings: pl.Series) -> pl.DataFrame:
    """Return every split of the words in `column` into a `stem` and one of `endings`."""
    word = pl.col(column)
    length = word.str.len_chars().cast(pl.Int64)
    allowed = endings.unique().implode()
    return pl.concat(
        words.lazy()
        .filter(length >= MIN_STEM_LENGTH + size)
        .with_columns(word.str.slice(length - size).alias(endings.name))
        .filter(pl.col(endings.name).is_in(allowed))
        .with_columns(stem=word.str.head(length - size))
        for size in range(MAX_ENDING_LENGTH + 1)
    ).collect()

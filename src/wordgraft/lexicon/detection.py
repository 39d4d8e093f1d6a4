"""Language detection: which lexicon's related words are close in the vectors.

Large files also hold the common words of other languages, often with accurate geometry. So the
*primary* language must also cover the file's keys, which a language from quoted text does not.
"""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from wordgraft._math.linalg import normalize_rows
from wordgraft._math.linear_maps import subsample_rows
from wordgraft._runtime.parallel import limit_blas_threads, map_in_threads
from wordgraft.errors import InputError, format_option, warn
from wordgraft.formats.keys import Notation, fold_spellings, normalize_words
from wordgraft.lexicon.languages import (
    LANGUAGES_DIRECTORY,
    get_language_name,
    load_language_index,
    load_lexicon,
    parse_language_codes,
    read_lemmas,
)
from wordgraft.lexicon.lexicon import Lexicon
from wordgraft.vectors import VectorSource

# A pair is a hit if its words are closer than all but this fraction of mismatched pairs.
_CHANCE_RATE = 0.1
_MIN_HIT_RATE = 0.25
_MIN_STANDARD_ERRORS = 5
_MIN_PAIRS = 20
_MAX_PAIRS = 1000
_MAX_MISMATCHES = 256
_SAMPLE_SIZE = 3000

# A primary language has a hit rate of 0.7 to 0.8, and a quoted one up to 0.6 (English in Russian).
# A close relative has the same rate, but only half of its pairs are present (Galician in Spanish).
_PRIMARY_HIT_RATE = 0.45
_PRIMARY_PAIR_FRACTION = 0.7
# Coverage is the fraction of keys that a lexicon has. At these key counts, these values suffice.
_KEY_COUNTS = (30_000, 300_000)
_SUFFICIENT_COVERAGE = (0.4, 0.2)
# A lexicon with this multiple of another's coverage replaces it, unless its hit rate is lower.
_BROADER_COVERAGE_RATIO = 1.5
# A file has at most about this many keys that a lexicon knows for each of its lemmas.
_MAX_FORMS_PER_LEMMA = 10

# English is quoted in every language's files, so it needs a higher hit rate or high coverage.
_ENGLISH_HIT_RATE = 0.63
_ENGLISH_COVERAGE = 0.2
# A runner-up with these fractions of English's evidence and coverage is the primary language.
_RUNNER_UP_EVIDENCE = 0.8
_RUNNER_UP_COVERAGE = 0.5

# A secondary language needs one of these hit rates, together with that exclusive coverage.
_SECONDARY_THRESHOLDS = {0.67: 0.01, 0.5: 0.04, _MIN_HIT_RATE: 0.12}
_SECONDARY_ENGLISH_THRESHOLDS = {0.67: 0.04, _MIN_HIT_RATE: 0.12}
_MAX_LANGUAGES = 6

# A letter that this fraction of the keys has, and the lexicon lacks, indicates another language.
_FOREIGN_LETTER_FRACTION = 0.15
_NON_ASCII_LETTER = r"[\p{L}\p{M}--\p{ASCII}]"


def resolve_language(vectors: VectorSource, language: str | None) -> str | None:
    """Return the validated code `language`, or else the detected language, or else None."""
    if not isinstance(language, str | None):
        raise InputError(f"{format_option('language')} takes a code such as en or de.")
    if language is None:
        return detect_language(vectors)
    codes = parse_language_codes(language)
    # Names and loanwords let any lexicon pass the self-check, so it would not catch a wrong code.
    detected = detect_language(vectors)
    if detected and set(codes).isdisjoint(parse_language_codes(detected)):
        warn(
            f"{vectors.name} looks like {get_language_name(detected)}, but is treated as "
            f"{get_language_name(language)} because of {format_option('language', language)}."
        )
    return "+".join(codes)


def resolve_lexicon(vectors: VectorSource, language: str | None) -> Lexicon:
    """Return the lexicon of `language`, or else of the detected language, or else of English."""
    return load_lexicon(language or detect_language(vectors) or "en")


@limit_blas_threads()
def detect_language(source: VectorSource, quiet: bool = False) -> str | None:
    """Return a code such as "es", several for a mixture ("es+ru"), or None.

    Unless `quiet`, warn about keys in another language that a fit cannot teach.
    """
    forms = _Forms(source)
    if len(forms) < _MIN_PAIRS:
        return None
    language = _detect_from_common_words(forms) or _detect_from_siblings(forms)
    if language is None:
        return None
    letter = _find_foreign_letter(forms, language)
    if letter and not forms.is_covered_by(language):
        return None
    if quiet:
        return language
    if letter:
        reason = f"many keys have the letter {letter}"
    elif (
        len(forms) < len(source.get_word_table())
        and Notation.from_keys(source.get_word_table()["key"]).has_language_prefix
    ):
        reason = "some keys are marked as another language"
    else:
        return language
    warn(
        f"{source.name} is not all {get_language_name(language)}: {reason}. Those words learn "
        "nothing "
        "and are moved along with the rest, which may harm them. Enrich each language on its own."
    )
    return language


def preload_detection_data() -> None:
    """Fill the caches that nearly every detection uses, which takes a quarter of a second."""
    load_common_pairs()
    load_lexicon("en")


@cache
def load_common_pairs() -> pl.DataFrame:
    """Return `language`, `first` and `second`: up to 1,000 related common forms per language."""
    pairs = pl.read_parquet(LANGUAGES_DIRECTORY / "probe.parquet", glob=False)
    return pairs.with_columns(fold_spellings(normalize_words(pl.col("first", "second"))))


class _Forms:
    """The normal forms of a source's keys. Fractions are estimated on `sample`."""

    def __init__(self, source: VectorSource) -> None:
        self.source = source
        self.table = (
            source.get_word_table().drop_nulls("form").with_columns(fold_spellings(pl.col("form")))
        )
        self._unknown: dict[str, pl.Series] = {}

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def sample(self) -> pl.Series:
        hashes = self.table["key"].hash()  # Sampling by hash does not depend on the row order.
        return self.table["form"].filter(hashes <= hashes.bottom_k(_SAMPLE_SIZE).max())

    @cached_property
    def common(self) -> pl.Series:
        return _select_keys(self.table, load_common_pairs())["form"]

    def find_unknown(self, language: str) -> pl.Series:
        """Return the sampled and the common forms that a lexicon lacks."""
        if language not in self._unknown:
            forms = pl.concat([self.sample, self.common]).unique()
            self._unknown[language] = forms.filter(~load_lexicon(language).contains_forms(forms))
        return self._unknown[language]

    def compute_fraction(self, forms: pl.Series) -> float:
        return float(self.sample.is_in(forms.implode()).sum()) / len(self.sample)

    def compute_coverage(self, language: str) -> float:
        return 1 - self.compute_fraction(self.find_unknown(language))

    def is_covered_by(self, language: str) -> bool:
        # Larger files have more names and rare words, which no lexicon has.
        threshold = np.interp(np.log(len(self)), np.log(_KEY_COUNTS), _SUFFICIENT_COVERAGE)
        return self.compute_coverage(language) >= float(threshold)


class _Agreement(NamedTuple):
    """The number of a language's related pairs that are present, and of those that are close."""

    language: str
    pair_count: int
    hit_count: int

    @property
    def hit_rate(self) -> float:
        return self.hit_count / max(self.pair_count, 1)

    @property
    def evidence(self) -> float:
        return self.hit_count - _CHANCE_RATE * self.pair_count

    @property
    def is_significant(self) -> bool:
        error: float = (self.pair_count * _CHANCE_RATE * (1 - _CHANCE_RATE)) ** 0.5
        return self.hit_rate >= _MIN_HIT_RATE and self.evidence > _MIN_STANDARD_ERRORS * error


class _Probe:
    """Those related pairs whose forms are both present, with their vectors."""

    def __init__(self, forms: _Forms, pairs: pl.DataFrame) -> None:
        keys = _select_keys(forms.table, pairs)
        self.pairs = _select_pairs(pairs, keys["form"])
        # Lower case sorts last, and is the spelling that is least often a name.
        keys = _select_keys(keys, self.pairs).sort("key").unique("form", keep="last").sort("row")
        self._index = {form: row for row, form in enumerate(keys["form"].to_list())}
        self._rows = normalize_rows(forms.source.select_rows(keys["row"]).matrix)

    def measure_agreement(self, language: str, forms: pl.Series | None = None) -> _Agreement:
        """Count the hits among a language's pairs, or among those within `forms`."""
        pairs = self.pairs.filter(pl.col("language") == language)
        if forms is not None:
            pairs = _select_pairs(pairs, forms)
        if len(pairs) < _MIN_PAIRS:
            return _Agreement(language, len(pairs), hit_count=0)
        first = self._rows[[self._index[form] for form in pairs["first"].to_list()]]
        second = self._rows[[self._index[form] for form in pairs["second"].to_list()]]
        # Foreign words form a cluster, so each language's words are compared only with each other.
        center = (first.mean(axis=0) + second.mean(axis=0)) / 2
        first, second = normalize_rows(first - center), normalize_rows(second - center)
        mismatched = first @ subsample_rows(second, _MAX_MISMATCHES).T
        ranks = (mismatched < np.vecdot(first, second)[:, None]).mean(axis=1)
        return _Agreement(language, len(pairs), int(np.sum(ranks > 1 - _CHANCE_RATE)))


def _select_keys(table: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    forms = pl.concat([pairs["first"], pairs["second"]])
    return table.filter(pl.col("form").is_in(forms.implode()))


def _select_pairs(pairs: pl.DataFrame, forms: pl.Series) -> pl.DataFrame:
    return pairs.filter(pl.all_horizontal(pl.col("first", "second").is_in(forms.implode())))


def _detect_from_common_words(forms: _Forms) -> str | None:
    probe = _Probe(forms, load_common_pairs())
    results = map_in_threads(probe.measure_agreement, probe.pairs["language"].unique())
    agreements = [result for result in results if result.is_significant]
    if not agreements:
        return None
    agreements.sort(key=lambda agreement: (-agreement.evidence, agreement.language))
    best = _select_best_agreement(forms, agreements)
    primary = language = _find_broader_language(forms, best.language) or best.language
    for other in agreements[:_MAX_LANGUAGES]:
        if other.language != primary and _is_secondary(forms, probe, other.language, language):
            language += f"+{other.language}"
    min_hit_rate = _ENGLISH_HIT_RATE if best.language == "en" else _PRIMARY_HIT_RATE
    min_pairs = _PRIMARY_PAIR_FRACTION * len(load_common_pairs().filter(language=best.language))
    is_conclusive = best.pair_count >= min_pairs and best.hit_rate >= min_hit_rate
    return language if is_conclusive or forms.is_covered_by(language) else None


def _select_best_agreement(forms: _Forms, agreements: list[_Agreement]) -> _Agreement:
    best = agreements[0]
    if best.language != "en" or len(agreements) == 1:
        return best
    runner_up = agreements[1]
    if forms.sample.str.contains(_NON_ASCII_LETTER).sum() > len(forms.sample) / 2:
        return runner_up
    if runner_up.evidence < _RUNNER_UP_EVIDENCE * best.evidence:
        return best
    min_coverage = _RUNNER_UP_COVERAGE * forms.compute_coverage("en")
    return runner_up if forms.compute_coverage(runner_up.language) > min_coverage else best


def _find_broader_language(forms: _Forms, language: str) -> str | None:
    """Return a language that covers far more keys than `language` and agrees as well, if any.

    Evidence grows with the number of common words that are present, so a file that lacks those of
    its own language favors a quoted one. Sibling pairs do not have that bias.
    """
    if forms.is_covered_by(language):
        return None
    codes = ["en", *load_language_index()]
    # Loading a lexicon costs ten times as much as reading its lemmas, so only three are loaded.
    fractions = map_in_threads(lambda code: forms.compute_fraction(read_lemmas(code)), codes)
    min_coverage = _BROADER_COVERAGE_RATIO * forms.compute_coverage(language)
    ranking = sorted(zip(fractions, codes, strict=True))[-3:]
    shortlist = [code for lemmas, code in ranking if _MAX_FORMS_PER_LEMMA * lemmas > min_coverage]
    broadest = max(shortlist, key=forms.compute_coverage, default=language)
    if forms.compute_coverage(broadest) <= min_coverage:
        return None
    agreement = _measure_sibling_agreement(forms, broadest)
    is_closer = agreement.hit_rate >= _measure_sibling_agreement(forms, language).hit_rate
    return broadest if agreement.is_significant and is_closer else None


def _is_secondary(forms: _Forms, probe: _Probe, language: str, detected: str) -> bool:
    """Test `language` on the forms that `detected` lacks, so that cognates do not count."""
    unknown = forms.find_unknown(detected)
    agreement = probe.measure_agreement(language, unknown)
    if not agreement.is_significant:
        return False
    coverage = forms.compute_fraction(
        unknown.filter(unknown.is_in(read_lemmas(language).implode()))
    )
    thresholds = _SECONDARY_ENGLISH_THRESHOLDS if language == "en" else _SECONDARY_THRESHOLDS
    return any(agreement.hit_rate >= rate and coverage >= low for rate, low in thresholds.items())


def _detect_from_siblings(forms: _Forms) -> str | None:
    """Detect the language of a vocabulary with few common words, such as names of animals."""
    matches = load_common_pairs().filter(pl.col("first").is_in(forms.common.implode()))["language"]
    counts = matches.value_counts().sort("count", "language", descending=True)
    language = max(["en", *counts["language"].head(2)], key=forms.compute_coverage)
    is_covered = forms.is_covered_by(language)
    if not is_covered and (language != "en" or forms.compute_coverage("en") < _ENGLISH_COVERAGE):
        return None
    agreement = _measure_sibling_agreement(forms, language)
    is_accepted = is_covered or agreement.hit_rate >= _PRIMARY_HIT_RATE
    return language if agreement.is_significant and is_accepted else None


def _measure_sibling_agreement(forms: _Forms, language: str) -> _Agreement:
    """Measure agreement on pairs of forms whose commonest senses share a hypernym."""
    lexicon = load_lexicon(language)
    senses = lexicon.senses.join(forms.table, on="form", how="semi")
    senses = senses.sort("weight", "concept").unique("form", keep="last")
    hypernyms = lexicon.concepts.links.filter(pl.col("relation") == "hypernym")
    siblings = senses.join(hypernyms, left_on="concept", right_on="source")
    # In alphabetical order, adjacent forms would also be similar in spelling.
    pairs = siblings.sort("target", pl.col("form").hash()).select(
        language=pl.lit(language), first="form", second=pl.col("form").shift().over("target")
    )
    pairs = pairs.drop_nulls().bottom_k(_MAX_PAIRS, by=[pl.col("first").hash(), "second"])
    return _Probe(forms, pairs).measure_agreement(language)


def _find_foreign_letter(forms: _Forms, language: str) -> str | None:
    """Return a frequent letter that the lexicon lacks, such as Ukrainian і for Russian."""
    letters = forms.sample.str.extract_all(_NON_ASCII_LETTER).list.unique().explode().drop_nulls()
    counts = letters.value_counts().sort("count", "form", descending=True)
    frequent = counts.filter(pl.col("count") > _FOREIGN_LETTER_FRACTION * len(forms.sample))["form"]
    lemmas = load_lexicon(language).senses["form"]
    limit = len(lemmas) / 1000  # Every lexicon has some typos and foreign names.
    return next((letter for letter in frequent if lemmas.str.contains(letter).sum() < limit), None)

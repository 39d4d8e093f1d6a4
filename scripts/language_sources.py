"""Read and clean the Open Multilingual Wordnet 1.4 and its Wiktionary extension."""

from pathlib import Path
from typing import NamedTuple

import polars as pl

from wordgraft.lexicon import WordNet


class Source(NamedTuple):
    name: str
    licence: str
    """As its LICENSE file says. Where that offers a choice, the one that we take."""
    path: str
    """Below NLTK's corpora directory."""


class Language(NamedTuple):
    name: str
    sources: list[Source]


def _make_wordnet_source(name: str, licence: str, directory: str, code: str) -> Source:
    return Source(name, licence, f"omw-1.4/{directory}/wn-data-{code}.tab")


def _make_wiktionary_source(code: str) -> Source:
    return Source("Wiktionary", "CC BY-SA 3.0", f"extended_omw/wikt/wn-wikt-{code}.tab")


def _make_language(name: str, code: str, *wordnets: tuple[str, str, str]) -> Language:
    """`code` is the one in the file names. A wordnet is its name, licence and directory."""
    return Language(
        name,
        [
            *(_make_wordnet_source(*wordnet, code) for wordnet in wordnets),
            _make_wiktionary_source(code),
        ],
    )


_LIKE_WORDNET = "WordNet-style licence"
_MCR = ("Multilingual Central Repository", "CC BY 3.0", "mcr")
_BAHASA = ("Wordnet Bahasa", "MIT", "msa")

# Every language of the two collections that reaches 5,000 synsets, by its ISO 639-1 code.
LANGUAGES = {
    "ar": _make_language("Arabic", "arb", ("Arabic WordNet", "CC BY-SA 3.0", "arb")),
    "bg": _make_language("Bulgarian", "bul", ("BulTreeBank WordNet", "CC BY 3.0", "bul")),
    "ca": _make_language("Catalan", "cat", _MCR),
    "cs": _make_language("Czech", "ces"),
    "da": _make_language("Danish", "dan", ("DanNet", _LIKE_WORDNET, "dan")),
    "de": _make_language("German", "deu"),
    "el": _make_language("Greek", "ell", ("Greek WordNet", "Apache 2.0", "ell")),
    "eo": _make_language("Esperanto", "epo"),
    "es": _make_language("Spanish", "spa", _MCR),
    "eu": _make_language("Basque", "eus", _MCR),
    "fi": _make_language("Finnish", "fin", ("FinnWordNet", "CC BY 3.0", "fin")),
    "fr": _make_language("French", "fra", ("WOLF", "CeCILL-C", "fra")),
    "gd": _make_language("Scottish Gaelic", "gla"),
    "gl": _make_language("Galician", "glg", _MCR),
    "he": _make_language("Hebrew", "heb", ("Hebrew WordNet", _LIKE_WORDNET, "heb")),
    "hr": Language(
        "Croatian",
        [
            _make_wordnet_source("Croatian WordNet", "CC BY 3.0", "hrv", "hrv"),
            _make_wiktionary_source("hbs"),
        ],
    ),
    "hu": _make_language("Hungarian", "hun"),
    "hy": _make_language("Armenian", "hye"),
    "id": _make_language("Indonesian", "ind", _BAHASA),
    "is": _make_language("Icelandic", "isl", ("IceWordNet", "CC BY 3.0", "isl")),
    "it": _make_language(
        "Italian", "ita", ("MultiWordNet", "CC BY 3.0", "ita"), ("ItalWordNet", "ODC-By 1.0", "iwn")
    ),
    "ja": _make_language("Japanese", "jpn", ("Japanese WordNet", _LIKE_WORDNET, "jpn")),
    "ko": _make_language("Korean", "kor"),
    "lt": _make_language("Lithuanian", "lit", ("Lithuanian WordNet", "CC BY-SA 3.0", "slk")),
    "mk": _make_language("Macedonian", "mkd"),
    "ms": _make_language("Malay", "zsm", _BAHASA),
    "nb": _make_language("Norwegian Bokmål", "nob", ("Norwegian Wordnet", _LIKE_WORDNET, "nor")),
    "nl": _make_language("Dutch", "nld", ("Open Dutch WordNet", "CC BY-SA 4.0", "nld")),
    "pl": _make_language("Polish", "pol", ("plWordNet", _LIKE_WORDNET, "pol")),
    "pt": _make_language("Portuguese", "por", ("OpenWN-PT", "CC BY-SA 3.0", "por")),
    "ro": _make_language("Romanian", "ron", ("Romanian WordNet", "CC BY-SA", "ron")),
    "ru": _make_language("Russian", "rus"),
    "sk": _make_language("Slovak", "slk", ("Slovak WordNet", "CC BY-SA 3.0", "slk")),
    "sl": _make_language("Slovene", "slv", ("sloWNet", "CC BY-SA 3.0", "slv")),
    "sq": Language(
        "Albanian",
        [
            _make_wordnet_source("Albanet", "CC BY 3.0", "als", "als"),
            _make_wiktionary_source("spa"),
        ],
    ),
    "sr": _make_language("Serbian", "hbs"),
    "sv": _make_language("Swedish", "swe", ("WordNet-SALDO", "CC BY 3.0", "swe")),
    "th": _make_language("Thai", "tha", ("Thai WordNet", _LIKE_WORDNET, "tha")),
    "tr": _make_language("Turkish", "tur"),
    "zh": _make_language("Chinese", "cmn", ("Chinese Open Wordnet", _LIKE_WORDNET, "cow")),
}

# What is not part of a word, in the order in which it is removed.
_MARKUP = [
    r"\[\[|\]\]",  # Wiki links.
    r"\([^)]*\)|（[^）]*）",  # Remarks: "rendimento (economia)".
    r"\[\w+\]|\|\w+\|",  # Romanian reflexives: "[se] întinde".
    r"\+(的|地|する)$",  # Chinese and Japanese endings, which tokenisers split off.
    r"^!+",  # Hebrew marks a loose translation so.
    r"[\u200e\u200f\u00ad\ufeff]",  # Direction marks and soft hyphens.
    r"[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u064b-\u0652\u0670\u0640]",  # Vowel marks.
]
_WORD = r"^[\p{L}\p{N}][\p{L}\p{M}\p{N}\u200c_'.·・:׳״־-]*$"
_MAX_WORDS_IN_PHRASE = 3  # Longer entries explain a concept and do not name it.


def read_senses(code: str, corpora: Path) -> pl.DataFrame:
    """Return `spelling`, `synset` (its WordNet row) and `votes` (the number of sources)."""
    synsets = WordNet.bundled().synsets.select("id").with_row_index("synset")
    entries = pl.concat(
        clean_entries(_read_entries(corpora / source.path, code))
        for source in LANGUAGES[code].sources
    )
    if code == "hr":  # Wiktionary's Serbo-Croatian has both alphabets.
        entries = entries.filter(~pl.col("spelling").str.contains(r"\p{Cyrillic}"))
    return (
        entries.join(synsets, on="id")
        .group_by("spelling", pl.col("synset").cast(pl.Int32))
        .agg(votes=pl.len().cast(pl.UInt8))
        .sort("spelling", "synset")
    )


def _read_entries(path: Path, code: str) -> pl.DataFrame:
    lines = [line.split("\t") for line in path.read_text("utf-8").split("\n")[1:]]
    # Other lines hold definitions, examples, and Arabic roots and plurals.
    lemmas = [line[:3] for line in lines if len(line) > 2 and line[1].endswith("lemma")]
    entries = pl.DataFrame(lemmas, ["synset", "kind", "spelling"], orient="row")
    # Wiktionary's Albanian entries are in its Spanish file.
    albanian = pl.col("kind") == "als:lemma"
    return entries.filter(albanian if code == "sq" else ~albanian)


def clean_entries(entries: pl.DataFrame) -> pl.DataFrame:
    """Return `id` and `spelling` from the sources' raw `synset` ("00001740-s") and `spelling`."""
    synset = pl.col("synset")
    # Satellite adjectives ("s") are adjectives.
    synset_id = synset.str.tail(1).replace("s", "a") + synset.str.head(8)
    spelling = pl.col("spelling")
    stripped = spelling.str.normalize("NFC").str.replace_all("’", "'")
    for markup in _MARKUP:
        stripped = stripped.str.replace_all(markup, "")
    return (
        entries.select(id=synset_id, spelling=stripped.str.split("|"))
        .explode("spelling")
        .with_columns(spelling.str.strip_chars().str.replace_all(r"\s+", "_"))
        # This drops "GAP!" and "PSEUDOGAP!" too, which mark a concept without a word.
        .filter(spelling.str.contains(_WORD), spelling.str.contains(r"\p{L}"))
        .filter(spelling.str.count_matches("_") < _MAX_WORDS_IN_PHRASE)
        .unique(maintain_order=True)
    )

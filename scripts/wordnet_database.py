"""Read Princeton's database files, as the wndb(5) and senseidx(5) manual pages describe them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

import polars as pl

from wordgraft.errors import InputError
from wordgraft.lexicon.wordnet import WordNet

Parsed = TypeVar("Parsed")

PARTS_OF_SPEECH = {"n": "noun", "v": "verb", "a": "adj", "r": "adv"}
SENSE_KEY_POS = {"1": "n", "2": "v", "3": "a", "4": "r", "5": "a"}
RELATIONS = {
    "!": "antonym",
    "@": "hypernym",
    "@i": "instance_hypernym",
    "~": "hyponym",
    "~i": "instance_hyponym",
    "#m": "member_holonym",
    "#s": "substance_holonym",
    "#p": "part_holonym",
    "%m": "member_meronym",
    "%s": "substance_meronym",
    "%p": "part_meronym",
    "=": "attribute",
    "+": "derivation",
    ";c": "domain_topic",
    "-c": "domain_topic_member",
    ";r": "domain_region",
    "-r": "domain_region_member",
    ";u": "domain_usage",
    "-u": "domain_usage_member",
    "*": "entailment",
    ">": "cause",
    "^": "also_see",
    "$": "verb_group",
    "&": "similar_to",
    "<": "participle",
    "\\": "pertainym",
}


class _Pointer(NamedTuple):
    relation: str
    target: str
    source_word: int  # Counted from one; zero stands for the whole synset.
    target_word: int


class _Sense(NamedTuple):
    key: str
    synset_id: str
    rank: int
    uses: int


class _Synset(NamedTuple):
    id: str
    lexfile: int
    spellings: list[str]
    pointers: list[_Pointer]
    gloss: str


def read_database(directory: Path) -> WordNet:
    """Read data.*, *.exc and index.sense, such as Debian's in /usr/share/wordnet."""
    synsets = [
        synset
        for name in PARTS_OF_SPEECH.values()
        for synset in _parse_lines(directory / f"data.{name}", _parse_synset)
    ]
    usage = {
        (sense.key.rpartition("%")[0], sense.synset_id): (sense.rank, sense.uses)
        for sense in _parse_lines(directory / "index.sense", _parse_sense)
    }
    try:
        senses, pointers = _build_sense_table(synsets, usage), _build_pointer_table(synsets)
    except LookupError as error:
        raise InputError(
            f"{directory}: the files refer to a synset or sense that they lack ({error}). "
            "Are they all from one WordNet release?"
        ) from None
    return WordNet(
        _build_synset_table(synsets), senses, pointers, _build_irregular_table(directory)
    )


def read_with_original_ids(directory: Path, original: Path) -> WordNet:
    """Read one build of WordNet, and give its synsets the ids that they have in another.

    Debian's build corrects Princeton's, which shifts the offsets of most verbs and of half the
    adjectives. Everyone else's data is keyed by Princeton's.
    """
    wordnet = read_database(directory)
    original_ids = _read_sense_keys(original)
    new_ids = {
        synset_id: original_ids[key] for key, synset_id in _read_sense_keys(directory).items()
    }
    synsets = wordnet.synsets.with_columns(pl.col("id").replace_strict(new_ids))
    return replace(wordnet, synsets=synsets)


def _read_sense_keys(directory: Path) -> dict[str, str]:
    """Map sense keys, which all builds of a release share, to this build's synset ids."""
    return {
        sense.key: sense.synset_id
        for sense in _parse_lines(directory / "index.sense", _parse_sense)
    }


def _parse_lines(path: Path, parse: Callable[[str], Parsed]) -> Iterator[Parsed]:
    if not path.is_file():
        raise InputError(f"{path}: no such file. Install wordnet-base and wordnet-sense-index.")
    for number, line in enumerate(path.read_text("latin-1").split("\n"), 1):
        # The licence at the top of a file is indented.
        if line and not line.startswith(" "):
            try:
                yield parse(line)
            except (ValueError, LookupError):
                raise InputError(
                    f"{path}, line {number:,}: not a WordNet 3.0 entry. Is the file corrupt?"
                ) from None


def _parse_synset(line: str) -> _Synset:
    head, gloss = line.split(" | ", 1)
    offset, lexfile, pos, word_count, *rest = head.split()
    end_of_words = 2 * int(word_count, 16)
    # Adjectives may carry their syntactic position: "handy(p)".
    spellings = [re.sub(r"\((a|p|ip)\)$", "", word) for word in rest[:end_of_words:2]]
    starts = range(end_of_words + 1, end_of_words + 1 + 4 * int(rest[end_of_words]), 4)
    pointers = [_parse_pointer(rest[start : start + 4]) for start in starts]
    definition = re.split(r'(?:^|[;:,]) *"', gloss, maxsplit=1)[0].strip(" ;")
    return _Synset(
        _format_synset_id(pos, offset), _parse_count(lexfile), spellings, pointers, definition
    )


def _parse_pointer(fields: list[str]) -> _Pointer:
    symbol, offset, pos, words = fields
    source_word, target_word = bytes.fromhex(words)
    return _Pointer(RELATIONS[symbol], _format_synset_id(pos, offset), source_word, target_word)


def _parse_sense(line: str) -> _Sense:
    key, offset, sense_number, tag_count = line.split()
    synset_id = _format_synset_id(SENSE_KEY_POS[key.rpartition("%")[2][0]], offset)
    return _Sense(key, synset_id, _parse_count(sense_number) - 1, _parse_count(tag_count))


def _parse_irregular(line: str) -> list[tuple[str, str]]:
    form, *lemmas = line.split()
    return [(form, lemma) for lemma in lemmas]


def _format_synset_id(pos: str, offset: str) -> str:
    # Satellite adjectives ("s") share the adjectives' file and offsets.
    return f"{'a' if pos == 's' else pos}{offset}"


def _parse_count(digits: str) -> int:
    if not 0 <= (count := int(digits)) < 2**31:
        raise ValueError(digits)
    return count


def _build_synset_table(synsets: list[_Synset]) -> pl.DataFrame:
    rows = [(synset.id, synset.id[0], synset.lexfile, synset.gloss) for synset in synsets]
    schema = {"id": pl.String, "pos": pl.String, "lexfile": pl.Int32, "gloss": pl.String}
    return pl.DataFrame(rows, schema, orient="row")


def _build_sense_table(
    synsets: list[_Synset], usage: dict[tuple[str, str], tuple[int, int]]
) -> pl.DataFrame:
    rows = [
        (spelling.lower(), spelling, row, synset.id[0], *usage[spelling.lower(), synset.id])
        for row, synset in enumerate(synsets)
        for spelling in synset.spellings
    ]
    schema = {"lemma": pl.String, "spelling": pl.String, "synset": pl.Int32, "pos": pl.String}
    table = pl.DataFrame(rows, schema | {"rank": pl.Int32, "count": pl.Int32}, orient="row")
    # A few synsets list one word in two cases ("Earth", "earth"), which is one sense.
    return table.unique(["lemma", "synset"], keep="first", maintain_order=True)


def _build_pointer_table(synsets: list[_Synset]) -> pl.DataFrame:
    row_by_id = {synset.id: row for row, synset in enumerate(synsets)}

    def get_lemma(row: int, word: int) -> str | None:
        return synsets[row].spellings[word - 1].lower() if word else None

    rows = []
    for source, synset in enumerate(synsets):
        for relation, target_id, source_word, target_word in synset.pointers:
            target = row_by_id[target_id]
            lemmas = get_lemma(source, source_word), get_lemma(target, target_word)
            rows.append((source, target, relation, *lemmas))
    schema = {"source": pl.Int32, "target": pl.Int32, "relation": pl.String}
    lemma_schema = {"source_lemma": pl.String, "target_lemma": pl.String}
    return pl.DataFrame(rows, schema | lemma_schema, orient="row")


def _build_irregular_table(directory: Path) -> pl.DataFrame:
    rows = [
        (form, lemma, pos)
        for pos, name in PARTS_OF_SPEECH.items()
        for entries in _parse_lines(directory / f"{name}.exc", _parse_irregular)
        for form, lemma in entries
    ]
    return pl.DataFrame(rows, dict.fromkeys(("form", "lemma", "pos"), pl.String), orient="row")

"""spaCy pipelines: their vectors in, and a pipeline with vectors and a tokenizer out.

A pipeline that was read keeps its tokenizer. Other vectors get rules that are generated from their
`WordTokenizer`, so that spaCy finds the same keys in a text as `encode_texts` does.
"""

import hashlib
import json
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from wordgraft._io.inputs import make_corrupt_error
from wordgraft._math.linalg import Matrix, compute_norms
from wordgraft._runtime.validation import require_extra
from wordgraft.errors import InputError, OutputError, format_count, quote, warn
from wordgraft.formats.blocks import Block, UnsupportedKeyError, check_utf8, take_items
from wordgraft.formats.keys import fold_spellings
from wordgraft.formats.types import (
    PROVENANCE_KEY,
    InputPath,
    Origin,
    OutputSpec,
    Reader,
    VectorFormat,
    make_table_reader,
    parse_provenance,
)
from wordgraft.formats.word_tokenizer import (
    LETTER,
    WordTokenizer,
    build_word_tokenizer,
    get_language,
)

_FILES = (
    "config.cfg",
    "meta.json",
    "tokenizer",
    "vocab/key2row",
    "vocab/lookups.bin",
    "vocab/strings.json",
    "vocab/vectors",
    "vocab/vectors.cfg",
)
# The entry of meta.json that describes generated rules: their hash, and the keys that are aliases.
_GENERATED = "wordgraft_tokenizer"
_COMPONENT_META = ("vectors", "labels", "pipeline", "components", "disabled", "performance")
_NO_VECTOR = "<no vector>"


class _Rules(NamedTuple):
    """Everything that determines which key spaCy finds for a text's tokens."""

    config: dict[str, Any]
    tokenizer: bytes
    lookups: bytes
    attribute: int


@dataclass(frozen=True, eq=False)
class PipelineOrigin(Origin):
    """A pipeline's settings. `rules` is None if they were generated, or cannot be loaded."""

    meta: Mapping[str, Any] = field(default_factory=dict, repr=False)
    rules: _Rules | None = field(default=None, repr=False)
    key_rows: Mapping[str, int] = field(default_factory=dict, repr=False)
    """The row of each key in the pipeline's table. Several keys may share a row."""


def _find_vocab(directory: Path) -> Path | None:
    """Find the `vocab` directory of a saved pipeline, or of an installed one, a level deeper."""
    installed = sorted(directory.glob(f"{directory.name}-*/vocab/key2row"))
    return next((path.parent for path in (*directory.glob("vocab/key2row"), *installed)), None)


def _open_directory(source: InputPath) -> Reader:
    """Open a saved pipeline, without loading its components."""
    require_extra("spacy", "spacy")
    import spacy

    name = source.name
    vocab_directory = _find_vocab(source.path) or source.path
    directory = vocab_directory.parent
    try:
        meta_path = directory / "meta.json"
        meta = {**json.loads(meta_path.read_bytes())} if meta_path.exists() else {}
        vocab = spacy.vocab.Vocab().from_disk(vocab_directory)
        try:
            config = spacy.util.load_config(directory / "config.cfg", interpolate=True)["nlp"]
            nlp = spacy.blank(
                config["lang"], vocab=vocab, config={"nlp": {"tokenizer": config["tokenizer"]}}
            )
            nlp.tokenizer.from_disk(directory / "tokenizer", exclude=["vocab"])
        except (ImportError, OSError, KeyError, ValueError, AttributeError):
            nlp = None  # Its tokenizer needs code or a library that is not installed.
        return _open_vocab(name, vocab, meta, nlp)
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, EOFError, OSError) as error:
        raise make_corrupt_error(name, "its spaCy vocabulary cannot be read") from error


def open_pipeline(name: str, nlp: Any) -> Reader:
    """Open the loaded spaCy pipeline `nlp`."""
    return _open_vocab(name, nlp.vocab, nlp.meta, nlp)


def _open_vocab(name: str, vocab: Any, meta: Mapping[str, Any], nlp: Any) -> Reader:
    if not vocab.vectors.key2row:
        raise InputError(
            f"{name} has no table of word vectors, like spaCy's small and floret pipelines. "
            "Use a pipeline that has one, such as en_core_web_lg."
        )
    key_rows = {vocab.strings[key]: row for key, row in vocab.vectors.key2row.items()}
    extras = ["its components"] if meta.get("components") or meta.get("pipeline") else []
    try:
        rules = _extract_rules(nlp)
    except (AttributeError, TypeError):  # There is no tokenizer, or it is arbitrary Python code.
        rules = None
        extras.append("its tokenizer")
    if (generated := meta.get(_GENERATED)) and rules and generated["sha256"] == _hash_rules(rules):
        rules = None
        for alias in list(key_rows)[slice(*generated["alias_range"])]:
            del key_rows[alias]
    rows = np.fromiter(key_rows.values(), np.intp)
    table = np.asarray(vocab.vectors.data)
    if not 0 <= rows.min() <= rows.max() < len(table):
        raise make_corrupt_error(name, "its keys and rows do not match")
    own_entries = (PROVENANCE_KEY, _GENERATED, *_COMPONENT_META)
    origin = PipelineOrigin(
        provenance=parse_provenance(meta.get(PROVENANCE_KEY)),
        extras=tuple(extras),
        meta={key: value for key, value in meta.items() if key not in own_entries},
        rules=rules,
        key_rows=key_rows,
    )
    keys = list(key_rows)
    reader = make_table_reader(name, "spacy", keys, table.shape[1], lambda i: table[rows[i]])
    return replace(reader, origin=origin)


def _extract_rules(nlp: Any) -> _Rules:
    config = {key: nlp.config["nlp"][key] for key in ("lang", "tokenizer")}
    tokenizer = nlp.tokenizer.to_bytes(exclude=["vocab"])
    return _Rules(config, tokenizer, nlp.vocab.lookups.to_bytes(), nlp.vocab.vectors.attr)


def _hash_rules(rules: _Rules) -> str:
    return hashlib.sha256(rules.tokenizer + rules.lookups + bytes([rules.attribute])).hexdigest()


class Pipeline:
    """The spaCy pipeline that an export of `keys` has, without its vectors."""

    def __init__(self, origin: Origin, keys: list[str]) -> None:
        require_extra("spacy", "spacy")
        import spacy

        self.key_indices = {key: index for index, key in enumerate(keys)}
        """The index in `keys` of each key, and then of each alias that the rules need."""
        if isinstance(origin, PipelineOrigin) and (rules := origin.rules):
            self.nlp = spacy.blank(rules.config["lang"], config={"nlp": rules.config})
            self._load_lookups(rules.lookups)
            self.nlp.tokenizer.from_bytes(rules.tokenizer, exclude=["vocab"])
            self.attribute = rules.attribute
            self._add_special_cases(key for key in keys if key not in origin.key_rows)
            self.is_generated = False
        else:
            meta = origin.meta if isinstance(origin, PipelineOrigin) else {}
            config = {"nlp": {"tokenizer": {"@tokenizers": "spacy.Tokenizer.v1"}}}
            language = meta.get("lang") or get_language(origin.provenance) or "xx"
            try:
                self.nlp = spacy.blank(language, config=config)
            except (ImportError, ValueError):
                self.nlp = spacy.blank("xx")
            self.attribute = spacy.attrs.NORM
            self._generate_rules(build_word_tokenizer(keys, origin.provenance), keys)
            self.is_generated = True

    def tokenize_texts(self, texts: Iterable[str]) -> list[list[int]]:
        """Return, for each text, the index in `keys` of each token that has a vector."""
        from spacy.attrs import NAMES

        vocab = self.nlp.vocab
        attribute_name = f"{NAMES[self.attribute].lower()}_"
        result = []
        for text in texts:
            # `Token.vector` reads the attribute of the token, and then that of its lexeme.
            values = self.nlp.tokenizer(text).to_array(self.attribute).ravel().tolist()
            keys = (getattr(vocab[value], attribute_name) for value in values)
            result.append([self.key_indices[key] for key in keys if key in self.key_indices])
        return result

    def list_phrases(self) -> pl.Series | None:
        """Return the tokens that span a space, or None if spaces may affect any token."""
        rules = getattr(self.nlp.tokenizer, "rules", None)
        if rules is None or (" " in self.key_indices and not self.is_generated):
            return None
        return pl.Series([rule for rule in rules if " " in rule.strip()], dtype=pl.String)

    def _load_lookups(self, data: bytes) -> None:
        self.nlp.vocab.lookups.from_bytes(data)
        # Reloading activates `lexeme_norm`, and discards the lexemes that were made without it.
        self.nlp.vocab.from_bytes(self.nlp.vocab.to_bytes())

    def _add_special_cases(self, keys: Iterable[str]) -> None:
        """Make one token of each added key that the pipeline's own rules would split."""
        for key in list(keys):
            spelling = key.replace("_", " ")
            for variant in dict.fromkeys([spelling, spelling.capitalize(), spelling.title()]):
                self.key_indices.setdefault(variant, self.key_indices[key])
                if len(self.nlp.tokenizer(variant)) == 1:
                    continue
                if not hasattr(self.nlp.tokenizer, "add_special_case"):
                    raise UnsupportedKeyError(key, "the pipeline's tokenizer would split it")
                self.nlp.tokenizer.add_special_case(variant, [{"ORTH": variant}])

    def _generate_rules(self, words: WordTokenizer, keys: list[str]) -> None:
        """Split texts into known terms, words and single characters, and look up their norms.

        A norm is the token in lowercase, unless the `lexeme_norm` table or a special case has it.
        """
        from spacy.lang.norm_exceptions import BASE_NORMS
        from spacy.lookups import Lookups
        from spacy.tokenizer import Tokenizer

        spellings: dict[str, int] = {}
        for spelling, row in _list_spellings(words):
            spellings.setdefault(spelling, row)
        norms = {key: key for key in keys if key != key.lower() or key in BASE_NORMS}
        for spelling, row in spellings.items():
            if spelling == spelling.lower():
                self.key_indices.setdefault(spelling, row)
            elif self.key_indices.get(spelling.lower()) != row and spelling not in norms:
                norms[spelling] = keys[row]
        letter = _build_character_class(LETTER)
        is_word = re.compile(f"{letter}+|.").fullmatch
        terms = [spelling for spelling in spellings if not is_word(spelling)]
        special_cases = {term: keys[spellings[term]] for term in terms if " " in term}
        # Punctuation keeps its vector in the vocabulary, but adds none to a text.
        symbols = (key for key in (*keys, *BASE_NORMS) if len(key) == 1 and key not in spellings)
        special_cases |= {key: _NO_VECTOR for key in symbols if not re.match(letter, key)}
        trie = _build_trie_pattern(sorted({term.lower() for term in terms if " " not in term}))
        term_pattern = f"(?i:{trie})(?:(?<!{letter})|(?!{letter}))|" if trie else ""
        lookups = Lookups()
        lookups.add_table("lexeme_norm", norms)
        self._load_lookups(lookups.to_bytes())
        self.nlp.tokenizer = Tokenizer(
            self.nlp.vocab,
            rules={text: [{"ORTH": text, "NORM": norm}] for text, norm in special_cases.items()},
            infix_finditer=re.compile(f"{term_pattern}{letter}+|.").finditer,
        )


def _list_spellings(words: WordTokenizer) -> Iterator[tuple[str, int]]:
    """Yield the usual ways to write each token, with its row, in order of priority.

    spaCy cannot normalize a text, so the variants that `words` would normalize are listed.
    """
    table = words.build_tokens().with_columns(folded=fold_spellings(pl.col("spelling")))
    yield from table.select("spelling", "row").iter_rows()
    # Lowercasing suffices for plain ASCII, except for the dotted and dotless i of Turkic.
    needs_variants = pl.col("spelling").str.contains("." if words.is_turkic else r"[^\x21-\x7e]|'")
    if not words.is_cased:
        needs_variants |= pl.col("spelling").str.contains(r"\p{Lu}")
    for spelling, folded, row in table.filter(needs_variants)["spelling", "folded", "row"].rows():
        variants = [unicodedata.normalize("NFC", spelling), folded, spelling.replace("'", "’")]
        variants += [spelling.replace(" ", separator) for separator in words.separators]
        if not words.is_cased:
            variants += [variant.lower() for variant in variants]
        if spelling.islower() or not words.is_cased:
            for variant in dict.fromkeys(variants):
                dotted = variant.replace("i", "İ") if words.is_turkic else variant
                if words.is_turkic or " " in variant:
                    variants += [dotted.upper(), dotted[0].upper() + variant[1:], variant.title()]
        for variant in dict.fromkeys(variants):
            yield variant, row
            yield unicodedata.normalize("NFD", variant), row


def _build_character_class(pattern: str) -> str:
    """Expand a Polars character class into ranges, since Python's `re` has no Unicode classes."""
    code_points = np.r_[0:0xD800, 0xE000 : sys.maxunicode + 1]
    text = code_points.astype("<u4").tobytes().decode("utf-32-le")
    runs = pl.Series([text]).str.extract_all(f"{pattern}+")[0]
    return "[" + "".join(f"{run[0]}-{run[-1]}" for run in runs) + "]"


def _build_trie_pattern(terms: list[str]) -> str:
    """Build a regex that matches the longest of the sorted, distinct `terms` at a position."""
    if len(terms) == 1:
        return re.escape(terms[0])
    branches = [
        re.escape(first) + _build_trie_pattern([term[1:] for term in group])
        for first, group in groupby(filter(None, terms), key=lambda term: term[0])
    ]
    if "" in terms[:1]:
        return f"(?:{'|'.join(branches)})?"
    return f"(?:{'|'.join(branches)})" if len(branches) > 1 else "".join(branches)


def _check_source(name: str, origin: Origin) -> None:
    """Refuse a subword model, since spaCy would have no vector for a word of several pieces."""
    require_extra("spacy", "spacy")
    if origin.tokenizer and any(key.startswith("##") for key in origin.tokenizer.keys):
        raise OutputError(
            f"{name}: the input is a subword model, and spaCy would lose every word that it splits "
            "into pieces. Use the model2vec format, or write the rows to a .safetensors file."
        )


def _write_pipeline(directory: Path, blocks: Iterable[Block], spec: OutputSpec) -> None:
    """Write a pipeline with vectors and a tokenizer. Keys that shared a row get the first's."""
    from spacy.vectors import Vectors

    origin = spec.origin
    settings = origin if isinstance(origin, PipelineOrigin) else PipelineOrigin()
    keys, rows, table = _build_table(directory.name, blocks, spec.width, settings.key_rows)
    pipeline = Pipeline(origin, keys)
    nlp = pipeline.nlp
    strings = nlp.vocab.strings
    name = f"{nlp.lang}_wordgraft.vectors"
    vectors = Vectors(strings=strings, data=table, name=name, attr=pipeline.attribute)
    vectors.key2row = {strings.add(key): rows[i] for key, i in pipeline.key_indices.items()}
    nlp.vocab.vectors = vectors
    nlp.meta.update(settings.meta, lang=nlp.lang)
    if origin.provenance:
        nlp.meta[PROVENANCE_KEY] = dict(origin.provenance)
    if pipeline.is_generated:
        alias_range = len(keys), len(pipeline.key_indices)
        nlp.meta[_GENERATED] = {
            "sha256": _hash_rules(_extract_rules(nlp)),
            "alias_range": alias_range,
        }
    nlp.to_disk(directory)
    # spaCy reads `attr` from this file, but writes it only for floret vectors.
    config = {"mode": "default", "attr": int(pipeline.attribute)}
    (directory / "vocab/vectors.cfg").write_text(json.dumps(config))


def _build_table(
    name: str, blocks: Iterable[Block], width: int, key_rows: Mapping[str, int]
) -> tuple[list[str], list[int], Matrix]:
    """Return the keys, each key's row, and the (row_count, width) table of distinct rows."""
    keys: list[str] = []
    rows: list[int] = []
    output_rows: dict[int | str, int] = {}
    data = bytearray()
    shared_keys: list[str] = []
    for block in blocks:
        check_utf8(block.keys)
        if "" in block.keys:
            raise UnsupportedKeyError("", "it is empty")
        row_count = len(output_rows)
        indices = [
            output_rows.setdefault(key_rows.get(key, key), len(output_rows)) for key in block.keys
        ]
        distinct, first = np.unique(indices, return_index=True)
        data += block.rows[first[distinct >= row_count]].tobytes()
        if key_rows:
            stored = np.frombuffer(data, np.float32).reshape(-1, width)[indices]
            differs = compute_norms(stored - block.rows) > 1e-3 * compute_norms(block.rows)
            shared_keys += take_items(block.keys, np.flatnonzero(differs))
        keys += block.keys
        rows += indices
    if shared_keys:
        warn(
            f"{name}: {format_count(len(shared_keys), 'key')}, such as {quote(shared_keys[0])}, "
            "still share another key's row, as in the input. To give each its own, write a "
            ".safetensors file and convert that."
        )
    return keys, rows, np.frombuffer(data, np.float32).reshape(-1, width)


FORMAT = VectorFormat(
    matches=lambda source: _find_vocab(source.path) is not None,
    open=_open_directory,
    write=_write_pipeline,
    files=_FILES,
    has_provenance=True,
    check_source=_check_source,
)

"""The user's unlabeled text as a source. It is streamed once, and a bounded sample is kept."""

import io
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TypeAlias

import numpy as np
import polars as pl

from wordgraft._io.inputs import AnyPath, open_input
from wordgraft._runtime.progress import track_progress
from wordgraft._tables import Columns, get_selection
from wordgraft._tables.reader import stream_table
from wordgraft._tables.wordlists import TABLE_SUFFIXES
from wordgraft.errors import InputError, format_option
from wordgraft.evaluation.classes import TEXT
from wordgraft.evaluation.search import parse_documents, read_documents
from wordgraft.formats.keys import make_key_column
from wordgraft.formats.word_tokenizer import LETTER
from wordgraft.sources.context import FitContext
from wordgraft.sources.source import AlignedSource, Source, SourceConfig, SourceReport
from wordgraft.sources.teacher_model import TeacherModel
from wordgraft.vectors.provenance import build_credit
from wordgraft.vectors.texts import TextEncoder, batch_texts

CorpusLike: TypeAlias = AnyPath | Iterable[str]

MAX_DOCUMENTS = 100_000
MAX_SAMPLE_BYTES = 1 << 25
MAX_LINE_CHARACTERS = 1 << 24
MIN_ADDED_WORD_COUNT = 5
MAX_ADDED_WORDS = 20_000
_DOCUMENT_CHARACTERS = 2000, 3000
"""The size of a long text's parts. A static model reads only about 512 tokens of a text."""
_PASSAGE_CHARACTERS = 40, 300
"""No sentence model truncates a passage of this size, and it is quick to encode."""
_ADDED_WORD_CHARACTERS = 2, 40

_SNIFFED_LINES = 3
_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"[^"]*"\s*:')


class CorpusSource(Source):
    """A corpus, and optionally the name or directory of a teacher model."""

    kind = "corpus"
    is_bundled = False

    def __init__(
        self,
        texts: CorpusLike | None,
        columns: Columns,
        model: AnyPath | None,
        device: str | None,
        add_words: bool,
    ) -> None:
        if texts is None:
            raise InputError(
                f"A teacher model needs texts. Give them with {format_option('corpus')}."
            )
        self.name = "corpus"
        if isinstance(texts, str | os.PathLike):
            self.name = os.fspath(texts)
            with open_input(texts):  # Report a missing file before any long work.
                pass
        self.paths = [Path(name) for name in (texts, model) if isinstance(name, str | os.PathLike)]
        self._texts = texts
        self._columns = columns
        self._model = model
        self._device = device
        self._add_words = add_words

    def align(self, context: FitContext, config: SourceConfig) -> "AlignedCorpus":
        """Load the teacher model. The recipe reads the texts, and there is no self-check."""
        credits = [build_credit(self.name, kind=self.kind)]
        model = None
        if self._model is not None:
            model = TeacherModel(self._model, self._device)
            terms = "those of the model"
            credits.append(build_credit(model.name, terms, kind="teacher", device=model.device))
        report = SourceReport(None, credits)
        return AlignedCorpus(config, report, self._texts, self._columns, model, self._add_words)


@dataclass(frozen=True, eq=False)
class AlignedCorpus(AlignedSource):
    """A corpus that has not been read yet, and its loaded teacher model."""

    texts: CorpusLike
    columns: Columns
    model: TeacherModel | None
    add_words: bool


def read_corpus(corpus: CorpusLike, seed: int, columns: Columns = None) -> list[str]:
    """Return a uniform sample of the documents, in random order. Long ones are split."""
    random = np.random.default_rng(seed)
    sample = pl.DataFrame(schema={"text": pl.String, "priority": pl.Float64})
    max_priority = 1.0
    documents = _split_texts(read_texts(corpus, columns), *_DOCUMENT_CHARACTERS)
    with track_progress("Reading the corpus") as advance:
        for batch in batch_texts(documents):
            priorities = random.random(len(batch))
            indices = np.flatnonzero(priorities < max_priority)
            texts = make_key_column([batch[index] for index in indices])
            additions = pl.DataFrame({"text": texts, "priority": priorities[indices]})
            sample = pl.concat([sample, additions])
            byte_count = sample["text"].str.len_bytes().sum()
            if len(sample) > 2 * MAX_DOCUMENTS or byte_count > 2 * MAX_SAMPLE_BYTES:
                sample = _truncate_sample(sample)
                max_priority = sample["priority"][-1]
            advance(len(batch))
    return _truncate_sample(sample)["text"].to_list()


def split_passages(documents: Iterable[str], max_count: int) -> list[str]:
    """Return the first `max_count` passages: short documents whole, and long ones' sentences."""
    return list(islice(_split_texts(documents, *_PASSAGE_CHARACTERS), max_count))


def find_missing_words(documents: list[str], encoder: TextEncoder) -> pl.Series:
    """Return the frequent words that are not one token, each in its most frequent spelling."""
    word = pl.col("word")
    words = pl.LazyFrame({"word": make_key_column(documents)}).select(
        word.str.normalize("NFC").str.extract_all(f"{LETTER}+").explode(empty_as_null=False)
    )
    frequent = (
        words.group_by(word)
        .len("count")
        .filter(word.str.contains(r"\p{L}"))
        .filter(word.str.len_chars().is_between(*_ADDED_WORD_CHARACTERS))
        .sort("count", word, descending=True)
        .group_by(form=word.str.to_lowercase())
        .agg(word.first(), pl.sum("count"))
        .filter(pl.col("count") >= MIN_ADDED_WORD_COUNT)
        .sort("count", word, descending=[True, False])
        .collect()["word"]
    )
    token_counts = encoder.tokenize_texts((" " + frequent).to_list()).lengths
    return frequent.filter(token_counts != 1).head(MAX_ADDED_WORDS)


def read_texts(corpus: CorpusLike, columns: Columns = None) -> Iterator[str]:
    """Yield the texts of an iterable, of JSON lines, of a table's text column, or of lines."""
    if not isinstance(corpus, str | os.PathLike):
        yield from _check_texts(corpus)
        return
    suffixes = set(Path(os.fspath(corpus).lower()).suffixes)
    if suffixes & {".jsonl", ".ndjson", ".json"}:
        yield from (text for _, text in read_documents(corpus, needs_ids=False))
    elif suffixes.intersection(TABLE_SUFFIXES) or get_selection(columns, "corpus", corpus):
        yield from _read_text_column(corpus, columns)
    else:
        # The file may be a pipe, so it is opened only once.
        lines = _read_lines(corpus)
        head = list(islice(lines, _SNIFFED_LINES))
        lines = chain(head, lines)
        if _JSON_START.match("".join(head)):
            lines = (text for _, text in parse_documents(corpus, lines, needs_ids=False))
        yield from lines


def _check_texts(texts: Iterable[str]) -> Iterator[str]:
    for text in texts if isinstance(texts, Iterable) else [texts]:
        if not isinstance(text, str):
            raise InputError(
                f"{format_option('corpus')} takes a file or strings, but got {type(text).__name__}."
            )
        yield text


def _read_lines(path: AnyPath) -> Iterator[str]:
    """Yield lines, in parts if over MAX_LINE_CHARACTERS: some corpora are one long line."""
    with open_input(path) as stream, io.TextIOWrapper(stream, "utf-8-sig") as text:
        try:
            while line := text.readline(MAX_LINE_CHARACTERS):
                if "\0" in line:
                    raise UnicodeError
                yield line
        except UnicodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it as that, a text a line.") from None


def _read_text_column(path: AnyPath, columns: Columns) -> Iterator[str]:
    index = None
    for table in stream_table(path, [TEXT], columns, option="corpus", prose=True):
        if index is None:
            [index] = table.resolve([TEXT])["text"]
        table.check_width()
        yield from table.get_column(index)


def _truncate_sample(sample: pl.DataFrame) -> pl.DataFrame:
    """Keep the documents with the lowest priorities, up to MAX_DOCUMENTS and MAX_SAMPLE_BYTES."""
    sample = sample.sort("priority").head(MAX_DOCUMENTS)
    sample = sample.filter(pl.col("text").str.len_bytes().cum_sum() <= MAX_SAMPLE_BYTES)
    # A copy, since the selected strings would keep the buffers of all others in memory.
    return sample.with_columns(text=make_key_column(sample["text"].to_list()))


def _split_texts(texts: Iterable[str], min_length: int, max_length: int) -> Iterator[str]:
    """Split each text over `max_length` characters at sentence ends, or else at spaces."""
    part = re.compile(
        rf".{{{min_length},{max_length}}}?(?:[.!?]\s|[。！？]|$)"
        rf"|.{{1,{max_length}}}(?:\s|$)"
        rf"|.{{1,{max_length}}}",
        re.DOTALL,
    )
    for text in texts:
        parts = [text] if len(text) <= max_length else part.findall(text)
        yield from filter(None, map(str.strip, parts))

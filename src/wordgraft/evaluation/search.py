"""Score search in a collection in BEIR's layout by nDCG@10, as trec_eval defines it."""

import io
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import orjson

from wordgraft._io.inputs import COMPRESSED_SUFFIXES, AnyPath, open_input
from wordgraft._math.linalg import Matrix, find_nonzero_rows
from wordgraft._runtime.progress import track_progress
from wordgraft._tables import Columns, ColumnSpec, get_selection
from wordgraft._tables.reader import read_table
from wordgraft.errors import InputError, format_count, warn
from wordgraft.evaluation.scores import Score, compute_mean_scores
from wordgraft.vectors import Block, VectorSource
from wordgraft.vectors.neighbors import find_neighbors
from wordgraft.vectors.texts import TextEncoder, batch_texts

DEPTH = 10
MAX_DOCUMENT_BYTES = 1 << 24

_QRELS_SPECS = [
    ColumnSpec("query-id", ("qid",)),
    ColumnSpec("corpus-id", ("doc-id", "docno")),
    ColumnSpec("score", ("relevance", "rel"), "count"),
]


@dataclass(frozen=True)
class SearchCollection:
    """The judged `queries` by id, and for each the `grades` of its documents by id."""

    name: str
    corpus: Path
    queries: dict[str, str]
    grades: dict[str, dict[str, float]]

    def __len__(self) -> int:
        return len(self.queries)


def read_collection(
    path: AnyPath, columns: Columns = None, option: str = "search"
) -> SearchCollection:
    """Read the queries and the qrels, whose `columns` may be picked. The corpus stays on disk."""
    directory = Path(path).expanduser()
    corpus = _find_file(directory, "corpus.jsonl")
    qrels = _find_file(directory, "qrels/test.tsv", "qrels/dev.tsv", "qrels.tsv")
    table = read_table(qrels, _QRELS_SPECS, get_selection(columns, option, path))
    # TREC's own files have an unused second column.
    inferred = {"query-id": 0, "corpus-id": table.width - 2, "score": table.width - 1}
    indices = table.resolve(_QRELS_SPECS, inferred if table.width <= 4 else None)
    grades: dict[str, dict[str, float]] = {}
    for _, query_id, document_id, grade in table.parse(_QRELS_SPECS, indices).iter_rows():
        grades.setdefault(query_id, {})[document_id] = grade
    records = read_documents(_find_file(directory, "queries.jsonl"))
    queries = {key: text for key, text in records if key in grades}
    if not queries:
        raise InputError(f"{qrels} judges no query of queries.jsonl. Use the same ids in both.")
    if count := len(grades) - len(queries):
        warn(f"{qrels} judges queries that queries.jsonl lacks ({count:,}). They are skipped.")
    return SearchCollection(directory.resolve().name, corpus, queries, grades)


def read_documents(path: AnyPath, *, needs_ids: bool = True) -> Iterator[tuple[str, str]]:
    """Yield the id and text of each JSON line in `path`. See `parse_documents`."""
    with open_input(path) as stream:
        text = io.TextIOWrapper(stream, "utf-8", "surrogateescape")
        lines = iter(partial(text.readline, MAX_DOCUMENT_BYTES), "")
        yield from parse_documents(path, lines, needs_ids=needs_ids)


def parse_documents(
    name: AnyPath, lines: Iterable[str], *, needs_ids: bool
) -> Iterator[tuple[str, str]]:
    """Yield each line's id (its number, unless `needs_ids`), and its title and text joined."""
    for number, line in enumerate(lines, 1):
        if (
            4 * len(line) >= MAX_DOCUMENT_BYTES
            and len(line.encode(errors="surrogateescape")) >= MAX_DOCUMENT_BYTES
        ):
            raise InputError(f"{name}, line {number:,} is over the limit of 16 MB a line.")
        if line.isspace():
            continue
        try:
            try:
                record = orjson.loads(line)
            except orjson.JSONDecodeError:
                # Python's slower parser accepts what Python writes: NaN, or a lone surrogate.
                record = json.loads(line.encode())
            key = record["_id" if "_id" in record else "id"] if needs_ids else number
            text = ((record.get("title") or "") + " " + (record["text"] or "")).strip()
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            fields = 'an "_id" and a "text"' if needs_ids else 'a "text"'
            raise InputError(
                f"{name}, line {number:,} is not UTF-8 JSON with {fields}. "
                "Give one such object a line."
            ) from error
        yield str(key), text


def score_search(
    task: SearchCollection, sources: Mapping[str, VectorSource], language: str | None, seed: int
) -> list[Score]:
    """Return each source's nDCG. A query with no known token retrieves nothing, and scores 0."""
    covered_mask = np.ones(len(task.queries), bool)
    results = {}
    for name, source in sources.items():
        rankings = rank_documents(task, TextEncoder(source, language))
        if not any(rankings):
            warn(f"No query of {task.name} has a word of {name}.")
        covered_mask &= [bool(ranking) for ranking in rankings]
        grades = (task.grades[query_id] for query_id in task.queries)
        results[name] = np.array(list(map(compute_ndcg, rankings, grades)))
    return compute_mean_scores(task.name, f"ndcg@{DEPTH}", int(covered_mask.sum()), results, seed)


def rank_documents(task: SearchCollection, encoder: TextEncoder) -> list[list[str | None]]:
    """Return the ids of each query's top documents by cosine, with None for an unjudged one.

    As in BEIR, the document with the query's own id is left out, unless the qrels call it relevant.
    """
    indices: dict[str, str] = {}
    encoded = encoder.encode_batches(
        batch_texts(chain(task.queries.values(), _read_corpus(task, indices)))
    )
    # The queries are the first rows, so they need no pass of their own over the vectors.
    head: list[Matrix] = []
    while sum(map(len, head)) < len(task):
        head.append(next(encoded))
    queries, documents = np.split(np.concatenate(head), [len(task)])
    blocks = _index_blocks(chain([documents], encoded), task.name, encoder.source.name)
    neighbors = find_neighbors(queries, blocks, DEPTH + 1)
    ids = {index: key for key, index in indices.items()}
    rankings = []
    for query_id, best, is_known in zip(
        task.queries, neighbors, find_nonzero_rows(queries), strict=True
    ):
        ranking = [ids.get(index) for index, _ in best] if is_known else []
        if query_id in ranking and task.grades[query_id].get(query_id, 0) <= 0:
            ranking.remove(query_id)
        rankings.append(ranking[:DEPTH])
    return rankings


def compute_ndcg(ranking: list[str | None], grades: Mapping[str, float]) -> float:
    """Return the nDCG of `ranking`. Gains are the `grades`, or 0 if these are negative."""

    def compute_dcg(gains: list[float]) -> float:
        return float(np.sum(np.maximum(gains, 0) / np.log2(np.arange(len(gains)) + 2)))

    ideal = compute_dcg(sorted(grades.values(), reverse=True)[:DEPTH])
    gains = [0 if key is None else grades.get(key, 0) for key in ranking]
    return compute_dcg(gains) / ideal if ideal else 0.0


def _read_corpus(task: SearchCollection, indices: dict[str, str]) -> Iterator[str]:
    """Yield the corpus's texts, and fill `indices` for those that are judged or are a query."""
    judged = {key for query_id in task.queries for key in task.grades[query_id]}
    for index, (key, text) in enumerate(read_documents(task.corpus)):
        if key in judged or key in task.queries:
            if key in indices:
                raise InputError(f'{task.corpus} has the id "{key}" twice. Keep one document.')
            indices[key] = str(index)
        yield text
    if judged.isdisjoint(indices):
        raise InputError(f"{task.corpus} has no judged document. Use its ids in the qrels.")
    if count := len(judged.difference(indices)):
        warn(f"{task.corpus} lacks judged documents ({count:,}). They count as not found.")


def _index_blocks(batches: Iterator[Matrix], task_name: str, source_name: str) -> Iterator[Block]:
    """Yield the nonzero rows of `batches`, keyed by their index in the corpus."""
    start = zero_count = 0
    with track_progress(f"Searching {task_name}") as advance:
        for rows in batches:
            indices = np.flatnonzero(find_nonzero_rows(rows))
            zero_count += len(rows) - len(indices)
            if len(indices):
                keys = list(map(str, (start + indices).tolist()))
                yield Block(keys, rows if len(indices) == len(rows) else rows[indices])
            start += len(rows)
            advance(len(rows))
    if zero_count:
        documents = format_count(zero_count, "document")
        warn(f"{task_name} has {documents} with no word of {source_name}. None is ever retrieved.")


def _find_file(directory: Path, *names: str) -> Path:
    suffixes = ("", *COMPRESSED_SUFFIXES)
    for path in (directory / f"{name}{suffix}" for name in names for suffix in suffixes):
        if path.is_file():
            return path
    raise InputError(
        f"{directory} has no {names[0]}. A collection is a directory with corpus.jsonl, "
        "queries.jsonl and qrels/test.tsv."
    )

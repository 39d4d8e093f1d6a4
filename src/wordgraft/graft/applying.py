"""Apply a graft to rows, and verify that they come from the space that it was fitted in."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, count, repeat
from typing import NamedTuple

import numpy as np

from wordgraft._math.batches import split_batches
from wordgraft._math.linalg import (
    Float64Array,
    Indices,
    Matrix,
    compute_norms,
    convert_dtype,
    invert_nonzero,
    normalize_rows,
    scale_rows,
    scale_to_norms,
)
from wordgraft._runtime.parallel import map_in_threads
from wordgraft.errors import InputError, OutputError, select_wording, warn
from wordgraft.formats import Block
from wordgraft.graft.data import GraftData
from wordgraft.graft.steps import run_steps
from wordgraft.vectors import VectorSource

# A few words may have been retrained or replaced. A larger fraction means another space.
_MAX_MISMATCH_FRACTION = 0.05
# The k-NN step reads its whole index once per call, so a call should have many rows. From 32 MB,
# glibc would map new pages for every array.
_VALUES_PER_BATCH = 15 << 19
# The columns of `Enricher.look_up_keys`, one for each of a graft's word lists.
_FINGERPRINT, _TABLE, _NORMS, _ADDED = range(4)


class _BatchResult(NamedTuple):
    block: Block
    shared_counts: Indices
    """How many of its keys are in the fingerprint, and how many of those are in the table."""
    mismatch_counts: Indices
    """How many of each of these have another direction than the fingerprint's."""
    added_indices: Indices
    """The graft's added words that it has already."""


class Enricher:
    """A graft with one index over all of its word lists."""

    def __init__(self, graft: GraftData) -> None:
        self._graft = graft
        added = graft.added.keys if graft.added else []
        word_lists = [graft.fingerprint.words, graft.table.words, graft.norms.words, added]
        self._word_ids: dict[str, int] = {}
        # The last row is for keys that are in no list.
        self._list_indices = np.full((sum(map(len, word_lists)) + 1, len(word_lists)), -1, np.intp)
        next_ids = count()
        for column, words in enumerate(word_lists):
            ids = np.fromiter(map(self._word_ids.setdefault, words, next_ids), np.intp, len(words))
            self._list_indices[ids, column] = np.arange(len(words))

    def look_up_keys(self, keys: Sequence[str | None]) -> Indices:
        """Return each key's index in each word list, or -1: `(key_count, list_count)`."""
        ids = map(self._word_ids.get, keys, repeat(-1))  # type: ignore[arg-type]
        return self._list_indices[np.fromiter(ids, np.intp, len(keys))]

    def check_width(self, name: str, width: int) -> None:
        """Raise InputError unless the graft takes rows of this `width`."""
        if width != self._graft.input_width:
            raise InputError(
                f"{name} has width {width}, but the graft was fitted on width "
                f"{self._graft.input_width}. A graft works only in the space that it was fitted in."
            )

    def enrich_blocks(
        self, source: VectorSource, replaces_source: bool = False
    ) -> Generator[Block, None, None]:
        """Yield the enriched rows of `source`, and then the added words that it lacks.

        With `replaces_source`, a space that cannot be verified is an error instead of a warning.
        """
        graft = self._graft
        self.check_width(source.name, source.width)
        is_missing = np.ones(len(graft.added or ()), bool)
        shared_counts, mismatch_counts = np.zeros((2, 2), np.intp)
        # Beyond these counts, no later rows could bring the fractions back under the limit.
        limits = (
            _MAX_MISMATCH_FRACTION * np.r_[len(graft.fingerprint.words), len(graft.table.words)]
        )
        with closing(map_in_threads(self._enrich_batch, _group_blocks(source.blocks()))) as results:
            for result in results:
                shared_counts += result.shared_counts
                mismatch_counts += result.mismatch_counts
                is_missing[result.added_indices] = False
                if (mismatch_counts > limits).any():
                    break
                yield result.block
        _check_same_space(source.name, shared_counts, mismatch_counts, replaces_source)
        if graft.added and is_missing.any():
            added = graft.added.select_rows(np.flatnonzero(is_missing))
            stored_norms = compute_norms(added.matrix)
            norms = self._choose_norms(self.look_up_keys(added.keys), stored_norms, stored_norms)
            yield Block(added.keys, scale_to_norms(added.matrix, norms))

    def enrich_rows(self, rows: Matrix, list_indices: Indices) -> Matrix:
        """Enrich `rows`, given what `look_up_keys` returns for their keys."""
        result = np.empty((len(rows), self._graft.width), np.float32)
        batch_size = _VALUES_PER_BATCH // rows.shape[1]
        with np.errstate(over="ignore", invalid="ignore"):
            for start in range(0, len(rows), batch_size):
                batch = slice(start, start + batch_size)
                self._enrich_into(rows[batch], list_indices[batch], out=result[batch])
        return result

    def _enrich_batch(self, blocks: list[Block]) -> _BatchResult:
        keys = list(chain.from_iterable(block.keys for block in blocks))
        rows = np.concatenate([block.rows for block in blocks])
        list_indices = self.look_up_keys(keys)
        shared = np.flatnonzero(list_indices[:, _FINGERPRINT] >= 0)
        in_table = list_indices[shared, _TABLE] >= 0
        word_indices = list_indices[shared, _FINGERPRINT]
        mismatches = self._graft.fingerprint.find_mismatches(word_indices, rows[shared])
        return _BatchResult(
            Block(keys, self.enrich_rows(rows, list_indices)),
            np.r_[len(shared), in_table.sum()],
            np.r_[mismatches.sum(), mismatches[in_table].sum()],
            list_indices[list_indices[:, _ADDED] >= 0, _ADDED],
        )

    def _enrich_into(self, rows: Matrix, list_indices: Indices, out: Matrix) -> None:
        input_norms = compute_norms(rows)
        for indices, mapped in self._map_rows(rows, list_indices[:, _TABLE]):
            mapped_norms = compute_norms(mapped)
            norms = self._choose_norms(list_indices[indices], input_norms[indices], mapped_norms)
            out[indices] = scaled = scale_rows(mapped, norms * invert_nonzero(mapped_norms))
            # A row with a finite norm holds no infinity, which usually saves a pass.
            if not (norms + mapped_norms < 1e38).all() and not np.isfinite(scaled).all():
                raise InputError(
                    "The enriched vectors overflow float32. Scale the input down first."
                )

    def _map_rows(self, rows: Matrix, table_indices: Indices) -> Iterator[tuple[Indices, Matrix]]:
        """Yield indices into `rows` with their outputs at any norm, in cache-sized batches."""
        table = self._graft.table
        in_table, others = np.flatnonzero(table_indices >= 0), np.flatnonzero(table_indices < 0)
        for batch in split_batches(len(in_table), rows.shape[1]) if len(in_table) else ():
            indices = in_table[batch]
            mapped = normalize_rows(run_steps(table.steps, rows[indices]))
            mapped += convert_dtype(table.offsets[table_indices[indices]], np.float32)
            yield indices, mapped
        mapped = run_steps(self._graft.steps, rows[others] if len(in_table) else rows)
        for batch in split_batches(*mapped.shape):
            yield others[batch], mapped[batch]

    def _choose_norms(
        self, list_indices: Indices, input_norms: Float64Array, mapped_norms: Float64Array
    ) -> Float64Array:
        rule = self._graft.norms
        if isinstance(rule.default, str):
            norms = (input_norms if rule.default == "input" else mapped_norms).copy()
        else:
            norms = np.full(len(list_indices), rule.default, np.float64)
        has_norm = list_indices[:, _NORMS] >= 0
        norms[has_norm] = rule.values[list_indices[has_norm, _NORMS]]
        norms[input_norms == 0] = 0
        return norms


def _group_blocks(blocks: Iterable[Block]) -> Iterator[list[Block]]:
    group: list[Block] = []
    for block in blocks:
        if group and sum(member.rows.size for member in (*group, block)) > _VALUES_PER_BATCH:
            yield group
            group = []
        group.append(block)
    if group:
        yield group


def _check_same_space(
    name: str, shared_counts: Indices, mismatch_counts: Indices, replaces_source: bool
) -> None:
    """The table's words are also counted alone: a graft of user lexicons changes no others."""
    nouns = "words", "taught words"
    for noun, shared, mismatches in zip(nouns, shared_counts, mismatch_counts, strict=True):
        if mismatches > _MAX_MISMATCH_FRACTION * shared:
            raise InputError(
                f"{name} is from another space than the graft, or is its output: {mismatches:,} of "
                f"{shared:,} {noun} in common have other vectors. Apply the graft to the original "
                f"vectors, or {select_wording(python='call', command='run')} enrich to fit another."
            )
    if not shared_counts[0]:
        problem = (
            f"{name} has no word in common with the graft, so only its width could be checked."
        )
        if replaces_source:
            raise OutputError(f"{problem} It was not replaced. Choose another name for the output.")
        warn(f"{problem} The result is wrong unless it is from the same space.")

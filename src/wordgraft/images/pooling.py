"""Accumulates each concept's features, tracks the remaining photos, and checkpoints both."""

import hashlib
import heapq
import json
import os
import re
import time
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from zipfile import BadZipFile, is_zipfile

import numpy as np

from wordgraft._io.checkpoint import Arrays, Checkpoint
from wordgraft._math.linalg import Float64Array, Matrix
from wordgraft.errors import warn
from wordgraft.images.photos import Photo

Pooling = Literal["mean", "max"]

# Half precision is checked on this many photos, in jobs that are large enough to gain from it.
SAMPLE_SIZE = 16
MIN_SAMPLED_JOB_SIZE = 64
SAVE_INTERVAL_SECONDS = 2.0
# Large pools are saved less often, so that saving takes at most this fraction of the run.
MAX_SAVE_FRACTION = 0.02


@dataclass
class Pools:
    """The sum or maximum of each concept's features, and which photos went into it."""

    pooling: Pooling
    # Sums of float32 values are nearly exact in float64, so the merge order has no effect.
    totals: dict[str, Float64Array] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    failures: Counter[str] = field(default_factory=Counter)
    skipped: dict[str, str] = field(default_factory=dict)
    photo_count: int = 0

    def add_photo(self, concepts: Iterable[str], features: Matrix | Float64Array) -> None:
        """Add one photo's (feature_count,) `features` to each of its `concepts`."""
        for concept in concepts:
            self._accumulate_total(concept, features)
            self.counts[concept] += 1
        self.photo_count += 1

    def skip_photo(self, concepts: Iterable[str], path: str, reason: str) -> None:
        """Record an unreadable photo."""
        self.failures.update(concepts)
        self.skipped[path] = reason

    def merge_pools(self, other: "Pools") -> None:
        """Add all photos of `other`."""
        for concept, total in other.totals.items():
            self._accumulate_total(concept, total)
        self.counts.update(other.counts)
        self.failures.update(other.failures)
        self.skipped.update(other.skipped)
        self.photo_count += other.photo_count

    def compute_vector(self, concept: str) -> Matrix:
        """Return the pooled (feature_count,) vector of `concept`."""
        total = self.totals[concept]
        if self.pooling == "mean":
            total = total / self.counts[concept]
        return total.astype(np.float32)

    def _accumulate_total(self, concept: str, values: Matrix | Float64Array) -> None:
        total = self.totals.get(concept)
        if total is None:
            self.totals[concept] = values.astype(np.float64)
        elif self.pooling == "mean":
            np.add(total, values, out=total)
        else:
            np.maximum(total, values, out=total)


@dataclass(frozen=True)
class Job:
    """The photos to read: at most `max_photos` for each concept in `photo_counts`."""

    photos: Iterable[Photo]
    photo_counts: Counter[str]
    max_photos: int | None

    def iter_remaining(self, pools: Pools) -> Iterator[Photo]:
        """Yield the photos that `pools` still lacks, each with only the concepts that need it.

        Pools fill in order, so counts alone tell where each concept stopped. A concept whose
        photo was unreadable takes its next one instead.
        """
        index_ranges = {}
        for concept, count in self.photo_counts.items():
            failures = pools.failures[concept]
            start = pools.counts[concept] + failures
            stop = count if self.max_photos is None else self.max_photos + failures
            index_ranges[concept] = range(start, min(stop, count))
        if not any(index_ranges.values()):
            return
        seen: Counter[str] = Counter()
        for path, concepts in self.photos:
            pending = tuple(name for name in concepts if seen[name] in index_ranges.get(name, ()))
            seen.update(concepts)
            if pending:
                yield Photo(path, pending)

    def sample_paths(self) -> list[str]:
        """Return a sample of the paths that is the same on every run and machine."""
        paths = (photo.path for photo in self.iter_remaining(Pools("mean")))
        sample = heapq.nsmallest(MIN_SAMPLED_JOB_SIZE, paths, key=_hash_file_name)
        return sample[:SAMPLE_SIZE] if len(sample) == MIN_SAMPLED_JOB_SIZE else []

    def compute_fingerprint(self, *settings: object) -> str:
        """Hash `settings`, and every photo's path, concepts, size and modification time."""
        description = ascii((sorted(self.photo_counts), self.max_photos, settings))
        digest = hashlib.sha256(description.encode())
        for photo in self.photos:
            digest.update(ascii(photo).encode())
            with suppress(OSError):
                status = os.stat(photo.path)  # noqa: PTH116 (a Path for each photo is slow)
                digest.update(f"{status.st_size} {status.st_mtime_ns}".encode())
        return digest.hexdigest()


class PoolCheckpoint:
    """A checkpoint beside `output`. Its name has the job's fingerprint, so jobs never collide."""

    def __init__(self, output: Path, fingerprint: str, pooling: Pooling) -> None:
        self.output = output
        self.pooling = pooling
        self.path = output.with_name(f"{output.name}.{fingerprint[:12]}.resume")
        self._file = Checkpoint(self.path, "wordgraft-images-checkpoint", {"data": fingerprint})
        self._next_save_time = time.monotonic() + SAVE_INTERVAL_SECONDS

    def load_pools(self) -> Pools:
        """Return the saved pools, or empty ones."""
        try:
            if is_zipfile(self.path):  # Earlier releases stored the same arrays as .npz.
                with self.path.open("rb") as file, np.load(file) as arrays:
                    return self._parse_pools(arrays)
            if pools := self._file.load(lambda arrays, _: self._parse_pools(arrays)):
                return pools
        except (BadZipFile, EOFError, KeyError, ValueError):
            warn(f"{self.path} is corrupt, so this run starts from the first photo.")
        if others := [path for path in self._list_files() if path != self.path]:
            warn(
                f"{others[0]} is from a run with other photos or settings, "
                "so this one starts from the first photo."
            )
        return Pools(self.pooling)

    def save_if_due(self, pools: Pools) -> None:
        """Save `pools` if the interval since the last save has passed."""
        if (start := time.monotonic()) < self._next_save_time:
            return
        progress = [
            list(pools.totals),
            pools.counts,
            pools.failures,
            pools.skipped,
            pools.photo_count,
        ]
        # An array, since millions of skipped paths would exceed the limit on metadata.
        encoded = np.frombuffer(json.dumps(progress).encode(), np.uint8)
        self._file.save({"progress": encoded, "totals": np.array(list(pools.totals.values()))})
        interval = (time.monotonic() - start) / MAX_SAVE_FRACTION
        self._next_save_time = start + max(SAVE_INTERVAL_SECONDS, interval)

    def remove_files(self) -> None:
        """Delete the checkpoints of all jobs for this output."""
        for path in self._list_files():
            path.unlink(missing_ok=True)

    def _list_files(self) -> list[Path]:
        name = re.compile(re.escape(self.output.name) + r"\.[0-9a-f]{12}\.resume")
        return [path for path in self.output.parent.glob("*.resume") if name.fullmatch(path.name)]

    def _parse_pools(self, arrays: Arrays) -> Pools:
        concepts, counts, failures, skipped, photo_count = json.loads(arrays["progress"].tobytes())
        totals = dict(zip(concepts, arrays["totals"], strict=True))
        return Pools(self.pooling, totals, Counter(counts), Counter(failures), skipped, photo_count)


def _hash_file_name(path: str) -> int:
    return zlib.crc32(os.fsencode(path.rpartition(os.sep)[2]))

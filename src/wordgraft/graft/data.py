"""What a graft holds. docs/grafts.md says how each part is stored and applied."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wordgraft._math.batches import fill_in_batches
from wordgraft._math.linalg import Indices, Matrix, compute_norms, convert_dtype, normalize_rows
from wordgraft.errors import InputError, quote
from wordgraft.formats.blocks import MAX_WIDTH
from wordgraft.graft.steps import Step, run_steps
from wordgraft.vectors import Vectors
from wordgraft.vectors.provenance import shorten_name, shorten_names

DefaultNorm: TypeAlias = Literal["input", "mapped"] | float

_PROJECTION_COUNT = 8
# Rounding to a few decimals or to int8 moves a unit vector by about 0.01, retraining by far more.
_DISTANCE_TOLERANCE = 0.1


@dataclass(frozen=True)
class Check:
    """The result of a source's self-check.

    Attributes:
        source: The source's name.
        words: How many of the input's keys it reached.
        score: The mean cosine between a held-out word's predicted and true source vector, or None
            if there were too few words.
        control: The same with the source shuffled.
        problem: Why the source was left out, or "" if it was used.
        keys: How many keys the source has.
        matched: How many of them reach a word.
        unmatched: Examples of those that do not.
    """

    source: str
    words: int
    score: float | None
    control: float | None
    problem: str = ""
    keys: int = 0
    matched: int = 0
    unmatched: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        """Whether the fit used the source."""
        return not self.problem

    @property
    def verdict(self) -> str:
        """The outcome as a table shows it."""
        return "used" if self.passed else f"left out: {self.problem}"

    def mark_failed(self, problem: str) -> "Check":
        """Return a copy that has failed with `problem`, unless it has failed already."""
        return replace(self, problem=self.problem or problem)

    def __str__(self) -> str:
        figures = f"{self.words:,} words"
        if self.score is not None:
            figures += f", score {self.score:.2f}, shuffled {self.control:.2f}"
        outcome = self.problem or "used"
        if self.problem and self.matched < self.keys:
            outcome += f"; {self.matched:,} of {self.keys:,} keys matched"
            if self.unmatched:
                outcome += f", not {', '.join(map(quote, self.unmatched))}"
        return f"{self.source} ({figures}): {outcome}"


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """Random projections of each word's unit input vector, which identify the input space.

    They are small enough to store for every word of the fit, so even a short file shares some.
    """

    words: list[str]
    directions: Matrix  # (input_width, projection_count)
    projections: NDArray[np.float16]  # (word_count, projection_count)

    @classmethod
    def from_vectors(cls, vectors: Vectors) -> Self:
        """Compute the fingerprint of all rows of `vectors`."""
        shape = vectors.width, _PROJECTION_COUNT
        directions = np.random.default_rng(0).standard_normal(shape, np.float32)
        return cls([], directions, directions[:0].astype(np.float16)).add_words(vectors)

    def add_words(self, vectors: Vectors) -> Self:
        """Return a copy that also covers the keys of `vectors`."""
        known = set(self.words)
        is_new = np.array([key not in known for key in vectors.keys], np.bool)
        blocks = [normalize_rows(rows) @ self.directions for _, rows in vectors.blocks()]
        projections = np.vstack([self.directions[:0], *blocks])[is_new].astype(np.float16)
        return replace(
            self,
            words=self.words + [key for key in vectors.keys if key not in known],
            projections=np.vstack([self.projections, projections]),
        )

    def find_mismatches(self, word_indices: Indices, rows: Matrix) -> NDArray[np.bool]:
        """Return whether each row's direction differs from that stored for its word."""
        expected = self.projections[word_indices].astype(np.float32)
        errors = compute_norms(normalize_rows(rows) @ self.directions - expected)
        return np.asarray(errors > _DISTANCE_TOLERANCE * np.sqrt(self.directions.shape[1]))


@dataclass(frozen=True, eq=False)
class OffsetTable:
    """Words with a direction of their own: the normalized output of `steps`, plus an offset.

    These words bypass the graft's map, which may therefore be costly.
    """

    words: list[str]
    steps: Sequence[Step]
    offsets: NDArray[np.float16]  # (word_count, output_width)

    @classmethod
    def from_batches(
        cls,
        words: list[str],
        steps: Sequence[Step],
        width: int,
        compute_offsets: Callable[[slice], Matrix],
    ) -> Self:
        """Build a table by calling `compute_offsets` for each batch of `words`."""
        offsets = np.empty((len(words), width), np.float16)
        fill_in_batches(offsets, lambda batch: convert_dtype(compute_offsets(batch), np.float16))
        return cls(words, steps, offsets)


@dataclass(frozen=True, eq=False)
class OutputNorms:
    """The norms of the output rows: `values` for `words`, and `default` for all other keys."""

    default: DefaultNorm
    """That of the "input" row, that of the "mapped" row, or a number."""
    words: list[str] = field(default_factory=list)
    values: Matrix = field(default_factory=lambda: np.zeros(0, np.float32))


@dataclass(frozen=True, eq=False, repr=False)
class GraftData:
    """Everything that a graft file stores."""

    steps: Sequence[Step]
    """The map, for every row whose word is not in the table."""
    table: OffsetTable
    norms: OutputNorms
    fingerprint: Fingerprint
    taught_words: list[str]
    """The words that any source knew."""
    taught_by: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """The words that each source knew."""
    added: Vectors | None = None
    """Words with finished rows, which are appended to vectors that lack them."""
    recipe: str = "custom"
    checks: tuple[Check, ...] = ()
    provenance: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.steps:
            raise InputError("A graft needs a map of at least one step.")
        if problem := self._describe_shape_error() or _describe_norm_error(self.norms):
            raise InputError(f"The graft is inconsistent: {problem}.")
        # Grafts are shared, so they must not reveal the directories of their sources.
        checks = tuple(replace(check, source=shorten_name(check.source)) for check in self.checks)
        taught = map(frozenset, self.taught_by.values())
        taught_by = dict(zip(shorten_names(self.taught_by), taught, strict=True))
        object.__setattr__(self, "checks", checks)
        object.__setattr__(self, "taught_by", taught_by)

    @property
    def input_width(self) -> int:
        """The width of the rows that the graft takes."""
        return len(self.fingerprint.directions)

    @property
    def width(self) -> int:
        """The width of the rows that the graft returns."""
        return int(self.table.offsets.shape[1])

    @property
    def step_sequences(self) -> list[Sequence[Step]]:
        """The sequences of steps that a row may pass through."""
        return [self.steps, self.table.steps] if self.table.words else [self.steps]

    def _describe_shape_error(self) -> str:
        fingerprint = self.fingerprint
        shape = len(fingerprint.words), *fingerprint.directions.shape[1:]
        if fingerprint.directions.ndim != 2 or fingerprint.projections.shape != shape:
            return "the fingerprint's arrays do not match its words"
        if self.table.offsets.ndim != 2 or len(self.table.offsets) != len(self.table.words):
            return "the table needs one offset for each of its words"
        if not (0 < self.input_width <= MAX_WIDTH and 0 < self.width <= MAX_WIDTH):
            return f"widths must be from 1 to {MAX_WIDTH:,}"
        no_rows = np.zeros((0, self.input_width), np.float32)
        outputs = [run_steps(steps, no_rows) for steps in self.step_sequences]
        if any(output.shape[1:] != (self.width,) for output in outputs):
            return "the map's output width differs from the table's"
        if self.added is not None and self.added.width != self.width:
            return "the added rows' width differs from the table's"
        return ""


def _describe_norm_error(norms: OutputNorms) -> str:
    if norms.values.shape != (len(norms.words),) or not (norms.values >= 0).all():
        return "each word in the list of norms needs one non-negative value"
    if isinstance(norms.default, str):
        is_valid = norms.default in ("input", "mapped")
    else:
        is_valid = 0 <= norms.default < np.inf
    return "" if is_valid else f"{norms.default} is not a valid default norm"

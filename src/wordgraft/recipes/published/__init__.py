"""The papers' five recipes, with their published settings and weights."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from wordgraft._math.linalg import Indices, Matrix, normalize_rows, standardize_features
from wordgraft.graft.graft import Graft
from wordgraft.recipes.published.both2017 import Mask, Rebuild, fit_regression
from wordgraft.recipes.published.fusion import Fusion, concatenate_weighted, reduce_rows
from wordgraft.recipes.published.training import Method, fit_aligned
from wordgraft.recipes.published.view import View
from wordgraft.recipes.recipe import KEYED_KINDS, Recipe
from wordgraft.sources.context import FitContext
from wordgraft.sources.keyed import AlignedVectors
from wordgraft.sources.source import AlignedSource
from wordgraft.vectors import Vectors

MASK_WEIGHTS = {"text": 0.30, "graph": 0.05, "images": 0.65}
REBUILD_WEIGHTS = {"graph": 0.05, "images": 0.95}


class TargetSource(NamedTuple):
    """A source's vectors under the input's keys, in the order of `FitContext.rows`."""

    kind: str
    vectors: Vectors
    weight: float


@dataclass(frozen=True)
class FusedMethod:
    """A method whose target is the fused sources, with the input if `weights` has "text"."""

    create_method: Callable[..., Method]
    """Takes the keywords `seed` and `device`."""
    weights: Mapping[str, float]
    fusion: Fusion = "pca"
    default_kinds: tuple[str, ...] = ("images", "graph")

    def fit_sources(self, context: FitContext, sources: Sequence[AlignedSource]) -> Graft:
        """Fit the method as a `Recipe`."""
        return self.fit_targets(context, convert_sources(context, sources))

    def fit_targets(self, context: FitContext, sources: Sequence[TargetSource]) -> Graft:
        """Fuse `sources` and fit the method to the result."""
        text = context.rows.vectors
        # A graph has too little weight to add training words, unless it is the only source.
        primary = [source for source in sources if source.kind != "graph"] or sources
        indices = np.unique([text.index[key] for source in primary for key in source.vectors.keys])
        parts = [_impute_rows(source, text, indices) for source in sources]
        roles = ["graph" if source.kind == "graph" else "images" for source in sources]
        # The sources of one role together have the squared norm that a single one would have.
        weights = [
            source.weight * self.weights[role] / roles.count(role) ** 0.5
            for source, role in zip(sources, roles, strict=True)
        ]
        if "text" in self.weights:
            parts.append(text.matrix[indices])
            weights.append(self.weights["text"])
        rows = reduce_rows(concatenate_weighted(parts, weights), self.fusion)
        target = Vectors([text.keys[index] for index in indices], rows, "the fused sources")
        return fit_aligned(
            self.create_method(seed=context.seed, device=context.device), text, target
        )


def convert_sources(context: FitContext, sources: Sequence[AlignedSource]) -> list[TargetSource]:
    """Return the keyed `sources` as `TargetSource`."""
    keyed = (source for source in sources if isinstance(source, AlignedVectors))
    return [TargetSource(item.kind, item.to_vectors(context), item.config.weight) for item in keyed]


def _impute_rows(source: TargetSource, text: Vectors, indices: Indices) -> Matrix:
    """Return the source's vectors for the rows `indices`, predicted from `text` where it has none.

    The paper keeps only words that all sources have, but one small source would leave few or none.
    """
    known_indices = np.array([text.index[key] for key in source.vectors.keys])
    # Ratings on a scale such as 1 to 5 all have the same direction until they are centered.
    is_ratings = source.kind == "side" or source.vectors.width == 1
    rows = (standardize_features if is_ratings else normalize_rows)(source.vectors.matrix)
    is_known = np.isin(indices, known_indices)
    result = np.empty((len(indices), rows.shape[1]), np.float32)
    result[is_known] = rows[np.searchsorted(known_indices, indices[is_known])]
    if not is_known.all():
        predict = fit_regression(normalize_rows(text.matrix[known_indices]), rows)
        result[~is_known] = predict(normalize_rows(text.matrix[indices[~is_known]]))
    return result


PUBLISHED_METHODS = {
    "mask-pearson": FusedMethod(lambda **_: Mask("pearson"), MASK_WEIGHTS),
    "mask-regression": FusedMethod(lambda **_: Mask("regression"), MASK_WEIGHTS),
    "rebuild-linear": FusedMethod(Rebuild, REBUILD_WEIGHTS),
    "rebuild-neural": FusedMethod(partial(Rebuild, hidden=10), REBUILD_WEIGHTS),
    # The paper has no graph. One that the user adds gets the weight that it has in rebuilding.
    "view": FusedMethod(View, REBUILD_WEIGHTS, "concat", ("images",)),
}
PUBLISHED_RECIPES = [
    Recipe(name, method.fit_sources, method.default_kinds, KEYED_KINDS)
    for name, method in PUBLISHED_METHODS.items()
]

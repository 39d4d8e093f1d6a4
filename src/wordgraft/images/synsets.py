"""Vectors for WordNet synsets without photos: a classifier's rows, and pooled ancestors."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl

from wordgraft._io.inputs import AnyPath
from wordgraft._math.linalg import Matrix
from wordgraft._runtime.validation import check_choice, require_extra
from wordgraft.errors import InputError, format_option
from wordgraft.formats import Origin
from wordgraft.images.pooling import Pooling
from wordgraft.lexicon import Concepts, Lexicon
from wordgraft.lexicon.wordnet import load_wordnet_concepts
from wordgraft.vectors import Vectors
from wordgraft.vectors.provenance import build_credit, create_record


def classifier_prototypes(model: str, weights: AnyPath | None = None) -> Vectors:
    """Read the last layer of an ImageNet classifier.

    Args:
        model: A timm model's name, a directory in timm's format, or "googlenet".
        weights: A local checkpoint for that model, instead of its published weights.

    Returns:
        The layer's rows, unchanged, keyed by WordNet synset id.

    Raises:
        InputError: The model cannot be loaded, or has no layer for ImageNet's classes.
        MissingExtraError: The `images` extra is not installed.
    """
    require_extra("images", "timm")
    from timm.data import ImageNetInfo, infer_imagenet_subset

    from wordgraft.images.models import load_model

    image_model = load_model(model, Path(weights).expanduser() if weights else None)
    layers = [weight for weight in image_model.classifier.parameters() if weight.ndim > 1]
    # As in timm itself, the number of classes tells which release of ImageNet they are from.
    subset = infer_imagenet_subset({"num_classes": len(layers[-1]) if layers else 0})
    if subset is None:
        raise InputError(
            f"{weights or model} has no last layer for ImageNet's classes. "
            "Choose a classifier, such as a timm model whose name ends in in1k or in21k."
        )
    vectors = Vectors(ImageNetInfo(subset).label_names(), layers[-1].detach().flatten(1).numpy())
    provenance = create_record(**image_model.build_metadata(), settings={"classifier": True})
    vectors.origin = Origin(provenance=provenance)
    return vectors


def with_abstract_synsets(
    vectors: Vectors, pool: Pooling = "mean", *, lexicon: Lexicon | None = None
) -> Vectors:
    """Add every synset under which two or more branches have vectors (Both et al. 2017).

    Args:
        vectors: Rows keyed by synset id, such as n02084071. Other keys are kept, and not pooled.
        pool: "mean" or "max" of the branches, feature by feature.
        lexicon: The lexicon whose hierarchy is used; by default WordNet.

    Returns:
        The rows of `vectors`, unchanged, followed by those of the added synsets.

    Raises:
        InputError: `pool` is unknown, or no key is a synset id.
    """
    check_choice("pooling", pool, get_args(Pooling))
    concepts = load_wordnet_concepts() if lexicon is None else lexicon.concepts
    check_synsets(vectors.keys, vectors.name, concepts)
    added = _pool_ancestors(vectors, pool, _list_children(concepts))
    keys = sorted(added)
    matrix = np.vstack([vectors.matrix, *(added[key] for key in keys)])
    result = Vectors([*vectors.keys, *keys], matrix, vectors.name)
    hierarchy = (
        build_credit("WordNet") if lexicon is None else build_credit(lexicon.name, lexicon.terms)
    )
    step = create_record(abstract={"pool": pool, "added": len(keys), "hierarchy": hierarchy})
    result.origin = Origin(provenance={**vectors.provenance, **step})
    return result


def check_synsets(keys: Iterable[str], name: str, concepts: Concepts) -> None:
    """Raise InputError unless one of `keys` is a synset id."""
    if set(concepts.ids).isdisjoint(keys):
        raise InputError(
            f"{name}: no class is named by a synset id such as n02084071, "
            f"so there is no hierarchy to pool over. Omit {format_option('abstract', True)}."
        )


def _list_children(concepts: Concepts) -> dict[str, list[str]]:
    links = concepts.links.filter(pl.col("relation").is_in(["hypernym", "instance_hypernym"]))
    children = defaultdict(list)
    pairs = zip(concepts.ids[links["target"]], concepts.ids[links["source"]], strict=True)
    for parent, child in pairs:
        children[parent].append(child)
    return children


def _pool_ancestors(
    vectors: Vectors, pool: Pooling, children: dict[str, list[str]]
) -> dict[str, Matrix]:
    rows = dict(zip(vectors.keys, vectors.matrix, strict=True))
    added = {}
    # For each synset, the one at or below it whose row represents that whole branch.
    representatives: dict[str, str | None] = {key: key for key in rows}

    def find_representative(synset: str) -> str | None:
        if synset in representatives:
            return representatives[synset]
        representatives[synset] = None  # Ends the recursion if the hierarchy has a cycle.
        descendants = map(find_representative, children.get(synset, ()))
        branches = sorted(set(filter(None, descendants)))
        if len(branches) == 1:
            representatives[synset] = branches[0]
        elif branches:
            stacked = np.array([rows[branch] for branch in branches])
            rows[synset] = stacked.mean(axis=0) if pool == "mean" else stacked.max(axis=0)
            added[synset] = rows[synset]
            representatives[synset] = synset
        return representatives[synset]

    for synset in children:
        find_representative(synset)
    return added

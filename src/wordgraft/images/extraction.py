"""Converts a directory of photos to one vector for each concept."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

import numpy as np

from wordgraft._io.inputs import AnyPath, resolve_path
from wordgraft._io.outputs import check_run, write_atomically
from wordgraft._runtime.progress import track_progress
from wordgraft._runtime.validation import check_choice, require_extra
from wordgraft._tables import Columns
from wordgraft.errors import InputError, OutputError, format_count, format_option, warn
from wordgraft.formats import Origin, check_output
from wordgraft.images.layouts import ClassDirectories, find_photos, find_tags, is_label_file
from wordgraft.images.photos import Photo, is_photo
from wordgraft.images.pooling import Job, PoolCheckpoint, Pooling, Pools
from wordgraft.images.synsets import check_synsets, with_abstract_synsets
from wordgraft.lexicon.wordnet import load_wordnet_concepts
from wordgraft.vectors import Vectors
from wordgraft.vectors.provenance import create_record

DEFAULT_MODEL = "resnet50.a1_in1k"
MAX_LISTED_NAMES = 10

Pooler = Callable[[Iterable[Photo]], Iterator[Pools]]


def embed_photos(
    folder: AnyPath,
    output: AnyPath | None = None,
    *,
    model: str = DEFAULT_MODEL,
    weights: AnyPath | None = None,
    pool: Pooling = "mean",
    tags: AnyPath | None = None,
    tag_column: str | None = None,
    columns: Columns = None,
    min_photos: int = 1,
    max_photos: int | None = None,
    abstract: bool = False,
    ray: str | None = None,
) -> Vectors:
    """Encode the photos in `folder`, and pool their features by class directory or by tag.

    Args:
        folder: A directory with a subdirectory for each class, photos with `tags`, or ESP-Game.
        output: A file in which to save the result. With it, an interrupted run resumes.
        model: A timm model's name, a directory in timm's format, or "googlenet". The default is
            under Apache-2.0, and was trained on ImageNet, whose photos are for non-commercial use.
        weights: A local checkpoint for that model, instead of its published weights.
        pool: "mean" or "max" of a concept's photos, feature by feature.
        tags: A table of photos and tags, or a directory with a label file for each photo.
        tag_column: Short for `columns="tag=COLUMN"`.
        columns: The table's photo column and tag columns, by name or by number from 1.
        min_photos: Drop concepts with fewer readable photos.
        max_photos: Use at most this many readable photos of a concept, in order of path.
        abstract: Add ancestor synsets, as `with_abstract_synsets` does.
        ray: Run on this Ray cluster: "HOST:PORT", "auto" or "local".

    Returns:
        One row for each concept.

    Raises:
        InputError: The layout, tags, model or settings are invalid, or no concept has a photo.
        OutputError: `output` cannot be written, or would replace an input.
        MissingExtraError: The `images` extra, or for `ray` the `cluster` extra, is not installed.
    """
    require_extra("images", "timm", "PIL")
    check_choice("pooling", pool, get_args(Pooling))
    if min_photos < 1 or (max_photos is not None and max_photos < min_photos):
        raise InputError(
            f"{format_option('min_photos')} must be at least 1, and at most "
            f"{format_option('max_photos')}."
        )
    name = str(folder)
    root = Path(folder).expanduser()
    output_path = _expand_path(output)
    tag_source = find_tags(root, _expand_path(tags))
    if output_path:
        _check_output_paths(output_path, root, tag_source, list_model_files(model, weights))
    photos = find_photos(root, tag_source, columns, tag_column)
    job = _create_job(photos, name, min_photos, max_photos)
    if output_path:
        _check_output_keys(output_path, list(job.photo_counts))
    if abstract:
        check_synsets(job.photo_counts, name, load_wordnet_concepts())

    with _open_backend(ray, root) as create_pooler, warnings.catch_warnings():
        from wordgraft.images.models import load_model

        # Pillow warns of corrupt EXIF without naming the photo, whose pixels are intact.
        warnings.filterwarnings("ignore", module=r"PIL\.(Tiff|Jpeg)ImagePlugin")
        image_model = load_model(model, _expand_path(weights))
        metadata = image_model.build_metadata()
        checkpoint = None
        if output_path:
            fingerprint = job.compute_fingerprint(pool, metadata["checksum"])
            checkpoint = PoolCheckpoint(output_path, fingerprint, pool)
        pools = checkpoint.load_pools() if checkpoint else Pools(pool)
        _fill_pools(pools, job, create_pooler(image_model, pool, job.sample_paths()), checkpoint)

    _report_skipped(pools.skipped, output_path)
    keys = _filter_concepts(job.photo_counts, pools.counts, name, min_photos, "readable photo")
    vectors = Vectors(keys, [pools.compute_vector(key) for key in keys], name)
    settings: dict[str, object] = {"pool": pool, "tags": tag_source, "tag_column": tag_column}
    settings |= {"columns": columns} if columns else {}
    settings |= {"min_photos": min_photos, "max_photos": max_photos, "abstract": abstract}
    counts = {"folder": root.resolve(), "read": pools.photo_count, "skipped": len(pools.skipped)}
    vectors.origin = Origin(provenance=create_record(**metadata, settings=settings, photos=counts))
    if abstract:
        vectors = with_abstract_synsets(vectors, pool)
    if checkpoint:
        vectors.save(checkpoint.output)
        checkpoint.remove_files()
    return vectors


def list_model_files(model: str, weights: AnyPath | None) -> list[object]:
    """Return the model's inputs for `check_output`: `weights`, and `model` as a directory."""
    return [weights, model.removeprefix("local-dir:")]


def _expand_path(path: AnyPath | None) -> Path | None:
    return None if path is None else Path(path).expanduser()


def _check_output_paths(output: Path, root: Path, tags: Path | None, reads: list[object]) -> None:
    """Allow `output` among the photos or the label files, unless it is one of them."""
    real_name = resolve_path(output).name
    if is_photo(real_name):
        reads.append(root)
    if tags and (is_label_file(real_name) or not tags.is_dir()):
        reads.append(tags)
    check_output(output, reads=reads)
    check_run(reads, [_get_skipped_path(output)])


def _check_output_keys(output: Path, keys: list[str]) -> None:
    """Refuse `keys` that the format of `output` cannot store, before any photo is read."""
    with TemporaryDirectory() as directory:
        temporary_path = Path(directory, output.name)
        try:
            Vectors(keys, np.ones((len(keys), 2))).save(temporary_path)
        except OutputError as error:
            raise OutputError(str(error).replace(str(temporary_path), str(output))) from None


def _create_job(photos: Iterable[Photo], name: str, min_photos: int, max_photos: int | None) -> Job:
    counts = Counter(concept for photo in photos for concept in photo.concepts)
    directories = photos.directories if isinstance(photos, ClassDirectories) else []
    concepts = sorted({*counts, *(directory.name for directory in directories)})
    kept = _filter_concepts(concepts, counts, name, min_photos, "photo")
    return Job(photos, Counter({concept: counts[concept] for concept in kept}), max_photos)


@contextmanager
def _open_backend(ray: str | None, directory: Path) -> Iterator[Callable[..., Pooler]]:
    """Yield the pooler class for this machine, or for the Ray cluster at the address `ray`."""
    if ray is None:
        from wordgraft.images.encoder import LocalPooler

        yield LocalPooler
    else:
        require_extra("cluster", "ray", "pyarrow")
        from wordgraft.images.cluster import RayPooler, connect_to_ray

        with connect_to_ray(ray):
            yield partial(RayPooler, directory=directory.absolute())


def _fill_pools(pools: Pools, job: Job, pooler: Pooler, checkpoint: PoolCheckpoint | None) -> None:
    """Pool the remaining photos. Further passes replace unreadable ones under `max_photos`."""
    while total := sum(1 for _ in job.iter_remaining(pools)):
        resumed = f" after the first {pools.photo_count:,}" if pools.photo_count else ""
        with track_progress(f"Reading {format_count(total, 'photo')}{resumed}", total) as advance:
            for part in pooler(job.iter_remaining(pools)):
                pools.merge_pools(part)
                advance(part.photo_count + len(part.skipped))
                if checkpoint:
                    checkpoint.save_if_due(pools)


def _filter_concepts(
    concepts: Iterable[str], counts: Counter[str], name: str, min_count: int, noun: str
) -> list[str]:
    """Return the `concepts` whose count is at least `min_count`, and warn of the others."""
    kept = [concept for concept in concepts if counts[concept] >= min_count]
    minimum = format_count(min_count, noun)
    if not kept:
        hint = "Are the files corrupt?"
        if max_count := max(counts.values(), default=0):
            hint = f"The maximum is {max_count:,}: lower {format_option('min_photos')}."
        raise InputError(f"{name}: no concept has {minimum}. {hint}")
    if empty := [concept for concept in concepts if not counts[concept]]:
        warn(f"Dropped {format_count(len(empty), 'concept')} with no {noun}: {', '.join(empty)}")
    if rare := [concept for concept in concepts if 0 < counts[concept] < min_count]:
        dropped = format_count(len(rare), "concept")
        warn(f"Dropped {dropped} with under {minimum}: {_format_names(rare)}")
    return kept


def _get_skipped_path(output: Path) -> Path:
    return output.with_name(f"{output.name}.skipped.txt")


def _report_skipped(skipped: dict[str, str], output: Path | None) -> None:
    lines = [f"{path} ({reason})" for path, reason in sorted(skipped.items())]
    listing = ", ".join(lines)
    if output and len(lines) > MAX_LISTED_NAMES:
        with write_atomically(_get_skipped_path(output)) as temporary_path:
            temporary_path.write_text("\n".join(lines) + "\n", "utf-8", "surrogateescape")
        listing = f"{_format_names(lines)}. All are listed in {_get_skipped_path(output)}"
    if lines:
        warn(f"Skipped {format_count(len(lines), 'unreadable photo')}: {listing}")


def _format_names(names: Sequence[str]) -> str:
    return ", ".join(names[:MAX_LISTED_NAMES]) + (", ..." if len(names) > MAX_LISTED_NAMES else "")

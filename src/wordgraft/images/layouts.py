"""Finds the photos in a directory and their concepts: class directories, label files or tags."""

import csv
import io
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from wordgraft._io.inputs import open_input
from wordgraft._tables import Columns
from wordgraft.errors import InputError, format_count, format_option, warn
from wordgraft.images.photos import Photo, PhotoIndex, has_photos, is_ignored, is_photo, walk_files
from wordgraft.images.tags import check_label_files, read_tags

LABEL_SUFFIXES = (".desc", ".txt")
MAX_LABEL_BYTES = 100_000
SPLIT_NAME = r"trainval|train(?:ing)?|test(?:ing)?|eval(?:uation)?|val(?:id(?:ation)?)?|dev|holdout"
PART_NAME = re.compile(
    rf"(?:{SPLIT_NAME}|unlabell?ed|extra|query|gallery|split|fold|part|batch|set|data"
    r"|(?:jpe?g)?images|imgs?|photos|originals|thumbnails|masks|annotations|segmentation\w*)[\W_]*\d*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ClassDirectories:
    """Yields each class directory's photos, rescanning on every pass to keep memory constant."""

    directories: list[Path]

    def __iter__(self) -> Iterator[Photo]:
        for directory in self.directories:
            concepts = (directory.name,)
            yield from (Photo(path, concepts) for path in walk_files(directory) if is_photo(path))


def find_tags(directory: Path, tags: Path | None) -> Path | None:
    """Return `tags`, or else ESP-Game's subdirectory of label files, if `directory` has one."""
    labels = directory / "labels"
    if tags is None and labels.is_dir() and not has_photos(labels):
        return labels if any(map(is_label_file, walk_files(labels))) else None
    return tags


def find_photos(
    directory: Path, tags: Path | None, columns: Columns = None, tag_column: str | None = None
) -> Iterable[Photo]:
    """Return the photos with their concepts, in a fixed order, as a reusable iterable."""
    if not directory.exists():
        raise InputError(f"{directory} does not exist. Name a directory of photos.")
    if not directory.is_dir():
        raise InputError(f"{directory} is a file. Unpack it, or name a directory of photos.")
    tags = find_tags(directory, tags)
    if tags is not None and not tags.is_dir():
        index = PhotoIndex(directory)
        return _merge_tags(read_tags(tags, index, columns, tag_column), index, tags)
    if columns or tag_column is not None:
        option = format_option("columns" if columns else "tag_column")
        raise InputError(f"{option} needs a table. Give one with {format_option('tags')}.")
    if tags is None:
        return _find_classes(directory)
    # ESP-Game has each photo twice under one name, the second time as a thumbnail.
    originals = directory / "originals"
    index = PhotoIndex(originals if originals.is_dir() else directory)
    return _merge_tags(_read_label_files(tags, index), index, tags)


def _merge_tags(
    tagged: Iterable[tuple[str, list[str]]], index: PhotoIndex, source: Path
) -> list[Photo]:
    concepts: dict[str, tuple[str, ...]] = {}
    for name, tags in tagged:
        # A photo that is missing stays in the list, so that it is reported as skipped.
        path = index.resolve_name(name) or str(index.directory / name)
        new_tags = filter(None, map(_normalize_tag, tags))
        concepts[path] = tuple(sorted({*concepts.get(path, ()), *new_tags}))
    photos = [Photo(path, names) for path, names in sorted(concepts.items()) if names]
    if not any(Path(photo.path).is_file() for photo in photos):
        raise InputError(f"{source} tags no photo in {index.directory}. Check both paths.")
    return photos


def _normalize_tag(tag: str) -> str:
    """Unify spellings that look the same: NFD and NFC, and all kinds of spaces."""
    return sys.intern(unicodedata.normalize("NFC", " ".join(tag.split())))


def is_label_file(name: str) -> bool:
    """Return whether `name` has the extension of a label file."""
    return name.lower().endswith(LABEL_SUFFIXES)


def _read_label_files(directory: Path, index: PhotoIndex) -> Iterator[tuple[str, list[str]]]:
    """Yield each photo's name and labels: `cat.jpg.desc` or `cat.txt` labels `cat.jpg`."""
    texts = {}
    for path in filter(is_label_file, walk_files(directory)):
        name = Path(path).relative_to(directory.absolute()).with_suffix("").as_posix()
        # Others, such as a list of all classes or a README, describe no photo.
        if index.find_matches(name) or is_photo(name):
            texts[path] = _read_text(path)
            yield name, _split_labels(texts[path])
    if not texts:
        raise InputError(
            f"{directory} has no .txt or .desc file named after a photo in {index.directory}. "
            "Other annotations, such as XML and JSON, are not read."
        )
    check_label_files(texts)


def _read_text(path: str) -> str:
    with open_input(path) as file:
        content = file.read(MAX_LABEL_BYTES + 1)
    if len(content) > MAX_LABEL_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_LABEL_BYTES:,} bytes of labels.")
    if b"\0" in content:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return content.decode("utf-8-sig", "surrogateescape")


def _split_labels(text: str) -> list[str]:
    lines = io.StringIO(text.replace(";", ","), newline=None)
    cells = [cell for row in csv.reader(lines, skipinitialspace=True) for cell in row]
    return [label for cell in cells for label in cell.split("\n")]


def _find_classes(root: Path) -> ClassDirectories:
    directories = _list_subdirectories(root.absolute())
    nonempty = [directory for directory in directories if has_photos(directory)]
    root_photo_count = sum(is_photo(path.name) and path.is_file() for path in _list_entries(root))
    if not nonempty and root_photo_count:
        raise InputError(
            f"{root} has photos but no class directories. Move them into a directory for each "
            f"class, or give their tags with {format_option('tags')}."
        )
    if not nonempty:
        raise InputError(f"{root} has no photos. It should have a subdirectory for each class.")
    _check_classes(root, nonempty)
    if root_photo_count:
        warn(f"{root}: skipped {format_count(root_photo_count, 'photo')} outside the classes.")
    return ClassDirectories(directories)


def _check_classes(root: Path, directories: list[Path]) -> None:
    """Refuse `directories` if they are parts of a data set, such as its splits."""
    parts = _find_split_directories(directories)
    shared = _find_shared_subdirectories(directories)
    if len(directories) == 1:
        are_parts = bool(parts) or len(shared) > 1
    elif len(parts) == 1:
        # One such name is weak evidence: "train" is also a class.
        are_parts = len(shared) > 1
    else:
        # A data set has more classes than splits.
        are_parts = 2 * len(parts) >= len(directories) or len(shared) > len(directories)
    if are_parts:
        names = ", ".join(directory.name for directory in (parts or directories)[:5])
        raise InputError(
            f"{root} holds splits or other parts of a data set ({names}), not classes. Name the "
            f"directory that holds the classes, or give tags with {format_option('tags')}."
        )
    if len(directories) == 1:
        warn(f"{directories[0]} is the only class. If it holds the classes, name it instead.")
    elif len(shared) > 1:
        warn(
            f"{root}: its directories are taken as the classes, though each holds "
            f"{shared[0]} and {shared[1]}. If those are the classes, name {directories[0]} instead."
        )


def _find_split_directories(directories: list[Path]) -> list[Path]:
    """Return the directories such as `val2017`, and pairs such as `cars_train` and `cars_test`."""
    patterns = [re.sub(SPLIT_NAME, "*", directory.name.lower()) for directory in directories]
    counts = Counter(patterns)
    return [
        directory
        for directory, pattern in zip(directories, patterns, strict=True)
        if PART_NAME.fullmatch(directory.name) or ("*" in pattern and counts[pattern] > 1)
    ]


def _find_shared_subdirectories(directories: list[Path]) -> list[str]:
    """Return the possible class names that are subdirectories of all `directories`."""
    candidates = _list_subdirectories(directories[0])
    parts = set(_find_split_directories(candidates))
    names = [path.name for path in candidates if path not in parts]
    return [
        name
        for name in names
        # Names without letters are usually dates or batch numbers within a class.
        if any(map(str.isalpha, name))
        and all((path / name).is_dir() and has_photos(path / name) for path in directories)
    ]


def _list_subdirectories(directory: Path) -> list[Path]:
    return [entry for entry in _list_entries(directory) if entry.is_dir()]


def _list_entries(directory: Path) -> list[Path]:
    return [entry for entry in sorted(directory.iterdir()) if not is_ignored(entry.name)]

"""Finds photo files, and resolves the names by which tag files refer to them."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from wordgraft.errors import InputError

# Includes formats that need a Pillow plugin, so that those photos are reported as skipped.
PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pnm", ".pfm", ".avif", ".jp2", ".heic", ".heif", ".jxl"),
)


class Photo(NamedTuple):
    """A photo file, and the classes or tags that it shows."""

    path: str
    concepts: tuple[str, ...]


def is_photo(name: str) -> bool:
    """Return whether `name` has an image extension."""
    return name.lower().endswith(PHOTO_SUFFIXES)


def is_ignored(name: str) -> bool:
    """Return whether `name` is hidden, or a metadata directory of macOS or Synology."""
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def has_photos(directory: Path) -> bool:
    """Return whether any photo is below `directory`."""
    return any(map(is_photo, walk_files(directory)))


def walk_files(directory: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[str]:
    """Yield the absolute paths of all files below `directory` by name, following symlinks."""
    real_path = directory.resolve()
    if real_path in ancestors:
        return
    with os.scandir(directory.absolute()) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if is_ignored(entry.name):
            continue
        if entry.is_dir():
            yield from walk_files(Path(entry), (*ancestors, real_path))
        else:
            yield entry.path


class PhotoIndex:
    """Finds a photo by its path, its file name or its stem, ignoring case."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory.absolute()
        self._paths: dict[str, list[str]] = {}
        for path in filter(is_photo, walk_files(directory)):
            self._paths.setdefault(_get_stem(path), []).append(path)

    def find_matches(self, name: str) -> list[str]:
        """Return the paths that share the longest suffix of components with `name`."""
        parts = name.replace("\\", "/").removeprefix("./").split("/")
        paths = self._paths.get(_get_stem(parts[-1]), [])
        if len(paths) > 1 and str(self.directory.joinpath(*parts)) in paths:
            return [str(self.directory.joinpath(*parts))]
        suffix_lengths = [self._count_common_suffix(parts, path) for path in paths]
        if not any(suffix_lengths):
            return []
        best = max(suffix_lengths)
        return [path for path, count in zip(paths, suffix_lengths, strict=True) if count == best]

    def resolve_name(self, name: str) -> str | None:
        """Return the one path that `name` refers to, if any."""
        paths = self.find_matches(name)
        if len(paths) > 1:
            raise InputError(
                f'"{name}" could be {paths[0]} or {paths[1]}. '
                f"In the tags, give each photo's path within {self.directory}."
            )
        return paths[0] if paths else None

    def _count_common_suffix(self, parts: list[str], path: str) -> int:
        """Return the component count of the shorter path if it ends the other, and else 0."""
        components = path[len(str(self.directory)) :].replace(os.sep, "/").lstrip("/").split("/")
        if not is_photo(parts[-1]):
            components[-1] = _get_stem(components[-1])
        pairs = list(zip(reversed(parts), reversed(components), strict=False))
        return len(pairs) if all(_fold_name(a) == _fold_name(b) for a, b in pairs) else 0


def _fold_name(name: str) -> str:
    # macOS file names are NFD, and spreadsheets write NFC.
    return unicodedata.normalize("NFC", name).casefold()


def _get_stem(path: str) -> str:
    name = _fold_name(path.rpartition(os.sep)[2])
    return name.rpartition(".")[0] if is_photo(name) else name

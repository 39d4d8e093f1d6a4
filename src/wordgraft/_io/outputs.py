"""Outputs: checking that none replaces an input, and replacing each one as a whole.

Every output is written to a staging directory beside its target. One file is then renamed into
place. Several files are committed under a marker directory, which is a lock between writers, holds
the previous files for a rollback, and makes readers refuse an output whose commit was interrupted.
"""

import errno
import os
import shutil
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import xopen

from wordgraft._io.inputs import (
    AnyPath,
    get_array_stem,
    list_key_files,
    resolve_path,
    split_archive_path,
)
from wordgraft.errors import OutputError

_STAGING_PREFIX = ".wordgraft-draft-"
_MARKER_PREFIX = ".wordgraft-commit"
_LOCK_TIMEOUT_SECONDS = 5.0

_FileId = tuple[int, int]
"""A device and an inode, which all names of one file share."""

Validator = Callable[[], None]
"""Raises if the target must not be replaced. It runs while other writers are locked out."""


class OutputDirectory(NamedTuple):
    """An output directory, and the relative names of the files that are replaced in it."""

    path: AnyPath
    names: Sequence[str]


Target = AnyPath | OutputDirectory | None


def check_run(reads: Iterable[object] = (), writes: Iterable[Target] = ()) -> None:
    """Raise `OutputError` if an output is unwritable, or is an input or another output of the run.

    `reads` holds paths, objects with an `origin`, and collections of those; anything else is
    ignored. A directory stands for every file in it, and an archive member for its archive.
    """
    outputs: list[AnyPath] = []
    for target in writes:
        if isinstance(target, OutputDirectory):
            check_writable(target.path, is_directory=True)
            for name in target.names:
                _check_permission(Path(target.path, name), resolve_path(target.path) / name)
            outputs += [target.path, *(Path(target.path, name) for name in target.names)]
        elif target is not None:
            check_writable(target)
            outputs.append(target)
    for first, second in combinations(outputs, 2):
        if is_same_file(first, second):
            raise OutputError(
                f"{first} and {second} are one file, and both would be written. "
                "Give each output its own name."
            )
    existing = {
        _get_file_id(resolve_path(path)): path for path in outputs if resolve_path(path).is_file()
    }
    for source in _iter_paths(reads) if existing else ():
        key_files = list_key_files(source) if ".npy" in os.fspath(source).lower() else []
        for path in filter(os.fspath, [source, *key_files]):
            _check_not_replaced(path, existing)


def is_same_file(first: AnyPath, second: AnyPath) -> bool:
    """Return whether two paths name one file or directory, which need not exist."""
    first, second = resolve_path(first), resolve_path(second)
    file_id = _get_file_id(first)
    return first == second or (file_id is not None and file_id == _get_file_id(second))


def _iter_paths(arguments: Iterable[object]) -> Iterator[AnyPath]:
    for argument in arguments:
        if isinstance(argument, str | os.PathLike):
            yield argument
        elif isinstance(argument, Mapping):
            yield from _iter_paths([*argument.keys(), *argument.values()])
        # Not any iterable: a generator would be consumed.
        elif isinstance(argument, list | tuple | set | frozenset):
            yield from _iter_paths(argument)
        elif path := getattr(getattr(argument, "origin", None), "path", None):
            yield path


def _check_not_replaced(source: AnyPath, outputs: Mapping[_FileId | None, AnyPath]) -> None:
    path = split_archive_path(source)[0]
    for file in _walk_files(path) if os.path.isdir(path) else [path]:  # noqa: PTH112
        if (file_id := _get_file_id(file)) and file_id in outputs:
            description = source if file == path else f"a file of the directory {source}"
            raise OutputError(
                f"Writing {outputs[file_id]} would replace {description}, which this run reads. "
                "Choose another name for the output."
            )


def _walk_files(directory: Path) -> Iterator[Path]:
    """Yield the files under `directory`, following links but visiting no directory twice."""
    visited = set()
    for parent, directories, files in os.walk(directory, followlinks=True):
        if (file_id := _get_file_id(Path(parent))) in visited:
            directories.clear()
        else:
            visited.add(file_id)
            yield from (Path(parent, file) for file in files)


def _get_file_id(path: Path) -> _FileId | None:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def check_writable(path: AnyPath, *, is_directory: bool = False) -> None:
    """Raise `OutputError` if `path` cannot be written."""
    with _create_staging(path, is_directory):
        pass


@contextmanager
def write_atomically(path: AnyPath) -> Iterator[Path]:
    """Yield a temporary path with the name of `path`, which it replaces on success."""
    with _create_staging(path, is_directory=False) as (target, temporary_path):
        yield temporary_path
        with suppress(FileNotFoundError):
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)


@contextmanager
def write_with_key_file(path: AnyPath, key_file: Path, validate: Validator) -> Iterator[Path]:
    """Like `write_atomically`, and commit the temporary path's own key file as `key_file`."""
    with _create_staging(path, is_directory=False) as (target, temporary_path):
        yield temporary_path
        sources = {
            target: temporary_path,
            resolve_path(key_file): list_key_files(temporary_path)[0],
        }
        with _hold_marker(target, temporary_path.parent) as backup_directory:
            validate()
            _commit_files(sources, backup_directory, target.parent)


@contextmanager
def write_directory(
    path: AnyPath, names: Sequence[str], validate: Validator = lambda: None
) -> Iterator[Path]:
    """Yield a directory to create, whose files replace the files `names` in `path` on success.

    Files of `names` that are not written are deleted, and all other files stay. `names[0]` is
    absent for as long as the rest is incomplete, so it should be a file that every reader needs.
    """
    with _create_staging(path, is_directory=True) as (target, temporary_path):
        yield temporary_path
        if not target.exists():
            temporary_path.rename(target)
            return
        files = sorted(filter(Path.is_file, temporary_path.rglob("*")))
        relative_paths = [*map(Path, names), *(file.relative_to(temporary_path) for file in files)]
        sources = {target / name: temporary_path / name for name in relative_paths}
        with _hold_marker(target, temporary_path.parent) as backup_directory:
            validate()
            _commit_files(sources, backup_directory, target)


def get_marker_path(target: Path) -> Path:
    """Return the directory that exists while a commit to the resolved `target` is unfinished."""
    if os.path.isdir(target):  # noqa: PTH112 (Path's own raises in an unreadable directory)
        return target / _MARKER_PREFIX
    checksum = zlib.crc32(os.fsencode(get_array_stem(target)))
    return target.with_name(f"{_MARKER_PREFIX}-{checksum:08x}")


def _commit_files(sources: dict[Path, Path], backup_directory: Path, root: Path) -> None:
    """Move all old files out, then all new files in, so that the two never coexist.

    `sources` maps each target to its new file, if that exists. Any exception rolls the moves back.
    """
    moves = []
    for target in filter(os.path.lexists, sources):
        name = target.relative_to(root) if target.is_relative_to(root) else target.name
        moves.append((target, backup_directory / name))
        with suppress(FileNotFoundError):
            shutil.copymode(target, sources[target])
    moves += [(source, target) for target, source in reversed(sources.items()) if source.exists()]
    with ExitStack() as rollback:
        for source, destination in moves:
            rollback.callback(_undo_move, source, destination)
            _move_file(source, destination)
        rollback.pop_all()


def _move_file(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    try:
        source.replace(destination)
    except OSError as error:
        # A symbolic link can put a key file on another file system than its array.
        if error.errno != errno.EXDEV:
            raise
        shutil.move(source, destination)


def _undo_move(source: Path, destination: Path) -> None:
    if not os.path.lexists(source):
        _move_file(destination, source)


@contextmanager
def _hold_marker(target: Path, staging: Path) -> Iterator[Path]:
    """Lock the marker of `target`, and yield a backup directory inside it."""
    marker = get_marker_path(target)
    with ExitStack() as stack:
        is_new = _acquire_marker(marker, stack)
        try:
            yield marker / f"previous-{staging.name.removeprefix(_STAGING_PREFIX)}"
        except BaseException:
            # The marker stays while it holds previous files, or records an earlier interruption.
            if is_new and not any(path.is_file() for path in marker.rglob("*")):
                shutil.rmtree(marker)
            raise
        marker.rename(tempfile.mkdtemp(dir=staging) + "/marker")


def _acquire_marker(marker: Path, stack: ExitStack) -> bool:
    """Create and lock `marker`, or take it over from a dead process. Return whether it is new."""
    deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        is_new = False
        with suppress(FileExistsError):
            marker.mkdir()
            is_new = True
        with suppress(FileNotFoundError, BlockingIOError):
            if _lock_directory(marker, stack) or is_new:
                return is_new
        time.sleep(0.1)
    raise OSError(f"another process is replacing it; if none is running, delete {marker}")


def _lock_directory(directory: Path, stack: ExitStack) -> bool:
    """Lock `directory` until `stack` closes. Return False if the file system has no locks.

    Raises `BlockingIOError` if another process holds the lock.
    """
    if sys.platform == "win32":
        return False
    import fcntl

    descriptor = os.open(directory, os.O_RDONLY)
    stack.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise
    except OSError:
        return False
    if not os.path.samestat(os.fstat(descriptor), directory.stat()):
        raise BlockingIOError
    return True


@contextmanager
def _create_staging(path: AnyPath, is_directory: bool) -> Iterator[tuple[Path, Path]]:
    """Yield the resolved target, and a temporary path with its name on the same file system."""
    target = resolve_path(path)
    try:
        _check_target(path, target, is_directory)
        parent = target if target.is_dir() else target.parent
        _remove_abandoned_staging(parent)
        with (
            tempfile.TemporaryDirectory(prefix=_STAGING_PREFIX, dir=parent) as staging,
            ExitStack() as stack,
        ):
            _lock_directory(Path(staging), stack)
            yield target, Path(staging, target.name)
    except OSError as error:
        raise OutputError(
            f"{path}: cannot write it ({error.strerror or error}). "
            "Check the free space and the permissions, or choose another path."
        ) from error


def _remove_abandoned_staging(parent: Path) -> None:
    """Delete what killed processes left. A live one locks its directory before writing to it."""
    for staging in parent.glob(f"{_STAGING_PREFIX}*"):
        with suppress(OSError), ExitStack() as stack:
            if any(staging.iterdir()) and _lock_directory(staging, stack):
                shutil.rmtree(staging)


def _check_target(path: AnyPath, target: Path, is_directory: bool) -> None:
    # From Python 3.14, `exists` hides errors such as a name that is too long.
    with suppress(FileNotFoundError, NotADirectoryError):
        target.lstat()
    if target.is_symlink():  # Resolving leaves a link only if it is part of a loop.
        raise OutputError(f"{path} is a loop of links. Choose another name.")
    # A link such as /dev/stdout can lead to a pipe, which has no resolved path.
    existing = Path(path) if Path(path).exists() else target
    expected = "directory" if is_directory else "file"
    kind = "directory" if existing.is_dir() else "file" if existing.is_file() else "device or pipe"
    if existing.exists() and kind != expected:
        raise OutputError(f"{path} is a {kind}. Name a {expected} to write.")
    if not target.parent.is_dir():
        if os.path.islink(os.path.expanduser(path)):  # noqa: PTH111, PTH114
            raise OutputError(
                f"{path} is a link into {target.parent}, which does not exist. "
                "Remove the link, or choose another name."
            )
        raise OutputError(f"{path}: there is no directory {Path(path).parent}. Create it first.")
    _check_permission(path, target)


def _check_permission(path: AnyPath, target: Path) -> None:
    # Renaming ignores the target's mode, and so does `os.access` for root.
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise OutputError(f"{path} is read-only. Choose another name, or make it writable.")


def compress_file(path: Path, suffix: str) -> None:
    """Compress `path` in place, in the format of `suffix`. Equal content gives equal bytes."""
    plain = path.replace(path.with_name(f"{path.name[:100]}.plain"))
    with plain.open("rb") as source, xopen.xopen(path, "wb", threads=0, format=suffix[1:]) as sink:
        shutil.copyfileobj(source, sink, 1 << 20)
    plain.unlink()

"""Resolving paths, and opening input files that may be compressed or in a ZIP archive."""

import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, cast

import xopen

from wordgraft.errors import InputError

AnyPath = str | os.PathLike[str]

COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")


@contextmanager
def open_input(path: AnyPath, name: str | None = None) -> Iterator[BinaryIO]:
    """Open `path` for reading, decompressed by content. `all.zip/one.txt` selects a member.

    `name` replaces the path in error messages.
    """
    file, member = split_archive_path(path)
    with translate_read_errors(name or path), ExitStack() as stack:
        raw_file = stack.enter_context(file.open("rb", buffering=0))
        # A stream with no name makes xopen detect compression by content, not by extension.
        stream = io.BufferedReader(io.FileIO(raw_file.fileno(), closefd=False))
        if stream.peek(4).startswith(b"PK\x03\x04"):
            yield _open_member(stream, file, member, stack)
        elif member:
            raise NotADirectoryError
        else:
            yield stack.enter_context(xopen.xopen(stream, "rb", threads=0))


def split_archive_path(path: AnyPath) -> tuple[Path, str]:
    """Split `path` into the file on disk and the archive member, which is "" for none."""
    full_path = Path(os.path.expanduser(path))  # noqa: PTH111 (Path's own raises on "~name")
    for parent in () if os.path.lexists(full_path) else full_path.parents:
        if os.path.isfile(parent):  # noqa: PTH113 (Path's own raises on unreadable directories)
            return parent, full_path.relative_to(parent).as_posix()
    return full_path, ""


def split_suffixes(path: AnyPath) -> tuple[str, str]:
    """Return the lower-case extension and compression suffix of `path`, each "" if absent."""
    name = Path(Path(path).name.lower())
    compression = name.suffix if name.suffix in COMPRESSED_SUFFIXES else ""
    extension = Path(name.stem).suffix if compression else name.suffix
    # The end of a name such as model-1.5 or glove.300d is not an extension.
    return extension if re.match(r"\.[a-z]", extension) else "", compression


def resolve_path(path: AnyPath) -> Path:
    """Return the absolute path, with `~` and symbolic links resolved."""
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111


def get_file_signature(path: Path) -> tuple[int, ...]:
    """Return the inode, size and modification time of `path`, or () if it is missing."""
    try:
        status = split_archive_path(path)[0].stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns


def list_key_files(array: AnyPath) -> list[Path]:
    """List the possible key files of the NumPy file `array`, in order of precedence."""
    suffixes = (".words.txt", ".words", ".vocab", ".vocab.txt")
    return [Path(array).parent / (get_array_stem(array) + suffix) for suffix in suffixes]


def get_array_stem(array: AnyPath) -> str:
    """Return the file name of `array` without `.npy` and any compression suffix."""
    name = os.path.basename(array)  # noqa: PTH119 (it runs on every file of a directory)
    return re.sub(r"(?i)(\.npy)?(\.(gz|bz2|xz|zst))?$", "", name, count=1)


def _open_member(stream: BinaryIO, file: Path, member: str, stack: ExitStack) -> BinaryIO:
    try:
        archive = stack.enter_context(zipfile.ZipFile(stream))
        member = _select_member(archive, file, member)
        return cast(BinaryIO, stack.enter_context(archive.open(member)))
    except InputError:
        raise
    except (RuntimeError, ValueError) as error:
        raise InputError(f"{file}: cannot unpack it ({error}). Unzip it first.") from error


def _select_member(archive: zipfile.ZipFile, file: Path, member: str) -> str:
    names = [
        name
        for name in archive.namelist()
        if not name.endswith(("/", ".DS_Store")) and not name.startswith("__MACOSX/")
    ]
    if "[Content_Types].xml" in names:
        raise InputError(f"{file} is an Excel or Office file. Save it as CSV UTF-8.")
    if member not in names and (member or len(names) != 1):
        listing = ", ".join(names if len(names) <= 10 else [*names[:10], "..."])
        hint = f"Pick one by adding it to the path: {file}/{names[0]}" if names else "It is empty."
        raise InputError(f"{file} is an archive of {len(names)} files: {listing}. {hint}")
    return member or names[0]


@contextmanager
def translate_read_errors(path: AnyPath) -> Iterator[None]:
    """Convert I/O and decompression errors into an `InputError` that names `path`."""
    try:
        yield
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(f"{path}: no such file. Check the path.") from error
    except IsADirectoryError as error:
        raise InputError(f"{path} is a directory. Name a file in it.") from error
    except PermissionError as error:
        raise InputError(f"{path}: not allowed to read it. Check its permissions.") from error
    except Exception as error:
        if not _is_corruption_error(error):
            raise
        raise make_corrupt_error(path, str(error)) from error


def make_corrupt_error(name: AnyPath, cause: str) -> InputError:
    """Return the error for a truncated or corrupt file."""
    return InputError(f"{name} is cut short or damaged ({cause}). Is the download complete?")


def make_changed_error(name: AnyPath) -> InputError:
    """Return the error for a file that was modified between two reads."""
    return InputError(f"{name} has changed since it was opened. Try again once it is complete.")


def _is_corruption_error(error: Exception) -> bool:
    # Which zlib and zstd builds xopen uses depends on the platform, and each has its own error.
    error_types = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
    module = type(error).__module__
    return isinstance(error, error_types) or any(
        name in module for name in ("isal", "igzip", "zlib", "zstd")
    )

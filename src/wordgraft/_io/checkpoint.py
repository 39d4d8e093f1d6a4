"""Checkpoint files, from which an interrupted run resumes."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from wordgraft._io.inputs import AnyPath, make_corrupt_error, resolve_path, translate_read_errors
from wordgraft._io.outputs import write_atomically
from wordgraft.errors import InputError

Arrays = dict[str, NDArray[Any]]
State = TypeVar("State")

VERSION = "1"


@dataclass(frozen=True)
class Checkpoint:
    """A safetensors file that belongs to one run, and is refused for any other.

    Attributes:
        path: The file, which need not exist.
        kind: The name of the state's schema.
        identity: The settings and input digests that determine the run, as JSON values.
    """

    path: AnyPath
    kind: str
    identity: Mapping[str, object]

    def save(self, arrays: Arrays, **metadata: str) -> None:
        """Atomically replace the file with the C-contiguous `arrays` and `metadata`."""
        metadata |= {"kind": self.kind, "version": VERSION, "identity": json.dumps(self.identity)}
        with write_atomically(self.path) as temporary_path:
            try:
                save_file(arrays, temporary_path, metadata)
            except SafetensorError as error:
                raise OSError(str(error)) from error

    def load(self, parse_state: Callable[[Arrays, Mapping[str, str]], State]) -> State | None:
        """Return `parse_state(arrays, metadata)`, or None if the file does not exist.

        Raises:
            InputError: The file is corrupt, is no checkpoint, or belongs to another run.
        """
        path = resolve_path(self.path)
        if not path.exists():
            return None
        with translate_read_errors(self.path), path.open("rb") as stream:
            # The JSON header follows its 64-bit length.
            if stream.read(9)[4:] != b"\0\0\0\0{":
                self._check_metadata({})
        try:
            with safe_open(path, "numpy") as file:
                metadata = file.metadata() or {}
                self._check_metadata(metadata)
                names = file.keys()
                return parse_state({name: file.get_tensor(name) for name in names}, metadata)
        except InputError:
            raise
        except (SafetensorError, LookupError, TypeError, ValueError) as error:
            raise make_corrupt_error(self.path, str(error)) from error

    def _check_metadata(self, metadata: Mapping[str, str]) -> None:
        if metadata.get("kind") != self.kind:
            raise InputError(f"{self.path} exists and is not a checkpoint. Name a new file.")
        if metadata["version"] != VERSION:
            raise InputError(
                f"{self.path} has format version {metadata['version']}, but this release reads "
                f"version {VERSION}. Upgrade wordgraft."
            )
        saved_identity = json.loads(metadata["identity"])
        for name, value in self.identity.items():
            if saved_identity[name] != value:
                setting = "other input data" if name == "data" else f"{name} {saved_identity[name]}"
                raise InputError(
                    f"{self.path} is the checkpoint of a run with {setting}. "
                    "Repeat that run's arguments, or name a new file."
                )

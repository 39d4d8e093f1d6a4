"""Grafts on disk: one safetensors file, specified in docs/grafts.md. It holds no code.

Every stored name is spelled out in this module, so renaming a class or a field changes no file.
"""

import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, get_origin

import numpy as np

from wordgraft._io.inputs import AnyPath, open_input, split_archive_path
from wordgraft._io.outputs import write_atomically
from wordgraft.errors import InputError, select_wording
from wordgraft.formats import tensors
from wordgraft.formats.tensors import Array, TensorFile
from wordgraft.graft import steps as step_types
from wordgraft.graft.data import Check, Fingerprint, GraftData, OffsetTable, OutputNorms
from wordgraft.graft.steps import Step, run_steps
from wordgraft.vectors import Vectors

FORMAT = "wordgraft-graft"
VERSION = 2

# Stored kind: (class, {stored field name: attribute}). A new kind needs a new VERSION.
STORED_STEPS: dict[str, tuple[type[Step], dict[str, str]]] = {
    "unit": (step_types.Unit, {}),
    "scale": (step_types.Scale, {"factors": "factors"}),
    "shift": (step_types.Shift, {"bias": "bias"}),
    "affine": (step_types.Affine, {"weight": "weight", "bias": "bias"}),
    "grouped": (step_types.Grouped, {"weight": "weight", "bias": "bias"}),
    "relu": (step_types.Relu, {}),
    "tanh": (step_types.Tanh, {}),
    "append": (step_types.Append, {"steps": "steps"}),
    "gate": (
        step_types.Gate,
        {"weight": "weight", "bias": "bias", "closed": "closed", "opened": "opened"},
    ),
    "nudge": (
        step_types.GatedOffset,
        {"weight": "weight", "bias": "bias", "steps": "steps", "offset": "offset"},
    ),
    "borrow": (
        step_types.KnnOffset,
        {
            "centres": "centroids",
            "starts": "cell_starts",
            "lenders": "neighbor_vectors",
            "loans": "neighbor_offsets",
            "loan_scale": "offset_scale",
            "sharpness": "inverse_temperature",
            "probes": "probe_count",
            "count": "neighbor_count",
            "query": "query_steps",
        },
    ),
    "within": (step_types.InSubspace, {"axes": "axes", "steps": "steps"}),
}
# `Check` is public, so its attributes have these names too.
_CHECK_FIELDS = "source", "words", "score", "control", "problem", "keys", "matched", "unmatched"
# What corrupt data raises while it is parsed or run.
_DATA_ERRORS = ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError


def write_graft(graft: GraftData, path: AnyPath) -> None:
    """Write `graft` to `path` atomically, in the current format version."""
    encoder = _Encoder()
    description = json.dumps(encoder.encode_graft(graft))
    metadata = {"format": FORMAT, "version": str(VERSION), "graft": description}
    with write_atomically(path) as temporary_path:
        tensors.write_tensors(temporary_path, encoder.arrays, metadata)


def read_graft(path: AnyPath) -> GraftData:
    """Read and validate a graft of any format version so far."""
    file = _open_graft(path)
    if file is None:
        hint = select_wording(python="fit(...).save(path)", command="wordgraft enrich --save-graft")
        raise InputError(f"{os.fspath(path)} is not a graft. Make one with: {hint}")
    tensors.check_version(file.name, file.metadata, VERSION)
    decoder = _Decoder(file)
    decode = (
        decoder.decode_version_1 if int(file.metadata["version"]) == 1 else decoder.decode_graft
    )
    try:
        graft = decode(json.loads(file.metadata["graft"]))
        _run_trial(graft)
    except _DATA_ERRORS as error:
        if str(error).startswith(f"{file.name} is damaged"):
            raise
        raise file.make_corrupt_error(str(error).rstrip(".")) from error
    return graft


def is_graft(path: AnyPath) -> bool:
    """Return whether `path` is a graft file."""
    return split_archive_path(path)[0].is_file() and _open_graft(path) is not None


def _open_graft(path: AnyPath) -> TensorFile | None:
    name = os.fspath(path)
    with open_input(path) as stream:
        head = stream.read(16)
    if not tensors.is_safetensors(head):
        return None
    file_path = split_archive_path(path)[0]
    with file_path.open("rb") as raw_stream:
        if raw_stream.read(16) != head:
            raise InputError(f"{name} is compressed, but is read in place. Unpack it first.")
    file = TensorFile(name, file_path)
    return file if file.metadata.get("format") == FORMAT else None


def _run_trial(graft: GraftData) -> None:
    """Some corruption shows only in use, and should be reported while the file can be named."""
    with np.errstate(all="ignore"):
        for steps in graft.step_sequences:
            if run_steps(steps, np.ones((1, graft.input_width), np.float32)).dtype.kind != "f":
                raise ValueError("a step does not return floating-point numbers")
    for check in graft.checks:
        str(check)


class _Encoder:
    """Collects tensors in `arrays`. Each method returns the JSON value that refers to them."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}

    def encode_graft(self, graft: GraftData) -> dict[str, Any]:
        fingerprint = graft.fingerprint
        description = {
            "steps": self._add_steps("map", graft.steps),
            "table": {
                "words": self._add_words("table", graft.table.words),
                "steps": self._add_steps("table.map", graft.table.steps),
                "offsets": self._add_array("table.offsets", graft.table.offsets),
            },
            "lengths": {
                "words": self._add_words("lengths", graft.norms.words),
                "values": self._add_array("lengths.values", graft.norms.values),
                "others": graft.norms.default,
            },
            "fingerprint": {
                "words": self._add_words("fingerprint", fingerprint.words),
                "directions": self._add_array("fingerprint.directions", fingerprint.directions),
                "projections": self._add_array("fingerprint.projections", fingerprint.projections),
            },
            "taught": self._add_words("taught", graft.taught_words),
            "taught_by": {
                source: self._add_words(f"taught_by.{index}", sorted(words))
                for index, (source, words) in enumerate(graft.taught_by.items())
            },
            "recipe": graft.recipe,
            "checks": [
                {name: getattr(check, name) for name in _CHECK_FIELDS} for check in graft.checks
            ],
            "provenance": dict(graft.provenance),
        }
        if graft.added:
            description["added"] = {
                "words": self._add_words("added", graft.added.keys),
                "rows": self._add_array("added.rows", graft.added.matrix),
            }
        return description

    def _add_array(self, name: str, array: Array) -> str:
        """An array that several steps share is stored once."""
        name = next((other for other, stored in self.arrays.items() if stored is array), name)
        self.arrays[name] = array
        return name

    def _add_words(self, name: str, words: Iterable[str]) -> str:
        key_bytes, key_offsets = tensors.pack_keys(list(words))
        self.arrays |= {f"{name}.key_bytes": key_bytes, f"{name}.key_offsets": key_offsets}
        return name

    def _add_steps(self, name: str, steps: Sequence[Step]) -> list[dict[str, Any]]:
        return [self._add_step(f"{name}.{index}", step) for index, step in enumerate(steps)]

    def _add_step(self, name: str, step: Step) -> dict[str, Any]:
        [kind] = [kind for kind, (step_type, _) in STORED_STEPS.items() if type(step) is step_type]
        return {"kind": kind} | {
            field: self._add_field(f"{name}.{field}", getattr(step, attribute))
            for field, attribute in STORED_STEPS[kind][1].items()
        }

    def _add_field(self, name: str, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return self._add_array(
                name, value.astype(np.float32) if value.dtype == float else value
            )
        if isinstance(value, list | tuple):
            return self._add_steps(name, value)
        return value.item() if isinstance(value, np.generic) else value


class _Decoder:
    """Reads what `_Encoder` wrote. Corrupt data raises one of `_DATA_ERRORS`."""

    def __init__(self, file: TensorFile) -> None:
        self._file = file
        self._arrays: dict[str, Array] = {}

    def decode_graft(self, description: dict[str, Any]) -> GraftData:
        table = description["table"]
        norms = description["lengths"]
        fingerprint = description["fingerprint"]
        added = None
        if stored := description.get("added"):
            added = Vectors(self._read_words(stored["words"]), self._read_array(stored["rows"]))
        return GraftData(
            steps=self._read_steps(description["steps"]),
            table=OffsetTable(
                self._read_words(table["words"]),
                self._read_steps(table["steps"]),
                self._read_array(table["offsets"], np.float16),
            ),
            norms=OutputNorms(
                norms["others"],
                self._read_words(norms["words"]),
                self._read_array(norms["values"], np.float32),
            ),
            fingerprint=Fingerprint(
                self._read_words(fingerprint["words"]),
                self._read_array(fingerprint["directions"], np.float32),
                self._read_array(fingerprint["projections"], np.float16),
            ),
            taught_words=self._read_words(description["taught"]),
            taught_by={
                source: frozenset(self._read_words(name))
                for source, name in description["taught_by"].items()
            },
            added=added,
            recipe=str(description["recipe"]),
            checks=tuple(map(_decode_check, description["checks"])),
            provenance=dict(description["provenance"]),
        )

    def decode_version_1(self, description: dict[str, Any]) -> GraftData:
        """Version 1 has one list of words, with the taught ones first."""
        file = self._file
        words = tensors.unpack_keys(
            file.name, file.read_tensor("keys"), file.read_tensor("key_offsets")
        )
        steps = self._read_steps(_upgrade_steps(description["steps"], "map"))
        offsets = self._read_array("offsets", np.float16)
        if not len(offsets) <= description["taught_count"] <= len(words):
            raise ValueError("the table is longer than the list of words")
        directions = self._read_array("probes", np.float32)
        return GraftData(
            steps=steps,
            table=OffsetTable(words[: len(offsets)], steps, offsets),
            norms=OutputNorms("input" if description["keep_lengths"] else "mapped"),
            fingerprint=Fingerprint(words, directions, self._read_array("readings", np.float16)),
            taught_words=words[: description["taught_count"]],
            recipe=str(description["recipe"]),
            checks=tuple(map(_decode_check, description["checks"])),
        )

    def _read_array(self, name: str, dtype: type[np.generic] | None = None) -> Array:
        if name not in self._arrays:
            self._arrays[name] = self._file.read_tensor(name)
        array = self._arrays[name]
        if array.dtype != (dtype or array.dtype) or not np.isfinite(array).all():
            raise ValueError(f"{name} does not hold finite numbers of the right type")
        return array

    def _read_words(self, name: str) -> list[str]:
        arrays = (self._file.read_tensor(f"{name}.{part}") for part in ("key_bytes", "key_offsets"))
        return tensors.unpack_keys(self._file.name, *arrays)

    def _read_steps(self, descriptions: list[dict[str, Any]]) -> tuple[Step, ...]:
        return tuple(self._read_step(**description) for description in descriptions)

    def _read_step(self, kind: str, **fields: Any) -> Step:
        if kind not in STORED_STEPS:
            raise ValueError(f"there is no step kind {kind!r}")
        step_type, attributes = STORED_STEPS[kind]
        arguments = {
            attributes[name]: self._read_field(step_type.__annotations__[attributes[name]], value)
            for name, value in fields.items()
        }
        return step_type(**arguments)

    def _read_field(self, annotation: object, value: Any) -> Any:
        """Read `value` as the type that the step declares for its field."""
        if annotation in (int, float):
            if not (isinstance(value, int | float) and math.isfinite(value)):
                raise ValueError(f"a step has {value!r} where a finite number is expected")
            return value
        is_sequence = get_origin(annotation) is Sequence
        if is_sequence and isinstance(value, list):
            return self._read_steps(value)
        if not is_sequence and isinstance(value, str):
            return self._read_array(value)
        expected = "a list of steps" if is_sequence else "a tensor's name"
        raise ValueError(f"a step has {value!r} where {expected} is expected")


def _decode_check(fields: Mapping[str, Any]) -> Check:
    return Check(**{**fields, "unmatched": tuple(fields.get("unmatched", ()))})


def _upgrade_steps(steps: list[Any], prefix: str) -> list[dict[str, Any]]:
    """Convert version 1's steps, which are bare kinds whose tensors are named by position."""
    upgraded: list[dict[str, Any]] = []
    for index, step in enumerate(steps):
        name = f"{prefix}.{index}"
        if isinstance(step, dict):
            upgraded.append({"kind": "append", "steps": _upgrade_steps(step["append"], name)})
        else:
            fields = STORED_STEPS[step][1]
            upgraded.append({"kind": step} | {field: f"{name}.{field}" for field in fields})
    return upgraded

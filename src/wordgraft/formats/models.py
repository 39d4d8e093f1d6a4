"""Model directories and hub names: static models in and out, and transformers' token tables in."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from wordgraft._io.inputs import make_corrupt_error, open_input
from wordgraft._math.linalg import Indices, Matrix, normalize_rows
from wordgraft._runtime.validation import require_extra
from wordgraft.errors import InputError, OutputError
from wordgraft.formats import tensors, tokens
from wordgraft.formats.blocks import Block
from wordgraft.formats.types import (
    PROVENANCE_KEY,
    InputPath,
    Origin,
    OutputSpec,
    Provenance,
    Reader,
    Tokenizer,
    VectorFormat,
    make_table_reader,
    parse_provenance,
)
from wordgraft.formats.word_tokenizer import UNKNOWN_TOKEN, WORD_START, build_word_tokenizer

Fetch = Callable[[str], Path | None]
"""Returns the path of one of the model's files, or None if there is no such file."""

_WEIGHTS = "model.safetensors"
_TOKENIZER = "tokenizer.json"
_CONFIG = "config.json"
_MODULES = "modules.json"
_PROMPTS = "config_sentence_transformers.json"
_FILES = (_WEIGHTS, _TOKENIZER, _CONFIG, _MODULES, _PROMPTS, "1_Normalize/config.json")

_STATIC_TABLES = ("embeddings", "embedding.weight")
_TOKEN_LAYERS = "word_embeddings wte shared embed_tokens embed_in tok_embeddings token_embedding"
_DEFAULT_MAX_LENGTH = 512  # model2vec's
_USER_LEXICON_KINDS = ("synonyms", "taxonomy", "glossary")
_ACTIVATIONS: dict[str, Callable[[Matrix], Matrix]] = {
    "Identity": lambda rows: rows,
    "Tanh": np.tanh,
    "ReLU": lambda rows: np.maximum(rows, 0),
    "Sigmoid": lambda rows: (1 + np.tanh(rows / 2)) / 2,
}
# wordgraft's own tensors, which other libraries ignore.
_KEYS = "wordgraft.keys"
_KEY_OFFSETS = "wordgraft.key_offsets"
_UNKNOWN_ROW = "wordgraft.unknown_row"
_HEADER_BYTES = 1024
# This config entry marks a tokenizer of plain words that is generated anew on writing, such as
# that of release 0.2. It is true if the last row is only for the unknown token.
_WORDS_FLAG = "wordgraft_added_unknown"

_HUB_NAME = re.compile(r"(\w[\w.-]*)/\w[\w.-]*", re.ASCII)
_FILE_NAME = re.compile(
    r".*\.(bin|txt|vec|safetensors|parquet|[ct]sv|gz|bz2|xz|zst|zip|model|kv|npy|graft)", re.I
)


class Module(NamedTuple):
    """A sentence-transformers module that follows the mean of the token rows."""

    kind: str
    config: dict[str, Any]
    weights: dict[str, tensors.Array]


@dataclass(frozen=True, eq=False)
class ModelOrigin(Origin):
    """A static model's settings. An export of plain word vectors has no `tokenizer`."""

    config: Mapping[str, Any] = field(default_factory=dict, repr=False)
    dtype: str = "float32"
    modules: tuple[Module, ...] = field(default=(), repr=False)
    prompts: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The content of `config_sentence_transformers.json`."""
    has_transformers_layout: bool = False
    """Whether its table or modules are those of sentence-transformers, not of model2vec."""
    stored_provenance: Provenance = field(default_factory=dict, repr=False)
    """The provenance on disk, which differs from `provenance` once the rows are enriched."""


def open_hub_model(source: str, name: str) -> Reader | None:
    """Open `owner/model` or `hf:model`. Return None if `source` may be a mistyped path."""
    match = _HUB_NAME.fullmatch(source)
    if source.startswith("hf:"):
        source = source.removeprefix("hf:").lstrip("/")
    elif not match or _FILE_NAME.fullmatch(source) or os.path.lexists(match[1]):
        return None
    return _open_model(name, partial(_fetch_from_hub, source))


def _open_directory(source: InputPath) -> Reader:
    path = source.path
    return _open_model(source.name, lambda file: path / file if (path / file).exists() else None)


def _fetch_from_hub(model: str, file: str) -> Path | None:
    """Download a `file` of `model` to the hub's cache, or return None if the model lacks it."""
    require_extra("hub", "huggingface_hub")
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        return Path(hf_hub_download(model, file))
    except Exception as error:  # The HTTP library, and so its errors, differ between releases.
        if isinstance(error, errors.LocalEntryNotFoundError):
            # Offline, or after a mirror's plain 404, a cached model has only its cached files.
            status = getattr(getattr(error.__cause__, "response", None), "status_code", 404)
            if status == 404 and any(try_to_load_from_cache(model, name) for name in _FILES):
                return None
        elif isinstance(error, errors.EntryNotFoundError):
            return None
        raise InputError(
            f"{model}: no such file, and no such model could be fetched from the Hugging Face hub "
            f"({type(error).__name__}). Check the name, the connection and your access to it."
        ) from error


def _open_model(name: str, fetch: Fetch) -> Reader:
    """Open the model whose files `fetch` returns. `name` identifies it in messages."""
    try:
        return _read_model(name, fetch)
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise make_corrupt_error(name, f"its files are inconsistent: {error!r:.80}") from error


def _read_model(name: str, fetch: Fetch) -> Reader:
    # Older sentence-transformers releases keep a static model in a subdirectory.
    for prefix in ("", "0_StaticEmbedding/"):
        if path := fetch(prefix + _TOKENIZER):
            break
    else:
        raise _make_missing_error(name, _TOKENIZER)
    text = _read_bytes(path).decode()
    file, table = _find_table(name, lambda file_name: fetch(prefix + file_name))
    # Stored keys describe the tokenizer that was written with them, and no other.
    has_stored_keys = file.metadata.get("tokenizer_sha256") == _hash_text(text)
    if has_stored_keys:
        keys = tensors.unpack_keys(name, file.read_tensor(_KEYS), file.read_tensor(_KEY_OFFSETS))
    else:
        keys = tokens.list_token_keys(json.loads(text))
    own_tensors = {table, "mapping", "weights", _KEYS, _KEY_OFFSETS, _UNKNOWN_ROW}
    extras = ("the model's other weights",) if set(file.shapes) - own_tensors else ()
    origin = Origin(tokenizer=Tokenizer(text, keys, {}))
    if table in _STATIC_TABLES:
        origin = _read_settings(name, fetch, file, table, text)
        config = dict(origin.config)
        is_word_export = has_stored_keys and "word_tokenizer" in file.metadata
        # An export that was edited or saved again by a library is encoded with its own tokenizer.
        if not is_word_export or config["max_length"] or origin.has_transformers_layout:
            keys = tokens.list_token_keys(json.loads(text)) if is_word_export else keys
            if WORD_START in text and not origin.extras and tokens.is_word_export(json.loads(text)):
                config[_WORDS_FLAG] = True
            if config.get(_WORDS_FLAG) and keys[-1] == UNKNOWN_TOKEN:
                keys.pop()
            origin = replace(origin, tokenizer=Tokenizer(text, keys, config))
    format = "model2vec" if table in _STATIC_TABLES else "token-table"
    read_rows = _make_row_reader(file, table, len(keys))
    reader = make_table_reader(name, format, keys, file.shapes[table][1], read_rows)
    return replace(reader, origin=replace(origin, extras=origin.extras + extras))


def _find_table(name: str, fetch: Fetch) -> tuple[tensors.TensorFile, str]:
    """Return the token table's file and name. Of a sharded model, only that shard is fetched."""
    if (path := fetch(_WEIGHTS)) is None:
        shards = _read_json(fetch(f"{_WEIGHTS}.index.json")).get("weight_map")
        path = shards and fetch(Path(shards[_find_table_name(name, shards)]).name)
    if not path:
        raise _make_missing_error(name, _WEIGHTS)
    file = tensors.TensorFile(name, path)
    return file, _find_table_name(name, file.shapes)


def _find_table_name(name: str, tensor_names: Iterable[str]) -> str:
    patterns = [*_STATIC_TABLES, *(rf"(.*\.)?{layer}\.weight" for layer in _TOKEN_LAYERS.split())]
    for pattern in patterns:
        if matches := list(filter(re.compile(pattern).fullmatch, tensor_names)):
            return min(matches, key=len)
    raise _make_missing_error(name, "table of token vectors")


def _read_settings(
    name: str, fetch: Fetch, file: tensors.TensorFile, table: str, tokenizer_text: str
) -> ModelOrigin:
    pipeline = []
    for entry in _read_json(fetch(_MODULES)):
        kind = entry["type"].rpartition(".")[2]
        if kind == "Dense" and (path := fetch(f"{Path(entry['path']).name}/{_WEIGHTS}")):
            dense = tensors.TensorFile(name, path)
            config = _read_json(fetch(f"{Path(entry['path']).name}/{_CONFIG}"))
            pipeline.append(
                Module(kind, config, {key: dense.read_tensor(key) for key in dense.shapes})
            )
        elif kind != "StaticEmbedding":
            pipeline.append(Module(kind, {}, {}))
    trained_kinds = tuple(module.kind for module in pipeline if module.kind != "Normalize")
    config = {"normalize": len(trained_kinds) < len(pipeline)} | _read_json(fetch(_CONFIG))
    provenance = parse_provenance(config.pop(PROVENANCE_KEY, None))
    has_transformers_layout = table != "embeddings" or bool(trained_kinds)
    if has_transformers_layout:
        truncation = json.loads(tokenizer_text).get("truncation") or {}
        config["max_length"] = truncation.get("max_length")
    max_length = config.setdefault("max_length", _DEFAULT_MAX_LENGTH)
    if max_length is not None and (type(max_length) is not int or not 0 <= max_length < 2**63):
        raise InputError(
            f"{name}: max_length must be a positive integer or null, got {max_length!r:.40}. "
            f"Correct it in {_TOKENIZER if has_transformers_layout else _CONFIG}."
        )
    is_factored = bool({"mapping", "weights"} & set(file.shapes))
    return ModelOrigin(
        provenance=provenance,
        extras=tuple(f"its {kind} module" for kind in trained_kinds),
        prompts={**_read_json(fetch(_PROMPTS))},
        config=config,
        dtype="float32" if is_factored else file.read_tensor(table, slice(0, 1)).dtype.name,
        modules=tuple(pipeline),
        has_transformers_layout=has_transformers_layout,
        stored_provenance=provenance,
    )


def _make_row_reader(
    file: tensors.TensorFile, table: str, key_count: int
) -> Callable[[Indices], Matrix]:
    """Return a function that computes model2vec's `embeddings[mapping[ids]] * weights[ids]`."""
    row_count, _ = file.shapes[table]
    mapping = file.read_tensor("mapping") if "mapping" in file.shapes else np.arange(row_count)
    weights = file.read_tensor("weights").astype(np.float32) if "weights" in file.shapes else None
    if (
        mapping.ndim != 1
        or len(mapping) < key_count
        or (weights is not None and weights.shape != mapping.shape)
        or not 0 <= mapping.min() <= mapping.max() < row_count
    ):
        raise make_corrupt_error(file.name, "its tokens and rows do not match")
    unknown_id = int(file.metadata["unknown_id"]) if _UNKNOWN_ROW in file.shapes else None

    def read_rows(token_ids: Indices) -> Matrix:
        rows = file.read_rows(table, mapping[token_ids].astype(np.intp))
        rows = rows.astype(np.float32, copy=False)
        if weights is not None:
            rows *= weights[token_ids, None]
        if unknown_id is not None:
            rows[token_ids == unknown_id] = file.read_tensor(_UNKNOWN_ROW)
        return rows

    return read_rows


def adapt_tokenizer(origin: Origin, keys: list[str]) -> Tokenizer | None:
    """Return the model's tokenizer as an export of `keys` would have it, or None for plain words.

    Keys after the model's own become new tokens.
    """
    original = origin.tokenizer
    if original is None or keys[: len(original.keys)] != original.keys:
        return None
    added = keys[len(original.keys) :]
    is_enriched = _is_enriched(origin)
    if _WORDS_FLAG in original.config and (added or is_enriched):
        return None
    text = tokens.add_words(original.text, added) if added else original.text
    sources = origin.provenance.get("sources") if is_enriched else None
    if isinstance(sources, list) and any(
        isinstance(source, dict) and source.get("kind") in _USER_LEXICON_KINDS for source in sources
    ):
        text = tokens.add_prefix_space(text)
    return Tokenizer(text, keys, original.config)


def is_sentence_transformer(origin: Origin) -> bool:
    """Return whether sentence-transformers, and not model2vec, defines the model's output."""
    settings = _get_settings(origin)
    # Enriched rows are exported in model2vec's layout, unless a module prevents it.
    is_exported = _is_enriched(origin) and not _list_trained_modules(origin)
    return settings.has_transformers_layout and not is_exported


def _is_enriched(origin: Origin) -> bool:
    return origin.provenance != _get_settings(origin).stored_provenance


def _list_trained_modules(origin: Origin) -> list[str]:
    return [module.kind for module in _get_settings(origin).modules if module.kind != "Normalize"]


def _get_settings(origin: Origin) -> ModelOrigin:
    return origin if isinstance(origin, ModelOrigin) else ModelOrigin()


def get_default_prompt(origin: Origin) -> str:
    """Return the text that sentence-transformers puts before every input of the model."""
    settings = _get_settings(origin).prompts
    prompts = settings.get("prompts")
    name = str(settings.get("default_prompt_name"))
    return str(prompts.get(name) or "") if isinstance(prompts, dict) else ""


def apply_modules(name: str, origin: Origin, rows: Matrix) -> Matrix:
    """Apply the model's modules, except a final `Normalize`, to `rows` (text_count, width)."""
    pipeline = _get_settings(origin).modules
    for index, (kind, config, weights) in enumerate(pipeline, 1):
        if kind == "Normalize":
            rows = normalize_rows(rows) if index < len(pipeline) else rows
            continue
        activation = str(config.get("activation_function", "Tanh")).rpartition(".")[2]
        try:
            output = rows @ weights["linear.weight"].T + weights.get("linear.bias", 0)
            output = _ACTIVATIONS[activation](output)
            if config.get("use_residual"):
                output += rows @ weights.get("residual.weight", np.eye(rows.shape[1])).T
        except (KeyError, ValueError) as error:
            raise InputError(
                f"{name}: its {kind} module cannot be applied. Texts can only pass through "
                f"Normalize, and Dense with safetensors weights of the rows' width and one of "
                f"{', '.join(_ACTIVATIONS)}. Remove the module from its {_MODULES}."
            ) from error
        rows = output.astype(np.float32)
    return rows


def _check_source(name: str, origin: Origin) -> None:
    """Refuse to write a model whose rows feed a module that model2vec does not support."""
    if kinds := _list_trained_modules(origin):
        raise OutputError(
            f"{name}: the input has a {kinds[0]} module, which was trained on these rows "
            f"and which model2vec does not support. Remove the module from its {_MODULES}, or "
            "write only the rows, to a .safetensors file."
        )


def _write_model(directory: Path, blocks: Iterable[Block], spec: OutputSpec) -> None:
    """Write a directory from which model2vec and sentence-transformers compute the same vectors."""
    directory.mkdir()
    origin = spec.origin
    settings = _get_settings(origin)
    path = directory / _WEIGHTS
    keys: list[str] = []
    with path.open("wb") as file:
        file.seek(_HEADER_BYTES)
        for block in blocks:
            keys += block.keys
            file.write(block.rows.data)
    config = {"model_type": "model2vec", "normalize": False, "max_length": None, **settings.config}
    metadata = {}
    key_data, key_offsets = tensors.pack_keys(keys)
    arrays: dict[str, tensors.Array] = {_KEY_OFFSETS: key_offsets, _KEYS: key_data}
    with path.open("r+b") as file:
        table = _TableFile(file, spec.width, len(keys))
        if tokenizer := _get_output_tokenizer(directory.name, origin, keys):
            config["max_length"] = config["max_length"] or None
            # model2vec truncates by config.json, and sentence-transformers by tokenizer.json.
            parsed = json.loads(tokenizer.text) | {
                "truncation": _build_truncation(config["max_length"])
            }
            text = json.dumps(parsed, ensure_ascii=False)
            # model2vec skips the unknown token, and sentence-transformers adds its row.
            if (unknown_id := tokens.get_unknown_id(parsed)) is not None:
                metadata["unknown_id"] = str(unknown_id)
                arrays[_UNKNOWN_ROW] = table.read_row(unknown_id)
                table.write_row(unknown_id, np.zeros(spec.width, np.float32))
        else:
            text, alias_rows = build_word_tokenizer(keys, origin.provenance).export_json(keys)
            for row in alias_rows:
                table.write_row(table.row_count, table.read_row(row))
            table.write_row(table.row_count, np.zeros(spec.width, np.float32))
            metadata["word_tokenizer"] = "1"
            config["max_length"] = None
        metadata["tokenizer_sha256"] = _hash_text(text)
        dtype = table.finish_file(settings.dtype, arrays, metadata)
    (directory / _TOKENIZER).write_bytes(text.encode())
    _write_settings(
        directory, origin, config | {"hidden_dim": spec.width, "embedding_dtype": dtype}
    )


def _build_truncation(max_length: int | None) -> dict[str, Any] | None:
    settings = {"strategy": "LongestFirst", "stride": 0, "direction": "Right"}
    return {**settings, "max_length": max_length} if max_length else None


def _write_settings(directory: Path, origin: Origin, config: dict[str, Any]) -> None:
    for key in ("vocabulary_quantization", _WORDS_FLAG):
        config.pop(key, None)
    if origin.provenance:
        config[PROVENANCE_KEY] = dict(origin.provenance)
    modules = [(".", "StaticEmbedding"), ("1_Normalize", "Normalize")]
    entries = [
        {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for i, (path, kind) in enumerate(modules if config["normalize"] else modules[:1])
    ]
    prompts = _get_settings(origin).prompts
    for file_name, content in (_CONFIG, config), (_MODULES, entries), (_PROMPTS, prompts):
        if content:
            (directory / file_name).write_text(json.dumps(content, indent=2))


def _get_output_tokenizer(name: str, origin: Origin, keys: list[str]) -> Tokenizer | None:
    original = origin.tokenizer
    if original is None or _WORDS_FLAG in original.config:
        return None
    if len(keys) < len(original.keys) and original.keys[: len(keys)] == keys:
        raise OutputError(
            f"{name}: the model's tokenizer needs all of its {len(original.keys):,} tokens, in "
            "their order. Keep every row, or write another format."
        )
    return adapt_tokenizer(origin, keys)


@dataclass
class _TableFile:
    """A safetensors file under construction, with float32 rows after the space for its header."""

    file: BinaryIO
    width: int
    row_count: int

    def read_row(self, row: int) -> Matrix:
        self.file.seek(_HEADER_BYTES + 4 * self.width * row)
        return np.frombuffer(self.file.read(4 * self.width), np.float32)

    def write_row(self, row: int, values: Matrix) -> None:
        self.file.seek(_HEADER_BYTES + 4 * self.width * row)
        self.file.write(values.data)
        self.row_count = max(self.row_count, row + 1)

    def finish_file(
        self, dtype: str, arrays: dict[str, tensors.Array], metadata: dict[str, str]
    ) -> str:
        """Append `arrays` and write the header. Return `dtype`, or float32 if that cannot fit."""
        shape = self.row_count, self.width
        if dtype != "float32":
            self.file.seek(_HEADER_BYTES)
            rows = np.frombuffer(self.file.read(), np.float32).reshape(shape)
            dtype = dtype if _fits_dtype(rows, dtype) else "float32"
            self.file.seek(_HEADER_BYTES)
            self.file.write(rows.astype(dtype, copy=False).data)
            self.file.truncate()
        self.file.seek(0, os.SEEK_END)
        self.file.writelines(array.data for array in arrays.values())
        layout = {key: (array.dtype, array.shape) for key, array in arrays.items()}
        header = tensors.serialize_header(
            {"embeddings": (np.dtype(dtype), shape), **layout}, metadata, _HEADER_BYTES
        )
        self.file.seek(0)
        self.file.write(header)
        return dtype


def _fits_dtype(rows: Matrix, dtype: str) -> bool:
    if dtype == "int8":
        return np.array_equal(rows, np.rint(rows).clip(-128, 127))
    if dtype == "float16":
        largest = np.abs(rows).max(axis=1)
        limits = np.finfo(np.float16)
        return bool(limits.tiny <= np.median(largest) and largest.max() <= limits.max)
    return dtype == "float64"


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _read_bytes(path: Path) -> bytes:
    with open_input(path) as stream:
        return stream.read()


def _read_json(path: Path | None) -> Any:
    return json.loads(_read_bytes(path)) if path else {}


def _make_missing_error(name: str, description: str) -> InputError:
    return InputError(
        f"{name} is not a model that wordgraft can read: it has no {description}. "
        "Save it again with a current release of its library."
    )


FORMAT = VectorFormat(
    matches=lambda source: any((source.path / file).exists() for file in _FILES[:4]),
    open=_open_directory,
    write=_write_model,
    files=_FILES,
    has_provenance=True,
    check_source=_check_source,
)

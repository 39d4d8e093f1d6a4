"""Provenance records: how a graft or a file was made, as JSON that holds no full path."""

import os
import tomllib
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path, PureWindowsPath
from typing import Any, TypeAlias

import numpy as np

from wordgraft.vectors.keyed import VectorSource

LabeledLines: TypeAlias = list[tuple[str, str]]

# A longer collection, such as the words to hold out, is recorded as its length.
_MAX_ITEMS = 50
# Records are read from files, so their nesting has no bound.
_MAX_FORMAT_DEPTH = 6
_EMPTY_VALUES: tuple[Any, ...] = (None, "", [], {})


def create_record(**fields: Any) -> dict[str, Any]:
    """Return wordgraft's version and `fields` as JSON values. Paths and vectors become names."""
    values = {name: _convert_to_json(value) for name, value in fields.items()}
    return {"version": version("wordgraft")} | values


def describe_input(vectors: VectorSource) -> dict[str, Any]:
    """Return the name, shape and digest of `vectors`. The same pass caches their keys."""
    digest = vectors.compute_digest()  # First, because the pass corrects a header's row count.
    name = shorten_name(vectors.name)
    return {"name": name, "rows": vectors.count, "width": vectors.width, "fingerprint": digest}


def build_credit(
    source: str | VectorSource, terms: str | None = None, cite: Sequence[str] = (), **fields: Any
) -> dict[str, Any]:
    """Return a source's entry in a record, which includes the source's own provenance.

    `cite` has ids from credits.toml, or whole citations. That file also has the terms and the
    citations of the bundled sources.
    """
    name = source if isinstance(source, str) else source.name
    bundled = _load_credits()["sources"].get(name, {})
    if not isinstance(source, str) and source.provenance:
        fields["made"] = dict(source.provenance)
    return {
        "name": shorten_name(name),
        "terms": terms or bundled.get("terms", "those of your own file"),
        "cite": [*bundled.get("cite", ()), *cite],
        **fields,
    }


def shorten_name(name: str) -> str:
    """Return a path without its directories. A model name such as "owner/model" is unchanged."""
    path = PureWindowsPath(name)  # It splits at both kinds of slash.
    # Path.exists raises for text that is too long to be a file name.
    is_file = path.root or name.startswith(("~", "./", "../")) or os.path.exists(name)  # noqa: PTH110
    return (path.name or name) if is_file else name


def shorten_names(names: Iterable[str], keep_paths: bool = False) -> list[str]:
    """Shorten each name. If two collide, number them, or with `keep_paths` shorten none."""
    names = list(names)
    result: list[str] = []
    for name in map(shorten_name, names):
        if name in result and keep_paths:
            return names
        result.append(f"{name} ({len(result) + 1})" if name in result else name)
    return result


def describe_provenance(provenance: Mapping[str, Any]) -> LabeledLines:
    """Return a label and a line of text for each field, each source and each work to cite."""
    if not provenance:
        return []
    lines = []
    for name, value in provenance.items():
        if name == "version":
            lines.append(("made by", f"wordgraft {_format_value(value)}"))
        elif name == "sources" and isinstance(value, list):
            lines += [("source", _format_value(source)) for source in value]
        elif name != "cite" and value not in _EMPTY_VALUES:
            lines.append((name.replace("_", " "), _format_value(value)))
    return lines + [("cite", citation) for citation in _list_citations(provenance)]


@cache
def _load_credits() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("credits.toml").read_text(encoding="utf-8"))


def _list_citations(provenance: Mapping[str, Any]) -> list[str]:
    recipe_ids = _load_credits()["recipes"].get(str(provenance.get("recipe")), ())
    work_ids = dict.fromkeys([*recipe_ids, *_iter_cited_ids(provenance)])
    citations = [_load_credits()["works"].get(work_id, work_id) for work_id in work_ids]
    suffix = f", version {provenance['version']}" if "version" in provenance else ""
    return [f"The wordgraft authors. wordgraft{suffix}. Software.", *citations]


def _iter_cited_ids(provenance: Mapping[str, Any]) -> Iterator[str]:
    """Yield the strings of every `cite` list, breadth first. A record may hold any JSON."""
    queue: deque[Any] = deque([provenance])
    while queue:
        value = queue.popleft()
        if isinstance(value, Mapping):
            if isinstance(value.get("cite"), list):
                yield from (work_id for work_id in value["cite"] if isinstance(work_id, str))
            queue.extend(value.values())
        elif isinstance(value, list):
            queue.extend(value)


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, VectorSource):
        return shorten_name(value.name)
    if isinstance(value, os.PathLike):
        return Path(value).name
    if isinstance(value, str):
        return shorten_name(value)
    if isinstance(value, np.generic | np.ndarray):
        return _convert_to_json(value.tolist())
    if isinstance(value, Mapping):
        names = shorten_names(map(str, value))
        return dict(zip(names, map(_convert_to_json, value.values()), strict=True))
    if isinstance(value, Collection):
        if len(value) > _MAX_ITEMS:
            return f"{len(value):,} items"
        items = [_convert_to_json(item) for item in value]
        return sorted(items, key=str) if isinstance(value, set | frozenset) else items
    return value if value is None or isinstance(value, int | float) else type(value).__name__


def _format_value(value: Any, depth: int = 0) -> str:
    if not isinstance(value, dict | list):
        return str(value)
    if depth > _MAX_FORMAT_DEPTH:
        return "..."
    if isinstance(value, list):
        return ", ".join(_format_value(item, depth + 1) for item in value)
    parts = [
        ("" if name == "name" else f"{name}: ") + _format_value(item, depth + 1)
        for name, item in value.items()
        if name != "cite" and item not in _EMPTY_VALUES
    ]
    return f"({'; '.join(parts)})" if depth else "; ".join(parts)

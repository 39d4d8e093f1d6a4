"""The kinds of source, by the keyword of `fit` that gives them."""

import os
from collections.abc import Callable, Iterable, Iterator, ValuesView
from functools import partial
from typing import Any, TypeAlias

from wordgraft._io.inputs import AnyPath
from wordgraft._tables import Columns
from wordgraft.bundled import load_table
from wordgraft.errors import InputError, format_option
from wordgraft.sources.corpus import CorpusSource
from wordgraft.sources.keyed import ImageSource, KeyedSource, TeacherSource
from wordgraft.sources.lexicon import LexiconSource
from wordgraft.sources.source import Source
from wordgraft.sources.table import open_table_or_vectors
from wordgraft.vectors import VectorSource, open_vectors

SourceName: TypeAlias = AnyPath | VectorSource
Sources: TypeAlias = SourceName | Iterable[SourceName] | bool


def list_source_names(names: Any) -> list[Any]:
    """Return one name or a collection of them as a list."""
    # Not any iterable: vectors and tables are iterable too.
    is_collection = isinstance(names, list | tuple | set | frozenset | Iterator | ValuesView)
    return list(names) if is_collection else [names]


def _open_keyed(
    source_type: type[KeyedSource],
    bundled_name: str | None,
    kind: str,
    names: Sources,
    columns: Columns,
) -> list[Source]:
    """Each name is a file, vectors in memory, "bundled" (or True) or "none" (or False)."""

    def open_source(name: SourceName) -> Source:
        if name != "bundled":
            if kind == "side" and not isinstance(name, VectorSource):
                return open_table_or_vectors(kind, name, columns)
            return source_type(kind, open_vectors(name))
        if bundled_name is None:
            raise InputError(f"No {kind} vectors are bundled. Give {format_option(kind)} a file.")
        vectors = load_table(bundled_name)
        vectors.name = f"bundled {kind}"
        return source_type(kind, vectors, is_bundled=True)

    if isinstance(names, bool):
        names = "bundled" if names else "none"
    listed = list_source_names(names)
    for name in listed:
        if not isinstance(name, str | os.PathLike | VectorSource):
            raise InputError(
                f"{format_option(kind)} takes files or Vectors, but got {type(name).__name__}. "
                "Convert vectors with from_gensim, from_frame or Vectors(keys, matrix), and save "
                "a table of attributes as a file."
            )
    return [open_source(name) for name in dict.fromkeys(listed) if name != "none"]


SOURCE_KINDS: dict[str, Callable[[str, Any, Columns], list[Source]]] = {
    "wordnet": lambda kind, enabled, columns: [LexiconSource()] if enabled else [],
    "images": partial(_open_keyed, ImageSource, "prototypes"),
    "teacher": partial(_open_keyed, TeacherSource, "concepts/teacher-ensemble"),
    "graph": partial(_open_keyed, KeyedSource, "wordnet-transe"),
    "side": partial(_open_keyed, KeyedSource, None),
    "corpus": lambda kind, arguments, columns: [CorpusSource(*arguments)] if arguments else [],
}


def open_sources(kind: str, value: Any, columns: Columns = None) -> list[Source]:
    """Return the sources that the keyword `kind` gives with this `value`. No rows are read yet."""
    return SOURCE_KINDS[kind](kind, value, columns)

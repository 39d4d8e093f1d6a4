"""Read a user's synonyms, taxonomies and glossaries, and apply them to a fitted graft."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self, TypeAlias

from wordgraft._io.inputs import AnyPath
from wordgraft._tables import Columns
from wordgraft.errors import InputError, format_option
from wordgraft.lexicon import Lexicon
from wordgraft.user_lexicons.glossary import read_glossary
from wordgraft.user_lexicons.synonyms import read_synonyms
from wordgraft.user_lexicons.taxonomy import read_taxonomy

Files: TypeAlias = AnyPath | Iterable[AnyPath] | None


@dataclass(frozen=True)
class LexiconFiles:
    """The paths of a user's lexicons, by kind."""

    synonyms: list[AnyPath]
    taxonomy: list[AnyPath]
    glossary: list[AnyPath]

    @classmethod
    def from_arguments(cls, synonyms: Files, taxonomy: Files, glossary: Files) -> Self:
        """Validate the arguments of `fit` that have these names."""
        arguments = {"synonyms": synonyms, "taxonomy": taxonomy, "glossary": glossary}
        return cls(*(_parse_paths(keyword, value) for keyword, value in arguments.items()))

    @property
    def paths(self) -> list[AnyPath]:
        """All paths, in the order of the fields."""
        return [*self.synonyms, *self.taxonomy, *self.glossary]

    @property
    def kinds(self) -> list[str]:
        """The field name of each of `paths`."""
        return [kind for kind, paths in vars(self).items() for _ in paths]

    def read_lexicons(self, language: str | None, columns: Columns = None) -> list[Lexicon]:
        """Return a lexicon for each of `paths`. `language` selects the labels of RDF files."""
        return [
            *(read_synonyms(path, columns) for path in self.synonyms),
            *(read_taxonomy(path, language, columns) for path in self.taxonomy),
            *(read_glossary(path, columns) for path in self.glossary),
        ]


def _parse_paths(keyword: str, value: Files) -> list[AnyPath]:
    if value is None:
        return []
    paths = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if isinstance(value, dict) or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError(f"{format_option(keyword)} takes a file, or a list of files.")
    return list(dict.fromkeys(paths))

"""Public rating sets by name, downloaded once or read from the directory WORDGRAFT_DATA."""

import hashlib
import os
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from wordgraft._tables.specs import normalize_name
from wordgraft.errors import InputError, warn

DEFAULT_SETS = ("men", "ws353", "simlex", "mturk771", "rw", "simverb", "semsim", "vissim")


class UnavailableError(InputError):
    """A named rating set is not on this machine, and cannot be downloaded."""


@dataclass(frozen=True)
class PublishedSet:
    """An entry of registry.toml."""

    name: str
    url: str
    sha256: str
    measures: str = ""
    aliases: Sequence[str] = ()
    language: str = "en"

    @property
    def file(self) -> str:
        """The published file name."""
        return self.url.rpartition("/")[2]

    def fetch_file(self) -> Path:
        """Return the path of a local copy, downloading it if necessary."""
        directory = os.environ.get("WORDGRAFT_DATA")
        return (
            self._find_in_directory(Path(directory).expanduser()) if directory else self._download()
        )

    def _find_in_directory(self, directory: Path) -> Path:
        # Not through Pooch, which would replace a user's file whose checksum differs.
        candidates = [directory / self.file, directory / "similarity" / self.file]
        path = next(filter(Path.is_file, candidates), None)
        if path is None:
            raise UnavailableError(
                f"{directory} (WORDGRAFT_DATA) has no {self.file}. "
                f"Save {self.url} there, or unset WORDGRAFT_DATA to have it downloaded."
            )
        if hashlib.sha256(path.read_bytes()).hexdigest() != self.sha256:
            warn(f"{path} differs from the published {self.name}, so its scores may differ too.")
        return path

    def _download(self) -> Path:
        import pooch
        from requests import HTTPError, RequestException

        directory = pooch.os_cache("wordgraft")
        try:
            return Path(pooch.retrieve(self.url, self.sha256, self.file, directory))
        except HTTPError as error:
            cause = str(error).partition(" for url")[0]
        except RequestException:
            cause = "the connection failed or broke off"
        except OSError as error:
            cause = f"{directory} cannot be written ({error.strerror or 'no permission'})"
        except ValueError:
            cause = "the download fails its checksum"
        raise UnavailableError(
            f"Could not download {self.name} from {self.url}: {cause}. "
            f"Try again, or set WORDGRAFT_DATA to a directory that holds {self.file}."
        )


@cache
def list_published_sets(language: str | None = "en") -> list[PublishedSet]:
    """Return the sets of one `language`, or all sets for None."""
    entries = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    sets = [PublishedSet(name, **entry) for name, entry in entries.items()]
    return [published for published in sets if language in (None, published.language)]


def find_published_set(name: str) -> PublishedSet:
    """Return the set with this short name or file name, whatever its case and punctuation."""
    for published in list_published_sets(language=None):
        stem = published.file.removesuffix(".txt")
        spellings = [
            published.name,
            *published.aliases,
            published.file,
            stem,
            stem.removeprefix("EN-"),
        ]
        if normalize_name(name) in map(normalize_name, spellings):
            return published
    names = ", ".join(published.name for published in list_published_sets(language=None))
    raise InputError(f"{name} is neither a file nor a named rating set. The names are: {names}.")

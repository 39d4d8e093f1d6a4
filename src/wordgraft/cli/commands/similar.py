"""The `similar` command."""

from itertools import zip_longest
from typing import TYPE_CHECKING, Annotated

import typer

from wordgraft.cli import options
from wordgraft.cli.output import print_note, print_table
from wordgraft.errors import InputError, quote, warn

if TYPE_CHECKING:
    from wordgraft.vectors import VectorSource


def command(
    word: Annotated[
        str,
        typer.Argument(
            metavar="WORD", help="A word, a sense (bat.n.01 or n02139199), or any text in quotes."
        ),
    ],
    files: Annotated[list[str], typer.Argument(metavar="IN...", help="One or more vector files.")],
    top: Annotated[int, typer.Option(metavar="N", min=1, help="How many to list.")] = 10,
    senses: Annotated[
        bool,
        typer.Option("--senses", help="List the word's senses, with definitions and neighbours."),
    ] = False,
    language: options.Language = None,
) -> None:
    """List the nearest neighbours of a word, a sense or a text, in several files side by side.

    Example: wordgraft similar tiger vectors.bin better.bin
    """
    from wordgraft.vectors import NoVectorError, open_vectors

    sources = [open_vectors(file) for file in files]
    if senses:
        _print_senses(word, sources, top, language)
        return
    columns: list[list[tuple[str, str]]] = []
    errors = []
    for source in sources:
        try:
            neighbors = _find_neighbors(word, source, top, language)
        except NoVectorError as error:
            neighbors = []
            errors.append(str(error))
        columns.append([(key, f"{cosine:.3f}") for key, cosine in neighbors])
    if len(errors) == len(files):
        raise InputError(errors[0])
    for message in errors:
        warn(message)
    rows = zip_longest(*columns, fillvalue=("-", "-"))
    header = [name for file in files for name in (file, "cosine")]
    print_table(header, [[cell for pair in row for cell in pair] for row in rows])


def _find_neighbors(
    text: str, source: "VectorSource", topn: int, language: str | None
) -> list[tuple[str, float]]:
    """Search for `text` as a sense, a key, another spelling of a key, or its tokens' mean."""
    from wordgraft.composition import is_sense
    from wordgraft.formats.keys import format_examples
    from wordgraft.vectors import NoVectorError
    from wordgraft.vectors.lookup import look_up_words

    # The keys of image vectors are senses themselves.
    if is_sense(text) and text not in source.get_word_table()["key"]:
        from wordgraft.composition.compose import find_sense_neighbors

        return find_sense_neighbors(source, [text], topn, language)[0]
    try:
        return source.most_similar(text, topn)  # An exact key needs no word table.
    except NoVectorError:
        key = look_up_words(source, [text], language).keys.get(text)
    if key is not None:
        keys = [key]
        neighbors = source.most_similar(key, topn)
    else:
        from wordgraft.vectors.texts import TextEncoder  # It imports SciPy, which is slow.

        counts = TextEncoder(source, language).count_tokens([text])
        if not counts.nnz:
            raise source.make_missing_key_error(text)
        tokens = source.select_rows(counts.indices)
        keys = tokens.keys
        neighbors = source.most_similar(counts.data / counts.sum() @ tokens.matrix, topn)
    print_note(f"{source.name}: {quote(text)} is read as {format_examples(keys)}.")
    return neighbors


def _print_senses(
    word: str, sources: list["VectorSource"], topn: int, language: str | None
) -> None:
    from wordgraft._io.display import escape_control_characters
    from wordgraft.composition.compose import find_sense_neighbors
    from wordgraft.composition.senses import list_senses

    senses = list_senses(word, sources[0], language)
    if senses.is_empty():
        raise InputError(f"The lexicon has no sense of {quote(word)}. Check the spelling.")
    synset_ids = senses["id"].to_list()
    results = [find_sense_neighbors(source, synset_ids, topn, language) for source in sources]
    for index, (name, synset_id, words, definition) in enumerate(senses.iter_rows()):
        print(f"{name}  {synset_id}  {words}: {definition}")
        for source, neighbors in zip(sources, results, strict=True):
            keys = ", ".join(dict(neighbors[index])) or "-"
            print(escape_control_characters(f"    {source.name}: {keys}"))

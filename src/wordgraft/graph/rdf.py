"""Detects the syntax of an RDF file, and parses it into blocks of statements."""

import io
import math
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO
from xml.parsers import expat

import polars as pl
from pyoxigraph import RdfFormat, parse, serialize

from wordgraft._io.inputs import COMPRESSED_SUFFIXES, AnyPath, open_input, split_archive_path
from wordgraft.errors import InputError
from wordgraft.formats.stream import reject_content
from wordgraft.graph.statements import OWL, RDF, MalformedLines

BLOCK_STATEMENTS = 100_000
# A block with a malformed line is parsed again in this many parts.
RETRY_PART_COUNT = 50
HEAD_BYTES = 1 << 16
EXTENSIONS = {
    ".nt": RdfFormat.N_QUADS,
    ".nq": RdfFormat.N_QUADS,
    ".ttl": RdfFormat.TURTLE,
    ".n3": RdfFormat.TURTLE,
    ".trig": RdfFormat.TRIG,
    ".rdf": RdfFormat.RDF_XML,
    ".owl": RdfFormat.RDF_XML,
    ".jsonld": RdfFormat.JSON_LD,
}

_ARCHIVE_SUFFIXES = (*COMPRESSED_SUFFIXES, ".zip")
_COMPLETE_STATEMENT = re.compile(r'(<\w+:\S*>|_:\S+)\s+<\w+:\S*>\s+(<\w+:|_:|").*\.')
_DIRECTIVE = re.compile(r"@?(prefix\s+\S*:|base)\s*<", re.IGNORECASE)
_XML = re.compile(r"<(\?xml|!DOCTYPE rdf|rdf:RDF|Ontology\s+xmlns)")
_CONVERT_HINT = "Save it as Turtle or RDF/XML, for example from Protégé."
# The first lines of other formats that often have an RDF extension.
_NOT_RDF = {
    rb"(Prefix|Ontology)\s*\(": f"is in OWL's functional syntax, not RDF. {_CONVERT_HINT}",
    rb"(Prefix|Ontology):\s": f"is in OWL's Manchester syntax, not RDF. {_CONVERT_HINT}",
    rb"format-version: ": f"is an OBO file, which is not RDF. {_CONVERT_HINT}",
    rb"(?i)<(!DOCTYPE html|html>$|html \w+=|html><)": "is a web page. Download the file again.",
    rb"version https://git-lfs": "is a Git LFS pointer. Fetch the file with git lfs pull.",
}
_TRUNCATION_ERRORS = (
    expat.errors.XML_ERROR_NO_ELEMENTS,
    expat.errors.XML_ERROR_UNCLOSED_TOKEN,
    expat.errors.XML_ERROR_PARTIAL_CHAR,
    expat.errors.XML_ERROR_UNCLOSED_CDATA_SECTION,
)


def detect_rdf_format(path: AnyPath) -> RdfFormat | None:
    """Detect the syntax by content, else by extension, or return None for a table.

    N_QUADS stands for any file with one statement a line.
    """
    lines = _read_first_lines(path)
    suffixes = [s for s in Path(str(path).lower()).suffixes if s not in _ARCHIVE_SUFFIXES]
    by_extension = EXTENSIONS.get(suffixes[-1]) if suffixes else None
    if not lines:
        return by_extension
    reject_content(str(path), lines[0].encode(), _NOT_RDF)
    if _XML.match(lines[0]):
        return RdfFormat.RDF_XML
    if any(map(_DIRECTIVE.match, lines)):
        return by_extension if by_extension == RdfFormat.TRIG else RdfFormat.TURTLE
    # DBpedia's dumps are named .ttl, but have one statement a line.
    complete = [line for line in lines if _COMPLETE_STATEMENT.fullmatch(line)]
    if len(complete) > len(lines) / 2:
        has_lists = any(line[-1] in ";," for line in lines[:-1])
        return by_extension if by_extension == RdfFormat.TURTLE and has_lists else RdfFormat.N_QUADS
    return by_extension


def _read_first_lines(path: AnyPath) -> list[str]:
    """Return the first lines, except empty lines and comments."""
    file = split_archive_path(path)[0]
    if file.is_fifo() or file.is_char_device():
        raise InputError(f"{path} is a pipe, but must be read twice. Save it to a file first.")
    with open_input(path) as stream:
        head = stream.read(HEAD_BYTES).decode("utf-8-sig", "replace")
    return [line for line in map(str.strip, head.splitlines()) if line and line[0] != "#"]


def _check_xml(path: AnyPath) -> None:
    """Validate the XML: pyoxigraph accepts a truncated file, and reports no line numbers."""
    parser = expat.ParserCreate("utf-8", namespace_separator="")

    def check_declaration(version: str, encoding: str | None, standalone: int) -> None:
        if encoding and encoding.lower() not in ("utf-8", "utf8"):
            raise InputError(
                f"{path} is declared to be in {encoding}, but RDF/XML is read only as UTF-8. "
                "Convert it, for example with: xmllint --encode UTF-8"
            )

    def check_root(name: str, attributes: dict[str, str]) -> None:
        parser.StartElementHandler = None
        # RDF/XML may leave out rdf:RDF and start with a node, which then has rdf:about or such.
        if name.startswith(RDF) or any(key.startswith(RDF) for key in attributes):
            return
        if name == f"{OWL}Ontology":
            raise InputError(f"{path} is OWL/XML, which is not RDF. {_CONVERT_HINT}")
        root = re.split("[/#]", name)[-1][:80]
        raise InputError(
            f"{path} is XML with the root <{root}>, and not RDF/XML. "
            "Export it as RDF, or as a table of triples."
        )

    parser.XmlDeclHandler = check_declaration
    parser.StartElementHandler = check_root
    with open_input(path) as stream:
        try:
            parser.ParseFile(stream)
        except expat.ExpatError as error:
            cause = expat.ErrorString(error.code)
            hint = "Is the file complete?" if cause in _TRUNCATION_ERRORS else "Fix it, as UTF-8."
            raise InputError(f"{path}, line {error.lineno:,}: {cause}. {hint}") from None


def iter_rdf_statements(
    path: AnyPath, syntax: RdfFormat, malformed: MalformedLines
) -> Iterator[pl.DataFrame]:
    """Yield frames with the schema STATEMENTS."""
    if syntax == RdfFormat.RDF_XML:
        _check_xml(path)
    with open_input(path) as stream:
        # The decoder drops a byte-order mark and normalizes line endings.
        text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape")
        if syntax == RdfFormat.N_QUADS:
            blocks = _parse_line_blocks(text, malformed)
        else:
            blocks = _parse_document(path, text, syntax, malformed)
        for block in filter(None, blocks):
            yield _split_quads(block, str(path))


def _parse_line_blocks(text: TextIO, malformed: MalformedLines) -> Iterator[bytes]:
    start = 1
    while lines := list(islice(text, BLOCK_STATEMENTS)):
        yield b"".join(_parse_lines(lines, start, malformed))
        start += len(lines)


def _parse_lines(lines: list[str], start: int, malformed: MalformedLines) -> Iterator[bytes]:
    """Narrow a syntax error down to its line: the parser's own recovery loses later lines."""
    try:
        quads = parse("".join(lines).encode(errors="surrogateescape"), RdfFormat.N_QUADS)
        yield serialize(quads, format=RdfFormat.N_QUADS) or b""
    except SyntaxError as error:
        if len(lines) == 1:
            malformed.add_lines(start, _format_syntax_error(error))
            return
        step = math.ceil(len(lines) / RETRY_PART_COUNT)
        for offset in range(0, len(lines), step):
            yield from _parse_lines(lines[offset : offset + step], start + offset, malformed)


def _parse_document(
    path: AnyPath, text: TextIO, syntax: RdfFormat, malformed: MalformedLines
) -> Iterator[bytes]:
    base = split_archive_path(path)[0].resolve().as_uri()
    try:
        quads = parse(text, syntax, base_iri=base)
        while block := serialize(islice(quads, BLOCK_STATEMENTS), format=RdfFormat.N_QUADS):
            yield block
    except SyntaxError as error:
        location = f", line {error.lineno:,}" if error.lineno else ""
        hint = "Fix it."
        if malformed.skip:
            hint = f"Fix it: {syntax.name} statements span lines, so none can be skipped safely."
        raise InputError(f"{path}{location}: {_format_syntax_error(error)}. {hint}") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _format_syntax_error(error: SyntaxError) -> str:
    return re.sub(r"^Parser error .*?\d: ", "", error.msg)[:200].rstrip(".")


def _split_quads(canonical: bytes, name: str) -> pl.DataFrame:
    """Split canonical N-Quads, which is several times faster than iterating over the terms."""
    lines = pl.Series([canonical.decode()[:-1]]).str.split("\n")[0]
    head, relation, rest = lines.str.splitn(" ", 3).struct.unnest()
    text, language = rest.str.extract_groups(r'^("(?:[^"\\]|\\.)*")(?:@(\S+))?').struct.unnest()
    tail = rest.str.splitn(" ", 2).struct[0]

    def parse_node(term: pl.Series) -> pl.Expr:
        # A blank node's label is local to its file.
        is_blank = term.str.starts_with("_:")
        return pl.when(is_blank).then(term + f"@{name}").otherwise(term.str.strip_chars("<>"))

    frame = pl.select(
        head=parse_node(head),
        relation=relation.str.strip_chars("<>"),
        # Canonical literals are escaped as in JSON.
        tail=pl.coalesce(text.str.json_decode(pl.String), parse_node(tail)),
        language=pl.when(text.is_not_null()).then(language.fill_null("")),
    )
    # A statement about a statement (RDF 1.2) has no entity for its tail.
    return frame.filter(~rest.str.starts_with("<<"))

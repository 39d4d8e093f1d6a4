"""Formatting tables as plain text, Markdown or HTML, with every cell escaped."""

import html
import re
from collections.abc import Iterable, Sequence

Rows = Iterable[Sequence[str]]

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMBER = re.compile(r"[-+]?[\d.,]+%?|-|")
_MARKDOWN = re.compile(r"[\\`*_|<>\[\]$&~]")


def escape_control_characters(text: str) -> str:
    """Replace control characters and lone surrogates by backslash escapes, for a terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def format_text_table(header: Sequence[str], rows: Rows) -> str:
    """Format aligned columns, with numbers right-aligned and nothing wrapped or truncated."""
    from rich.cells import cell_len

    columns = []
    for column in zip(header, *rows, strict=True):
        cells = [escape_control_characters(cell) for cell in column]
        width = max(map(cell_len, cells))
        numeric = all(_NUMBER.fullmatch(cell) for cell in cells[1:])
        padded = [(" " * (width - cell_len(cell)), cell) for cell in cells]
        columns.append([pad + cell if numeric else cell + pad for pad, cell in padded])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def format_markdown_table(header: Sequence[str], rows: Rows) -> str:
    """Format a Markdown table."""

    def format_row(cells: Sequence[str]) -> str:
        escaped = (_MARKDOWN.sub(r"\\\g<0>", escape_control_characters(cell)) for cell in cells)
        return f"| {' | '.join(escaped)} |"

    return "\n".join([format_row(header), "|" + "---|" * len(header), *map(format_row, rows)])


def format_html_table(header: Sequence[str], rows: Rows) -> str:
    """Format an HTML table."""

    def format_row(tag: str, cells: Sequence[str]) -> str:
        inner = "".join(
            f"<{tag}>{html.escape(escape_control_characters(cell))}</{tag}>" for cell in cells
        )
        return f"<tr>{inner}</tr>"

    body = "".join(format_row("td", row) for row in rows)
    return f"<table><thead>{format_row('th', header)}</thead><tbody>{body}</tbody></table>"

"""The sections of a reproduction, and their output as Markdown, JSON and image files."""

import json
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import chain, repeat
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from wordgraft._io.display import format_markdown_table
from wordgraft._tables.output import write_table
from wordgraft.analysis.figures import Panel, collect_points, draw_panels
from wordgraft.evaluation import Score, Scores
from wordgraft.evaluation.scores import MIN_PAIRS_FOR_INTERVAL, format_score

PUBLISHED: dict[str, Any] = tomllib.loads(
    Path(__file__).with_name("published.toml").read_text("utf-8")
)
NOT_RUN = "not run"

Value: TypeAlias = str | int | float | None


@dataclass(frozen=True)
class Comparison:
    """A table cell with our value and the paper's. The field names are keys in the JSON file."""

    ours: Value
    published: Value


Row: TypeAlias = dict[str, Value | Comparison]


class Section(NamedTuple):
    """A table, a figure, or only a note. `note` is not escaped, so it holds no user text."""

    name: str
    title: str
    note: str
    rows: Sequence[Row] = ()
    panels: Sequence[Panel] = ()


def compare_values(
    columns: Iterable[str], values: Iterable[Value], published: Sequence[Value] | None
) -> Row:
    """Return a `Comparison` for each of `columns`. `published` may be short or missing."""
    cells = map(Comparison, values, chain(published or (), repeat(None)))
    return dict(zip(columns, cells, strict=True))


def get_correlation(score: Score) -> float | None:
    """Return Spearman's correlation, or None if it rests on too few pairs."""
    return score.spearman if score.covered >= MIN_PAIRS_FOR_INTERVAL else None


def find_correlation(scores: Scores, benchmark: str, vectors: str, split: str = "all") -> Value:
    """Return `get_correlation` for one row of `scores`, or `NOT_RUN` if `vectors` has no rows."""
    has_rows = any(row.vectors == vectors for row in scores)
    return get_correlation(scores.get(benchmark, vectors, split)) if has_rows else NOT_RUN


def write_document(directory: Path, name: str, title: str, sections: Sequence[Section]) -> None:
    """Write `name`.md, `name`.json and the figures into `directory`."""
    legend = "The published value follows ours, in brackets. A dash stands for too few pairs."
    parts = [f"# {title}", legend]
    for section in sections:
        parts += [f"## {section.title}", section.note]
        if section.rows:
            cells = [list(map(_format_cell, row.values())) for row in section.rows]
            parts.append(format_markdown_table(list(section.rows[0]), cells))
        if section.panels:
            stem = f"{name}-{section.name}"
            write_figure(directory / stem, section.panels)
            parts.append(f"![{section.title}]({stem}.png)")
            parts.append(f"[SVG]({stem}.svg), [PDF]({stem}.pdf), [coordinates]({stem}.csv)")
    (directory / f"{name}.md").write_text("\n\n".join(parts) + "\n", "utf-8")
    tables = {section.name: section.rows for section in sections if section.rows}
    text = json.dumps(tables, indent=1, default=asdict, allow_nan=False)
    (directory / f"{name}.json").write_text(text + "\n", "utf-8")


def write_figure(stem: Path, panels: Sequence[Panel]) -> None:
    """Write the figure as PNG, SVG and PDF, and its coordinates as CSV."""
    from matplotlib import rc_context

    figure = draw_panels(panels)
    # Keep text editable, and avoid the default Type 3 fonts, which journals reject. A fixed salt
    # and no dates make the files reproducible.
    with rc_context({"svg.fonttype": "none", "pdf.fonttype": 42, "svg.hashsalt": "wordgraft"}):
        figure.savefig(stem.with_suffix(".png"))
        figure.savefig(stem.with_suffix(".svg"), metadata={"Date": None})
        figure.savefig(stem.with_suffix(".pdf"), metadata={"CreationDate": None})
    write_table(collect_points(panels), stem.with_suffix(".csv"))


def _format_cell(cell: Value | Comparison) -> str:
    if isinstance(cell, Comparison):
        if cell.published is None:
            return _format_cell(cell.ours)
        published = _format_cell(cell.published)
        if isinstance(cell.published, float):
            published = published.removesuffix("0")  # The papers print two or three decimals.
        return f"{_format_cell(cell.ours)} ({published})"
    if isinstance(cell, int):
        return f"{cell:,}"
    return cell if isinstance(cell, str) else format_score(cell)

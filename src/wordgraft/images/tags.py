"""Reads tables of tags, and refuses annotations that are not tags: boxes, scores, absent tags."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from pathlib import Path

import polars as pl

from wordgraft._runtime.progress import notify
from wordgraft._tables.cells import MISSING, MISSING_TEXT, NUMBER, parse_booleans
from wordgraft._tables.reader import read_table
from wordgraft._tables.resolver import resolve_columns
from wordgraft._tables.specs import Columns, ColumnSpec, normalize_name
from wordgraft._tables.table import Table
from wordgraft.errors import InputError, format_count
from wordgraft.images.photos import PhotoIndex, is_photo

PHOTO = ColumnSpec("photo", ("image", "img", "picture", "file", "filename", "path", "name", "id"))
SINGULAR = ("tag", "label", "keyword", "class", "concept", "category", "word", "synset")
PLURAL = ("tags", "labels", "keywords", "classes", "concepts", "categories", "words", "synsets")
TAG = ColumnSpec("tag", (*SINGULAR, *PLURAL), repeated=True)
SEPARATOR = r"[,;|\n]"
SAMPLE_SIZE = 1000

SCORE_NAME = re.compile(
    r".*(?:conf(?:idence)?|prob(?:ability)?|presen(?:t|ce)|absen(?:t|ce)|relevan(?:t|ce)"
    r"|polarity|verified|verdict|correct|accepted|rejected|negated|votes)"
)
METADATA_NAME = re.compile(r"unnamed|index|row|.*id|source|user|author|annotator|by|date|time.*")
SPLIT_NAME = re.compile(r"(?:is)?(?:train|training|val|valid|validation|test|split|k?fold)")
FRACTION = r"^(?:-?0?[.,]\d+(?:e-\d+)?|[\d.,]+ ?%)$"
NON_TAG_PATTERNS = {
    "XML or JSON": re.compile(r"""^\s*(?:<[?\w]|\{|\[\s*[{\[])"""),
    "numbers, such as scores or boxes": re.compile(r"(?<![\w.])[01]?\.\d"),
    "marks for present and absent tags": re.compile(
        r"""[^\W\d][\s'"]?[\s,;:=(]\s?(?:-1|0|true|false|absent)\)?(?:[\s,;|]|$)"""
        r"""|[^\W\d]\s?[:=]\s?(?:\d+%?|yes|no)(?:[\s,;|]|$)|(?:^|[\s,;|])[-!][^\W\d]""",
        re.IGNORECASE,
    ),
}
NON_LABEL_PATTERNS = {
    "boxes": re.compile(r"(?:(?<![\w.])-?[\d.]+(?:e-?\d+)?(?:[\s,;]+|$)){4}"),
    **NON_TAG_PATTERNS,
    "sentences": re.compile(r"(?<![^,;])\s*(?:[^\s,;]+\s+){6}[^\s,;]"),
}
# Real labels include an occasional "0.5" or "1 2 3 4", which must not refuse a whole collection.
MAX_OUTLIER_FRACTION = 0.1


def read_tags(
    path: Path, photos: PhotoIndex, columns: Columns, tag_column: str | None
) -> Iterator[tuple[str, list[str]]]:
    """Yield each row's photo name and tags."""
    table = read_table(path, (PHOTO, TAG), columns, option="tags")
    if tag_column:
        table = replace(table, selection=(*table.selection, f"tag={tag_column}"))
    table, photo, tags = _resolve_columns(table, photos)
    # Unquoted tags overflow into further cells, which is unambiguous only after the last column.
    width = len(table.header or range(table.width))
    if tags[-1] == width - 1 and photo < tags[0]:
        max_width = table.rows.select(pl.col("cells").list.len().max()).item()
        tags += [i for i in range(width, max_width) if (table.get_column(i) != "").any()]
    else:
        table.check_width()
    for index in sorted({*range(table.width), *tags} - {photo}):
        _check_column(table, index, photo, is_tag=index in tags)
    table.report({"photo": [photo], "tag": tags})
    names = table.get_column(photo)
    table.reject_rows(names == "", "names no photo. Fix or remove it.")
    cells = [table.get_column(index).replace(MISSING_TEXT, "") for index in tags]
    if count := pl.select(pl.all_horizontal(column == "" for column in cells).sum()).item():
        notify(f"{path}: dropped {format_count(count, 'row')} with no tag.")
    separator = re.compile(_select_separator(_get_base_name(table, tags[0]), names, cells))
    for name, *row in zip(names, *cells, strict=True):
        yield name, [tag for cell in row for tag in _split_cell(cell, separator)]


def _resolve_columns(table: Table, photos: PhotoIndex) -> tuple[Table, int, list[int]]:
    """Return the table with its header detected, its photo column and its tag columns."""
    # For each column: the photos that a sample of its cells match, and how well they do.
    paths, scores = [], []
    for index in range(table.width):
        cells = table.get_column(index).gather_every(len(table) // SAMPLE_SIZE + 1)
        paths.append([tuple(photos.find_matches(cell)) for cell in cells])
        names = set(compress(cells, paths[index]))
        # File names outrank stems, which row numbers can match too. The header breaks ties.
        header_score = (index in table.find_columns(PHOTO)) + bool(_get_base_name(table, index))
        scores.append((sum(map(is_photo, names)), len(names), header_score))
    best, *ties = (index for index, score in enumerate(scores) if score == max(scores))
    if not any(paths[best]):
        raise InputError(f"{table.name} names no photo in {photos.directory}. Check both paths.")
    first = table.get_column(best)[0]
    if table.header and table.header[0] == "" and best == 0:
        # The first cell is a photo, not one of R's row names, so the longer rows have more tags.
        table = replace(table, header=table.header[1:])
    elif not (is_photo(first) or paths[best][0] or re.search(r"\d", first)):
        table = table.promote_header()
    specs = (ColumnSpec("photo", [table.get_column_name(best)]), TAG)
    (photo,), tags = resolve_columns(table, specs, {"photo": best}).values()
    if table.selection:
        return table, photo, tags
    if not any(_get_base_name(table, index) for index in tags):
        tags = [index for index in range(table.width) if index != photo]
    # One column of numbers may hold class ids, but not under a name such as "width".
    allows_ids = len(tags) == 1 and (table.find_columns(TAG) or not table.header)
    has_numbers = any(table.get_column(i).str.contains(NUMBER).all() for i in tags)
    has_tie = any(paths[index] != paths[best] for index in ties)
    if (
        has_tie
        or (has_numbers and not allows_ids)
        or len({_get_base_name(table, i) for i in tags}) > 1
    ):
        raise table.make_ambiguity_error(specs)
    return table, photo, tags


def _get_base_name(table: Table, index: int) -> str:
    """Return a column's name without case, punctuation and numbering, or "" if it has none."""
    name = "".join((table.header or ())[index : index + 1])
    return normalize_name(name).rstrip("0123456789")


def _select_separator(column_name: str, names: pl.Series, cells: list[pl.Series]) -> str:
    """Split at spaces too, unless punctuation separates the tags or each cell is one tag."""
    if column_name in SINGULAR or (_varies_by_photo(names, cells[0]) and column_name not in PLURAL):
        return SEPARATOR
    is_punctuated = cells[0].str.contains(SEPARATOR) | (len(cells) > 1 and cells[1] != "")
    has_spaces = cells[0].str.contains(" ") & ~is_punctuated
    # One stray comma must not turn every other row's tags into a single phrase.
    return rf"{SEPARATOR}|\s" if has_spaces.sum() > 10 * is_punctuated.sum() else SEPARATOR


def _varies_by_photo(names: pl.Series, cells: pl.Series) -> bool:
    return pl.DataFrame({"photo": names, "cell": cells}).n_unique() > names.n_unique()


def _split_cell(cell: str, separator: re.Pattern[str]) -> list[str]:
    if cell.startswith("[") and cell.endswith("]") and cell[1] in "'\"]":
        # A list, as pandas and JSON write it.
        return [match[1] for match in re.findall(r"""(['"])(.*?)\1""", cell)]
    return separator.split(cell)


def _check_column(table: Table, index: int, photo: int, *, is_tag: bool) -> None:
    """Refuse a tag column that holds scores, and another column that may negate a row's tag."""
    cells, name = table.get_column(index), _get_base_name(table, index)
    values = cells.filter(~cells.str.contains(MISSING) | (cells == "-")).unique()
    is_boolean = parse_booleans(values).is_not_null()
    has_scores = len(values) > 0 and (is_boolean | values.str.contains(FRACTION)).all()
    if is_tag:
        for kind, pattern in NON_TAG_PATTERNS.items():
            outliers = list(filter(pattern.search, values))
            if len(outliers) > MAX_OUTLIER_FRACTION * len(values):
                table.reject_rows(cells.is_in(outliers), f"holds {kind}. Give only the tags.")
        # Under a name such as "label", 0 and 1 are two class ids.
        is_unsafe = has_scores and name not in TAG.aliases
    else:
        is_metadata = bool(METADATA_NAME.fullmatch(name))
        is_increasing = (cells.cast(pl.Int64, strict=False).diff() > 0).sum() == len(cells) - 1
        is_index = is_increasing and (is_metadata or (index == 0 and not name))
        if is_index or parse_booleans(cells).fill_null(False).all():
            return
        # A value that differs between the rows of one photo describes their tags, not the photo.
        if _varies_by_photo(table.get_column(photo), cells):
            is_unsafe = has_scores or not is_metadata
        else:
            is_unsafe = has_scores and not (is_metadata or SPLIT_NAME.fullmatch(name))
        is_unsafe = (is_unsafe and cells.n_unique() > 1) or bool(SCORE_NAME.fullmatch(name))
    if is_unsafe:
        raise InputError(
            f"{table.name}: {table.get_column_name(index)} holds scores, or may mark tags as "
            "absent. Give only the rows whose tags are present, without that column."
        )


def check_label_files(texts: dict[str, str]) -> None:
    """Refuse label files that hold other annotations. `texts` has their contents by path."""
    for kind, pattern in NON_LABEL_PATTERNS.items():
        lines = {
            path: next(filter(pattern.search, text.splitlines()), "")
            for path, text in texts.items()
        }
        outliers = [path for path, line in lines.items() if line]
        if len(outliers) > MAX_OUTLIER_FRACTION * len(texts):
            raise InputError(
                f'{outliers[0]} holds {kind}, not labels: "{lines[outliers[0]][:60]}". '
                "Give files that hold only the names of what each photo shows, one on each line."
            )

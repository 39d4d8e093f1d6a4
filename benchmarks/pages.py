"""Put a benchmark's tables into their page of the docs."""

from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"


def replace_table(page: str, name: str, table: str) -> None:
    """Replace the text between the comments `<!-- NAME -->` and `<!-- end of NAME -->`."""
    print(table, flush=True)
    start, end = f"<!-- {name} -->", f"<!-- end of {name} -->"
    before, rest = (DOCS / page).read_text("utf-8").split(start)
    (DOCS / page).write_text(f"{before}{start}\n\n{table}\n\n{end}{rest.split(end)[1]}", "utf-8")

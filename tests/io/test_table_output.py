import signal

import numpy as np
import polars as pl
import pytest

from wordgraft._io.inputs import open_input
from wordgraft._tables.output import write_table
from wordgraft.errors import OutputError

TABLE = pl.DataFrame({"word": ["=cat", "dog"], "score": [0.25, None]})


@pytest.mark.parametrize("compression", ["", ".gz", ".BZ2", ".xz", ".zst"])
@pytest.mark.parametrize(("extension", "separator"), [(".csv", ","), (".tsv", "\t"), ("", ",")])
def test_write_table_selects_separator_and_compression(tmp_path, extension, separator, compression):
    path = tmp_path / f"table{extension}{compression}"
    write_table(TABLE, path, float_precision=3, null_value="NA")
    expected = "word,score\n'=cat,0.250\ndog,NA\n".replace(",", separator).encode()
    with open_input(path) as stream:
        assert stream.read() == expected
    assert (path.read_bytes() != expected) == bool(compression)


def test_write_table_keeps_parquet_values_exact(tmp_path):
    write_table(TABLE, tmp_path / "table.parquet")
    assert pl.read_parquet(tmp_path / "table.parquet").equals(TABLE)


def test_write_table_rejects_unknown_extension(tmp_path):
    with pytest.raises(OutputError, match="cannot tell the format"):
        write_table(TABLE, tmp_path / "table.xlsx")


@pytest.mark.parametrize("name", ["table.csv", "table.csv.gz", "table.parquet"])
def test_write_table_keeps_old_file_when_disk_is_full(tmp_path, name):
    resource = pytest.importorskip("resource")
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    table = pl.DataFrame({"score": np.random.default_rng(0).random(400_000)})
    (tmp_path / name).write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OutputError, match="Check the free space"):
            write_table(table, tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]

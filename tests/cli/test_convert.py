import resource
import signal
import subprocess
import sys

import numpy as np
import pytest

from wordgraft.vectors import Vectors, load

# The real program, but its input stalls after the first block, as on a slow disk.
STALLED = """
import signal, time
from wordgraft.cli.app import main
from wordgraft.formats.stream import Stream
def blocks(self, limit, read=Stream.blocks):
    yield from read(self, limit)
    print("writing", flush=True)
    time.sleep(300)
Stream.blocks = blocks
signal.signal(signal.SIGINT, signal.default_int_handler)
main()
"""


@pytest.fixture
def source(tmp_path):
    matrix = np.random.default_rng(0).normal(size=(500, 50))
    Vectors([f"w{row}" for row in range(500)], matrix).save(tmp_path / "in.bin")
    return tmp_path / "in.bin"


def test_convert_applies_format_and_limit(run_cli, source, tmp_path):
    result = run_cli("convert", source, tmp_path / "out", "--format", "glove", "--limit", 2)
    assert (tmp_path / "out").read_text().startswith("w0 ")
    np.testing.assert_array_equal(load(tmp_path / "out").matrix, load(source).matrix[:2])
    assert (result.stdout, result.stderr) == ("", f"Wrote 2 rows of width 50 to {tmp_path}/out\n")


def test_bad_input_error_is_one_line_and_keeps_output(run_cli, source, tmp_path):
    (tmp_path / "cut.bin").write_bytes(source.read_bytes()[:-9])
    result = run_cli("convert", tmp_path / "cut.bin", source, fails=True)
    assert 'cut.bin, row 500: the file ends in the middle of "w499"' in result.stderr
    assert result.stderr.count("\n") == 1 and len(load(source)) == 500


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_signal_keeps_output_and_next_run_cleans_up(source, tmp_path, signal_number):
    output = tmp_path / "out.bin"
    output.write_text("old")
    command = [sys.executable, "-c", STALLED, "convert", source, output]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"writing\n"
        process.send_signal(signal_number)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode != 0 and output.read_text() == "old"
    assert bool(list(tmp_path.glob(".*"))) == (signal_number == signal.SIGKILL)
    load(source).save(output)
    assert sorted(tmp_path.iterdir()) == [source, output]


@pytest.mark.parametrize("name", ["out.bin.gz", "out.safetensors", "out.parquet"])
def test_full_disk_keeps_output(run_cli, source, tmp_path, name):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    (tmp_path / name).write_text("old")
    result = run_cli("convert", source, tmp_path / name, fails=True, preexec_fn=limit_file_size)
    assert f"{name}: cannot write it" in result.stderr and result.stderr.count("\n") == 1
    assert (tmp_path / name).read_text() == "old" and not list(tmp_path.glob(".*"))

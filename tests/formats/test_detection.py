import gzip
import io
import os
import pickle
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
from gensim.models import KeyedVectors
from gensim.test.utils import datapath

from wordgraft.errors import InputError, WordgraftWarning
from wordgraft.vectors import Vectors, load, open_vectors

SMALL = Vectors(["cat", "dog"], [[1, 2, 3], [4, 5, 6.5]])
GENSIM_FILES = {
    "EN.1-10.cbow1_wind5_hs0_neg10_size300_smpl1e-05.txt": {},
    "IT.1-10.cbow1_wind5_hs0_neg10_size300_smpl1e-05.txt": {},
    "crime-and-punishment.vec": {},
    "euclidean_vectors.bin": {"binary": True},
    "high_precision.kv.bin": {"binary": True},
    "high_precision.kv.txt": {},
    "lee_fasttext.vec": {},
    "pang_lee_polarity_fasttext.vec": {"unicode_errors": "surrogateescape"},
    "poincare_vectors.bin": {"binary": True},
    "test_glove.txt": {"no_header": True},
    "toy-model.vec": {},
    "w2v_keyedvectors_load_test.modeldata": {"unicode_errors": "surrogateescape"},
    "word2vec_pre_kv_c": {},
}


def make_tar():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        member = tarfile.TarInfo("vectors.txt")
        member.size = 16
        archive.addfile(member, io.BytesIO(b"cat 1 2\ndog 3 4\n"))
    return buffer.getvalue()


@pytest.mark.parametrize("name", GENSIM_FILES)
def test_load_matches_gensim_on_its_test_files(name):
    expected = KeyedVectors.load_word2vec_format(datapath(name), **GENSIM_FILES[name])
    vectors = load(datapath(name))
    assert vectors.keys == expected.index_to_key
    np.testing.assert_array_equal(vectors.matrix, expected.vectors)


def test_load_warns_about_wrong_row_count():
    with pytest.warns(WordgraftWarning, match="header says"):
        assert len(load(datapath("pretrained.vec"))) == 1


@pytest.mark.parametrize(
    "name",
    [
        "word2vec_3.3",
        "ft_kv_3.6.0.model.gz",
        "lee.cor",
        "questions-words.txt",
        "simlex999.txt",
        "wordsim353.tsv",
        "testcorpus.xml.bz2",
        "DTM",
    ],
)
def test_load_rejects_gensim_non_vector_files(name):
    with pytest.raises(InputError):
        load(datapath(name))


@pytest.mark.parametrize("compression", ["", ".gz", ".bz2", ".xz", ".zst"])
@pytest.mark.parametrize("extension", [".bin", ".txt", ".safetensors", ".parquet"])
def test_format_is_detected_by_content(tmp_path, extension, compression):
    path = tmp_path / f"v{extension}{compression}"
    SMALL.save(path)
    for name in ["none", "wrong.bin.gz", "wrong[1].txt"]:
        path = path.rename(tmp_path / name)
        assert load(path).matrix.tolist() == SMALL.matrix.tolist()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (gzip.compress(b"\n"), "is empty"),
        (b"3 300\n", "holds no vectors"),
        (b"\n<!DOCTYPE html>\n<title>Error 404\n</title>", "is a web page"),
        (
            b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n",
            "git lfs pull",
        ),
        (make_tar(), "is a tar archive"),
        (b"\x93NUMPY\x01\x00v\x00{'descr'", "is a NumPy array"),
        ("cat 1 2\n".encode("utf-16"), "is UTF-16"),
        (b"2 50\nelk 1:0.5 7:0.25\nemu 3:1\n", "sparse"),
        (b"elk 1:0.5 7:0.25\nemu 3:1\n", "sparse"),
        (b"0.5 0.25\n-0.5 1.5\n", "no keys"),
        (b"0.5,0.25\n-0.5,1.5\n", "no keys"),
        (b"Just some words.\nAnd more.\n", "is not a file of vectors"),
        (b"99999999999999 300\ncat 1\n", "over the limit of 500,000,000"),
        (b"2 16385\ncat 1\n", "outside the limit of 1 to 16,384"),
        (b"2 0\ncat\n", "outside the limit"),
        (b"cat" + b" 1" * 16385, "outside the limit"),
        (b"x" * 3_000_000, "line 1 is longer than the limit of 1 MB"),
        (b"a 1 2\nb 1 2\n" + b"x" * 3_000_000, "line 3 is longer than the limit"),
        (b"a,1,2\nb,1,2\n" + b"x," * 1_500_000, "line 3 is longer than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_error_identifies_unsupported_content(read_error, content, message):
    assert message in read_error(content)


def test_load_rejects_pickle_without_running_it(read_error, tmp_path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    assert "save_word2vec_format" in read_error(pickle.dumps(Marker()))
    assert not (tmp_path / "ran").exists()


def test_pipe_supports_several_passes():
    reading, writing = os.pipe()
    os.write(writing, gzip.compress(b"cat 1 2\ndog 3 4\n"))
    os.close(writing)
    source = open_vectors(f"/dev/fd/{reading}")
    os.close(reading)
    assert source.take(["dog"]).keys + source.take(["cat"]).keys == ["dog", "cat"]


def test_pass_rejects_changed_file(tmp_path):
    SMALL.save(tmp_path / "v.txt")
    source = open_vectors(tmp_path / "v.txt")
    SMALL.take(["dog"]).save(tmp_path / "v.txt")
    with pytest.raises(InputError, match="has changed"):
        list(source.blocks())


LIMITED = """
import resource, sys
from wordgraft.errors import InputError
from wordgraft.vectors import load
import polars
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
for path in sys.argv[1:]:
    try:
        print(load(path).matrix.shape)
    except InputError as error:
        print(error)
"""


def test_limits_bound_memory_to_one_gigabyte(tmp_path):
    # A gzip file may have many members: each of these unpacks to 16 MB.
    long_line = gzip.compress(b"x" * (1 << 24)) * 128
    files = {
        b"500000000 16384\ncat" + b" 0.5" * 16384 + b"\n": "(1, 16384)",
        b"500000000 16384\ncat " + bytes(4 * 16384): "(1, 16384)",
        b"500000001 16384\n": "over the limit",
        gzip.compress(b"a 1 2\nb 1 2\n") + long_line: "longer than the limit",
        gzip.compress(b"a,1,2\nb,1,2\n") + long_line: "longer than the limit",
        gzip.compress(b"2 1\na \0\0\0\0") + long_line: "where a key should be",
        b"\xff\xff\xff\x7f\0\0\0\0{": "damaged",
    }
    paths = [tmp_path / str(index) for index in range(len(files))]
    for path, content in zip(paths, files, strict=True):
        path.write_bytes(content)
    command = [sys.executable, "-c", LIMITED, *paths]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, env=environment)
    assert result.returncode == 0, result.stderr
    for line, expected in zip(result.stdout.splitlines(), files.values(), strict=True):
        assert expected in line

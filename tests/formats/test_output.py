import gzip
import pickle
import tempfile
import warnings
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from gensim.models import KeyedVectors
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from wordgraft.errors import InputError, OutputError, quote
from wordgraft.formats import Origin, check_output, write_vectors
from wordgraft.formats.blocks import decode_key
from wordgraft.formats.output import write_in_background
from wordgraft.formats.registry import OUTPUT_FORMATS
from wordgraft.vectors import Vectors, load, open_vectors

pytestmark = pytest.mark.filterwarnings("error::wordgraft.errors.WordgraftWarning")

# Saving a spaCy pipeline takes too long to repeat for every example.
QUICK_FORMATS = [format for format in OUTPUT_FORMATS if format != "spacy"]
needs_spacy = pytest.mark.skipif(find_spec("spacy") is None, reason="needs spaCy")
EVERY_FORMAT = [*QUICK_FORMATS, pytest.param("spacy", marks=needs_spacy)]
ANY_KEY = st.one_of(
    st.text(max_size=4),
    st.binary(max_size=4).map(decode_key),
    st.text(" \t\n\r\0\"#,;1.e-a='\ufeff", max_size=5),
)
WORD = st.text(st.characters(categories=["L"]), min_size=1, max_size=4)
FLOATS = st.floats(width=32, allow_nan=False, allow_infinity=False)


@st.composite
def draw_vectors(draw, keys):
    keys = ["first", *draw(st.lists(keys, unique=True, max_size=6))][
        :: draw(st.sampled_from([1, -1]))
    ]
    return Vectors(
        keys, draw(arrays(np.float32, (len(keys), draw(st.integers(1, 4))), elements=FLOATS))
    )


def make_random_vectors(count, width=5):
    matrix = np.random.default_rng(0).normal(size=(count, width))
    return Vectors([f"wörd{row}" for row in range(count)], matrix)


def check_round_trip(vectors, format, block_bytes):
    with (
        tempfile.TemporaryDirectory() as directory,
        mock.patch("wordgraft.formats.blocks.BLOCK_BYTES", block_bytes),
    ):
        vectors.save(Path(directory, "v"), format)
        loaded = load(Path(directory, "v"))
        assert loaded.keys == vectors.keys
        assert loaded.matrix.tobytes() == vectors.matrix.tobytes()


@pytest.mark.parametrize("format", QUICK_FORMATS)
@given(vectors=draw_vectors(ANY_KEY), block_bytes=st.integers(1, 80))
def test_keys_round_trip_or_are_rejected_by_name(format, vectors, block_bytes):
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*as a formula")
            check_round_trip(vectors, format, block_bytes)
    except OutputError as error:
        assert format != "safetensors"
        assert any(f"cannot hold the key {quote(key)}" in str(error) for key in vectors)


@pytest.mark.parametrize("format", QUICK_FORMATS)
@given(vectors=draw_vectors(WORD), block_bytes=st.integers(1, 80))
def test_words_and_finite_values_round_trip(format, vectors, block_bytes):
    check_round_trip(vectors, format, block_bytes)


def test_text_round_trips_every_exponent():
    values = np.random.default_rng(0).integers(1 << 32, size=200_000, dtype=np.uint32).view("f4")
    matrix = values[np.isfinite(values)][:190_000].reshape(-1, 100)
    check_round_trip(Vectors(map(str, range(len(matrix))), matrix), "word2vec-text", 1 << 16)


@pytest.mark.parametrize("name", ["v.bin", "v.txt", "v.vec.gz", "v.bin.bz2"])
def test_gensim_reads_written_file(tmp_path, name):
    vectors = make_random_vectors(50)
    vectors.save(tmp_path / name)
    gensim_vectors = KeyedVectors.load_word2vec_format(str(tmp_path / name), binary=".bin" in name)
    assert gensim_vectors.index_to_key == vectors.keys
    np.testing.assert_array_equal(gensim_vectors.vectors, vectors.matrix)


@pytest.mark.parametrize("declared_count", [None, 1, 12, 10**8])
def test_header_has_exact_row_count(tmp_path, any_block_size, declared_count):
    vectors = make_random_vectors(12)
    vectors.save(tmp_path / "expected.txt")
    like = mock.Mock(count=declared_count, origin=Origin())
    assert write_vectors(tmp_path / "v.txt", vectors.blocks(), 5, like=like) == 12
    assert (tmp_path / "v.txt").read_bytes().startswith("12 5\nwörd0 ".encode())
    assert (tmp_path / "v.txt").read_bytes() == (tmp_path / "expected.txt").read_bytes()


@pytest.mark.parametrize("name", ["v.bin.gz", "v.txt.zst", "v.safetensors", "v.parquet"])
def test_save_is_deterministic(tmp_path, name):
    make_random_vectors(50).save(tmp_path / name)
    with mock.patch("time.time", return_value=1e9):
        make_random_vectors(50).save(tmp_path / f"later-{name}")
    assert (tmp_path / name).read_bytes() == (tmp_path / f"later-{name}").read_bytes()


def test_compression_suffix_is_case_insensitive(tmp_path):
    Vectors(["a"], [[1, 0.1]]).save(tmp_path / "V.TXT.GZ")
    assert gzip.decompress((tmp_path / "V.TXT.GZ").read_bytes()) == b"1 2\na 1.0 0.1\n"


@pytest.mark.parametrize("format", EVERY_FORMAT)
def test_output_may_replace_input(tmp_path, any_block_size, format):
    vectors = make_random_vectors(6)
    vectors.save(tmp_path / "v", format)
    source = open_vectors(tmp_path / "v")
    doubled = ((keys, 2 * rows) for keys, rows in source.blocks())
    write_vectors(tmp_path / "v", doubled, 5, format, like=source)
    np.testing.assert_array_equal(load(tmp_path / "v").matrix, 2 * vectors.matrix)
    assert not list(tmp_path.rglob(".*"))


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("v.bin", "ice cream"),
        ("v.txt", "web\t2.0"),
        ("v.npy", "a\rb"),
        ("v.csv", "caf\udcc3"),
        ("v.txt", "a\nb"),
        ("v.parquet", "caf\udcc3"),
        ("v.safetensors", "\ud800"),
        ("v.safetensors", "\udcc3\udca9"),
    ],
    ids=ascii,
)
def test_unsupported_key_error_keeps_old_file(tmp_path, name, key):
    (tmp_path / name).write_text("old")
    with pytest.raises(OutputError, match="cannot hold the key"):
        Vectors(["a", key], np.eye(2)).save(tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("blocks", "problem"),
    [
        ([], "no vectors"),
        ([(["a"], [[1, 2, 3]])], "shape"),
        ([(["a"], [[1, 1e39]])], '"a" holds NaN or infinity'),
        ([(["a" * 100_001], [[1, 2]])], "longer than the limit"),
    ],
)
def test_write_vectors_rejects_invalid_blocks(tmp_path, blocks, problem):
    with pytest.raises(OutputError, match=problem):
        write_vectors(tmp_path / "v.bin", blocks, 2)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "format", "problem"),
    [
        ("v.gz", None, "cannot tell the format"),
        ("v.bin", "w2v", "no format"),
        ("no/v.bin", None, "no directory"),
    ],
)
def test_check_output_rejects_invalid_target(tmp_path, name, format, problem):
    with pytest.raises(OutputError, match=problem):
        check_output(tmp_path / name, format)


def test_directory_output_keeps_unrelated_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(OutputError, match=r"holds a config\.json"):
        make_random_vectors(3).save(tmp_path, "model2vec")
    make_random_vectors(3).save(tmp_path, "tensorboard")
    assert (tmp_path / "notes.txt").read_text() + (tmp_path / "config.json").read_text() == "mine{}"


@pytest.mark.parametrize("format", EVERY_FORMAT)
def test_name_without_extension_uses_input_format(tmp_path, format):
    make_random_vectors(4).save(tmp_path / "in", format)
    open_vectors(tmp_path / "in").save(tmp_path / "better-1.5")
    assert open_vectors(tmp_path / "better-1.5").format == format


@pytest.mark.parametrize("format", EVERY_FORMAT)
def test_provenance_round_trips_where_supported(tmp_path, format):
    record = {"recipe": "défaut\n", "sources": [{"name": "x" * 2000, "words": 3}], "seed": None}
    vectors = make_random_vectors(4)
    write_vectors(tmp_path / "v.safetensors", vectors.blocks(), 5, provenance=record)
    open_vectors(tmp_path / "v.safetensors").save(tmp_path / "out", format)
    loaded = load(tmp_path / "out")
    has_provenance = format in ("safetensors", "parquet", "model2vec", "spacy", "tensorboard")
    assert loaded.origin.provenance == (record if has_provenance else {})
    np.testing.assert_array_equal(loaded.matrix, vectors.matrix)


def test_write_vectors_rejects_non_json_provenance(tmp_path):
    with pytest.raises(OutputError, match="JSON"):
        write_vectors(tmp_path / "v.parquet", [(["a"], [[1]])], 1, provenance={"x": {1}})


def test_glove_input_with_new_rows_gets_no_header(tmp_path):
    (tmp_path / "glove.txt").write_text("cat 1 2\ndog 3 4\n")
    source = open_vectors(tmp_path / "glove.txt")
    write_vectors(tmp_path / "new.txt", source.blocks(), 2, like=source, provenance={"seed": 0})
    source.save(tmp_path / "copy.txt")
    assert (tmp_path / "new.txt").read_text() == "cat 1.0 2.0\ndog 3.0 4.0\n"
    assert (tmp_path / "copy.txt").read_text() == "2 2\ncat 1.0 2.0\ndog 3.0 4.0\n"


@pytest.mark.parametrize("format", EVERY_FORMAT)
@pytest.mark.parametrize("name", ["v", "v.gz"])
def test_opened_vectors_can_be_pickled(tmp_path, format, name):
    vectors = make_random_vectors(4)
    vectors.save(tmp_path / name, format)
    pickled = pickle.dumps(open_vectors(tmp_path / name))
    np.testing.assert_array_equal(pickle.loads(pickled).load().matrix, vectors.matrix)
    make_random_vectors(5).save(tmp_path / name, format)
    with pytest.raises(InputError, match="has changed"):
        pickle.loads(pickled)


@pytest.mark.parametrize("format", EVERY_FORMAT)
def test_loaded_vectors_survive_overwritten_file(tmp_path, format):
    vectors = make_random_vectors(2000)
    vectors.save(tmp_path / "v", format)
    loaded = load(tmp_path / "v")
    for file in filter(Path.is_file, tmp_path.rglob("*")):
        file.write_bytes(bytes(file.stat().st_size))
    loaded.save(tmp_path / "copy", format)
    np.testing.assert_array_equal(load(tmp_path / "copy").matrix, vectors.matrix)


def test_write_in_background_loses_no_bytes_to_eviction(tmp_path, monkeypatch):
    monkeypatch.setattr("wordgraft.formats.output._MAX_CACHED_BYTES", 10_000)
    monkeypatch.setattr("wordgraft.formats.output._EVICTED_BYTES", 50_000)
    buffers = [np.random.default_rng(seed).bytes(9999) for seed in range(50)]
    with (tmp_path / "f").open("wb") as file:
        write_in_background(file, buffers)
    assert (tmp_path / "f").read_bytes() == b"".join(buffers)

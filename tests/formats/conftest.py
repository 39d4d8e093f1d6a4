import pytest

from wordgraft.errors import InputError
from wordgraft.formats import blocks
from wordgraft.vectors import load


@pytest.fixture
def read(tmp_path):
    """Load bytes or text as a file."""

    def read(content, name="vectors.txt", **options):
        data = content if isinstance(content, bytes) else content.encode(errors="surrogateescape")
        (tmp_path / name).write_bytes(data)
        return load(tmp_path / name, **options)

    return read


@pytest.fixture
def read_error(read):
    """Return the one-line error, which names the file, for loading some content."""

    def read_error(content, name="vectors.txt"):
        with pytest.raises(InputError) as caught:
            read(content, name)
        assert name in str(caught.value) and "\n" not in str(caught.value)
        return str(caught.value)

    return read_error


@pytest.fixture(params=[7, 1 << 23], ids=["tiny-blocks", "one-block"])
def any_block_size(request, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", request.param)

import zipfile

import pytest
from xopen import xopen

from wordgraft._io.inputs import open_input
from wordgraft.errors import InputError

CONTENT = b"".join(b"line %d\n" % (number**3) for number in range(2000))


def read_bytes(path):
    with open_input(path) as stream:
        return stream.read()


def write_archive(path, *names):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name in names:
            file.writestr(name, CONTENT + name.encode())
    return path


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst", "zip"])
@pytest.mark.parametrize("corruption", ["cut", "overwritten"])
def test_open_input_rejects_corrupt_archive(tmp_path, suffix, corruption):
    path = tmp_path / f"v.{suffix}"
    if suffix == "zip":
        write_archive(path, "v")
    else:
        with xopen(path, "wb") as file:
            file.write(CONTENT)
    data = path.read_bytes()
    path.write_bytes(data[:-30] if corruption == "cut" else data[:50] + b"\xff" * 200 + data[250:])
    with pytest.raises(InputError, match="cut short or damaged"):
        read_bytes(path)


def test_open_input_ignores_macos_metadata_in_zip(tmp_path):
    path = write_archive(tmp_path / "v.zip", "d/", "d/v.txt", "__MACOSX/d/._v.txt", "d/.DS_Store")
    assert read_bytes(path) == CONTENT + b"d/v.txt"


def test_open_input_lists_members_of_ambiguous_zip(tmp_path):
    path = write_archive(tmp_path / "glove.zip", "50d.txt", "300d.txt")
    for wrong in path, path / "100d.txt":
        with pytest.raises(InputError, match=r"50d\.txt, 300d\.txt\. Pick .*glove\.zip/50d\.txt"):
            read_bytes(wrong)
    assert read_bytes(path / "300d.txt") == CONTENT + b"300d.txt"


def test_open_input_rejects_workbook(tmp_path):
    with pytest.raises(InputError, match="Save it as CSV"):
        read_bytes(write_archive(tmp_path / "v.xlsx", "[Content_Types].xml", "xl/workbook.xml"))


@pytest.mark.parametrize(
    ("name", "problem"),
    [("none", "no such file"), ("plain/x", "no such file"), (".", "a directory")],
)
def test_open_input_rejects_unreadable_path(tmp_path, name, problem):
    (tmp_path / "plain").write_bytes(CONTENT)
    with pytest.raises(InputError, match=problem):
        read_bytes(tmp_path / name)

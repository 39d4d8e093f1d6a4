import subprocess
import sys

import pytest

from wordgraft.formats.registry import REGISTRY, describe_formats


@pytest.mark.parametrize("entry", REGISTRY, ids=lambda entry: entry.name)
def test_entry_agrees_with_its_format(entry):
    vector_format = entry.load()
    assert bool(vector_format.files) == (entry.kind == "directory")
    assert (vector_format.write is None) == (entry.kind == "read-only file")
    assert (entry.name in describe_formats()) == (vector_format.write is not None)


def test_registry_does_not_import_numpy():
    code = "import sys, wordgraft.formats.registry; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0

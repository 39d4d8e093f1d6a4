"""Every download names a commit, so a change upstream cannot change a score."""

import re
import runpy
from pathlib import Path

from wordgraft.evaluation.registry import list_published_sets

# The commit follows the owner and the repository. An archive's URL has "archive" between them.
PINNED_URL = re.compile(r"https://[^/]+/[^/]+/[^/]+/(archive/)?[0-9a-f]{7,40}(/.+|\.zip)")


def test_every_published_set_has_commit_and_checksum():
    for published in list_published_sets(language=None):
        assert PINNED_URL.fullmatch(published.url), published.name
        assert re.fullmatch("[0-9a-f]{64}", published.sha256 or ""), published.name


def test_no_benchmark_download_follows_a_branch():
    constants = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "input_data.py"))
    del constants["GITHUB"]
    urls = [value for value in constants.values() if str(value).startswith("http")]
    assert urls
    assert [url for url in urls if not PINNED_URL.fullmatch(url)] == []

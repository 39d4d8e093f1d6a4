import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import wordgraft as wg
from wordgraft._math.linalg import compute_principal_axes

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """The directory of real rating sets, graphs and photos, which may not be redistributed."""
    if not SHARED_DATA.is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            "needs the research data in ../shared/data, which is not part of the project"
        )
    return SHARED_DATA


@pytest.fixture(scope="session")
def run_cli():
    """Run the real program. Fails the test on a traceback or an unexpected exit code."""

    def run(*arguments, fails=False, **options):
        command = [sys.executable, "-m", "wordgraft", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode in ((1, 2) if fails else (0,)), result.stderr
        return result

    return run


@pytest.fixture(scope="session", autouse=True)
def no_downloads(tmp_path_factory):
    """With this directory set, named rating sets are never fetched."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WORDGRAFT_DATA", str(tmp_path_factory.mktemp("no-ratings")))
        yield


@pytest.fixture(scope="session")
def english():
    """6,000 common English words at width 48: real enough for WordNet, and quick to fit."""
    sample = wg.sample()
    rows = sample.matrix[:6000]
    return wg.Vectors(sample.keys[:6000], rows @ compute_principal_axes(rows, 48), "english")


@pytest.fixture(scope="session")
def english_graft(english):
    return wg.fit(english)

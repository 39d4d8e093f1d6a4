"""A pytest plugin that splits the suite between `make test` and `make test-all`.

The first runs what it can without PyTorch, a browser or the research data, and records what passed.
The second runs all the rest with every extra, so a new test needs no mark to be run by one of them.
"""

import re
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

# What no install can supply. Under --no-skips, any other reason to skip is a failure.
ALLOWED_SKIP_REASONS = ["research data", "CUDA GPU", "Only Linux"]
if sys.version_info >= (3, 13):
    ALLOWED_SKIP_REASONS.append("'fasttext'")
if sys.version_info >= (3, 14):
    ALLOWED_SKIP_REASONS.append("'gensim'")


def pytest_addoption(parser):
    group = parser.getgroup("wordgraft")
    group.addoption("--core", action="store_true", help="Leave out slow tests and research data.")
    group.addoption("--record-passed", type=Path, help="List the tests that pass in this file.")
    group.addoption("--except-passed", type=Path, help="Leave out the tests that this file lists.")
    group.addoption("--no-skips", action="store_true", help="Fail where a library is missing.")


def pytest_configure(config):
    config.addinivalue_line("markers", "both_environments: run again with every extra installed")
    config.addinivalue_line("markers", "slow: left to `make test-all`, to keep `make test` quick")
    if config.getoption("no_skips"):
        config.pluginmanager.register(NoSkips())


def pytest_make_collect_report(collector):
    """Skip the files that import gensim where it cannot be installed, as on Python 3.14."""
    if not isinstance(collector, pytest.Module) or find_spec("gensim"):
        return None
    if not re.search("^(from|import) gensim", collector.path.read_text("utf-8"), re.MULTILINE):
        return None
    location_and_reason = str(collector.path), 1, "could not import 'gensim'"
    return pytest.CollectReport(collector.nodeid, "skipped", location_and_reason, [])


def pytest_collection_modifyitems(config, items):
    record = config.getoption("except_passed")
    passed = set(record.read_text("utf-8").splitlines()) if record else set()

    def is_deselected(item):
        is_core = "shared_data" not in item.fixturenames and not item.get_closest_marker("slow")
        if config.getoption("core") and not is_core:
            return True
        return item.nodeid in passed and not item.get_closest_marker("both_environments")

    config.hook.pytest_deselected(items=[item for item in items if is_deselected(item)])
    items[:] = [item for item in items if not is_deselected(item)]


def pytest_terminal_summary(terminalreporter, config):
    record = config.getoption("record_passed")
    if record and not hasattr(config, "workerinput"):
        passed = terminalreporter.stats.get("passed", [])
        record.write_text("".join(f"{report.nodeid}\n" for report in passed), "utf-8")


class NoSkips:
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(self):
        return _fail_if_skipped((yield))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self):
        return _fail_if_skipped((yield))


def _fail_if_skipped(report):
    if report.skipped and not hasattr(report, "wasxfail"):
        _, _, reason = report.longrepr
        if not any(allowed in reason for allowed in ALLOWED_SKIP_REASONS):
            report.outcome = "failed"
            report.longrepr = f"This run must leave nothing out. {reason}"
    return report

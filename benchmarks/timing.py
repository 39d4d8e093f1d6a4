"""Measure a command's wall time and peak memory. This needs Linux or macOS."""

import os
import subprocess
import sys
import tempfile
from typing import NamedTuple

# A child's peak memory starts at its parent's, so a small process launches the command.
_LAUNCHER = """
import os, resource, subprocess, sys, time
started = time.perf_counter()
code = subprocess.call(sys.argv[2:])
seconds = time.perf_counter() - started
with open(sys.argv[1], "w") as report:
    print(seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=report)
sys.exit(code)
"""


class Run(NamedTuple):
    seconds: float
    peak_gb: float
    stdout: str


def run_command(*command: str | os.PathLike[str], env: dict[str, str] | None = None) -> Run:
    """Run a command to its end, and measure its wall time and peak resident memory."""
    with tempfile.NamedTemporaryFile("r") as report:
        launch = [sys.executable, "-S", "-c", _LAUNCHER, report.name, *command]
        result = subprocess.run(launch, capture_output=True, text=True, check=False, env=env)
        if result.returncode:
            raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{result.stderr}")
        seconds, peak = map(float, report.read().split())
    return Run(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9, result.stdout)


def run_wordgraft(*arguments: str | os.PathLike[str]) -> Run:
    return run_command(sys.executable, "-m", "wordgraft", *arguments)

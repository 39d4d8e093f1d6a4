"""Time the cases of speed_cases.py, and rewrite the tables of docs/performance.md.

    python benchmarks/speed.py inputs/glove-343k.bin WORK_DIRECTORY [NAME ...]

A NAME is a group, or a part of a case's name; by default all cases run. The work directory keeps
9 GB of generated inputs, and the results, so that a later run may repeat single cases.
"""

import argparse
import atexit
import compileall
import json
import os
import re
import statistics
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pages import replace_table
from speed_cases import GROUPS, Case
from speed_inputs import Inputs
from timing import run_command

import wordgraft as wg
from wordgraft._io.display import format_markdown_table

HEADER = "Case", "Command", "Python call", "Peer", "Peer's time", "Speed-up"
MAX_RUN_COUNT = 3
# A job is repeated while its processes have taken less than this in all.
REPEAT_SECONDS = {"enrich": 15}
DEFAULT_REPEAT_SECONDS = 4

_PLACEHOLDER = re.compile(r"<([\w:./-]+)>")
_PREAMBLE = (
    f"import sys; sys.path.append({str(Path(__file__).parent)!r}); from speed_peers import *"
)
_TEMPLATES = {
    "call": "{setup}; start = perf_counter(); {timed}; print(perf_counter() - start)",
    # The first pass fills either library's caches.
    "query": "{setup}; keys = getattr(vectors, 'index_to_key', None) or vectors.keys;"
    "words = keys[:: len(keys) // 50]; list(map({timed}, words[:10])); start = perf_counter();"
    "list(map({timed}, words)); print((perf_counter() - start) / len(words))",
}

Results = dict[str, tuple[float, float]]
"""The median seconds and the peak gigabytes of each job."""


@dataclass
class Runner:
    """Runs jobs in new processes. A job that several cases share is timed for the first only."""

    inputs: Inputs
    release_python: Path | None
    graft_directory: Path
    attempted_jobs: set[str] = field(default_factory=set)

    def time_case(self, case: Case, repeat_seconds: float) -> Results:
        """Run the case's jobs in turns, so that a change in the machine's load affects all."""
        jobs = [job for job in list_jobs(case) if job not in self.attempted_jobs]
        jobs = [job for job in jobs if self.release_python or not job.startswith("release")]
        self.attempted_jobs.update(jobs)
        runs = {job: [] for job in jobs}
        for job in jobs * MAX_RUN_COUNT:
            if sum(elapsed for *_, elapsed in runs[job]) < repeat_seconds:
                runs[job].append(self._run_job(job))
        return {
            job: (statistics.median(run[0] for run in runs[job]), max(run[1] for run in runs[job]))
            for job in jobs
        }

    def _run_job(self, job: str) -> tuple[float, float, float]:
        """Return the timed seconds, the peak gigabytes and the seconds of the whole process."""
        kind, _, body = job.partition(" ")
        environment = dict(os.environ)
        with tempfile.TemporaryDirectory(dir=self.inputs.work_directory) as directory:

            def expand_paths(text: str) -> str:
                return _PLACEHOLDER.sub(
                    lambda match: str(self._get_path(match[1], directory)), text
                )

            if kind in ("wordgraft", "release"):
                arguments = ["-m", "wordgraft", *map(expand_paths, body.split())]
            else:
                arguments = ["-c", _build_code(kind, expand_paths(body))]
            if kind == "release":
                environment.pop("PYTHONPATH", None)
            python = self.release_python if kind == "release" else sys.executable
            run = run_command(python, *arguments, env=environment)
        seconds = float(run.stdout.split()[-1]) if kind in _TEMPLATES else run.seconds
        return seconds, run.peak_gb, run.seconds

    def _get_path(self, name: str, output_directory: str) -> Path:
        if name == "out":
            return Path(output_directory, "out")
        path = self.inputs.get_path(name.removeprefix("graft:"))
        if name.startswith("graft:"):  # Not kept between runs, since it depends on the version.
            graft_path = self.graft_directory / f"{path.stem}.graft"
            if not graft_path.exists():
                wg.fit(path).save(graft_path)
            return graft_path
        if path.is_file():
            with path.open("rb") as file:  # Load it into the page cache.
                while file.read(1 << 24):
                    pass
        return path


def _build_code(kind: str, body: str) -> str:
    imports = [_PREAMBLE, "from time import perf_counter"]
    if "wg." in body:
        imports.append("import wordgraft as wg")
    if kind in _TEMPLATES:
        setup, _, timed = body.rpartition(";")
        body = _TEMPLATES[kind].format(setup=setup, timed=timed.strip())
    return "\n".join([*imports, body])


def list_jobs(case: Case) -> list[str]:
    return list(filter(None, [case.command, case.call, *case.peers.values()]))


def format_result(job: str | None, results: Results) -> str:
    if job not in results:
        return "not measured" if job else ""
    seconds, peak_gb = results[job]
    value, unit = (1000 * seconds, "ms") if seconds < 0.1 else (seconds, "s")
    return f"{value:.{2 if value < 1 else 1}f} {unit}, {peak_gb:.1f} GB"


def iter_table_rows(cases: list[Case], results: Results) -> Iterator[list[str]]:
    """Yield a row per peer. A shared peer's time stands only beside the first case that has it."""
    listed_jobs = set()
    for case in cases:
        cells = [case.name, *(format_result(job, results) for job in (case.command, case.call))]
        ours = results.get(case.command or case.call)
        for label, job in case.peers.items() or [("", None)]:
            ratio = f"{results[job][0] / ours[0]:.2f}x" if ours and job in results else ""
            is_listed = job and job in listed_jobs
            yield [*cells, label, "as above" if is_listed else format_result(job, results), ratio]
            listed_jobs.add(job)
            cells = [""] * len(cells)


def write_tables(results: Results) -> None:
    """Rewrite each group's table, without the columns that are empty in it."""
    for group, cases in GROUPS.items():
        rows = list(iter_table_rows(cases, results))
        used = [index for index in range(len(HEADER)) if any(row[index] for row in rows)]
        header, *rows = ([row[index] for index in used] for row in (HEADER, *rows))
        replace_table("performance.md", group, format_markdown_table(header, rows))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vectors", type=Path, help="glove-343k.bin")
    parser.add_argument("directory", type=Path, help="the work directory")
    parser.add_argument("names", nargs="*", help=f"the groups are {', '.join(GROUPS)}")
    parser.add_argument("--data", type=Path, help="what inputs.py wrote; default: beside VECTORS")
    parser.add_argument("--release", type=Path, metavar="PYTHON", help="a Python with 0.2.0")
    parser.add_argument("--scale", type=float, default=1, help="a factor for sizes, to test cases")
    parser.add_argument("--prepare", action="store_true", help="only generate the inputs")
    return parser.parse_intermixed_args()


def main() -> None:
    options = parse_arguments()
    selected = [
        (group, case)
        for group, cases in GROUPS.items()
        for case in cases
        if any(
            name == group if name in GROUPS else name in case.name for name in options.names or [""]
        )
    ]
    if not selected:
        sys.exit(f"No group or case matches {options.names}. See speed_cases.py.")
    directory = options.directory.absolute() / f"scale-{options.scale:g}"
    directory.mkdir(parents=True, exist_ok=True)
    data_directory = (options.data or options.vectors.parent).absolute()
    inputs = Inputs(options.vectors, data_directory, directory, options.scale)
    if options.prepare:
        jobs = " ".join(job for _, case in selected for job in list_jobs(case))
        for name in sorted(set(_PLACEHOLDER.findall(jobs)) - {"out"}):
            print(inputs.get_path(name.removeprefix("graft:")), flush=True)
        return

    # An installed package has bytecode caches, so a working copy must have them too.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    compileall.compile_dir(Path(wg.__file__).parent, quiet=1)
    results_path = directory / "results.json"
    results = json.loads(results_path.read_text()) if results_path.exists() else {}
    if options.scale == 1:
        atexit.register(write_tables, results)  # Also after an interrupt.
    failed_names = []
    with tempfile.TemporaryDirectory(dir=directory) as graft_directory:
        runner = Runner(inputs, options.release, Path(graft_directory))
        for group, case in selected:
            repeat_seconds = REPEAT_SECONDS.get(group, DEFAULT_REPEAT_SECONDS) * options.scale
            try:
                results |= runner.time_case(case, repeat_seconds)
            except (RuntimeError, OSError, wg.WordgraftError) as error:
                print(f"{case.name}: {error}", file=sys.stderr)
                failed_names.append(case.name)
                for job in (case.command, case.call):
                    results.pop(job, None)
            results_path.write_text(json.dumps(results, indent=1))
            for row in iter_table_rows([case], results):
                print(*row, sep=" | ", flush=True)
    if failed_names:
        sys.exit(f"Failed: {'; '.join(failed_names)}")


if __name__ == "__main__":
    main()

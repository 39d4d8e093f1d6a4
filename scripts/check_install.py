"""Install the core outside the checkout, from a built wheel and from a git URL; run the demo."""

import subprocess
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MAX_WHEEL_BYTES = 75_000_000
STATIC_MODEL_SCRIPT = """
import tempfile, wordgraft as wg
with tempfile.TemporaryDirectory() as directory:
    wg.sample().save(directory, "model2vec")
    assert wg.encode_texts(directory, ["two words"]).any()
"""


def run_command(*command: object, cwd: Path) -> None:
    subprocess.run([str(part) for part in command], cwd=cwd, check=True)


def check_contents(wheel: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    tracked = subprocess.check_output(["git", "ls-files", "wordgraft"], cwd=ROOT / "src", text=True)
    if missing := set(tracked.splitlines()) - set(names):
        sys.exit(f"The wheel lacks {', '.join(sorted(missing))}.")
    size = wheel.stat().st_size
    if size > MAX_WHEEL_BYTES:
        sys.exit(f"The wheel takes {size:,} bytes, over the limit of {MAX_WHEEL_BYTES:,}.")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        venv.create(directory / "core", with_pip=True)
        bin_directory = directory / "core" / "bin"
        run_command(bin_directory / "pip", "wheel", "--quiet", "--no-deps", ROOT, cwd=directory)
        wheel = next(directory.glob("*.whl"))
        check_contents(wheel)
        for requirement in (wheel, f"git+{ROOT.as_uri()}"):
            run_command(
                bin_directory / "pip",
                "install",
                "--quiet",
                "--no-compile",
                requirement,
                cwd=directory,
            )
            run_command(bin_directory / "wordgraft", "demo", cwd=directory)
            # The demo reads no tokenizer, and a new release of that library may be incompatible.
            run_command(bin_directory / "python", "-c", STATIC_MODEL_SCRIPT, cwd=directory)
            run_command(
                bin_directory / "pip", "uninstall", "--quiet", "--yes", "wordgraft", cwd=directory
            )


if __name__ == "__main__":
    main()

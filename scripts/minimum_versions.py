"""Print the core dependencies, each pinned to the minimum that pyproject.toml declares."""

import sys
import tomllib
from pathlib import Path

PYPROJECT = Path(__file__).resolve().parents[1] / "pyproject.toml"


def main() -> None:
    for requirement in tomllib.loads(PYPROJECT.read_text("utf-8"))["project"]["dependencies"]:
        if ">=" not in requirement:
            sys.exit(f"{requirement} declares no minimum version.")
        print(requirement.replace(">=", "=="))


if __name__ == "__main__":
    main()

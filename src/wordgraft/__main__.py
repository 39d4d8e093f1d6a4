"""Run the program with `python -m wordgraft`."""

from wordgraft.cli.app import main

main()

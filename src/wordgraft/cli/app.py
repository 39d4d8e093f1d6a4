"""The `wordgraft` program: discovers the commands, and prints each error as one line."""

import atexit
import gc
import inspect
import io
import pkgutil
import signal
import sys
import warnings
from importlib import import_module
from typing import Annotated

import typer

from wordgraft._runtime.progress import show_progress
from wordgraft.cli import commands
from wordgraft.errors import WordgraftError, WordgraftWarning, use_cli_wording

LISTED_FIRST = ("demo", "enrich", "apply", "eval", "report", "similar")
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"wordgraft {version('wordgraft')}")
        raise typer.Exit


def _configure_run(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Make existing word vectors better with what WordNet, images and a sentence model know.

    Example: wordgraft enrich vectors.bin -o better.bin
    """
    context.with_resource(use_cli_wording())


def build_app() -> typer.Typer:
    """Register the function `command` of each module in `commands`, under the module's name."""
    # Plain help text: it starts faster, and "[graph]" in it is never taken for markup.
    app = typer.Typer(
        callback=_configure_run,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in dict.fromkeys([*(name for name in LISTED_FIRST if name in names), *names]):
        command = import_module(f"{commands.__name__}.{name}").command
        text = inspect.getdoc(command) or ""
        # Typer would cut the summary short, and wrap an example that is meant to be copied.
        summary = text.partition("\n\n")[0]
        unwrapped = text.replace("Example:", "\b\nExample:")
        app.command(name, help=unwrapped, short_help=summary)(command)
    return app


def main() -> None:
    """Run the program."""
    from wordgraft.cli.output import print_note

    if isinstance(sys.stdout, io.TextIOWrapper):
        # Keys may hold bytes that are not UTF-8, or letters that this terminal lacks.
        # Line buffering meets a closed pipe inside the command, where Typer ends quietly.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    # Unwind on `kill` as on Ctrl-C, so that half-written files are removed.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    warnings.simplefilter("default", WordgraftWarning)
    warnings.showwarning = lambda message, *_, **__: print_note(f"warning: {message}")
    show_progress()
    # Imports and lists of keys make many objects and no garbage. Searching them takes a tenth of
    # a short command, and so does the search at exit.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    try:
        build_app()(prog_name="wordgraft")
    except (WordgraftError, OSError) as error:
        print_note(f"error: {error}")
        sys.exit(1)
    except MemoryError:
        print_note("error: out of memory. Close other programs, or try a smaller input.")
        sys.exit(1)

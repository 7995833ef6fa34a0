"""The `soilct` command. Each other module here defines the command of its own name."""

import pkgutil
import signal
import sys
from contextlib import nullcontext
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from soilct import __version__, process
from soilct.errors import InputError, RunError


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"soilct {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Raw X-ray CT scans of soil cores to labelled voxels and publishable numbers."""


def application(only: str | None = None) -> typer.Typer:
    """Build the application, with just the command `only` if there is one of that name."""
    app = typer.Typer(
        rich_markup_mode=None,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    names = [name for name in names if name != "options" and not name.startswith("_")]
    for name in [only] if only in names else sorted(names, key=lambda name: (name != "run", name)):
        app.command(name)(getattr(import_module(f"{__name__}.{name}"), str(name)))
    return app


def _fail(message: object, status: int) -> NoReturn:
    print(f"soilct: {message}", file=sys.stderr)
    sys.exit(status)


def main(arguments: list[str] | None = None) -> None:
    """Run the command line and exit: 0 done, 1 could not finish, 2 a user's mistake, 128 + n on signal n."""
    with process.taken_over() if arguments is None else nullcontext():
        arguments = sys.argv[1:] if arguments is None else arguments
        try:
            application(arguments[0] if arguments else None)(arguments, prog_name="soilct")
        except InputError as error:
            _fail(error, 2)
        except (RunError, OSError) as error:
            _fail(error, 1)
        except MemoryError:
            _fail("out of memory", 1)
        except process.Stopped as stop:
            _fail(f"stopped by {signal.Signals(stop.signal).name}", 128 + stop.signal)

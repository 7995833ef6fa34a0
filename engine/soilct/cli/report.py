import sys
from pathlib import Path
from typing import Annotated

import typer


def report(
    runs: Annotated[
        list[Path],
        typer.Argument(metavar="RUN...", help="Folders that `soilct run`, `measure` or `flow` finished."),
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="NAME", help="Write the table as NAME.csv and NAME.html. Default: cores."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a table of that name.")] = False,
) -> None:
    """Write a run's report again, or one table of many runs."""
    from soilct.commands.report import report

    files, doubt = report(runs, out, overwrite)
    print(*files, sep="\n")
    if doubt:
        print(f"warning: {doubt}", file=sys.stderr)

import sys
from pathlib import Path
from typing import Annotated

import typer


def report(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Folders that `soilct run` finished.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="NAME", help="Write the table as NAME.csv and NAME.html. Default: cores."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a table of that name.")] = False,
) -> None:
    """Write a run's report again, or one table of many runs."""
    from soilct.report import page, table
    from soilct.report.results import Results
    from soilct.runner.folder import check_finished

    found = {}
    for folder in map(Path.expanduser, runs):
        check_finished(folder)
        found[folder.resolve()] = Results.read(folder)
    results = list(found.values())
    if len(runs) == 1 and out is None:
        print(page.write_report(results[0].folder))
        return
    print(*table.write_table(results, (out or Path("cores")).expanduser(), overwrite), sep="\n")
    if doubt := table.doubt(results):
        print(f"warning: {doubt}", file=sys.stderr)

"""`soilct report`."""

from collections.abc import Sequence
from pathlib import Path

from soilct.io.results import COMMANDS, Results
from soilct.io.run_folder import check_finished
from soilct.report import columns, page, table


def report(
    runs: Sequence[Path], out: Path | None = None, overwrite: bool = False
) -> tuple[list[Path], str | None]:
    """Write one run's page again, or a table. Return the files, and what makes the runs hard to compare."""
    found = {}
    for folder in map(Path.expanduser, runs):
        check_finished(folder)
        found[folder.resolve()] = Results.read(folder, COMMANDS)
    results = list(found.values())
    if len(runs) == 1 and out is None and results[0].state["command"] == "run":
        return [page.write_report(results[0].folder)], None
    return table.write_table(results, (out or Path("cores")).expanduser(), overwrite), columns.doubt(results)

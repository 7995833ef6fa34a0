from typing import Annotated, Any

import typer

from soilct.cli import _groups as groups
from soilct.cli import options
from soilct.errors import RunError
from soilct.phrases import counted, listed


@groups.offering(*groups.RUN)
def study(
    sheet: Annotated[
        str,
        typer.Argument(metavar="SHEET", help="A CSV file with the columns core and scan, and any others."),
    ],
    out: Annotated[str, typer.Argument(metavar="OUT", help="A new or empty folder, or a study to resume.")],
    group: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Compare the groups of this column. Repeat for more."),
    ] = None,
    **typed: Any,
) -> None:
    """Run every core of a sample sheet alike, and compare their groups. Repeat the command to resume."""
    from soilct.commands.config import gather
    from soilct.commands.study import study
    from soilct.report.headline import study_headline

    given = {"quiet": False} | gather(options.given(typed))
    found = study(sheet, out, group=group, **given)
    if not given["quiet"]:
        print(study_headline(found["groups"]))
    if failed := found["failed"]:
        causes = listed([f"{name} ({error})" for name, error in failed.items()], 3)
        raise RunError(f"{len(failed)} of {counted(len(found['cores']), 'core')} gave no result: {causes}")

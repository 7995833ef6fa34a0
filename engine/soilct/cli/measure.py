from typing import Annotated, Any

import typer

from soilct.cli import options


def measure(
    source: Annotated[
        str,
        typer.Argument(metavar="LABELS", help="Labels or a mask, in any form that a scan takes, or a run."),
    ],
    out: Annotated[str, typer.Argument(metavar="OUT", help="A new or empty folder, for summary.json.")],
    phase: Annotated[
        int | None,
        typer.Option(metavar="N", help="The label to measure. Default: 1, or 255 in a 0/255 mask."),
    ] = None,
    zero: Annotated[
        str | None,
        typer.Option(metavar="solid|outside", help="What the label 0 is. A mask of only 0 and 1 needs this."),
    ] = None,
    core: Annotated[
        str | None, typer.Option(metavar="MASK", help="A mask that is 0 outside the soil.")
    ] = None,
    voxel_size: options.VoxelSize = None,
    shape: options.Shape = None,
    dtype: options.Dtype = None,
    device: options.Device = None,
    max_memory: options.MaxMemory = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
) -> None:
    """Measure the pores of any label volume. Repeat the command to resume."""
    given: dict[str, Any] = dict(locals())
    from soilct.measures import standalone
    from soilct.runner.summary import headline

    summary = standalone.measure(**given)
    if not quiet:
        print(headline(summary))

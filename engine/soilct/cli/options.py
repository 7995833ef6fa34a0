"""Options that several commands share."""

from typing import Annotated

import typer

VoxelSize = Annotated[
    str | None,
    typer.Option(
        metavar="SIZE",
        help="Voxel size with its unit: 32um, or Z,Y,X as in 64,32,32um. Default: from the scan's files.",
    ),
]
Shape = Annotated[str | None, typer.Option(metavar="Z,Y,X", help="Shape of a raw file.")]
Dtype = Annotated[str | None, typer.Option(metavar="TYPE", help="Type of a raw file, such as uint16.")]
Device = Annotated[
    str | None,
    typer.Option(metavar="auto|cpu|cuda", help="Where to compute. Default: a GPU if there is one."),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what soilct wrote there before.")]
MaxMemory = Annotated[
    str | None,
    typer.Option(
        metavar="SIZE", help="Memory for all processes, such as 4GB. Default: the job's allocation."
    ),
]
Workers = Annotated[int | None, typer.Option(metavar="N", help="Start N worker processes on this machine.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS|FILE", help="Use the workers of a running Dask scheduler.")
]

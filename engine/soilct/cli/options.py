"""Options that several commands share."""

from typing import Annotated, Any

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
Quiet = Annotated[bool, typer.Option("--quiet", help="Print only errors.")]
Config = Annotated[
    str | None, typer.Option(metavar="FILE", help="A TOML file of options. The command line wins over it.")
]
Source = Annotated[
    str, typer.Argument(metavar="INPUT", help="A folder or glob of slices, a stack, a volume file or a zarr.")
]
Labels = Annotated[
    str, typer.Argument(metavar="LABELS", help="Labels or a mask, in any form that a scan takes, or a run.")
]
SummaryFolder = Annotated[str, typer.Argument(metavar="OUT", help="A new or empty folder, for summary.json.")]
Method = Annotated[
    str | None, typer.Option(metavar="unet|kmeans|fcm|otsu", help="How to find the phases. Default: unet.")
]
Model = Annotated[
    str | None, typer.Option(metavar="FILE", help="A model from `soilct train`. Default: the shipped one.")
]
Preset = Annotated[str | None, typer.Option(metavar="paper", help="Use the papers' exact settings.")]
NoMeasures = Annotated[bool, typer.Option("--no-measures", help="Leave out the 3D pore measures.")]


def given(arguments: dict[str, Any]) -> dict[str, Any]:
    """Keep the options that were typed, so that a config file can supply the others.

    Those of groups may stand under "typed", as in a command's `locals()`.
    """
    flat = {name: value for name, value in arguments.items() if name != "typed"} | arguments.get("typed", {})
    return {name: value for name, value in flat.items() if value is not None and value is not False}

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
Quiet = Annotated[bool, typer.Option("--quiet", help="Print only errors.")]
Config = Annotated[
    str | None, typer.Option(metavar="FILE", help="A TOML file of options. The command line wins over it.")
]
Source = Annotated[
    str, typer.Argument(metavar="INPUT", help="A folder or glob of slices, a stack, a volume file or a zarr.")
]
Method = Annotated[
    str | None, typer.Option(metavar="unet|kmeans|fcm|otsu", help="How to find the phases. Default: unet.")
]
Model = Annotated[
    str | None, typer.Option(metavar="FILE", help="A model from `soilct train`. Default: the shipped one.")
]
Preset = Annotated[str | None, typer.Option(metavar="paper", help="Use the papers' exact settings.")]
Core = Annotated[
    str | None, typer.Option(metavar="auto|none|MASK", help="Find the soil, take it all, or use a mask.")
]
Air = Annotated[float | None, typer.Option(metavar="GREY", help="Grey value of air. Default: found.")]
Matrix = Annotated[
    float | None, typer.Option(metavar="GREY", help="Grey value of the matrix. Default: found.")
]
NoMeasures = Annotated[bool, typer.Option("--no-measures", help="Leave out the 3D pore measures.")]
MmlfrModes = Annotated[int | None, typer.Option(metavar="K", help="Number of 2D-VMD modes.")]
MmlfrAlpha = Annotated[float | None, typer.Option(metavar="X", help="Bandwidth penalty: more is smoother.")]
MmlfrTau = Annotated[float | None, typer.Option(metavar="X", help="Step of the dual ascent.")]
MmlfrIterations = Annotated[int | None, typer.Option(metavar="N", help="Most iterations.")]
MmlfrTol = Annotated[float | None, typer.Option(metavar="X", help="Convergence tolerance.")]
MmlfrWindow = Annotated[
    float | None, typer.Option(metavar="X", help="Half-width of the low-frequency window, cycles per pixel.")
]
MmlfrThreshold = Annotated[
    float | None, typer.Option(metavar="X", help="Keep modes with this share of their energy in the window.")
]
MmlfrSeed = Annotated[int | None, typer.Option(metavar="N", help="Start the modes at random, from a seed.")]


def given(arguments: dict[str, object]) -> dict[str, object]:
    """Keep the options that were typed, so that a config file can supply the others."""
    return {name: value for name, value in arguments.items() if value is not None and value is not False}

from typing import Annotated, Any

import typer

from soilct.cli import options


def export(
    source: Annotated[str, typer.Argument(metavar="RUN", help="A finished run, or any other volume.")],
    out: Annotated[str, typer.Argument(metavar="OUT", help="A folder, or NAME.tif for one stack.")],
    classes: Annotated[
        list[str] | None,
        typer.Option(
            "--class", metavar="NAME", help="Write a 0/255 mask of pore, organic, soil, ... Repeat for more."
        ),
    ] = None,
    grey: Annotated[bool, typer.Option("--grey", help="Write the corrected scan: air 0, matrix 1.")] = False,
    maps: Annotated[
        list[str] | None,
        typer.Option(
            "--map", metavar="diameter|distance", help="Write the local thickness, or the distance to a pore."
        ),
    ] = None,
    no_meshes: Annotated[bool, typer.Option("--no-meshes", help="Write only TIFF stacks.")] = False,
    mesh_step: Annotated[
        int | None, typer.Option(metavar="N", help="Mesh every Nth voxel. Default: as fine as stays handy.")
    ] = None,
    voxel_size: options.VoxelSize = None,
    shape: options.Shape = None,
    dtype: options.Dtype = None,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
) -> None:
    """Write labels as calibrated TIFF stacks for Fiji, and meshes for ParaView."""
    given: dict[str, Any] = options.given(locals())
    from soilct.commands import export

    export.export(**given)

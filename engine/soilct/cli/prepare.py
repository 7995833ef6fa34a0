from typing import Annotated, Any

import typer

from soilct.cli import _learning, options


def prepare(
    source: options.Source,
    out: _learning.NewFolder,
    preset: options.Preset = None,
    interval: Annotated[
        int | None, typer.Option(metavar="N", help="Take every Nth slice. Default: about 20 slices in all.")
    ] = None,
    tile: Annotated[int | None, typer.Option(metavar="PIXELS", help="Side of a tile. Default: 283.")] = None,
    saturate: Annotated[
        float | None, typer.Option(metavar="PERCENT", help="Pixels shown black, and white. Default: 0.5.")
    ] = None,
    core: options.Core = None,
    air: options.Air = None,
    matrix: options.Matrix = None,
    shape: options.Shape = None,
    dtype: options.Dtype = None,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
) -> None:
    """Cut training tiles from a scan: sample slices, crop, tile and stretch the contrast."""
    given: dict[str, Any] = options.given(locals())
    from soilct.learning import prepare

    prepare.prepare(say=_learning.speaker(given.pop("quiet", False)), **given)

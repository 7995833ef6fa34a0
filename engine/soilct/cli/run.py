from typing import Annotated, Any

import typer

from soilct.cli import options


def run(
    source: options.Source,
    out: Annotated[str, typer.Argument(metavar="OUT", help="A new or empty folder, or a run to resume.")],
    method: options.Method = None,
    model: options.Model = None,
    preset: options.Preset = None,
    classes: Annotated[
        int | None, typer.Option(metavar="2|3", help="Pores are the darkest of this many classes.")
    ] = None,
    fit: Annotated[
        str | None, typer.Option(metavar="volume|slice", help="Fit thresholds and PFCM once, or per slice.")
    ] = None,
    core: options.Core = None,
    air: options.Air = None,
    matrix: options.Matrix = None,
    voxel_size: options.VoxelSize = None,
    shape: options.Shape = None,
    dtype: options.Dtype = None,
    mmlfr_modes: options.MmlfrModes = None,
    mmlfr_alpha: options.MmlfrAlpha = None,
    mmlfr_tau: options.MmlfrTau = None,
    mmlfr_iterations: options.MmlfrIterations = None,
    mmlfr_tol: options.MmlfrTol = None,
    mmlfr_window: options.MmlfrWindow = None,
    mmlfr_threshold: options.MmlfrThreshold = None,
    mmlfr_seed: options.MmlfrSeed = None,
    pfcm_a: Annotated[float | None, typer.Option(metavar="X", help="Weight of membership.")] = None,
    pfcm_b: Annotated[float | None, typer.Option(metavar="X", help="Weight of typicality.")] = None,
    pfcm_m: Annotated[float | None, typer.Option(metavar="X", help="Exponent of membership.")] = None,
    pfcm_eta: Annotated[float | None, typer.Option(metavar="X", help="Exponent of typicality.")] = None,
    pfcm_alpha: Annotated[
        str | None, typer.Option(metavar="X|adaptive", help="Voxels of lower typicality are atypical.")
    ] = None,
    device: options.Device = None,
    max_memory: options.MaxMemory = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    no_measures: options.NoMeasures = False,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
    config: options.Config = None,
) -> None:
    """Label a scan, measure it and write a report. Repeat the command to resume."""
    given: dict[str, Any] = options.given(locals())
    from soilct.config import gather
    from soilct.runner import pipeline, summary

    del given["source"], given["out"]
    given = {"quiet": False} | gather(given)
    result = pipeline.run(source, out, **given)
    if not given["quiet"]:
        print(summary.headline(result))

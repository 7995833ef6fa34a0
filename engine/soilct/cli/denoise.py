from typing import Annotated, Any

import typer

from soilct.cli import options


def denoise(
    source: options.Source,
    out: Annotated[str, typer.Argument(metavar="OUT", help="The OME-Zarr store to write, or to resume.")],
    modes: Annotated[
        bool, typer.Option("--modes", help="Also write each mode, as OUT/mode_1.ome.zarr and so on.")
    ] = False,
    preset: options.Preset = None,
    mmlfr_modes: options.MmlfrModes = None,
    mmlfr_alpha: options.MmlfrAlpha = None,
    mmlfr_tau: options.MmlfrTau = None,
    mmlfr_iterations: options.MmlfrIterations = None,
    mmlfr_tol: options.MmlfrTol = None,
    mmlfr_window: options.MmlfrWindow = None,
    mmlfr_threshold: options.MmlfrThreshold = None,
    mmlfr_seed: options.MmlfrSeed = None,
    voxel_size: options.VoxelSize = None,
    shape: options.Shape = None,
    dtype: options.Dtype = None,
    device: options.Device = None,
    max_memory: options.MaxMemory = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
    config: options.Config = None,
) -> None:
    """Denoise a scan by MMLFR. Repeat the command to resume."""
    given: dict[str, Any] = options.given(locals())
    from soilct.config import gather
    from soilct.runner.denoising import denoise_scan

    for name in ("source", "out", "modes"):
        given.pop(name, None)
    denoise_scan(source, out, modes, **{"quiet": False} | gather(given))

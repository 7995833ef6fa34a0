from typing import Annotated, Any

import typer

from soilct.cli import options


def denoise(
    source: options.Source,
    out: Annotated[str, typer.Argument(metavar="OUT", help="A folder, for denoised.ome.zarr.")],
    modes: Annotated[bool, typer.Option("--modes", help="Also write each mode: mode_1.ome.zarr, ...")] = False,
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
    from soilct.runner.denoising import denoise_scan

    denoise_scan(**given)

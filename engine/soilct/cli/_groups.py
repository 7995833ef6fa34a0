"""Groups of options that several commands take. Only the signatures of these functions are used."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from soilct.cli import options

Command = Callable[..., None]


def _number(help: str) -> Any:
    return typer.Option(metavar="X", help=help)


def labelling(
    method: options.Method = None,
    model: options.Model = None,
    preset: options.Preset = None,
    classes: Annotated[
        int | None, typer.Option(metavar="2|3", help="Pores are the darkest of this many classes.")
    ] = None,
    fit: Annotated[
        str | None, typer.Option(metavar="volume|slice", help="Fit thresholds and PFCM once, or per slice.")
    ] = None,
) -> None: ...


def surveying(
    core: Annotated[
        str | None, typer.Option(metavar="auto|none|MASK", help="Find the soil, take it all, or use a mask.")
    ] = None,
    air: Annotated[
        float | None, typer.Option(metavar="GREY", help="Grey value of air. Default: found.")
    ] = None,
    matrix: Annotated[
        float | None, typer.Option(metavar="GREY", help="Grey value of the matrix. Default: found.")
    ] = None,
) -> None: ...


def opening(
    voxel_size: options.VoxelSize = None, shape: options.Shape = None, dtype: options.Dtype = None
) -> None: ...


def mmlfr(
    mmlfr_modes: Annotated[int | None, typer.Option(metavar="K", help="Number of 2D-VMD modes.")] = None,
    mmlfr_alpha: Annotated[float | None, _number("Bandwidth penalty: more is smoother.")] = None,
    mmlfr_tau: Annotated[float | None, _number("Step of the dual ascent.")] = None,
    mmlfr_iterations: Annotated[int | None, typer.Option(metavar="N", help="Most iterations.")] = None,
    mmlfr_tol: Annotated[float | None, _number("Convergence tolerance.")] = None,
    mmlfr_window: Annotated[
        float | None, _number("Half-width of the low-frequency window, cycles per pixel.")
    ] = None,
    mmlfr_threshold: Annotated[
        float | None, _number("Keep modes with this share of their energy in the window.")
    ] = None,
    mmlfr_seed: Annotated[
        int | None, typer.Option(metavar="N", help="Start the modes at random, from a seed.")
    ] = None,
) -> None: ...


def pfcm(
    pfcm_a: Annotated[float | None, _number("Weight of membership.")] = None,
    pfcm_b: Annotated[float | None, _number("Weight of typicality.")] = None,
    pfcm_m: Annotated[float | None, _number("Exponent of membership.")] = None,
    pfcm_eta: Annotated[float | None, _number("Exponent of typicality.")] = None,
    pfcm_alpha: Annotated[
        str | None, typer.Option(metavar="X|adaptive", help="Voxels of lower typicality are atypical.")
    ] = None,
) -> None: ...


def device(device: options.Device = None) -> None: ...


def job(
    max_memory: options.MaxMemory = None,
    workers: options.Workers = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS|FILE", help="Use the workers of a running Dask scheduler.")
    ] = None,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
) -> None: ...


def region(
    slices: Annotated[
        str | None,
        typer.Option(metavar="FIRST:END", help="Only these slices, numbered as in Python: 100:900."),
    ] = None,
    depth: Annotated[
        str | None,
        typer.Option(metavar="FROM:TO", help="Only this depth below the soil's surface: 5mm:45mm."),
    ] = None,
    margin: Annotated[
        str | None, typer.Option(metavar="LENGTH", help="Keep this far from the soil's side: 2mm.")
    ] = None,
    diameter: Annotated[
        str | None, typer.Option(metavar="LENGTH", help="Only a central cylinder this wide: 60mm.")
    ] = None,
    top: Annotated[
        str | None,
        typer.Option(metavar="first|last", help="The end that has the soil's surface. Default: found."),
    ] = None,
) -> None: ...


def measuring(
    all_measures: Annotated[
        bool,
        typer.Option("--all-measures", help="Add drainage, biopores, roots, objects and curves by diameter."),
    ] = False,
    size_classes: Annotated[
        str | None,
        typer.Option(metavar="EDGES", help="Diameters between the pore classes. Default: 30,150,500,1000um."),
    ] = None,
) -> None: ...


def flowing(
    axis: Annotated[
        str | None, typer.Option(metavar="z|y|x", help="The direction of the flow. Default: z.")
    ] = None,
    bin: Annotated[
        int | None, typer.Option(metavar="N", help="Solve the flow on blocks of N×N×N voxels. Default: 1.")
    ] = None,
) -> None: ...


def reading_labels(
    phase: Annotated[
        int | None,
        typer.Option(metavar="N", help="The label to measure. Default: 1, or 255 in a 0/255 mask."),
    ] = None,
    zero: Annotated[
        str | None,
        typer.Option(metavar="solid|outside", help="What the label 0 is, where the values do not show it."),
    ] = None,
    core: Annotated[
        str | None, typer.Option(metavar="MASK", help="A mask that is 0 outside the soil.")
    ] = None,
) -> None: ...


def alone(
    max_memory: options.MaxMemory = None, overwrite: options.Overwrite = False, quiet: options.Quiet = False
) -> None: ...


def running(
    no_measures: options.NoMeasures = False,
    flow: Annotated[
        bool, typer.Option("--flow", help="Add tortuosity and permeability, as `soilct flow` does.")
    ] = False,
    config: options.Config = None,
) -> None: ...


RUN = labelling, surveying, opening, region, measuring, mmlfr, pfcm, device, job, running, flowing


def offering(*groups: Command) -> Callable[[Command], Command]:
    """Offer the options of these groups in place of a command's `**typed`."""

    def extend(command: Command) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        shared = (each for group in groups for each in inspect.signature(group).parameters.values())
        command.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
        return command

    return extend

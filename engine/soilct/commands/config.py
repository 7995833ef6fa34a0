"""The options of a run, as typed or from a TOML file, and the settings that they come to."""

import difflib
import math
import os
import tomllib
from dataclasses import fields, replace
from numbers import Real
from pathlib import Path
from typing import Any

from soilct.errors import InputError
from soilct.io.units import VoxelSize, parse_dtype, parse_shape, parse_voxel_size
from soilct.measures.flow import AXES, FlowOptions
from soilct.measures.options import MeasureOptions
from soilct.presets import flag, mmlfr_settings, with_options
from soilct.stages import roi
from soilct.stages.settings import RunSettings, SurveyOptions
from soilct.stages.surface import ENDS
from soilct.survey.region import is_core_word
from soilct.unet.spec import model_path, read_spec
from soilct_kernels import dual, vmd

_FLAGS = ("no_measures", "all_measures", "flow", "overwrite", "quiet")
_CHOICES = {
    "method": ("unet", *dual.METHODS),
    "preset": ("paper",),
    "classes": (2, 3),
    "fit": ("volume", "slice"),
    "top": ENDS,
    "axis": AXES,
}
OPENING = ("voxel_size", "shape", "dtype")
EXECUTION = ("device", "max_memory", "workers", "scheduler")
REGION = (*roi.NAMES, "top")
NAMES = (
    *_CHOICES,
    *("model", "core", "air", "matrix", "size_classes", "bin"),
    *roi.NAMES,
    *OPENING,
    *(f"mmlfr_{field.name}" for field in fields(vmd.MmlfrParameters)),
    *(f"pfcm_{name}" for name in ("a", "b", "m", "eta", "alpha")),
    *EXECUTION,
    *_FLAGS,
)


def _unknown(name: str, where: str) -> InputError:
    close = difflib.get_close_matches(name, NAMES, n=1)
    return InputError(f"{where} has no option {name!r}" + (f": did you mean {close[0]}?" if close else ""))


def read_config(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read options from a TOML file. Its paths are relative to its own folder."""
    path = Path(os.path.expanduser(path))
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read the config {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        hint = "Save it as UTF-8, and put text in quotes: max-memory = '4GB'"
        raise InputError(f"{path} is not valid TOML: {error}. {hint}") from error
    options: dict[str, Any] = {}
    for key, value in table.items():
        name = key.strip("-").lower().replace("-", "_")
        if isinstance(value, dict):
            raise InputError(f"{path} has a table [{key}]: write options at the top level, as name = value")
        if name not in NAMES:
            raise _unknown(name, str(path))
        if name in options:
            raise InputError(f"{path} sets {name} twice")
        if name in ("model", "core", "scheduler") and isinstance(value, str):
            is_word = (name == "core" and is_core_word(value)) or (name == "scheduler" and ":" in value)
            value = value if is_word else str(path.parent / os.path.expanduser(value))
        options[name] = value
    return options


def gather(options: dict[str, Any]) -> dict[str, Any]:
    """Merge the given options over those of their `config` file. None means not given."""
    given = {name: value for name, value in options.items() if value is not None}
    config = given.pop("config", None)
    for name in given:
        if name not in NAMES:
            raise _unknown(name, "run")
    merged = {} if config is None else read_config(config)
    if "workers" in given or "scheduler" in given:
        merged = {name: value for name, value in merged.items() if name not in ("workers", "scheduler")}
    checked = {name: _checked(name, value) for name, value in (merged | given).items()}
    if (air := checked.get("air", -math.inf)) >= (matrix := checked.get("matrix", math.inf)):
        raise InputError(f"--air ({air:g}) must be darker than --matrix ({matrix:g})")
    return checked


def _checked(name: str, value: Any) -> Any:
    """Bring a value to its one spelling, so that equal options give an equal identity."""
    if name in _FLAGS and not isinstance(value, bool):
        raise InputError(f"{flag(name)} must be true or false, not {value!r}")
    if name == "model" and not isinstance(value, str | os.PathLike):
        raise InputError(f"--model must be the path of a model file, not {value!r}")
    if name == "pfcm_alpha" and str(value).strip().lower() == "adaptive":
        return "adaptive"
    if name in ("classes", "workers", "bin", "mmlfr_modes", "mmlfr_iterations", "mmlfr_seed"):
        number = _number(name, value)
        if not number.is_integer():
            raise InputError(f"{flag(name)} must be a whole number, not {value!r}")
        value = int(number)
    elif name in ("air", "matrix") or name.startswith(("mmlfr_", "pfcm_")):
        value = _number(name, value)
    elif name in _CHOICES:
        value = str(value).strip().lower().replace("k-means", "kmeans")
    if name in _CHOICES and value not in _CHOICES[name]:
        raise InputError(f"{flag(name)} must be {' or '.join(map(str, _CHOICES[name]))}, not {value!r}")
    return value


def _number(name: str, value: Any) -> float:
    try:
        if isinstance(value, str | Real) and not isinstance(value, bool) and math.isfinite(float(value)):
            return float(value)
    except (ValueError, OverflowError):
        pass
    raise InputError(f"{flag(name)} must be a number, written like 0.25, not {value!r}")


def wanted(options: dict[str, Any]) -> tuple[MeasureOptions | None, FlowOptions | None]:
    """What a run is to do with its labels."""
    measures, flow = MeasureOptions.of(options), FlowOptions.of(options)
    if options.get("no_measures") and measures != MeasureOptions():
        raise InputError("--no-measures contradicts --all-measures and --size-classes")
    if not options.get("flow") and flow != FlowOptions():
        raise InputError("--axis and --bin are for --flow")
    return None if options.get("no_measures") else measures, flow if options.get("flow") else None


def as_typed(options: dict[str, Any], voxel_size: VoxelSize | None = None) -> dict[str, Any]:
    """The gathered options that decide results, as a command would give them. Files keep only their names."""
    typed = {name: options[name] for name in NAMES if options.get(name, False) is not False}
    typed = {name: value for name, value in typed.items() if name not in (*EXECUTION, "overwrite", "quiet")}
    typed |= roi.RoiOptions.of(options).typed()
    for name in {"model", "core"} & typed.keys():
        typed[name] = Path(typed[name]).name if isinstance(typed[name], str | os.PathLike) else "MASK"
    spelt = {
        "shape": lambda value: ",".join(map(str, parse_shape(value))),
        "dtype": lambda value: (dtype := parse_dtype(value)).name + "be" * (dtype.byteorder == ">"),
        "size_classes": lambda _: MeasureOptions.of(options).parameters()["size_classes"],
        "margin": str,
    }
    typed |= {name: spell(typed[name]) for name, spell in spelt.items() if name in typed}
    if size := voxel_size or ("voxel_size" in typed and parse_voxel_size(typed["voxel_size"])):
        typed["voxel_size"] = (
            f"{size[0]:.9g}um" if len(set(size)) == 1 else "z={:.9g},y={:.9g},x={:.9g}um".format(*size)
        )
    return typed


def settle(options: dict[str, Any]) -> RunSettings:
    """Fill in the defaults of gathered options, and refuse those that contradict each other."""
    method, paper = options.get("method", "unet"), options.get("preset") == "paper"
    air, matrix = options.get("air"), options.get("matrix")
    mmlfr, tiling = mmlfr_settings(options)
    tuned = [name for name in options if name.startswith("mmlfr_")]
    settings = RunSettings(
        method=method,
        preset=options.get("preset"),
        classes=options.get("classes", 2 if paper else None),
        fit=options.get("fit", "slice" if paper else "volume"),
        air=air,
        matrix=matrix,
        mmlfr=None if paper and not tuned else mmlfr,
        tiling=tiling,
        pfcm=with_options(dual.DualParameters(far_crossing=paper), "pfcm", options),
    )
    if method != "unet":
        if "model" in options:
            raise InputError(f"--model is for --method unet, not {method}")
        return settings
    if "classes" in options:
        raise InputError("--classes is for --method kmeans, fcm or otsu: a model has its own classes")
    if paper and "model" not in options:
        raise InputError(
            "--preset paper needs --model, or --method kmeans, fcm or otsu: "
            "no weights ship for the paper's network"
        )
    model = model_path(os.path.expanduser(options["model"]) if "model" in options else None).absolute()
    spec = read_spec(model)
    for name in tuned:
        trained = getattr(spec.mmlfr, name.removeprefix("mmlfr_"))
        if "mmlfr" not in spec.inputs or options[name] != trained:
            how = f"with {trained}" if "mmlfr" in spec.inputs else "without MMLFR"
            raise InputError(
                f"{flag(name)} cannot be {options[name]}: the model was trained {how}, and a run follows "
                "its model. Train another, or use --method kmeans, fcm or otsu"
            )
    used = spec.mmlfr if "mmlfr" in spec.inputs else None
    return replace(settings, mmlfr=used, tiling=spec.tiling, model=model, spec=spec)


def survey_options(
    core: str | None, air: float | None, matrix: float | None, corrected: bool
) -> SurveyOptions:
    """The checked options of a command that surveys images as a run would."""
    levels = gather({"air": air, "matrix": matrix})
    return SurveyOptions(core, levels.get("air"), levels.get("matrix"), corrected)

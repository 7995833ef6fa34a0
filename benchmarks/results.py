"""A case's results as JSON, and how they compare with earlier ones."""

import json
import platform
import re
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path

import psutil

from benchmarks.harness import Figure, Table
from soilct import __version__, device
from soilct_kernels import threads

_PACKAGES = (
    *("numpy", "scipy", "numba", "torch", "cupy-cuda12x", "cupy-cuda13x", "zarr", "tifffile", "scikit-image"),
    *(
        "scikit-learn",
        "scikit-fuzzy",
        "pfcm-ekm",
        "pysdkit",
        "porespy",
        "connected-components-3d",
        "edt",
        "taufactor",
    ),
)
# How much worse than before a figure may be, beyond its spread: scores are steadier than times.
_SCORE_SLACK, _TIME_SLACK = 0.03, 0.25


@dataclass
class Result:
    case: str
    machine: dict
    seconds: float
    tables: list[Table]


def machine() -> dict:
    facts = Path("/proc/cpuinfo").read_text() if platform.system() == "Linux" else ""
    name = re.search(r"model name\s*: (.*)", facts)
    vectors = [flag for flag in ("avx2", "avx512f", "avx512_bf16") if flag in facts]
    hardware = f"{name[1] if name else platform.processor()}, {threads.count()} cores ({', '.join(vectors)})"
    hardware += f", {psutil.virtual_memory().total / 2**30:.0f} GiB"
    if not device.why_no_gpu():
        hardware += ", " + device.module("cuda").cuda.runtime.getDeviceProperties(0)["name"].decode()
    installed = {(each.name or "").lower(): each.version for each in metadata.distributions()}
    versions = {name: installed[name] for name in _PACKAGES if name in installed}
    return {
        "hardware": hardware,
        "versions": {"soilct": __version__, "python": platform.python_version()} | versions,
    }


def save(result: Result, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    fields = asdict(
        result, dict_factory=lambda items: {k: _short(v) for k, v in items if v is not None or k == "better"}
    )
    path.write_text(json.dumps(fields, indent=1, ensure_ascii=False, default=float) + "\n", encoding="utf-8")


def _short(value):
    return float(f"{value:.5g}") if isinstance(value, float) else value


def load(path: Path) -> Result | None:
    if not path.exists():
        return None
    result = Result(**json.loads(path.read_text(encoding="utf-8")))
    result.tables = [Table(**table) for table in result.tables]
    for row in (row for table in result.tables for row in table.rows):
        row |= {name: Figure(**cell) for name, cell in row.items() if isinstance(cell, dict)}
    return result


def figures(result: Result) -> dict[str, Figure]:
    """Each figure, named by its table, the plain cells of its row, and its column."""
    found = {}
    for table in result.tables:
        for row in table.rows:
            plain = ", ".join(
                str(cell) for cell in row.values() if not isinstance(cell, Figure) and cell != ""
            )
            found |= {
                f"{table.title} ({plain}): {name}": v for name, v in row.items() if isinstance(v, Figure)
            }
    return found


def regressions(earlier: Result | None, result: Result) -> list[str]:
    """What has got worse. On other hardware, only scores are compared."""
    before, found = figures(earlier) if earlier else {}, []
    for name, new in figures(result).items():
        old, is_score = before.get(name), new.unit in ("", "%", "points")
        if not (
            old and new.better and (is_score or earlier.machine["hardware"] == result.machine["hardware"])
        ):
            continue
        loss = (new.value - old.value) * (1 if new.better == "lower" else -1)
        slack = _SCORE_SLACK * max(abs(old.value), 1) if is_score else _TIME_SLACK * abs(old.value)
        if loss > slack + (old.spread or 0) + (new.spread or 0) or (new.missed and not old.missed):
            found.append(f"{name}: {old.value:.4g} to {new.value:.4g} {new.unit}")
    return found

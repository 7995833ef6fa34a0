"""The benchmark report, in Markdown with plots."""

import re
from dataclasses import replace
from pathlib import Path

from benchmarks.cases.gpu_job import CLAIMS as GPU_CLAIMS
from benchmarks.harness import Figure, Table
from benchmarks.results import Result, figures
from soilct import __version__

SECTIONS = {
    "Whole job": ("whole_job", "alternatives", "scaling", "gpu_job", "network", "start_up", "scale"),
    "Accuracy": ("accuracy", "robustness", "model", "sample_fit", "paper_table2", "mmlfr_defaults"),
    "Measures": ("measures", "function"),
    "Kernels": ("mmlfr", "dual", "gpu_kernels"),
    "Training, input and output": (),
}
# The page has the tables that hold a headline target, and these.
_SHOWN = ("A whole core on a GPU", "Start-up", "Deep and wide volumes")
_HEAD = """# Benchmarks

`make bench` measures these, and `python -m benchmarks CASE` runs one case. Every case checks its output
as well as timing it. A result that has got worse fails the command, and is stored only with `--accept`.
`make bench-quick` uses small inputs. All other tables are in
[bench_data/details.md](../bench_data/details.md).

Times are medians of wall time, with half the range of the repeats after ±. Ratios come from one run on one
machine. A target stands in brackets after its figure. Cases on real scans read them from `SOILCT_DATA`,
and are skipped without it; see [their sources](development.md#real-scans).
"""
_DETAILS_HEAD = "# Further benchmarks\n\nThe tables that [the main page](../docs/benchmarks.md) leaves out."


def place(case: str) -> tuple[int, int]:
    """A case's section, and its rank there. The last section takes what no other names."""
    named = ((number, cases.index(case)) for number, cases in enumerate(SECTIONS.values()) if case in cases)
    return next(named, (len(SECTIONS) - 1, 0))


def _number(value: float, digits: int = 3) -> str:
    value = round(value, 4)
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:.{digits}g}"


def _cell(cell: Figure | str | float) -> str:
    if not isinstance(cell, Figure):
        return cell.replace("|", "\\|") if isinstance(cell, str) else _number(cell, 4)
    scale, unit = (1000, "ms") if cell.unit == "s" and 0 < cell.value < 0.1 else (1, cell.unit)
    text = _number(scale * cell.value) + (f" ± {_number(scale * cell.spread / 2, 2)}" if cell.spread else "")
    text += unit if unit in ("", "×", "%") else f" {unit}"
    if cell.target is None:
        return text
    target = f"{'≤' if cell.better == 'lower' else '≥'} {_number(scale * cell.target)}"
    return f"**{text}** (misses {target})" if cell.missed else f"{text} ({target})"


def markdown(table: Table) -> str:
    columns = list(dict.fromkeys(name for row in table.rows for name in row))
    lines = [
        columns,
        ["---"] * len(columns),
        *([_cell(row.get(c, "")) for c in columns] for row in table.rows),
    ]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines) if columns else ""
    return f"### {table.title}\n\n{table.method}\n\n{grid}".strip()


def _plot(table: Table, folder: Path) -> str:
    from matplotlib.figure import Figure as Canvas

    (x, names), canvas = table.plot, Canvas(figsize=(6, 3.4), layout="constrained")
    axes = canvas.subplots()
    for name, marker in zip(names, "os^vD<>", strict=False):
        rows = [row for row in table.rows if isinstance(row.get(name), Figure)]
        axes.loglog([row[x] for row in rows], [row[name].value for row in rows], marker=marker, label=name)
        axes.set_ylabel(rows[0][name].unit if rows else axes.get_ylabel())
    ticks = sorted({row[x] for row in table.rows})
    axes.set(xlabel=x, title=table.title)
    axes.set_xticks(ticks, map(str, ticks))
    axes.set_xticks([], minor=True)
    axes.grid(alpha=0.3)
    axes.legend()
    path = folder / "plots" / (re.sub(r"\W+", "_", table.title.lower(), flags=re.ASCII).strip("_") + ".png")
    path.parent.mkdir(exist_ok=True)
    canvas.savefig(path, dpi=100)
    return f"![{table.title}](plots/{path.name})"


def _targets(results: list[Result]) -> str:
    """Each claim with the worst of its figures."""
    claims: dict[str, list[Figure]] = {}
    for figure in (figure for result in results for figure in figures(result).values()):
        if figure.claim and figure.target is not None:
            claims.setdefault(figure.claim, []).append(figure)
    rows: list[dict] = []
    for claim, found in claims.items():
        worst = max(
            found, key=lambda each: (each.value - each.target) * (1 if each.better == "lower" else -1)
        )
        missed = sum(each.missed for each in found)
        verdict = (
            f"**Missed** in {missed} of {len(found)}"
            if 0 < missed < len(found)
            else "**Missed**"
            if missed
            else "Met"
        )
        rows.append(
            {
                "target": claim,
                "measured, at worst": replace(worst, target=None, spread=None),
                "result": verdict,
            }
        )
    rows += [{"target": claim, "result": "Not measured"} for claim in GPU_CLAIMS if claim not in claims]
    return markdown(Table("", "", rows)).removeprefix("### ").strip()


def _page(head: list[str], results: list[Result], folder: Path, is_main: bool) -> str:
    parts, machines = head, {}
    for number, title in enumerate(SECTIONS):
        tables = [
            (result, table)
            for result in results
            for table in result.tables
            if place(result.case)[0] == number and _is_shown(table) == is_main
        ]
        parts += [f"## {title}"] * bool(tables)
        for result, table in tables:
            version = result.machine["versions"]["soilct"]
            dated = (
                table
                if version == __version__
                else replace(table, title=f"{table.title} (version {version})")
            )
            parts += [markdown(dated), *([_plot(table, folder)] if table.plot else [])]
            versions = ", ".join(f"{name} {version}" for name, version in result.machine["versions"].items())
            machines.setdefault(f"{result.machine['hardware']}. {versions}.", {})[f"`{result.case}`"] = None
    parts += ["## Machines", *(f"{', '.join(cases)}: {machine}" for machine, cases in machines.items())]
    return "\n\n".join(parts) + "\n"


def _is_shown(table: Table) -> bool:
    cells = (cell for row in table.rows for cell in row.values())
    return table.title in _SHOWN or any(isinstance(cell, Figure) and cell.claim for cell in cells)


def write(results: list[Result], folder: Path, details: Path) -> Path:
    """Write the main page into `folder`, and all other tables into the folder `details`."""
    folder.mkdir(parents=True, exist_ok=True)
    (details / "details.md").write_text(_page([_DETAILS_HEAD], results, details, False), encoding="utf-8")
    path = folder / "benchmarks.md"
    path.write_text(
        _page([_HEAD.strip(), "## Targets", _targets(results)], results, folder, True), encoding="utf-8"
    )
    return path

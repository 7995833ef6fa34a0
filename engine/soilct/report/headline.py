"""A summary's main numbers, for a terminal."""

from typing import Any

from soilct.io.label_values import WHITE
from soilct.labels import PORE
from soilct_kernels.dual_labels import PORE_REGION


def headline(summary: dict[str, Any]) -> str:
    fractions, phase = (
        dict(summary.get("fractions", {"pore": summary["porosity"]})),
        summary.get("phase", PORE),
    )
    shares = {"porosity": fractions.pop("pore"), **fractions, "cSOCR": summary.get("csocr", {}).get("total")}
    # `measure --phase` may have measured roots, or a label that only its user knows the meaning of.
    is_pores = phase in (PORE, PORE_REGION, *WHITE)
    if not is_pores:
        if shares["porosity"] == summary["porosity"]:
            del shares["porosity"]
        shares[f"share of label {phase}"] = summary["porosity"]
    remarks = {"cSOCR": "  (a candidate region, not carbon content)"}
    if likely := summary.get("porosity_range"):
        remarks["porosity"] = (
            f"  (likely {likely[0]:.2%} to {likely[1]:.2%}, as calibrated on synthetic soil)"
        )
    lines = [
        f"{name:<22}{share:.2%}{remarks.get(name, '')}" for name, share in shares.items() if share is not None
    ]
    pores = summary.get("pores", {})
    for name in ("clusters", "gamma", "percolating_porosity", "mean_diameter", "critical_diameter"):
        if (value := pores.get(name)) is not None:
            unit = pores["units"][name]
            text = {"count": f"{value:,}", "share": f"{value:.2%}", "1": f"{value:.4g}"}
            shown = (name if is_pores else name.replace("porosity", "share")).replace("_", " ")
            lines.append(f"{shown:<22}{text.get(unit, f'{value:.4g} {unit}')}")
    for name in ("biopores", "roots"):
        if tubes := summary.get(name):
            lines.append(f"{name:<22}{tubes['share']:.2%}")
    for name, unit in summary.get("flow", {}).get("units", {}).items():
        value = summary["flow"][name]
        found = "undefined" if value is None else f"{value:.4g} {unit}".removesuffix(" 1")
        lines.append(f"{name.replace('_', ' '):<21} {found}")
    return "\n".join(lines)


def study_headline(groups: list[dict[str, Any]]) -> str:
    """The porosity of each group."""
    rows, lines = [row for row in groups if row["measure"] == "porosity" and row["n"]], []
    for row in rows:
        interval = f", 95% interval {row['ci_low']:.2%} to {row['ci_high']:.2%}" if row["n"] > 1 else ""
        lines.append(f"{row['group']:<21} porosity {row['mean']:.2%}, n = {row['n']}{interval}")
    return "\n".join(lines + [f"{row['test']}: p = {row['p_value']:.2g}" for row in rows[:1] if row["test"]])

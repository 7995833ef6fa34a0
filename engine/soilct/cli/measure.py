from typing import Any

from soilct.cli import _groups as groups
from soilct.cli import options


@groups.offering(
    groups.reading_labels, groups.opening, groups.region, groups.measuring, groups.device, groups.job
)
def measure(source: options.Labels, out: options.SummaryFolder, **typed: Any) -> None:
    """Measure the pores of any label volume. Repeat the command to resume."""
    from soilct.commands.measure import measure
    from soilct.report.headline import headline

    summary = measure(source, out, **typed)
    if not typed["quiet"]:
        print(headline(summary))

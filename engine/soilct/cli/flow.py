from typing import Any

from soilct.cli import _groups as groups
from soilct.cli import options


@groups.offering(
    groups.reading_labels, groups.opening, groups.region, groups.flowing, groups.device, groups.alone
)
def flow(source: options.Labels, out: options.SummaryFolder, **typed: Any) -> None:
    """Find the tortuosity factor and the permeability of the pores of any label volume."""
    from soilct.commands.flow import flow
    from soilct.report.headline import headline

    summary = flow(source, out, **typed)
    if not typed["quiet"]:
        print(headline(summary))

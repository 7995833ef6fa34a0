"""Which of the headers in a folder belong to a scan, and what they mean for it."""

import math
import os
from pathlib import Path

from soilct.errors import InputError
from soilct.io.series import listed
from soilct.io.sidecars import SUFFIXES, Sidecar
from soilct.io.units import format_voxel_size
from soilct.io.volume import Volume, describe

MOST_HEADERS = 500


class Headers:
    """The scanners' headers in a folder, most trusted first, or only the one that the user chose."""

    def __init__(self, folder: Path, chosen: Path | None = None) -> None:
        self.folder, self.chosen = folder, chosen
        self.names = sorted(os.listdir(folder))
        paths = [folder / name for name in self.names if not name.startswith(".")]
        paths = [path for path in paths if path.suffix.lower() in SUFFIXES and path.is_file()]
        paths = [path for path in paths if os.access(path, os.R_OK)][:MOST_HEADERS]
        loaded = [Sidecar.load(path) for path in ([chosen] if chosen else paths)]
        loaded = [header for header in loaded if header.kind != ".log" or header.is_bruker]
        if chosen and not loaded:
            raise InputError(f"{chosen} is not a Bruker log: it has no [Reconstruction] section.")
        self.sidecars = sorted(loaded, key=lambda header: SUFFIXES.index(header.kind))
        self.unrelated: list[Sidecar] = []

    def narrow(self, name: str, strictly: bool = False) -> None:
        """Keep the headers named after the file `name`. If there is none, keep all, unless `strictly`."""
        own = [header for header in self.sidecars if header.is_named_after(name)]
        exact = [header for header in own if header.is_named_after(name, exactly=True)]
        if strictly and not own:
            self.unrelated = self.sidecars
        if own or strictly:
            self.sidecars = exact or own

    def described_file(self) -> Path | None:
        """The volume file of the chosen header, or None if it goes with a folder of slices."""
        header = self.sidecars[0]
        if header.kind == ".log" or "file2" in header.sections:
            return None
        present = {name.casefold(): name for name in self.names}
        # A renamed pair keeps its old name inside the header.
        wanted = [header.volume_name, f"{header.path.stem}.vol", f"{header.path.stem}.raw", header.path.stem]
        for name in wanted:
            found = name if name in self.names else present.get(name.casefold())
            if found and Path(found).suffix.lower() not in SUFFIXES and (self.folder / found).is_file():
                if header.kind in (".xtekct", ".pca"):
                    self.sidecars = Headers(self.folder).sidecars
                    self.narrow(found, strictly=True)
                return self.folder / found
        if header.kind in (".pcr", ".vgi"):
            layout = header.layout()
            raise InputError(
                f"{header.path} describes {wanted[0] or wanted[1]} ({describe(layout.shape, layout.dtype)}), "
                "which is not in its folder."
            )
        return None

    def layout_header(self) -> Sidecar | None:
        return next((header for header in self.sidecars if header.kind in (".pcr", ".vgi")), None)

    def reconstruction_prefixes(self) -> list[str]:
        """How Bruker's reconstructed slices are named, which tells them from its projections."""
        stems = [header.path.stem for header in self.sidecars if header.kind == ".log"]
        return [stem for stem in stems if self.chosen or "_rec" in stem.lower()]

    def refuse_projections(self, volume: Volume, first: str) -> None:
        if "_rec" in first.lower():
            return
        logs = [header for header in self.sidecars if header.kind == ".log"]
        reasons = [
            f"their number and size are those of the projections in {header.path.name}"
            for header in self.sidecars
            if header.matches_projections(volume.shape)
        ]
        if logs and not any("reconstruction" in log.sections for log in logs):
            reasons = [f"{logs[0].path.name} shows no reconstruction"]
        if reasons:
            raise InputError(
                f"The images in {self.folder} are projections, not reconstructed slices: {reasons[0]}. "
                "Reconstruct the scan, and give the folder of its slices."
            )

    def calibrate(self, volume: Volume) -> None:
        """Give `volume` the voxel size of the most trusted kind of header that states one."""
        for kind in SUFFIXES:
            sizes = {size: one for one in self.sidecars if one.kind == kind and (size := one.voxel_size())}
            if len(sizes) > 1:
                claims = listed(
                    f"{one.path.name} says {format_voxel_size(size)}" for size, one in sizes.items()
                )
                raise InputError(f"The headers in {self.folder} disagree: {claims}. Pass --voxel-size.")
            for size, header in sizes.items():
                if (own := volume.voxel_size) and not math.isclose(own[2], size[2], rel_tol=0.01):
                    volume.notes.append(
                        f"{header.path.name} gives a voxel size of {format_voxel_size(size)}, which is used, "
                        f"but the images say {format_voxel_size(own)}."
                    )
                if (expected := header.reconstructed_shape()) and expected != volume.shape:
                    volume.notes.append(
                        f"{header.path.name} describes {describe(expected)} voxels, but the scan has "
                        f"{describe(volume.shape)}. If it was resized and not only cropped, pass --voxel-size."
                    )
                volume.voxel_size, volume.voxel_size_source = size, header.path.name
                return
        if self.unrelated and not volume.voxel_size:
            names = listed(header.path.name for header in self.unrelated)
            volume.notes.append(f"No voxel size was taken from {names}, whose name differs from the scan's.")

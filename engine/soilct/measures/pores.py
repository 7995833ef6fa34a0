"""The measures of a label volume, as a few passes of a job."""

import math
from typing import Any

import numpy as np

from soilct.io.volume import Volume
from soilct.jobs.job import Job
from soilct.measures import result, tally
from soilct.measures.critical import critical_level
from soilct.measures.distances import Nearness, ToWalls
from soilct.measures.options import MeasureOptions
from soilct.measures.packing import Packing, ring_width
from soilct.measures.shapes import Shapes
from soilct.measures.sizes import Painting
from soilct.measures.source import CSOCR
from soilct.measures.surfaces import BOTTOM, TOP, FindingSurfaces
from soilct.measures.workspace import PHASE, SOIL
from soilct_kernels import topology
from soilct_kernels.distance import CAP, Metric

# Pores that are fewer voxels across lie at the limit of resolution.
_RESOLVED = 4


def square_bytes(volume: Volume) -> int:
    """The size of a squared distance, which unequal sides of the voxels can double."""
    return np.dtype(Metric.of(volume.spacing).dtype).itemsize


class Measurement:
    """Counts the labels when it is made, and measures the rest in `finish`.

    Attributes
    ----------
    voxels : dict
        The voxels of each of the labels' masks.
    deepest, radii
        Once it is finished: how far the soil's surfaces reach, and the histogram of local thickness.
    """

    def __init__(self, job: Job, packing: Packing, options: MeasureOptions | None = None) -> None:
        labels, volume = packing.labels, packing.labels.volume
        self.job, self.labels, self.space = job, labels, packing.space
        self.options = options or MeasureOptions()
        self.deepest: tuple[int, ...] | None = None
        self.radii = np.zeros(0, np.int64)
        self.spacing, self.voxel = volume.spacing, min(volume.spacing)
        self.values = result.undefined(volume.voxel_size is not None)
        self.note = self.values["notes"].append

        by_slice, by_ring = [], 0
        for record in packing.run(job):
            by_slice.append(record["by_slice"])
            by_ring += record["by_ring"]
        self.by_slice = dict(zip(labels.masks, np.concatenate(by_slice, axis=1), strict=True))
        self.by_ring = dict(zip(labels.masks, np.asarray(by_ring), strict=True))
        self.voxels = {name: int(counts.sum()) for name, counts in self.by_slice.items()}

    def finish(self) -> dict[str, Any]:
        if not self.voxels[SOIL]:
            self.note("There is no soil, so nothing was measured.")
            return self.values
        self._profiles()
        if not self.labels.volume.contiguous:
            self.note("The slices are a sampled series, not neighbours, so the 3D measures are undefined.")
            return self.values
        self.values["soil_volume"] = self.voxels[SOIL] * math.prod(self.spacing)
        self.values["diameter_cap"] = 2 * CAP * self.voxel
        self.deepest = deepest = self.surfaces()
        self._shapes(self._soil, deepest)
        if self.voxels[PHASE]:
            self._distances()
            self._diameters(deepest)
        else:
            self.note("There are no pores, so gamma, diameters and distances to a pore are undefined.")
        self._size_classes()
        return self.values

    @property
    def _soil(self) -> range:
        first, last = np.flatnonzero(self.by_slice[SOIL])[[0, -1]].tolist()
        return range(first, last + 1)

    def _size_classes(self) -> None:
        edges = self.options.edges(self.labels.volume)
        diameters = 2 * self.voxel * self.space.metric.lengths[: len(self.radii)]
        counts = np.bincount(
            np.searchsorted(edges, diameters * (1 + 1e-9), "right"), self.radii, len(edges) + 1
        )
        self.values["size_classes"] = {"edges": edges, "porosity": (counts / self.voxels[SOIL]).tolist()}
        least, unit = _RESOLVED * max(self.spacing), self.values["units"]["length"]
        if (narrow := self.radii[diameters < least].sum() / max(self.voxels[PHASE], 1)) > 0.5:
            self.note(
                f"{narrow:.0%} of the pore volume is under {least:g} {unit} across, at the limit of "
                "resolution. The porosity and the pore sizes then depend much on the voxel size."
            )

    def _profiles(self) -> None:
        labels, volume = self.labels, self.labels.volume
        for name, counts, describe, side in (
            ("by_depth", self.by_slice, result.by_depth, self.spacing[0] * volume.step),
            ("by_radius", self.by_ring, result.by_radius, ring_width(volume.shape, self.spacing)),
        ):
            classes = {each: counts[labels.mask_of(each)] for each in labels.classes}
            self.values[name] = describe(counts[SOIL], classes, side)

    def surfaces(self) -> tuple[int, ...] | None:
        """Return how many slices from each end of the volume the soil's surface reaches."""
        soil = self._soil
        if len(soil) == 1:
            self.note(
                "The soil is one slice: the measures are those of a prism, and percolation is undefined."
            )
            return None
        if blank := len(soil) - np.count_nonzero(self.by_slice[SOIL]):
            self.note(f"Slices without soil cut every cluster, so nothing percolates. There are {blank:,}.")
        return tuple(
            record["deepest"] for record in FindingSurfaces(self.space, self.by_slice[SOIL]).run(self.job)
        )

    def _shapes(self, soil: range, deepest: tuple[int, ...] | None) -> None:
        values, volume = self.values, math.prod(self.spacing)
        shapes = Shapes(
            self.space, [name for name in ("organic", CSOCR) if name in self.voxels], soil, deepest
        )
        patterns = np.sum([record["patterns"] for record in shapes.run(self.job)], axis=0)
        for name in shapes.others:
            values["sizes"][name] = result.sizes(self.space.clusters(shapes.name, name), volume)
        pores = self.space.clusters(shapes.name, PHASE)
        values["sizes"]["pore"] = result.sizes(pores, volume)
        values["clusters"], values["euler"] = values["sizes"]["pore"]["count"], int(patterns[0])
        if values["clusters"]:
            values["gamma"] = pores.sum_of_squares / self.voxels[PHASE] ** 2
        if deepest:
            values["percolating_porosity"] = pores.percolating_voxels / self.voxels[SOIL]
        values["surface_area"] = float(patterns[1:] @ topology.crofton_weights(self.spacing))
        values["specific_surface_area"] = values["surface_area"] / values["soil_volume"]

    def lengths(self, counts: np.ndarray, what: str, factor: int = 1) -> dict[str, Any] | None:
        described = result.lengths(counts, self.space.metric.lengths, self.voxel, factor)
        if described and described["share_at_cap"]:
            cap = f"{described['cap']:g} {self.values['units']['length']}"
            self.note(
                f"{100 * described['share_at_cap']:.3g}% of the {what} reach the cap of {cap} and count as "
                "that, so their mean is a lower bound."
            )
        return described

    def _distances(self) -> None:
        distances = self.values["distance_to_pore"]
        if masks := [name for name in distances if self.voxels.get(name)]:
            records = Nearness(self.space, masks).run(self.job)
            for name in masks:
                distances[name] = self.lengths(tally.total(records, name), f"distances from {name} to a pore")

    def _diameters(self, deepest: tuple[int, ...] | None) -> None:
        values, records = self.values, ToWalls(self.space, deepest).run(self.job)
        widest, reach = (np.concatenate([record[name] for record in records]) for name in ("widest", "reach"))
        painting = Painting(self.space, reach, keep=self.options.everything)
        self.radii = radii = tally.total(painting.run(self.job), "levels")
        values["diameters"] = self.lengths(radii, "pore diameters", 2)
        values["mean_diameter"] = values["diameters"]["mean"]
        if deepest and values["percolating_porosity"]:
            # A sphere on its way through visits every slice between the two surfaces.
            bound = widest[deepest[TOP] : len(widest) - deepest[BOTTOM]].min()
            levels = np.flatnonzero(tally.total(records, "levels")[: bound + 1])
            radius = self.space.metric.lengths[critical_level(self.job, self.space, levels, deepest)]
            values["critical_diameter"] = float(2 * radius * self.voxel)
            if radius >= CAP:
                self.note("The critical diameter reaches the cap, so it is a lower bound.")
        elif deepest:
            self.note("No pore joins the top of the soil to its bottom, so there is no critical diameter.")

"""A label volume, and what its values stand for."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from soilct.errors import InputError
from soilct.io.volume import Volume
from soilct.labels import OUTSIDE
from soilct.measures.workspace import PHASE, SOIL
from soilct_kernels import bits
from soilct_kernels.dual_labels import AWAY, NEAR

CSOCR = "csocr"


def check_whole(volume: Volume, labels: np.ndarray) -> None:
    """Refuse values that cannot be labels. NaN stands for no data."""
    if labels.dtype.kind == "f" and ((np.floor(labels) < labels) | np.isinf(labels)).any():
        raise InputError(f"{volume.name} holds fractions or infinities, not labels: segment it first")


@dataclass(frozen=True)
class Labels:
    """A volume of labels, of which `phase` is measured as the pores.

    Attributes
    ----------
    classes : dict
        The label of each class whose share is reported. None stands for all soil but `phase`.
    zero_is_outside : bool
        Whether 0 is left out of the soil.
    core : Volume or None
        A mask, of the same shape or of one slice, outside which nothing is soil.
    dual : Volume or None
        The sub-regions of dual segmentation.
    region : callable or None
        Takes the shape of some slices and the number of the first, and gives their region of interest.
    key : str
        What the labels depend on, where that can change within a job.
    """

    volume: Volume
    phase: int
    classes: dict[str, int | None]
    zero_is_outside: bool = True
    core: Volume | None = None
    dual: Volume | None = None
    region: Callable[[tuple[int, ...], int], np.ndarray] | None = None
    key: str = ""

    @property
    def spacing(self) -> tuple[float, ...]:
        return self.volume.spacing

    @property
    def volumes(self) -> list[Volume]:
        return [volume for volume in (self.volume, self.core, self.dual) if volume is not None]

    @property
    def masks(self) -> list[str]:
        """The names of the masks that `pack` makes. The soil comes first."""
        others = [name for name, label in self.classes.items() if label != self.phase]
        return [SOIL, PHASE, *others, *([] if self.dual is None else [CSOCR])]

    def mask_of(self, name: str) -> str:
        """The mask that holds a class."""
        return PHASE if self.classes[name] == self.phase else name

    def read(self, slices: range) -> dict[str, np.ndarray]:
        """Read the voxels that `pack` takes."""
        read = {"labels": self.volume.read(slices.start, slices.stop)}
        if self.dual is not None:
            read["dual"] = self.dual.read(slices.start, slices.stop)
        if self.core is not None:
            core = self.core.read(0, 1) if len(self.core) == 1 else self.core.read(slices.start, slices.stop)
            read["core"] = np.broadcast_to(core, read["labels"].shape)
        if self.region is not None:
            read["core"] = self.region(read["labels"].shape, slices.start) & (read.get("core", 1) > 0)
        return read

    def pack(
        self, labels: np.ndarray, dual: np.ndarray | None = None, core: np.ndarray | None = None
    ) -> list[np.ndarray]:
        """Return the bit planes of each of `masks`."""
        check_whole(self.volume, labels)
        soil = bits.pack(labels != OUTSIDE if self.zero_is_outside else labels == labels)
        if labels.dtype.kind == "f":
            soil &= bits.pack(labels == labels)
        if core is not None:
            soil &= bits.pack(core > 0)
        phase = soil & bits.pack(labels == self.phase)
        planes = [soil, phase]
        for label in self.classes.values():
            if label != self.phase:
                planes.append(soil & (~phase if label is None else bits.pack(labels == label)))
        if dual is not None:
            planes.append(soil & bits.pack((dual == NEAR) | (dual == AWAY)))
        return planes

"""What the values of a set of masks mean: pore and solid, or phase numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from soilct.errors import InputError
from soilct.io.series import listed
from soilct.labels import DENSE, MATRIX, PORE
from soilct.learning import pictures
from soilct.learning.pictures import Picture

_WHITES = (255, 65535)
_RULE = "A mask is 0 with 255 for pore, or 0 unlabelled, 1 pore, 2 organic, 3 matrix and 4 dense mineral"


def parse_zero(zero: str | None) -> str | None:
    """Check the value of `--zero`."""
    word = zero and zero.strip().lower().replace("unlabeled", "unlabelled").replace("outside", "unlabelled")
    if word not in (None, "solid", "unlabelled"):
        raise InputError(f"--zero must be solid or unlabelled, not {zero!r}")
    return word


def read_masks(masks: Sequence[Picture]) -> list[np.ndarray]:
    try:
        return pictures.read(masks)
    except InputError as error:
        name, colour, _ = str(error).partition(" is a colour image")
        if colour:
            raise InputError(
                f"{name} is in colour. Save its label values as an 8-bit TIFF. {_RULE}"
            ) from error
        raise


def _top(values: np.ndarray, mask: Picture) -> int:
    """The largest value of a mask, whose values must all be of one kind."""
    top, whole = values.max(), values.dtype.kind in "bu"
    if top in _WHITES:
        valid = np.count_nonzero(values) == np.count_nonzero(values == top)
    else:
        valid = top <= DENSE and (whole or (values.min() >= 0 and not (values % 1).any()))
    if valid:
        return int(top)
    found = np.unique(values).tolist()
    hint = ""
    if found in ([0, 1, 255], [1, 255]):
        hint = ". In napari, paint pores with label 255"
    elif len(found) > 8:
        hint = ". If it is a grey image, the arguments are swapped; a resized mask must not be interpolated"
    elif mask.volume.name.lower().endswith(".png"):
        hint = ". Fiji saves a PNG as it is displayed: save a TIFF"
    raise InputError(f"{mask} holds the values {listed(f'{value:g}' for value in found)}. {_RULE}{hint}")


@dataclass(frozen=True)
class Coding:
    """The masks are `binary`, as `witness` shows, or else phase numbers. `zero` is the user's word."""

    binary: bool
    witness: Picture
    zero: str | None

    def phases(self, values: np.ndarray, mask: Picture) -> np.ndarray:
        """Phase numbers as uint8. The solid of a binary mask becomes matrix."""
        top = _top(values, mask)
        if self.binary and top == 1 and self.zero != "solid":
            raise InputError(
                f"{mask} holds only 0 and 1, but {self.witness} is 0 and 255. "
                "If 1 is pore and 0 is solid, give --zero solid"
            )
        if top > 1 and self.binary != (top in _WHITES):
            binary, phases = (self.witness, mask) if self.binary else (mask, self.witness)
            raise InputError(f"{binary} is 0 and 255, but {phases} holds phase numbers. Use one kind for all")
        if self.binary:
            return (values == 0).view(np.uint8) * np.uint8(MATRIX - PORE) + np.uint8(PORE)
        return values.astype(np.uint8, copy=False)


def find_coding(masks: Sequence[Picture], zero: str | None) -> Coding:
    """Read masks until one shows their kind. Masks of only 0 and 1 need `zero`, unless a run wrote them."""
    if masks[0].volume.name.endswith("phases.ome.zarr"):
        return Coding(False, masks[0], zero)
    doubtful, size = None, pictures.batch_size(masks)
    for first in range(0, len(masks), size):
        batch = masks[first : first + size]
        for mask, values in zip(batch, read_masks(batch), strict=True):
            top = _top(values, mask)
            if top > 1:
                return Coding(top in _WHITES, mask, zero)
            doubtful = doubtful or (mask if top else None)
    if zero is None:
        held = "0 and 1" if doubtful else "0"
        raise InputError(
            f"{doubtful or masks[0]} holds only {held}: is 0 solid, or unlabelled? "
            "Give --zero solid or --zero unlabelled"
        )
    return Coding(zero == "solid", doubtful or masks[0], zero)

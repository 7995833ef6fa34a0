"""Grey slices to phase labels, in tiles that leave no seams."""

import copy
import os
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from soilct.denoise import denoise_slices
from soilct.errors import InputError
from soilct.unet.model import Model
from soilct.unet.spec import ModelSpec
from soilct.unet.tiles import Tile, plan_tiles
from soilct_kernels import threads
from soilct_kernels.backend import Array, array_module, on_device

PRECISIONS = ("float32", "bfloat16", "float16")
# Pixels in one call of the network on a GPU.
_GPU_PIXELS = 2**24


def precision_for(device: str) -> str:
    """Half precision where the hardware gains from it, unless SOILCT_PRECISION names one."""
    forced = os.environ.get("SOILCT_PRECISION")
    if forced:
        if forced not in PRECISIONS:
            raise InputError(f"SOILCT_PRECISION is {forced!r}; it must be one of {', '.join(PRECISIONS)}")
        return forced
    if device == "cuda" and torch.cuda.is_available():
        return "float16" if torch.cuda.get_device_capability() >= (7, 0) else "float32"
    return "bfloat16" if torch.cpu._is_avx512_bf16_supported() else "float32"


def _planes(grey: Array, spec: ModelSpec, lone: bool) -> list[Array]:
    """The input channels, each (n, H, W)."""
    context = 0 if lone else spec.context
    count = len(grey) - 2 * context
    planes = []
    if "raw" in spec.inputs:
        planes += [grey if lone else grey[z : z + count] for z in range(2 * spec.context + 1)]
    if "mmlfr" in spec.inputs:
        planes.append(denoise_slices(grey[context : context + count], spec.mmlfr, spec.tiling))
    return planes


def _interleave(planes: list[Array], shape: tuple[int, ...]) -> Array:
    """Channels last, padded to `shape`. Matrix is 0, so that zero padding reads as plain matrix."""
    xp = array_module(planes[0])
    count, height, width = planes[0].shape
    images = xp.zeros((*shape, len(planes)), xp.float32)
    for channel, plane in enumerate(planes):
        xp.subtract(plane, xp.float32(1), out=images[:count, :height, :width, channel])
    return images


def network_input(grey: Array, spec: ModelSpec, lone: bool = False) -> Array:
    """The network's (n, H, W, C) input for slices on the air-0, matrix-1 scale.

    `grey` holds `spec.context` extra slices at each end, unless each slice is `lone`.
    """
    planes = _planes(grey, spec, lone)
    return _interleave(planes, planes[0].shape)


def as_tensor(images: Array) -> Tensor:
    """View (n, H, W, C) memory as a channels-last tensor, by DLPack and with no copy."""
    return torch.from_dlpack(images).permute(0, 3, 1, 2)


class Segmenter:
    """A model made ready for slices of one shape on one device.

    The tile and the batch are fixed by the slice shape, since rounding can depend on both.
    """

    def __init__(self, model: Model, device: str, slice_shape: tuple[int, ...]) -> None:
        self.spec = model.spec
        self.precision = precision_for(device)
        self._dtype = getattr(torch, self.precision)
        self._network = copy.deepcopy(model.network).eval().requires_grad_(False).to(self._dtype)
        self.tile_shape, self._tiles = plan_tiles(slice_shape, self.spec, device)
        self.batch = min(16, max(1, _GPU_PIXELS // int(np.prod(self.tile_shape)))) if device == "cuda" else 1

    def phases(self, grey: Array, mask: Array, lone: bool = False) -> Array:
        """Label the slices that `mask` covers, with 0 outside it. `grey` is as for `network_input`."""
        xp = array_module(grey)
        labels = xp.zeros(mask.shape, xp.uint8)
        margin = 0 if lone else 2 * self.spec.context

        def label_batch(first: int) -> None:
            batch = slice(first, first + self.batch)
            if not mask[batch].any():
                return
            planes = _planes(grey[first : batch.stop + margin], self.spec, lone)
            each(lambda tile: self._label_tile(planes, mask[batch], labels[batch], tile), self._tiles)

        each: Callable = (lambda work, items: list(map(work, items))) if on_device(grey) else threads.map
        torch_threads = torch.get_num_threads()
        try:
            each(label_batch, range(0, len(mask), self.batch))
        finally:
            torch.set_num_threads(torch_threads)
        return labels

    def _label_tile(self, planes: list[Array], mask: Array, labels: Array, tile: Tile) -> None:
        inside = mask[:, *tile.kept]
        if not inside.any():
            return
        images = _interleave([plane[:, *tile.seen] for plane in planes], (self.batch, *self.tile_shape))
        found = array_module(images).from_dlpack(self._classify(as_tensor(images)))
        labels[:, *tile.kept] = found[: len(mask), *tile.kept_within] * inside

    def _classify(self, images: Tensor) -> Tensor:
        # One thread a tile scales better than threads within a layer, and always rounds alike.
        torch.set_num_threads(1)
        with torch.no_grad():
            logits = self._network.to(images.device)(images.to(self._dtype)).contiguous()
            best = logits[:, 0]
            labels = torch.full_like(best, self.spec.classes[0], dtype=torch.uint8)
            for index, phase in enumerate(self.spec.classes[1:], 1):
                labels.masked_fill_(logits[:, index] > best, phase)
                best = torch.maximum(best, logits[:, index])
        return labels

"""Grey slices to phase labels, in tiles that leave no seams."""

import copy
import math
import os
import threading
from collections.abc import Callable
from functools import cache, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from llvmlite import binding as llvm
from torch import Tensor

from soilct import device as devices
from soilct.errors import InputError, RunError
from soilct.unet.model import Model
from soilct.unet.networks import one_thread
from soilct.unet.spec import LONE, ModelSpec
from soilct.unet.tiles import Tile, plan_tiles
from soilct_kernels import threads
from soilct_kernels.backend import Array, array_module, on_device
from soilct_kernels.denoise import denoise_slices
from soilct_kernels.scores import BFLOAT16, NOT_FINITE, best_labels, interleave

PRECISIONS = ("float32", "bfloat16", "float16")
# The most pixels of input and labelled slices in one call of the network on a GPU.
_GPU_PIXELS, _GPU_SLICES = 2**24, 16
_DLPACK_CUDA = 2


@cache
def _has_bfloat16() -> bool:
    return bool(llvm.get_host_cpu_features().get("avx512bf16"))


def precision_for(device: str) -> str:
    """Half precision where the hardware gains from it, unless SOILCT_PRECISION names one."""
    forced = os.environ.get("SOILCT_PRECISION")
    if forced:
        if forced not in PRECISIONS:
            raise InputError(f"SOILCT_PRECISION is {forced!r}; it must be one of {', '.join(PRECISIONS)}")
        return forced
    if device == "cuda" and torch.cuda.is_available():
        return "float16" if torch.cuda.get_device_capability() >= (7, 0) else "float32"
    return "bfloat16" if _has_bfloat16() else "float32"


def _channels(raw: list[Array], spec: ModelSpec) -> list[Array]:
    """The input channels, each (n, H, W), from a group's slices with their neighbours in order of depth."""
    planes, own = raw[: spec.raw_channels], raw[spec.context : spec.context + spec.slices]
    if "mmlfr" in spec.inputs:
        mean = own[0] + own[1] if len(own) > 1 else own[0].copy()
        for plane in own[2:]:
            mean += plane
        mean *= np.float32(1 / len(own))
        planes.append(denoise_slices(mean, spec.mmlfr, spec.tiling))
    return planes


def _planes(grey: Array, spec: ModelSpec, lone: bool) -> list[Array]:
    span = len(grey) - 2 * spec.context
    return _channels(
        [grey if lone else grey[z : z + span : spec.slices] for z in range(spec.stacking.depth)], spec
    )


def network_input(grey: Array, spec: ModelSpec, lone: bool = False) -> Array:
    """The network's (n, H, W, C) input for slices on the air-0, matrix-1 scale.

    `grey` holds n groups of slices, and `spec.context` more at each end, unless each slice is `lone`.
    """
    planes = _planes(grey, spec, lone)
    return interleave(planes, planes[0].shape)


def stacks_input(stacks: Array, spec: ModelSpec) -> Array:
    """As `network_input`, for groups (n, depth, H, W) that each have their own neighbours."""
    return interleave(_channels([stacks[:, z] for z in range(stacks.shape[1])], spec), stacks[:, 0].shape)


def as_tensor(images: Array) -> Tensor:
    """View (n, H, W, C) memory as a channels-last tensor, by DLPack and with no copy."""
    if images.__dlpack_device__()[0] == _DLPACK_CUDA and not torch.cuda.is_available():
        raise InputError(
            f"torch {torch.__version__} cannot use the GPU: install a build of torch for this driver's "
            "CUDA version, or give --device cpu"
        )
    return torch.from_dlpack(images).permute(0, 3, 1, 2)


def try_gpu() -> None:
    """Raise whatever keeps torch from convolving an array of CuPy's."""
    images = as_tensor(devices.module("cuda").ones((1, 8, 8, 8), np.float32))
    torch.conv2d(images, images[..., :3, :3]).sum().item()


class _Call(NamedTuple):
    """One call of the network. It keeps so many `slices` of each group, but for the first `skipped`."""

    planes: list[Array]
    slices: int
    skipped: int
    mask: Array
    labels: Array
    tile: Tile


class Segmenter:
    """A model made ready for slices of one shape on one device.

    Only the rows and columns in `window` are labelled. The tile, and the `batch` of groups in one call,
    are fixed by its shape, since rounding can depend on both.
    """

    def __init__(
        self, model: Model, device: str, slice_shape: tuple[int, ...], window: tuple[slice, ...] = np.s_[:, :]
    ) -> None:
        self.spec, self.precision = model.spec, precision_for(device)
        self._model, self._networks, self._copying = model, dict[str, Any](), threading.Lock()
        self._window = slice(None), *window
        shape = tuple(len(range(side)[part]) for side, part in zip(slice_shape, window, strict=True))
        self.tile_shape, self._tiles = plan_tiles(shape, self.spec, device)
        most = min(_GPU_SLICES // self.spec.slices, _GPU_PIXELS // math.prod(self.tile_shape))
        self.batch = max(1, most) if device == "cuda" else 1

    def phases(self, grey: Array, mask: Array, lone: bool = False, first: int = 0) -> Array:
        """Label the slices that `mask` covers, which begin at slice `first` of the scan, with 0 outside it.

        `grey` is as for `network_input`. Scores that overflow in half precision are made again in float32.
        """
        whole = array_module(grey).zeros(mask.shape, np.uint8)
        grey, mask, labels = grey[self._window], mask[self._window], whole[self._window]
        slices, context = LONE if lone else self.spec.stacking
        size = self.batch * slices

        def call(start: int) -> list[_Call]:
            own = slice(max(start, 0), start + size)
            # A GPU is not asked, since waiting for its answer costs more than an empty batch.
            tiles = [tile for tile in self._tiles if on_device(mask) or mask[own, *tile.kept].any()]
            seen = grey[start + first % slices :][: size + 2 * context]
            planes = _planes(seen, self.spec, lone) if tiles else []
            return [_Call(planes, slices, own.start - start, mask[own], labels[own], tile) for tile in tiles]

        each: Callable = (lambda work, items: list(map(work, items))) if on_device(grey) else threads.map
        with one_thread():
            calls = list(chain.from_iterable(each(call, range(-(first % slices), len(mask), size))))
            for precision in dict.fromkeys([self.precision, "float32"]):
                each(partial(self._label, precision), calls)
                if not whole.size or int(whole.max()) < NOT_FINITE:
                    return whole
                calls = [it for it in calls if int(it.labels[:, *it.tile.kept].max()) == NOT_FINITE]
        raise RunError(f"the network's scores are not finite near slice {first}, even in float32")

    def _network(self, precision: str, device: torch.device) -> Any:
        with self._copying:
            if precision not in self._networks:
                network = copy.deepcopy(self._model.network).eval().requires_grad_(False)
                self._networks[precision] = network.to(device, getattr(torch, precision))
        return self._networks[precision]

    def _label(self, precision: str, call: _Call) -> None:
        torch.set_num_threads(1)  # Each thread of the pool has its own setting.
        xp, tile, classes = array_module(call.mask), call.tile, self.spec.classes
        seen = [plane[:, *tile.seen] for plane in call.planes]
        dtype, as_bits = getattr(torch, precision), precision == "bfloat16" and not on_device(call.mask)
        images = as_tensor(
            interleave(seen, (self.batch, *self.tile_shape), BFLOAT16 if as_bits else np.float32)
        )
        images = images.view(dtype) if as_bits else images.to(dtype)
        with torch.no_grad():
            cells = self._network(precision, images.device).cells(images)
            scores = cells.permute(0, 2, 3, 1).unflatten(3, (-1, 4 * len(classes)))[:, :, :, : call.slices]
            scores = (scores.view(torch.int16) if as_bits else scores.float()).contiguous()
        found = best_labels(xp.from_dlpack(scores), classes)[call.skipped :][: len(call.mask)]
        xp.multiply(found[:, *tile.kept_within], call.mask[:, *tile.kept], out=call.labels[:, *tile.kept])

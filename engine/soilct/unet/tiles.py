"""How a slice is cut for the network, and the memory that takes. Needs no torch."""

import math
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import product
from pathlib import Path

from soilct.unet.spec import ModelSpec
from soilct_kernels.denoise import denoise_memory

# A tile has at most the area of a square with this side. A GPU takes whole slices.
SIDE, _SIDE_ON_GPU = 992, 3072
# What importing torch takes, by its build, and then its kernels.
_TORCH_IMPORT_BYTES = {"cpu": 200_000_000, "cuda": 600_000_000}
_TORCH_KERNEL_BYTES = {"cpu": 60_000_000, "cuda": 900_000_000}


@dataclass(frozen=True)
class Tile:
    """The window of a slice that the network sees, and the part of it whose labels are kept."""

    seen: tuple[slice, slice]
    kept: tuple[slice, slice]

    @property
    def kept_within(self) -> tuple[slice, ...]:
        pairs = zip(self.kept, self.seen, strict=True)
        return tuple(slice(kept.start - seen.start, kept.stop - seen.start) for kept, seen in pairs)


def footprint(spec: ModelSpec) -> tuple[int, int]:
    """The network's coarsest stride, and how far a label looks, in pixels."""
    if spec.architecture == "compact":
        return 16, 64
    stride = 16 * round(1 / spec.scale)
    return stride, 8 * stride


def _cut(length: int, stride: int, reach: int, count: int) -> tuple[int, list[tuple[slice, slice]]]:
    """So many equal windows on the stride's grid, which overlap by twice the reach."""
    padded = math.ceil(length / stride) * stride
    side = math.ceil((padded + 2 * reach * (count - 1)) / count / stride) * stride
    starts = [min(index * (side - 2 * reach), padded - side) for index in range(count)]
    edges = [0, *(start + reach for start in starts[1:]), length]
    return side, [(slice(start, start + side), slice(*edges[i : i + 2])) for i, start in enumerate(starts)]


def plan_tiles(shape: tuple[int, ...], spec: ModelSpec, device: str) -> tuple[tuple[int, int], list[Tile]]:
    """The tiles' common shape, and tiles whose kept parts equal the network's result on the whole slice."""
    stride, reach = footprint(spec)
    side = max(4 * reach, _SIDE_ON_GPU if device == "cuda" and spec.architecture == "compact" else SIDE)
    cuts = [
        [_cut(length, stride, reach, count) for count in range(1, 2 + (length - 1) // (side // 2))]
        for length in shape[-2:]
    ]
    # The overlap is labelled twice, so the cut with the fewest pixels is the fastest.
    (height, rows), (width, columns) = min(
        (
            pair
            for pair in product(*cuts)
            if math.prod(max(length, 4 * reach) for length, _ in pair) <= side**2
        ),
        key=lambda pair: math.prod(length * len(windows) for length, windows in pair),
    )
    return (height, width), [Tile((y[0], x[0]), (y[1], x[1])) for y in rows for x in columns]


def segment_memory(spec: ModelSpec, slice_shape: tuple[int, int]) -> int:
    """Bytes that one CPU thread needs to label one group of slices in float32, beyond its arguments."""
    # The compact network holds about six arrays of its top level at once.
    features = 6 * spec.widths[0] if spec.architecture == "compact" else 2600 * spec.scale**2
    per_pixel = 8 * spec.channels + features
    network = int(per_pixel * math.prod(plan_tiles(slice_shape, spec, "cpu")[0]))
    if "mmlfr" not in spec.inputs:
        return network
    return max(network, 8 * math.prod(slice_shape) + denoise_memory(slice_shape, spec.mmlfr, spec.tiling))


def torch_memory(device: str, imported: bool) -> int:
    """What torch adds to a process for as long as it lives."""
    if imported:
        return _TORCH_KERNEL_BYTES[device]
    # A build for CUDA loads its libraries even where there is no GPU.
    found = find_spec("torch")
    is_cuda = found and found.origin and any(Path(found.origin).parent.glob("lib/*torch_cuda*"))
    return _TORCH_IMPORT_BYTES["cuda" if is_cuda else "cpu"] + _TORCH_KERNEL_BYTES[device]

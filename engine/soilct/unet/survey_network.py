"""The survey's two small networks, which read any number of images of one scan together.

One finds the greys of air and matrix in windows at full resolution, and one the soil in coarse slices.
They run in float32 on the CPU, one thread to an image, so that every machine gets the same survey.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from soilct.unet.networks import kaiming_start, one_thread, rectified
from soilct_kernels import threads

_SHARES = np.concatenate([[0.0005, 0.002, 0.006], np.linspace(0.02, 0.98, 25), [0.994, 0.998, 0.9995]])
_HEADS, _CONTEXT = 8, 96
# No cell outweighs another by more than twice this, in logits, so that one artefact cannot set the scale.
_ATTENTION = 6
_BATCH_PIXELS = 100_000


@dataclass(frozen=True)
class Design:
    """Channels at strides 2, 4, 8 and so on; the level of the maps; how many maps and numbers come out."""

    name: str
    widths: tuple[int, ...]
    level: int
    maps: int
    numbers: int

    @property
    def weights(self) -> Path:
        return Path(__file__).with_name(f"{self.name}.safetensors")

    @property
    def stride(self) -> int:
        return 2 ** (self.level + 1)


# The maps are the phases, which serve only the training. The numbers are those of `levels`, then inversion.
SCALE = Design("scale", (16, 32, 48, 64), 2, 4, 5)
# The maps are the regions, then the presence of soil. The numbers are the kinds of scan, then inversion.
OUTLINE = Design("outline", (12, 24, 32, 48, 64), 0, 4, 4)


class Normalised(NamedTuple):
    """`images` (n, H, W, 3) and `quantiles` are free of gain and offset, which `centre` and `spread` hold."""

    images: np.ndarray
    quantiles: np.ndarray
    centre: float
    spread: float


def normalise(grey: np.ndarray) -> Normalised:
    """Make the channels of images (n, H, W) that are NaN where they have no data: grey, rank, and data."""
    known = ~np.isnan(grey)
    values = grey[known]
    values = np.sort(values[:: 1 + 2 * (len(values) // 400_000)]) if len(values) else np.zeros(1, np.float32)
    # Means of bands, since the quantiles of 8-bit data jump from one grey to the next.
    totals = np.concatenate([[0], values.cumsum(dtype=np.float64)])
    half = np.minimum(0.02, np.minimum(_SHARES, 1 - _SHARES) / 2)
    ends = np.interp(len(values) * (_SHARES + half * [[-1], [1]]), np.arange(len(totals)), totals)
    quantiles = (ends[1] - ends[0]) / (2 * half * len(values))
    centre = float(quantiles[len(quantiles) // 2])
    spread = (
        float(quantiles[-4] - quantiles[3] + quantiles[-6] - quantiles[1] + quantiles[-2] / 4) - centre / 4
    )
    spread = spread / 2 if spread > 1e-6 * abs(centre) else float(values[-1] - values[0]) or 1.0
    quantiles = np.arcsinh(3 * (quantiles - centre) / spread).clip(-6, 6).astype(np.float32)
    images = np.empty((*grey.shape, 3), np.float32)
    scaled = np.where(known, (grey - np.float32(centre)) * np.float32(3 / spread), np.float32(0))
    images[..., 0] = scaled = np.arcsinh(scaled).clip(-6, 6)
    # A table serves, as the rank is needed only roughly.
    steps = np.linspace(-6, 6, 1537)
    ranks = np.interp(steps, quantiles + 0.04 * (_SHARES - 0.5), 3 * _SHARES - 1.5).astype(np.float32)
    place = (scaled + 6) * 128
    below = np.minimum(place.astype(np.intp), 1535)
    images[..., 1] = (ranks[below] + np.diff(ranks)[below] * (place - below.astype(np.float32))) * known
    images[..., 2] = known
    return Normalised(images, quantiles, centre, spread)


class SurveyNetwork(nn.Module):
    """An encoder whose features are pooled by attention over all images, and a decoder that sees the pool."""

    def __init__(self, design: Design) -> None:
        super().__init__()
        widths, self.level = design.widths, design.level
        steps = list(zip(widths, widths[1:], strict=False))
        self.stem = nn.Conv2d(3, widths[0], 4, 2, 1)
        self.down = nn.ModuleList(
            nn.Sequential(rectified(fine, coarse, stride=2), rectified(coarse, coarse))
            for fine, coarse in steps
        )
        self.attention = nn.ModuleList(nn.Conv2d(width, _HEADS, 1) for width in widths[-2:])
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in steps[self.level :][::-1])
        self.up = nn.ModuleList(rectified(fine, fine) for fine, _ in steps[self.level :][::-1])
        self.deep = rectified(widths[-1], widths[-1])
        self.head = nn.Conv2d(widths[self.level], design.maps, 1)
        kaiming_start(self)
        self.pool = nn.Sequential(
            nn.Linear(_HEADS * sum(widths[-2:]) + len(_SHARES) + 1, _CONTEXT),
            nn.SiLU(),
            nn.Linear(_CONTEXT, _CONTEXT),
            nn.SiLU(),
        )
        self.inform = nn.Linear(_CONTEXT, widths[-1])
        self.head_of_scan = nn.Linear(_CONTEXT, design.numbers)
        with torch.no_grad():
            for layer in (*self.narrow, *self.attention, self.head):
                layer.weight *= 0.3

    def encode(self, images: Tensor) -> tuple[list[Tensor], Tensor, Tensor]:
        """The features of (n, 3, H, W), and each image's sums (n, heads, channels) with their weights."""
        features = [self.stem(images).relu_()]
        for down in self.down:
            features.append(down(features[-1]))
        sums, weights = [], []
        for attention, level in zip(self.attention, features[-2:], strict=True):
            known = functional.adaptive_avg_pool2d(images[:, 2:], level.shape[2:])
            weight = ((_ATTENTION * torch.tanh(attention(level) / _ATTENTION)).exp() * known).flatten(2)
            sums.append(weight @ level.flatten(2).mT)
            weights.append(weight.sum(2, keepdim=True).expand_as(sums[-1]))
        return features[self.level :], torch.cat(sums, 2), torch.cat(weights, 2)

    def context(self, sums: Tensor, weights: Tensor, quantiles: Tensor, pixels: Tensor) -> Tensor:
        """What is known of each scan, from the totals over its images."""
        amount = (pixels[:, None] / 20_000).clamp(0.05, 3).log()
        return self.pool(torch.cat([(sums / (weights + 1e-9)).flatten(1), quantiles, amount], 1))

    def decode(self, features: list[Tensor], context: Tensor) -> Tensor:
        *skips, deepest = features
        merged = self.deep(deepest + self.inform(context)[:, :, None, None])
        for narrow, up, skip in zip(self.narrow, self.up, skips[::-1], strict=True):
            merged = up(skip + functional.interpolate(narrow(merged), scale_factor=2, mode="bilinear"))
        return self.head(merged)

    def forward(self, images: Tensor, quantiles: Tensor) -> tuple[Tensor, Tensor]:
        """Maps (scans, n, maps, h, w) and numbers (scans, numbers) from images (scans, n, H, W, 3)."""
        scans = images.shape[:2]
        features, *totals = self.encode(images.flatten(0, 1).permute(0, 3, 1, 2))
        sums, weights = (total.unflatten(0, scans).sum(1) for total in totals)
        context = self.context(sums, weights, quantiles, images[..., 2].sum((1, 2, 3)))
        maps = self.decode(features, context.repeat_interleave(scans[1], 0))
        return maps.unflatten(0, scans), self.head_of_scan(context)


@cache
def shipped(design: Design) -> SurveyNetwork:
    with torch.random.fork_rng(devices=[]):
        network = SurveyNetwork(design)
    network.load_state_dict(load_file(design.weights))
    return network.eval().requires_grad_(False).to(memory_format=torch.channels_last)


def _each(work: Callable, items: list) -> list:
    def alone(item: object) -> object:
        torch.set_num_threads(1)
        return work(item)

    return threads.map(alone, items)


def _encoded(
    network: SurveyNetwork, scans: Sequence[Normalised], for_maps: bool = False
) -> tuple[list[list[Tensor]], Tensor]:
    """The features of all images in batches, if they are wanted `for_maps`, and each scan's context."""
    stacked = np.ascontiguousarray(np.concatenate([scan.images for scan in scans]))
    images = torch.from_numpy(stacked).permute(0, 3, 1, 2)

    def encode(batch: Tensor) -> tuple[Any, ...]:
        features, *totals = network.encode(batch)
        return features if for_maps else [], *totals

    batches = images.split(max(1, _BATCH_PIXELS // images[0, 0].numel()))
    features, sums, weights = zip(*_each(encode, list(batches)), strict=True)
    counts = [len(scan.images) for scan in scans]
    total, weight = (
        torch.stack([part.sum(0) for part in torch.cat(each).split(counts)]) for each in (sums, weights)
    )
    quantiles = torch.from_numpy(np.stack([scan.quantiles for scan in scans]))
    pixels = torch.tensor([scan.images[..., 2].sum() for scan in scans])
    return list(features), network.context(total, weight, quantiles, pixels)


@one_thread()
def read_outline(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The logits (n, maps, H, W) of coarse slices (n, H, W) that are NaN without data, and the numbers."""
    network = shipped(OUTLINE)
    features, context = _encoded(network, [normalise(grey)], for_maps=True)
    maps = _each(lambda part: at_full_size(network.decode(part, context), OUTLINE), features)
    return torch.cat(maps).numpy(), network.head_of_scan(context)[0].numpy()


@one_thread()
def read_every_way(grey: np.ndarray) -> np.ndarray:
    """The numbers (8, numbers) of `read_outline`, for each way to turn and mirror square slices."""
    network, scan = shipped(OUTLINE), normalise(grey)
    turns = [np.rot90(images, k, (1, 2)) for images in (scan.images, scan.images[:, ::-1]) for k in range(4)]
    return network.head_of_scan(_encoded(network, [scan._replace(images=each) for each in turns])[1]).numpy()


def at_full_size(maps: Tensor, design: Design) -> Tensor:
    return functional.interpolate(maps, scale_factor=design.stride, mode="bilinear")


def levels(numbers: Tensor) -> tuple[Tensor, Tensor]:
    """Air and matrix (scans, 2) in units of the spread, and their errors as shares of the contrast."""
    matrix, contrast = numbers[:, 0] / 2, numbers[:, 1].clamp(-5, 6).exp()
    return torch.stack([matrix - contrast, matrix], 1), 0.1 * numbers[:, 2:4].clamp(-4, 4).exp()


@one_thread()
def read_levels(groups: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Read each group of windows (n, H, W), NaN outside the soil, as if it were a scan of its own.

    Returns air and matrix (groups, 2) and their expected errors, in the windows' units, and the log odds
    that each group is inverted.
    """
    network, scans = shipped(SCALE), [normalise(grey) for grey in groups]
    numbers = network.head_of_scan(_encoded(network, scans)[1])
    found, errors = (each.double().numpy() for each in levels(numbers))
    found = np.array([scan.centre + scan.spread * pair for scan, pair in zip(scans, found, strict=True)])
    return found, errors * np.diff(found), numbers[:, 4].numpy()

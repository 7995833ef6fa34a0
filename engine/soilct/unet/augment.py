"""Batches of labelled windows, turned and shaded at random."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from soilct.learning.examples import Example
from soilct.unet.inference import as_tensor, network_input
from soilct.unet.spec import ModelSpec
from soilct_kernels import threads

UNLABELLED = 255
# Standard deviations, as shares of the air-to-matrix contrast. They cover a survey's error in the levels.
GAIN, OFFSET = 0.04, 0.02
# The share of windows shown without their neighbours, as a lone slice is.
LONE = 0.1


@dataclass
class _Picture:
    planes: np.ndarray
    targets: np.ndarray


class Windows:
    """The labelled squares of some examples, with the network's input computed once for each example.

    MMLFR is linear in gain and offset and has no preferred direction, so its image is augmented like the
    others and never computed again.
    """

    def __init__(self, examples: Sequence[Example], spec: ModelSpec, side: int) -> None:
        self._spec = spec
        self._logit = np.full(256, UNLABELLED, np.uint8)
        self._logit[list(spec.classes)] = range(len(spec.classes))
        self._pictures = threads.map(self._picture, examples)
        longest = max((max(example.labels.shape) for example in examples), default=side)
        self.side = min(side, max(64, -(-longest // 32) * 32))
        self._squares = [
            (index, y, x)
            for index, example in enumerate(examples)
            for y in range(0, example.labels.shape[0], self.side)
            for x in range(0, example.labels.shape[1], self.side)
            if example.labels[y : y + self.side, x : x + self.side].any()
        ]

    def __len__(self) -> int:
        return len(self._squares)

    def _picture(self, example: Example) -> _Picture:
        middle, context = len(example.grey) // 2, self._spec.context
        slices = np.clip(np.arange(middle - context, middle + context + 1), 0, 2 * middle)
        images = network_input(example.grey[slices].astype(np.float32), self._spec)[0]
        return _Picture(np.moveaxis(images, -1, 0).astype(np.float16, order="C"), self._logit[example.labels])

    def batch(self, indices: Sequence[int], rng: np.random.Generator | None = None) -> tuple[Tensor, Tensor]:
        """Images (n, C, side, side) and the logit numbers of their labels. `rng` switches augmentation on."""
        side, raw = self.side, ("raw" in self._spec.inputs) * (2 * self._spec.context + 1)
        images = np.zeros((len(indices), side, side, self._spec.channels), np.float16)
        targets = np.full(images.shape[:3], UNLABELLED, np.uint8)
        for slot, index in enumerate(indices):
            number, y, x = self._squares[index]
            picture = self._pictures[number]
            if rng is not None:
                corner = np.array([y, x]) + rng.integers(-side // 2, side // 2, 2)
                y, x = np.clip(corner, 0, np.maximum(np.array(picture.targets.shape) - side, 0))
            window = np.s_[..., y : y + side, x : x + side]
            planes = [*picture.planes[window], picture.targets[window]]
            if rng is not None:
                down, across, along = rng.choice((1, -1), 3)
                planes[:raw] = planes[raw // 2 : raw // 2 + 1] * raw if rng.random() < LONE else planes[:raw][::along]
                turned = rng.random() < 0.5
                planes = [(plane.T if turned else plane)[::down, ::across] for plane in planes]
            height, width = planes[0].shape
            targets[slot, :height, :width] = planes.pop()
            for channel, plane in enumerate(planes):
                images[slot, :height, :width, channel] = plane
        shaded = as_tensor(images).float()
        if rng is not None:
            gain, offset = torch.from_numpy(rng.standard_normal((2, len(indices), 1, 1, 1), np.float32))
            shaded.mul_(1 + GAIN * gain).add_(OFFSET * offset)
        return shaded, torch.from_numpy(targets).long()

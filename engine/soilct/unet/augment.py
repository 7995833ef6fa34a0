"""Batches of labelled windows, turned and shaded at random."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from soilct.learning.examples import Example
from soilct.unet.inference import network_input
from soilct.unet.spec import ModelSpec
from soilct_kernels import threads

UNLABELLED = 255
# Standard deviations, as shares of the air-to-matrix contrast. They cover a survey's error in the levels.
GAIN, OFFSET = 0.04, 0.02
# The share of windows shown without their neighbours, as a lone slice is.
LONE = 0.1
_BEYOND = -(2**60)


class Windows:
    """The labelled squares of some examples, with the network's input computed once for each example.

    All planes lie end to end on the device, so a batch is one gather. Element 0 is the padding.
    MMLFR is linear in gain and offset, and its image is augmented like the others.
    """

    def __init__(self, examples: Sequence[Example], spec: ModelSpec, side: int, device: str) -> None:
        self._raw = ("raw" in spec.inputs) * (2 * spec.context + 1)
        self._shapes = np.array([example.labels.shape for example in examples], np.int64).reshape(-1, 2)
        self.side = min(side, max(64, -(-int(self._shapes.max(initial=0)) // 32) * 32))
        self._squares = np.array(
            [
                (index, y, x)
                for index, example in enumerate(examples)
                for y in range(0, example.labels.shape[0], self.side)
                for x in range(0, example.labels.shape[1], self.side)
                if example.labels[y : y + self.side, x : x + self.side].any()
            ]
        )
        planes, self._plane_starts = _input_planes(examples, spec)
        logits = np.full(256, UNLABELLED, np.uint8)
        logits[list(spec.classes)] = range(len(spec.classes))
        targets = np.concatenate([logits[:1], *(logits[example.labels].ravel() for example in examples)])
        self._target_starts = 1 + np.cumsum([0, *self._shapes.prod(axis=1)])
        self._planes, self._targets = (
            torch.from_numpy(planes).to(device),
            torch.from_numpy(targets).to(device),
        )

    def __len__(self) -> int:
        return len(self._squares)

    def batch(self, indices: Sequence[int], rng: np.random.Generator | None = None) -> tuple[Tensor, Tensor]:
        """Images (n, C, side, side) and the logit numbers of their labels. `rng` switches augmentation on."""
        side, count, raw = self.side, len(indices), self._raw
        examples, corners = self._squares[indices, 0], self._squares[indices, 1:]
        shapes, starts = self._shapes[examples], self._plane_starts[examples]
        if rng is not None:
            corners = (corners + rng.integers(-side // 2, side // 2, (count, 2))).clip(
                0, (shapes - side).clip(0)
            )
        lines = corners[:, :, None] + np.arange(side)
        strides = np.stack([shapes[:, 1], np.ones(count, np.int64)], axis=1)
        lines = np.where(lines < shapes[:, :, None], lines * strides[:, :, None], _BEYOND)
        if rng is not None:
            lines = np.where(rng.random((count, 2, 1)) < 0.5, lines, lines[:, :, ::-1])
            lines = np.where(rng.random((count, 1, 1)) < 0.5, lines, lines[:, ::-1])
            stack = np.where(rng.random((count, 1)) < 0.5, starts[:, :raw], starts[:, :raw][:, ::-1])
            starts[:, :raw] = np.where(rng.random((count, 1)) < LONE, starts[:, raw // 2, None], stack)
        packed = np.column_stack([lines.reshape(count, -1), self._target_starts[examples], starts])
        down, across, target, planes = self._sent(packed).split([side, side, 1, starts.shape[1]], dim=1)
        pixels = down[:, :, None] + across[:, None, :]
        images = self._planes.take((pixels[..., None] + planes[:, None, None]).clamp_(min=0)).float()
        if rng is not None:
            gain, offset = self._sent(rng.standard_normal((2, count, 1, 1, 1), np.float32))
            images.mul_(1 + GAIN * gain).add_(OFFSET * offset)
        return images.permute(0, 3, 1, 2), self._targets.take((pixels + target[:, None]).clamp_(min=0)).long()

    def _sent(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._planes.device, non_blocking=True)


def _input_planes(examples: Sequence[Example], spec: ModelSpec) -> tuple[np.ndarray, np.ndarray]:
    """Lay out each distinct input plane once, and say where each example's channels start."""
    found: dict[tuple[int, str], tuple[np.ndarray, int]] = {}
    starts, end = np.zeros((len(examples), spec.channels), np.int64), 1
    for row, (view, _, _) in zip(starts, examples, strict=True):
        channels = [(grey, "raw") for grey in view.with_context(spec.context)] + [(view.middle, "mmlfr")]
        for channel, (grey, kind) in enumerate(each for each in channels if each[1] in spec.inputs):
            if (id(grey), kind) not in found:
                found[id(grey), kind], end = (grey, end), end + grey.size
            row[channel] = found[id(grey), kind][1]
    planes = np.zeros(end, np.float16)

    def fill(key: tuple[int, str]) -> None:
        (grey, start), alone = found[key], replace(spec, context=0, inputs=key[1:])
        planes[start : start + grey.size] = network_input(grey[None].astype(np.float32), alone).ravel()

    threads.map(fill, found)
    return planes, starts

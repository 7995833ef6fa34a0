"""The two architectures. Both map (N, C, H, W) to logits (N * slices, classes, H, W)."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep torch to the calling thread.

    One thread an image scales better than threads within a layer, and always rounds alike. And a process
    that has started torch's threads hangs in the children that it forks.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def kaiming_start(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


def rectified(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, 1), nn.ReLU(inplace=True))


def _add_doubled(fine: Tensor, coarse: Tensor) -> Tensor:
    """Add each coarse cell to the 2×2 fine ones under it, in one pass over channels-last memory."""
    count, channels, height, width = coarse.shape
    blocks = fine.permute(0, 2, 3, 1).reshape(count, height, 2, 2 * width * channels)
    # Whole rows add many times faster than each cell's few channels.
    addend = torch.cat([coarse.permute(0, 2, 3, 1)] * 2, 3).view(count, height, 1, -1)
    total = blocks + addend if torch.is_grad_enabled() else blocks.add_(addend)
    return total.reshape(count, 2 * height, 2 * width, channels).permute(0, 3, 1, 2)


class CompactUNet(nn.Module):
    """A UNet that never holds features at full resolution, where memory traffic would set the pace.

    The stem halves the image, and the head predicts the 2×2 pixels under each of its cells, in all its
    slices at once: channel `4 * (classes * slice + class) + 2 * row + column`. Skips are added, not
    concatenated. Nothing is normalised, so a label depends only on what lies within 64 pixels of it.
    """

    def __init__(self, channels: int, classes: int, widths: tuple[int, ...], slices: int, head: int) -> None:
        super().__init__()
        self.slices = slices
        steps = list(zip(widths, widths[1:], strict=False))
        top = widths[0]
        self.stem = nn.Conv2d(channels, top, 4, 2, 1)
        self.first = rectified(top, top)
        self.down = nn.ModuleList(
            nn.Sequential(rectified(fine, coarse, stride=2), rectified(coarse, coarse))
            for fine, coarse in steps
        )
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in reversed(steps))
        self.up = nn.ModuleList(rectified(fine, fine) for fine, _ in reversed(steps))
        self.head = nn.Conv2d(top, 4 * classes * slices, head, padding=head // 2)
        kaiming_start(self)
        with torch.no_grad():
            for layer in (*self.narrow, self.head):
                layer.weight *= 0.3

    def cells(self, images: Tensor) -> Tensor:
        """Logits as the head leaves them: (N, 4 * classes * slices, H / 2, W / 2)."""
        features = self.first(self.stem(images).relu_())
        skips = []
        for down in self.down:
            skips.append(features)
            features = down(features)
        for narrow, up in zip(self.narrow, self.up, strict=True):
            features = up(_add_doubled(skips.pop(), narrow(features)))
        return self.head(features)

    def forward(self, images: Tensor) -> Tensor:
        return functional.pixel_shuffle(self.cells(images), 2).unflatten(1, (self.slices, -1)).flatten(0, 1)


def _double(inputs: int, middle: int, outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in ((inputs, middle), (middle, outputs)):
        layers += [nn.Conv2d(before, after, 3, padding=1, bias=False), nn.BatchNorm2d(after), nn.ReLU(True)]
    return nn.Sequential(*layers)


def _resize(images: Tensor, size: tuple[int, ...]) -> Tensor:
    return functional.interpolate(images, size=size, mode="bilinear")


class PaperUNet(nn.Module):
    """The MMLFR-UNet paper's network: 64 base channels, four poolings, bilinear upsampling.

    It works on the image resized by `scale`. The paper does not mention batch normalisation, but the
    public UNet whose options match its Table 1 has it.
    """

    def __init__(self, channels: int, classes: int, scale: float = 0.5) -> None:
        super().__init__()
        self.scale = scale
        widths = (channels, 64, 128, 256, 512, 512)
        self.down = nn.ModuleList(_double(a, b, b) for a, b in zip(widths, widths[1:], strict=False))
        self.up = nn.ModuleList(_double(2 * skip, skip, max(skip // 2, 64)) for skip in (512, 256, 128, 64))
        self.head = nn.Conv2d(64, classes, 1)
        kaiming_start(self)

    def forward(self, images: Tensor) -> Tensor:
        size = tuple(images.shape[2:])
        features = self.down[0](_resize(images, tuple(max(16, round(side * self.scale)) for side in size)))
        skips = []
        for down in self.down[1:]:
            skips.append(features)
            features = down(functional.max_pool2d(features, 2))
        for up in self.up:
            skip = skips.pop()
            features = up(torch.cat([skip, _resize(features, skip.shape[2:])], dim=1))
        return _resize(self.head(features), size)

    def cells(self, images: Tensor) -> Tensor:
        """Logits in the layout of `CompactUNet.cells`."""
        return functional.pixel_unshuffle(self(images), 2)

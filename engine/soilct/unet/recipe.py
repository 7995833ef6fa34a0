"""Trains the shipped model, on phantoms alone: `python -m soilct.unet.recipe OUT.safetensors`."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import typer
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from soilct import device as devices
from soilct import process
from soilct.phantom.core import Phantom
from soilct.phantom.examples import Examples
from soilct.unet.inference import as_tensor, stacks_input, try_gpu
from soilct.unet.model import Model
from soilct.unet.spec import DEFAULT, ModelSpec
from soilct.unet.training.objective import Batch, Objective, calibrate, phase_loss
from soilct.unet.training.settings import TrainingSettings
from soilct.unet.training.trainer import train_stage
from soilct.unet.training.windows import targets_of
from soilct_kernels import threads

SIDE = 128
RATE, DECAY = 3e-3, 0.03
FIRST_SOILS, CROPS_PER_SOIL = 40, 112
CALIBRATION_CROPS = 1024


class _Stream(IterableDataset):
    def __init__(self, seed: int, spec: ModelSpec, batch: int) -> None:
        self.seed, self.batch, self.examples = seed, batch, Examples(seed, SIDE, *spec.stacking)
        self.targets = targets_of(spec)
        # Compile the generator's loops once, before the workers fork.
        Phantom((1, 16, 16), fabric="sand").read(0, 1)

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        self.examples.restart(self.seed, getattr(get_worker_info(), "id", 0))
        for _ in range(FIRST_SOILS):
            self.examples.refresh()
        for count in itertools.count(0, self.batch):
            for _ in range((count + self.batch) // CROPS_PER_SOIL - count // CROPS_PER_SOIL):
                self.examples.refresh()
            greys, phases = zip(*(self.examples.draw() for _ in range(self.batch)), strict=True)
            yield np.stack(greys), self.targets[np.concatenate(phases)]


def batches(spec: ModelSpec, seed: int, batch: int, device: str) -> Iterator[Batch]:
    """Endless inputs and their targets on `device`, made by all cores but one."""
    stream, on_gpu = _Stream(seed, spec, batch), device == "cuda"
    for greys, targets in DataLoader(stream, None, num_workers=threads.count() - 1, pin_memory=on_gpu):
        stacks = devices.module(device).from_dlpack(greys.to(device, non_blocking=True))
        yield as_tensor(stacks_input(stacks, spec)), targets.to(device, non_blocking=True)


def _loss(network: nn.Module, images: Tensor, targets: Tensor) -> Tensor:
    """The pixels stay in the order of the network's cells, which spares moving the logits."""
    targets = functional.pixel_unshuffle(targets[:, None], 2).flatten(1, 2)
    logits = network.cells(images).contiguous().float()
    return phase_loss(logits.view(len(targets), -1, *targets.shape[1:]), targets)


class _Phantoms(Objective):
    def __init__(self, stream: Iterator[Batch], batch: int, compiled: bool) -> None:
        self._stream, self._batch = stream, batch
        self._loss = torch.compile(_loss) if compiled else _loss

    def losses(self, network: nn.Module, step: int) -> Iterator[tuple[Tensor, float]]:
        yield self._loss(network, *next(self._stream)), 1

    def finish(self, network: nn.Module) -> dict[str, float]:
        fresh = itertools.islice(self._stream, CALIBRATION_CROPS // self._batch)
        return {"pore_shift": round(calibrate(network, fresh), 3)}


def train(
    out: Path,
    minutes: float = 5,
    seed: int = 0,
    start: Path | None = None,
    batch: int = 6,
    rate: float = RATE,
    device: str = "auto",
    compiled: bool = False,
) -> None:
    """Train from scratch, or from the model `start`, with a rate that falls to 0 as the time runs out.

    `compiled` makes a step quicker, and needs a C++ compiler.
    """
    process.recycle_memory()
    torch.manual_seed(seed)
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("medium")
    model, device = Model.load(start) if start else Model.new(DEFAULT), devices.choose(device, try_gpu)[0]
    stream = batches(model.spec, seed, batch, device)
    # The first batch waits for the pool of soils, which is not to count as training.
    stream = itertools.chain([next(stream)], stream)
    settings = TrainingSettings(
        minutes=minutes, batch=batch, learning_rate=rate, weight_decay=DECAY, seed=seed
    )
    stage = train_stage(model.network, _Phantoms(stream, batch, compiled), settings, device, out) | {
        "batch": batch
    }
    notes = {"trained_on": "phantoms", "stages": [*model.spec.notes.get("stages", []), stage]}
    Model(replace(model.spec, notes=notes), model.network).save(out)


if __name__ == "__main__":
    typer.run(train)

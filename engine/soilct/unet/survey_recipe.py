"""Trains the survey's networks, on phantoms alone: `python -m soilct.unet.survey_recipe scale OUT`."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
import typer
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.nn import functional

from soilct import process
from soilct.io.paths import write_file
from soilct.labels import PHASES, PORE, SOIL
from soilct.phantom import scenes, windows
from soilct.phantom.artefacts import Noises, noise_bank
from soilct.phantom.sections import Section, section
from soilct.unet.survey_network import OUTLINE, SCALE, SurveyNetwork, at_full_size, levels, normalise
from soilct.unet.training.objective import Objective
from soilct.unet.training.settings import TrainingSettings
from soilct.unet.training.trainer import train_stage
from soilct_kernels import threads

_DECAY = 0.03
# Soil is tight below about this porosity.
_TIGHT = 0.015
# Windows in a scan, their side, and scans in a batch.
_WINDOWS = ((1, 48, 48), (1, 96, 20), (2, 96, 12), (4, 96, 8), (6, 96, 6), (8, 96, 5))


def _stacked(parts: Sequence) -> Tensor:
    return torch.from_numpy(np.stack(parts))


def _scale_loss(
    network: SurveyNetwork, rng: np.random.Generator, stock: list[Section], noises: Noises
) -> Tensor:
    count, side, batch = _WINDOWS[rng.integers(len(_WINDOWS))]
    drawn = [windows.draw_windows(rng, stock, noises, count, side) for _ in range(batch)]
    images, quantiles, centre, spread = map(
        _stacked, zip(*(normalise(each.grey) for each in drawn), strict=True)
    )
    _, air, matrix, phases, inverted = map(_stacked, zip(*drawn, strict=True))
    maps, numbers = network(images, quantiles)
    known, upright, (found, errors) = images[..., 2], 1 - inverted.float(), levels(numbers)
    means = torch.stack([(field * known).sum((1, 2, 3)) / known.sum((1, 2, 3)) for field in (air, matrix)], 1)
    truth = ((means - centre[:, None]) / spread[:, None]).float()
    miss = (found - truth).abs() / truth.diff()
    # A level that cannot be known counts for less, and one that is far off for less than its distance.
    sharpness = (0.05 / (errors.detach() + 0.02)).sqrt()
    foreseen = miss.detach().clamp(max=3) / errors + errors.log()
    # In tight soil, air that is too dark loses few pores, and air that is too bright makes them of noise.
    tight = (-((phases == PORE) * known).sum((1, 2, 3)) / known.sum((1, 2, 3)) / _TIGHT).exp()
    lean = torch.stack([tight * torch.where(found[:, 0] > truth[:, 0], 1.5, -0.7), 0 * tight], 1)
    missing = (10 * (1 + lean) * sharpness * miss.log1p() + 0.15 * foreseen).sum(1)
    # Naming the phases of each cell teaches the features what air and matrix look like.
    shares = [functional.avg_pool2d((phases == phase) * known, SCALE.stride) for phase in PHASES]
    naming = -(functional.log_softmax(maps, 2) * torch.stack(shares, 2)).sum(2).mean((1, 2, 3))
    return ((missing + naming) * upright).mean() + functional.binary_cross_entropy_with_logits(
        numbers[:, 4], inverted.float()
    )


def _outline_loss(
    network: SurveyNetwork, rng: np.random.Generator, stock: list[Section], noises: Noises
) -> Tensor:
    count = int(rng.choice([1, 1, 2, 3]))
    drawn = [scenes.draw_scene(rng, stock, noises, count) for _ in range(12 // count)]
    images, quantiles = map(_stacked, zip(*(normalise(each.grey)[:2] for each in drawn), strict=True))
    _, regions, present, kind, inverted = map(_stacked, zip(*drawn, strict=True))
    maps, numbers = network(images, quantiles)
    logits = at_full_size(maps.flatten(0, 1), OUTLINE)
    regions, upright = regions.flatten(0, 1).long(), 1 - inverted.float()
    known = (images[..., 2] * upright[:, None, None, None]).flatten(0, 1)
    # The edge of the soil decides its porosity, and is few of the pixels.
    soil = functional.avg_pool2d((regions == SOIL).float(), 5, 1, 2, count_include_pad=False)
    weight = known * (1 + 4 * ((soil > 0.01) & (soil < 0.99)))
    naming = functional.cross_entropy(logits[:, :3], regions, reduction="none")
    present = present.flatten(0, 1).float()
    naming = naming + 0.5 * (regions == SOIL) * functional.binary_cross_entropy_with_logits(
        logits[:, 3], present, reduction="none"
    )
    return (
        3 * (naming * weight).sum() / (weight.sum() + 1e-3)
        + 0.5 * (functional.cross_entropy(numbers[:, :3], kind, reduction="none") * upright).mean()
        + 0.2 * functional.binary_cross_entropy_with_logits(numbers[:, 3], inverted.float())
    )


class _Examples(Objective):
    def __init__(self, loss: Callable[..., Tensor], seed: int, soils: int) -> None:
        self._loss, self._seed = loss, seed
        self._stock, self._noises = threads.map(partial(section, seed), range(soils)), noise_bank(seed)

    def losses(self, network: nn.Module, step: int) -> Iterator[tuple[Tensor, float]]:
        # These networks only ever run in float32.
        with torch.autocast("cpu", enabled=False):
            loss = self._loss(network, np.random.default_rng([self._seed, step]), self._stock, self._noises)
        yield loss, 1


def train(
    name: str,
    out: Path,
    minutes: float = 40,
    soils: int = 4000,
    seed: int = 0,
    rate: float = 3e-3,
    start: Path | None = None,
) -> None:
    """Train "scale" or "outline" on the CPU, with a rate that falls to 0 as the time runs out."""
    design, loss = {"scale": (SCALE, _scale_loss), "outline": (OUTLINE, _outline_loss)}[name]
    process.recycle_memory()
    torch.manual_seed(seed)
    network, stages = SurveyNetwork(design).to(memory_format=torch.channels_last), []
    if start:
        network.load_state_dict(load_file(start))
        with safe_open(start, framework="numpy") as file:
            stages = json.loads(file.metadata()["stages"])
    settings = TrainingSettings(minutes=minutes, learning_rate=rate, weight_decay=_DECAY, seed=seed)
    stage = train_stage(network, _Examples(loss, seed, soils), settings, "cpu", out) | {"soils": soils}
    weights = {key: value.contiguous() for key, value in network.state_dict().items()}
    write_file(out, save(weights, {"stages": json.dumps([*stages, stage])}))


if __name__ == "__main__":
    typer.run(train)

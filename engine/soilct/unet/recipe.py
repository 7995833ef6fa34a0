"""Trains the shipped model, on phantoms alone: `python -m soilct.unet.recipe OUT.safetensors`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import typer
from torch import Tensor, nn
from torch.nn import functional

from soilct.phantom.examples import Examples
from soilct.unet.inference import as_tensor, network_input, precision_for
from soilct.unet.model import Model
from soilct.unet.spec import ModelSpec

SIDE = 112
BATCH = 12
RATE = 3e-3


def _loss(logits: Tensor, phases: Tensor) -> Tensor:
    """Cross-entropy, plus a soft Dice term that keeps the rare classes from being given up."""
    truth = torch.stack([phases == phase for phase in range(1, logits.shape[1] + 1)], dim=1).float()
    inside = (phases > 0)[:, None]
    log_p = functional.log_softmax(logits.contiguous().float(), dim=1)
    p = log_p.exp() * inside
    overlap, total = (p * truth).sum((0, 2, 3)), (p + truth).sum((0, 2, 3))
    return -(log_p * truth).sum() / inside.sum() + 0.3 * (1 - (2 * overlap + 50) / (total + 50)).mean()


def _matrix(weight: Tensor) -> Tensor:
    """A channels-last convolution's weights as a matrix on the same memory."""
    return weight.permute(0, 2, 3, 1).flatten(1)


def train(out: Path, steps: int = 40_000, seed: int = 0, start: Path | None = None) -> None:
    """Train from scratch, or from the model `start`, and write the model to OUT as it goes."""
    torch.manual_seed(seed)
    model = Model.load(start) if start else Model.new(ModelSpec())
    network, spec = model.network.train(), model.spec
    earlier = spec.notes.get("stages", [])
    examples = Examples(seed, SIDE, spec.context)
    for _ in range(100):
        examples.refresh()

    # Muon orthogonalises the updates of the inner layers, which it wants as matrices.
    inner = [
        w for name, w in network.named_parameters() if w.ndim == 4 and not name.startswith(("stem", "head"))
    ]
    matrices = [nn.Parameter(_matrix(weight.data)) for weight in inner]
    others = [weight for weight in network.parameters() if all(weight is not w for w in inner)]
    optimisers = [
        torch.optim.Muon(matrices, RATE, weight_decay=0.03, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, RATE, betas=(0.9, 0.99), weight_decay=0),
    ]
    losses = []
    for step in range(1, steps + 1):
        if step % 3 == 0:
            examples.refresh()
        greys, phases = zip(*(examples.draw() for _ in range(BATCH)), strict=True)
        images = np.concatenate([network_input(np.ascontiguousarray(grey), spec) for grey in greys])
        with torch.autocast("cpu", enabled=precision_for("cpu") == "bfloat16"):
            logits = network(as_tensor(images))
        loss = _loss(logits, torch.from_numpy(np.stack(phases)))
        network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for matrix, weight in zip(matrices, inner, strict=True):
            matrix.grad = _matrix(weight.grad)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = RATE * min(step / 100, 1 - step / (steps + 1))
            optimiser.step()
        losses.append(loss.item())
        if step % 500 == 0 or step == steps:
            print(f"step {step}: loss {np.mean(losses[-500:]):.4f}", flush=True)
            notes = {"trained_on": "phantoms", "stages": [*earlier, {"steps": step, "seed": seed}]}
            Model(replace(spec, notes=notes), network).save(out)


if __name__ == "__main__":
    typer.run(train)

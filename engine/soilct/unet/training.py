"""Gradient descent on labelled windows, with a time budget, validation and checkpoints."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from soilct.errors import InputError, RunError
from soilct.learning.curves import Point
from soilct.learning.examples import Example
from soilct.learning.settings import Settings
from soilct.runner import allocation
from soilct.unet.augment import UNLABELLED, Windows
from soilct.unet.inference import precision_for
from soilct.unet.spec import ModelSpec
from soilct.unet.training_checkpoint import read_facts, read_groups, save_checkpoint
from soilct.unet.training_optimiser import Muon
from soilct.unet.training_start import starting_model

CHECKPOINT_SECONDS = 5.0
_WEIGHT_DECAY = 0.05
_WARM_UP = 0.03
_POINTS = 20
_VALIDATION_WINDOWS = 256
# A CPU takes a batch in parts of this many pixels, which bounds its memory and its overrun of the budget.
_CPU_PIXELS = 8 * 288**2


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    best_loss: float = math.inf
    kept_step: int = 0
    losses: list[float] = field(default_factory=list)
    history: list[Point] = field(default_factory=list)


def choose_device(name: str) -> str:
    """Training needs only torch, so a GPU counts whether or not CuPy is installed."""
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("--device cuda needs a GPU, but torch finds none")
    return "cuda" if name != "cpu" and torch.cuda.is_available() else "cpu"


class Trainer:
    """Trains a `model`. Every random choice follows from the seed and the step, so it can resume."""

    def __init__(
        self,
        spec: ModelSpec,
        start: Path | None,
        training: Sequence[Example],
        validation: Sequence[Example],
        settings: Settings,
        device: str,
    ) -> None:
        self.settings, self.device = settings, (device := choose_device(device))
        self.model = starting_model(spec, start, settings.seed)
        self.network = self.model.network.to(device)
        self.training, self.validation = (
            Windows(examples, spec, settings.window, device) for examples in (training, validation)
        )
        self.precision = precision_for(device)
        self.progress = Progress()
        self._best: dict[str, Tensor] = {}
        self._scaler = torch.amp.GradScaler(device, enabled=self.precision == "float16")
        if settings.paper:
            self._optimiser = torch.optim.RMSprop(self.network.parameters(), settings.learning_rate)
        else:
            self._optimiser = Muon(self.network, settings.learning_rate, _WEIGHT_DECAY)
        self._plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(self._optimiser)
        self._part = max(1, _CPU_PIXELS // self.training.side**2) if device == "cpu" else settings.batch
        self.steps_per_epoch = math.ceil(len(self.training) / settings.batch)
        self._steps = settings.steps(len(self.training))

    def fit(self, seconds: float, checkpoint: Path, identity: str, say: Callable[[str], None]) -> None:
        """Train until the epochs or the `seconds` are used up, and keep the best validated weights."""
        threads = torch.get_num_threads()
        torch.set_num_threads(allocation.cores())
        torch.set_flush_denormal(True)  # The momenta of dead units decay into them, and they are slow.
        try:
            self._descend(seconds, checkpoint, identity, say)
        except torch.OutOfMemoryError as error:
            raise RunError("the GPU has too little free memory: lower --batch") from error
        finally:
            torch.set_num_threads(threads)
            torch.set_flush_denormal(False)
        if self._best:
            self.network.load_state_dict(self._best)
        self.network.eval().cpu()

    def _descend(self, seconds: float, checkpoint: Path, identity: str, say: Callable[[str], None]) -> None:
        progress, settings = self.progress, self.settings
        began = time.monotonic() - progress.seconds
        next_save = time.monotonic() + CHECKPOINT_SECONDS
        done = 0.0
        while done < 1:
            if not settings.paper:
                # Short warm-up, then a straight line to 0 at whichever end comes first.
                now = max((progress.step + 0.5) / self._steps, min(progress.seconds / seconds, 1))
                rate = settings.learning_rate * min((now + 1e-3) / _WARM_UP, 1) * (1 - now)
                self._optimiser.param_groups[0]["lr"] = rate
            progress.losses.append(self._step(began + seconds))
            progress.step += 1
            progress.seconds = time.monotonic() - began
            done = max(progress.step / self._steps, progress.seconds / seconds)
            if done >= 1 or self._point_is_due(done):
                say(str(self._add_point(min(done, 1))))
            if done < 1 and (saving := time.monotonic()) >= next_save:
                self._save(checkpoint, identity)
                next_save = time.monotonic() + max(CHECKPOINT_SECONDS, 50 * (time.monotonic() - saving))

    def _step(self, deadline: float) -> float:
        seed, batch = self.settings.seed, self.settings.batch
        epoch, within = divmod(self.progress.step, self.steps_per_epoch)
        order = np.random.default_rng((seed, 0, epoch)).permutation(len(self.training))
        if self.settings.paper:
            chosen, rng = order[within * batch : (within + 1) * batch], None
        else:  # Augmented windows differ each time, so a short batch is filled with repeats.
            chosen = order.take(range(within * batch, (within + 1) * batch), mode="wrap")
            rng = np.random.default_rng((seed, 1, self.progress.step))
        self.network.train()
        self._optimiser.zero_grad()
        losses = []
        for first in range(0, len(chosen), self._part):
            part = chosen[first : first + self._part].tolist()
            loss = self._loss(*self._logits(*self.training.batch(part, rng)))
            self._scaler.scale(loss * (len(part) / len(chosen))).backward()
            losses.append(loss.item())
            if time.monotonic() > deadline:
                break
        if not math.isfinite(sum(losses)):
            raise RunError(f"training diverged at step {self.progress.step + 1}: lower --learning-rate")
        if not self.settings.paper:
            self._scaler.unscale_(self._optimiser)
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True)
        self._scaler.step(self._optimiser)
        self._scaler.update()
        return float(np.mean(losses))

    def _logits(self, images: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(self.device, getattr(torch, self.precision), self.precision != "float32"):
            logits = self.network(images)
        return logits.float().contiguous(), targets

    def _loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The mean over the labelled pixels."""
        labelled = targets != UNLABELLED
        if self.settings.paper:
            one_hot = targets[:, None] == torch.arange(logits.shape[1], device=self.device)[:, None, None]
            each = functional.binary_cross_entropy_with_logits(logits, one_hot.float(), reduction="none")
            total = (each.mean(dim=1) * labelled).sum()
        else:
            total = functional.cross_entropy(logits, targets, ignore_index=UNLABELLED, reduction="sum")
        return total / labelled.sum().clamp(min=1)

    def _point_is_due(self, done: float) -> bool:
        if self.settings.paper:
            return self.progress.step % self.steps_per_epoch == 0
        # Validation takes at most about a tenth of the time.
        shown = len(self.progress.losses) * self.settings.batch
        last = self.progress.history[-1].done if self.progress.history else 0
        return done >= last + 1 / _POINTS and shown >= 3 * min(len(self.validation), _VALIDATION_WINDOWS)

    def _add_point(self, done: float) -> Point:
        progress = self.progress
        loss, iou = self._validate() if len(self.validation) else (None, None)
        rate = self._optimiser.param_groups[0]["lr"]
        epoch, training_loss = progress.step / self.steps_per_epoch, float(np.mean(progress.losses))
        point = Point(progress.step, epoch, progress.seconds, done, rate, training_loss, loss, iou)
        progress.history.append(point)
        progress.losses.clear()
        if self.settings.paper:
            self._plateau.step(training_loss if loss is None else loss)
        if loss is None:
            progress.kept_step = progress.step
        elif loss < progress.best_loss:
            progress.best_loss, progress.kept_step = loss, progress.step
            self._best = {name: value.clone() for name, value in self.network.state_dict().items()}
        return point

    def _validate(self) -> tuple[float, float | None]:
        """Loss and pore IoU on held-out windows. Pore is the first logit."""
        chosen = range(0, len(self.validation), math.ceil(len(self.validation) / _VALIDATION_WINDOWS))
        part = min(self._part, self.settings.batch)
        totals = torch.zeros(4, dtype=torch.float64, device=self.device)
        self.network.eval()
        with torch.no_grad():
            for first in range(0, len(chosen), part):
                logits, targets = self._logits(*self.validation.batch(chosen[first : first + part]))
                labelled = targets != UNLABELLED
                found, pores = (logits[:, 0] >= logits.amax(dim=1)) & labelled, targets == 0
                sums = self._loss(logits, targets) * labelled.sum(), labelled, found & pores, found | pores
                totals += torch.stack([each.sum().double() for each in sums])
        loss, pixels, both, either = totals.tolist()
        return loss / pixels, both / either if either else None

    def _save(self, path: Path, identity: str) -> None:
        moments = {
            f"moments {index}": state for index, state in self._optimiser.state_dict()["state"].items()
        }
        facts = {
            "identity": identity,
            "progress": asdict(self.progress),
            "rate": self._optimiser.param_groups[0]["lr"],
            "plateau": self._plateau.state_dict(),
            "scaler": self._scaler.state_dict(),
        }
        save_checkpoint(path, {"weights": self.network.state_dict(), "best": self._best, **moments}, facts)

    def resume(self, path: Path) -> bool:
        """Take up the checkpoint, if there is one."""
        if not path.exists():
            return False
        facts, groups = read_facts(path), read_groups(path)
        self.progress = Progress(**facts["progress"])
        self.progress.history = [Point(**point) for point in facts["progress"]["history"]]
        self.network.load_state_dict(groups["weights"])
        self._best = groups["best"]
        state = self._optimiser.state_dict()
        state["state"] = {index: groups[f"moments {index}"] for index in state["param_groups"][0]["params"]}
        state["param_groups"][0]["lr"] = facts["rate"]
        self._optimiser.load_state_dict(state)
        self._plateau.load_state_dict(facts["plateau"])
        if facts["scaler"]:
            self._scaler.load_state_dict(facts["scaler"])
        return True

    def facts(self) -> dict[str, Any]:
        """What the model file records of its training."""
        progress = self.progress
        kept = next(point for point in progress.history if point.step == progress.kept_step)
        return {
            "device": self.device,
            "precision": self.precision,
            "steps": progress.step,
            "epochs": progress.step / self.steps_per_epoch,
            "kept_step": kept.step,
            "validation_pore_iou": kept.validation_pore_iou,
        }

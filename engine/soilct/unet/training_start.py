"""The model that a training starts from."""

from dataclasses import replace

import torch

from soilct.errors import InputError
from soilct.learning.settings import Settings
from soilct.unet.model import Model
from soilct.unet.spec import ModelSpec
from soilct_kernels import vmd


def starting_model(settings: Settings, start: str | None, classes: tuple[int, ...], lone: bool) -> Model:
    """Build the network for these classes, with all that it can keep of the weights in `start`.

    `start` is a model file, "random", or None: the shipped weights, or random ones for the paper's network.
    If the examples are `lone`, the model takes no context, which they could not teach it to use.
    """
    if settings.paper:
        inputs = ("mmlfr",) if settings.mmlfr else ("raw",)
        spec = ModelSpec("paper", classes, 0, inputs, vmd.PAPER, "paper", 0.5)
    else:
        inputs = ("raw", "mmlfr") if settings.mmlfr else ("raw",)  # type: ignore[assignment]
        spec = ModelSpec(classes=classes, inputs=inputs)
    old = None if start == "random" or (start is None and settings.paper) else Model.load(start)
    if old is not None:
        if old.spec.architecture != spec.architecture:
            needs = "needs" if old.spec.architecture == "paper" else "cannot be trained with"
            raise InputError(f"{start} is a {old.spec.architecture} network, which {needs} --preset paper")
        spec = replace(old.spec, classes=classes, inputs=inputs, notes={})
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        model = Model.new(replace(spec, context=0) if lone else spec)
    if old is not None:
        _inherit(model, old)
    return model


def _channels(spec: ModelSpec) -> list[int | str]:
    """Name the input channels: a slice by its distance from the middle one, then "mmlfr"."""
    slices = range(-spec.context, spec.context + 1) if "raw" in spec.inputs else ()
    return [*slices, *(["mmlfr"] if "mmlfr" in spec.inputs else [])]


def _inherit(model: Model, old: Model) -> None:
    weights, fresh = old.network.state_dict(), model.network.state_dict()

    # The weights of a dropped channel go to the slice itself, which it resembles. For context slices that
    # repeat the slice, the result is unchanged.
    stem, channels = next(iter(weights)), _channels(model.spec)
    itself = channels.index(0) if 0 in channels else 0
    targets = [channels.index(name) if name in channels else itself for name in _channels(old.spec)]
    weights[stem] = torch.zeros_like(fresh[stem]).index_add_(1, torch.tensor(targets), weights[stem])

    for name in ("head.weight", "head.bias"):
        rows = dict(zip(model.spec.classes, fresh[name].chunk(len(model.spec.classes)), strict=True))
        rows |= dict(zip(old.spec.classes, weights[name].chunk(len(old.spec.classes)), strict=True))
        weights[name] = torch.cat([rows[phase] for phase in model.spec.classes])
    model.network.load_state_dict(weights)

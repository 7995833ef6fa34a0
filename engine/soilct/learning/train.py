"""From images and masks to a model file."""

import hashlib
import json
import math
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from soilct import __version__
from soilct import device as devices
from soilct.config import gather
from soilct.errors import InputError
from soilct.io.paths import check_output, replacing
from soilct.labels import PHASES
from soilct.learning import pictures
from soilct.learning.curves import write_curves
from soilct.learning.examples import Example, classes_of, fingerprint, load_examples
from soilct.learning.masks import parse_zero
from soilct.learning.pairing import pair
from soilct.learning.settings import Settings, choose_settings
from soilct.learning.split import split
from soilct.learning.views import Images, Scale
from soilct.unet import spec as model_file
from soilct.unet.spec import ModelSpec
from soilct.unet.training_spec import starting_spec

Say = Callable[[str], None]


def train(
    images: str,
    masks: str,
    model: str,
    *,
    preset: str | None = None,
    start: str | None = None,
    zero: str | None = None,
    skip_missing: bool = False,
    core: str | None = None,
    air: float | None = None,
    matrix: float | None = None,
    shape: Any = None,
    dtype: Any = None,
    device: str | None = None,
    overwrite: bool = False,
    say: Say = print,
    **options: Any,
) -> ModelSpec:
    """Train a model, or resume its training, and write it with its loss curves.

    `options` are the fields of `Settings`, and the parameters of MMLFR as `mmlfr_alpha` and so on.
    """
    began, target = time.monotonic(), Path(model).expanduser().absolute()
    tuned = gather({name: options.pop(name) for name in list(options) if name.startswith("mmlfr_")})
    settings, zero, device = choose_settings(preset, **options), parse_zero(zero), devices.parse(device)
    start = start if start in (None, "random") else os.path.expanduser(str(start))
    spec, weights = starting_spec(settings, start, tuned)
    scans = Images(images, Scale(core, air, matrix, spec.corrected), shape=shape, dtype=dtype)
    drawn = pictures.open_each(masks, masks=True)
    for volume in (*scans.volumes, *drawn):
        check_output(target, volume)
    old = _existing(target)
    pairs = pair(scans.volumes, drawn, skip_missing)
    examples = load_examples(scans, pairs, zero, spec.context, say)
    spec = replace(
        spec,
        classes=classes_of(examples),
        # Lone images cannot teach a network to use its neighbours.
        context=spec.context if any(len(example.view.grey) > 1 for example in examples) else 0,
        corrected=examples[0].view.corrected,
    )
    recipe = {
        "soilct": __version__,
        "settings": asdict(settings),
        "start": weights and model_file.fingerprint(weights),
        "examples": fingerprint(examples),
    }
    identity = hashlib.sha256(json.dumps([recipe, asdict(spec)]).encode()).hexdigest()[:32]
    if old and not overwrite:
        if old.notes.get("identity") != identity:
            raise InputError(f"{target} holds another model: give a new name, or --overwrite")
        say(f"{model} is already trained")
        return old

    from soilct.unet.training import Trainer
    from soilct.unet.training_checkpoint import claimed

    training, validation = _split(examples, spec, settings, say)
    checkpoint = _beside(target, "checkpoint")
    with claimed(checkpoint, identity, overwrite):
        trainer = Trainer(spec, weights, training, validation, settings, device)
        names = ", ".join(PHASES[phase][0] for phase in spec.classes)
        say(
            f"Training the {spec.architecture} network for {names} on {trainer.device} in {trainer.precision}"
        )
        if trainer.resume(checkpoint):
            say(f"Resuming after step {trainer.progress.step}")
        budget = 60 * (settings.minutes or math.inf)
        trainer.fit(max(budget - (time.monotonic() - began), budget / 2), checkpoint, identity, say)
        notes = recipe | {
            "identity": identity,
            "trained_on": [Path(example.name).name for example in training],
            "validated_on": [Path(example.name).name for example in validation],
            **trainer.facts(),
        }
        with (
            replacing(_beside(target, "loss.csv")) as table,
            replacing(_beside(target, "loss.png")) as picture,
        ):
            write_curves(trainer.progress.history, table, picture)
        trainer.model.spec = replace(spec, notes=notes)
        trainer.model.save(target)
    say(f"Wrote {model}, and its loss curves beside it. Use it with: soilct run INPUT OUT --model {model}")
    return trainer.model.spec


def _beside(model: Path, suffix: str) -> Path:
    return model.with_name(f"{model.name}.{suffix}")


def _existing(target: Path) -> ModelSpec | None:
    """The model that is there already. Anything else is never replaced."""
    if target.is_dir():
        raise InputError(f"{target} is a folder: name a file, such as {target / 'model.safetensors'}")
    try:
        return model_file.read_spec(target) if target.exists() else None
    except InputError:
        raise InputError(f"{target} exists and is not a model: give a new name") from None


def _split(
    examples: Sequence[Example], spec: ModelSpec, settings: Settings, say: Say
) -> tuple[list[Example], list[Example]]:
    places = [example.view.place for example in examples]
    sizes = [int(np.count_nonzero(example.labels)) for example in examples]
    kept, held = split(places, sizes, settings.validation, settings.seed)
    training, validation = [examples[i] for i in kept], [examples[i] for i in held]
    if held and all(any((each.labels == phase).any() for each in training) for phase in spec.classes):
        between = len(examples) - len(kept) - len(held)
        unused = f", and {between} between them for neither" if between else ""
        say(f"Images: {len(kept)} for training, {len(held)} for validation{unused}")
        return training, validation
    why = "a class would be lost" if held else "a slice with its neighbours is too large a share"
    say(f"Images: {len(examples)} for training, none for validation" + f": {why}" * bool(settings.validation))
    return list(examples), []

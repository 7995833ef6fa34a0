"""The default network against the paper's and the first release's."""

import os
from functools import partial
from unittest.mock import patch

import numpy as np

from benchmarks.harness import Figure, Table, check, ratio, timed
from benchmarks.releases import first_model
from benchmarks.samples import slices
from soilct.labels import PORE
from soilct.phantom.core import GREYS
from soilct_kernels import threads


def run(quick: bool) -> list[Table]:
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    from soilct.unet.inference import Segmenter, precision_for
    from soilct.unet.model import Model
    from soilct.unet.spec import ModelSpec

    side, count, (air, matrix) = 256 if quick else 676, 4 * threads.count(), GREYS["uint16"]
    table = Table(
        "The network",
        f"Grey slices of {side}² to labels, four a thread. Each time includes MMLFR, except that of "
        "the paper's network, which has untrained weights and works at half scale. The last column leaves "
        "MMLFR out, and is the median of nine turns.",
    )
    grey = (slices(count + 6, side) - np.float32(air)) / (matrix - air)
    mask, paper = (
        np.ones((count, side, side), bool),
        Model.new(ModelSpec("paper", (1, 3), 0, ("raw",), scale=0.5)),
    )
    models = {"paper": paper, "0.1.0": first_model() and Model.load(first_model()), "shipped": Model.load()}
    models = {name: model for name, model in models.items() if model}
    for precision in dict.fromkeys(("float32", precision_for("cpu"))):
        with patch.dict(os.environ, SOILCT_PRECISION=precision):
            calls = {
                name: partial(
                    Segmenter(model, "cpu", (side, side)).phases,
                    grey[3 - model.spec.context : count + 3 + model.spec.context],
                    mask,
                )
                for name, model in models.items()
                if name != "paper" or precision == "float32"
            }
        check(grey[3:-3][calls["shipped"]() == PORE].mean() < 0.3, "pores are dark")
        whole = {
            name: timed(call, 1 if name == "paper" else 5, name != "paper") for name, call in calls.items()
        }
        with patch("soilct.unet.inference.denoise_slices", lambda images, *_: images):
            alone = [
                {name: timed(calls[name], 1, False).value for name in calls if name != "paper"}
                for _ in range(9)
            ]
        for name, time in whole.items():
            spec = models[name].spec
            with FlopCounterMode(display=False) as counter, torch.no_grad():
                models[name].network.eval()(torch.zeros(1, spec.channels, 64, 64))
            row = {
                "network": name,
                "precision": precision,
                "operations": Figure(counter.get_total_flops() / 64**2 / spec.slices / 1000, "kFLOP/voxel"),
                "time": time,
                "speed": Figure(mask.size / time.value / 1e6, "Mvoxel/s", "higher"),
            }
            if name == "shipped" and "paper" in whole:
                row["faster than the paper's"] = ratio(whole["paper"], time, 5)
            if name == "shipped" and "0.1.0" in whole:
                gain = float(np.median([turn["0.1.0"] / turn[name] for turn in alone]))
                row["network alone, against 0.1.0's"] = Figure(
                    gain,
                    "×",
                    "higher",
                    target=2.2 if precision == "float32" else None,
                    claim="The network is at least 2.2× as fast as 0.1.0's, in float32",
                )
            table.rows.append(row)
    return [table]

"""The default network against the paper's."""

import os
from unittest.mock import patch

import numpy as np

from benchmarks.harness import NOT_MEASURED, Figure, Table, check, ratio, timed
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

    side, count, (air, matrix) = 256 if quick else 676, threads.count(), GREYS["uint16"]
    table = Table(
        "The network",
        f"Grey slices of {side}² to labels, one slice a thread. The default's time includes its MMLFR. The "
        "paper's network has untrained weights, is given its MMLFR for free, and works at half scale.",
    )
    grey, mask = (
        (slices(count + 4, side) - np.float32(air)) / (matrix - air),
        np.ones((count, side, side), bool),
    )
    paper = Model.new(ModelSpec("paper", (1, 3), 0, ("raw",), scale=0.5))
    for name, model, precision in (
        ("paper", paper, "float32"),
        ("default", Model.load(), "float32"),
        ("default", Model.load(), "bfloat16"),
    ):
        with FlopCounterMode(display=False) as counter, torch.no_grad():
            model.network.eval()(torch.zeros(1, model.spec.channels, 64, 64))
        cost = Figure(counter.get_total_flops() / 64**2 / 1000, "kFLOP/voxel")
        table.rows.append({"network": name, "precision": precision, "operations": cost})
        if precision == "bfloat16" != precision_for("cpu"):
            table.rows[-1] |= dict.fromkeys(("time", "speed", "faster by"), NOT_MEASURED)
            continue
        with patch.dict(os.environ, SOILCT_PRECISION=precision):
            segmenter, seen = Segmenter(model, "cpu", (side, side)), grey[: count + 2 * model.spec.context]
        time = timed(lambda segmenter=segmenter, seen=seen: segmenter.phases(seen, mask), 3)
        table.rows[-1] |= {"time": time, "speed": Figure(mask.size / time.value / 1e6, "Mvoxel/s", "higher")}
        if name == "default":
            check(grey[2:-2][segmenter.phases(seen, mask) == PORE].mean() < 0.3, "pores are dark")
            table.rows[-1]["faster by"] = ratio(table.rows[0]["time"], time, 5)
    return [table]

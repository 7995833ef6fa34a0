"""The paper's training claim beside a training on the CPU."""

import tempfile
from pathlib import Path

from benchmarks.harness import SOILCT, Figure, Table, process
from benchmarks.training_data import CLAIM, EPOCHS, NETWORKS, TILES, read_curves, write_tiles


def run(quick):
    rows = [CLAIM | {"Measured on": "an unstated number of tiles"}]
    with tempfile.TemporaryDirectory() as scratch:
        for name, preset in NETWORKS.items():
            count, epochs = (4, 1) if quick else (16, 1) if preset else (TILES, 2)
            folder = Path(scratch, str(preset))
            options = [
                "--epochs",
                epochs,
                "--validation",
                0,
                "--device",
                "cpu",
                *(["--preset", preset] * bool(preset)),
            ]
            _, memory = process(
                [*SOILCT, "train", *write_tiles(folder, count, preset), folder / "model", *options]
            )
            seconds = float(read_curves(folder / "model", epochs)["seconds"][-1])
            time = Figure(seconds * EPOCHS * TILES / (epochs * count), "s")
            measured = f"{count} tiles, {epochs} of {EPOCHS} epochs"
            rows.append({"Training": name, "Time": time, "Peak memory": memory, "Measured on": measured})
    method = (
        "`soilct train` on phantom tiles of 283². Times are of the training loop, scaled up from what was "
        f"measured to {EPOCHS} epochs of {TILES} tiles. The paper does not state its number of tiles, so "
        "its time is not directly comparable. Memory is the whole process's."
    )
    return [Table(f"Training for {EPOCHS} epochs on the CPU", method, rows)]

"""A validation split that keeps the tiles of a slice, and neighbouring slices, on one side."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

# Slices closer than this are neighbours: they look alike, and their context slices overlap.
APART = 5

Place = tuple[str, int]


def split(
    places: Sequence[Place], sizes: Sequence[int], share: float, seed: int
) -> tuple[list[int], list[int]]:
    """Choose the examples to train on and those to validate on.

    Whole runs of neighbouring slices are held out. Where every run is too large, the end of the largest
    is held out, and the slices next to it are used for neither. If that too would take more than twice
    the `share`, nothing is held out.

    Parameters
    ----------
    places : sequence of (scan, depth in slices)
    sizes : sequence of int
        Labelled pixels of each example.

    Returns
    -------
    training, validation : lists of indices
    """
    weights: Counter[Place] = Counter()
    for place, size in zip(places, sizes, strict=True):
        weights[place] += size
    wanted = share * weights.total()
    most = min(2 * share, 0.6) * weights.total()

    def weight(slices: Sequence[Place]) -> int:
        return sum(weights[place] for place in slices)

    runs: list[list[Place]] = []
    for scan, depth in sorted(weights):
        if not runs or runs[-1][-1][0] != scan or depth - runs[-1][-1][1] >= APART:
            runs.append([])
        runs[-1].append((scan, depth))

    held: list[Place] = []
    taken = 0
    for index in np.random.default_rng(seed).permutation(len(runs)):
        if taken < wanted and taken + weight(runs[index]) <= most:
            held += runs[index]
            taken += weight(runs[index])
    unused: list[Place] = []
    if not held and share:
        run = max(runs, key=weight)
        from_end = np.cumsum([weights[place] for place in reversed(run)])
        for count in range(min(int(np.searchsorted(from_end, wanted)) + 1, len(run)), 0, -1):
            guard = [place for place in run[:-count] if run[-count][1] - place[1] < APART]
            if from_end[count - 1] + weight(guard) <= most:
                held, unused = run[-count:], guard
                break
    validating, apart = set(held), {*held, *unused}
    training = [index for index, place in enumerate(places) if place not in apart]
    return training, [index for index, place in enumerate(places) if place in validating]

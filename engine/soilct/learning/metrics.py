"""IoU, Dice, pixel accuracy and boundary F1 of one image against its reference."""

from collections.abc import Sequence

import numpy as np

# Boundary F1 is given at these distances, in pixels. The paper states none.
TOLERANCES = (0, 2)
METRICS = ("iou", "dice", "pixel_accuracy", *(f"boundary_f1_{reach}px" for reach in TOLERANCES))

# The columns of a tally. The boundary pixels that have a partner follow, two columns for each tolerance.
SCORED, PREDICTED, REFERENCE, BOTH, PREDICTED_EDGE, REFERENCE_EDGE, MATCHED = range(7)

Scores = dict[str, float | None]


def tally(predicted: np.ndarray, reference: np.ndarray, classes: Sequence[int]) -> np.ndarray:
    """Count what the metrics need. Tallies add up over images.

    Parameters
    ----------
    predicted, reference : (H, W) uint8 arrays
        Phase numbers below 8. A 0 in `reference` is not scored, and a 0 in `predicted` belongs to no class.
    classes : sequence of int
        The phase numbers to score.

    Returns
    -------
    (len(classes), columns) int64 array
    """
    # One bit a class, so that each array operation serves all classes.
    scored = reference != 0
    ours, theirs = (np.left_shift(np.uint8(1), labels) * scored for labels in (predicted, reference))
    our_edge, their_edge = _boundary(ours), _boundary(theirs)
    planes = [ours, theirs, ours & theirs, our_edge, their_edge]
    for reach in TOLERANCES:
        planes += [our_edge & dilate(their_edge, reach), their_edge & dilate(our_edge, reach)]
    total = np.count_nonzero(scored)
    return np.array(
        [[total, *(np.count_nonzero(plane & np.uint8(1 << phase)) for plane in planes)] for phase in classes],
        np.int64,
    )


def scores(counts: np.ndarray) -> Scores:
    """Turn one class's tally into its metrics. A metric of something that neither side has is None."""
    scored, ours, theirs, both, our_edge, their_edge, *matched = map(int, counts)
    either = ours + theirs - both
    values = [_share(both, either), _share(2 * both, ours + theirs), _share(scored - either + both, scored)]
    for found, recalled in zip(matched[::2], matched[1::2], strict=True):
        # 2PR / (P + R), with P = found / our_edge and R = recalled / their_edge.
        f1 = _share(2 * found * recalled, found * their_edge + recalled * our_edge) or 0.0
        values.append(f1 if our_edge or their_edge else None)
    return dict(zip(METRICS, values, strict=True))


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _boundary(bits: np.ndarray) -> np.ndarray:
    """Keep the pixels that share a side with another class. The frame and unscored pixels make no edge."""
    around = dilate(bits, 1)
    return bits * (around != bits)


def dilate(bits: np.ndarray, reach: int) -> np.ndarray:
    """Spread each bit over a disc of radius `reach`."""
    if not reach:
        return bits
    height, width = bits.shape
    padded, spread = np.pad(bits, reach), bits.copy()
    for y, x in np.ndindex(2 * reach + 1, 2 * reach + 1):
        if 0 < (y - reach) ** 2 + (x - reach) ** 2 <= reach**2:
            spread |= padded[y : y + height, x : x + width]
    return spread

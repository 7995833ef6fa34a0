import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage
from sklearn import metrics as sklearn

from soilct.learning.metrics import scores, tally

pairs = st.tuples(st.integers(1, 9), st.integers(1, 9)).flatmap(
    lambda shape: arrays(np.uint8, (2, *shape), elements=st.integers(0, 4), fill=st.nothing())
)


def pore_scores(predicted, reference):
    return scores(tally(predicted, reference, [1])[0])


def square(y, x, side):
    labels = np.full((12, 12), 3, np.uint8)
    labels[y : y + side, x : x + side] = 1
    return labels


def test_squares_one_pixel_apart():
    # They share 12 of their 16 pixels, and 6 of the 12 on each outline.
    assert pore_scores(square(4, 5, 4), square(4, 4, 4)) == pytest.approx(
        {
            "iou": 12 / 20,
            "dice": 24 / 32,
            "pixel_accuracy": 136 / 144,
            "boundary_f1_0px": 0.5,
            "boundary_f1_2px": 1,
        }
    )


def test_a_stray_pixel_lowers_boundary_precision_only():
    predicted = square(2, 2, 3)
    predicted[10, 10] = 1
    found = pore_scores(predicted, square(2, 2, 3))
    assert found["boundary_f1_0px"] == found["boundary_f1_2px"] == pytest.approx(2 * (8 / 9) / (8 / 9 + 1))


def test_a_class_on_one_side_scores_0_and_on_neither_is_undefined():
    solid = square(0, 0, 0)
    assert list(pore_scores(solid, square(2, 2, 3)).values()) == [0, 0, 135 / 144, 0, 0]
    assert list(pore_scores(solid, solid).values()) == [None, None, 1, None, None]


@given(pairs)
def test_overlap_equals_scikit_learn(pair):
    scored = pair[1] > 0
    for phase, counts in zip(range(1, 5), tally(*pair, range(1, 5)), strict=True):
        ours, theirs = pair[:, scored] == phase
        if (ours | theirs).any():
            expected = [
                f(theirs, ours) for f in (sklearn.jaccard_score, sklearn.f1_score, sklearn.accuracy_score)
            ]
            assert list(scores(counts).values())[:3] == pytest.approx(expected)


@given(pairs)
def test_boundary_f1_equals_distances_between_outlines(pair):
    pair = np.maximum(pair, 1)
    ours, theirs = (np.argwhere(p & ~ndimage.binary_erosion(p, border_value=1)) for p in pair == 1)
    if len(ours) and len(theirs):
        distances = np.linalg.norm(ours[:, None] - theirs, axis=2)
        for reach in (0, 2):
            precision, recall = ((distances.min(axis=axis) <= reach).mean() for axis in (1, 0))
            expected = 2 * precision * recall / (precision + recall or 1)
            assert pore_scores(*pair)[f"boundary_f1_{reach}px"] == pytest.approx(expected)

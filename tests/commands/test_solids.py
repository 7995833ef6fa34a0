"""The sample that PFCM is fitted on."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from soilct.stages.solids import _scaled_up


@given(st.integers(0, 1000), st.floats(0.1, 0.9), st.sampled_from([1, 5]))
def test_a_sparse_histogram_keeps_its_share_of_solids(seed, share, slices_per_band):
    rng = np.random.default_rng(seed)
    labelled = rng.poisson(0.5, 1 << 16)
    solid, soil = rng.binomial(labelled, share), slices_per_band * labelled
    found = _scaled_up(soil, labelled, solid)
    assert found.sum() == slices_per_band * solid.sum() and (found >= 0).all() and (found <= soil).all()

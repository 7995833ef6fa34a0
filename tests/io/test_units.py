from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from soilct import InputError
from soilct.io.units import parse_dtype, parse_shape, parse_voxel_size


@pytest.mark.parametrize(
    "typed",
    [
        "32um",
        "32 µm",
        "32 μm",
        "0.032mm",
        " 32UM ",
        "32\u00a0microns",
        "3.2e-5 m",
        "32000nm",
        ".032 mm",
        "３２um",
        32,
        [32.0] * 3,
    ],
)
def test_spellings_of_one_voxel_size(typed):
    assert parse_voxel_size(typed) == (32, 32, 32)


@pytest.mark.parametrize(
    "typed",
    [
        "64,32,32um",
        "64um, 32um, 0.032mm",
        "64x32x32um",
        "32×32×64 µm",
        "32um x 32um x 64um",
        "x=32,y=32,z=64um",
        "z=64um y=32um x=32um",
        (64, 32, 32),
    ],
)
def test_spellings_of_thick_slices(typed):
    assert parse_voxel_size(typed) == (64, 32, 32)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("32", "needs a unit"),
        ("32 px", "needs a unit"),
        ("0,032mm", "decimals with a point"),
        ("-32um", "Cannot read"),
        ("0um", "from 0.1 nm"),
        ("1e999mm", "from 0.1 nm"),
        ("32,32,64um", "slice spacing.*x=32,y=32,z=64um"),
        ("30x32x64um", "slice spacing"),
        ("x=1,x=2,z=3um", "Cannot read"),
        (float("nan"), "from 0.1 nm"),
        (True, "from 0.1 nm"),
    ],
)
def test_an_unclear_voxel_size_is_refused(typed, message):
    with pytest.raises(InputError, match=message):
        parse_voxel_size(typed)


@pytest.mark.parametrize(
    "typed", ["3,40,50", "3x40x50", "3 × 40 × 50", "(3, 40, 50)", "3 40 50\n", np.array([3, 40, 50])]
)
def test_spellings_of_a_shape(typed):
    assert parse_shape(typed) == (3, 40, 50)


@pytest.mark.parametrize(
    ("typed", "dtype"),
    [
        ("uint16", "<u2"),
        ("UInt16", "<u2"),
        ("u16", "<u2"),
        (">u2", ">u2"),
        ("int16-be", ">i2"),
        ("u8", "u1"),
        (np.float32, "f4"),
    ],
)
def test_spellings_of_a_type(typed, dtype):
    assert parse_dtype(typed) == np.dtype(dtype)


@settings(max_examples=300)
@given(st.text() | st.text("0123456789.,x×=zy eumnfi<>-", max_size=14))
def test_any_text_gives_a_value_or_a_clear_error(text):
    with suppress(InputError):
        assert all(0 < side < np.inf for side in parse_voxel_size(text))
    with suppress(InputError):
        assert len(parse_shape(text)) in (2, 3)
    with suppress(InputError):
        assert parse_dtype(text).kind in "uif"

from hypothesis import given
from hypothesis import strategies as st

from soilct.learning.split import APART, split


@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 80)), min_size=1, max_size=60),
    st.floats(0, 0.5),
    st.integers(0, 9),
)
def test_neighbours_and_tiles_of_a_slice_are_never_separated(places, share, seed):
    training, validation = split(places, [1] * len(places), share, seed)
    assert training and len(validation) <= 2 * share * len(places)
    for scan, depth in (places[i] for i in validation):
        assert all(places[i][0] != scan or abs(places[i][1] - depth) >= APART for i in training)


def test_sampled_slices_are_held_out_whole_and_by_seed():
    places = [("a", z) for z in range(0, 200, 10) for _ in range(4)]
    first, again, other = (split(places, [1] * 80, 0.15, seed) for seed in (0, 0, 1))
    assert first == again != other
    assert (len(first[0]), len(first[1])) == (68, 12)


def test_the_end_of_a_stack_is_held_out_behind_a_gap():
    assert split([("a", z) for z in range(40)], [1] * 40, 0.15, 0) == ([*range(30)], [*range(34, 40)])

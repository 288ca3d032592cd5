import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from vrail_pl.replay.distinct_kernels import distinct_slots


@given(st.integers(0, 1000), st.sampled_from([1, 3, 400]), st.sampled_from([1.0, 2.0, 0.37]))
def test_the_first_slot_of_each_distinct_row_is_kept(seed, width, size):
    rng = np.random.default_rng(seed)
    values = (size * (rng.random((300, width)) < 1 / (width + 1))).astype(np.float32)
    slots = rng.permutation(300)[:200]
    firsts = np.unique(values[slots], axis=0, return_index=True)[1]
    assert distinct_slots(values, slots).tolist() == slots[np.sort(firsts)].tolist()

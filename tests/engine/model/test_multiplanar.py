import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cogan.model import multiplanar
from cogan.model.plan import Plan

PLAN = Plan(("axial",), 1, "", False, 1.0, 1, (8, 8), (4, 4), 1.0, None, 15)


@given(
    st.tuples(*[st.integers(2, 9)] * 3),
    st.sampled_from([1, 2]),
    st.sampled_from(list(multiplanar.ORTHOGONAL_SLICE_AXES.values())),
)
def test_build_orthogonal_inputs_is_inverted_by_swapping_and_resampling(shape, depth_factor, axis):
    first_slice = np.random.default_rng(0).random((1, 1, *shape[1:]), np.float32)
    volume = first_slice + np.arange(shape[0], dtype=np.float32)[:, None, None, None]
    inputs = multiplanar.build_orthogonal_inputs(volume, PLAN, depth_factor * shape[0], axis)
    restored = multiplanar.resample_depth(inputs[:, 1:2].swapaxes(0, axis), shape[0]).numpy()
    assert np.allclose(restored[1:-1], volume[1:-1], atol=1e-5)
    assert np.allclose(restored, volume, atol=0.13)

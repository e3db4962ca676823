import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from cogan.memory import copy_mask


@given(arrays(np.uint8, array_shapes(min_dims=3, max_dims=3)), st.permutations(range(3)))
def test_copy_mask_is_an_equal_independent_contiguous_array(values, axes):
    view = values.transpose(axes)[::-1]
    expected, result = view.copy(), copy_mask(view)
    assert np.array_equal(result, expected) and result.flags.c_contiguous
    result += 1
    assert np.array_equal(view, expected)

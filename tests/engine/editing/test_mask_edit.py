import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as array_strategies

from cogan.editing.mask_edit import MaskEdit


@st.composite
def draw_label_map_pair(draw):
    shape = draw(array_strategies.array_shapes(min_dims=2, max_dims=3, max_side=6))
    label_maps = array_strategies.arrays(np.uint8, shape, elements=st.integers(0, 2))
    return draw(label_maps), draw(label_maps)


@given(draw_label_map_pair())
def test_from_difference_reproduces_target_with_smallest_box(label_maps):
    before, after = label_maps
    edit, coordinates = MaskEdit.from_difference(before, after), np.argwhere(before != after)
    assert edit.is_empty == (len(coordinates) == 0)
    for axis, indices in enumerate(coordinates.T):
        expected_indices = range(indices.min(), indices.max() + 1) if indices.size else range(0)
        assert edit.get_slice_indices(axis) == expected_indices
    edit.write_into(before)
    assert np.array_equal(before, after)
    assert not np.shares_memory(edit.values, after)


@given(draw_label_map_pair(), st.data())
def test_from_slice_changes_only_that_slice_along_any_axis(label_maps, data):
    label_map, source = label_maps
    axis = data.draw(st.integers(0, label_map.ndim - 1))
    slice_index = data.draw(st.integers(0, label_map.shape[axis] - 1))
    slice_mask, expected = source.take(slice_index, axis), label_map.copy()
    np.moveaxis(expected, axis, 0)[slice_index] = slice_mask
    MaskEdit.from_slice(label_map, slice_mask, slice_index, axis).write_into(label_map)
    assert np.array_equal(label_map, expected)


def test_from_slice_rejects_mask_that_would_broadcast():
    with pytest.raises(ValueError, match="shape"):
        MaskEdit.from_slice(np.zeros((3, 4, 5), np.uint8), np.ones((1, 5), np.uint8), 0)

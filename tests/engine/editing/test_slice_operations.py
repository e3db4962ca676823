import numpy as np
import pytest
from helpers import draw_disc

from cogan.editing.slice_operations import (
    copy_nearest_slice,
    fill_holes,
    interpolate_slice,
    remove_small_components,
    smooth_boundary,
)
from cogan.errors import CoganError
from cogan.evaluation.metrics import compute_dice

SHAPE = (60, 60)
DISC = draw_disc(SHAPE, (30, 30), 14)
MASKS_BY_INDEX = {
    0: draw_disc(SHAPE, (15, 15), 5),
    4: draw_disc(SHAPE, (35, 43), 11),
    8: np.zeros(SHAPE, np.uint8),
}


def test_fill_holes_fills_background_and_keeps_other_classes():
    hole = draw_disc(SHAPE, (30, 30), 4)
    assert np.array_equal(fill_holes(DISC - hole, 1), DISC)
    assert np.array_equal(fill_holes(DISC + hole, 1), DISC + hole)


def test_remove_small_components_keeps_diagonal_neighbors():
    mask = np.zeros(SHAPE, np.uint8)
    mask[20:30, 20:30] = mask[30, 30] = 1
    assert np.array_equal(remove_small_components(mask + draw_disc(SHAPE, (3, 3), 1), 1), mask)


def test_smooth_boundary_removes_spike_and_keeps_area():
    mask = DISC.copy()
    mask[30, 44:55] = 1
    smoothed = smooth_boundary(mask, 1)
    assert not smoothed[30, 48:].any()
    assert int(smoothed.sum()) == pytest.approx(int(mask.sum()), rel=0.02)


def test_interpolate_slice_translates_and_scales_shape():
    expected_mask = draw_disc(SHAPE, (25, 29), 8)
    assert compute_dice(interpolate_slice(MASKS_BY_INDEX, 2), expected_mask) > 0.93


def test_interpolate_slice_shrinks_shape_towards_empty_slice():
    assert 0 < interpolate_slice(MASKS_BY_INDEX, 6).sum() < MASKS_BY_INDEX[4].sum() / 2


def test_interpolate_slice_requires_mask_on_each_side():
    with pytest.raises(CoganError, match="each side"):
        interpolate_slice(MASKS_BY_INDEX, 9)


def test_copy_nearest_slice_skips_empty_slices_and_target():
    assert np.array_equal(copy_nearest_slice(MASKS_BY_INDEX, 7), MASKS_BY_INDEX[4])
    assert np.array_equal(copy_nearest_slice(MASKS_BY_INDEX, 4), MASKS_BY_INDEX[0])
    with pytest.raises(CoganError, match="No other slice"):
        copy_nearest_slice({4: DISC}, 4)

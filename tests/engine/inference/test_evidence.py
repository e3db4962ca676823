import numpy as np
import pytest
from quality_helpers import GRID, SHAPE, SLICES, accumulate

from cogan.io.grid import Grid, change_plane
from cogan.io.structures import IGNORE
from cogan.quality.evidence import Feature, Location


def build_box(value=1.0, box=np.s_[3:7, 10:20, 10:20]):
    volume = np.zeros(SHAPE)
    volume[box] = value
    return volume


def test_measure_case_sums_each_feature():
    halo, fragment = build_box(0.25, np.s_[3, 20:22, 10:20]), build_box(0.75, np.s_[10, :2, :2])
    first = build_box(0.75) + halo + fragment
    second = first - build_box(0.375, np.s_[3, 10:12, 10:20])
    accumulator, _ = accumulate(first, second)
    evidence = accumulator.measure_case(build_box().astype(np.uint8), SLICES)
    expected = [400, 100 + 20 * 0.1875, 5, 3, 404, 384, 384, 4 * 36]
    assert evidence.totals[0] == pytest.approx(expected)
    assert evidence.voxel_size == pytest.approx(20)
    assert np.flatnonzero(evidence.areas.sum((1, 2))).tolist() == [3, 4, 5, 6, 10]


def test_measure_case_is_invariant_to_the_mask_resolution():
    accumulator, mask = accumulate(build_box(0.8))
    fine = accumulator.measure_case(mask.repeat(3, 1).repeat(2, 2), SLICES)
    assert np.array_equal(fine.areas, accumulator.measure_case(mask, SLICES).areas)


def test_measure_case_finds_no_border_across_a_2d_image():
    accumulator, mask = accumulate(build_box()[3:4], grid=Grid.from_radiograph(32, 32))
    evidence = accumulator.measure_case(mask, SLICES)
    assert evidence.shapes[0].border_point is None
    assert evidence.totals[0, Feature.PREDICTED] * evidence.voxel_size == 100 / 32**2


def test_compare_with_labels_counts_only_known_voxels_and_classes():
    accumulator, mask = accumulate(build_box(0.75))
    labels, is_class_known = np.full(SHAPE, IGNORE, np.uint8), np.ones((12, 1), bool)
    labels[3, :15] = build_box(box=np.s_[:, 8:20, 10:20])[3, :15]
    labels[4], is_class_known[4] = 0, False
    comparison = accumulator.compare_with_labels(mask, labels, is_class_known)
    assert comparison.totals[0, [Feature.PREDICTED, Feature.FALSE_POSITIVE]].tolist() == [50, 12.5]
    assert (comparison.true_area, comparison.overlap, comparison.slice_count) == (70, 50, 1)


def test_compare_with_labels_counts_a_label_of_another_plane_as_one_slice():
    accumulator, mask = accumulate(build_box())
    labels = np.full(SHAPE, IGNORE, np.uint8)
    labels[:, 12] = mask[:, 12]
    comparison = accumulator.compare_with_labels(mask, labels)
    assert (comparison.true_area, comparison.overlap, comparison.slice_count) == (40, 40, 1)


@pytest.mark.parametrize("plane", ["axial", "coronal", "sagittal"])
def test_get_voxel_index_gives_the_same_voxel_in_every_plane(plane):
    view = change_plane(build_box(box=(2, 5, 27)), "axial", plane)
    location = Location("axial", tuple((np.add((2, 5, 27), 0.5) / SHAPE).tolist()))
    assert view[location.get_voxel_index(GRID.get_view_shape(plane), plane)] == 1

import numpy as np

from cogan.evaluation import drawing
from cogan.evaluation.case_evaluation import CaseEvaluation
from cogan.io.grid import Grid
from cogan.io.structures import enumerate_structures

WITHIN_TOLERANCE = drawing.convert_to_rgba(drawing.WITHIN_TOLERANCE_COLOR)


def get_extent(segments):
    return segments.min((0, 1)).tolist(), segments.max((0, 1)).tolist()


def test_compute_outline_segments_follows_pixel_edges():
    region = np.zeros((9, 9), bool)
    region[0:3, 4:9] = True
    assert get_extent(drawing.compute_outline_segments(region)) == ([-0.5, 3.5], [2.5, 8.5])


def test_get_distance_colors_is_blue_inside_and_warm_outside():
    inside, within, outside = drawing.get_distance_colors(np.array([-3, 1, 3]), 1)
    assert inside[2] > inside[0] and outside[0] > outside[2]
    assert np.array_equal(within, WITHIN_TOLERANCE)


def test_compute_distance_outlines_uses_volume_coordinates():
    mask, grid = np.zeros((6, 20, 20), np.uint8), Grid((20, 20, 6), np.eye(4))
    mask[2:5, 4:9, 10:15] = 1
    evaluation = CaseEvaluation("a", grid, "axial", enumerate_structures("x"), mask, mask, [1])
    ((segments, colors),) = drawing.compute_distance_outlines(evaluation, [1], 3, 1)
    assert get_extent(segments) == ([3.5, 9.5], [8.5, 14.5])
    assert (colors == WITHIN_TOLERANCE).all()
    assert drawing.compute_distance_outlines(evaluation, [1], 1, 1) == []

"""Properties that every edit of the volume has."""

import numpy as np
import pytest
from scipy import ndimage

from cogan.editing import brush, components, scissors, volume_operations
from cogan.editing.interpolation import interpolate_corrections
from cogan.editing.undo_stack import UndoStack
from cogan.errors import CoganError

SPACING = np.array([2.0, 1.0, 1.25])
VERTICES = np.array([(-3.2, 2.1), (9.3, -1.4), (30.6, 12.2), (8.1, 7.7), (5.4, 25.3)])


def create_label_map(seed, shape=(12, 22, 26)):
    """Irregular components of classes 1 and 2, with holes, that touch the border."""
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.normal(size=shape), 1.5)
    low, high = np.quantile(field, [0.15, 0.7])
    label_map = np.select([field > high, field < low], [1, 2]).astype(np.uint8)
    label_map[rng.random(shape) < 0.03] = 0
    label_map[rng.random(shape) < 0.003] = 1
    return label_map


def compute_edits(label_map, order=(0, 1, 2)):
    """Yield a view of `label_map` with its axes in `order`, and each edit of class 1 in it."""
    order = list(order)
    original, image = label_map.copy(), label_map * 7.0 + np.indices(label_map.shape)[2] % 5
    original[..., :12] = 0
    for array in (label_map, original, image):
        array.flags.writeable = False
    view, original, image = (array.transpose(order) for array in (label_map, original, image))
    point, spacing, axis = np.argwhere(label_map == 1)[40][order], SPACING[order], order.index(0)
    vertices = VERTICES if order.index(1) < order.index(2) else VERTICES[:, ::-1]
    start, end = np.array([(0.2, -2, 3.3), (4.1, 15, 27)])[:, order]
    yield components.delete_component(view, point)
    yield components.keep_only_component(view, point)
    yield components.reassign_component(view, point, 3)
    yield scissors.cut_polygon(view, 1, axis, vertices, range(9), True)
    yield scissors.cut_polygon(view, 1, axis, vertices, range(-4, 99), False)
    yield scissors.fill_polygon(view, 1, axis, vertices, 0)
    yield scissors.clear_slices(view, 1, order.index(2), range(5, 99))
    yield brush.paint_stroke(view, 1, start, end, 4, spacing, image=image, intensity_range=(1, 20))
    yield brush.paint_stroke(view, 1, start, end, 6, spacing, erase=True, flat_axis=axis)
    yield volume_operations.smooth_structure(view, 1, spacing)
    yield volume_operations.fill_structure_holes(view, 1)
    if len(label_map) > 1:
        yield interpolate_corrections(view, original, 1, axis, [1, 5, 10], spacing, image)


def apply_edit(label_map, edit):
    result = label_map.copy()
    edit.write_into(result)
    return result


@pytest.mark.parametrize(
    ("seed", "shape"), [(0, (12, 22, 26)), (1, (12, 22, 26)), (2, (1, 40, 44))]
)
def test_edits_protect_other_structures_and_undo_exactly(seed, shape):
    label_map = create_label_map(seed, shape)
    for edit in compute_edits(label_map):
        stack = UndoStack(label_map.copy())
        stack.apply_edit(edit)
        assert not np.array_equal(stack.label_map, label_map)
        assert np.array_equal(stack.label_map, apply_edit(label_map, edit))
        assert np.array_equal(stack.label_map == 2, label_map == 2)
        stack.undo()
        assert np.array_equal(stack.label_map, label_map)


@pytest.mark.parametrize("order", [(1, 0, 2), (1, 2, 0), (2, 1, 0), (0, 2, 1)])
def test_edits_commute_with_axis_permutation(order):
    label_map = create_label_map(3)
    for edit, permuted in zip(
        compute_edits(label_map), compute_edits(label_map, order), strict=True
    ):
        expected = apply_edit(label_map, edit).transpose(order)
        assert np.array_equal(apply_edit(label_map.transpose(order), permuted), expected)


@pytest.mark.parametrize("seed", range(4))
def test_component_edits_equal_whole_volume_labelling(seed, monkeypatch):
    monkeypatch.setattr(components, "LOCAL_RADIUS", 3)
    label_map, rng = create_label_map(seed), np.random.default_rng(seed)
    labels, count = ndimage.label(label_map == 1, np.ones((3, 3, 3)))
    for label in range(1, count + 1):
        point = rng.choice(np.argwhere(is_component := labels == label))
        for edit, is_changed, value in [
            (components.delete_component(label_map, point), is_component, 0),
            (components.reassign_component(label_map, point, 2), is_component, 2),
            (components.keep_only_component(label_map, point), (labels > 0) & ~is_component, 0),
        ]:
            expected = np.where(is_changed, value, label_map)
            assert np.array_equal(apply_edit(label_map, edit), expected)


@pytest.mark.parametrize("shape", [(9, 10, 11), (1, 30, 31), (30, 1, 31), (30, 31, 1), (1, 1, 1)])
def test_fill_structure_holes_equals_scipy(shape):
    label_map = np.random.default_rng(0).choice(np.uint8([0, 1, 2]), shape, p=[0.3, 0.65, 0.05])
    is_filled = ndimage.binary_fill_holes(np.atleast_1d(label_map.squeeze() == 1)).reshape(shape)
    result = apply_edit(label_map, volume_operations.fill_structure_holes(label_map, 1))
    assert np.array_equal(result, np.where(is_filled & (label_map == 0), 1, label_map))


@pytest.mark.parametrize(
    ("compute_edit", "message"),
    [
        (lambda m: components.delete_component(m, (0, 0, 0)), "background"),
        (lambda m: components.keep_only_component(m, (-1, 2, 2)), "outside"),
        (lambda m: components.reassign_component(m, (2, 2, 2), 1), "already"),
        (lambda m: scissors.cut_polygon(m, 1, 0, [(0, 0), (4, 4)], range(5), False), "outline"),
        (lambda m: scissors.cut_polygon(m, 1, 0, [(2, 2)] * 9, range(5), False), "outline"),
        (lambda m: scissors.clear_slices(m, 2, 0, range(5)), "empty"),
        (lambda m: volume_operations.smooth_structure(m, 2, SPACING), "empty"),
        (lambda m: volume_operations.fill_structure_holes(m, 2), "empty"),
        (lambda m: interpolate_corrections(m, 0 * m, 1, 0, [1, 2], SPACING), "gap"),
        (lambda m: interpolate_corrections(m, m, 1, 0, [1, 3], SPACING), "no correction"),
    ],
)
def test_edits_explain_why_they_cannot_act(compute_edit, message):
    with pytest.raises(CoganError, match=message):
        compute_edit(np.pad(np.ones((4, 4, 4), np.uint8), (1, 0)))

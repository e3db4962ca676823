import numpy as np
import pytest

from cogan.editing.mask_edit import MaskEdit
from napari_cogan.editor.history import EditHistory


def get_snapshot(history):
    return [
        history.label_map.tolist(),
        [(history.get_key_indices(1, a), history.build_original(1, a).tolist()) for a in range(3)],
    ]


@pytest.mark.parametrize("seed", range(5))
def test_undo_and_redo_restore_mask_and_key_slices(seed):
    rng = np.random.default_rng(seed)
    history = EditHistory(np.zeros((4, 5, 6), np.uint8))
    snapshots = [get_snapshot(history)]
    for _ in range(12):
        axis, is_flat = int(rng.integers(3)), rng.random() < 0.7
        origin, shape = rng.integers(0, 3, 3).tolist(), [2, 2, 2]
        shape[axis] -= is_flat
        for _ in range(2):
            edit = MaskEdit(tuple(origin), np.ones(shape, np.uint8))
            history.apply_edit(edit, (1, axis) if is_flat else None, is_partial=True)
            origin[axis - 1] += origin[axis - 1] < 2
        if history.close_step():
            snapshots.append(get_snapshot(history))
    for expected in snapshots[-2::-1]:
        assert history.undo() and get_snapshot(history) == expected
    assert not history.can_undo and history.undo() is None
    for expected in snapshots[1:]:
        assert history.redo() and get_snapshot(history) == expected


def test_build_original_omits_corrections_but_has_later_volume_edits():
    history = EditHistory(np.zeros((5, 6, 6), np.uint8))
    history.apply_edit(MaskEdit((1, 2, 1), np.ones((2, 1, 2), np.uint8)), corrected=(1, 1))
    volume_edit = MaskEdit((3, 0, 3), np.ones((2, 6, 2), np.uint8))
    history.apply_edit(volume_edit)
    expected = np.zeros((5, 6, 6), np.uint8)
    volume_edit.write_into(expected)
    assert np.array_equal(history.build_original(1, 1), expected)

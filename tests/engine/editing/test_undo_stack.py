import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as array_strategies

from cogan.editing.mask_edit import MaskEdit
from cogan.editing.undo_stack import UndoStack

SHAPE = (4, 5, 6)


@st.composite
def draw_edit(draw):
    origin = tuple(draw(st.integers(0, length - 1)) for length in SHAPE)
    shape = tuple(draw(st.integers(1, n - start)) for n, start in zip(SHAPE, origin, strict=True))
    values = draw(array_strategies.arrays(np.uint8, shape, elements=st.integers(0, 2)))
    return MaskEdit(origin, values)


def create_cube_edit(class_index, size=2, origin=(0, 0, 0)):
    return MaskEdit(origin, np.full((size,) * 3, class_index, np.uint8))


@given(st.lists(draw_edit() | st.sampled_from(["undo", "redo"]), min_size=8, max_size=30))
def test_undo_stack_agrees_with_list_of_full_copies(actions):
    stack = UndoStack(np.zeros(SHAPE, np.uint8))
    states, state_index = [stack.label_map.copy()], 0
    for action in actions:
        expected = states[state_index].copy()
        if isinstance(action, MaskEdit):
            stack.apply_edit(action)
            action.write_into(expected)
            if not np.array_equal(expected, states[state_index]):
                state_index += 1
                states[state_index:] = [expected]
        else:
            change, offset = (stack.undo(), -1) if action == "undo" else (stack.redo(), 1)
            assert (change is not None) == (0 <= state_index + offset < len(states))
            if change:
                state_index += offset
                change.write_into(expected)
        assert np.array_equal(expected, states[state_index])
        assert np.array_equal(stack.label_map, expected)


@given(st.lists(draw_edit(), min_size=1, max_size=6))
def test_apply_edit_merges_partial_edits_into_one_step(edits):
    stack = UndoStack(np.zeros(SHAPE, np.uint8))
    stack.apply_edit(create_cube_edit(3), is_partial=True)
    stack.close_step()
    before, expected = stack.label_map.copy(), stack.label_map.copy()
    for edit in edits:
        stack.apply_edit(edit, is_partial=True)
        edit.write_into(expected)
    assert np.array_equal(stack.label_map, expected)
    if not np.array_equal(before, expected):
        stack.undo()
    assert np.array_equal(stack.label_map, before)
    stack.redo()
    assert np.array_equal(stack.label_map, expected)


def test_apply_edit_records_no_step_for_partial_edits_that_cancel():
    stack = UndoStack(np.zeros(SHAPE, np.uint8))
    stack.apply_edit(create_cube_edit(1))
    for class_index in (2, 1):
        stack.apply_edit(create_cube_edit(class_index), is_partial=True)
    stack.undo()
    assert not stack.label_map.any()


def test_undo_keeps_other_writes_inside_bounding_box():
    stack = UndoStack(np.zeros(SHAPE, np.uint8))
    stack.apply_edit(MaskEdit((0, 0, 0), np.eye(3, dtype=np.uint8)[None]))
    stack.label_map[0, 0, 1] = 2
    stack.undo()
    assert np.argwhere(stack.label_map).tolist() == [[0, 0, 1]]


def test_byte_count_follows_changed_box_and_not_volume():
    stack = UndoStack(np.zeros((60, 60, 60), np.uint8))
    values = stack.label_map.copy()
    values[10:14, 20:24, 30:34] = 1
    stack.apply_edit(MaskEdit((0, 0, 0), values))
    assert stack.byte_count == 64 + 64 // 8


@pytest.mark.parametrize(
    ("limits", "expected_step_count"),
    [({"max_step_count": 3}, 3), ({"max_byte_count": 20}, 2), ({"max_byte_count": 1}, 1)],
)
def test_apply_edit_discards_oldest_steps_beyond_limit(limits, expected_step_count):
    stack = UndoStack(np.zeros(SHAPE, np.uint8), **limits)
    for class_index in range(1, 7):
        stack.apply_edit(create_cube_edit(class_index))
    assert len(list(iter(stack.undo, None))) == expected_step_count
    assert stack.label_map[0, 0, 0] == 6 - expected_step_count


@pytest.mark.parametrize("origin", [(3, 0, 0), (-3, 0, 0)])
def test_apply_edit_rejects_box_outside_label_map(origin):
    stack = UndoStack(np.zeros(SHAPE, np.uint8))
    with pytest.raises(ValueError, match="exceeds"):
        stack.apply_edit(create_cube_edit(1, origin=origin))
    assert not stack.label_map.any()

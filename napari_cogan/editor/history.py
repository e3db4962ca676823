"""Undo and redo of a label map together with its key slices, those corrected by hand."""

from collections import deque

import numpy as np

from cogan.editing.mask_edit import MaskEdit
from cogan.editing.undo_stack import MAX_STEP_COUNT, UndoStack

# By (class index, axis, slice index): the slice without its corrections, with `axis` of length 1.
# Undo steps share these dictionaries and arrays, so they are replaced and never modified.
type KeySlices = dict[tuple[int, int, int], np.ndarray]


class EditHistory:
    """Applies edits to `label_map` in place, and tracks its key slices."""

    def __init__(self, label_map: np.ndarray) -> None:
        self.label_map = label_map
        self._stack = UndoStack(label_map)
        self._key_slices: KeySlices = {}
        self._undo_states: deque[KeySlices] = deque(maxlen=MAX_STEP_COUNT)
        self._redo_states: deque[KeySlices] = deque()
        self._is_step_open = False
        self.step_count = 0  # applied and not undone, including those that are too old to undo

    @property
    def can_undo(self) -> bool:
        return bool(self._undo_states)

    @property
    def can_redo(self) -> bool:
        return bool(self._redo_states)

    def apply_edit(
        self, edit: MaskEdit, corrected: tuple[int, int] | None = None, is_partial: bool = False
    ) -> bool:
        """Apply `edit` as `UndoStack.apply_edit` does, and return whether any voxel changed.

        `corrected` is the (class index, axis) of a flat edit, whose slice becomes a key slice.
        """
        is_changed = self.label_map[edit.bounding_box] != edit.values
        if not is_changed.any():
            return False
        key = (*corrected, edit.origin[corrected[1]]) if corrected else None
        key_slices = {
            other: original if other == key else _replay_edit(original, other, edit, is_changed)
            for other, original in self._key_slices.items()
        }
        if key and key not in key_slices:
            key_slices[key] = self.label_map[_select_slice(*key[1:])].copy()
        self._stack.apply_edit(edit, is_partial)
        if not (is_partial and self._is_step_open):
            self._undo_states.append(self._key_slices)
            self.step_count += 1
        self._redo_states.clear()
        self._key_slices, self._is_step_open = key_slices, is_partial
        return True

    def close_step(self) -> bool:
        """End a series of partial edits, and return whether it changed any voxel."""
        was_open, self._is_step_open = self._is_step_open, False
        self._stack.close_step()
        return was_open

    def undo(self) -> MaskEdit | None:
        """Revert the last step. Return the resulting change, or None if there is no step."""
        return self._restore_state(self._stack.undo(), self._undo_states, self._redo_states)

    def redo(self) -> MaskEdit | None:
        """Repeat the last undone step. Return the resulting change, or None if there is none."""
        return self._restore_state(self._stack.redo(), self._redo_states, self._undo_states)

    def get_key_indices(self, class_index: int, axis: int) -> list[int]:
        """Return the sorted indices along `axis` of the key slices of `class_index`."""
        return sorted(key[2] for key in self._key_slices if key[:2] == (class_index, axis))

    def clear_key_slices(self, class_index: int, axis: int) -> None:
        """Forget the key slices of `class_index` along `axis`, as part of the last undo step."""
        self._key_slices = {
            key: original
            for key, original in self._key_slices.items()
            if key[:2] != (class_index, axis)
        }

    def build_original(self, class_index: int, axis: int) -> np.ndarray:
        """Return a copy of `label_map` without the corrections on these key slices."""
        original = self.label_map.copy()
        for index in self.get_key_indices(class_index, axis):
            original[_select_slice(axis, index)] = self._key_slices[class_index, axis, index]
        return original

    def _restore_state(
        self, edit: MaskEdit | None, source: deque[KeySlices], destination: deque[KeySlices]
    ) -> MaskEdit | None:
        if edit is None:
            source.clear()  # the stack may have discarded steps to save memory
        else:
            destination.append(self._key_slices)
            self._key_slices = source.pop()
            self.step_count += 1 if destination is self._undo_states else -1
        return edit


def _select_slice(axis: int, slice_index: int) -> tuple[slice, ...]:
    return (slice(None),) * axis + (slice(slice_index, slice_index + 1),)


def _replay_edit(
    original: np.ndarray, key: tuple[int, int, int], edit: MaskEdit, is_changed: np.ndarray
) -> np.ndarray:
    """Return `original` with `edit` applied, so that it is not mistaken for a correction."""
    _, axis, slice_index = key
    if slice_index not in edit.get_slice_indices(axis):
        return original
    source = _select_slice(axis, slice_index - edit.origin[axis])
    box = tuple(slice(None) if i == axis else span for i, span in enumerate(edit.bounding_box))
    original = original.copy()
    np.copyto(original[box], edit.values[source], where=is_changed[source])
    return original

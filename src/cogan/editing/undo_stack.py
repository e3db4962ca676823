"""Applying edits to a label map, with undo and redo."""

from collections import deque

import numpy as np

from cogan.editing.mask_edit import BoundingBox, MaskEdit

MAX_STEP_COUNT = 100
MAX_BYTE_COUNT = 256 * 2**20


class _Step:
    """The voxels that an edit changes: one bit per voxel of its box, and their other values."""

    def __init__(self, edit: MaskEdit, label_map: np.ndarray) -> None:
        self.bounding_box = edit.bounding_box
        is_changed = label_map[self.bounding_box] != edit.values
        self._packed_mask, self._values = np.packbits(is_changed), edit.values[is_changed]

    @property
    def byte_count(self) -> int:
        return self._packed_mask.nbytes + self._values.nbytes

    def swap_values(self, label_map: np.ndarray) -> None:
        """Exchange the stored values with those in `label_map`. A second call reverts the first."""
        region = label_map[self.bounding_box]
        is_changed = np.unpackbits(self._packed_mask, count=region.size).view(bool)
        is_changed = is_changed.reshape(region.shape)
        self._values, region[is_changed] = region[is_changed], self._values


class UndoStack:
    """Applies edits to `label_map` in place.

    Undo and redo write only the voxels that the edit changed, so other writes to `label_map`
    survive them. The oldest steps are discarded beyond `max_step_count` steps or `max_byte_count`
    bytes, but the newest step can always be undone.
    """

    def __init__(
        self,
        label_map: np.ndarray,
        max_step_count: int = MAX_STEP_COUNT,
        max_byte_count: int = MAX_BYTE_COUNT,
    ) -> None:
        self.label_map = label_map
        self._max_byte_count = max_byte_count
        self._undo_steps: deque[_Step] = deque(maxlen=max_step_count)
        self._redo_steps: deque[_Step] = deque()
        self._is_step_open = False

    @property
    def byte_count(self) -> int:
        """The memory that the recorded steps occupy."""
        return sum(step.byte_count for step in (*self._undo_steps, *self._redo_steps))

    def apply_edit(self, edit: MaskEdit, is_partial: bool = False) -> None:
        """Apply `edit` as one undo step. An edit that changes no voxel records no step.

        Consecutive edits with `is_partial`, such as the parts of a brush stroke, merge into one
        step until `close_step` is called.
        """
        region = self.label_map[edit.bounding_box]
        if min(edit.origin) < 0 or region.shape != edit.values.shape:
            raise ValueError(
                f"An edit of shape {edit.values.shape} at origin {edit.origin} exceeds the label "
                f"map's shape {self.label_map.shape}."
            )
        edit = MaskEdit.from_difference(region, edit.values, edit.origin)
        if edit.is_empty:
            return
        if is_partial and self._is_step_open:
            edit = self._merge_with_last_step(edit)
        self._redo_steps.clear()
        self._is_step_open = is_partial and not edit.is_empty
        if not edit.is_empty:
            step = _Step(edit, self.label_map)
            step.swap_values(self.label_map)
            self._undo_steps.append(step)
        while len(self._undo_steps) > 1 and self.byte_count > self._max_byte_count:
            self._undo_steps.popleft()

    def close_step(self) -> None:
        """Make the next partial edit start a new undo step."""
        self._is_step_open = False

    def undo(self) -> MaskEdit | None:
        """Revert the last step. Return the resulting change, or None if there is no step."""
        return self._replay_step(self._undo_steps, self._redo_steps)

    def redo(self) -> MaskEdit | None:
        """Repeat the last undone step. Return the resulting change, or None if there is none."""
        return self._replay_step(self._redo_steps, self._undo_steps)

    def _replay_step(self, source: deque[_Step], destination: deque[_Step]) -> MaskEdit | None:
        self.close_step()
        if not source:
            return None
        step = source.pop()
        step.swap_values(self.label_map)
        destination.append(step)
        return self._copy_region(step.bounding_box)

    def _merge_with_last_step(self, edit: MaskEdit) -> MaskEdit:
        """Revert and remove the last step, and return one edit that does both it and `edit`."""
        step = self._undo_steps.pop()
        box = tuple(
            slice(min(first.start, second.start), max(first.stop, second.stop))
            for first, second in zip(step.bounding_box, edit.bounding_box, strict=True)
        )
        merged = self._copy_region(box)
        relative_origin = tuple(np.subtract(edit.origin, merged.origin).tolist())
        MaskEdit(relative_origin, edit.values).write_into(merged.values)
        step.swap_values(self.label_map)
        return MaskEdit.from_difference(self.label_map[box], merged.values, merged.origin)

    def _copy_region(self, box: BoundingBox) -> MaskEdit:
        return MaskEdit(tuple(span.start for span in box), self.label_map[box].copy())

"""The editable Labels layer. An edit counts only if the view invariant held while it was made."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Labels
from qtpy.QtCore import QObject, Signal

from cogan.editing.mask_edit import MaskEdit
from cogan.editing.undo_stack import UndoStack
from cogan.io.structures import get_structure_color
from napari_cogan.reader import SOURCE_METADATA_KEY
from napari_cogan.viewing.invariant import MIN_OPACITY
from napari_cogan.viewing.layers import LayerGroup, build_label_colormap
from napari_cogan.workspace import Workspace
from napari_cogan.writer import STUDY_METADATA_KEY

IGNORE_COLOR = "#808080"  # of pixels that an imported mask leaves unlabelled
DEFAULT_OPACITY = 0.45
LAYER_ROLE = "labels"


class PaintLayer(QObject):
    """Keeps napari's layer and the undo stack's label map equal.

    napari paints into its own copy. Each change of that copy becomes a `MaskEdit` on the stack, or
    is rolled back if the view was invalid. Tools, undo and redo change the stack's label map first.
    """

    edited = Signal()
    tool_changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._workspace, self._layers = workspace, LayerGroup(workspace.canvas.registry)
        self.layer: Labels | None = None  # None unless it holds the displayed case
        self._layer_data = np.zeros((0, 0, 0), np.uint8)  # napari may replace `layer.data`
        self._undo_stack = UndoStack(self._layer_data)
        self.revision = 0  # increases with every change of `label_map`
        self.unsaved_indices: set[int] = set()
        self._has_rejected_edit = False
        self.intercept_undo: Callable[[], bool] = lambda: False  # True if it has handled the undo
        workspace.invariant.restored.connect(self.discard_rejected_edits)
        # napari leaves the brush overlay's box behind: a black square on the image or, on an empty
        # canvas, a segmentation fault.
        for name, overlay in workspace.viewer.canvas.overlays.items():
            if name == "_brush_circle":
                overlay.box = False

    @property
    def label_map(self) -> np.ndarray:
        """The layer's data (slice, row, column), without rejected edits."""
        return self._undo_stack.label_map

    def load_label_map(self, label_map: np.ndarray) -> Labels:
        """Display `label_map`, which belongs to the displayed case, with an empty undo stack."""
        study, scan = self._workspace.study, self._workspace.scan
        assert study and scan
        self.unload_label_map()
        # Replacing a layer takes napari 300 ms, so it is reused.
        layer = self._layers.update_layer(
            LAYER_ROLE, partial(self._create_layer, label_map, scan.spacing)
        )
        if layer.data is not label_map:
            _cancel_unfinished_strokes(layer)
            self._layers.set_attributes(LAYER_ROLE, data=label_map)
        if tuple(layer.scale) != scan.spacing:
            self._layers.set_attributes(LAYER_ROLE, scale=scan.spacing)
        layer.metadata = {
            SOURCE_METADATA_KEY: (scan.source, scan.plane),
            STUDY_METADATA_KEY: lambda: study,
        }
        self.layer, self._layer_data = layer, label_map
        self._undo_stack = UndoStack(label_map.copy())
        self.unsaved_indices, self._has_rejected_edit = set(), False
        self._layers.set_stale(False)
        return layer

    def unload_label_map(self) -> None:
        """Mark the layer as stale. The invariant hides it unless `load_label_map` follows."""
        self.layer = None
        self.revision += 1
        self._layers.set_stale(True)

    def remove_layer(self) -> None:
        self.layer = None
        self.revision += 1
        self._layers.retain_layers()

    def set_slice(self, slice_index: int, mask: np.ndarray | int) -> None:
        """Display `mask` at `slice_index`. This is not an edit: it is neither saved nor undone."""
        assert self.layer is not None
        self._layer_data[slice_index] = self.label_map[slice_index] = mask
        self.revision += 1
        if slice_index == self._workspace.slice_index:
            self.layer.refresh(extent=False)

    def apply_edit(self, edit: MaskEdit) -> None:
        """Apply `edit` as one undo step, and display it."""
        self.discard_rejected_edits()
        self._undo_stack.apply_edit(edit)
        self._display_edit(edit)

    def discard_rejected_edits(self) -> None:
        """Roll the layer back to `label_map` if an edit was made in an invalid view."""
        if self.layer is not None and self._has_rejected_edit:
            _cancel_unfinished_strokes(self.layer)
            self._layer_data[...] = self.label_map
            self._has_rejected_edit = False
            self.layer.refresh(extent=False)
            self._workspace.show_warning(
                "The stroke was discarded: the view did not show the named slice. Draw it again.",
                is_persistent=False,
            )

    def reveal_labels(self) -> bool:
        """Make every structure visible, and return whether any was hidden."""
        layer = self.layer
        assert layer is not None
        if layer.visible and layer.opacity >= MIN_OPACITY and not layer.show_selected_label:
            return False
        opacity = max(layer.opacity, DEFAULT_OPACITY)
        self._layers.set_attributes(
            LAYER_ROLE, visible=True, opacity=opacity, show_selected_label=False
        )
        return True

    def _create_layer(self, label_map: np.ndarray, spacing: Sequence[float]) -> Labels:
        study = self._workspace.study
        assert study
        colors = {i: get_structure_color(i) for i in range(1, len(study.structures) + 1)}
        colormap = build_label_colormap(IGNORE_COLOR, colors)
        layer = Labels(
            label_map, name="Your labels", scale=spacing, opacity=DEFAULT_OPACITY, colormap=colormap
        )
        layer.mode, layer.brush_size = "paint", max(2, max(label_map.shape[1:]) // 40)
        for emitter in (layer.events.paint, layer.events.labels_update, layer.events.set_data):
            emitter.connect(self._record_stroke)
        for emitter in (layer.events.mode, layer.events.selected_label, layer.events.brush_size):
            emitter.connect(self._validate_tool)
        # `paint` is emitted after a drag but before a polygon, so a press also starts a new step.
        layer.mouse_drag_callbacks.insert(0, lambda *_: self._undo_stack.close_step())
        # B is the brush in Review too. napari's default would toggle `preserve_labels` unnoticed.
        layer.bind_key("B", lambda layer: setattr(layer, "mode", "paint"))
        # napari's shortcuts call these two methods.
        layer.undo = lambda: None if self.intercept_undo() else self._replay_step(UndoStack.undo)
        layer.redo = partial(self._replay_step, UndoStack.redo)
        return layer

    def _record_stroke(self, event: Any) -> None:
        """Put what napari has painted on the displayed slice onto the undo stack, or reject it."""
        if self.layer is None or self._has_rejected_edit:
            return
        slice_index = self._workspace.slice_index
        is_modified = self._is_modified(slice_index)
        if event.type == "set_data" and not is_modified:
            return
        if not self._workspace.invariant.is_satisfied():
            self._has_rejected_edit = True
            self.edited.emit()
        elif is_modified:
            edit = MaskEdit.from_slice(self.label_map, self._layer_data[slice_index], slice_index)
            self._undo_stack.apply_edit(edit, is_partial=True)
            self._mark_unsaved([slice_index])
        if event.type == "paint":
            self._undo_stack.close_step()

    def _replay_step(self, replay: Callable[[UndoStack], MaskEdit | None]) -> None:
        """Run `replay`, an undo or a redo, and go to the nearest slice that it changed."""
        workspace = self._workspace
        workspace.invariant.restore_view()
        self.discard_rejected_edits()
        if self.layer is None or not (edit := replay(self._undo_stack)):
            return
        if slice_indices := self._display_edit(edit):
            workspace.canvas.set_slice_index(
                min(slice_indices, key=lambda index: abs(index - workspace.slice_index))
            )

    def _display_edit(self, edit: MaskEdit) -> list[int]:
        """Copy `edit`, which `label_map` has already, to the layer. Return the changed slices."""
        assert self.layer is not None
        if slice_indices := list(filter(self._is_modified, edit.get_slice_indices())):
            edit.write_into(self._layer_data)
            self._mark_unsaved(slice_indices)
            self.layer.refresh(extent=False)
        return slice_indices

    def _is_modified(self, slice_index: int) -> bool:
        return not np.array_equal(self._layer_data[slice_index], self.label_map[slice_index])

    def _mark_unsaved(self, slice_indices: list[int]) -> None:
        self.unsaved_indices.update(slice_indices)
        self.revision += 1
        self.edited.emit()

    def _validate_tool(self) -> None:
        """Limit the selected class index to the study's structures: no other is trained on."""
        if (study := self._workspace.study) and self.layer is not None:
            if self.layer.selected_label > len(study.structures):
                self.layer.selected_label = len(study.structures)
            self.tool_changed.emit()


def _cancel_unfinished_strokes(layer: Labels) -> None:
    """napari drops an unfinished polygon, and its own history, when a layer becomes read-only."""
    mode = layer.mode
    layer.editable = False
    layer.editable = True
    layer.mode = mode

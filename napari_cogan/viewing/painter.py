"""Editing the displayed case: tools, proposals, and the saving of every edit."""

from collections.abc import Callable
from functools import partial

import numpy as np
from napari.layers import Labels
from qtpy.QtCore import QObject, QTimer, Signal

from cogan.assist.drafts import DraftTracker
from cogan.editing.mask_edit import MaskEdit
from cogan.editing.tools import EditContext, Tool
from cogan.errors import CoganError
from cogan.io.structures import IGNORE
from cogan.study.current_mask import read_current_mask
from napari_cogan.viewing.paint_layer import PaintLayer
from napari_cogan.workspace import Workspace

SAVE_DELAY_MS = 250
COMPOSE_JOB, TOOL_JOB = "compose labels", "run tool"


class Painter(QObject):
    """Connects the paint layer of the displayed case to the study's drafts and labels."""

    changed = Signal()  # the selected tool, or the content of the slice
    edited = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._workspace, self._paint_layer = workspace, PaintLayer(workspace)
        self._tracker: DraftTracker  # valid while `layer` is not None
        self._is_visible = False
        self._save_timer = QTimer(self, singleShot=True, interval=SAVE_DELAY_MS)
        self._save_timer.timeout.connect(self.save_drafts)
        self._paint_layer.edited.connect(self._schedule_save)
        self._paint_layer.edited.connect(self.edited)
        self.intercept_undo: Callable[[], bool] = lambda: False  # see `PaintLayer`
        self._paint_layer.intercept_undo = lambda: self.intercept_undo()
        self._paint_layer.tool_changed.connect(self.changed)
        workspace.save_label_drafts = self.save_drafts
        workspace.invariant.restored.connect(self._select_layer_if_needed)
        workspace.leaving_case.connect(self._unload_case)
        workspace.slice_changed.connect(self._drop_offscreen_proposals)
        workspace.study_changed.connect(self.close)

    @property
    def layer(self) -> Labels | None:
        """napari's layer, or None until it is loaded for the displayed case."""
        return self._paint_layer.layer

    @property
    def mask(self) -> np.ndarray:
        """A view of the class indices (row, column) of the displayed slice."""
        self.ensure_layer()
        return self._paint_layer.label_map[self._workspace.slice_index]

    @property
    def has_unedited_proposal(self) -> bool:
        """Whether the displayed slice holds an unedited proposal."""
        return self._workspace.slice_index in self._get_unedited_proposal_indices()

    @property
    def is_slice_unlabelled(self) -> bool:
        """Whether the displayed slice has no foreground, draft or label."""
        return self.layer is not None and not (
            self._workspace.slice_index in self._tracker.annotated_indices or self.mask.any()
        )

    def ensure_layer(self) -> Labels:
        """Return the layer of the displayed case, and load it first if necessary."""
        if not self._workspace.slice_key:
            raise CoganError("Open a patient first.")
        return self._load_case() if self.layer is None else self.layer

    def set_visible(self, is_visible: bool) -> None:
        """Show and select the layer, or save it and hide it."""
        self._is_visible = is_visible
        if is_visible and self._workspace.slice_key:
            if self.layer is not None and self._tracker.is_outdated and self.save_drafts():
                self._load_case()
            if not (layer := self.ensure_layer()).visible:
                layer.visible = True
            self._workspace.viewer.layers.selection.active = layer
        elif self.layer is not None:
            self.save_drafts()
            self._drop_proposals(self._get_unedited_proposal_indices())
            self.layer.visible = False

    def save_drafts(self) -> bool:
        """Store the unsaved slices as drafts, and return whether that succeeded."""
        self._save_timer.stop()
        if self.layer is None:
            return True
        self._paint_layer.discard_rejected_edits()
        return bool(self._workspace.wrap_with_error_handler(self._save_drafts)())

    def show_proposal(self, proposal: np.ndarray) -> None:
        """Display `proposal` (row, column), unless the slice is annotated."""
        self.ensure_layer()
        slice_index = self._workspace.slice_index
        if slice_index not in self._get_annotated_indices():
            self._tracker.proposals[slice_index] = proposal
            self._paint_layer.set_slice(slice_index, proposal)
            self.changed.emit()

    def get_context(self) -> EditContext | None:
        """Return the displayed slice as a tool's input, or None if the layer is not loaded."""
        workspace = self._workspace
        if self.layer is None or not (workspace.scan and workspace.canvas.scan is workspace.scan):
            return None
        channel_layers = workspace.canvas.channel_layers  # the last visible one covers the others
        channel = max((i for i, layer in enumerate(channel_layers) if layer.visible), default=0)
        return EditContext(
            label_map=self._paint_layer.label_map,
            image=workspace.scan.pixels[channel],
            display_range=tuple(channel_layers[channel].contrast_limits),
            class_index=self.layer.selected_label or 1,
            slice_index=workspace.slice_index,
            annotated_indices=frozenset(self._tracker.annotated_indices),
        )

    def get_validated_context(self) -> EditContext:
        """Return `get_context`, or raise CoganError if the slice or its labels were hidden."""
        self._validate_view()
        context = self.get_context()
        assert context
        return context

    def get_edited_indices(self) -> set[int]:
        """Return the indices of the slices with a draft, a label or an unsaved edit."""
        return self._tracker.annotated_indices | self._paint_layer.unsaved_indices

    def retain_proposal(self) -> None:
        """Keep the displayed slice's proposal after scrolling, for an edit that is to come."""
        if self.has_unedited_proposal:
            self._tracker.edited_indices.add(self._workspace.slice_index)

    def run_tool(self, tool: Tool) -> None:
        """Run `tool` in the background. Apply its edit unless the slice or label map changed."""
        self.ensure_layer()
        self.save_drafts()
        workspace, context = self._workspace, self.get_context()
        assert context
        initial_state = workspace.slice_key, self._paint_layer.revision

        @workspace.wrap_with_error_handler
        def apply_if_current(edit: MaskEdit) -> None:
            if (workspace.slice_key, self._paint_layer.revision) == initial_state:
                self.apply_edit(edit)

        workspace.jobs.start(
            TOOL_JOB, lambda _: tool.compute_edit(context), apply_if_current, is_awaited=True
        )

    def apply_edit(self, edit: MaskEdit) -> None:
        """Apply `edit` to the displayed case as one undo step, and save it."""
        self._validate_view()
        self._paint_layer.apply_edit(edit)
        self.save_drafts()

    def apply_computed_edit(self, edit: MaskEdit) -> None:
        """Apply `edit`, whose input came from a valid view. It is drawn first, and saved after."""
        self._paint_layer.apply_edit(edit)

    def replace_slice(self, mask: np.ndarray) -> None:
        """Set the displayed slice to `mask` (row, column) as one undo step."""
        self.ensure_layer()
        label_map, slice_index = self._paint_layer.label_map, self._workspace.slice_index
        self.apply_edit(MaskEdit.from_slice(label_map, mask, slice_index))

    def confirm_slice(self, as_empty: bool = False) -> None:
        """Confirm the displayed slice, cleared first if `as_empty`."""
        self._validate_view()
        self._save_or_raise()
        self._tracker.check_not_frozen()
        slice_index = self._workspace.slice_index
        if as_empty:
            was_painted = slice_index in self._get_annotated_indices() and self.mask.any()
            self.replace_slice(np.zeros_like(self.mask))
            if was_painted:  # one accidental key press must not replace a painted label
                raise CoganError("The slice is cleared. Press Y again to confirm that, or Undo.")
        elif self.is_slice_unlabelled and not self.has_unedited_proposal:
            raise CoganError("Nothing is painted here. If the slice is truly empty, press Y.")
        self._tracker.confirm_slice(self._paint_layer.label_map, slice_index)
        self._workspace.labels_changed.emit()

    def close(self) -> None:
        """Remove the layer, because strokes on it would no longer be saved."""
        self._paint_layer.remove_layer()

    def _validate_view(self) -> None:
        self.ensure_layer()
        was_restored = self._workspace.invariant.restore_view()
        if self._paint_layer.reveal_labels() or was_restored:
            raise CoganError(
                "Nothing was stored: the slice or its labels were not on screen. "
                "Check the slice, and then try again."
            )

    def _schedule_save(self) -> None:
        if not self._save_timer.isActive():
            self._save_timer.start()

    def _save_or_raise(self) -> None:
        if not self.save_drafts():
            raise CoganError("Your strokes could not be saved. Free some disk space.")

    def _save_drafts(self) -> bool:
        if slice_indices := self._paint_layer.unsaved_indices:
            self._tracker.save_drafts(self._paint_layer.label_map, slice_indices)
            slice_indices.clear()
            self._workspace.labels_changed.emit()
            try:
                self._tracker.check_not_frozen()
            except CoganError as error:
                self._workspace.show_warning(f"{error} Your strokes are kept as a draft.", False)
        return True

    def _load_case(self) -> Labels:
        workspace = self._workspace
        study, case, scan = workspace.study, workspace.case, workspace.scan
        assert study and case and scan
        workspace.jobs.cancel(COMPOSE_JOB)
        tracker = DraftTracker(study, case.name, scan.plane)
        label_map = tracker.read_label_map(scan.shape)
        confirmed_indices = tracker.annotated_indices - tracker.initial_draft_indices
        if confirmed_indices and tracker.has_labels_in_other_planes():
            workspace.jobs.start(
                COMPOSE_JOB,
                lambda _: read_current_mask(study, case, None).values,
                partial(self._show_composed_labels, confirmed_indices),
            )
        self._tracker = tracker
        layer = self._paint_layer.load_label_map(label_map)
        self.changed.emit()
        return layer

    def _unload_case(self) -> None:
        """The layer stays in the viewer only if the next case is about to be loaded into it."""
        self._workspace.jobs.cancel(COMPOSE_JOB)
        self._paint_layer.unload_label_map()
        if not self._is_visible:
            self._paint_layer.remove_layer()

    def _show_composed_labels(self, confirmed_indices: set[int], composed: np.ndarray) -> None:
        """On unedited confirmed slices, a later label of another plane overrides its line."""
        edited_indices = self._tracker.edited_indices | self._paint_layer.unsaved_indices
        for index in confirmed_indices - edited_indices:
            is_unknown = (self._paint_layer.label_map[index] == IGNORE) & (composed[index] == 0)
            self._paint_layer.set_slice(index, np.where(is_unknown, IGNORE, composed[index]))

    def _select_layer_if_needed(self) -> None:
        """Restoring the view may hide the active layer, or insert another layer of the plugin."""
        selection = self._workspace.viewer.layers.selection
        active_layer, own_layers = selection.active, self._workspace.canvas.registry.entries
        is_user_layer_active = active_layer is not None and active_layer not in own_layers
        is_user_drawing = is_user_layer_active and active_layer.visible
        if self._is_visible and self.layer is not None and not is_user_drawing:
            selection.active = self.layer

    def _get_annotated_indices(self) -> set[int]:
        if self._tracker.stored_mask is not None:  # it covers every slice
            return set(range(len(self._tracker.stored_mask)))
        return self.get_edited_indices()

    def _get_unedited_proposal_indices(self) -> set[int]:
        if self.layer is None:
            return set()
        return self._tracker.proposals.keys() - self._get_annotated_indices()

    def _drop_offscreen_proposals(self) -> None:
        """A proposal whose edits were undone stays, so that a redo restores the whole mask."""
        if indices := self._get_unedited_proposal_indices() - {self._workspace.slice_index}:
            self._drop_proposals(indices - self._tracker.edited_indices)

    def _drop_proposals(self, slice_indices: set[int]) -> None:
        for slice_index in slice_indices:
            del self._tracker.proposals[slice_index]
            self._paint_layer.set_slice(slice_index, 0)

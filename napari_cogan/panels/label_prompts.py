"""The prompt tool and the Carry menu in the Label step."""

from collections.abc import Callable

import numpy as np
from qtpy.QtWidgets import QOpenGLWidget, QWidget

from cogan.editing.mask_edit import MaskEdit
from cogan.editing.tools import EditContext
from cogan.errors import CoganError
from cogan.prompts.inputs import SliceImage
from napari_cogan.labelling_controller import LabellingController
from napari_cogan.prompting.controller import PromptController
from napari_cogan.prompting.controls import PromptControls
from napari_cogan.prompting.host import (
    FixedSlices,
    MaskedImage,
    get_masked_image,
    select_confirmed_keys,
)
from napari_cogan.prompting.propagator import Extent
from napari_cogan.viewing.painter import Painter
from napari_cogan.viewing.prompt_overlay import PromptOverlay
from napari_cogan.widgets.basic import create_column, create_label, create_row
from napari_cogan.workspace import Workspace


class LabelPromptHost:
    """The `PromptHost` of `painter`. `get_slice_step` returns Confirm's step, 0 for the queue."""

    def __init__(
        self,
        workspace: Workspace,
        painter: Painter,
        labelling: LabellingController,
        get_slice_step: Callable[[], int],
    ) -> None:
        self._workspace, self._painter, self._labelling = workspace, painter, labelling
        self._get_slice_step = get_slice_step
        self._propagated_hashes: set[int] = set()

    def get_context(self) -> EditContext | None:
        return self._painter.get_context()

    def apply_edit(self, edit: MaskEdit, context: EditContext, is_correction: bool) -> None:
        indices = [] if is_correction else edit.get_slice_indices()
        previous_hashes = {_hash_region(context, index) for index in indices}
        self._painter.apply_computed_edit(edit)
        self._propagated_hashes |= {_hash_region(context, i) for i in indices} - previous_hashes

    def find_fixed_slices(self, context: EditContext) -> FixedSlices:
        """A draft of the structure counts as corrected, unless it is a propagation's result."""
        study, case = self._workspace.study, self._workspace.case
        assert study and case
        labels = study.read_plane_labels().values()
        keys = select_confirmed_keys(labels, case.name, context.class_index)
        confirmed = {key.slice_index for key in keys}
        corrected = {
            index
            for index in self._painter.get_edited_indices()
            if (context.label_map[index] == context.class_index).any()
            and _hash_region(context, index) not in self._propagated_hashes
        }
        return FixedSlices(corrected | confirmed, {0: confirmed})

    def list_next_images(self, context: EditContext) -> list[MaskedImage]:
        step, workspace, queue = self._get_slice_step(), self._workspace, self._labelling.queue
        offsets = (step,) if step else (1, -1)
        images: list[MaskedImage] = [(get_masked_image(context, i)[0], None) for i in offsets]
        entry = queue.peek_slice() if queue and not step else None
        if not (entry and workspace.study and workspace.scans and workspace.scan):
            return images
        key, proposal = entry
        if not (scan := workspace.scans.get_cached_scan(workspace.study.cases[key.case_name])):
            return images
        # The canvas keeps its window within a case, and from one CT to the next.
        keeps_window = scan is workspace.scan or (scan.is_ct and workspace.scan.is_ct)
        window = context.display_range if keeps_window else scan.get_display_range()
        return [(SliceImage(scan.pixels[0, key.slice_index], window), proposal), *images]


class LabelPrompts(QWidget):
    """The tool's hint and progress. It connects `controller` to the canvas and the workspace."""

    def __init__(self, workspace: Workspace, painter: Painter, host: LabelPromptHost) -> None:
        super().__init__()
        self._workspace, self._painter = workspace, painter
        self.controller = controller = PromptController(workspace.prompts, host)
        self.controls, self.hint_label = PromptControls(controller), create_label()
        self.overlay: PromptOverlay | None = None
        row = create_row(self.hint_label, self.controls)
        row.setStretch(0, 1)
        create_column(self, row)
        painter.intercept_undo = self._cancel_pending_prompts
        workspace.leaving_case.connect(controller.reset_case)
        workspace.canvas.window_changed.append(lambda _: controller.prefetcher.restart())
        for signal in (workspace.slice_changed, painter.changed, painter.edited):
            signal.connect(controller.prefetcher.restart)
        for signal in (controller.changed, painter.changed):
            signal.connect(self._update_hint)
        self._update_hint()

    def attach_to_canvas(self) -> None:
        """Lay the overlay over napari's canvas, unless it is there."""
        window = self
        while window.parent():  # not window(), which is the dock itself while it floats
            window = window.parent()
        if not self.overlay and (canvas_widget := window.findChild(QOpenGLWidget)):
            self.overlay = PromptOverlay(
                self._workspace, self._painter, self.controller, canvas_widget
            )

    def detach_from_canvas(self) -> None:
        if self.overlay:
            self.overlay.parentWidget().removeEventFilter(self.overlay)
            self.overlay.deleteLater()
            self.overlay = None

    def propagate_structure(self, extent: Extent) -> None:
        """Carry the selected structure over `extent`, as drafts."""
        self.check_idle()
        context = self._painter.get_validated_context()
        if len(context.label_map) > 1 and self.controls.check_model():
            self._painter.retain_proposal()
            self.controller.propagator.start(context, extent)

    def check_idle(self) -> None:
        """Raise CoganError if an edit is still to come."""
        if self.controller.is_busy:
            raise CoganError("The model is still working. Wait for it, or press Esc to stop it.")

    def _cancel_pending_prompts(self) -> bool:
        if has_pending_prompts := self.controller.has_pending_prompts:
            self.controller.cancel_prompts()
        return has_pending_prompts

    def _update_hint(self) -> None:
        study, context = self._workspace.study, self._painter.get_context()
        name = study.structures[context.class_index - 1].name if study and context else "it"
        self.hint_label.setText(hint := self.controller.get_hint(name))
        self.setHidden(not hint)


def _hash_region(context: EditContext, slice_index: int) -> int:
    region = np.packbits(context.label_map[slice_index] == context.class_index)
    return hash((slice_index, context.class_index, region.tobytes()))

"""The prompt tool and the Carry menu in the editor."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import Qt

from cogan.editing.mask_edit import MaskEdit
from cogan.editing.tools import EditContext
from cogan.errors import CoganError
from napari_cogan.editor.geometry import PlaneGeometry
from napari_cogan.editor.registry import Command, Gesture, MouseTool
from napari_cogan.prompting import controller, propagator
from napari_cogan.prompting.host import FixedSlices, MaskedImage, get_masked_image
from napari_cogan.prompting.strokes import Stroke

if TYPE_CHECKING:
    from napari_cogan.editor.state import EditorState


class EditorPromptHost:
    """The `PromptHost` of the editor with `state`."""

    def __init__(self, state: EditorState) -> None:
        self._state = state

    def get_context(self, geometry: PlaneGeometry | None = None) -> EditContext | None:
        """Return the context of the view with `geometry`, by default the active one."""
        if not (case := (state := self._state).case):
            return None
        axis = (geometry or case.geometries[state.active_plane]).axis
        return EditContext(
            label_map=case.label_map,
            image=case.scan.pixels[state.channel],
            display_range=state.window,
            class_index=state.class_index,
            slice_index=state.point[axis],
            axis=axis,
        )

    def apply_edit(self, edit: MaskEdit, context: EditContext, is_correction: bool) -> None:
        if self._state.read_only_message is None:
            corrected = (context.class_index, context.axis) if is_correction else None
            self._state.apply_edit(edit, corrected)

    def find_fixed_slices(self, context: EditContext) -> FixedSlices:
        case, confirmed = self._state.open_case, dict[int, set[int]]()
        for key in self._state.list_confirmed_slices(case.name, context.class_index):
            geometry = case.geometries[key.plane]
            voxel = geometry.to_voxel((key.slice_index, 0, 0))
            confirmed.setdefault(geometry.axis, set()).add(int(voxel[geometry.axis]))
        corrected = case.history.get_key_indices(context.class_index, context.axis)
        return FixedSlices(set(corrected), confirmed)

    def list_next_images(self, context: EditContext) -> list[MaskedImage]:
        return [(get_masked_image(context, offset)[0], None) for offset in (1, -1)]


class PromptGesture(Gesture):
    """Gives a box, a click or a scribble to the prompt controller."""

    def set_buttons(self, button: Qt.MouseButton, modifiers: Qt.KeyboardModifier) -> None:
        context = self.state.prompt_host.get_context(self.geometry)
        assert context
        self.stroke = Stroke.from_buttons(context, button, modifiers)

    def drag(self, position: np.ndarray) -> None:
        self.state.prompts.service.jobs.throttle_training()
        self.stroke.add_position(np.delete(position, self.geometry.axis))

    def release(self, is_click: bool) -> None:
        self.finish()
        self.state.prompts.add_prompt(self.stroke.context, self.stroke.to_prompt(is_click))


def propagate_selected_structure(extent: propagator.Extent, state: EditorState) -> None:
    """Carry the selected structure over `extent`, in the active view."""
    try:
        context = state.prompt_host.get_context()
        if context and state.check_editable() and state.prompt_controls.check_model():
            state.prompts.propagator.start(context, extent)
    except CoganError as error:
        state.show_warning(str(error))


PROMPT_TOOL = MouseTool(
    controller.TOOL_TITLE,
    controller.TOOL_KEY,
    controller.TOOL_HINT,
    PromptGesture,
    is_prompt=True,
)
PROPAGATION_COMMANDS = {
    f"propagate_{name}": Command(
        extent.title,
        extent.key,
        propagator.MENU_TOOLTIP,
        partial(propagate_selected_structure, extent),
        menu=propagator.MENU_TITLE,
        is_available=lambda state: state.is_volume,
    )
    for name, extent in propagator.EXTENTS.items()
}

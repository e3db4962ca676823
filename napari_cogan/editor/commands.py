"""The commands, which need no mouse input."""

from functools import partial

from cogan.editing.interpolation import interpolate_corrections
from cogan.editing.mask_edit import MaskEdit
from cogan.editing.scissors import clear_slices
from cogan.editing.volume_operations import fill_structure_holes, smooth_structure
from cogan.io.grid import Plane
from napari_cogan.editor.geometry import Voxel
from napari_cogan.editor.history import EditHistory
from napari_cogan.editor.prompt_tool import PROPAGATION_COMMANDS
from napari_cogan.editor.registry import COMMANDS, Command
from napari_cogan.editor.state import EditorState
from napari_cogan.editor.structure_search import find_structure_point

# The title, the key, the plane, and whether the cleared slices have the higher indices in it.
CLEAR_DIRECTIONS: dict[str, tuple[str, str, Plane, bool]] = {
    "above": ("Above this axial slice", "Ctrl+Up", "axial", True),
    "below": ("Below this axial slice", "Ctrl+Down", "axial", False),
    "anterior": ("Anterior to this coronal slice", "", "coronal", False),
    "posterior": ("Posterior to this coronal slice", "", "coronal", True),
    "right": ("To the patient's right of this sagittal slice", "", "sagittal", False),
    "left": ("To the patient's left of this sagittal slice", "", "sagittal", True),
}


def go_to_structure(state: EditorState) -> None:
    """Move the crosshair into the selected structure."""
    case, class_index = state.open_case, state.class_index

    def show_point(point: Voxel | None) -> None:
        if state.case is not case or state.gesture:
            return
        if point is None:
            name = case.get_structure_name(class_index)
            state.set_attributes(status_text=f"The mask has no {name}.")
        else:
            state.set_point(point)

    search = partial(find_structure_point, case.label_map, class_index)
    state.run_in_background(search, show_point, lambda: None)


def fill_between_key_slices(state: EditorState) -> None:
    """Interpolate the corrections of the selected structure, preferably in the active view."""
    if not state.check_editable():
        return
    case, class_index = state.open_case, state.class_index
    history, image = case.history, case.scan.pixels[state.channel]
    axes = (case.geometries[state.active_plane].axis, 0, 1, 2)
    axis = next((a for a in axes if len(history.get_key_indices(class_index, a)) > 1), None)
    if axis is None:
        state.show_warning(
            f"First correct {case.get_structure_name(class_index)} on two or more slices of one "
            "view, with the brush, eraser, outline or scissors."
        )
        return

    def compute_edit() -> MaskEdit:
        original = history.build_original(class_index, axis)
        indices = history.get_key_indices(class_index, axis)
        return interpolate_corrections(
            case.label_map, original, class_index, axis, indices, case.scan.spacing, image
        )

    def apply_edit(edit: MaskEdit) -> None:
        if state.apply_edit(edit):
            history.clear_key_slices(class_index, axis)
            state.changed.emit()

    state.run_tool(compute_edit, apply_edit)


def smooth_selected_structure(state: EditorState) -> None:
    case = state.open_case
    state.run_tool(partial(smooth_structure, case.label_map, state.class_index, case.scan.spacing))


def fill_selected_structure(state: EditorState) -> None:
    state.run_tool(partial(fill_structure_holes, state.open_case.label_map, state.class_index))


def clear_beyond_slice(plane: Plane, is_higher: bool, state: EditorState) -> None:
    """Clear the selected structure on one side of the slice displayed in `plane`."""
    geometry = state.open_case.geometries[plane]
    index = state.point[geometry.axis]
    is_after = is_higher != geometry.is_flipped[0]
    slices = range(index + 1, geometry.shape[0]) if is_after else range(index)
    label_map = state.open_case.label_map
    state.run_tool(partial(clear_slices, label_map, state.class_index, geometry.axis, slices))


COMMANDS.update(
    locate=Command(
        "Locate",
        "L",
        "Move the crosshair into the structure",
        go_to_structure,
        is_available=lambda state: state.is_volume,
    ),
    interpolate=Command(
        "Fill between",
        ".",
        "Make the slices between those that you corrected follow them",
        fill_between_key_slices,
        is_available=lambda state: state.is_volume,
    ),
    **PROPAGATION_COMMANDS,
    smooth=Command("Smooth", "S", "Smooth the whole structure", smooth_selected_structure),
    fill_holes=Command("Fill holes", "H", "Fill the structure's holes", fill_selected_structure),
    **{
        f"clear_{name}": Command(
            title,
            key,
            "Remove the structure on one side of a displayed slice",
            partial(clear_beyond_slice, plane, is_higher),
            menu="Clear",
            is_available=lambda state: state.is_volume,
        )
        for name, (title, key, plane, is_higher) in CLEAR_DIRECTIONS.items()
    },
    undo=Command(
        "Undo",
        "Ctrl+Z",
        "Revert the last edit",
        lambda state: state.replay_step(EditHistory.undo),
        is_enabled=lambda state: state.open_case.history.can_undo,
    ),
    redo=Command(
        "Redo",
        "Ctrl+Shift+Z",
        "Repeat the edit that was undone",
        lambda state: state.replay_step(EditHistory.redo),
        is_enabled=lambda state: state.open_case.history.can_redo,
    ),
)

"""The tools of the left mouse button."""

from collections.abc import Callable
from functools import partial

import numpy as np

from cogan.editing.brush import paint_stroke
from cogan.editing.components import delete_component, keep_only_component, reassign_component
from cogan.editing.scissors import cut_polygon, fill_polygon
from napari_cogan.editor.geometry import PlaneGeometry, Voxel, round_to_voxel
from napari_cogan.editor.options import (
    ALL_SLICES,
    CUT_DEPTH,
    CUT_SIDE,
    CUT_SLICE_COUNT,
    IS_LIMITED,
    IS_SPHERE,
    MAX_INTENSITY,
    MIN_INTENSITY,
    NEARBY_SLICES,
    RADIUS,
)
from napari_cogan.editor.prompt_tool import PROMPT_TOOL
from napari_cogan.editor.registry import MOUSE_TOOLS, Gesture, MouseTool
from napari_cogan.editor.state import EditorState

POLYGON_HINT = "Click the next corner. Double-click ends, Esc cancels."


def delete_piece(state: EditorState, voxel: Voxel) -> None:
    state.run_tool(partial(delete_component, state.open_case.label_map, voxel))


def keep_only_piece(state: EditorState, voxel: Voxel) -> None:
    state.run_tool(partial(keep_only_component, state.open_case.label_map, voxel))


def reassign_piece(state: EditorState, voxel: Voxel, class_index: int | None = None) -> None:
    """Give the component at `voxel` to `class_index`, by default the selected structure."""
    label_map = state.open_case.label_map
    state.run_tool(partial(reassign_component, label_map, voxel, class_index or state.class_index))


class NavigateGesture(Gesture):
    """Moves the crosshair."""

    def drag(self, position: np.ndarray) -> None:
        self.state.set_point(round_to_voxel(position))


class BrushGesture(Gesture):
    """Paints or erases along the pointer's path, from voxel center to voxel center."""

    def __init__(self, state: EditorState, geometry: PlaneGeometry, erase: bool = False) -> None:
        super().__init__(state, geometry)
        self._erase = erase
        self._last_voxel: Voxel | None = None

    def drag(self, position: np.ndarray) -> None:
        state, scan, voxel = self.state, self.case.scan, round_to_voxel(position)
        if voxel == self._last_voxel:
            return
        is_flat = not (state.is_volume and state.get_option(IS_SPHERE))
        intensity_range = None
        if state.get_option(IS_LIMITED):
            low, high = sorted(map(state.get_option, (MIN_INTENSITY, MAX_INTENSITY)))
            intensity_range = low, high
        edit = paint_stroke(
            self.case.label_map,
            self.class_index,
            self._last_voxel or voxel,
            voxel,
            state.get_option(RADIUS),
            scan.spacing,
            erase=self._erase,
            flat_axis=self.geometry.axis if is_flat else None,
            image=scan.pixels[state.channel],
            intensity_range=intensity_range,
        )
        self._last_voxel = voxel
        corrected = (self.class_index, self.geometry.axis) if is_flat else None
        state.apply_edit(edit, corrected, is_partial=True)


class OutlineGesture(Gesture):
    """Adds the inside of an outline, which is one drag, or clicks that end in a double click."""

    _is_polygon = False

    def drag(self, position: np.ndarray) -> None:
        self.vertices.append(position)

    def release(self, is_click: bool) -> None:
        self._is_polygon |= is_click
        if self._is_polygon:
            self.state.set_attributes(status_text=POLYGON_HINT)
        else:
            self.finish()

    def finish(self) -> None:
        super().finish()
        if len(self.vertices) >= 3:
            axis = self.geometry.axis
            self._apply_outline(
                axis, np.delete(self.vertices, axis, 1), int(self.vertices[0][axis])
            )

    def _apply_outline(self, axis: int, vertices: np.ndarray, slice_index: int) -> None:
        edit = fill_polygon(self.case.label_map, self.class_index, axis, vertices, slice_index)
        self.state.apply_edit(edit, (self.class_index, axis))


class ScissorsGesture(OutlineGesture):
    """Removes the inside or the outside of an outline, through a range of slices."""

    def _apply_outline(self, axis: int, vertices: np.ndarray, slice_index: int) -> None:
        state, label_map = self.state, self.case.label_map
        slice_count = label_map.shape[axis]
        depths = {NEARBY_SLICES: int(state.get_option(CUT_SLICE_COUNT)), ALL_SLICES: slice_count}
        depth = depths.get(state.get_option(CUT_DEPTH), 0)
        slices = range(max(slice_index - depth, 0), min(slice_index + depth + 1, slice_count))
        is_inside = state.get_option(CUT_SIDE) == "Inside"
        cut = partial(cut_polygon, label_map, self.class_index, axis, vertices, slices, is_inside)
        if depth:
            state.run_tool(cut)
        else:
            state.apply_edit(cut(), (self.class_index, axis))


class ComponentGesture(Gesture):
    """Calls `edit_component` with the voxel that was clicked."""

    def __init__(
        self,
        edit_component: Callable[[EditorState, Voxel], None],
        state: EditorState,
        geometry: PlaneGeometry,
    ) -> None:
        super().__init__(state, geometry)
        self._edit_component = edit_component

    def press(self, position: np.ndarray) -> None:
        self.finish()
        if self.case.get_class_index(voxel := round_to_voxel(position)):
            self._edit_component(self.state, voxel)
        else:
            self.state.set_attributes(status_text="There is no structure here. Click inside one.")


BRUSH_OPTIONS = RADIUS, IS_SPHERE, IS_LIMITED, MIN_INTENSITY, MAX_INTENSITY
MOUSE_TOOLS.update(
    navigate=MouseTool(
        "Navigate",
        "Z",
        "Click to move the crosshair. Right-click a piece of the mask to delete or reassign it.",
        NavigateGesture,
        is_edit=False,
        is_available=lambda state: state.is_volume,
    ),
    move=MouseTool(
        "Move",
        "Z",
        "Drag to pan, scroll to zoom. Right-click a piece of the mask to delete or reassign it.",
        "pan",
        is_edit=False,
        is_available=lambda state: not state.is_volume,
    ),
    window=MouseTool(
        "Window",
        "W",
        "Drag right to widen the window, and down to darken.",
        "window",
        is_edit=False,
    ),
    prompt=PROMPT_TOOL,
    brush=MouseTool(
        "Brush", "B", "Drag to add to {structure}.", BrushGesture, BRUSH_OPTIONS, RADIUS
    ),
    eraser=MouseTool(
        "Eraser",
        "E",
        "Drag to erase {structure}.",
        partial(BrushGesture, erase=True),
        BRUSH_OPTIONS,
        RADIUS,
    ),
    outline=MouseTool(
        "Outline",
        "D",
        "Draw around an area to add it to {structure}, or click corners and double-click the last.",
        OutlineGesture,
    ),
    scissors=MouseTool(
        "Scissors",
        "X",
        "Draw an outline to cut {structure}.",
        ScissorsGesture,
        (CUT_SIDE, CUT_DEPTH, CUT_SLICE_COUNT),
    ),
    delete=MouseTool(
        "Delete piece",
        "R",
        "Click a connected piece of any structure to delete all of it.",
        partial(ComponentGesture, delete_piece),
    ),
    keep=MouseTool(
        "Keep piece",
        "O",
        "Click a connected piece to keep it, and delete the rest of its structure.",
        partial(ComponentGesture, keep_only_piece),
    ),
    reassign=MouseTool(
        "Give piece",
        "G",
        "Click a connected piece of another structure to give it to {structure}.",
        partial(ComponentGesture, reassign_piece),
        is_available=lambda state: len(state.open_case.structures) > 1,
    ),
)

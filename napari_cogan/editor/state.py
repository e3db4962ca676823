"""The state that the editor's views, tools and tool bar share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, Signal

from cogan.editing.mask_edit import MaskEdit
from cogan.io.grid import PLANE_DIRECTIONS, Plane
from cogan.io.scan import CT_WINDOWS, Scan, get_window_range
from cogan.io.structures import Structure
from cogan.study.annotations import SliceKey
from napari_cogan.editor.geometry import Coordinates, PlaneGeometry, Voxel, is_inside
from napari_cogan.editor.history import EditHistory
from napari_cogan.editor.prompt_tool import EditorPromptHost
from napari_cogan.editor.registry import Gesture, Option
from napari_cogan.prompting.controller import PromptController
from napari_cogan.prompting.controls import PromptControls
from napari_cogan.prompting.service import PromptService

# Takes `work`, `on_result` and `on_end`. A call must not cancel an earlier one.
type BackgroundRunner = Callable[
    [Callable[[], Any], Callable[[Any], object], Callable[[], object]], object
]

FULL_RANGE_PRESET = "Full range"


@dataclass(eq=False)
class OpenCase:
    """One patient in the editor, with everything that is discarded when the next one opens."""

    scan: Scan
    label_map: np.ndarray
    structures: Sequence[Structure]
    name: str
    is_tool_running: bool = False
    annotation_segments: np.ndarray = field(default_factory=lambda: np.empty((0, 2, 2)))
    annotation_text: str = ""

    @cached_property
    def history(self) -> EditHistory:
        return EditHistory(self.label_map)

    @cached_property
    def geometries(self) -> dict[Plane, PlaneGeometry]:
        """The geometry of each view, with the scan's own plane first."""
        planes = [self.scan.plane, *(() if self.scan.grid.is_2d else PLANE_DIRECTIONS)]
        return {plane: PlaneGeometry(self.scan, plane) for plane in planes}

    def get_class_index(self, voxel: Voxel) -> int:
        """Return the class index at `voxel`, or 0 if it is in no structure or out of bounds."""
        class_index = int(self.label_map[voxel]) if is_inside(voxel, self.scan.shape) else 0
        return class_index if class_index <= len(self.structures) else 0

    def get_structure_name(self, class_index: int) -> str:
        return self.structures[class_index - 1].name


class EditorState(QObject):
    """The open case, the display settings, the selected tool, and the one path for edits."""

    case_changed = Signal()
    changed = Signal()  # anything that a view or the tool bar displays
    mask_changed = Signal()
    point_changed = Signal()
    class_index_changed = Signal(int)

    def __init__(
        self,
        parent: QObject,
        run_in_background: BackgroundRunner,
        warn: Callable[[str], object],
        prompt_service: PromptService,
    ) -> None:
        super().__init__(parent)
        self.run_in_background, self.show_warning = run_in_background, warn
        self.case: OpenCase | None = None
        self.point: Voxel = (0, 0, 0)
        self.marked_point: Voxel | None = None  # a 2D image shows its crosshair only there
        self.class_index, self.channel, self.window = 1, 0, (0.0, 1.0)
        self.active_plane: Plane = "axial"
        self.maximized_plane: Plane | None = None
        self.tool_name = "navigate"
        self.is_mask_visible, self.is_pan_key_down = True, False
        self.read_only_message: str | None = None
        self.status_text = ""  # the outcome of the last tool, shown in place of the hint
        self.gesture: Gesture | None = None
        self.revision = 0  # increases with every change of the label map
        self._option_values: dict[Option, Any] = {}
        self._was_ct = False
        self.list_confirmed_slices: Callable[[str, int], Sequence[SliceKey]] = lambda *_: ()
        self.prompt_host = EditorPromptHost(self)
        self.prompts = PromptController(prompt_service, self.prompt_host)
        self.prompt_controls = PromptControls(self.prompts)
        self.changed.connect(self.prompts.prefetcher.restart)
        for signal in (
            self.case_changed,
            self.mask_changed,
            self.point_changed,
            self.prompts.changed,
        ):
            signal.connect(self.changed)

    @property
    def open_case(self) -> OpenCase:
        """`case`, for code that runs only while one is open."""
        assert self.case
        return self.case

    @property
    def is_volume(self) -> bool:
        return bool(self.case and not self.case.scan.grid.is_2d)

    @property
    def is_busy(self) -> bool:
        return bool(
            self.case and (self.case.is_tool_running or self.gesture or self.prompts.is_busy)
        )

    def set_case(self, case: OpenCase | None, point: Coordinates = (0, 0, 0)) -> None:
        """Open `case` at `point`. Intensity settings carry over only from one CT to another."""
        self.prompts.reset_case()
        self.case, self.gesture, self.marked_point, self.status_text = case, None, None, ""
        self.revision += 1
        if case:
            self.point = _clip_point(point, case.scan.shape)
            self.class_index = min(self.class_index, len(case.structures))
            self.channel = min(self.channel, len(case.scan.pixels) - 1)
            self.active_plane = self.maximized_plane or case.scan.plane
            if self.active_plane not in case.geometries:
                self.active_plane = case.scan.plane
            self.is_mask_visible = True  # a hidden mask must not be approved unseen
            if not (self._was_ct and case.scan.is_ct):
                self._reset_intensity_settings()
            self._was_ct = case.scan.is_ct
        self.case_changed.emit()

    def set_attributes(self, **values: object) -> None:
        """Assign `values` by attribute name, and redraw."""
        for name, value in values.items():
            setattr(self, name, value)
        self.changed.emit()

    def set_point(self, point: Coordinates) -> None:
        """Move the crosshair to the voxel `point`, clipped to the scan."""
        if self.case and (voxel := _clip_point(point, self.case.scan.shape)) != self.point:
            self.point = voxel
            self.point_changed.emit()

    def set_slice_index(self, plane: Plane, slice_index: int) -> None:
        """Show `slice_index` in the view of `plane`, unless a stroke or an outline is open."""
        if not self.gesture:
            geometry = self.open_case.geometries[plane]
            self.set_attributes(active_plane=plane)
            self.set_point(geometry.to_voxel((slice_index, *geometry.to_view(self.point)[1:])))

    def move_slice(self, plane: Plane, step_count: int) -> None:
        slice_index = self.open_case.geometries[plane].get_slice_index(self.point)
        self.set_slice_index(plane, slice_index + step_count)

    def set_class_index(self, class_index: int) -> None:
        """Select the structure `class_index`, if there is one."""
        is_valid = self.case and 1 <= class_index <= len(self.case.structures)
        if is_valid and class_index != self.class_index:
            self.set_attributes(class_index=class_index, status_text="")
            self.class_index_changed.emit(class_index)

    def set_channel(self, channel: int) -> None:
        self.channel = channel
        self._reset_intensity_settings()
        self.changed.emit()

    def toggle_maximized(self, plane: Plane) -> None:
        """Make the view of `plane` fill the editor, or show all views again."""
        maximized_plane = None if self.maximized_plane == plane else plane
        self.set_attributes(maximized_plane=maximized_plane, active_plane=plane)

    def get_window_presets(self) -> dict[str, tuple[float, float]]:
        """Return the (low, high) limits of each window preset of the open scan, by name."""
        scan = self.open_case.scan
        presets = {name: get_window_range(*CT_WINDOWS[name]) for name in CT_WINDOWS if scan.is_ct}
        return presets | {FULL_RANGE_PRESET: scan.intensity_ranges[self.channel]}

    def get_option(self, option: Option) -> Any:
        """Return the value of `option`. Its default is evaluated once, on first use."""
        if option not in self._option_values:
            default = option.default
            self._option_values[option] = default(self) if callable(default) else default
        return self._option_values[option]

    def set_option(self, option: Option, value: object) -> None:
        self._option_values[option] = value
        self.changed.emit()

    def check_editable(self, is_prompt: bool = False) -> bool:
        """Return whether an edit may start now. If the mask is read-only, say why."""
        if self.case and self.read_only_message is not None:
            self.show_warning(self.read_only_message)
            return False
        can_queue = is_prompt and self.prompts.has_pending_prompts
        return self.case is not None and (can_queue or not self.is_busy)

    def apply_edit(
        self, edit: MaskEdit, corrected: tuple[int, int] | None = None, is_partial: bool = False
    ) -> bool:
        """Apply and display `edit` as `EditHistory.apply_edit` does."""
        is_changed = self.open_case.history.apply_edit(edit, corrected, is_partial)
        self.revision += is_changed
        status_text = "" if is_changed or is_partial else "Nothing changed."
        self.set_attributes(is_mask_visible=True, status_text=status_text)
        if is_changed and not is_partial:
            self.mask_changed.emit()
        return is_changed

    def run_tool(
        self,
        compute_edit: Callable[[], MaskEdit],
        on_result: Callable[[MaskEdit], object] | None = None,
    ) -> None:
        """Run `compute_edit` on a worker thread, and apply its edit or pass it to `on_result`."""
        if not self.check_editable():
            return
        case = self.open_case

        def handle_result(edit: MaskEdit) -> None:
            if self.case is case and self.read_only_message is None:
                (on_result or self.apply_edit)(edit)

        self._set_tool_running(case, True)
        self.run_in_background(
            compute_edit, handle_result, partial(self._set_tool_running, case, False)
        )

    def end_gesture(self) -> None:
        """Close the open stroke as one undo step, or discard the open outline."""
        if self.gesture:
            self.set_attributes(gesture=None, status_text="")
        if self.case and self.case.history.close_step():
            self.mask_changed.emit()

    def replay_step(self, replay: Callable[[EditHistory], MaskEdit | None]) -> None:
        """Run `replay`, an undo or a redo, and go to the nearest slice that it changed."""
        if not (self.check_editable() and (edit := replay(self.open_case.history))):
            return
        self.revision += 1
        axis, point = self.open_case.geometries[self.active_plane].axis, list(self.point)
        indices = edit.get_slice_indices(axis)
        point[axis] = min(max(point[axis], indices[0]), indices[-1])
        self.set_point(point)
        self.set_attributes(is_mask_visible=True, status_text="")
        self.mask_changed.emit()

    def _set_tool_running(self, case: OpenCase, is_running: bool) -> None:
        case.is_tool_running = is_running
        self.changed.emit()

    def _reset_intensity_settings(self) -> None:
        self.window = self.open_case.scan.get_display_range(self.channel)
        self._option_values = {
            option: value
            for option, value in self._option_values.items()
            if not option.depends_on_intensity
        }


def _clip_point(point: Coordinates, shape: Sequence[int]) -> Voxel:
    return tuple(np.clip(point, 0, np.subtract(shape, 1)).astype(int).tolist())

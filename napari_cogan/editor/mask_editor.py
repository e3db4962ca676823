"""`MaskEditor`: linked views of a scan and its mask, with the tools that correct the mask."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from qtpy.QtCore import QEvent, Qt, Signal
from qtpy.QtGui import QImage, QKeyEvent
from qtpy.QtWidgets import QApplication, QGridLayout, QWidget

from cogan.editing.mask_edit import MaskEdit
from cogan.io.grid import PLANE_DIRECTIONS, Plane
from cogan.io.scan import Scan
from cogan.io.structures import Structure
from napari_cogan.editor.figure import render_views
from napari_cogan.editor.geometry import Coordinates, Voxel
from napari_cogan.editor.keys import build_key_map, format_key
from napari_cogan.editor.plane_view import BAR_COLOR, PlaneView
from napari_cogan.editor.state import BackgroundRunner, EditorState, OpenCase
from napari_cogan.editor.structure_search import find_initial_point, find_occupied_slices
from napari_cogan.editor.tool_bar import ToolBar
from napari_cogan.prompting.service import PromptService
from napari_cogan.widgets.basic import create_column, create_label

STYLE = f"""
QPushButton {{ padding: 4px 3px; }}
QPushButton:checked {{ background: #0072b2; color: white; }}
QPushButton::menu-indicator {{ subcontrol-position: right center; right: 4px; }}
QPushButton[hasMenu="true"] {{ padding-right: 18px; }}
QAbstractSpinBox {{ padding: 1px 0; }}
#viewTitle, #viewTitle QLabel, #viewTitle QPushButton {{ background: {BAR_COLOR}; }}
#viewTitle QLabel {{ color: white; font-weight: bold; }}
#viewTitle QLabel:disabled {{ color: #9aa1ab; }}
#viewTitle QPushButton {{ color: #9aa1ab; padding: 2px 6px; border: none; }}
#viewTitle QPushButton:hover {{ color: white; }}
"""


class MaskEditor(QWidget):
    """The three-plane editor.

    `run_in_background(work, on_result, on_end)` runs `work()` on a worker thread and reports its
    errors. Calls can overlap, and one must not cancel another.
    """

    mask_changed = Signal()  # after each finished edit, undo or redo
    point_changed = Signal()
    class_index_changed = Signal(int)

    def __init__(
        self,
        run_in_background: BackgroundRunner,
        show_warning: Callable[[str], object],
        prompt_service: PromptService,
    ) -> None:
        super().__init__(focusPolicy=Qt.FocusPolicy.ClickFocus)
        self.state = state = EditorState(self, run_in_background, show_warning, prompt_service)
        self.tool_bar = ToolBar(state)
        self.tool_bar.setFocusProxy(self)
        self.views = {plane: PlaneView(state, plane) for plane in PLANE_DIRECTIONS}
        self.message_label = create_label()
        self.message_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._grid = QGridLayout(spacing=3)
        self._visible_planes: list[Plane] = []
        self._is_search_running = False
        layout = create_column(self, self.tool_bar)
        layout.setSpacing(0)
        layout.addLayout(self._grid, 1)
        self._grid.addWidget(self.message_label, 0, 0, 2, 2)
        for view in self.views.values():
            view.setParent(self)
            view.hide()
        self.setStyleSheet(STYLE)
        state.changed.connect(self._arrange_views)
        state.mask_changed.connect(self.mask_changed)
        state.point_changed.connect(self.point_changed)
        state.class_index_changed.connect(self.class_index_changed)
        for signal in (state.case_changed, state.class_index_changed):
            signal.connect(self._clear_slider_marks)
        for signal in (state.case_changed, state.class_index_changed, state.mask_changed):
            signal.connect(self._update_slider_marks)
        self.clear()

    @property
    def point(self) -> Voxel:
        """The crosshair's voxel index in the label map."""
        return self.state.point

    @property
    def class_index(self) -> int:
        """The selected structure, from 1."""
        return self.state.class_index

    @property
    def is_busy(self) -> bool:
        """Whether a tool is running or a stroke is open."""
        return self.state.is_busy

    def set_case(
        self,
        scan: Scan,
        label_map: np.ndarray,
        structures: Sequence[Structure],
        name: str,
        point: Coordinates | None = None,
    ) -> None:
        """Show `label_map`, which is in `scan.plane` and is edited in place, with no undo steps.

        `point` is the first crosshair position, by default inside the largest structure.
        """
        if label_map.shape != scan.shape:
            raise ValueError(f"label_map has shape {label_map.shape}, but scan has {scan.shape}.")
        point = find_initial_point(label_map) if point is None else point
        self.state.set_case(OpenCase(scan, label_map, structures, name), point)

    def clear(self, message: str = "") -> None:
        """Show `message` in place of a case."""
        self.message_label.setText(message)
        self.state.set_case(None)

    def set_read_only(self, message: str | None) -> None:
        """Refuse each edit with `message`, or allow edits if it is None."""
        if message is not None:
            self.state.end_gesture()
        self.state.set_attributes(read_only_message=message)

    def apply_edit(self, edit: MaskEdit) -> None:
        """Apply `edit` as one undo step, unless the mask is read-only or a tool is running."""
        self.state.end_gesture()
        if self.state.check_editable():
            self.state.apply_edit(edit)
        elif self.is_busy:
            self.state.show_warning("A tool is still running. Try again when it has finished.")

    def set_point(self, point: Coordinates) -> None:
        """Move the crosshair to the voxel index `point`."""
        self.state.set_point(point)

    def set_class_index(self, class_index: int) -> None:
        """Select the structure `class_index`, from 1."""
        self.state.set_class_index(class_index)

    def set_annotation_lines(self, segments: Sequence | np.ndarray, text: str) -> None:
        """Draw `text` and `segments`, pairs of (row, column), until the next case opens."""
        if case := self.state.case:
            case.annotation_segments = np.array(segments, float).reshape(-1, 2, 2)
            case.annotation_text = text
            self.state.changed.emit()

    def render_figure(self, show_name: bool = False) -> QImage:
        """Return the visible views at print resolution, titled with the name if `show_name`."""
        canvases = [self.views[plane].canvas for plane in self._visible_planes]
        return render_views(canvases, self.state.open_case.name if show_name else "")

    def handle_key(self, event: QKeyEvent) -> bool:
        """Run the shortcut in `event`, and return whether the editor has one for it."""
        if self.state.case and event.key() == Qt.Key.Key_Space:
            if not event.isAutoRepeat():
                self.setFocus()  # to receive the release
                self.state.set_attributes(is_pan_key_down=event.type() == QEvent.Type.KeyPress)
            return True
        callback = self._find_shortcut(event)
        if callback and event.type() == QEvent.Type.KeyPress:
            callback()
        return callback is not None

    def event(self, event: QEvent) -> bool:
        event_type = event.type()
        if event_type in (QEvent.Type.KeyPress, QEvent.Type.KeyRelease) and self.handle_key(event):
            return True
        if event_type == QEvent.Type.ShortcutOverride and self._find_shortcut(event):
            event.accept()  # before napari's menus take it
            return True
        if event_type in (QEvent.Type.Hide, QEvent.Type.WindowDeactivate) or (
            event_type == QEvent.Type.FocusOut and not self.isAncestorOf(QApplication.focusWidget())
        ):
            self.state.is_pan_key_down = False  # its release will go elsewhere
        if event_type == QEvent.Type.Hide and self.state.gesture:
            self.state.end_gesture()
        return super().event(event)

    def _find_shortcut(self, event: QKeyEvent) -> Callable[[], object] | None:
        if not self.state.case:
            return None
        canvases = (self.views[plane].canvas for plane in self._visible_planes)
        hovered = next((canvas for canvas in canvases if canvas.underMouse()), None)
        canvas = hovered or self.views[self.state.active_plane].canvas
        return build_key_map(self.tool_bar, canvas).get(format_key(event))

    def _arrange_views(self) -> None:
        state = self.state
        planes = list(state.case.geometries) if state.case else []
        if state.maximized_plane in planes:
            planes = [state.maximized_plane]
        if planes == self._visible_planes:
            return
        self._visible_planes = planes
        self.message_label.setVisible(not planes)
        for plane, view in self.views.items():
            self._grid.removeWidget(view)
            if plane not in planes and view.canvas.hasFocus():
                self.setFocus()
            view.setVisible(plane in planes)
        cells = [(0, 0, 2, 1), (0, 1), (1, 1)] if len(planes) > 1 else [(0, 0, 2, 2)]
        for plane, cell in zip(planes, cells, strict=False):
            self._grid.addWidget(self.views[plane], *cell)
        for index, column_stretch in enumerate((5, 3)):
            self._grid.setColumnStretch(index, column_stretch)
            self._grid.setRowStretch(index, 1)

    def _clear_slider_marks(self) -> None:
        self._show_slider_marks(self._get_search_key(), None)

    def _update_slider_marks(self) -> None:
        """Search for the selected structure in the background, one search at a time."""
        state, key = self.state, self._get_search_key()
        if self._is_search_running or not state.is_volume:
            return

        def end_search() -> None:
            self._is_search_running = False
            if key != self._get_search_key():
                self._update_slider_marks()

        self._is_search_running = True
        search = partial(find_occupied_slices, state.open_case.label_map, state.class_index)
        state.run_in_background(search, partial(self._show_slider_marks, key), end_search)

    def _get_search_key(self) -> tuple[int, int]:
        return self.state.revision, self.state.class_index

    def _show_slider_marks(self, key: tuple[int, int], marks: list[np.ndarray] | None) -> None:
        if key == self._get_search_key():
            for view in self.views.values():
                view.slider.occupied_slices = marks
                view.slider.update()

"""The widget that draws one slice, with its mask, crosshair and cursor."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from qtpy.QtCore import QLineF, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QImage, QPainter, QPainterPath, QPaintEvent, QPen
from qtpy.QtWidgets import QWidget

from cogan.io.grid import Plane
from cogan.io.structures import get_structure_color
from napari_cogan.editor import rendering
from napari_cogan.editor.geometry import (
    MAX_ZOOM,
    MIN_ZOOM,
    Coordinates,
    PlaneGeometry,
    Viewport,
    is_inside,
    round_to_voxel,
)
from napari_cogan.editor.prompt_tool import PromptGesture
from napari_cogan.editor.registry import MOUSE_TOOLS
from napari_cogan.editor.state import EditorState
from napari_cogan.prompting.strokes import draw_prompts

CROSSHAIR_COLOR, CROSSHAIR_GAP = QColor(110, 200, 255, 150), 14
TEXT_COLOR, TEXT_MARGIN = "#e6e6e6", 5


class SliceCanvas(QWidget):
    """Displays the slice in `plane` through the crosshair, with its own zoom and pan."""

    def __init__(self, state: EditorState, plane: Plane) -> None:
        super().__init__()
        self.state, self.plane = state, plane
        self.pointer: np.ndarray | None = None  # in screen coordinates, while over this widget
        self._zoom, self._last_point = 1.0, state.point
        self._center: tuple[float, float] | None = None
        self._layers: dict[str, tuple[object, QImage]] = {}
        self.setMinimumSize(60, 60)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        state.case_changed.connect(self._reset_view)
        state.point_changed.connect(self._reveal_point)
        state.changed.connect(self.update)

    @property
    def has_slice(self) -> bool:
        return bool(self.state.case and self.plane in self.state.case.geometries)

    @property
    def plane_geometry(self) -> PlaneGeometry:
        return self.state.open_case.geometries[self.plane]

    @property
    def slice_index(self) -> int:
        return self.plane_geometry.get_slice_index(self.state.point)

    @property
    def viewport(self) -> Viewport:
        fitted = Viewport.fit_slice(self.plane_geometry, (self.width(), self.height()))
        return replace(
            fitted, scale=fitted.scale * self._zoom, center=self._center or fitted.center
        )

    def to_voxel(self, position: Coordinates) -> np.ndarray:
        """Convert the screen coordinates `position` to float array coordinates."""
        column, row = self.viewport.to_slice(position)
        return self.plane_geometry.to_voxel((self.slice_index, row, column))

    def to_screen(self, voxel: Coordinates) -> np.ndarray:
        """Project the array coordinates `voxel` to screen coordinates."""
        return self.viewport.to_screen(self.plane_geometry.to_view(voxel)[:0:-1])

    def zoom_view(self, factor: float, anchor: np.ndarray) -> None:
        """Magnify by `factor`, keeping the screen position `anchor` in place."""
        position = self.viewport.to_slice(anchor)
        self._zoom = float(np.clip(self._zoom * factor, MIN_ZOOM, MAX_ZOOM))
        self.pan_view(anchor - self.viewport.to_screen(position))

    def pan_view(self, offset: np.ndarray) -> None:
        """Move the slice by `offset` screen pixels, but never out of sight."""
        viewport = self.viewport
        center = viewport.center - offset / viewport.magnification
        self._center = tuple(np.clip(center, -0.5, self.plane_geometry.shape[:0:-1]).tolist())
        self.update()

    def fit_view(self) -> None:
        """Show the whole slice."""
        self._zoom, self._center = 1.0, None
        self.update()

    def draw_slice(self, painter: QPainter, viewport: Viewport, line_width: int) -> None:
        """Draw the image, the mask and the annotation lines anew in `viewport`, for a figure."""
        painter.drawImage(0, 0, self._render_image(viewport))
        if self.state.is_mask_visible:
            painter.drawImage(0, 0, rendering.render_mask(self.get_labels(), viewport, line_width))
        self._draw_annotation(painter, viewport, line_width)

    def get_labels(self) -> np.ndarray:
        """Return the displayed slice of the label map."""
        return self.plane_geometry.get_slice(self.state.open_case.label_map, self.slice_index)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            if not self.has_slice:
                painter.fillRect(self.rect(), Qt.GlobalColor.black)
                return
            self._draw_layers(painter)
            if self.state.is_volume or self.state.point == self.state.marked_point:
                self._draw_crosshair(painter)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self._draw_annotation(painter, self.viewport, 1)
            self._draw_tool(painter)
            if self.state.prompts.is_selected:
                self._draw_prompts(painter)
            bounds = QRectF(self.rect()).adjusted(TEXT_MARGIN, 2, -TEXT_MARGIN, -2)
            letters = self.plane_geometry.orientation_letters
            rendering.draw_orientation_letters(painter, bounds, letters)
            alignment = Qt.AlignmentFlag.AlignBottom | Qt.AlignmentFlag.AlignLeft
            rendering.draw_outlined_text(
                painter, bounds, alignment, self._probe_voxel(), TEXT_COLOR
            )

    def _draw_layers(self, painter: QPainter) -> None:
        state, ratio = self.state, self.devicePixelRatioF()
        viewport = self.viewport.scale_resolution(ratio)

        def draw_layer(name: str, inputs: tuple, render: Callable[[], QImage]) -> None:
            key = (viewport, self.slice_index, *inputs)
            if name not in self._layers or self._layers[name][0] != key:
                self._layers[name] = key, render()
            painter.drawImage(QRectF(self.rect()), self._layers[name][1])

        draw_layer("image", (state.channel, state.window), lambda: self._render_image(viewport))
        if state.is_mask_visible:
            draw_layer(
                "mask",
                (state.revision, state.class_index),
                lambda: rendering.render_mask(
                    self.get_labels(), viewport, max(1, round(ratio)), state.class_index
                ),
            )

    def _render_image(self, viewport: Viewport) -> QImage:
        volume = self.state.open_case.scan.pixels[self.state.channel]
        pixels = self.plane_geometry.get_slice(volume, self.slice_index)
        return rendering.render_image(pixels, self.state.window, viewport)

    def _draw_crosshair(self, painter: QPainter) -> None:
        center = self.to_screen(self.state.point)
        length = self.width() + self.height() + np.abs(center).sum()
        painter.setPen(QPen(CROSSHAIR_COLOR, 1))
        for direction in np.array([(1, 0), (-1, 0), (0, 1), (0, -1)]):
            start, end = center + direction * CROSSHAIR_GAP, center + direction * length
            painter.drawLine(QLineF(*start, *end))

    def _draw_annotation(self, painter: QPainter, viewport: Viewport, line_width: int) -> None:
        case = self.state.open_case
        if self.plane == case.scan.plane and self.state.is_mask_visible:
            rendering.draw_segments(painter, case.annotation_segments, viewport, 1.5 * line_width)
            margin = TEXT_MARGIN * line_width
            bounds = QRectF(margin, margin, viewport.size[0] - 2 * margin, viewport.size[1])
            alignment = Qt.AlignmentFlag.AlignTop | Qt.AlignmentFlag.AlignLeft
            rendering.draw_outlined_text(painter, bounds, alignment, case.annotation_text, "white")

    def _draw_tool(self, painter: QPainter) -> None:
        state, path = self.state, QPainterPath()
        gesture, radius_option = state.gesture, MOUSE_TOOLS[state.tool_name].radius_option
        if gesture and gesture.vertices and gesture.geometry.plane == self.plane:
            viewport, to_view = self.viewport, self.plane_geometry.to_view
            corners = viewport.to_screen(np.array([to_view(v)[:0:-1] for v in gesture.vertices]))
            path.moveTo(*corners[0])
            for corner in (*corners[1:], *([] if self.pointer is None else [self.pointer])):
                path.lineTo(*corner)
            path.closeSubpath()
        elif radius_option and self.pointer is not None and not state.is_pan_key_down:
            center = self.to_screen(round_to_voxel(self.to_voxel(self.pointer)))
            radius = state.get_option(radius_option) * self.viewport.scale
            path.addEllipse(QPointF(*center), radius, radius)
        rendering.draw_outlined_path(painter, path, get_structure_color(state.class_index), 1.2)

    def _draw_prompts(self, painter: QPainter) -> None:
        state, geometry = self.state, self.plane_geometry
        context = state.prompt_host.get_context(geometry)
        assert context
        prompts = state.prompts.get_prompts(context)
        if isinstance(state.gesture, PromptGesture) and state.gesture.geometry is geometry:
            prompts.append(state.gesture.stroke.to_prompt())
        draw_prompts(painter, prompts, lambda p: self.to_screen(np.insert(p, geometry.axis, 0)))

    def _probe_voxel(self) -> str:
        """Return the structure and the intensity under the pointer."""
        case = self.state.open_case
        if self.pointer is None:
            return ""
        if not is_inside(voxel := round_to_voxel(self.to_voxel(self.pointer)), case.scan.shape):
            return ""
        class_index = case.get_class_index(voxel)
        name = f"{case.get_structure_name(class_index)}\n" if class_index else ""
        unit = " HU" if case.scan.is_ct else ""
        return f"{name}{case.scan.pixels[self.state.channel][voxel]:.5g}{unit}"

    def _reset_view(self) -> None:
        self._layers.clear()
        self._last_point = self.state.point
        self.fit_view()

    def _reveal_point(self) -> None:
        """Center the crosshair if it was moved out of sight, other than by a drag in this view."""
        gesture, previous, self._last_point = self.state.gesture, self._last_point, self.state.point
        if not self.has_slice or (gesture and gesture.geometry.plane == self.plane):
            return
        if any(previous[axis] != self.state.point[axis] for axis in self.plane_geometry.axes[1:]):
            position, size = self.to_screen(self.state.point), self.viewport.size
            if not is_inside(round_to_voxel(position - 0.5), size):
                self.pan_view(np.divide(size, 2) - position)

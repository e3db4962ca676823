"""Turning a mouse drag into a prompt, and drawing prompts."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
from qtpy.QtCore import QLineF, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPen, QPolygonF

from cogan.editing.tools import EditContext
from cogan.prompts.inputs import Box, Point, Position, Prompt, Scribble

MAX_CLICK_DISTANCE = 4  # screen pixels
MIN_BOX_SIDE = 1.5  # slice pixels; a thinner drag is a scribble
POSITIVE_COLOR, NEGATIVE_COLOR, BOX_COLOR = "#5cf28a", "#ff6b57", "#ffffff"
HALO_COLOR, MARKER_RADIUS = QColor(0, 0, 0, 200), 6


@dataclass(eq=False)
class Stroke:
    """A drag on the slice of `context`. It is a box unless `is_scribble`."""

    context: EditContext
    is_positive: bool
    is_scribble: bool
    positions: list[Position] = field(default_factory=list)

    @classmethod
    def from_buttons(
        cls, context: EditContext, button: Qt.MouseButton, modifiers: Qt.KeyboardModifier
    ) -> Stroke:
        """The left `button` adds, and scribbles with Shift. The right one removes."""
        is_positive = button == Qt.MouseButton.LeftButton
        is_shifted = bool(modifiers & Qt.KeyboardModifier.ShiftModifier)
        return cls(context, is_positive, is_scribble=is_shifted or not is_positive)

    def add_position(self, position: np.ndarray) -> None:
        """Extend the stroke to `position` (row, column)."""
        self.positions.append((float(position[0]), float(position[1])))

    def to_prompt(self, is_click: bool = False) -> Prompt:
        """Return the prompt so far. `is_click` says that the pointer has hardly moved."""
        start, end = self.positions[0], self.positions[-1]
        if is_click or len(self.positions) == 1:
            return Point(start, self.is_positive)
        if self.is_scribble or np.abs(np.subtract(start, end)).min() < MIN_BOX_SIDE:
            return Scribble(tuple(self.positions), self.is_positive)
        return Box(start, end)


def draw_prompts(
    painter: QPainter, prompts: Iterable[Prompt], to_screen: Callable[[Position], np.ndarray]
) -> None:
    """Draw `prompts`. A plus or minus sign tells their kind without the color."""
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    for prompt in prompts:
        painter.setBrush(Qt.BrushStyle.NoBrush)
        if isinstance(prompt, Box):
            corners = (QPointF(*to_screen(corner)) for corner in (prompt.start, prompt.end))
            bounds = QRectF(*corners).normalized()
            for pen in (QPen(HALO_COLOR, 2), QPen(QColor(BOX_COLOR), 1, Qt.PenStyle.DashLine)):
                painter.setPen(pen)
                painter.drawRect(bounds)
            continue
        color = QColor(POSITIVE_COLOR if prompt.is_positive else NEGATIVE_COLOR)
        positions = (prompt.position,) if isinstance(prompt, Point) else prompt.positions
        points = [QPointF(*to_screen(position)) for position in positions]
        for pen in (QPen(HALO_COLOR, 4), QPen(color, 2)):
            painter.setPen(pen)
            painter.drawPolyline(QPolygonF(points))
        painter.setPen(QPen(HALO_COLOR, 1.5))
        painter.setBrush(color)
        painter.drawEllipse(points[0], MARKER_RADIUS, MARKER_RADIUS)
        for arm in (QPointF(3, 0), QPointF(0, 3))[: 1 + prompt.is_positive]:
            painter.drawLine(QLineF(points[0] - arm, points[0] + arm))
    painter.restore()

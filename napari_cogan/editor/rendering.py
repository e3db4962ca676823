"""Rendering of one slice at the resolution of the screen or of a figure."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QImage, QPainter, QPainterPath, QPen

from cogan.editing.mask_edit import find_bounding_box
from cogan.io.structures import IGNORE, YELLOW, get_structure_rgb
from napari_cogan.editor.geometry import Viewport

FILL_ALPHA, HALO_ALPHA = 46, 200
IGNORE_RGB = (128, 128, 128)
HALO_COLOR = QColor(0, 0, 0, HALO_ALPHA)


def render_image(pixels: np.ndarray, window: Sequence[float], viewport: Viewport) -> QImage:
    """Return the slice `pixels` in `viewport`, interpolated, black to white across `window`."""
    low, high = window
    visible = np.floor(viewport.to_slice(np.array([(0, 0), viewport.size])))
    last = np.subtract(pixels.shape[::-1], 1)
    start, end = (visible + np.array([[-1], [2]])).clip(0, last).astype(int)
    pixels = pixels[start[1] : end[1] + 1, start[0] : end[0] + 1]
    gray = (pixels.astype(np.float32) - np.float32(low)) * np.float32(255 / (high - low))
    source = _create_qimage(gray.clip(0, 255).astype(np.uint8), QImage.Format.Format_Grayscale8)
    corners = viewport.to_screen(np.array([start - 0.5, end + 0.5]))
    target = QRectF(QPointF(*corners[0]), QPointF(*corners[1]))
    if viewport.magnification.max() < 0.75:  # bilinear sampling alone would alias
        source = source.scaled(
            max(1, round(target.width())),
            max(1, round(target.height())),
            transformMode=Qt.TransformationMode.SmoothTransformation,
        )
    image = QImage(*viewport.size, QImage.Format.Format_RGB32)
    image.fill(Qt.GlobalColor.black)
    with QPainter(image) as painter:
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawImage(target, source.convertToFormat(QImage.Format.Format_RGB32))
    return image


def sample_labels(labels: np.ndarray, viewport: Viewport) -> np.ndarray:
    """Return the class index of the slice `labels` under the center of each screen pixel."""
    centers = np.arange(max(viewport.size))[:, None] + np.array([0.5, 0.5])
    indices = np.floor(viewport.to_slice(centers) + 0.5).astype(int) + 1
    padded = np.pad(labels, 1)
    rows, columns = indices[: viewport.size[1], 1], indices[: viewport.size[0], 0]
    return padded.take(rows, 0, mode="clip").take(columns, 1, mode="clip")


def render_mask(
    labels: np.ndarray, viewport: Viewport, line_width: int = 1, class_index: int | None = None
) -> QImage:
    """Return a transparent overlay of the slice `labels`: fill, outline and dark halo.

    The outline lies inside the structure's voxels, and the halo outside. Both are `line_width`
    pixels wide, but the outline of `class_index` is twice that.
    """
    sampled = sample_labels(labels, viewport)
    overlay = np.zeros(sampled.shape, np.uint32)
    margin = 2 * line_width
    box = tuple(
        slice(max(span.start - margin, 0), span.stop + margin)
        for span in find_bounding_box(sampled != 0)
    )
    region = sampled[box]
    is_edge = _find_edges(region, line_width)
    if class_index:
        is_selected = region == class_index
        is_edge |= _find_edges(is_selected, margin) & is_selected
    fill_colors, edge_colors = _build_color_tables()
    overlay[box] = fill_colors.take(region)
    overlay[box][is_edge] = edge_colors.take(region[is_edge])
    return _create_qimage(overlay, QImage.Format.Format_ARGB32)


def draw_outlined_path(painter: QPainter, path: QPainterPath, color: str, width: float) -> None:
    """Stroke `path` in `color` over a dark halo, which keeps it visible on any intensity."""
    painter.strokePath(path, QPen(HALO_COLOR, width * 2 + 1))
    painter.strokePath(path, QPen(QColor(color), width))


def draw_outlined_text(
    painter: QPainter, bounds: QRectF, alignment: Qt.AlignmentFlag, text: str, color: str
) -> None:
    """Draw the plain `text` in `bounds`, in `color` over a dark halo."""
    offset = max(1, painter.fontMetrics().height() // 20)
    painter.setPen(HALO_COLOR)
    for dx, dy in ((-offset, 0), (offset, 0), (0, -offset), (0, offset)):
        painter.drawText(bounds.translated(dx, dy), alignment, text)
    painter.setPen(QColor(color))
    painter.drawText(bounds, alignment, text)


def draw_orientation_letters(painter: QPainter, bounds: QRectF, letters: str) -> None:
    """Draw `letters` at the top, bottom, left and right of `bounds`."""
    flags = Qt.AlignmentFlag
    alignments = (
        flags.AlignTop | flags.AlignHCenter,
        flags.AlignBottom | flags.AlignHCenter,
        flags.AlignLeft | flags.AlignVCenter,
        flags.AlignRight | flags.AlignVCenter,
    )
    for letter, alignment in zip(letters, alignments, strict=True):
        draw_outlined_text(painter, bounds, alignment, letter, YELLOW)


def draw_segments(
    painter: QPainter, segments: np.ndarray, viewport: Viewport, width: float
) -> None:
    """Draw `segments` of shape (n, 2, 2), whose ends are (row, column) slice coordinates."""
    path = QPainterPath()
    for start, end in viewport.to_screen(segments[..., ::-1]):
        path.moveTo(*start)
        path.lineTo(*end)
    draw_outlined_path(painter, path, "white", width)


def _find_edges(labels: np.ndarray, width: int) -> np.ndarray:
    """Return where `labels` has another value within `width` pixels along a row or column."""
    is_edge = np.zeros(labels.shape, bool)
    for values, edges in ((labels, is_edge), (labels.T, is_edge.T)):
        for offset in range(1, width + 1):
            is_different = values[offset:] != values[:-offset]
            edges[offset:] |= is_different
            edges[:-offset] |= is_different
    return is_edge


@cache
def _build_color_tables() -> tuple[np.ndarray, np.ndarray]:
    """Return the ARGB fill and edge color of each class index. Background's edge is the halo."""
    colors = [(0, 0, 0), *map(get_structure_rgb, range(1, IGNORE)), IGNORE_RGB]
    rgb = np.array(colors, np.uint32) @ np.array([1 << 16, 1 << 8, 1], np.uint32)
    fill_colors, edge_colors = rgb | np.uint32(FILL_ALPHA << 24), rgb | np.uint32(255 << 24)
    fill_colors[0], edge_colors[0] = 0, HALO_ALPHA << 24
    return fill_colors, edge_colors


def _create_qimage(array: np.ndarray, image_format: QImage.Format) -> QImage:
    height, width = array.shape
    # QImage does not own the buffer that it is given.
    buffer = array.tobytes()
    return QImage(buffer, width, height, width * array.itemsize, image_format).copy()

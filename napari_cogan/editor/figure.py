"""Figures for print: the displayed slices, a legend and a scale bar."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from qtpy.QtCore import QBuffer, QRect, QRectF, Qt
from qtpy.QtGui import QColor, QFont, QFontMetrics, QImage, QPainter

from cogan.errors import CoganError
from cogan.files import write_file_atomically
from cogan.io.structures import get_structure_color
from napari_cogan.editor.geometry import Viewport
from napari_cogan.editor.rendering import draw_orientation_letters, sample_labels
from napari_cogan.editor.slice_canvas import SliceCanvas

FIGURE_WIDTH, MAX_PANEL_HEIGHT, PANEL_GAP = 2400, 2400, 24
LINE_WIDTH, FONT_SIZE = 3, 44  # in pixels, at FIGURE_WIDTH
DOTS_PER_METER = round(300 / 0.0254)
MAX_SCALE_BAR_FRACTION = 0.2  # of the figure's width
LEFT_ALIGNMENT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter


def render_views(canvases: Sequence[SliceCanvas], title: str) -> QImage:
    """Return a figure of what `canvases` show, side by side, all at the scale bar's scale."""
    state, viewports = canvases[0].state, [_crop_viewport(canvas) for canvas in canvases]
    extents = np.array([np.divide(viewport.size, viewport.scale) for viewport in viewports])
    gap_width = PANEL_GAP * (len(canvases) - 1)
    scale = min(
        (FIGURE_WIDTH - gap_width) / extents[:, 0].sum(), MAX_PANEL_HEIGHT / extents[:, 1].max()
    )
    sizes = np.maximum(extents * scale, 1).astype(int)
    image = _create_black_image(FIGURE_WIDTH, int(sizes[:, 1].max()))
    left = (FIGURE_WIDTH - gap_width - int(sizes[:, 0].sum())) // 2
    class_indices: set[int] = set()
    for canvas, viewport, (width, height) in zip(canvases, viewports, sizes.tolist(), strict=True):
        viewport = replace(viewport, size=(width, height), scale=scale)
        with QPainter(image) as painter:
            painter.translate(left, (image.height() - height) // 2)
            painter.setFont(_create_font(FONT_SIZE))
            canvas.draw_slice(painter, viewport, LINE_WIDTH)
            bounds = QRectF(0, 0, *viewport.size).adjusted(12, 6, -12, -6)
            draw_orientation_letters(painter, bounds, canvas.plane_geometry.orientation_letters)
        left += width + PANEL_GAP
        if state.is_mask_visible:
            class_indices.update(np.unique(sample_labels(canvas.get_labels(), viewport)).tolist())
    legend = [
        (structure.name, get_structure_color(class_index))
        for class_index, structure in enumerate(state.open_case.structures, 1)
        if class_index in class_indices
    ]
    return compose_figure(image, 1 / scale, state.open_case.scan.grid.unit, legend, title)


def compose_figure(
    image: QImage,
    pixel_size: float | None,
    unit: str,
    legend: Sequence[tuple[str, str]],
    title: str = "",
) -> QImage:
    """Return `image` under `title`, and over a legend and a scale bar. No metadata is copied.

    Args:
        image: The picture, which is not resampled.
        pixel_size: The width of one pixel of `image`, in `unit`. None omits the scale bar.
        unit: The unit in the scale bar's text.
        legend: The (text, color) of each entry.
        title: Plain text, or "" for none.
    """
    width = image.width()
    font = _create_font(max(12, round(FONT_SIZE * width / FIGURE_WIDTH)))
    em, metrics = font.pixelSize(), QFontMetrics(font)
    line_height, legend_right = round(1.6 * em), round(width * (1 - MAX_SCALE_BAR_FRACTION)) - em
    entries, left, row = [], em, 0
    for text, color in legend:
        text = metrics.elidedText(text, Qt.TextElideMode.ElideRight, legend_right - 4 * em)
        entry_width = metrics.horizontalAdvance(text) + round(2.6 * em)
        if left > em and left + entry_width > legend_right:
            left, row = em, row + 1
        entries.append((left, row, text, color))
        left += entry_width
    image_top = line_height + em // 2 if title else 0
    footer_top = image_top + image.height() + em // 2
    figure = _create_black_image(width, footer_top + max(row + 1, 2) * line_height)
    with QPainter(figure) as painter:
        painter.setFont(font)
        painter.setPen(QColor("white"))
        painter.drawImage(QRect(0, image_top, width, image.height()), image)
        painter.drawText(QRect(em, 0, width - 2 * em, image_top), LEFT_ALIGNMENT, title)
        for left, row, text, color in entries:
            top = footer_top + row * line_height
            painter.fillRect(left, top + (line_height - em) // 2, em, em, QColor(color))
            bounds = QRect(left + round(1.4 * em), top, width, line_height)
            painter.drawText(bounds, LEFT_ALIGNMENT, text)
        if pixel_size:
            length = choose_scale_bar_length(width * MAX_SCALE_BAR_FRACTION * pixel_size)
            bar_width = round(length / pixel_size)
            bounds = QRect(width - em - bar_width, footer_top, bar_width, line_height)
            flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextDontClip
            painter.drawText(bounds, flags, f"{length:g} {unit}")
            painter.fillRect(bounds.left(), bounds.bottom(), bar_width, em // 4, QColor("white"))
    return figure


def choose_scale_bar_length(max_length: float) -> float:
    """Return the largest of 1, 2 or 5 times a power of ten that is at most `max_length`."""
    power = 10.0 ** np.floor(np.log10(max_length))
    return float(power * next((factor for factor in (5, 2) if factor * power <= max_length), 1))


def save_figure(image: QImage, path: Path) -> None:
    """Write `image` to `path` at 300 dpi, in the format of its suffix."""
    image, buffer = QImage(image), QBuffer()
    image.setDotsPerMeterX(DOTS_PER_METER)
    image.setDotsPerMeterY(DOTS_PER_METER)
    if not image.save(buffer, path.suffix.removeprefix(".")):
        raise CoganError(f"A figure cannot be saved as '{path.name}'. End its name in .png.")
    with write_file_atomically(path) as temporary_path:
        temporary_path.write_bytes(bytes(buffer.data()))


def _crop_viewport(canvas: SliceCanvas) -> Viewport:
    """Return the viewport of `canvas` without the margins around the slice."""
    viewport = canvas.viewport
    slice_corners = np.array([(0, 0), canvas.plane_geometry.shape[:0:-1]]) - 0.5
    corners = viewport.to_screen(slice_corners).clip(0, viewport.size)
    size = tuple(np.maximum(corners[1] - corners[0], 1).round().astype(int).tolist())
    return replace(viewport, size=size, center=tuple(viewport.to_slice(corners.mean(0))))


def _create_black_image(width: int, height: int) -> QImage:
    image = QImage(width, height, QImage.Format.Format_RGB32)
    image.fill(Qt.GlobalColor.black)
    return image


def _create_font(pixel_size: int) -> QFont:
    font = QFont()
    font.setPixelSize(pixel_size)
    font.setStyleStrategy(QFont.StyleStrategy.NoSubpixelAntialias)
    return font

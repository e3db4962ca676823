"""A live preview of the generators' outlines on the displayed slice during training."""

import time
from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import QObject, Signal

from cogan.errors import CoganError
from cogan.evaluation import drawing
from cogan.study.annotations import SliceKey
from napari_cogan.viewing.layers import LineOverlay
from napari_cogan.workspace import Workspace

if TYPE_CHECKING:
    from cogan.model.model import Model

UPDATE_INTERVAL_SECONDS = 2.0
# An untrained generator outputs noise, whose outlines would take napari seconds to draw.
MAX_EDGE_COUNT_PER_ROW = 6
CONTOUR_LEVELS = (0.35, 0.65)  # by generator; they differ so that equal masks show both outlines


class Preview(QObject):
    """Computes outlines on the training thread, and displays them on the GUI thread."""

    _outlines_computed = Signal(object, object)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self._lines = LineOverlay(workspace.canvas.registry, "Live preview")
        self._is_active, self._last_update_time = False, 0.0
        self._outlines_computed.connect(self._show_outlines)
        workspace.slice_changed.connect(self._invalidate)
        workspace.study_changed.connect(self._lines.remove)

    def set_active(self, is_active: bool) -> None:
        """Enable the preview, or disable it and remove its layer."""
        self._is_active, self._last_update_time = is_active, 0.0
        if not is_active:
            self._lines.remove()

    def update_from(self, model: Model) -> None:
        """Segment the displayed slice with `model` if an update is due. Call it between steps."""
        from cogan.inference.segmentation import segment_slice_by_generator

        scan, key = self._workspace.scan, self._workspace.slice_key
        if (
            self._is_active
            and scan
            and key
            and time.monotonic() - self._last_update_time > UPDATE_INTERVAL_SECONDS
        ):
            self._last_update_time = time.monotonic()
            try:
                masks = segment_slice_by_generator(
                    model, scan, min(key.slice_index, scan.shape[0] - 1)
                )
            except CoganError:
                return  # a scan that the model cannot segment must not stop training
            segment_groups = [
                (
                    drawing.compute_outline_segments(mask == class_index, level),
                    drawing.convert_to_rgba(drawing.MAP_COLORS[name]),
                )
                for mask, name, level in zip(
                    masks, model.generator_names, CONTOUR_LEVELS, strict=False
                )
                if np.count_nonzero(np.diff(mask)) <= MAX_EDGE_COUNT_PER_ROW * len(mask)
                for class_index in range(1, len(model.structures) + 1)
            ]
            self._outlines_computed.emit(key, segment_groups)

    def _show_outlines(
        self, key: SliceKey, segment_groups: list[tuple[np.ndarray, np.ndarray]]
    ) -> None:
        if self._is_active and key == self._workspace.slice_key and (scan := self._workspace.scan):
            self._lines.show(segment_groups, scan.spacing)

    def _invalidate(self) -> None:
        self._last_update_time = 0.0
        self._lines.show([], ())

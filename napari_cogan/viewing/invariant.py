"""The view invariant: the pixels on screen belong to the named patient and slice, on its grid.

napari's own controls can violate it. Each violation is reverted before the next repaint, and
callers check the invariant again before they store an edit.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from napari.layers import Image, Labels, Surface
from qtpy.QtCore import QObject, Qt, Signal

from napari_cogan.viewing.canvas import CAMERA_ORIENTATION, Canvas
from napari_cogan.viewing.layers import LayerRegistry

MIN_OPACITY = 0.1


class Violation(NamedTuple):
    """One violation of the invariant, and the function that reverts it."""

    message: str  # empty if napari causes the violation without any user action
    revert: Callable[[], object]


def find_violations(canvas: Canvas, slice_index: int) -> Iterator[Violation]:
    """Yield the violations lazily, so that each check sees the previous violation reverted."""
    viewer, dims = canvas.registry.viewer, canvas.registry.viewer.dims
    yield from _find_layer_violations(canvas.registry)
    if tuple(dims.order) != tuple(range(dims.ndim)) or dims.ndisplay != canvas.expected_ndisplay:
        yield Violation("The axes were reset to the study's plane.", canvas.reset_axes)
    if any(dims.thickness):
        reset_thickness = partial(setattr, dims, "thickness", (0,) * dims.ndim)
        yield Violation("Slice thickness was reset to one slice.", reset_thickness)
    if viewer.canvas.grid.enabled:
        disable_grid = partial(setattr, viewer.canvas.grid, "enabled", False)
        yield Violation("Grid mode was disabled.", disable_grid)
    if tuple(viewer.scene.camera.orientation2d) != CAMERA_ORIENTATION:
        reset_camera = partial(setattr, viewer.scene.camera, "orientation2d", CAMERA_ORIENTATION)
        yield Violation("The camera orientation was reset.", reset_camera)
    if canvas.expected_ndisplay == 2:
        if not any(
            layer.visible and layer.opacity >= MIN_OPACITY for layer in canvas.channel_layers
        ):
            yield Violation("The patient's image was made visible.", canvas.show_image_layer)
        if not canvas.is_slider_at(slice_index):
            yield Violation("", partial(canvas.set_slice_index, slice_index))


def _find_layer_violations(registry: LayerRegistry) -> Iterator[Violation]:
    layers = registry.viewer.layers
    for entry in list(registry.entries.values()):
        layer = entry.layer
        if layer not in layers:
            yield Violation("Deleted layers were restored.", partial(registry.insert_layer, layer))
        for name in entry.find_changed_attributes():
            message = "" if name == "editable" else f"The {name} of '{layer.name}' was reset."
            yield Violation(message, partial(entry.reset_attribute, name))
        if layer.mode == "transform":
            message = "Transform mode was disabled: it moves layers off the patient's grid."
            yield Violation(message, partial(setattr, layer, "mode", "pan_zoom"))
        if entry.is_stale and layer.visible:
            message = f"'{layer.name}' was hidden: it is out of date."
            yield Violation(message, partial(setattr, layer, "visible", False))
    has_overlay_below = False
    for layer in list(layers):
        if (own_entry := registry.entries.get(layer)) is None:
            # Points and shapes are the user's annotations, unless they were duplicated.
            is_copy = layer.source.parent is not None
            if layer.visible and (is_copy or isinstance(layer, Image | Labels | Surface)):
                message = f"'{layer.name}' was hidden: it is not part of the study."
                yield Violation(message, partial(setattr, layer, "visible", False))
        elif not own_entry.is_background:
            has_overlay_below = True
        elif has_overlay_below:
            move_to_bottom = partial(layers.move, layers.index(layer), 0)
            yield Violation("The patient's image was moved below the masks.", move_to_bottom)


class ViewInvariant(QObject):
    """Enforces the invariant while `get_slice_index` returns an index, and not while it is None."""

    restored = Signal(str)  # describes the reverted violations; may be empty
    _restore_requested = Signal()

    def __init__(self, canvas: Canvas, get_slice_index: Callable[[], int | None]) -> None:
        super().__init__()
        self._canvas, self._get_slice_index = canvas, get_slice_index
        self.is_restoring = False
        self._is_scheduled = False
        # Queued, because napari's models must not be changed while they emit an event.
        self._restore_requested.connect(self._restore_scheduled, Qt.ConnectionType.QueuedConnection)
        viewer = canvas.registry.viewer
        self._emitters = (
            viewer.layers.events,  # also relays the events of each layer
            viewer.dims.events,
            viewer.canvas.grid.events,
            viewer.scene.camera.events.orientation,
        )
        for emitter in self._emitters:
            emitter.connect(self._schedule_restore)

    def is_satisfied(self) -> bool:
        """Return whether a slice is displayed with no violation."""
        slice_index = self._get_slice_index()
        return slice_index is not None and not any(find_violations(self._canvas, slice_index))

    def restore_view(self) -> bool:
        """Revert every violation, and return whether there was one."""
        if self.is_restoring or (slice_index := self._get_slice_index()) is None:
            return False
        messages: list[str] = []
        self.is_restoring = True
        try:
            for violation in find_violations(self._canvas, slice_index):
                if not messages:  # a link would propagate each reverted value to other layers
                    self._canvas.registry.unlink_layers()
                messages.append(violation.message)
                violation.revert()
            self._canvas.set_slice_index(slice_index)  # also resets the slider's range
        finally:
            self.is_restoring = False
        if messages:
            self.restored.emit(" ".join(list(dict.fromkeys(filter(None, messages)))[:2]))
        return bool(messages)

    def disconnect_viewer(self) -> None:
        """Stop enforcing the invariant."""
        self._get_slice_index = lambda: None
        for emitter in self._emitters:
            emitter.disconnect(self._schedule_restore)

    def _schedule_restore(self) -> None:
        if not (self._is_scheduled or self.is_restoring):
            self._is_scheduled = True
            self._restore_requested.emit()

    def _restore_scheduled(self) -> None:
        self._is_scheduled = False
        self.restore_view()

"""The image layers of the displayed scan, with scrolling and window/level by mouse."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image

from cogan.io.scan import Scan
from napari_cogan.reader import build_image_layer_data
from napari_cogan.viewing.layers import LayerGroup, LayerRegistry
from napari_cogan.viewing.orientation_letters import show_orientation_letters

RIGHT_MOUSE_BUTTON = 2
WINDOW_DRAG_DISTANCE = 250  # screen pixels that shift the level by one window width
CAMERA_ORIENTATION = ("down", "right")


class Canvas:
    """Displays one scan in `viewer`, as an Image layer for each channel."""

    def __init__(self, viewer: Any) -> None:
        self.registry = LayerRegistry(viewer)
        self._viewer, self._layers = viewer, LayerGroup(self.registry)
        self.channel_layers: list[Image] = []
        self.scan: Scan | None = None
        self._wheel_remainder = 0.0
        self._is_3d = False
        self._has_range_changed = False  # since the last `set_slice_index`
        self.slider_moved: list[Callable[[], object]] = []
        self.is_window_level_mode = False
        self.window_changed: list[Callable[[Sequence[float]], object]] = []
        viewer.mouse_wheel_callbacks.append(self._on_mouse_wheel)
        viewer.mouse_drag_callbacks.append(self._on_mouse_drag)
        viewer.dims.events.range.connect(self._check_range)
        viewer.dims.events.point.connect(self._notify_slider_moved)
        viewer.dims.events.order.connect(self._update_orientation_letters)
        viewer.dims.events.ndisplay.connect(self._update_orientation_letters)
        viewer.scene.camera.events.orientation.connect(self._update_orientation_letters)

    @property
    def image_layer(self) -> Image | None:
        """The layer of the first channel."""
        return self._layers.get("0")

    @property
    def has_image_layer(self) -> bool:
        """Whether the image layer is in the viewer's layer list."""
        return self.image_layer is not None and self.image_layer in self._viewer.layers

    @property
    def expected_ndisplay(self) -> int:
        return 3 if self._is_3d else 2

    @property
    def is_slider_valid(self) -> bool:
        """False while napari moves the slider as a side effect of a layer or axis change."""
        is_range_valid = not self._has_range_changed and self._has_expected_range()
        return self.has_image_layer and (self.has_default_axes or self._is_3d) and is_range_valid

    @property
    def has_default_axes(self) -> bool:
        """Whether the viewer is in 2D with the default axis order."""
        dims = self._viewer.dims
        return dims.ndisplay == 2 and tuple(dims.order) == tuple(range(dims.ndim))

    @property
    def slice_index(self) -> int:
        """The index of the slice nearest to the slider's position."""
        if not self.scan or self._viewer.dims.ndim < 3:
            return 0
        position = self._viewer.dims.point[-3] / self.scan.spacing[0]
        return int(np.clip(round(position), 0, self.scan.shape[0] - 1))

    @property
    def window(self) -> tuple[float, float]:
        """The lower and upper contrast limits, in the scan's intensity units."""
        if (image := self.image_layer) is not None:
            return tuple(image.contrast_limits)
        return self.scan.get_display_range() if self.scan else (0.0, 1.0)

    def set_window(self, low: float, high: float) -> None:
        """Set the contrast limits to `low` and `high`, and call the `window_changed` callbacks."""
        if (image := self.image_layer) is not None:
            _set_contrast_limits(image, low, high)
            for callback in self.window_changed:
                callback((low, high))

    def set_3d_display(self, is_3d: bool) -> None:
        """Switch between 2D and 3D. In 3D the image is hidden, since it would occlude surfaces."""
        if is_3d == self._is_3d:
            return
        self._is_3d, slice_index = is_3d, self.slice_index
        if not is_3d:
            self.ensure_default_axes()
        if (image := self.image_layer) is not None:
            image.visible = not is_3d
        if is_3d:
            self._viewer.dims.ndisplay = 3
            self._viewer.fit_to_view()
        self.set_slice_index(slice_index)  # napari moves the slider when ndisplay changes

    def show_scan(self, scan: Scan, name: str, slice_index: int) -> None:
        """Display `scan` at `slice_index`. The contrast limits persist from one CT to the next."""
        self.set_3d_display(False)
        previous_scan, window, self.scan = self.scan, self.window, scan
        layers = build_image_layer_data(scan, name)
        self._layers.retain_layers([str(channel) for channel in range(len(layers))])
        self.channel_layers = []
        for channel, (pixels, attributes, _) in enumerate(layers):
            role = str(channel)
            layer = self._layers.update_layer(
                role, partial(Image, pixels, **attributes), is_background=True
            )
            self.channel_layers.append(layer)
            changes = {} if layer.data is pixels else {"data": pixels}
            for key in ("name", "scale", "metadata"):
                if not np.array_equal(getattr(layer, key), attributes[key]):
                    changes[key] = attributes[key]
            self._layers.set_attributes(role, **changes)
            keeps_window = previous_scan and previous_scan.is_ct and scan.is_ct
            _set_contrast_limits(
                layer, *(window if keeps_window else attributes["contrast_limits"])
            )
        self.ensure_default_axes()
        self.set_slice_index(slice_index)
        if not previous_scan or (previous_scan.shape[1:], previous_scan.spacing[1:]) != (
            scan.shape[1:],
            scan.spacing[1:],
        ):
            self.fit_camera()
        self._update_orientation_letters()

    def release_scan(self) -> None:
        """Remove the image layers, so that they hold no memory while nobody sees them."""
        self.scan, self.channel_layers = None, []
        self._layers.release_layers()

    def fit_camera(self, width_factor: float = 1) -> None:
        """Center and zoom the camera on a region that is `width_factor` image widths wide."""
        if self.scan:
            rows, columns = np.multiply(self.scan.shape[1:], self.scan.spacing[1:]) * (
                1,
                width_factor,
            )
            camera, size = self._viewer.scene.camera, self._viewer.canvas.size
            camera.center = (
                0,
                (rows - self.scan.spacing[1]) / 2,
                (columns - self.scan.spacing[2]) / 2,
            )
            camera.zoom = 0.92 * min(size[0] / rows, size[1] / columns)

    def ensure_default_axes(self) -> None:
        """Call `reset_axes` unless the viewer is in 2D with the default axis order."""
        if not self.has_default_axes:
            self.reset_axes()

    def reset_axes(self) -> None:
        """Restore the axis order and the number of displayed dimensions, and fit the camera."""
        dims = self._viewer.dims
        dims.ndisplay = self.expected_ndisplay
        dims.order = tuple(range(dims.ndim))
        if self._is_3d:
            self._viewer.fit_to_view()
        else:
            self.fit_camera()

    def show_image_layer(self) -> None:
        """Make the first channel visible and opaque."""
        self._layers.set_attributes("0", visible=True, opacity=1)

    def is_slider_at(self, slice_index: int) -> bool:
        """Return whether the slider is at `slice_index`, within 0.01 slices."""
        dims = self._viewer.dims
        if not self.scan or dims.ndim < 3:
            return False
        return abs(dims.point[-3] / self.scan.spacing[0] - slice_index) < 0.01

    def set_slice_index(self, slice_index: int) -> None:
        """Move the slider to `slice_index`, clipped to the scan."""
        dims = self._viewer.dims
        if self.scan and dims.ndim >= 3:
            if not self._has_expected_range():  # napari spans all layers, including hidden ones
                dims.set_range(dims.ndim - 3, _get_slider_range(self.scan))
            self._has_range_changed = False
            slice_index = int(np.clip(slice_index, 0, self.scan.shape[0] - 1))
            if self.is_slider_at(slice_index):
                self._notify_slider_moved()  # napari may have moved it here while it was invalid
            else:
                dims.set_point(dims.ndim - 3, slice_index * self.scan.spacing[0])

    def close(self) -> None:
        """Remove the layers, and disconnect from the viewer."""
        viewer = self._viewer
        self.release_scan()
        self._update_orientation_letters()
        viewer.mouse_wheel_callbacks.remove(self._on_mouse_wheel)
        viewer.mouse_drag_callbacks.remove(self._on_mouse_drag)
        viewer.dims.events.range.disconnect(self._check_range)
        viewer.dims.events.point.disconnect(self._notify_slider_moved)
        for emitter in (viewer.dims.events, viewer.scene.camera.events):
            emitter.disconnect(self._update_orientation_letters)

    def _notify_slider_moved(self) -> None:
        for callback in self.slider_moved:
            callback()

    def _check_range(self) -> None:
        """Qt clamps the slider's position when the range shrinks back, which is no user input."""
        self._has_range_changed |= not self._has_expected_range()

    def _has_expected_range(self) -> bool:
        dims = self._viewer.dims
        if not self.scan or dims.ndim < 3:
            return False
        return np.allclose(tuple(dims.range[-3]), _get_slider_range(self.scan))

    def _update_orientation_letters(self) -> None:
        """Hide the letters in any view but the default, where they would be wrong."""
        is_default_camera = tuple(self._viewer.scene.camera.orientation2d) == CAMERA_ORIENTATION
        plane = (
            self.scan.plane if self.scan and self.has_default_axes and is_default_camera else None
        )
        show_orientation_letters(self._viewer, plane)

    def _on_mouse_wheel(self, _: Any, event: Any) -> None:
        """Scroll through the slices, or zoom with Shift."""
        if not (self.scan and self.has_image_layer and self.has_default_axes):
            return
        delta = float(np.clip(sum(event.delta), -1, 1))
        if list(event.modifiers) == ["Shift"]:
            self._viewer.scene.camera.zoom *= 1.15**delta
        elif not event.modifiers and self.scan.shape[0] > 1:
            event.handled = True  # otherwise the camera also zooms
            self._wheel_remainder += delta  # a touchpad sends fractional deltas
            step_count, self._wheel_remainder = (
                int(self._wheel_remainder),
                self._wheel_remainder - int(self._wheel_remainder),
            )
            self.set_slice_index(self.slice_index + step_count)

    def _on_mouse_drag(self, _: Any, event: Any) -> Iterator[None]:
        """Dragging right increases the window width, and dragging down increases the level."""
        active_layer = self._viewer.layers.selection.active
        # napari's brush and polygon have their own uses for the right button.
        is_drawing = active_layer is not None and active_layer.mode != "pan_zoom"
        is_window_drag = event.button == RIGHT_MOUSE_BUTTON or self.is_window_level_mode
        if (
            is_drawing
            or event.modifiers
            or not (is_window_drag and self.has_image_layer and self.has_default_axes)
        ):
            return
        (low, high), start_position = self.window, np.array(event.pos)
        event.handled = True
        yield
        while event.type == "mouse_move":
            dx, dy = (np.array(event.pos) - start_position) / WINDOW_DRAG_DISTANCE
            level, width = (low + high) / 2 + dy * (high - low), (high - low) * np.exp(dx)
            self.set_window(level - width / 2, level + width / 2)
            event.handled = True
            yield


def _get_slider_range(scan: Scan) -> tuple[float, float, float]:
    return 0, (scan.shape[0] - 1) * scan.spacing[0], scan.spacing[0]


def _set_contrast_limits(layer: Image, low: float, high: float) -> None:
    if list(layer.contrast_limits) != [low, high]:
        layer.contrast_limits = low, high
        layer.contrast_limits_range = 2 * low - high, 2 * high - low

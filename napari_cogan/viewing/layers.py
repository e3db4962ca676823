"""The plugin's layers, which the user may rename, modify or delete at any time."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer, Vectors
from napari.utils.colormaps import DirectLabelColormap

LINE_WIDTHS = {"halo": 4.4, "lines": 2.0}  # screen pixels, from the bottom layer up
HALO_COLOR = (0.0, 0.0, 0.0, 1.0)
TRANSFORM_ATTRIBUTES = ("affine", "rotate", "shear", "scale", "translate")


class LayerEntry:
    """A layer, and the expected values of the attributes that only the plugin may change."""

    def __init__(self, layer: Layer, is_background: bool) -> None:
        self.layer, self.is_background = layer, is_background
        self.is_stale = False  # holds the data of another patient or slice, so must stay hidden
        names = [*TRANSFORM_ATTRIBUTES, "units", "blending"]
        if isinstance(layer, Image | Labels):
            names.append("data")
        if isinstance(layer, Labels):
            names += ["n_edit_dimensions", "editable"]
        self._expected = {name: self._get_attribute(name) for name in names}

    def set_attribute(self, name: str, value: Any) -> None:
        """Assign `value` to the layer's attribute `name`, and record it as the expected value."""
        setattr(self.layer, name, value)
        if name in self._expected:
            self._expected[name] = self._get_attribute(name)
        elif name == "visible":
            self.is_stale = False

    def reset_attribute(self, name: str) -> None:
        """Restore the expected value of the attribute `name`."""
        setattr(self.layer, name, self._expected[name])

    def find_changed_attributes(self) -> list[str]:
        """Return the names of the attributes that differ from their expected values."""
        return [name for name in self._expected if not self._has_expected_value(name)]

    def _has_expected_value(self, name: str) -> bool:
        actual, expected = self._get_attribute(name), self._expected[name]
        if name in TRANSFORM_ATTRIBUTES:
            return actual.shape == expected.shape and abs(actual - expected).max() < 1e-9
        return actual is expected if name == "data" else actual == expected

    def _get_attribute(self, name: str) -> Any:
        value = self.layer.affine.affine_matrix if name == "affine" else getattr(self.layer, name)
        return np.array(value, float) if name in TRANSFORM_ATTRIBUTES else value


class LayerRegistry:
    """All of the plugin's layers in `viewer`, including any that the user has just deleted."""

    def __init__(self, viewer: Any) -> None:
        self.viewer = viewer
        self.entries: dict[Layer, LayerEntry] = {}

    def insert_layer(self, layer: Layer) -> None:
        """Insert background layers below all others, and keep the active layer selected."""
        layers, active_layer = self.viewer.layers, self.viewer.layers.selection.active
        index = len(layers)
        if self.entries[layer].is_background:
            index = sum(e.is_background and e.layer in layers for e in self.entries.values())
        layers.insert(index, layer)
        if active_layer is not None:
            layers.selection.active = active_layer

    def unlink_layers(self) -> None:
        """Remove napari's attribute links from all registered layers."""
        for layer in self.entries:
            self.viewer.layers.unlink_layers([layer])


class LayerGroup:
    """Layers keyed by role. They are tracked by identity, since the user can rename them."""

    def __init__(self, registry: LayerRegistry) -> None:
        self._registry = registry
        self._layers: dict[str, Layer] = {}

    def get(self, role: str) -> Layer | None:
        """Return the layer for `role`, or None."""
        return self._layers.get(role)

    def update_layer(
        self,
        role: str,
        create_layer: Callable[[], Layer],
        is_background: bool = False,
        **attributes: Any,
    ) -> Layer:
        """Set `attributes` on the layer for `role` and return it. `create_layer` runs once."""
        if (layer := self.get(role)) is None:
            layer = self._layers[role] = create_layer()
            self._registry.entries[layer] = LayerEntry(layer, is_background)
        if layer not in self._registry.viewer.layers:
            self._registry.insert_layer(layer)
        self.set_attributes(role, **attributes)
        return layer

    def set_attributes(self, role: str, **attributes: Any) -> None:
        """Assign attributes of the layer for `role`, and record them as the expected values."""
        layer = self._layers[role]
        self._registry.viewer.layers.unlink_layers([layer])
        for name, value in attributes.items():
            self._registry.entries[layer].set_attribute(name, value)

    def remove(self, role: str) -> None:
        """Remove the layer for `role` from the registry and the viewer, if it exists."""
        if (layer := self._layers.pop(role, None)) is not None:
            del self._registry.entries[layer]
            if layer in self._registry.viewer.layers:
                self._registry.viewer.layers.remove(layer)

    def hide(self) -> None:
        """Mark the layers as stale: they stay hidden until `visible` is set through this class."""
        for role in self._layers:
            self.set_attributes(role, visible=False)
        self.set_stale(True)

    def set_stale(self, is_stale: bool) -> None:
        """Set whether the layers hold the data of another case or slice."""
        for layer in self._layers.values():
            self._registry.entries[layer].is_stale = is_stale

    def release_layers(self) -> None:
        """Remove every layer, and free its volume now: reference cycles keep the layer alive."""
        volume_layers = [each for each in self._layers.values() if isinstance(each, Image | Labels)]
        self.retain_layers()
        for layer in volume_layers:
            layer.data = np.zeros((1,) * layer.ndim, layer.data.dtype)
            layer.visible = True  # a hidden layer keeps its last slice, a view of the volume

    def retain_layers(self, roles: Sequence[str] = ()) -> None:
        """Remove every layer whose role is not in `roles`."""
        for role in [role for role in self._layers if role not in roles]:
            self.remove(role)


class LineOverlay:
    """Line segments over the displayed slice, on a dark halo that sets them off from white."""

    def __init__(self, registry: LayerRegistry, name: str) -> None:
        self._viewer, self._name, self._layers = registry.viewer, name, LayerGroup(registry)

    def show(
        self,
        segment_groups: Sequence[tuple[np.ndarray, np.ndarray]],
        spacing: Sequence[float],
        column_offset: float = 0,
    ) -> None:
        """Replace the displayed segments, or hide the layer if there are none.

        Args:
            segment_groups: Pairs of (N, 2, 2) endpoints in pixels, and (4,) or (N, 4) RGBA colors.
            spacing: The scan's (slice, row, column) spacing.
            column_offset: A horizontal translation, in the units of `spacing`.
        """
        if not (segment_groups := [group for group in segment_groups if len(group[0])]):
            self._layers.hide()
            return
        endpoints = np.concatenate([segments for segments, _ in segment_groups]) * spacing[1:] + (
            0,
            column_offset,
        )
        vectors = np.stack([endpoints[:, 0], endpoints[:, 1] - endpoints[:, 0]], axis=1)
        colors = np.concatenate(
            [np.broadcast_to(c, (len(segments), 4)) for segments, c in segment_groups]
        )
        if self._layers.get("lines") is None:
            self._viewer.scene.camera.events.zoom.connect(self._update_line_width)

        for role, name, color in (
            ("halo", f"{self._name} halo", np.array(HALO_COLOR)),
            ("lines", self._name, colors),
        ):
            create_layer = partial(Vectors, vectors, name=name, vector_style="line", opacity=1)
            # Visible first: napari does not re-slice a hidden layer, and then misreads its colors.
            self._layers.update_layer(
                role, create_layer, visible=True, data=vectors, edge_color=color
            )
        self._update_line_width()

    def remove(self) -> None:
        """Remove the layer from the viewer."""
        self._viewer.scene.camera.events.zoom.disconnect(self._update_line_width)
        self._layers.retain_layers()

    def _update_line_width(self) -> None:
        for role, screen_width in LINE_WIDTHS.items():
            width = screen_width / self._viewer.scene.camera.zoom
            if (layer := self._layers.get(role)) is not None and layer.edge_width != width:
                layer.edge_width = width


def build_label_colormap(
    default_color: str, colors_by_value: Mapping[int, str] | None = None
) -> DirectLabelColormap:
    """Return a colormap with `colors_by_value`, a transparent 0, and `default_color` otherwise."""
    colors: dict[int | None, str] = {None: default_color, 0: "transparent"}
    colors.update((colors_by_value or {}).items())
    return DirectLabelColormap(color_dict=colors)

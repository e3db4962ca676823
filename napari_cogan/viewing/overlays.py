"""The layers that draw one run's results for one case over its image."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Image, Labels, Points, Surface

from cogan.evaluation import drawing
from cogan.evaluation.maps import (
    MAP_COLORS,
    MAP_TITLES,
    REGION_COLORS,
    MapKind,
    View,
)
from cogan.evaluation.view_model import CaseViewModel
from cogan.io.scan import Scan
from napari_cogan.reader import SOURCE_METADATA_KEY
from napari_cogan.viewing.layers import LayerGroup, LayerRegistry, LineOverlay, build_label_colormap

PROBABILITY_MAPS = (MapKind.FIRST_GENERATOR, MapKind.LAST_GENERATOR, MapKind.FINAL)
# Distinct contour levels offset coinciding outlines by a fraction of a pixel.
CONTOUR_LEVELS = {
    MapKind.FIRST_GENERATOR: 0.2,
    MapKind.LAST_GENERATOR: 0.35,
    MapKind.TRUTH: 0.5,
    MapKind.FINAL: 0.65,
    MapKind.INTERSECTION: 0.8,
    MapKind.CURRENT: 0.9,
}
ALWAYS_OUTLINED = (MapKind.TRUTH, MapKind.CURRENT)
COMPARED_OFFSET = 1.04  # between the left edges of two runs side by side, in image widths
IMAGE_LAYER, SURFACE_LAYER = "Image", "Surface"


@dataclass(frozen=True)
class OverlayOptions:
    """The view to draw, and the maps that are switched on."""

    view: View = View.MAPS
    visible_maps: Collection[MapKind] = ()


class _LayerSpec(NamedTuple):
    name: str
    layer_type: type
    data: Any
    properties: dict[str, Any]


class Overlay:
    """One run's layers. With `is_compared`, they lie on a copy of the image, to the right."""

    def __init__(self, registry: LayerRegistry, is_compared: bool = False) -> None:
        self._is_compared = is_compared
        self._name_suffix = " (compared)" if is_compared else ""
        self._layers = LayerGroup(registry)
        self._lines = LineOverlay(registry, f"Outlines{self._name_suffix}")
        self._state: tuple[CaseViewModel, Scan, OverlayOptions] | None = None

    def show(
        self,
        view_model: CaseViewModel,
        scan: Scan,
        options: OverlayOptions,
        contrast_limits: Sequence[float],
        metadata: dict[str, Any],
    ) -> Iterator[None]:
        """Update the layers, yielding after each one that had to be created, which is slow.

        `view_model` must be prepared for the view. `metadata` is attached to the mask layers.
        """
        self._state, view = (view_model, scan, options), options.view
        specs = []
        if self._is_compared:
            style = {"contrast_limits": contrast_limits, "interpolation2d": "linear"}
            visibility = {"visible": view is not View.SURFACE}
            specs.append(_LayerSpec(IMAGE_LAYER, Image, scan.pixels[0], style | visibility))
        metadata = {**metadata, SOURCE_METADATA_KEY: (scan.source, scan.plane)}
        specs += _describe_mask_layers(view_model, options, metadata)
        specs += _describe_view_layers(view_model, options)
        specs += _describe_marker_layers(view_model, scan, view)
        self._layers.remove(SURFACE_LAYER)  # its colors and vertices cannot be replaced together
        for spec in specs:
            is_new = self._layers.get(spec.name) is None
            if is_new and not spec.properties.get("visible", True):
                continue
            self._put_layer(spec, scan)
            if is_new:
                yield
        self._layers.retain_layers([spec.name for spec in specs])

    def draw_slice(self, slice_index: int) -> None:
        """Draw the outlines and measurement lines of `slice_index`."""
        if self._state:
            view_model, scan, options = self._state
            is_3d = options.view is View.SURFACE
            lines = [] if is_3d else _compute_lines(view_model, options, slice_index)
            self._lines.show(lines, scan.spacing, self._get_offset(scan))

    def set_contrast_limits(self, contrast_limits: Sequence[float]) -> None:
        """Apply `contrast_limits` to the copy of the image, if there is one."""
        if (image := self._layers.get(IMAGE_LAYER)) is not None:
            image.contrast_limits = contrast_limits

    def hide(self) -> None:
        """Hide the layers, and keep them for the next case."""
        self._state = None
        self._lines.show([], ())
        self._layers.hide()

    def remove(self) -> None:
        """Remove the layers from the viewer."""
        self._state = None
        self._layers.release_layers()
        self._lines.remove()

    def _get_offset(self, scan: Scan) -> float:
        return self._is_compared * COMPARED_OFFSET * scan.shape[2] * scan.spacing[2]

    def _put_layer(self, spec: _LayerSpec, scan: Scan) -> None:
        name, layer_type, data, properties = spec
        transform = {"scale": scan.spacing, "translate": (0, 0, self._get_offset(scan))}
        properties = {**transform, **properties, "visible": properties.get("visible", True)}
        is_new = self._layers.get(name) is None
        create_layer = partial(layer_type, data, name=name + self._name_suffix, **properties)
        layer = self._layers.update_layer(name, create_layer, is_background=name == IMAGE_LAYER)
        if is_new or layer.data is data:
            self._layers.set_attributes(name, visible=properties["visible"], editable=False)
        else:
            self._layers.set_attributes(name, data=data, **properties, editable=False)


def _describe_mask_layers(
    view_model: CaseViewModel, options: OverlayOptions, metadata: dict[str, Any]
) -> Iterator[_LayerSpec]:
    for kind, mask in view_model.masks.items():
        if kind is MapKind.CURRENT:  # it is only outlined
            continue
        properties = {
            "visible": options.view is View.MAPS and kind in options.visible_maps,
            "colormap": build_label_colormap(MAP_COLORS[kind]),
            "opacity": 0.2 if kind is MapKind.TRUTH else 0.5,
            "metadata": dict(metadata),
        }
        yield _LayerSpec(view_model.get_title(kind), Labels, mask, properties)


def _describe_view_layers(
    view_model: CaseViewModel, options: OverlayOptions
) -> Iterator[_LayerSpec]:
    """Yield the layers that exist in only one view."""
    if options.view is View.ERRORS:
        for region_kind, region in view_model.regions.items():
            style = {"colormap": build_label_colormap(REGION_COLORS[region_kind]), "opacity": 0.75}
            title = view_model.get_title(region_kind)
            yield _LayerSpec(title, Labels, region.view(np.uint8), style)
    elif options.view is View.SURFACE and (mesh := view_model.mesh):
        style = {"vertex_colors": mesh.colors, "shading": "smooth"}
        yield _LayerSpec(SURFACE_LAYER, Surface, (mesh.vertices, mesh.faces), style)
    elif options.view is View.PROBABILITY and view_model.probabilities is not None:
        for kind, volume in zip(PROBABILITY_MAPS, view_model.probabilities, strict=True):
            color = drawing.convert_to_rgba(MAP_COLORS[kind])
            style = {
                "visible": kind in options.visible_maps,
                "colormap": np.array([color * (1, 1, 1, 0), color]),
                "contrast_limits": (0, 255),
                "opacity": 0.6,
            }
            yield _LayerSpec(f"{MAP_TITLES[kind]} probability", Image, volume, style)


def _describe_marker_layers(
    view_model: CaseViewModel, scan: Scan, view: View
) -> Iterator[_LayerSpec]:
    size = max(scan.shape[1:]) / 25
    if view in (View.DISTANCE, View.SURFACE) and (point := view_model.hausdorff_point):
        text = f"HD {point.distance:.1f} {scan.grid.unit}"
        yield _describe_marker("Hausdorff point", point.coordinates, text, size, has_ring=True)
    if ratio := view_model.cardiothoracic_ratio:
        center, text = np.insert(ratio.heart.mean(axis=0), 0, 0), f"CTR {ratio.ratio:.2f}"
        yield _describe_marker("Cardiothoracic ratio", center, text, size, has_ring=False)


def _describe_marker(
    name: str, coordinates: np.ndarray, text: str, size: float, has_ring: bool
) -> _LayerSpec:
    """Describe a text at `coordinates`, over a black shadow that keeps it legible on white."""
    colors = np.array([(0, 0, 0, 1), drawing.convert_to_rgba(drawing.MEASUREMENT_COLOR)])
    properties = {
        "canvas_size_limits": (0, 10_000),  # otherwise other slices show a dot in the corner
        "size": size,
        "face_color": "transparent",
        "border_color": colors * (1, 1, 1, has_ring),
        "border_width": 0.15,
        "text": {
            "string": {"constant": text},
            "color": ["black", drawing.MEASUREMENT_COLOR],
            "size": 11,
            "translation": [0, -size, 0],
        },
    }
    offsets = np.array([[0, 0.06, 0.06], [0, 0, 0]]) * size
    return _LayerSpec(name, Points, coordinates + offsets, properties)


def _compute_lines(
    view_model: CaseViewModel, options: OverlayOptions, slice_index: int
) -> list[drawing.ColoredSegments]:
    evaluation, class_indices, lines = view_model.evaluation, view_model.class_indices, []
    for kind, mask in view_model.indexed_masks.items():
        if kind is MapKind.CURRENT and options.view is View.DISTANCE:
            continue  # its yellow outline would be read as a distance
        is_outlined = kind in ALWAYS_OUTLINED or options.view is View.OUTLINES
        if is_outlined and kind in options.visible_maps:
            level = CONTOUR_LEVELS[kind]
            segments = drawing.compute_mask_outlines(mask, class_indices, slice_index, level)
            if kind is MapKind.TRUTH and options.view is View.DISTANCE:
                segments = segments[::2]  # dashed
            lines.append((segments, drawing.convert_to_rgba(MAP_COLORS[kind])))
    if options.view is View.DISTANCE:
        lines += drawing.compute_distance_outlines(
            evaluation, class_indices, slice_index, view_model.tolerance
        )
    if ratio := view_model.cardiothoracic_ratio:
        tick = np.array([[-1, 0], [1, 0]]) * evaluation.predicted.shape[1] / 80
        color = drawing.convert_to_rgba(drawing.MEASUREMENT_COLOR)
        for line in (ratio.heart, ratio.chest):
            lines.append((np.stack([line, line[0] + tick, line[1] + tick]), color))
    return lines

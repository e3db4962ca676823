"""The options of the mouse tools."""

import numpy as np

from napari_cogan.editor.registry import Option
from napari_cogan.editor.state import EditorState

THIS_SLICE, NEARBY_SLICES, ALL_SLICES = "This slice", "Nearby slices", "All slices"
RADIUS_STEP_FACTOR = 1.25


def _compute_default_radius(state: EditorState) -> float:
    scan = state.open_case.scan
    return max(1, round(max(np.multiply(scan.shape, scan.spacing)[1:]) / 70))


def _compute_default_intensities(state: EditorState) -> list[float]:
    """Return the selected structure's intensity range on the active slice, else the window."""
    case = state.open_case
    geometry = case.geometries[state.active_plane]
    index = geometry.get_slice_index(state.point)
    is_selected = geometry.get_slice(case.label_map, index) == state.class_index
    values = geometry.get_slice(case.scan.pixels[state.channel], index)[is_selected]
    return np.percentile(values, [2, 98]).tolist() if values.size else list(state.window)


RADIUS = Option(
    "Radius",
    _compute_default_radius,
    "The size of the brush and the eraser ([ and ])",
    limits=(0.1, 500),
    decimal_count=1,
    is_length=True,
)
IS_SPHERE = Option(
    "Sphere",
    False,
    "Reach into the neighboring slices too",
    is_available=lambda state: state.is_volume,
)
IS_LIMITED = Option(
    "Limit intensity",
    False,
    "Change only voxels whose intensity is in a range",
    depends_on_intensity=True,
)
MIN_INTENSITY, MAX_INTENSITY = (
    Option(
        title,
        lambda state, index=index: _compute_default_intensities(state)[index],
        "The intensity under the pointer is at the bottom left of the view",
        decimal_count=2,
        depends_on_intensity=True,
        is_available=lambda state: state.get_option(IS_LIMITED),
    )
    for index, title in enumerate(("from", "to"))
)
CUT_SIDE = Option("Remove", "Inside", "The side of the outline to cut away", ("Inside", "Outside"))
CUT_DEPTH = Option(
    "on",
    THIS_SLICE,
    "The slices to cut through",
    (THIS_SLICE, NEARBY_SLICES, ALL_SLICES),
    is_available=lambda state: state.is_volume,
)
CUT_SLICE_COUNT = Option(
    "±",
    5,
    "The number of slices to cut on each side of this one",
    limits=(1, 999),
    is_available=lambda state: state.is_volume and state.get_option(CUT_DEPTH) == NEARBY_SLICES,
)


def scale_radius(state: EditorState, step_count: int) -> None:
    """Enlarge the brush by `step_count` steps, or shrink it if that is negative."""
    radius = state.get_option(RADIUS) * RADIUS_STEP_FACTOR**step_count
    state.set_option(RADIUS, float(np.clip(radius, *RADIUS.limits)))

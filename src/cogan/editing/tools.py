"""The registry of editing tools. The window builds a button and a shortcut from each entry."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cogan.editing import slice_operations
from cogan.editing.mask_edit import MaskEdit


@dataclass(frozen=True, eq=False, kw_only=True)
class EditContext:
    """The input of a tool. A tool runs on a worker thread, and must not write to the arrays.

    Attributes:
        label_map: The class indices of the whole volume.
        image: The intensities of the displayed channel, in the shape of `label_map`.
        display_range: The intensities that are displayed as black and white.
        class_index: The selected structure, from 1.
        slice_index: The displayed slice, along `axis`.
        axis: The axis of `label_map` that is normal to the displayed plane.
        annotated_indices: The slices along `axis` that hold a draft or a confirmed label.
    """

    label_map: np.ndarray
    image: np.ndarray
    display_range: tuple[float, float]
    class_index: int
    slice_index: int
    axis: int = 0
    annotated_indices: frozenset[int] = frozenset()

    def get_slice(self, volume: np.ndarray) -> np.ndarray:
        """Return a copy of the displayed slice of `volume`."""
        return np.moveaxis(volume, self.axis, 0)[self.slice_index].copy()

    def get_annotated_masks(self) -> dict[int, np.ndarray]:
        """Return a view of the mask at each of `annotated_indices`."""
        masks = np.moveaxis(self.label_map, self.axis, 0)
        return {index: masks[index] for index in sorted(self.annotated_indices)}

    def create_slice_edit(self, slice_mask: np.ndarray) -> MaskEdit:
        """Return the edit that sets the displayed slice to `slice_mask`."""
        return MaskEdit.from_slice(self.label_map, slice_mask, self.slice_index, self.axis)


type ToolFunction = Callable[[EditContext], MaskEdit]


@dataclass(frozen=True)
class Tool:
    """An editing tool. `compute_edit` raises `CoganError` to tell the user why it cannot run."""

    title: str
    key: str  # its keyboard shortcut, which must not be one of napari's
    tooltip: str
    compute_edit: ToolFunction


TOOLS: dict[str, Tool] = {}  # by name, in the order of the buttons


def register_tool(
    name: str, title: str, key: str, tooltip: str
) -> Callable[[ToolFunction], ToolFunction]:
    """Return a decorator that adds its function to `TOOLS` as `name`, with the fields of `Tool`."""

    def register_function(function: ToolFunction) -> ToolFunction:
        TOOLS[name] = Tool(title, key, tooltip, function)
        return function

    return register_function


@register_tool("grow", "Grow", "G", "Grow a dot or a scribble to the edges around it")
def grow_region(context: EditContext) -> MaskEdit:
    from cogan.editing import region_growing  # keeps scikit-image out of start-up

    mask, image = context.get_slice(context.label_map), context.get_slice(context.image)
    grown = region_growing.grow_region(mask, context.class_index, image, context.display_range)
    return context.create_slice_edit(grown)


@register_tool("fill_holes", "Fill holes", "H", "Fill the holes in the structure")
def fill_holes(context: EditContext) -> MaskEdit:
    return _edit_selected_class(context, slice_operations.fill_holes)


@register_tool("smooth", "Smooth", "8", "Smooth the outline")
def smooth_boundary(context: EditContext) -> MaskEdit:
    return _edit_selected_class(context, slice_operations.smooth_boundary)


@register_tool("despeckle", "Despeckle", "9", "Remove small stray pieces")
def remove_small_components(context: EditContext) -> MaskEdit:
    return _edit_selected_class(context, slice_operations.remove_small_components)


@register_tool("copy", "Copy", ",", "Copy from the nearest painted slice")
def copy_nearest_slice(context: EditContext) -> MaskEdit:
    mask = slice_operations.copy_nearest_slice(context.get_annotated_masks(), context.slice_index)
    return context.create_slice_edit(mask)


@register_tool("interpolate", "Interpolate", ".", "Blend the labelled slices on either side")
def interpolate_slice(context: EditContext) -> MaskEdit:
    mask = slice_operations.interpolate_slice(context.get_annotated_masks(), context.slice_index)
    return context.create_slice_edit(mask)


def _edit_selected_class(
    context: EditContext, operation: Callable[[np.ndarray, int], np.ndarray]
) -> MaskEdit:
    mask = operation(context.get_slice(context.label_map), context.class_index)
    return context.create_slice_edit(mask)

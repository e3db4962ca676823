"""Reading mask files as label maps on the grid of their image."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from cogan.errors import CoganError
from cogan.io.formats import is_segmentation_file, open_format_reader, read_grid, read_pixels
from cogan.io.grid import Grid, Plane
from cogan.io.label_values import convert_to_label_values
from cogan.io.mask_alignment import align_to_image
from cogan.io.mask_notices import record_notice
from cogan.io.structures import IGNORE, Structure

OVERLAP_NOTICE = "Some structures overlap. A voxel has one label, so it goes to the smaller one."


def read_label_map(
    path: Path,
    grid: Grid,
    plane: Plane,
    keep_255: bool = False,
    *,
    image_files: Sequence[Path] = (),
    is_selected: Callable[[str], bool] = lambda name: True,
) -> np.ndarray:
    """Return the label values at `path`, indexed (slice, row, column) in `plane` of `grid`.

    Raises CoganError if the file is not a mask, or is on another grid.

    Args:
        path: The mask file.
        grid: The grid of its image.
        plane: The plane of the result.
        keep_255: Whether a binary mask of 0 and 255 keeps 255, instead of becoming 0 and 1.
        image_files: The image, to which a DICOM SEG or an RT structure set must refer.
        is_selected: Whether to read the segment of a name. Others never hide a selected one.
    """
    with open_format_reader(path) as codec:
        if codec.read_segments and (segments := codec.read_segments(path, grid, image_files)):
            mask_grid, readers = segments
            regions = ((s.value, read()) for s, read in readers.items() if is_selected(s.name))
            values, has_overlap = merge_regions(regions, mask_grid.shape)
            if has_overlap:
                record_notice(path, OVERLAP_NOTICE)
        elif codec.read_mask:
            mask_grid = read_grid(path)
            if not codec.has_stored_position(path):
                mask_grid = replace(mask_grid, has_position=False)
            values = convert_to_label_values(codec.read_mask(path), path, keep_255)
        else:
            raise CoganError(f"{path.name} is an image, not a mask. Give a label map.")
    return np.ascontiguousarray(align_to_image(values, path, mask_grid, grid, plane))


def merge_regions(
    regions: Iterable[tuple[int, np.ndarray]], shape: Sequence[int], on_top: Collection[int] = ()
) -> tuple[np.ndarray, bool]:
    """Return the label map of (value, Boolean region) pairs, and whether any regions overlap.

    In an overlap the values in `on_top` win, and then the smaller region.
    """
    mask, sizes, has_overlap = np.zeros(shape, np.uint8), np.zeros(2**16, int), False
    for index, (value, region) in enumerate(regions):
        if index == 0:
            mask = np.zeros_like(region, np.uint8)  # equal memory orders are far faster
        mask = mask.astype(np.result_type(mask, np.min_scalar_type(value)), copy=False)
        sizes[value] = 0 if value in on_top else np.count_nonzero(region)
        overlap = np.logical_and(mask, region)
        previous = mask[overlap] if overlap.any() else None
        np.copyto(mask, value, where=region)
        if previous is not None:
            mask[overlap] = np.where(sizes[previous] < sizes[value], previous, value)
            has_overlap = True
    return mask, has_overlap


def is_unpainted_segmentation(path: Path, values: np.ndarray, grid: Grid) -> bool:
    """Return whether `path`, read as `values` on `grid`, is a placeholder that only has names."""
    if not is_segmentation_file(path) or values.any() or read_grid(path).shape == grid.shape:
        return False
    return not read_pixels(path).any()  # `values` may omit some segments


def list_label_values(mask: np.ndarray) -> list[int]:
    """Return the sorted nonzero values of `mask`."""
    values = mask.ravel("K")
    return np.flatnonzero(np.bincount(values[values > 0])).tolist()


def convert_to_class_indices(
    values: np.ndarray, structures: Sequence[Structure], ignore_value: int | None = None
) -> np.ndarray:
    """Map label `values` to 1-based indices into `structures`, as uint8.

    `ignore_value` becomes IGNORE, and any other value becomes background.
    """
    table = np.zeros(2**16, np.uint8)
    for class_index, structure in enumerate(structures, 1):
        table[structure.value] = class_index
    if ignore_value is not None:
        table[ignore_value] = IGNORE
    return table[values]


def read_header_structures(path: Path) -> tuple[Structure, ...]:
    """Return the structures that the header of the mask at `path` names, if any."""
    with open_format_reader(path) as codec:
        return codec.read_structures(path)

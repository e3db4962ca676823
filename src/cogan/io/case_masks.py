"""Combining the mask files of one case into class indices."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cogan.errors import CoganError
from cogan.io.formats import open_format_reader
from cogan.io.grid import Plane
from cogan.io.label_values import VOID_VALUE, find_void_value
from cogan.io.mask_alignment import align_to_image
from cogan.io.mask_notices import record_notice
from cogan.io.mask_structures import remap_labels_by_name
from cogan.io.masks import (
    OVERLAP_NOTICE,
    convert_to_class_indices,
    is_unpainted_segmentation,
    list_label_values,
    merge_regions,
    read_label_map,
)
from cogan.io.structures import IGNORE, Structure, normalize_name
from cogan.tasks import format_truncated_list

if TYPE_CHECKING:
    from cogan.io.case import Case, Dataset


def read_case_label_map(
    dataset: Dataset, case: Case, structures: Sequence[Structure], plane: Plane
) -> np.ndarray:
    """Return the label map of `case` as indices into `structures`, in `plane`."""
    assert case.label_map
    path, ignore_value = dataset.root / case.label_map, dataset.ignore_value
    declared_values = {ignore_value, *(structure.value for structure in dataset.structures)}
    selected_values = {structure.value for structure in structures}
    omitted = {normalize_name(s.name) for s in dataset.structures if s.value not in selected_values}
    values = read_label_map(
        path,
        case.grid,
        plane,
        keep_255=255 in declared_values,
        image_files=dataset.get_source(case).files,
        is_selected=lambda name: normalize_name(name) not in omitted,
    )
    if is_unpainted_segmentation(path, values, case.grid):
        record_notice(path, "Nothing is painted yet, so the scan stays unlabelled.")
        return np.full(values.shape, IGNORE, np.uint8)
    values = remap_labels_by_name(values, path, dataset.structures, dataset.root)
    present_values = set(list_label_values(values))
    undeclared_values = present_values - declared_values
    if (
        undeclared_values == {VOID_VALUE}
        and ignore_value is None
        and find_void_value(present_values)
    ):
        record_notice(path, f"The value {VOID_VALUE} is taken for void, and stays unlabelled.")
        ignore_value = VOID_VALUE
    elif undeclared_values:
        raise CoganError(
            f"The mask {path.name} contains the label value "
            f"{format_truncated_list(map(str, sorted(undeclared_values)))}, "
            "which the data set does not list. Correct the mask or the list of labels."
        )
    return convert_to_class_indices(values, structures, ignore_value)


def read_structure_masks(
    dataset: Dataset, case: Case, structures: Sequence[Structure], plane: Plane
) -> np.ndarray:
    """Merge the files in `case.masks` into indices into `structures`, in `plane`."""
    names = {structure.value: normalize_name(structure.name) for structure in dataset.structures}
    class_indices_by_path: dict[Path, dict[int, str]] = defaultdict(dict)
    for class_index, structure in enumerate(structures, 1):
        if file := case.masks.get(structure.value):
            class_indices_by_path[dataset.root / file][class_index] = names.get(structure.value, "")
    regions = (
        item
        for path, class_names in class_indices_by_path.items()
        for item in _read_regions(path, class_names, dataset, case, plane)
    )
    # Structures overlap in a radiograph, where the heart is in front.
    hearts = [i for i, s in enumerate(structures, 1) if names.get(s.value) == "heart"]
    mask, has_overlap = merge_regions(regions, case.grid.get_view_shape(plane), hearts)
    if has_overlap:
        exception = " The heart takes precedence over any other." if hearts else ""
        record_notice(next(iter(class_indices_by_path)), OVERLAP_NOTICE + exception)
    return np.ascontiguousarray(mask)


def _read_regions(
    path: Path, class_names: dict[int, str], dataset: Dataset, case: Case, plane: Plane
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each class index with the segments of its name, or else with the whole foreground."""
    with open_format_reader(path) as codec:
        image_files = dataset.get_source(case).files
        segments = codec.read_segments and codec.read_segments(path, case.grid, image_files)
        mask_grid, readers = segments or (case.grid, {})
        for class_index, name in class_names.items():
            if named := [read for s, read in readers.items() if normalize_name(s.name) == name]:
                region = named[0]()
                for read in named[1:]:
                    region |= read()
                yield class_index, align_to_image(region, path, mask_grid, case.grid, plane)
            elif len(readers) > 1 and not codec.read_mask:
                raise CoganError(f"The mask {path.name} has no structure named '{name}'.")
            else:
                values = read_label_map(path, case.grid, plane)
                if values.max() > 1 and len(list_label_values(values)) > 1:
                    record_notice(path, "Its several label values are merged into one structure.")
                yield class_index, values > 0

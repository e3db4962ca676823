"""Rasterizing the closed contours of an RT structure set onto an image."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from pydicom import Dataset

from cogan.io.contour_planes import OUTSIDE_NOTICE, ContourTarget
from cogan.io.mask_alignment import create_grid_error
from cogan.io.mask_notices import record_notice
from cogan.io.polygons import fill_polygons
from cogan.io.structures import Structure

CLOSED_TYPES = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")


def list_structures(dataset: Dataset) -> tuple[Structure, ...]:
    """Return the ROIs that have a closed contour. The others are points, or not drawn yet."""
    return tuple(_list_contours(dataset))


def read_regions(
    dataset: Dataset, target: ContourTarget
) -> dict[Structure, Callable[[], np.ndarray]]:
    """Return a function for each structure, which rasterizes it on the grid of `target`."""
    if not target.grid.has_position:
        raise create_grid_error(target.path, "the image has no position for its contours")
    polygons = {
        structure: [target.convert_to_indices(points) for points in _read_points(contours)]
        for structure, contours in _list_contours(dataset).items()
    }
    if polygons:
        target.check_overlap([polygon for group in polygons.values() for polygon in group])
    return {s: partial(_rasterize, group, target) for s, group in polygons.items()}


def _list_contours(dataset: Dataset) -> dict[Structure, list[Dataset]]:
    names = {roi.ROINumber: roi.get("ROIName") for roi in dataset.StructureSetROISequence}
    contours_by_number: dict[int, list[Dataset]] = {}
    for roi in dataset.ROIContourSequence:
        for contour in roi.get("ContourSequence") or ():
            if contour.get("ContourGeometricType") in CLOSED_TYPES and "ContourData" in contour:
                contours_by_number.setdefault(roi.ReferencedROINumber, []).append(contour)
    return {  # ROI numbers may be 0 or very large, so they cannot be label values
        Structure(value, str(names.get(number) or "").strip() or f"ROI {number}"): contours
        for value, (number, contours) in enumerate(contours_by_number.items(), 1)
    }


def _read_points(contours: Sequence[Dataset]) -> list[np.ndarray]:
    """Return the LPS vertices of each distinct contour. By parity, a copy would erase it."""
    # Parsing the raw text is many times faster than pydicom's conversion of each number.
    texts = dict.fromkeys(contour.get_item("ContourData").value for contour in contours)
    polygons = [np.array(text.strip(b"\0 ").split(b"\\"), float) for text in texts if text]
    return [polygon.reshape(-1, 3) for polygon in polygons]


def _rasterize(polygons: Sequence[np.ndarray], target: ContourTarget) -> np.ndarray:
    region = np.zeros(target.grid.shape, bool, order="F")
    axis = target.find_slice_axis(polygons)
    slices = np.moveaxis(region, axis, 0)
    depths = np.array([polygon[:, axis].mean() for polygon in polygons])
    for slice_index, indices in target.assign_slices(depths, axis):
        outlines = [np.delete(polygons[index], axis, axis=1) for index in indices]
        slices[slice_index] = fill_polygons(outlines, slices.shape[1:])
        if any(((outline < -1) | (outline > slices.shape[1:])).any() for outline in outlines):
            record_notice(target.path, OUTSIDE_NOTICE)
    return region

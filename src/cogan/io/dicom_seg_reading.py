"""Reading the frames of a binary, fractional or label map DICOM Segmentation onto an image."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from pydicom import Dataset
from scipy import ndimage

from cogan.io.contour_planes import OUTSIDE_NOTICE, RESAMPLED_NOTICE, ContourTarget
from cogan.io.dicom_headers import get_frame_value
from cogan.io.mask_alignment import create_grid_error
from cogan.io.mask_notices import record_notice
from cogan.io.structures import Structure

MAX_PIXEL_OFFSET = 0.25  # of a frame's corners from pixel centers, for rounded positions
FRACTIONAL_NOTICE = "Its fractional segments are thresholded at one half."


def list_structures(dataset: Dataset) -> tuple[Structure, ...]:
    """Return a structure for each segment, with its number. A label map's background has none."""
    background = dataset.get("PixelPaddingValue") if dataset.SegmentationType == "LABELMAP" else 0
    return tuple(
        Structure(number, _get_segment_name(segment))
        for segment in dataset.SegmentSequence
        if (number := segment.SegmentNumber) not in (0, background)
    )


def read_regions(
    dataset: Dataset, target: ContourTarget, source_frames: Mapping[tuple[str, int], np.ndarray]
) -> dict[Structure, Callable[[], np.ndarray]]:
    """Return a function for each segment, which returns its region on the grid of `target`.

    `source_frames` has the `compute_frame_axes` of the image's frames, by SOP Instance UID and
    frame number. It places the frames that have only a reference, and no position.
    """
    structures, frame_indices = list_structures(dataset), defaultdict(list)
    corners = []  # the voxel indices of a frame's first pixel, and one height and one width further
    for index in range(int(dataset.get("NumberOfFrames") or 1)):
        corners.append(_locate_frame(dataset, index, target, source_frames))
        identity = "SegmentIdentificationSequence", "ReferencedSegmentNumber"
        number = get_frame_value(dataset, index, *identity)
        for value in [number] if number else [structure.value for structure in structures]:
            frame_indices[value].append(index)
    target.check_overlap([np.vstack([c, c[1] + c[2] - c[0]]) for c in corners])
    axis, threshold = target.find_slice_axis(corners), _find_threshold(dataset, target)

    def read_region(number: int) -> np.ndarray:
        region = np.zeros(target.grid.shape, bool, order="F")
        slices = np.moveaxis(region, axis, 0)
        frames = {}
        for index in frame_indices[number]:
            frame = _decode_frame(dataset, index)
            is_label_map = dataset.SegmentationType == "LABELMAP"
            frames[index] = frame == number if is_label_map else frame > threshold
        if not any(frame.any() for frame in frames.values()):
            return region
        indices = list(frames)
        depths = np.array([corners[index][1:, axis].mean() for index in indices])
        for slice_index, members in target.assign_slices(depths, axis):
            for index in (indices[member] for member in members):
                in_plane_corners = np.delete(corners[index], axis, axis=1)
                _paste_frame(frames[index], in_plane_corners, slices[slice_index], target)
        return region

    return {structure: partial(read_region, structure.value) for structure in structures}


def compute_frame_axes(
    position: Sequence[float], orientation: Sequence[float], spacing: Sequence[float]
) -> np.ndarray:
    """Return as rows a frame's LPS `position`, and the displacement per row and per column."""
    directions = np.array(orientation, float).reshape(2, 3)[::-1]
    return np.vstack([np.array(position, float), directions * np.array(spacing, float)[:, None]])


def _get_segment_name(segment: Dataset) -> str:
    codes = segment.get("SegmentedPropertyTypeCodeSequence") or [Dataset()]
    names = (
        segment.get("SegmentLabel"),
        segment.get("SegmentDescription"),
        codes[0].get("CodeMeaning"),
    )
    return next((str(name).strip() for name in names if name), f"Segment {segment.SegmentNumber}")


def _locate_frame(
    dataset: Dataset,
    index: int,
    target: ContourTarget,
    source_frames: Mapping[tuple[str, int], np.ndarray],
) -> np.ndarray:
    size, get_value = (dataset.Rows, dataset.Columns), partial(get_frame_value, dataset, index)
    if not target.grid.has_position:
        if target.grid.shape != (1, *size):
            raise create_grid_error(target.path, "its frames do not have the image's size")
        return np.diag([0.0, *size])
    geometry = (
        get_value("PlanePositionSequence", "ImagePositionPatient"),
        get_value("PlaneOrientationSequence", "ImageOrientationPatient"),
        get_value("PixelMeasuresSequence", "PixelSpacing"),
    )
    if all(geometry):
        axes = compute_frame_axes(*geometry)
    else:
        source = (get_value("DerivationImageSequence", "SourceImageSequence") or [Dataset()])[0]
        key = source.get("ReferencedSOPInstanceUID"), source.get("ReferencedFrameNumber") or 1
        if key not in source_frames or size[::-1] != target.grid.shape[:2]:
            raise create_grid_error(target.path, "its frames have no position")
        axes = source_frames[key]
    return target.convert_to_indices(axes[0] + np.diag([0, *size]) @ axes)


def _find_threshold(dataset: Dataset, target: ContourTarget) -> float:
    if dataset.SegmentationType != "FRACTIONAL" or (pixels := dataset.pixel_array).max() <= 1:
        return 0
    max_value = dataset.get("MaximumFractionalValue") or 255
    if ((pixels > 0) & (pixels < max_value)).any():
        record_notice(target.path, FRACTIONAL_NOTICE)
    return (max_value - 1) / 2


def _decode_frame(dataset: Dataset, index: int) -> np.ndarray:
    size = dataset.Rows, dataset.Columns
    if dataset.BitsAllocated > 1 or dataset.file_meta.TransferSyntaxUID.is_encapsulated:
        return dataset.pixel_array.reshape(-1, *size)[index]
    # All frames of a whole-body segmentation take gigabytes. A frame may start within a byte.
    pixel_count = size[0] * size[1]
    byte_offset, bit_offset = divmod(index * pixel_count, 8)
    data = np.frombuffer(
        dataset.PixelData, np.uint8, -(-(bit_offset + pixel_count) // 8), byte_offset
    )
    return np.unpackbits(data, bitorder="little")[bit_offset:][:pixel_count].reshape(size)


def _paste_frame(
    frame: np.ndarray, corners: np.ndarray, output: np.ndarray, target: ContourTarget
) -> None:
    """Add `frame` to the slice `output`. It may be cropped, flipped, or of another resolution."""
    size = np.array(frame.shape)[:, None]
    origin, steps = corners[0], (corners[1:] - corners[0]) / size
    errors = np.vstack([origin - origin.round(), (steps - steps.round()) * size])
    points = (np.argwhere(frame) @ steps + origin).round().astype(int)
    is_inside = ((points >= 0) & (points < output.shape)).all(axis=1)
    if not is_inside.all():
        record_notice(target.path, OUTSIDE_NOTICE)
    if np.abs(errors).max() <= MAX_PIXEL_OFFSET and np.abs(steps.round()).sum() == 2:
        output[tuple(points[is_inside].T)] = True
    else:
        record_notice(target.path, RESAMPLED_NOTICE)
        inverse = np.linalg.inv(steps.T)
        output |= ndimage.affine_transform(
            frame, inverse, -inverse @ origin, output.shape, order=0, mode="grid-constant"
        )

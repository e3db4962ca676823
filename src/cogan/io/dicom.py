"""A DICOM series or radiograph as one image."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_color_lut, apply_modality_lut

from cogan.errors import CoganError
from cogan.io import dicom_contours
from cogan.io.codec import Codec, MaskExport, UnsupportedMaskError
from cogan.io.dicom_geometry import SliceStack
from cogan.io.dicom_headers import Header, get_frame_value, open_dicom, read_header
from cogan.io.dicom_listing import group_series
from cogan.io.dicom_series import build_channels
from cogan.io.formats import ImageSource
from cogan.io.grid import Grid

DICOM_TO_AXIS_CODES = dict(zip("LRAPHF", "LRAPSI", strict=True))
LUMINANCE_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
QUANTITATIVE_MODALITIES = {"CT", "PT"}  # MONOCHROME1 describes only their display


def _read_headers(*files: Path) -> list[Header]:
    headers = [header for header in map(read_header, files) if header]
    if len(headers) < len(files):
        raise CoganError(f"{files[0].name} is DICOM but not a scan. Choose the images' files.")
    return headers


def read_grid(*files: Path) -> Grid:
    """Return the grid of a series or a radiograph. Gaps in a series are slices too."""
    headers = _read_headers(*files)
    first = headers[0]
    if first.frames:
        channels = build_channels(headers)
        return replace(channels[0].grid, channel_count=len(channels), modality=first.modality)
    if first.frame_count > 1:
        raise CoganError(
            f"{files[0].name} holds {first.frame_count} frames and no positions, like a cine loop. "
            "Export one frame, or a volume."
        )
    column_direction, row_direction = (
        *(DICOM_TO_AXIS_CODES.get(code, "") for code in first.patient_orientation),
        "",
        "",
    )[:2]
    axes = {"RASLPI".index(code) % 3 for code in column_direction + row_direction}
    grid = Grid.from_radiograph(
        *first.size, first.spacing, row_direction + column_direction if len(axes) == 2 else "IL"
    )
    return replace(grid, modality=first.modality)


def read_stacks(*files: Path) -> list[SliceStack]:
    """Return the frames of each channel with their slice indices. A radiograph has none."""
    headers = _read_headers(*files)
    return build_channels(headers) if headers[0].frames else []


def read_pixels(*files: Path, invert_stored_values: bool = False) -> np.ndarray:
    """Return the rescaled values, sorted by position, of shape (*grid.shape, channel).

    `invert_stored_values` inverts any MONOCHROME1 image before rescaling, as version 0.2 did.
    """
    grid, images = read_grid(*files), {}
    for path in files:
        try:
            images[path] = _decode_frames(open_dicom(path), invert_stored_values)
        except MemoryError:
            raise
        except Exception as error:  # each decoder raises its own exception types
            raise ValueError(f"{path.name}: {error}" if len(files) > 1 else error) from error
    volumes = [
        stack.interpolate_slices([images[frame.path][frame.index] for frame in stack.frames])
        for stack in read_stacks(*files)
    ] or [images[files[0]][0][None]]
    return grid.from_stack(np.stack(volumes, -1) if len(volumes) > 1 else volumes[0][..., None])


def read_patient_id(path: Path) -> str:
    """Return Patient ID if it has a digit. An anonymizer may give all patients one word."""
    patient_id = _read_headers(path)[0].patient_id
    return patient_id if re.search(r"\d", patient_id) else ""


def write_mask(export: MaskExport, target: Path) -> None:
    """Write an RT structure set if `target` has that suffix, and else a DICOM Segmentation."""
    if not export.is_same_format:
        raise UnsupportedMaskError
    if target.name.lower().endswith(".rtstruct.dcm"):
        from cogan.io.rtstruct import write_structure_set as write
    else:
        from cogan.io.dicom_seg import write_segmentation as write  # highdicom is slow to import
    try:
        write(export, target)
    except ValueError as error:
        raise CoganError(
            f"{ImageSource(export.image_files).name} lacks what a DICOM mask needs: {error}. "
            "Choose another format."
        ) from error


def _decode_frames(dataset: Dataset, invert_stored_values: bool) -> list[np.ndarray]:
    """Return each frame in grayscale after the modality LUT, with dense tissue bright."""
    stored, photometric = dataset.pixel_array, dataset.PhotometricInterpretation
    if photometric == "PALETTE COLOR":
        stored = apply_color_lut(stored, dataset)[..., :3] @ LUMINANCE_WEIGHTS
    elif dataset.SamplesPerPixel == 3:
        stored = stored @ LUMINANCE_WEIGHTS
    elif photometric == "MONOCHROME1" and invert_stored_values:
        stored = _invert_values(stored, dataset)
    should_invert = photometric == "MONOCHROME1" and not (
        invert_stored_values or dataset.get("Modality") in QUANTITATIVE_MODALITIES
    )
    frames = []
    for index, frame in enumerate(stored.reshape(-1, dataset.Rows, dataset.Columns)):
        slope, intercept = (
            get_frame_value(dataset, index, "PixelValueTransformationSequence", keyword)
            for keyword in ("RescaleSlope", "RescaleIntercept")
        )
        if tables := dataset.get("ModalityLUTSequence"):
            rescaled = apply_modality_lut(frame, dataset).astype(np.float32)
            if should_invert:
                rescaled = 2 ** tables[0].LUTDescriptor[2] - 1 - rescaled
        else:
            if should_invert:  # a linear rescale commutes with mirroring the range
                frame = _invert_values(frame, dataset)
            rescaled = frame.astype(np.float32) * float(slope or 1) + float(intercept or 0)
        as_int16 = rescaled.clip(-(2**15), 2**15 - 1).astype(np.int16)
        frames.append(as_int16 if np.array_equal(as_int16, rescaled) else rescaled)
    return frames


def _invert_values(stored: np.ndarray, dataset: Dataset) -> np.ndarray:
    return ~stored if stored.dtype.kind == "i" else (2**dataset.BitsStored - 1) - stored


CODEC = Codec(
    read_grid,
    read_pixels,
    read_structures=dicom_contours.read_structures,
    read_segments=dicom_contours.read_segments,
    write_mask=write_mask,
    read_patient_id=read_patient_id,
    group_series=group_series,
    read_earlier_pixels=partial(read_pixels, invert_stored_values=True),
)

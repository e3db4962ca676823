"""The masks that DICOM stores beside its images: Segmentations and RT structure sets."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydicom import Dataset

from cogan.errors import CoganError
from cogan.io import dicom_seg_reading, rtstruct_reading
from cogan.io.codec import Segments
from cogan.io.contour_planes import ContourTarget
from cogan.io.dicom_headers import open_dicom
from cogan.io.dicom_references import References, read_image_headers, read_instance_uid
from cogan.io.grid import Grid
from cogan.io.mask_alignment import create_grid_error
from cogan.io.structures import Structure


def list_structures(dataset: Dataset) -> tuple[Structure, ...]:
    """Return the named structures of `dataset`. An image has none."""
    if "StructureSetROISequence" in dataset:
        return rtstruct_reading.list_structures(dataset)
    return dicom_seg_reading.list_structures(dataset) if "SegmentSequence" in dataset else ()


def read_structures(path: Path) -> tuple[Structure, ...]:
    """Return the named structures in the header at `path`."""
    return list_structures(open_dicom(path, with_pixels=False))


def read_segments(path: Path, grid: Grid, image_files: Sequence[Path]) -> Segments | None:
    """Return the structures at `path` on `grid`, or None if it is an image.

    They are placed by patient coordinates. Raises CoganError if `image_files` are DICOM images
    that share no UID with the file, because any two patients' coordinates overlap.
    """
    dataset = open_dicom(path)
    if dataset.get("Modality") not in ("RTSTRUCT", "SEG"):
        return None
    if headers := read_image_headers(image_files):
        references = References.from_dataset(dataset)
        if not (
            any(references.rank_image(headers)) or references.has_frame_of_reference(headers[0])
        ):
            raise create_grid_error(path, "it refers to other DICOM images than this patient's")
    grid = replace(grid, channel_count=1)
    uids = {header.path: read_instance_uid(header.path) for header in headers}
    frames = {(uids[h.path], f.index + 1): f for h in headers for f in h.frames}
    target = ContourTarget(path, grid, [f.position for h in headers for f in h.frames])
    if dataset.Modality == "RTSTRUCT":
        return grid, rtstruct_reading.read_regions(dataset, target)
    if "SegmentationType" not in dataset:
        raise CoganError(f"{path.name} holds surfaces, and no voxels. Export it as a label map.")
    source_frames = {
        key: dicom_seg_reading.compute_frame_axes(frame.position, frame.orientation, frame.spacing)
        for key, frame in frames.items()
    }
    return grid, dicom_seg_reading.read_regions(dataset, target, source_frames)

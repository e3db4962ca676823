"""Writing masks on the grids of their images, in the format that the target's suffix selects."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cogan.errors import CoganError
from cogan.files import write_file_atomically
from cogan.io.codec import MaskExport, UnsupportedMaskError
from cogan.io.format_registry import DEFAULT_SUFFIX, IMAGE_FORMATS, SAME_SUFFIX, match_suffix
from cogan.io.formats import ImageSource, detect_format, get_suffix, read_grid
from cogan.io.grid import Plane
from cogan.io.structures import Structure

# The suffix for each value of `--format`. With "same", the image decides.
MASK_FORMATS: dict[str, str | None] = {"same": None} | {
    name: suffix for entry in IMAGE_FORMATS for name, suffix in entry.export_suffixes.items()
}


def get_mask_suffix(source: ImageSource, mask_format: str = "same") -> str:
    """Return the suffix for a mask of `source`. `mask_format` is a key of `MASK_FORMATS`."""
    if requested_suffix := MASK_FORMATS[mask_format]:
        return requested_suffix
    image_format, image_suffix = detect_format(source.path), get_suffix(source.path)
    suffixes = image_format.suffixes if image_format else {}
    mask_suffix = suffixes.get(image_suffix, DEFAULT_SUFFIX)
    if mask_suffix == SAME_SUFFIX:
        return source.path.name[-len(image_suffix) :]
    if mask_suffix == DEFAULT_SUFFIX:
        return ".png" if _is_2d(source) else ".nii.gz"
    return mask_suffix


def write_mask(
    mask: np.ndarray,
    structures: Sequence[Structure],
    image: Path | ImageSource,
    plane: Plane,
    target: Path,
) -> None:
    """Write `mask` atomically, with the label values and names of `structures`.

    Args:
        mask: Class indices (slice, row, column) in `plane`. IGNORE is written as background.
        structures: The structure of each class index, from 1.
        image: Supplies the grid, and the header fields that the format refers to.
        plane: The plane of `mask`.
        target: The output path, whose suffix selects the format.
    """
    source, grid, (_, target_format) = (
        ImageSource.from_image(image),
        read_grid(image),
        match_suffix(target),
    )
    class_indices = grid.to_source(np.where(mask <= len(structures), mask, 0), plane)
    is_same_format = source.format is target_format
    export = MaskExport(class_indices, structures, grid, source.files, is_same_format)
    try:
        if not (write := target_format and target_format.load_codec().write_mask):
            raise UnsupportedMaskError
        with write_file_atomically(target) as temporary_path:
            write(export, temporary_path)
    except UnsupportedMaskError as error:
        raise CoganError(
            f"The mask of {source.name} cannot be saved as {target.name}. Save it as "
            f"{get_mask_suffix(source)} or .seg.nrrd. DICOM SEG and RT structure sets need "
            "DICOM images."
        ) from error


def _is_2d(source: ImageSource) -> bool:
    try:
        return read_grid(source).is_2d
    except CoganError:
        return False  # the error is reported when the image is read

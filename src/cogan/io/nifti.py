"""NIfTI-1 and NIfTI-2 volumes, and Analyze 7.5 pairs."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.openers import ImageOpener
from nibabel.spatialimages import HeaderDataError

from cogan.io.codec import Codec, MaskExport
from cogan.io.grid import Grid, is_valid_affine
from cogan.io.shear import find_shear_correction
from cogan.io.structures import Structure, format_header_comment, parse_header_comment

COMMENT_EXTENSION_CODE = 6
CHUNK_VOXEL_COUNT = 2**19
MM_PER_UNIT_CODE = {1: 1000.0, 3: 0.001}  # meters and microns
SCANNER_FORM_CODE = 1


def read_grid(path: Path) -> Grid:
    """Read the header. Axes after the third are channels, and units are converted to mm."""
    image = _load_image(path)
    shape = (*image.shape, 1, 1)
    is_nifti = isinstance(image, nib.Nifti1Pair)
    scale = MM_PER_UNIT_CODE.get(image.header["xyzt_units"] % 8, 1.0) if is_nifti else 1.0
    to_mm = np.diag([scale, scale, scale, 1])
    affine, qform = to_mm @ image.affine, None
    if is_nifti and image.header["qform_code"] > 0:
        with suppress(ValueError, HeaderDataError):  # an invalid quaternion or voxel size
            qform = to_mm @ image.get_qform()
    if qform is not None and not is_valid_affine(affine):
        affine = qform
    if qform is not None and (not is_valid_affine(qform) or np.allclose(qform, affine, atol=0.01)):
        qform = None
    if not is_valid_affine(affine):
        raise ValueError("its header gives no valid position in space")
    if image.get_data_dtype().kind not in "iuf":
        raise ValueError("its data type is RGB or complex")
    directions = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    return Grid(
        tuple(map(int, shape[:3])),
        affine,
        channel_count=int(np.prod(shape[3:])),
        qform=qform,
        is_qform_preferred_by_itk=qform is not None
        and not (
            image.header["sform_code"] == SCANNER_FORM_CODE
            and np.allclose(directions.T @ directions, np.eye(3), atol=1e-4)
        ),
    )


def read_pixels(path: Path) -> np.ndarray:
    """Return unscaled data of up to 16 bits as stored, and other data as float32."""
    proxy = _load_image(path).dataobj
    with ImageOpener(proxy.file_like) as stream:
        is_unscaled = proxy.slope == 1 and proxy.inter == 0 and proxy.dtype.itemsize <= 2
        dtype = proxy.dtype.newbyteorder("=") if is_unscaled else np.float32
        pixels = np.empty(math.prod(proxy.shape), dtype)
        layout = pixels.shape, proxy.dtype, proxy.offset, proxy.slope, proxy.inter
        stored = ArrayProxy(stream, layout, mmap=False)
        # One read of a whole volume needs twice its memory, and blocks all other threads.
        for start in range(0, len(pixels), CHUNK_VOXEL_COUNT):
            pixels[start : start + CHUNK_VOXEL_COUNT] = stored[start : start + CHUNK_VOXEL_COUNT]
        stream.read(1)  # gzip compares its checksum only at the end of the stream
    return pixels.reshape((*(*proxy.shape, 1, 1)[:3], -1), order="F")


def read_mask(path: Path) -> np.ndarray:
    """Return the first channel."""
    return read_pixels(path)[..., 0]


def has_stored_position(path: Path) -> bool:
    """Return whether the header has a qform or an sform. If not, nibabel makes up an affine."""
    header = _load_image(path).header
    return bool(header.get("qform_code") or header.get("sform_code"))


def read_structures(path: Path) -> tuple[Structure, ...]:
    """Return the structures in the last comment extension."""
    comments = [
        extension
        for extension in getattr(_load_image(path).header, "extensions", ())  # Analyze has none
        if extension.get_code() == COMMENT_EXTENSION_CODE
    ]
    return (
        parse_header_comment(comments[-1].get_content().decode(errors="replace"))
        if comments
        else ()
    )


def write_mask(export: MaskExport, target: Path) -> None:
    """Write a label map, with the structure names in a comment extension."""
    label_map, comment = export.to_label_map(), format_header_comment(export.structures)
    if export.is_same_format:
        _write_with_source_header(label_map, export.image_files[0], target, comment)
    else:
        write_array(label_map, export.grid, target, comment)


def _write_with_source_header(mask: np.ndarray, source: Path, target: Path, comment: str) -> None:
    """Keep the qform, the sform, their codes and the units of `source`."""
    original = _load_image(source)
    header = original.header.copy()
    header.extensions.clear()
    header.extensions.append(nib.nifti1.Nifti1Extension("comment", comment.encode()))
    header.set_data_dtype(mask.dtype)
    header.set_intent("none")
    header["cal_min"] = header["cal_max"] = 0
    type(original)(mask.reshape(original.shape[:3]), None, header).to_filename(target)


def write_array(array: np.ndarray, grid: Grid, target: Path, comment: str = "") -> None:
    """Write `array`, of shape `grid.shape` and optionally channels, with a new header.

    A gantry tilt's shear is removed, because ITK reads the qform, which cannot hold one.
    """
    if correction := find_shear_correction(grid):
        array, grid = correction.apply(array), correction.grid
    affine = grid.affine
    if grid.shape[0] == 1:  # other programs expect a 2D image in the first two axes
        array, affine = array.swapaxes(0, 2), affine[:, [2, 1, 0, 3]]
    image = nib.Nifti1Image(array, affine)
    image.set_qform(affine, "scanner")
    image.set_sform(affine, "scanner")
    image.header.set_xyzt_units("mm" if grid.is_calibrated else "unknown")
    if comment:
        image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", comment.encode()))
    image.to_filename(target)


def _load_image(path: Path) -> Any:
    image = nib.load(path)
    if not isinstance(image, nib.AnalyzeImage):  # the base class of the NIfTI images
        raise ValueError("it holds surface data (CIFTI), and no volume")
    if not (data_path := Path(image.file_map["image"].filename or path)).exists():
        raise ValueError(f"its voxels are in {data_path.name}, which is missing")
    return image


CODEC = Codec(
    read_grid,
    read_pixels,
    read_mask,
    read_structures,
    write_mask,
    has_stored_position=has_stored_position,
)

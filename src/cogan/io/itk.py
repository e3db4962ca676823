"""NRRD and MetaImage, through SimpleITK."""

import errno
import shutil
import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from cogan.io.codec import Codec, MaskExport, UnsupportedMaskError
from cogan.io.grid import LPS_TO_RAS, Grid
from cogan.io.itk_paths import DETACHED_SUFFIXES, make_ascii_directory, stage_for_reading
from cogan.io.structures import Structure, format_header_comment, parse_header_comment

STRUCTURES_FIELD = "cogan_structures"

sitk.ProcessObject.SetGlobalWarningDisplay(False)


def read_grid(path: Path) -> Grid:
    """Read the header. Vector components and a fourth axis are channels."""
    reader = _open_reader(path)
    size, spacing, dimension = reader.GetSize(), reader.GetSpacing(), reader.GetDimension()
    if dimension == 2:
        has_spacing = spacing != (1.0, 1.0)  # ITK's default for a file without spacing
        grid = Grid.from_radiograph(size[1], size[0], spacing[::-1] if has_spacing else None)
    else:
        axis_vectors = (
            np.reshape(reader.GetDirection(), (dimension, dimension))[:3, :3] * spacing[:3]
        )
        grid = Grid.from_lps(size[:3], axis_vectors, reader.GetOrigin()[:3])
    return replace(grid, channel_count=reader.GetNumberOfComponents() * int(np.prod(size[3:])))


def read_pixels(path: Path) -> np.ndarray:
    """Return data of up to 16 bits as stored, and other data as float32."""
    with stage_for_reading(path) as ascii_path:
        image = sitk.ReadImage(str(ascii_path), imageIO=_get_image_io(path))
    grid = read_grid(path)
    array = sitk.GetArrayFromImage(image)
    array = np.moveaxis(array, 0, -1) if image.GetDimension() == 4 else array
    columns, rows = image.GetSize()[:2]
    stack = array.reshape(-1, rows, columns, grid.channel_count)
    stack = stack.astype(np.float32) if stack.itemsize > 2 else stack
    return stack if len(stack) == 1 else stack.swapaxes(0, 2)  # also for a single column


def read_mask(path: Path) -> np.ndarray:
    """Return the first channel."""
    return read_pixels(path)[..., 0]


def read_fields(path: Path) -> dict[str, str]:
    """Return the header's metadata fields."""
    reader = _open_reader(path)
    return {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}


def read_structures(path: Path) -> tuple[Structure, ...]:
    """Return the structures in the header field `STRUCTURES_FIELD`."""
    return parse_header_comment(read_fields(path).get(STRUCTURES_FIELD, ""))


def write_mask(export: MaskExport, target: Path) -> None:
    """Write a label map as a single file, with the structure names in a header field."""
    if target.suffix.lower() in DETACHED_SUFFIXES:
        raise UnsupportedMaskError
    fields = {STRUCTURES_FIELD: format_header_comment(export.structures)}
    write_label_map(export.to_label_map(), export.grid, target, fields)


def write_label_map(
    mask: np.ndarray, grid: Grid, target: Path, fields: Mapping[str, str], force_3d: bool = False
) -> None:
    """Write `mask` with the metadata `fields`. A radiograph has two axes unless `force_3d`."""
    stack = np.ascontiguousarray(grid.from_stack(mask))
    affine = grid.itk_affine[:, [2, 1, 0, 3]] if grid.shape[0] == 1 else grid.itk_affine
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    is_3d = grid.has_position or force_3d or len(stack) > 1
    image = sitk.GetImageFromArray(stack if is_3d else stack[0], isVector=False)
    image.SetSpacing(spacing[: image.GetDimension()].tolist())
    if grid.has_position:
        image.SetDirection((LPS_TO_RAS @ affine[:3, :3] / spacing).ravel().tolist())
        image.SetOrigin((LPS_TO_RAS @ affine[:3, 3]).tolist())
    for key, value in fields.items():
        image.SetMetaData(key, value)
    with make_ascii_directory() as directory:
        path = Path(directory, f"mask{target.suffix.lower()}")
        try:
            sitk.WriteImage(image, str(path), useCompression=True, imageIO=_get_image_io(target))
            _check_compressed_data(path)
        except (RuntimeError, zlib.error) as error:
            raise OSError(errno.EIO, "the mask was not written completely", directory) from error
        shutil.copyfile(path, target)


def _check_compressed_data(path: Path) -> None:
    """Raise zlib.error if `path` is truncated. ITK's writers ignore a failed write."""
    header_end = b"ElementDataFile = LOCAL" if _get_image_io(path) == "MetaImageIO" else b"\n\n"
    data = path.read_bytes().partition(header_end)[2].lstrip(b"\r\n")
    zlib.decompress(data, wbits=32 + zlib.MAX_WBITS)  # accepts both gzip and zlib streams


def _open_reader(path: Path) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetImageIO(_get_image_io(path))
    with stage_for_reading(path, header_only=True) as ascii_path:
        reader.SetFileName(str(ascii_path))
        reader.ReadImageInformation()
    return reader


def _get_image_io(path: Path) -> str:
    return "MetaImageIO" if path.suffix.lower() in (".mha", ".mhd") else "NrrdImageIO"


CODEC = Codec(read_grid, read_pixels, read_mask, read_structures, write_mask)

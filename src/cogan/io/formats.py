"""Format-independent image reading. Every error names the file."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cogan.errors import CoganError
from cogan.files import compute_sampled_digest
from cogan.io import format_registry
from cogan.io.codec import Codec
from cogan.io.format_registry import ImageFormat, find_pair_file, match_suffix
from cogan.io.grid import Grid
from cogan.io.itk_paths import DETACHED_SUFFIXES

MAX_VOXEL_COUNT = 2**30
MAX_VOXELS_PER_BYTE = 1100  # gzip's compression ratio is at most 1,032
DETACHED_DATA_SUFFIXES = (".raw", ".raw.gz", ".zraw")
# The tag (0002,0002) or (0008,0016), its length, and the end of a storage class's UID.
SOP_CLASS_ELEMENT = re.compile(
    rb"(?s)(?:\x02\0\x02|\x08\0\x16)\0.{4}1\.2\.840\.10008\.5\.1\.4\.1\.1\.([\d.]+)"
)
CONTOUR_SOP_CLASSES = (b"66.4", b"66.7", b"481.3")


@dataclass(frozen=True)
class ImageSource:
    """The files of one image: a single file, a DICOM series, or one file per channel."""

    files: tuple[Path, ...]

    @classmethod
    def from_image(cls, image: Path | ImageSource) -> ImageSource:
        """Return `image` as a source."""
        return image if isinstance(image, ImageSource) else cls((image,))

    @property
    def path(self) -> Path:
        """The first file."""
        return self.files[0]

    @property
    def format(self) -> ImageFormat:
        """The format of the first file. Raises CoganError if it is unsupported."""
        if image_format := detect_format(self.path):
            return image_format
        raise CoganError(
            f"{self.path.name} is not DICOM, NIfTI, NRRD, MetaImage, a JSRT .IMG file or a picture."
        )

    @property
    def is_series(self) -> bool:
        """Whether the files are slices of one volume, as opposed to one file per channel."""
        image_format = detect_format(self.path) if len(self.files) > 1 else None
        return bool(image_format and image_format.load_codec().group_series)

    @property
    def name(self) -> str:
        """The image's name at the start of an error message."""
        return f"The series in {self.path.parent.name}" if self.is_series else self.path.name

    @property
    def stored_files(self) -> list[Path]:
        """`files`, the data files of their detached headers, and the other file of a pair."""
        headers = [path for path in self.files if get_suffix(path) in DETACHED_SUFFIXES]
        data_files = (
            path.with_name(get_stem(path) + suffix)
            for path in headers
            for suffix in DETACHED_DATA_SUFFIXES
        )
        pair_files = filter(None, map(find_pair_file, self.files))
        return [*self.files, *filter(Path.exists, data_files), *pair_files]


def get_suffix(path: Path) -> str:
    """Return the registered image suffix of `path` in lowercase, such as ".nii.gz", or ""."""
    return match_suffix(path)[0]


def get_stem(path: Path) -> str:
    """Return the name of `path` without its image suffix."""
    return path.name[: len(path.name) - len(get_suffix(path))]


def detect_format(path: Path) -> ImageFormat | None:
    """Return the format of `path` by its suffix, or else by its content. None if it is no image."""
    _, suffix_format = match_suffix(path)
    if (suffix_format and not suffix_format.is_suffix_ambiguous) or not path.is_file():
        return suffix_format
    matches = (entry for entry in format_registry.IMAGE_FORMATS if entry.matches_content(path))
    return next(matches, suffix_format)


def is_segmentation_file(path: Path) -> bool:
    """Return whether `path` has a format that stores only masks."""
    image_format = detect_format(path) if get_suffix(path) else None
    return bool(image_format and image_format.is_segmentation)


def is_contour_file(path: Path) -> bool:
    """Return whether `path` is a DICOM Segmentation or an RT structure set, by its first bytes."""
    try:
        with path.open("rb", buffering=0) as stream:
            match = SOP_CLASS_ELEMENT.search(stream.read(1024))
    except OSError:
        return False  # reported when it is read as an image
    return bool(match and match[1] in CONTOUR_SOP_CLASSES)


def is_pair_header(path: Path) -> bool:
    """Return whether `path` is the `.hdr` of an `.img` file, which stands for both in a listing."""
    return ".hdr" in path.name[-7:].lower() and find_pair_file(path) is not None


def find_image_files(directory: Path) -> Iterator[Path]:
    """Yield the image files below `directory`, sorted. Hidden files are skipped."""
    for path in sorted(directory.iterdir()):
        if path.name.startswith((".", "__MACOSX")) or is_pair_header(path):
            continue
        if not path.is_dir():
            if get_suffix(path) or (
                path.suffix not in (".json", ".txt", ".csv") and detect_format(path)
            ):
                yield path
        elif not (path.is_symlink() and directory.resolve().is_relative_to(path.resolve())):
            yield from find_image_files(path)


@contextmanager
def open_format_reader(image: Path | ImageSource) -> Iterator[Codec]:
    """Yield the codec of `image`. Errors in the block become a CoganError naming the file."""
    source = ImageSource.from_image(image)
    if missing_paths := [path for path in source.files if not path.exists()]:
        raise CoganError(f"{missing_paths[0]} is missing. Put it back, or check the name.")
    with convert_read_errors(source.name):
        yield source.format.load_codec()


@contextmanager
def convert_read_errors(name: str) -> Iterator[None]:
    """Convert an exception in the block to a CoganError about the image `name`."""
    try:
        yield
    except CoganError, MemoryError:
        raise
    except Exception as error:  # each decoder raises its own exception types for a damaged file
        cause = " ".join(str(error).split("ERROR:")[-1].split()).rstrip(".")[:300]
        raise CoganError(
            f"{name} cannot be read: {cause}. Copy or export it again from its source."
        ) from error


def read_grid(image: Path | ImageSource) -> Grid:
    """Read the header of `image`. Raise CoganError if it declares an implausible size."""
    source = ImageSource.from_image(image)
    grid, *other_grids = _read_parts(source, lambda codec: codec.read_grid)
    if any(
        other.shape != grid.shape or not np.allclose(other.affine, grid.affine, atol=1e-3)
        for other in other_grids
    ):
        raise CoganError(f"The channels of {source.name} are on different grids. Register them.")
    grid = replace(grid, channel_count=sum(part.channel_count for part in (grid, *other_grids)))
    if not 0 < (voxel_count := math.prod(grid.shape) * grid.channel_count) <= MAX_VOXEL_COUNT:
        raise CoganError(
            f"{source.name} claims {voxel_count:,} voxels, and the limit is {MAX_VOXEL_COUNT:,}. "
            "Crop it, or export it again if it is damaged."
        )
    is_detached = get_suffix(source.path) in DETACHED_SUFFIXES
    max_voxel_count = MAX_VOXELS_PER_BYTE * sum(path.stat().st_size for path in source.files)
    if source.format.has_bounded_compression and not is_detached and voxel_count > max_voxel_count:
        raise CoganError(
            f"{source.name} claims {voxel_count:,} voxels, more than a file of its size can hold. "
            "Copy or export it again from its source."
        )
    return grid


def read_pixels(image: Path | ImageSource) -> np.ndarray:
    """Return the voxels of `image` in storage order, of shape (*grid.shape, channel)."""
    parts = _read_parts(ImageSource.from_image(image), lambda codec: codec.read_pixels)
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)


def compute_fingerprint(image: Path | ImageSource) -> str:
    """Hash sampled bytes of the files of `image`. Copying the files does not change it."""
    source = ImageSource.from_image(image)
    with open_format_reader(source):
        return compute_sampled_digest(source.stored_files, max(16 // len(source.files), 3))


def _read_parts[T](source: ImageSource, get_reader: Callable[[Codec], Callable[..., T]]) -> list[T]:
    """Return the reader's result for each channel file, or one result for a whole series."""
    results = []
    for part in [source] if source.is_series else map(ImageSource.from_image, source.files):
        with open_format_reader(part) as codec:
            results.append(get_reader(codec)(*part.files))
    return results

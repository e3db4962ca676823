"""The supported image formats. To add one, write a module with a `CODEC` and list it here."""

import re
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from cogan.io.codec import Codec

SAME_SUFFIX = "same"  # the image's own suffix, in its own letter case
DEFAULT_SUFFIX = "default"  # .png for a 2D image, and .nii.gz for a volume
PAIR_FILE_NAME = re.compile(r"(.*\.)(img|hdr)(\.gz|)", re.IGNORECASE)
PAIR_HEADER_STARTS = {struct.pack(layout, size) for layout in ("<i", ">i") for size in (348, 540)}
# A data set without a preamble starts with a short element of group 2 or 8.
BARE_DICOM_START = re.compile(rb"[\x02\x08]\0[\0-\x16]\0(UL|UI|CS|OB|[\x02-\x7f]\0\0\0)")


@dataclass(frozen=True, eq=False)
class ImageFormat:
    """What is known about a format without importing its library.

    Args:
        module_name: The module that defines `CODEC`. It is imported on first use.
        suffixes: Maps each lowercase suffix to the default suffix of the masks of such images.
        export_suffixes: Maps each value of `--format` that this format provides to a suffix.
        matches_content: Recognizes a file whose suffix is missing, unknown or ambiguous.
        is_suffix_ambiguous: Whether `matches_content` of other formats overrides `suffixes`.
        has_bounded_compression: Whether a file is at most deflated, so its size bounds its voxels.
        is_segmentation: Whether a file is always a mask, which may be cropped to its segments.
        is_rgb_read_as_gray: Whether a color file is read as one channel.
    """

    module_name: str
    suffixes: Mapping[str, str]
    export_suffixes: Mapping[str, str] = field(default_factory=dict)
    matches_content: Callable[[Path], bool] = lambda path: False
    is_suffix_ambiguous: bool = False
    has_bounded_compression: bool = False
    is_segmentation: bool = False
    is_rgb_read_as_gray: bool = False

    def load_codec(self) -> Codec:
        """Import the format's module, and return its functions."""
        return import_module(self.module_name).CODEC


def _has_dicom_signature(path: Path) -> bool:
    with path.open("rb") as stream:
        start = stream.read(132)
    return start[128:] == b"DICM" or bool(BARE_DICOM_START.match(start))


def find_pair_file(path: Path) -> Path | None:
    """Return the existing `.hdr` of an Analyze or NIfTI `.img` at `path`, or the reverse."""
    if not (match := PAIR_FILE_NAME.fullmatch(path.name)):
        return None
    other = "hdr" if match[2].lower() == "img" else "img"
    other_path = path.with_name(
        match[1] + (other.upper() if match[2].isupper() else other) + match[3]
    )
    header = other_path if other == "hdr" else path
    if not (path.is_file() and other_path.is_file()):
        return None
    with header.open("rb") as stream:  # other programs write text files with this suffix
        return other_path if match[3] or stream.read(4) in PAIR_HEADER_STARTS else None


def _has_slicer_segments(path: Path) -> bool:
    if not path.name.lower().endswith(".nrrd"):
        return False
    with path.open("rb") as stream:
        return b"\nSegment0_" in stream.read(4096).partition(b"\n\n")[0]


IMAGE_FORMATS = (
    ImageFormat(
        "cogan.io.nifti",
        {".nii.gz": SAME_SUFFIX, ".nii": SAME_SUFFIX},
        {"nifti": ".nii.gz"},
        has_bounded_compression=True,
    ),
    ImageFormat(
        "cogan.io.slicer",
        {".seg.nrrd": DEFAULT_SUFFIX},
        {"seg-nrrd": ".seg.nrrd"},
        matches_content=_has_slicer_segments,
        has_bounded_compression=True,
        is_segmentation=True,
    ),
    ImageFormat(
        "cogan.io.itk",
        {".nrrd": ".nrrd", ".nhdr": ".nrrd", ".mha": ".mha", ".mhd": ".mha"},
        is_suffix_ambiguous=True,
        has_bounded_compression=True,
    ),
    ImageFormat(
        "cogan.io.dicom",
        dict.fromkeys((".dcm", ".dicom", ".ima"), DEFAULT_SUFFIX),
        {"dicom-seg": ".seg.dcm", "rtstruct": ".rtstruct.dcm"},
        matches_content=_has_dicom_signature,
    ),
    ImageFormat(
        "cogan.io.nifti",
        dict.fromkeys((".hdr", ".hdr.gz", ".img.gz"), DEFAULT_SUFFIX),
        matches_content=lambda path: find_pair_file(path) is not None,
    ),
    ImageFormat("cogan.io.jsrt", {".img": ".png"}, is_suffix_ambiguous=True),
    ImageFormat(
        "cogan.io.raster",
        {".png": SAME_SUFFIX} | dict.fromkeys((".gif", ".bmp", ".jpg", ".jpeg"), ".png"),
        is_rgb_read_as_gray=True,
    ),
    ImageFormat(
        "cogan.io.tiff", dict.fromkeys((".tif", ".tiff"), DEFAULT_SUFFIX), is_rgb_read_as_gray=True
    ),
)


def match_suffix(path: Path) -> tuple[str, ImageFormat | None]:
    """Return the longest registered suffix of `path` and its format, or ("", None)."""
    name = path.name.lower()
    matches = [(s, entry) for entry in IMAGE_FORMATS for s in entry.suffixes if name.endswith(s)]
    return max(matches, key=lambda match: len(match[0])) if matches else ("", None)

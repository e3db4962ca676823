"""The attributes of DICOM files that determine their scans and geometry."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import pydicom
from pydicom import Dataset
from pydicom.tag import Tag

from cogan.io.dicom_elements import get_values, make_hashable, scan_values

NON_IMAGE_MODALITIES = {
    "SEG", "SR", "PR", "KO", "REG", "DOC", "RTSTRUCT", "RTPLAN", "RTDOSE", "RTRECORD", "ECG",
}  # fmt: skip
RADIOGRAPH_MODALITIES = {"CR", "DX", "RG", "MG", "XA", "RF", "IO", "PX"}
# The attributes that distinguish volumes with the same slice positions, in order of precedence.
CONTRAST_KEYWORDS = (
    "EchoNumbers", "EchoTime", "ImageType", "DiffusionBValue", "DiffusionGradientOrientation",
    "TemporalPositionIdentifier", "InversionTime", "FlipAngle", "ConvolutionKernel",
    "SequenceName", "StackID",
    "00431039", "0043102F",  # GE: b-value; magnitude, phase, real or imaginary
    "0019100C", "0019100E",  # Siemens: b-value; gradient direction
    "20011003", "20011008",  # Philips: b-value; cardiac phase
    "TriggerTime",
)  # fmt: skip
# The functional group and keyword that replace a top-level attribute in an enhanced file.
FRAME_ATTRIBUTES = {
    "ImagePositionPatient": ("PlanePositionSequence", "ImagePositionPatient"),
    "ImageOrientationPatient": ("PlaneOrientationSequence", "ImageOrientationPatient"),
    "PixelSpacing": ("PixelMeasuresSequence", "PixelSpacing"),
    "SliceThickness": ("PixelMeasuresSequence", "SliceThickness"),
    "EchoTime": ("MREchoSequence", "EffectiveEchoTime"),
    "ImageType": ("MRImageFrameTypeSequence", "FrameType"),
    "DiffusionBValue": ("MRDiffusionSequence", "DiffusionBValue"),
    "TemporalPositionIdentifier": ("FrameContentSequence", "TemporalPositionIndex"),
    "StackID": ("FrameContentSequence", "StackID"),
    "AcquisitionNumber": ("FrameContentSequence", "FrameAcquisitionNumber"),
    "TriggerTime": ("CardiacSynchronizationSequence", "NominalCardiacTriggerDelayTime"),
}
FILE_KEYWORDS = (
    "SOPClassUID", "StudyInstanceUID", "SeriesInstanceUID", "SeriesNumber",
    "SeriesDescription", "PatientID", "Modality", "Rows", "Columns", "SamplesPerPixel",
    "NumberOfFrames", "ImagerPixelSpacing", "PatientOrientation", "InstanceNumber",
    "AcquisitionDate", "AcquisitionTime",
)  # fmt: skip
KEYWORDS_BY_TAG = {int(Tag(k)): k for k in (*FILE_KEYWORDS, *FRAME_ATTRIBUTES, *CONTRAST_KEYWORDS)}

# Scanners violate the standard's rules for text values, and pydicom warns about each one.
warnings.filterwarnings("ignore", module="pydicom")


@dataclass(frozen=True, eq=False, slots=True)
class Frame:
    """One image plane that has a position. Coordinates are LPS, and lengths are in mm."""

    path: Path
    index: int  # in its file
    size: tuple[int, int]  # rows and columns
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    spacing: tuple[float, ...]
    thickness: float  # 0 if unknown
    contrast: tuple[Any, ...]  # the value of each of CONTRAST_KEYWORDS
    acquisition_number: float
    acquisition_time: str
    trigger_time: float
    instance_number: float


@dataclass(frozen=True, eq=False, slots=True)
class Header:
    """The attributes of one image file."""

    path: Path
    sop_class_uid: str
    study_uid: str
    series_uid: str
    series_number: str
    series_description: str
    patient_id: str
    modality: str
    image_type: tuple[str, ...]
    is_color: bool
    size: tuple[int, int]  # rows and columns
    spacing: tuple[float, ...] | None
    patient_orientation: tuple[str, ...]  # the directions of a radiograph's rows and columns
    frame_count: int
    frames: tuple[Frame, ...]  # empty unless every frame has a position


def open_dicom(path: Path, with_pixels: bool = True) -> Dataset:
    """Read the data set at `path`, even if it has no file meta information."""
    dataset = pydicom.dcmread(path, stop_before_pixels=not with_pixels, force=True)
    if not dataset.file_meta and "SOPClassUID" not in dataset and "Rows" not in dataset:
        raise ValueError("it is not DICOM")
    if "TransferSyntaxUID" not in dataset.file_meta:  # stored with no file header
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    return dataset


def get_frame_value(dataset: Dataset, frame_index: int, group: str, keyword: str) -> Any:
    """Return `keyword` from the per-frame or shared functional `group`, or the top level."""
    per_frame_groups = dataset.get("PerFrameFunctionalGroupsSequence", [])[
        frame_index : frame_index + 1
    ]
    for groups in (*per_frame_groups, *dataset.get("SharedFunctionalGroupsSequence", [])):
        if groups.get(group) and keyword in groups.get(group)[0]:
            return groups.get(group)[0].get(keyword)
    return dataset.get(keyword)


def read_header(path: Path) -> Header | None:
    """Return the header at `path`, or None for a non-image object such as a report."""
    status = path.stat()
    return _read_cached_header(path, status.st_size, status.st_mtime_ns)


@lru_cache(2**18)
def _read_cached_header(path: Path, *_version: int) -> Header | None:
    scanned_values = scan_values(path, KEYWORDS_BY_TAG)
    dataset = None if scanned_values else open_dicom(path, with_pixels=False)
    values = scanned_values or {} if dataset is None else get_values(dataset, KEYWORDS_BY_TAG)

    def get_text(keyword: str) -> str:
        return str(values.get(keyword) or "")

    if (modality := get_text("Modality")) in NON_IMAGE_MODALITIES:
        return None
    sop_class = get_text("SOPClassUID")
    if not sop_class and dataset is not None:
        sop_class = dataset.file_meta.get("MediaStorageSOPClassUID", "")
    if sop_class in (pydicom.uid.SegmentationStorage, pydicom.uid.MRSpectroscopyStorage):
        return None
    if not (values.get("Rows") and values.get("Columns")):
        if not sop_class or "Image Storage" in pydicom.uid.UID(sop_class).name:
            raise ValueError("it is truncated, and has no pixel data")
        return None

    getters: list[Callable[..., Any]] = (
        [values.get] if dataset is None else _build_frame_getters(dataset, values)
    )
    frame_count, size = int(values.get("NumberOfFrames") or 1), (values["Rows"], values["Columns"])
    candidates = (_build_frame(path, n, size, get) for n, get in enumerate(getters[:frame_count]))
    frames = () if modality in RADIOGRAPH_MODALITIES else tuple(filter(None, candidates))
    return Header(
        path,
        sop_class,
        get_text("StudyInstanceUID"),
        get_text("SeriesInstanceUID"),
        get_text("SeriesNumber"),
        get_text("SeriesDescription"),
        get_text("PatientID"),
        "X-ray" if modality in RADIOGRAPH_MODALITIES else modality,
        _convert_to_tuple(values.get("ImageType")),
        values.get("SamplesPerPixel") == 3,
        size,
        _get_spacing(getters[0]),
        tuple(str(side)[:1] for side in _convert_to_tuple(values.get("PatientOrientation"))),
        frame_count,
        frames if len(frames) == frame_count else (),
    )


def _build_frame_getters(dataset: Dataset, values: dict[str, Any]) -> list[Callable[..., Any]]:
    """Return for each frame that the header describes a function from keyword to value."""

    def get_value(frame_index: int, keyword: str) -> Any:
        location = FRAME_ATTRIBUTES.get(keyword)
        value = get_frame_value(dataset, frame_index, *location) if location else None
        return values.get(keyword) if value is None else make_hashable(value)

    if per_frame_groups := dataset.get("PerFrameFunctionalGroupsSequence"):
        return [partial(get_value, index) for index in range(len(per_frame_groups))]
    return [partial(get_value, 0) if "SharedFunctionalGroupsSequence" in dataset else values.get]


def _build_frame(
    path: Path, index: int, size: tuple[int, int], get_value: Callable[[str], Any]
) -> Frame | None:
    position = _convert_to_floats(get_value("ImagePositionPatient"))
    orientation = _convert_to_floats(get_value("ImageOrientationPatient"))
    if len(position) != 3 or len(orientation) != 6 or not (spacing := _get_spacing(get_value)):
        return None

    def get_number(keyword: str) -> float:
        return (*_convert_to_floats(get_value(keyword)), 0.0)[0]

    return Frame(
        path,
        index,
        size,
        position,
        orientation,
        spacing,
        abs(get_number("SliceThickness")),
        tuple(map(get_value, CONTRAST_KEYWORDS)),
        get_number("AcquisitionNumber"),
        f"{get_value('AcquisitionDate')}{get_value('AcquisitionTime')}",
        get_number("TriggerTime"),
        get_number("InstanceNumber"),
    )


def _get_spacing(get_value: Callable[[str], Any]) -> tuple[float, ...] | None:
    spacing = _convert_to_floats(get_value("PixelSpacing") or get_value("ImagerPixelSpacing"))
    return spacing if len(spacing) == 2 and min(spacing) > 0 else None


def _convert_to_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,) if value is not None else ()


def _convert_to_floats(value: Any) -> tuple[float, ...]:
    """Return the finite numbers in `value`, or none if any is invalid."""
    try:
        numbers = tuple(map(float, _convert_to_tuple(value)))
    except TypeError, ValueError:
        return ()
    return numbers if all(map(math.isfinite, numbers)) else ()

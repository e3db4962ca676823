"""What a DICOM Segmentation and an RT structure set take from their source images."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from importlib import metadata
from typing import Any

import numpy as np
from pydicom import Dataset, uid
from pydicom.datadict import dictionary_VR
from pydicom.dataset import FileMetaDataset
from pydicom.valuerep import MAX_VALUE_LEN, format_number_as_ds

from cogan.io.codec import MaskExport
from cogan.io.dicom import read_stacks
from cogan.io.dicom_headers import Frame, Header, open_dicom
from cogan.io.dicom_references import read_image_headers, read_instance_uid

PRODUCT_NAME = "napari-cogan"
# Type 2 attributes: they may be empty but must be present, and anonymizers remove them.
REQUIRED_KEYWORDS = (
    "PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber",
    "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName",
)  # fmt: skip
OPTIONAL_KEYWORDS = ("IssuerOfPatientID", "StudyDescription")
VALID_TIME = re.compile(r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?")


@dataclass(frozen=True, eq=False)
class SourceSlice:
    """An acquired image, with its class indices (row, column). A radiograph has no `frame`."""

    header: Header
    instance_uid: str
    frame: Frame | None
    class_indices: np.ndarray

    def build_reference(self, with_frame_number: bool = True) -> Dataset:
        """Return a sequence item that refers to the image."""
        item = build_item(
            ReferencedSOPClassUID=self.header.sop_class_uid,
            ReferencedSOPInstanceUID=self.instance_uid,
        )
        if with_frame_number and self.frame and self.header.frame_count > 1:
            item.ReferencedFrameNumber = self.frame.index + 1
        return item


def list_source_slices(export: MaskExport) -> list[SourceSlice]:
    """Return the acquired slices of the first channel, along the normal."""
    headers = {header.path: header for header in read_image_headers(export.image_files)}
    uids = {path: read_instance_uid(path) for path in headers}
    if not all(uids[h.path] and h.series_uid and h.sop_class_uid for h in headers.values()):
        raise ValueError("it has no SOP Class, SOP Instance or Series Instance UID")
    masks = export.grid.from_stack(export.class_indices)
    if not (stacks := read_stacks(*export.image_files)):
        return [SourceSlice(header, uids[path], None, masks[0]) for path, header in headers.items()]
    return [
        SourceSlice(
            headers[frame.path], uids[frame.path], frame, np.ascontiguousarray(masks[index])
        )
        for frame, index in zip(stacks[0].frames, stacks[0].slice_indices, strict=True)
    ]


def create_derived_dataset(
    source: SourceSlice, sop_class_uid: uid.UID, modality: str, names: Sequence[str]
) -> Dataset:
    """Return a new series in the study of `source`, whose text will include `names`.

    An invalid patient or study value is repaired or emptied. A missing UID is derived from that of
    the series, so that all exports of one series agree.
    """
    image, now = open_dicom(source.header.path, with_pixels=False), datetime.now()

    def get_uid(keyword: str) -> str:
        return image.get(keyword) or uid.generate_uid(
            entropy_srcs=[keyword, source.header.series_uid]
        )

    keywords = [*REQUIRED_KEYWORDS, *filter(image.__contains__, OPTIONAL_KEYWORDS)]
    values = {keyword: _repair_value(keyword, image.get(keyword)) for keyword in keywords}
    is_latin_1 = max("".join([" ", *values.values(), *names])) <= "\xff"  # older systems need it
    dataset = build_item(
        SpecificCharacterSet="ISO_IR 100" if is_latin_1 else "ISO_IR 192",
        SOPClassUID=sop_class_uid,
        SOPInstanceUID=uid.generate_uid(),
        InstanceCreationDate=f"{now:%Y%m%d}",
        InstanceCreationTime=f"{now:%H%M%S.%f}",
        InstanceNumber=1,
        StudyInstanceUID=get_uid("StudyInstanceUID"),
        SeriesInstanceUID=uid.generate_uid(),
        SeriesNumber=900,
        SeriesDescription="Segmentation, for research only",
        Modality=modality,
        Manufacturer=PRODUCT_NAME,
        ManufacturerModelName=PRODUCT_NAME,
        SoftwareVersions=metadata.version(PRODUCT_NAME),
        DeviceSerialNumber="none",
        **values,
    )
    if source.frame:
        dataset.FrameOfReferenceUID = get_uid("FrameOfReferenceUID")
        dataset.PositionReferenceIndicator = ""
    dataset.file_meta = FileMetaDataset()
    return dataset


def build_item(**attributes: Any) -> Dataset:
    """Return a data set with the `attributes`, given by keyword."""
    item = Dataset()
    for keyword, value in attributes.items():
        setattr(item, keyword, value)
    return item


def format_decimals(values: Iterable[float]) -> list[str]:
    """Return `values` as decimal strings, which have at most 16 characters."""
    return [format_number_as_ds(float(value)) for value in values]


def format_text(text: str, max_byte_count: int = MAX_VALUE_LEN["LO"]) -> str:
    """Return `text` as one value on one line, truncated to `max_byte_count` in UTF-8."""
    encoded = " ".join(text.replace("\\", "/").split()).encode(errors="replace")
    return encoded[:max_byte_count].decode(errors="ignore")


def _repair_value(keyword: str, value: object) -> str:
    text, representation = str(value or "").strip(), dictionary_VR(keyword)
    if representation == "DA":
        try:
            return date.fromisoformat(re.sub(r"[./]", "-", text)).isoformat().replace("-", "")
        except ValueError:
            return ""
    if representation == "TM":
        return match[0] if (match := VALID_TIME.fullmatch(text.replace(":", ""))) else ""
    if keyword == "PatientSex":
        return text[:1].upper() if text.upper() in ("M", "F", "O", "MALE", "FEMALE") else ""
    # Identifiers and names stay whole, even if too long, because archives match by them.
    return format_text(text, MAX_VALUE_LEN["SH"]) if keyword == "StudyID" else text

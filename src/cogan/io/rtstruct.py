"""A mask as an RT structure set, which planning systems import."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pydicom import Dataset, uid

from cogan.io.codec import MaskExport
from cogan.io.dicom_derived import (
    PRODUCT_NAME,
    SourceSlice,
    build_item,
    create_derived_dataset,
    format_text,
    list_source_slices,
)
from cogan.io.dicom_seg_reading import compute_frame_axes
from cogan.io.polygons import trace_polygons
from cogan.io.structures import get_structure_rgb

STUDY_SOP_CLASS_UID = "1.2.840.10008.3.1.2.3.1"  # retired, and what planning systems expect


def write_structure_set(export: MaskExport, target: Path) -> None:
    """Write an ROI for each structure, numbered by class index, with contours on each slice."""
    if not export.grid.has_position:
        raise ValueError("a radiograph has no patient coordinates for contours")
    slices, names = list_source_slices(export), [format_text(s.name) for s in export.structures]
    dataset = create_derived_dataset(slices[0], uid.RTStructureSetStorage, "RTSTRUCT", names)
    series = build_item(
        SeriesInstanceUID=slices[0].header.series_uid,
        ContourImageSequence=[source.build_reference() for source in slices],
    )
    study = build_item(
        ReferencedSOPClassUID=STUDY_SOP_CLASS_UID,
        ReferencedSOPInstanceUID=dataset.StudyInstanceUID,
        RTReferencedSeriesSequence=[series],
    )
    frame_uid, numbers = dataset.FrameOfReferenceUID, range(1, len(names) + 1)
    attributes = build_item(
        OperatorsName="",
        StructureSetLabel=PRODUCT_NAME,
        StructureSetDate=dataset.InstanceCreationDate,
        StructureSetTime=dataset.InstanceCreationTime,
        ApprovalStatus="UNAPPROVED",
        ReferencedFrameOfReferenceSequence=[
            build_item(FrameOfReferenceUID=frame_uid, RTReferencedStudySequence=[study])
        ],
        StructureSetROISequence=[
            build_item(
                ROINumber=number,
                ROIName=name,
                ReferencedFrameOfReferenceUID=frame_uid,
                ROIGenerationAlgorithm="SEMIAUTOMATIC",
            )
            for number, name in enumerate(names, 1)
        ],
        ROIContourSequence=[_build_roi_contour(number, slices) for number in numbers],
        RTROIObservationsSequence=[
            build_item(
                ObservationNumber=number,
                ReferencedROINumber=number,
                RTROIInterpretedType="",
                ROIInterpreter="",
            )
            for number in numbers
        ],
    )
    dataset.update(attributes)
    # With explicit value representations, a contour's text would be limited to 64 KiB.
    dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    dataset.save_as(target, enforce_file_format=True)


def _build_roi_contour(class_index: int, slices: Sequence[SourceSlice]) -> Dataset:
    color = list(get_structure_rgb(class_index))
    item = build_item(ReferencedROINumber=class_index, ROIDisplayColor=color)
    if contours := [c for source in slices for c in _trace_contours(class_index, source)]:
        item.ContourSequence = contours
    return item


def _trace_contours(class_index: int, source: SourceSlice) -> Iterator[Dataset]:
    frame = source.frame
    assert frame
    axes = compute_frame_axes(frame.position, frame.orientation, frame.spacing)
    for polygon in trace_polygons(source.class_indices == class_index):
        contour = build_item(
            ContourImageSequence=[source.build_reference()],
            ContourGeometricType="CLOSED_PLANAR",
            NumberOfContourPoints=len(polygon),
        )
        text = "\\".join(map(str, (axes[0] + polygon @ axes[1:]).round(4).ravel().tolist()))
        # As bytes, because pydicom converts each number slowly. The file stores no representation.
        contour.add_new("ContourData", "OB", (text + " " * (len(text) % 2)).encode())
        yield contour

"""A mask as a DICOM Segmentation that refers to its source images.

highdicom's own `Segmentation` rejects series that are read here: those with rounded orientations,
several frames at one position, several multi-frame files, or invalid patient values.
"""

from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import highdicom as hd
import numpy as np
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes
from pydicom.tag import Tag

from cogan.io.codec import MaskExport
from cogan.io.dicom_derived import (
    PRODUCT_NAME,
    SourceSlice,
    build_item,
    create_derived_dataset,
    format_decimals,
    format_text,
    list_source_slices,
)
from cogan.io.dicom_geometry import compute_depths
from cogan.io.dicom_headers import open_dicom
from cogan.io.structures import get_structure_rgb

# The functional group and the attribute of each index of a frame.
DIMENSIONS = (
    ("SegmentIdentificationSequence", "ReferencedSegmentNumber"),
    ("PlanePositionSequence", "ImagePositionPatient"),
)


def write_segmentation(export: MaskExport, target: Path) -> None:
    """Write a binary Segmentation whose segment numbers are the class indices."""
    slices, names = list_source_slices(export), [format_text(s.name) for s in export.structures]
    first = slices[0]
    dataset = create_derived_dataset(first, uid.SegmentationStorage, "SEG", names)
    # Empty frames are omitted, but a Segmentation needs at least one frame.
    frames = sorted(
        (class_index, slice_index)
        for slice_index, source in enumerate(slices)
        for class_index in np.unique(source.class_indices[source.class_indices > 0]).tolist()
    ) or [(1, 0)]
    instances = {source.header.path: source.build_reference(False) for source in slices}
    organization = {"DimensionOrganizationUID": uid.generate_uid()}
    is_lossy = open_dicom(first.header.path, with_pixels=False).get("LossyImageCompression") == "01"
    attributes = build_item(
        ImageType=["DERIVED", "PRIMARY"],
        ContentDate=dataset.InstanceCreationDate,
        ContentTime=dataset.InstanceCreationTime,
        ContentLabel="SEGMENTATION",
        ContentDescription="",
        ContentCreatorName="",
        SegmentationType="BINARY",
        SegmentsOverlap="NO",
        SegmentSequence=_describe_segments(names, dataset.SoftwareVersions),
        LossyImageCompression="01" if is_lossy else "00",
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        PixelRepresentation=0,
        BitsAllocated=1,
        BitsStored=1,
        HighBit=0,
        Rows=first.header.size[0],
        Columns=first.header.size[1],
        NumberOfFrames=len(frames),
        ReferencedSeriesSequence=[
            build_item(
                SeriesInstanceUID=first.header.series_uid,
                ReferencedInstanceSequence=list(instances.values()),
            )
        ],
        DimensionOrganizationSequence=[build_item(**organization)],
        DimensionIndexSequence=[
            build_item(
                FunctionalGroupPointer=Tag(group), DimensionIndexPointer=Tag(name), **organization
            )
            for group, name in DIMENSIONS[: 2 if first.frame else 1]
        ],
        SharedFunctionalGroupsSequence=[_build_shared_groups(slices)],
        PerFrameFunctionalGroupsSequence=[_build_frame_groups(*frame, slices) for frame in frames],
    )
    dataset.update(attributes)
    if not first.frame:
        orientation = first.header.patient_orientation
        dataset.PatientOrientation = list(orientation) if len(orientation) == 2 else ""
    dataset.add_new("PixelData", "OB", _pack_frames(frames, slices))
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.save_as(target, enforce_file_format=True)


def _describe_segments(names: Sequence[str], version: str) -> list[Dataset]:
    algorithm = hd.AlgorithmIdentificationSequence(
        PRODUCT_NAME, codes.DCM.ArtificialIntelligence, version
    )
    return [
        hd.seg.SegmentDescription(
            class_index,
            name,
            codes.SCT.AnatomicalStructure,
            codes.SCT.Tissue,
            hd.seg.SegmentAlgorithmTypeValues.SEMIAUTOMATIC,
            algorithm,
            display_color=hd.color.CIELabColor.from_rgb(*get_structure_rgb(class_index)),
        )
        for class_index, name in enumerate(names, 1)
    ]


def _build_shared_groups(slices: Sequence[SourceSlice]) -> Dataset:
    groups = Dataset()
    if frame := slices[0].frame:
        measures = build_item(PixelSpacing=format_decimals(frame.spacing))
        groups.PixelMeasuresSequence = [measures]
        gaps = np.diff(compute_depths([source.frame for source in slices if source.frame]))
        gap = round(float(np.median(gaps)), 6) if len(gaps) else 0
        measures.SliceThickness = format_decimals([frame.thickness or gap or 1])
        # Readers put every frame at a multiple of this spacing.
        if gap and np.abs(gaps / gap - (gaps / gap).round()).max() < 0.05:
            measures.SpacingBetweenSlices = format_decimals([gap])
        orientation = format_decimals(frame.orientation)
        groups.PlaneOrientationSequence = [build_item(ImageOrientationPatient=orientation)]
    return groups


def _build_frame_groups(
    class_index: int, slice_index: int, slices: Sequence[SourceSlice]
) -> Dataset:
    source = slices[slice_index]
    reference = source.build_reference()
    reference.SpatialLocationsPreserved = "YES"
    reference.PurposeOfReferenceCodeSequence = [
        hd.sr.CodedConcept.from_code(codes.DCM.SourceImageForImageProcessingOperation)
    ]
    derivation = build_item(
        SourceImageSequence=[reference],
        DerivationCodeSequence=[hd.sr.CodedConcept("113076", "DCM", "Segmentation")],
    )
    index_values = [class_index, slice_index + 1] if source.frame else [class_index]
    groups = build_item(
        DerivationImageSequence=[derivation],
        FrameContentSequence=[build_item(DimensionIndexValues=index_values)],
        SegmentIdentificationSequence=[build_item(ReferencedSegmentNumber=class_index)],
    )
    if source.frame:
        position = format_decimals(source.frame.position)
        groups.PlanePositionSequence = [build_item(ImagePositionPatient=position)]
    return groups


def _pack_frames(frames: Sequence[tuple[int, int]], slices: Sequence[SourceSlice]) -> bytes:
    """Frames are not padded to whole bytes, so they are packed eight at a time."""
    chunks = (
        [slices[slice_index].class_indices == class_index for class_index, slice_index in batch]
        for batch in batched(frames, 8, strict=False)
    )
    data = b"".join(np.packbits(chunk, bitorder="little").tobytes() for chunk in chunks)
    return data + b"\0" * (len(data) % 2)

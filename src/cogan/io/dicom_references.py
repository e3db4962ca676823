"""Pairing a DICOM SEG or an RT structure set with the images that its UIDs refer to."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset
from pydicom.tag import Tag

from cogan.errors import CoganError
from cogan.io.dicom_elements import scan_values
from cogan.io.dicom_headers import Header, open_dicom, read_header
from cogan.io.formats import ImageSource, detect_format, open_format_reader

REFERENCE_SEQUENCES = (
    "ReferencedSeriesSequence", "ReferencedInstanceSequence", "SharedFunctionalGroupsSequence",
    "PerFrameFunctionalGroupsSequence", "DerivationImageSequence", "SourceImageSequence",
    "ReferencedFrameOfReferenceSequence", "RTReferencedStudySequence", "StructureSetROISequence",
    "RTReferencedSeriesSequence", "ROIContourSequence", "ContourSequence", "ContourImageSequence",
)  # fmt: skip
REFERENCE_TAGS = tuple(map(Tag, REFERENCE_SEQUENCES))


@dataclass(frozen=True)
class References:
    """The UIDs by which a DICOM SEG or an RT structure set identifies its images."""

    patient_id: str
    series_uids: set[str]
    instance_counts: Counter[str]  # the number of references to each SOP Instance UID
    frame_of_reference_uids: set[str]

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> References:
        """Collect the references at any depth of `dataset`."""
        items = list(_iterate_reference_items(dataset))

        def list_uids(keyword: str, items: Sequence[Dataset]) -> list[str]:
            return [str(uid) for item in items if (uid := item.get(keyword))]

        # An item of RT Referenced Study Sequence has the study's UID in place of an instance's.
        image_items = [item for item in items if "RTReferencedSeriesSequence" not in item]
        return cls(
            str(dataset.get("PatientID") or ""),
            set(list_uids("SeriesInstanceUID", items)),
            Counter(list_uids("ReferencedSOPInstanceUID", image_items)),
            {
                *list_uids("FrameOfReferenceUID", [dataset, *items]),
                *list_uids("ReferencedFrameOfReferenceUID", items),
            },
        )

    def rank_image(self, headers: Sequence[Header]) -> tuple[int, bool]:
        """Return the number of references to the files of an image, and whether to its series."""
        instance_count = sum(self.instance_counts[read_instance_uid(h.path)] for h in headers)
        return instance_count, headers[0].series_uid in self.series_uids

    def has_frame_of_reference(self, header: Header) -> bool:
        """Return whether the image of `header` has the coordinate system of the contours."""
        image = open_dicom(header.path, with_pixels=False)
        return image.get("FrameOfReferenceUID") in self.frame_of_reference_uids


class SeriesIndex[Key]:
    """Finds, among the DICOM images in `sources`, the one that a contour file refers to."""

    def __init__(self, sources: Mapping[Key, ImageSource]) -> None:
        self._sources = sources
        self._keys_by_series: dict[str, list[Key]] = defaultdict(list)
        self._keys_by_patient: dict[str, list[Key]] = defaultdict(list)
        for key, source in sources.items():
            with suppress(CoganError):  # reported when the image is read
                for header in read_image_headers(source.files[:1]):
                    self._keys_by_series[header.series_uid].append(key)
                    self._keys_by_patient[header.patient_id].append(key)

    def find_keys(self, path: Path, dataset: Dataset) -> list[Key]:
        """Return the keys of the images that fit `dataset`, read from `path`, equally well.

        Of copies of one series, the one whose directory is nearest to `path` fits best.
        """
        references = References.from_dataset(dataset)
        keys = [key for uid in references.series_uids for key in self._keys_by_series[uid]]
        ranks = {}
        for key in keys or self._keys_by_patient[references.patient_id]:
            headers = read_image_headers(self._sources[key].files)
            if any(rank := references.rank_image(headers)):
                ranks[key] = *rank, len({*path.parents} & {*headers[0].path.parents})
            elif not (references.series_uids or references.instance_counts):
                # Phases and contrasts share a frame of reference, so it is only the last resort.
                ranks |= (
                    {key: (0, False, 0)} if references.has_frame_of_reference(headers[0]) else {}
                )
        return [key for key, rank in ranks.items() if rank == max(ranks.values())]


def read_image_headers(files: Sequence[Path]) -> list[Header]:
    """Return the headers of the `files` of one image, or none unless it is DICOM."""
    image_format = detect_format(files[0]) if files else None
    if not (image_format and image_format.load_codec().group_series):
        return []
    with open_format_reader(ImageSource(tuple(files))):
        return [header for header in map(read_header, files) if header]


def read_instance_uid(path: Path) -> str:
    """Return the SOP Instance UID of the image at `path`, or ""."""
    keyword = "SOPInstanceUID"
    values = scan_values(path, {int(Tag(keyword)): keyword}) or open_dicom(path, with_pixels=False)
    return str(values.get(keyword) or "")


def _iterate_reference_items(dataset: Dataset) -> Iterator[Dataset]:
    for tag in REFERENCE_TAGS:
        for item in dataset[tag].value if tag in dataset else ():
            yield item
            yield from _iterate_reference_items(item)

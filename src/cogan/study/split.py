"""The part of a study that one training run may use."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from cogan.errors import CoganError
from cogan.io.case import Case
from cogan.io.grid import Plane
from cogan.io.scan import Scan
from cogan.io.structures import Structure
from cogan.study.annotations import SliceKey
from cogan.study.approved_labels import ApprovedLabel, read_approved_labels, select_approved_cases
from cogan.study.labels import Label
from cogan.study.study import Study
from cogan.study.volume_masks import VolumeMaskInfo
from cogan.tasks import Task, process_items_in_parallel

MAX_DECODED_BYTES = 2**29


@dataclass(frozen=True, eq=False)
class TrainingSplit:
    """The cases and labels to train on. Slices of `cases` without a label are unlabelled data."""

    study: Study  # only to read the files of these cases and labels
    structures: tuple[Structure, ...]
    cases: Mapping[str, Case]
    labels: Mapping[SliceKey, Label]  # sorted by key, so that a seeded training repeats
    approved_infos: Mapping[str, VolumeMaskInfo] = field(default_factory=dict)
    # Scans that verification or planning has read, kept until they are preprocessed.
    decoded_scans: dict[tuple[str, Plane], Scan] = field(default_factory=dict)

    @classmethod
    def from_study(cls, study: Study) -> TrainingSplit:
        """Return the cases, labels and approved masks of `study.training_cases`."""
        cases = {case.name: case for case in study.training_cases}
        split = cls(study, study.structures, cases, {}).with_labels(study.read_training_labels())
        return replace(split, approved_infos=study.read_approved_infos())

    def with_labels(self, labels: Iterable[Label]) -> TrainingSplit:
        """Return a split of the same cases with only `labels`. It has no approved masks."""
        sorted_labels = dict(sorted((label.key, label) for label in labels))
        return replace(self, labels=sorted_labels, approved_infos={})

    def read_mask(self, key: SliceKey) -> np.ndarray:
        """Return the label mask (row, column) at `key`."""
        if isinstance(label := self.labels[key], ApprovedLabel):
            return label.decode_mask()
        return self.study.labels.read_mask(label)

    def is_accepted_output(self, key: SliceKey) -> bool:
        """Return whether the label at `key` is a model's output that was approved as it was."""
        return isinstance(label := self.labels[key], ApprovedLabel) and not label.is_corrected

    def read_scan(self, case: Case, plane: Plane) -> Scan:
        """Return the image of `case`, sliced in `plane`."""
        if not (scan := self.decoded_scans.get((case.name, plane))):
            scan = self.study.read_scan(case, plane)
            scans = [scan, *list(self.decoded_scans.values())]
            if sum(decoded.pixels.nbytes for decoded in scans) <= MAX_DECODED_BYTES:
                self.decoded_scans[case.name, plane] = scan
        return scan


def add_approved_labels(split: TrainingSplit) -> Task[TrainingSplit]:
    """Return `split` with a bounded sample of the slices of its approved masks as labels."""
    if not (case_names := select_approved_cases(split.approved_infos)):
        return split
    results = yield from process_items_in_parallel(
        "Reading approved masks",
        case_names,
        lambda name: read_approved_labels(split.study, name, split.labels, len(case_names)),
    )
    approved = {label.key: label for labels in results for label in labels}
    return split.with_labels({**split.labels, **approved}.values())


def verify_labelled_images(split: TrainingSplit) -> Task[TrainingSplit]:
    """Return `split` without the labels whose images are missing or changed, and report those."""

    def verify_image(case_name: str) -> str:
        case, study = split.cases[case_name], split.study
        if not study.images.is_verified(case, study.dataset.get_source(case)):
            split.read_scan(case, planes[case_name])
        return case_name

    planes = {key.case_name: key.plane for key in split.labels}
    verified_names = set(
        (yield from process_items_in_parallel("Checking images", planes, verify_image))
    )
    labels = [label for key, label in split.labels.items() if key.case_name in verified_names]
    if all(label.is_empty for label in labels):
        raise CoganError("No labelled image can be read. Put the study's images back.")
    return split.with_labels(labels)


def subsample_items[T](items: list[T], max_count: int) -> list[T]:
    """Return up to `max_count` of `items`, in order. A stride could alias with the slice count."""
    if len(items) <= max_count:
        return items
    indices = np.random.default_rng(0).permutation(len(items))[:max_count]
    return [items[index] for index in sorted(indices)]

"""A bounded sample of the slices of approved masks, as labels for one training run."""

import math
from collections.abc import Mapping
from compression import zstd
from dataclasses import dataclass

import numpy as np

from cogan.io.grid import change_plane
from cogan.study.annotations import SliceKey
from cogan.study.labels import Label
from cogan.study.study import Study
from cogan.study.volume_masks import VolumeMaskInfo

MAX_VOXEL_COUNT = 2**31  # of the cases' images, which must all be read
CASE_COUNT_RANGE = (32, 256)  # overrides that limit
MAX_CORRECTED_COUNT, MAX_ACCEPTED_COUNT = 512, 768  # slices of all cases together
MAX_CORRECTED_COUNT_PER_CASE = 16
MAX_FOREGROUND_FRACTION = 0.75  # of a case's accepted slices, if it has enough empty ones


@dataclass(frozen=True)
class ApprovedLabel(Label):
    """One slice of an approved mask. Its `id` is the negated id of that mask."""

    is_corrected: bool  # otherwise it is accepted model output
    shape: tuple[int, ...]
    compressed_mask: bytes

    def decode_mask(self) -> np.ndarray:
        """Return the class indices (row, column)."""
        values = np.frombuffer(zstd.decompress(self.compressed_mask), np.uint8)
        return values.reshape(self.shape).copy()


def select_approved_cases(infos: Mapping[str, VolumeMaskInfo]) -> list[str]:
    """Return a bounded number of the names in `infos`: corrected cases first, then the newest."""
    if not infos:
        return []
    mean_voxel_count = np.mean([math.prod(info.shape) for info in infos.values()])
    case_count = int(np.clip(MAX_VOXEL_COUNT / mean_voxel_count, *CASE_COUNT_RANGE))
    names = sorted(infos, key=lambda name: (not infos[name].editors, -infos[name].id))
    return names[:case_count]


def read_approved_labels(
    study: Study, case_name: str, labels: Mapping[SliceKey, Label], case_count: int
) -> list[ApprovedLabel]:
    """Return corrected and accepted slices of one of `case_count` approved cases.

    `labels` are the valid slice labels. A complete one agrees with the mask, and is not repeated.
    """
    plane = study.get_plane(study.cases[case_name])
    if not (stored := study.masks.read_mask(case_name, plane)):
        return []
    (info, values), rng = stored, np.random.default_rng(list(case_name.encode()))

    def sample_keys(keys: list[SliceKey], count: int) -> list[SliceKey]:
        keys = [key for key in keys if key not in labels or labels[key].unknown_classes]
        return [keys[index] for index in rng.permutation(len(keys))[:count]]

    def list_corrected_keys(slice_indices: frozenset[int]) -> list[SliceKey]:
        return [SliceKey(case_name, info.plane, index) for index in sorted(slice_indices)]

    max_count = min(MAX_CORRECTED_COUNT_PER_CASE, MAX_CORRECTED_COUNT // case_count)
    corrected_indices = info.corrected_slice_indices
    if len(corrected_indices) > max_count:  # as after smoothing, which hides the real corrections
        corrected_indices = info.major_slice_indices
    corrected_keys = set(sample_keys(list_corrected_keys(corrected_indices), max_count))
    # Slices that the reader labelled count as corrected, whatever has changed on them since.
    own_keys = [
        annotation.key
        for annotation in study.labels.read_annotations(case_name)
        if annotation.label_id in info.superseded_label_ids or annotation.unknown_classes
    ]
    corrected_keys.update(sample_keys(own_keys, max_count))

    other_keys = [
        k for k in study.list_slice_keys(study.cases[case_name]) if k not in corrected_keys
    ]
    has_foreground, max_count = values.any(axis=(1, 2)), MAX_ACCEPTED_COUNT // case_count
    empty_keys = sample_keys(
        [k for k in other_keys if not has_foreground[k.slice_index]], max_count
    )
    foreground_keys = sample_keys(
        [key for key in other_keys if has_foreground[key.slice_index]],
        max(int(MAX_FOREGROUND_FRACTION * max_count), max_count - len(empty_keys)),
    )
    accepted_keys = [key for key in (*foreground_keys, *empty_keys) if key not in labels][
        :max_count
    ]
    unknown_classes = frozenset(range(info.class_count + 1, len(study.structures) + 1))

    def create_label(key: SliceKey) -> ApprovedLabel:
        mask = np.ascontiguousarray(change_plane(values, plane, key.plane)[key.slice_index])
        return ApprovedLabel(
            id=-info.id,
            key=key,
            is_empty=not mask.any(),
            unknown_classes=unknown_classes,
            is_model_assisted=True,
            is_corrected=key in corrected_keys,
            shape=mask.shape,
            compressed_mask=zstd.compress(mask, 1),
        )

    return [create_label(key) for key in (*corrected_keys, *accepted_keys)]

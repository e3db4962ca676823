"""Storing the edited slices of one case as drafts and labels. Unedited model output is no draft."""

import math
from collections.abc import Set

import numpy as np

from cogan.evaluation.metrics import compute_dice
from cogan.io.grid import Plane
from cogan.study.annotations import SliceKey
from cogan.study.current_mask import read_current_mask
from cogan.study.study import Study


class DraftTracker:
    """Records where each slice of one case's label map came from, and stores its edits.

    Args:
        study: The study whose label store is read and written.
        case_name: The case that is edited.
        plane: The plane of the slices. Label maps have the shape (slice, row, column) in it.
    """

    def __init__(self, study: Study, case_name: str, plane: Plane) -> None:
        self._study, self._case_name, self._plane = study, case_name, plane
        self.initial_draft_indices = self._select_indices(study.list_plane_drafts())
        self.annotated_indices: set[int] = set()  # slices with a draft or a confirmed label
        self.edited_indices: set[int] = set()  # slices that this tracker has stored
        self.proposals: dict[int, np.ndarray] = {}  # as offered, by slice index
        self._stored_mask_id = self._read_stored_mask_id()
        self.stored_mask: np.ndarray | None = None  # the case's edited or approved mask, if any

    @property
    def is_outdated(self) -> bool:
        """Whether the case's whole mask has been stored or discarded since this was created."""
        return self._read_stored_mask_id() != self._stored_mask_id

    def read_label_map(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return the drafts over the confirmed labels."""
        masks = self._study.labels.read_slice_masks(self._case_name, self._plane, with_drafts=True)
        self.annotated_indices = set(masks)
        label_map = np.zeros(shape, np.uint8)
        if self._stored_mask_id:  # it has the labels in it, as they were later edited
            case = self._study.cases[self._case_name]
            label_map[...] = self.stored_mask = read_current_mask(self._study, case, None).values
            masks = {index: masks[index] for index in self.initial_draft_indices}
        for slice_index, mask in masks.items():
            label_map[slice_index] = mask
        return label_map

    def check_not_frozen(self) -> None:
        """Raise `CaseFrozenError` if the case is approved or excluded. Drafts are still stored."""
        self._study.states.check_not_frozen(self._case_name)

    def has_labels_in_other_planes(self) -> bool:
        return any(
            key.case_name == self._case_name and key.plane != self._plane
            for key in self._study.labels.read_labels()
        )

    def save_drafts(self, label_map: np.ndarray, slice_indices: Set[int]) -> None:
        """Store the slices of `label_map` at `slice_indices` as drafts.

        A slice that equals its model output again, as after an undo, loses its draft instead.
        """
        study = self._study
        reverted_indices = {
            index
            for index in slice_indices
            if (model_output := self._get_model_output(index)) is not None
            and np.array_equal(label_map[index], model_output)
        }
        if reverted_indices:
            study.labels.delete_drafts([self._get_key(index) for index in reverted_indices])
        groups = self._group_masks_by_assistance(label_map, slice_indices - reverted_indices)
        for is_assisted, masks in groups.items():
            study.labels.save_drafts(masks, model_assisted=is_assisted)
        stored_keys = [*study.read_plane_labels(), *study.list_plane_drafts()]
        self.annotated_indices -= slice_indices
        self.annotated_indices |= self._select_indices(stored_keys) & slice_indices
        self.edited_indices |= slice_indices

    def confirm_slice(self, label_map: np.ndarray, slice_index: int) -> None:
        """Store `label_map` at `slice_index` as a confirmed label."""
        mask, proposal = label_map[slice_index], self.proposals.get(slice_index)
        dice = math.nan if proposal is None else compute_dice(proposal, mask)
        self._study.labels.confirm(
            {self._get_key(slice_index): mask},
            proposal_dice=None if math.isnan(dice) else dice,
            model_assisted=self._get_model_output(slice_index) is not None,
        )
        self.annotated_indices.add(slice_index)
        self.edited_indices.add(slice_index)
        self.proposals.pop(slice_index, None)
        if self.stored_mask is not None:
            self.stored_mask[slice_index] = label_map[slice_index]

    def _read_stored_mask_id(self) -> int:
        return info.id if (info := self._study.masks.read_info(self._case_name)) else 0

    def _get_model_output(self, slice_index: int) -> np.ndarray | None:
        """Return the stored mask or proposal that the slice began from, if it began from one."""
        if self.stored_mask is not None:
            return self.stored_mask[slice_index]
        return self.proposals.get(slice_index)

    def _group_masks_by_assistance(
        self, label_map: np.ndarray, slice_indices: Set[int]
    ) -> dict[bool, dict[SliceKey, np.ndarray]]:
        """Group the masks at `slice_indices` by whether they began from a model's output."""
        groups: dict[bool, dict[SliceKey, np.ndarray]] = {}
        for index in sorted(slice_indices):
            is_assisted = self._get_model_output(index) is not None
            groups.setdefault(is_assisted, {})[self._get_key(index)] = label_map[index]
        return groups

    def _get_key(self, slice_index: int) -> SliceKey:
        return SliceKey(self._case_name, self._plane, slice_index)

    def _select_indices(self, keys: list[SliceKey]) -> set[int]:
        return {key.slice_index for key in keys if key.case_name == self._case_name}

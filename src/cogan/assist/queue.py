"""The queue of slices to label, and the window's interface to the proposal model."""

import threading
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from cogan.assist.diversity import (
    estimate_foreground_position,
    is_searching_for_foreground,
    select_diverse_slice,
)
from cogan.assist.refinement import ProposalRefiner
from cogan.errors import CoganError
from cogan.prompts.segmenter import PromptSegmenter
from cogan.study.annotations import SliceKey
from cogan.study.scan_cache import ScanCache
from cogan.study.study import Study
from cogan.tasks import Problem, Progress, Task, format_truncated_list

if TYPE_CHECKING:
    from cogan.assist.assistant import Assistant
    from cogan.assist.label_issues import LabelIssue

PREFETCH_COUNT = 3
RETRY_INTERVAL_SECONDS = 30  # between reads of an unreadable case, while others have slices left
MIN_LABEL_COUNT, MIN_FOREGROUND_LABEL_COUNT = 3, 2


def has_enough_labels(study: Study) -> bool:
    """Return whether `study` has enough labels to start training the proposal model."""
    labels = study.read_training_labels()
    foreground_count = sum(not label.is_empty for label in labels)
    return len(labels) >= MIN_LABEL_COUNT and foreground_count >= MIN_FOREGROUND_LABEL_COUNT


class SliceQueue:
    """The next slices of `study`, with their images read into `scans` and their proposals made.

    One thread may `refill` it while another takes slices. Only `load_assistant` imports torch.
    Once `segmenter` has loaded its model, proposals are refined where that measures better.
    """

    def __init__(
        self,
        study: Study,
        scans: ScanCache,
        seed: int = 0,
        segmenter: PromptSegmenter | None = None,
    ) -> None:
        self._study, self._scans, self._seed = study, scans, seed
        self.assistant: Assistant | None = None
        self._proposals: dict[SliceKey, np.ndarray | None] = {}  # of the queued slices, in order
        self._adjacent_proposals: dict[SliceKey, np.ndarray | None] = {}
        self._refiner, self._has_foreground = ProposalRefiner(study, segmenter), False
        self._offered_keys: set[SliceKey] = set()
        self._lock = threading.Lock()
        self.unreadable_cases: dict[str, float] = {}  # name -> time.monotonic() of the last failure

    @property
    def has_model(self) -> bool:
        """Whether a proposal model is ready to propose masks and check labels."""
        return (assistant := self.assistant) is not None and assistant.model is not None

    def load_assistant(self) -> Assistant:
        """Return the trainer of the proposal model, which the first call creates."""
        from cogan.assist.assistant import Assistant

        assistant = self.assistant = self.assistant or Assistant(self._study, self._seed)
        return assistant

    def discard_assistant(self) -> None:
        """Drop the proposal model, so that the next one starts from the study's newest model."""
        self.assistant = None

    def pop_slice(self) -> tuple[SliceKey, np.ndarray | None] | None:
        """Pop the next unconfirmed slice and its proposal. Return None if none is ready."""
        labels = self._study.read_plane_labels()
        case_names = {case.name for case in self._study.unapproved_cases}
        with self._lock:
            while self._proposals:
                key = next(iter(self._proposals))
                proposal = self._proposals.pop(key)
                if key not in labels and key.case_name in case_names:
                    return key, proposal
        return None

    def peek_slice(self) -> tuple[SliceKey, np.ndarray | None] | None:
        """Return the first queued slice and its proposal, and leave it in the queue."""
        with self._lock:
            return next(iter(self._proposals.items()), None)

    def prefetch_slices(self, prefetch_count: int = PREFETCH_COUNT) -> Task[bool]:
        """Queue up to `prefetch_count` slices. Return whether there is none left to offer.

        An unreadable case is skipped and retried later. It is reported once until it is read again.
        """
        start_time, is_exhausted = time.monotonic(), False
        new_errors: dict[str, str] = {}
        self._discard_uninformed_slices()
        while len(self._proposals) < prefetch_count:
            key = self._select_slice(retry_before=start_time - RETRY_INTERVAL_SECONDS)
            if not (key or self._proposals):
                key = self._select_slice(retry_before=start_time)
            if not key:
                is_exhausted = not self._proposals
                break
            try:
                self._scans.read_scan(self._study.cases[key.case_name])
                proposal = self.propose_mask(key)
            except CoganError as error:
                if key.case_name not in self.unreadable_cases:
                    new_errors[key.case_name] = str(error)
                self.unreadable_cases[key.case_name] = time.monotonic()
                continue
            self.unreadable_cases.pop(key.case_name, None)
            self._offered_keys.add(key)
            with self._lock:
                self._proposals[key] = proposal
            yield Progress("Choosing the next slices", len(self._proposals) / prefetch_count)
        if new_errors:
            first_error = next(iter(new_errors.values()))
            yield Problem(
                f"{first_error} Skipped until readable: {format_truncated_list(new_errors)}."
            )
        return is_exhausted

    def set_adjacent_keys(self, keys: Iterable[SliceKey]) -> None:
        """Make `refresh_proposals` keep proposals ready for `keys`, in place of earlier ones."""
        with self._lock:
            self._adjacent_proposals = {key: self._adjacent_proposals.get(key) for key in keys}

    def get_adjacent_proposal(self, key: SliceKey) -> np.ndarray | None:
        """Return the proposal of one of the adjacent keys, or None if it is not ready."""
        return self._adjacent_proposals.get(key)

    def refresh_proposals(self) -> None:
        """Recompute the first queued and the adjacent proposals, and any missing one."""
        self._refiner.score_proposals()
        with self._lock:
            keys = [
                key
                for index, (key, proposal) in enumerate(self._proposals.items())
                if index == 0 or proposal is None
            ]
            keys[1:1] = self._adjacent_proposals
        for key in keys:
            try:
                proposal = self.propose_mask(key, should_refine=True)
            except CoganError:
                continue  # reported when the case is opened
            with self._lock:
                for proposals in (self._proposals, self._adjacent_proposals):
                    if key in proposals and proposal is not None:
                        proposals[key] = proposal

    def propose_mask(self, key: SliceKey, should_refine: bool = False) -> np.ndarray | None:
        """Return the proposed mask (row, column) of the slice `key`, or None without a model.

        `should_refine` lets the prompt model take part, which may take a second.
        """
        if not (assistant := self.assistant):
            return None
        scan = self._scans.read_scan(self._study.cases[key.case_name])
        proposal = assistant.propose_mask(scan, key.slice_index)
        if proposal is None or not should_refine:
            return proposal
        return self._refiner.improve_proposal(key, scan, proposal)

    def find_label_issues(self) -> Task[list[LabelIssue]]:
        """Return the labels that the proposal model contradicts. Raise CoganError without one."""
        if not ((assistant := self.assistant) and (model := assistant.model)):
            raise CoganError("There is no model yet. Confirm a few more slices, with proposals on.")
        from cogan.assist.label_issues import find_label_issues

        return (yield from find_label_issues(self._study, model))

    def _discard_uninformed_slices(self) -> None:
        """Drop the slices that were queued before the first label showed where the structure is."""
        if not self._has_foreground and estimate_foreground_position(self._study) is not None:
            self._has_foreground = True
            with self._lock:
                self._offered_keys -= self._proposals.keys()
                self._proposals.clear()

    def _select_slice(self, retry_before: float) -> SliceKey | None:
        """Return a slice, excluding cases whose last read failed at or after `retry_before`."""
        excluded_keys = set(self._offered_keys)
        for name, failure_time in self.unreadable_cases.items():
            if failure_time >= retry_before:
                excluded_keys.update(self._study.list_slice_keys(self._study.cases[name]))
        if (assistant := self.assistant) and not is_searching_for_foreground(self._study):
            return assistant.suggest_slice(excluded_keys)
        return select_diverse_slice(
            self._study, {*self._study.read_plane_labels(), *excluded_keys}, self._seed
        )

"""The background job that segments and scores every case, once for each version of its masks."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from qtpy.QtCore import QObject, Signal

from cogan.evaluation.summary import CaseSummary
from cogan.io.case import Case
from cogan.study.study import Study
from cogan.tasks import Task, process_items
from napari_cogan.jobs import Job
from napari_cogan.viewing.review_query import CaseLoader, ReviewQuery
from napari_cogan.workspace import Workspace

JOB_NAME = "rank"
POLL_INTERVAL_SECONDS = 0.05

type Revision = tuple[int, ...]  # the ids of a case's stored masks and labels


class WorklistEntry(NamedTuple):
    """One case's summary, and its Dice in the compared run if there is one."""

    summary: CaseSummary
    compared_dice: float | None


class Scorer(QObject):
    """Fills `entries` by case name. It starts no case while `should_wait` returns True."""

    changed = Signal()
    finished = Signal()  # cases may have changed in the meantime

    def __init__(self, workspace: Workspace, should_wait: Callable[[], bool]) -> None:
        super().__init__(workspace)
        self._workspace, self._should_wait = workspace, should_wait
        self.query: ReviewQuery | None = None
        self.entries: dict[str, WorklistEntry] = {}
        self.remaining_count = 0
        self._revisions: dict[str, Revision] = {}  # at which each case was last attempted
        self._with_slices = False
        self._initial_mask_ids: set[int] = set()  # these may derive from another run

    @property
    def is_busy(self) -> bool:
        """Whether the job is running."""
        return self._workspace.jobs.get(JOB_NAME) is not None

    def set_query(self, query: ReviewQuery | None) -> None:
        """Discard all entries. `score_cases` then scores for `query`."""
        self.query, self.entries, self._revisions, self._with_slices = query, {}, {}, False
        infos = query.study.masks.read_infos() if query else {}
        self._initial_mask_ids = {info.id for info in infos.values()}
        self._workspace.jobs.cancel(JOB_NAME)
        self.changed.emit()

    def score_cases(self, case_names: Sequence[str], with_slices: bool = False) -> None:
        """Score, in order, those of `case_names` that changed since they were last scored.

        Results by slice need the generators' masks, and are computed only `with_slices`.
        """
        if with_slices and not self._with_slices:
            self._with_slices, self._revisions = True, {}
            self._workspace.jobs.cancel(JOB_NAME)
        query, study = self.query, self._workspace.study
        if not (query and study) or self.is_busy:
            return
        revisions = _read_revisions(study, query.second_reader, self._initial_mask_ids)
        pending = {
            study.cases[name]: revisions[name]
            for name in case_names
            if self._revisions.get(name) != revisions[name]
        }
        if pending:
            entries, attempted, self.remaining_count = self.entries, self._revisions, len(pending)
            self._workspace.jobs.start(
                JOB_NAME,
                lambda job: self._score_pending(job, query, pending, entries, attempted),
                lambda _: self.finished.emit(),
                on_event=lambda progress: self._show_progress(len(pending), progress.fraction),
                on_end=lambda: self._show_progress(len(pending), 1),
            )

    def _show_progress(self, case_count: int, fraction: float) -> None:
        self.remaining_count = round(case_count * (1 - fraction))
        self.changed.emit()

    def _score_pending(
        self,
        job: Job,
        query: ReviewQuery,
        pending: dict[Case, Revision],
        entries: dict[str, WorklistEntry],
        attempted: dict[str, Revision],
    ) -> Task[list[None]]:
        loader, class_indices, tolerance = CaseLoader(query), query.class_indices, query.tolerance
        with_slices = self._with_slices

        def score_case(case: Case) -> None:
            while self._should_wait() and not job.is_cancelled:
                time.sleep(POLL_INTERVAL_SECONDS)
            if job.is_cancelled:
                return
            attempted[case.name] = pending[case]
            chosen, *compared = loader.load_case(case)
            summarize = chosen.summarize if with_slices else chosen.evaluation.summarize
            scores = [r.evaluation.compute_scores(class_indices, tolerance) for r in compared]
            entries[case.name] = WorklistEntry(
                summarize(tolerance, class_indices), scores[0].dice if scores else None
            )
            if chosen.truth_error:
                raise chosen.truth_error

        return process_items("Scoring", pending, score_case)


def _read_revisions(
    study: Study, second_reader: str, initial_mask_ids: set[int]
) -> dict[str, Revision]:
    revisions: dict[str, Revision] = defaultdict(tuple)
    for key, label in study.labels.read_labels().items():
        revisions[key.case_name] += (label.id,)
    for reader in dict.fromkeys(("", second_reader)):
        for case_name, info in study.masks.read_infos(reader).items():
            if info.editors or info.id in initial_mask_ids:  # an approval alone changes no voxel
                revisions[case_name] += (-info.id,)  # negated, since labels have their own ids
    return revisions

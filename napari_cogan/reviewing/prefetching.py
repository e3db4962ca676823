"""The background job that loads the open case, and then the next one."""

from collections.abc import Callable
from functools import partial

from cogan.inference.missing import Predictor
from cogan.io.case import Case
from cogan.study.mask_writer import MaskWriter
from cogan.study.runs import Run
from napari_cogan.reviewing.loading import LoadedCase, load_case
from napari_cogan.workspace import Workspace

LOAD_JOB = "load mask"


class CasePrefetcher:
    """Loads one case at a time with the masks of `run`, and keeps at most one as `prefetched`."""

    def __init__(
        self,
        workspace: Workspace,
        on_loaded: Callable[[LoadedCase], object],
        on_failed: Callable[[Case], object],
    ) -> None:
        self._workspace, self._on_loaded, self._on_failed = workspace, on_loaded, on_failed
        self.run: Run | None = None
        self._predictor = Predictor()
        self.loading_case: Case | None = None
        self.prefetched: LoadedCase | None = None

    def set_run(self, run: Run | None) -> None:
        """Load later cases with `run`, and release the previous run's model."""
        self.run, self._predictor = run, Predictor()

    def start_loading(self, case: Case, writer: MaskWriter) -> None:
        """Load `case` after its writes in `writer`, unless it is already being loaded."""
        workspace = self._workspace
        assert workspace.study and workspace.scans
        if case is self.loading_case:
            return
        task = load_case(workspace.study, case, self.run, workspace.scans, writer, self._predictor)
        workspace.jobs.start(
            LOAD_JOB,
            lambda _: task,
            workspace.wrap_with_error_handler(self._on_loaded),
            on_end=partial(setattr, self, "loading_case", None),
            on_error=partial(self._on_failed, case),
        )
        self.loading_case = case

    def cancel_loading(self) -> None:
        """Discard the running job and the prefetched case."""
        self._workspace.jobs.cancel(LOAD_JOB)
        self.prefetched = None

    def pop_case(self, case: Case) -> LoadedCase | None:
        """Release the prefetched case. Return it if it is `case`, with no mask stored since."""
        assert self._workspace.study
        loaded, self.prefetched = self.prefetched, None
        if not loaded or loaded.mask.case is not case:
            return None
        info = self._workspace.study.masks.read_info(case.name)
        return loaded if loaded.mask.stored_mask_id == (info.id if info else 0) else None

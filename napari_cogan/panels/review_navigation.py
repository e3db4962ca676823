"""Which case and slice Review opens, in step with the worklist and the other steps."""

from qtpy.QtCore import QObject

from napari_cogan.panels.worklist import Worklist
from napari_cogan.reviewing.session import ReviewSession
from napari_cogan.viewing.results import Results
from napari_cogan.workspace import Workspace


class Navigator(QObject):
    """Opens the cases of `worklist` in `session`. While `is_active`, it follows the workspace."""

    def __init__(
        self, workspace: Workspace, session: ReviewSession, results: Results, worklist: Worklist
    ) -> None:
        super().__init__(workspace)
        self._workspace, self._session = workspace, session
        self._results, self._worklist = results, worklist
        self.is_active = False
        session.get_next_case_name = lambda: (  # the comparison views need that memory
            None if results.query else worklist.find_next_unfinished_case()
        )
        session.editor.point_changed.connect(self._follow_crosshair)
        session.case_opened.connect(self._scroll_to_open_case)
        worklist.case_selected.connect(workspace.wrap_with_error_handler(self.open_case))
        worklist.order_changed.connect(session.prefetch_next_case)
        workspace.case_changed.connect(self._follow_workspace)

    def open_case(self, case_name: str, slice_index: int | None = None) -> None:
        """Open `case_name`. With no `slice_index`, a comparison opens at the worst slice."""
        loaded, results = self._session.loaded, self._results
        if not loaded or loaded.mask.case.name != case_name:
            results.should_open_worst_slice = results.query is not None and slice_index is None
            self._session.open_case(case_name, slice_index)
        elif results.view_models:
            worst_index = results.view_models[0].worst_slice_index
            self._workspace.set_slice_index(worst_index if slice_index is None else slice_index)

    def open_first_case(self) -> None:
        """Open the workspace's case, or else the first unfinished one."""
        workspace = self._workspace
        if workspace.study and not workspace.jobs.get("open case"):  # else `_follow_workspace`
            name = (
                workspace.case.name
                if workspace.case
                else self._worklist.find_next_unfinished_case()
            )
            self.open_case(name or min(workspace.study.cases))

    def open_adjacent_case(self, step: int) -> None:
        """Open the case that is `step` (1 or -1) rows from the open one, if there is one."""
        if name := self._worklist.find_adjacent_case(step):
            self.open_case(name)

    def open_next_unfinished_case(self) -> None:
        """Open the next listed case that is neither approved nor excluded, if there is one."""
        if name := self._worklist.find_next_unfinished_case():
            self.open_case(name)

    def _scroll_to_open_case(self) -> None:
        if case := self._session.case:
            self._worklist.patients.select_case(case.name, scroll=True)

    def _follow_workspace(self) -> None:
        case = self._workspace.case
        if self.is_active and case and case is not self._session.case:
            self._session.open_case(case.name, self._workspace.slice_index)

    def _follow_crosshair(self) -> None:
        if self._session.loaded and not self._results.query:
            self._workspace.set_slice_index(int(self._session.editor.point[0]))

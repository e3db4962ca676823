"""Synchronization of the overlays with the chosen case, runs and view."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from qtpy.QtCore import QObject, QTimer, Signal

from cogan.evaluation.maps import View
from cogan.evaluation.view_model import CaseViewModel
from cogan.io.case import Case
from cogan.io.scan import Scan
from napari_cogan.viewing.overlays import COMPARED_OFFSET, Overlay, OverlayOptions
from napari_cogan.viewing.review_query import CaseLoader, ReviewQuery
from napari_cogan.workspace import Workspace
from napari_cogan.writer import STUDY_METADATA_KEY

JOB_NAME = "load results"


class Results(QObject):
    """Loads a view model for each run of the query in the background, and draws it.

    The job first calls `wait_for_writes` with the case's name, so that it reads the latest edits.
    """

    changed = Signal()

    def __init__(self, workspace: Workspace, wait_for_writes: Callable[[str], object]) -> None:
        super().__init__(workspace)
        self._wait_for_writes = wait_for_writes
        self._workspace, registry = workspace, workspace.canvas.registry
        self._overlays = Overlay(registry), Overlay(registry, is_compared=True)
        self.query: ReviewQuery | None = None
        self.options = OverlayOptions()
        self._drawn_run_count = 1
        self._draw_steps: Iterator[None] = iter(())
        self._step_timer = QTimer(self, singleShot=True, interval=1)
        self._step_timer.timeout.connect(workspace.wrap_with_error_handler(self._run_draw_step))
        self.view_models: list[CaseViewModel] = []  # one for each run; empty until loaded
        self.has_failed = False
        self.should_open_worst_slice = False
        workspace.leaving_case.connect(self._clear_case)
        workspace.case_changed.connect(self._start_loading)
        workspace.slice_changed.connect(self._draw_slice)
        workspace.canvas.window_changed.append(self._overlays[1].set_contrast_limits)

    @property
    def is_busy(self) -> bool:
        """Whether results are being loaded or drawn."""
        return self._step_timer.isActive() or self.is_loading

    @property
    def is_loading(self) -> bool:
        """Whether results are being loaded. Any thread may read it."""
        return self._workspace.jobs.get(JOB_NAME) is not None

    def set_query(self, query: ReviewQuery | None, options: OverlayOptions) -> None:
        """Show the results of `query`, or remove the overlays if it is None."""
        self.query, self.options, self.view_models = query, options, []
        self._step_timer.stop()
        if query:
            self._start_loading()
        else:
            self._workspace.jobs.cancel(JOB_NAME)
            self._start_drawing()

    def set_options(self, options: OverlayOptions) -> None:
        """Redraw with `options`, after computing in the background whatever its view lacks."""
        self.options = options
        if all(view_model.is_prepared(options.view) for view_model in self.view_models):
            self._start_drawing()
        else:
            self._start_loading()

    def _clear_case(self) -> None:
        """One case's masks must never be drawn over another's image."""
        self._workspace.jobs.cancel(JOB_NAME)
        self._step_timer.stop()
        self.view_models = []
        for overlay in self._overlays:
            overlay.hide()

    def _start_loading(self) -> None:
        workspace, view, self.has_failed = self._workspace, self.options.view, False
        if self.query and (case := workspace.case) and (scan := workspace.scan):
            load = partial(_load_view_models, self.query, case, scan, view, self.view_models)

            def load_after_writes(_: object) -> list[CaseViewModel]:
                self._wait_for_writes(case.name)
                return load()

            workspace.jobs.start(
                JOB_NAME,
                load_after_writes,
                workspace.wrap_with_error_handler(self._on_loaded),
                on_error=self._on_load_failed,
            )
        self.changed.emit()

    def _on_loaded(self, view_models: list[CaseViewModel]) -> None:
        self.view_models = view_models
        if self.should_open_worst_slice:
            self.should_open_worst_slice = False
            self._workspace.canvas.set_slice_index(view_models[0].worst_slice_index)
        self.set_options(self.options)

    def _on_load_failed(self) -> None:
        self.has_failed = True
        if not self.view_models:
            self._start_drawing()  # removes the overlays of the previous query

    def _start_drawing(self) -> None:
        self._draw_steps = self._draw_incrementally()
        self._run_draw_step()
        self.changed.emit()

    def _run_draw_step(self) -> None:
        """Create at most one layer, then return to the event loop."""
        for _ in self._draw_steps:
            self._step_timer.start()
            break

    def _draw_incrementally(self) -> Iterator[None]:
        workspace, canvas, study = self._workspace, self._workspace.canvas, self._workspace.study
        options, view_models = self.options, self.view_models
        if options.view is View.SURFACE and not (view_models and view_models[0].mesh):
            options = replace(options, view=View.DISTANCE)
        if not (is_3d := options.view is View.SURFACE):
            canvas.set_3d_display(False)
        for overlay in self._overlays[len(view_models) :]:
            overlay.remove()
        for overlay, view_model in zip(self._overlays, view_models, strict=False):
            assert workspace.scan
            metadata = {STUDY_METADATA_KEY: lambda: study}
            yield from overlay.show(view_model, workspace.scan, options, canvas.window, metadata)
        self._draw_slice()
        run_count = max(len(view_models), 1)
        if is_3d:
            canvas.set_3d_display(True)
        elif run_count > 1 or self._drawn_run_count > 1:
            canvas.fit_camera(1 + COMPARED_OFFSET * (run_count - 1))
        self._drawn_run_count = run_count

    def _draw_slice(self) -> None:
        for overlay in self._overlays[: len(self.view_models)]:
            overlay.draw_slice(self._workspace.slice_index)


def _load_view_models(
    query: ReviewQuery, case: Case, scan: Scan, view: View, loaded: list[CaseViewModel]
) -> list[CaseViewModel]:
    """Return a view model for each run, prepared for `view`. Any in `loaded` are reused."""
    loader = CaseLoader(query)
    view_models = loaded or [
        CaseViewModel(case_review, query.class_indices, query.tolerance)
        for case_review in loader.load_case(case)
    ]
    for index, view_model in enumerate(view_models):
        view_model.prepare(view)
        if view is View.PROBABILITY and view_model.probabilities is None:
            from cogan.inference.probabilities import predict_foreground_maps

            model = loader.load_model(query.reviews[index].run)
            view_model.probabilities = predict_foreground_maps(model, scan, query.class_indices)
    return view_models

"""The controls of the comparison views: G1, G2 and the truth, two runs, or two readers."""

from collections.abc import Sequence

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QButtonGroup, QDoubleSpinBox, QWidget

from cogan.evaluation.maps import REGION_COLORS, VIEW_TITLES, MapKind, RegionKind, View
from cogan.evaluation.metrics import DEFAULT_TOLERANCE
from cogan.evaluation.review import Review
from cogan.evaluation.summary import SliceResult
from cogan.evaluation.view_model import CaseViewModel
from cogan.io.structures import YELLOW
from cogan.study.runs import Run
from napari_cogan.panels import review_text
from napari_cogan.panels.score_grid import ScoreGrid
from napari_cogan.viewing.overlays import OverlayOptions
from napari_cogan.viewing.results import Results
from napari_cogan.viewing.review_query import ReviewQuery
from napari_cogan.widgets.basic import (
    create_button,
    create_column,
    create_combo_box,
    create_label,
    create_row,
    set_combo_items,
    set_text_or_hide,
)
from napari_cogan.widgets.legend import Legend
from napari_cogan.widgets.strip import SliceStrip
from napari_cogan.workspace import Workspace


class ComparisonControls(QWidget):
    """Chooses what `results` draws, and shows its scores."""

    query_changed = Signal()

    def __init__(self, workspace: Workspace, results: Results) -> None:
        super().__init__()
        self._workspace, self._results = workspace, results
        self._runs: Sequence[Run] = ()
        update_options = workspace.wrap_with_error_handler(
            lambda: results.set_options(self.options)
        )
        # The value of an item of `compared_box` is a run id, a reader's name, or 0.
        self.compared_box, self.structure_box = (
            create_combo_box(self.query_changed.emit) for _ in range(2)
        )
        self.tolerance_box = QDoubleSpinBox(minimum=0.1, maximum=50, decimals=1, singleStep=0.5)
        self.tolerance_box.setValue(DEFAULT_TOLERANCE)
        self.tolerance_box.setKeyboardTracking(False)
        self.tolerance_box.setToolTip("A boundary this close to the truth counts as right")
        self.tolerance_box.setStyleSheet("min-width: 80px")  # napari's style overrides a fixed one
        self.tolerance_box.valueChanged.connect(lambda: self.query_changed.emit())
        self.view_buttons = {
            view: create_button(VIEW_TITLES[view], update_options) for view in View
        }
        view_group = QButtonGroup(self)
        for button in self.view_buttons.values():
            button.setCheckable(True)
            view_group.addButton(button)
        self.view_buttons[View.MAPS].setChecked(True)
        self.position_label, self.runs_label = create_label(), create_label()
        self.strip = SliceStrip(
            "Orange: the error area on each slice. Yellow: where G1 and G2 disagree."
        )
        self.strip.slice_selected.connect(workspace.canvas.set_slice_index)
        self.scores, self.legend = ScoreGrid(update_options), Legend()
        self.hausdorff_button = create_button(
            "Go to HD", self._go_to_hausdorff_point, "The boundary's worst point"
        )
        self.hausdorff_button.hide()
        tolerance_label = create_label("Tolerance", wrap=False)
        create_column(
            self,
            create_row(self.compared_box, self.structure_box, tolerance_label, self.tolerance_box),
            create_row(*self.view_buttons.values()),
            create_row(self.legend, self.hausdorff_button),
            *(self.position_label, self.strip, self.scores, self.runs_label),
        )
        results.changed.connect(self._show_results)
        workspace.slice_changed.connect(self._show_position)

    @property
    def options(self) -> OverlayOptions:
        """The chosen view and maps."""
        view = next(view for view, button in self.view_buttons.items() if button.isChecked())
        return OverlayOptions(view, self.scores.visible_maps)

    def reset_study(self) -> None:
        """List the structures of the workspace's study."""
        structures = self._workspace.study.structures if self._workspace.study else ()
        items = [(structure.name, index) for index, structure in enumerate(structures, 1)]
        set_combo_items(self.structure_box, [("All structures", 0)] * (len(items) > 1) + items)
        self.structure_box.setCurrentIndex(0)
        self.compared_box.clear()  # run ids do not carry over from another study

    def list_choices(self, runs: Sequence[Run], second_readers: Sequence[str]) -> None:
        """Offer `runs`, newest first, and `second_readers` to compare with."""
        self._runs = runs
        items: list[tuple[str, object]] = [("Compare with…", 0)] if runs else []
        items += [(f"Reader: {name}", name) for name in second_readers]
        items += [(run.title, run.id) for run in runs if len(runs) > 1]
        set_combo_items(self.compared_box, items)
        self.compared_box.setVisible(len(runs) > 1 or bool(second_readers))

    def build_query(self, run: Run | None) -> ReviewQuery | None:
        """Return the chosen comparison for `run`, or None if there is nothing to compare."""
        study, compared = self._workspace.study, self.compared_box.currentData()
        second_reader = compared if isinstance(compared, str) else ""
        if not study or not (run or second_reader):
            return None
        runs = dict.fromkeys([run, *(other for other in self._runs if other.id == compared)])
        class_index = self.structure_box.currentData()
        self.view_buttons[View.PROBABILITY].setVisible(not second_reader)
        if second_reader and self.options.view is View.PROBABILITY:
            self.view_buttons[View.MAPS].setChecked(True)
        self.scores.set_reader_mode(bool(second_reader))
        return ReviewQuery(
            study,
            [Review(study, each) for each in runs if each],
            [class_index] if class_index else range(1, len(study.structures) + 1),
            self.tolerance_box.value(),
            second_reader,
        )

    def _go_to_hausdorff_point(self) -> None:
        if self._results.view_models and (point := self._results.view_models[0].hausdorff_point):
            self._workspace.canvas.set_slice_index(int(point.coordinates[0]))

    def _show_results(self) -> None:
        view_models, query = self._results.view_models, self._results.query
        self._show_position()
        set_text_or_hide(self.runs_label, "")
        if not (view_models and query):
            status = "Could not be loaded." if self._results.has_failed else "Working…"
            self.scores.set_scores({}, False, status)
            self.strip.set_bars(self.strip.slice_count, {})
            return
        view_model, summary = view_models[0], view_models[0].summary
        self.tolerance_box.setSuffix(f" {summary.distance_unit}")
        self.view_buttons[View.SURFACE].setVisible(not view_model.evaluation.grid.is_2d)
        coverage = review_text.format_truth_coverage(summary)
        self.scores.set_titles({kind: view_model.get_title(kind) for kind in MapKind})
        self.scores.set_scores(view_model.scores, view_model.has_truth, coverage)
        if len(view_models) > 1:
            run_ids = [review.run.id for review in query.reviews]
            summaries = [each.summary for each in view_models]
            set_text_or_hide(self.runs_label, review_text.format_run_comparison(run_ids, summaries))
        self.strip.set_bars(summary.slice_count, _compute_bars(summary.slices))
        self._show_legend(view_model, self.options.view)

    def _show_legend(self, view_model: CaseViewModel, view: View) -> None:
        grid = view_model.evaluation.grid
        has_regions = view is View.ERRORS and view_model.is_prepared(view)
        has_distances = (view is View.DISTANCE and view_model.has_truth) or (
            view is View.SURFACE and view_model.has_complete_truth
        )
        region_kinds = view_model.regions if has_regions else {}
        self.legend.set_contents(
            {view_model.get_title(kind): REGION_COLORS[kind] for kind in region_kinds},
            (view_model.tolerance, grid.unit) if has_distances else None,
        )
        has_point = bool(view_model.hausdorff_point) and not grid.is_2d
        self.hausdorff_button.setVisible(view is View.DISTANCE and has_point)

    def _show_position(self) -> None:
        scan, slice_index = self._workspace.scan, self._workspace.slice_index
        parts = [f"Slice {slice_index}."] if scan and not scan.grid.is_2d else []
        if view_models := self._results.view_models:
            parts.append(review_text.format_provenance(view_models[0].case_review, slice_index))
        self.position_label.setText(" ".join(parts))
        self.strip.set_slice_index(slice_index)


def _compute_bars(slices: Sequence[SliceResult]) -> dict[int, tuple[float, str]]:
    """Return each slice's bar for the strip: a height from 0 to 1, and a color."""
    max_severity = max(result.severity for result in slices) or 1
    error_color = REGION_COLORS[RegionKind.FALSE_POSITIVE]
    return {
        s.slice_index: (s.severity / max_severity, error_color if s.is_scored else YELLOW)
        for s in slices
    }

"""A grid with each map's visibility checkbox, color and scores."""

from collections.abc import Callable, Mapping

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QGridLayout, QWidget

from cogan.evaluation.maps import MAP_COLORS, MAP_TITLES, PREDICTED_MAPS, MapKind
from cogan.evaluation.metrics import METRICS, Scores
from cogan.evaluation.report import format_value
from napari_cogan.widgets.basic import create_color_icon, create_label

METRIC_HEADINGS = METRICS | {"surface_dice": "S-Dice"}
METRIC_TOOLTIPS = {
    "dice": "Overlap, from 0 to 1",
    "iou": "Intersection over union, from 0 to 1",
    "hd": "Hausdorff distance: the boundary's worst error",
    "hd95": "The error that 95 % of the boundary stays within",
    "asd": "The boundary's average error",
    "surface_dice": "Surface Dice: the share of the boundary that is within the tolerance",
}


class ScoreGrid(QWidget):
    """A row for each map and a column for each metric. A checkbox click calls `on_toggled`."""

    def __init__(self, on_toggled: Callable[[], object]) -> None:
        super().__init__(styleSheet="QLabel { padding: 0; margin: 0; font-size: 13px; }")
        grid = QGridLayout(self)
        grid.setVerticalSpacing(0)
        grid.setHorizontalSpacing(2)
        title_width = self.fontMetrics().horizontalAdvance(MAP_TITLES[MapKind.TRUTH])
        grid.setColumnMinimumWidth(0, title_width + 52)
        grid.setContentsMargins(0, 0, 0, 0)
        self.checkboxes: dict[MapKind, QCheckBox] = {}
        for row_index, kind in enumerate(MapKind, 1):
            checkbox = QCheckBox(MAP_TITLES[kind], icon=create_color_icon(MAP_COLORS[kind]))
            checkbox.setChecked(kind is not MapKind.FINAL)
            checkbox.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            checkbox.clicked.connect(lambda: on_toggled())
            grid.addWidget(checkbox, row_index, 0)
            self.checkboxes[kind] = checkbox
        self.cells = {
            (kind, metric): create_label(wrap=False)
            for kind in PREDICTED_MAPS
            for metric in METRICS
        }
        for column_index, (metric, text) in enumerate(METRIC_HEADINGS.items(), 1):
            heading = create_label(text, wrap=False)
            heading.setToolTip(METRIC_TOOLTIPS[metric])
            grid.addWidget(heading, 0, column_index)
            for row_index, kind in enumerate(PREDICTED_MAPS, 1):
                grid.addWidget(self.cells[kind, metric], row_index, column_index)
        self.note = create_label()
        self.note.setIndent(6)
        grid.addWidget(self.note, len(MapKind), 1, 1, len(METRICS))

    @property
    def visible_maps(self) -> set[MapKind]:
        """The maps whose checkboxes are checked."""
        return {kind for kind, checkbox in self.checkboxes.items() if checkbox.isChecked()}

    def set_reader_mode(self, is_reader_mode: bool) -> None:
        """Show only the rows of the two readers if `is_reader_mode`, and otherwise all rows."""
        if is_reader_mode == self.checkboxes[MapKind.CURRENT].isHidden():
            return
        for kind in set(MapKind) - {MapKind.FINAL, MapKind.TRUTH}:
            cells = [self.cells[kind, metric] for metric in METRICS if kind in PREDICTED_MAPS]
            for widget in (self.checkboxes[kind], *cells):
                widget.setVisible(not is_reader_mode)
        self.checkboxes[MapKind.FINAL].setChecked(is_reader_mode)

    def set_titles(self, titles: Mapping[MapKind, str]) -> None:
        """Name the rows with `titles`, which may be readers' names."""
        for kind, title in titles.items():
            text = self.fontMetrics().elidedText(title, Qt.TextElideMode.ElideRight, 110)
            self.checkboxes[kind].setText(text.replace("&", "&&"))

    def set_scores(self, scores: Mapping[MapKind, Scores], has_truth: bool, note: str) -> None:
        """Show `scores`, or clear the cells if it is empty, and `note` in the truth's row."""
        for (kind, metric), cell in self.cells.items():
            cell.setText(format_value(getattr(scores[kind], metric)) if kind in scores else "")
        self.checkboxes[MapKind.TRUTH].setEnabled(has_truth)
        self.note.setText(note)

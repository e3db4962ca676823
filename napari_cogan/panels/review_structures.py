"""The open patient's structures: sizes, expected Dice, flags, and least certain locations."""

import math

from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QListView, QListWidget, QListWidgetItem, QWidget

from cogan.evaluation.case_evaluation import Row
from cogan.evaluation.measures import get_size_unit
from cogan.evaluation.report import format_value
from cogan.quality.assessment import Flag, FlagKind, StructureQuality
from cogan.quality.evidence import Location
from cogan.study.case_states import Status
from napari_cogan.panels.worklist_rows import FLAG_SYMBOL
from napari_cogan.reviewing.estimates import Estimates
from napari_cogan.reviewing.loading import LoadedCase
from napari_cogan.reviewing.session import ReviewSession
from napari_cogan.widgets.basic import create_button, create_column
from napari_cogan.widgets.table import Table

MAX_VISIBLE_ROW_COUNT, ROW_HEIGHT, FLAG_LIST_HEIGHT = 4, 18, 38
FLAG_COLOR = "#e69f00"
HEADINGS = {
    "structure": "Structure",
    "dice": "Expected Dice",
    "size": "Size",
    "interval": "90 % interval",
}
TOOLTIPS = {
    "dice": "The estimated overlap of the prediction with the truth. Edits do not change it.",
    "size": "The size of the current mask",
    "interval": "The true size is in this range for 9 in 10 masks",
}


class StructureList(QWidget):
    """Has the same height for every case, so that the controls below it never move."""

    mask_view_requested = Signal()

    def __init__(self, session: ReviewSession, estimates: Estimates) -> None:
        super().__init__(styleSheet="QTableView, QHeaderView, QListView { font-size: 12px; }")
        self._session, self._estimates = session, estimates
        self._location_index = -1
        self._flags: list[tuple[int, Flag]] | None = None  # with their class indices
        self.table = Table(HEADINGS, TOOLTIPS)
        self.table.horizontalHeader().setSectionsClickable(False)
        self.table.horizontalHeader().setFixedHeight(ROW_HEIGHT + 2)
        self.table.verticalHeader().setDefaultSectionSize(ROW_HEIGHT)
        self.table.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.table.row_activated.connect(lambda row: session.editor.set_class_index(row["index"]))
        self.flag_list = QListWidget(focusPolicy=Qt.FocusPolicy.TabFocus, isWrapping=True)
        self.flag_list.setStyleSheet(
            "QListView { background: transparent; } QListView::item { padding: 0 6px 0 0; }"
        )
        self.flag_list.setFlow(QListView.Flow.LeftToRight)
        self.flag_list.setResizeMode(QListView.ResizeMode.Adjust)
        self.flag_list.setFixedHeight(FLAG_LIST_HEIGHT)
        for signal in (self.flag_list.clicked, self.flag_list.activated):
            signal.connect(lambda index: self._show_flag(index.row()))
        self.location_button = create_button(
            "Least certain (U)",
            self.show_next_location,
            "Move the crosshair to the next location at which the model is least certain",
        )
        create_column(self, self.table, self.flag_list)
        session.changed.connect(self._update_rows)
        session.case_opened.connect(lambda: setattr(self, "_location_index", -1))
        estimates.changed.connect(self._update_rows)

    def show_next_location(self) -> None:
        """Go to the open case's next least certain location, and after the last to the first."""
        if (loaded := self._session.loaded) and (locations := loaded.uncertain_locations):
            index = self._location_index = (self._location_index + 1) % len(locations)
            self._show_location(
                *locations[index], f"least certain, {index + 1} of {len(locations)}"
            )

    def _show_flag(self, index: int) -> None:
        if self._flags:
            class_index, flag = self._flags[index]
            self._show_location(class_index, flag.location, flag.kind)

    def _show_location(self, class_index: int, location: Location, description: str) -> None:
        loaded, editor = self._session.loaded, self._session.editor
        if loaded and not editor.state.gesture:
            self.mask_view_requested.emit()
            editor.set_class_index(class_index)
            editor.set_point(location.get_voxel_index(loaded.scan.shape, loaded.scan.plane))
            name = loaded.mask.structures[class_index - 1].name
            text = f"{name}: {description}."
            editor.state.set_attributes(status_text=text, marked_point=editor.point)

    def _update_rows(self) -> None:
        loaded, quality = self._session.loaded, self._estimates.quality
        is_final = self._session.state.status.is_final  # its mask may be from another run
        case_quality = quality.cases.get(loaded.mask.case.name) if loaded and not is_final else None
        estimates = dict(enumerate(case_quality.structures, 1)) if case_quality else {}
        self.flag_list.setVisible(quality.calibration is not None)
        self.location_button.setEnabled(bool(loaded and loaded.uncertain_locations))
        self.table.set_rows(self._format_rows(loaded, estimates) if loaded else [])
        if loaded:
            row_count = min(len(self.table.rows), MAX_VISIBLE_ROW_COUNT)
            self.table.setFixedHeight(
                (row_count + 1) * ROW_HEIGHT + 2 + 2 * self.table.frameWidth()
            )
        flags = _list_flags(estimates) if case_quality else None
        if flags != self._flags:  # otherwise the list keeps its selection and its scroll position
            self._flags = flags
            self._update_flag_list()

    def _format_rows(self, loaded: LoadedCase, estimates: dict[int, StructureQuality]) -> list[Row]:
        unit, rows = get_size_unit(loaded.mask.case.grid), []
        is_edited = self._session.state.status == Status.EDITED
        for class_index, size in enumerate(loaded.compute_sizes(), 1):
            estimate = estimates.get(class_index, StructureQuality())
            low, high = estimate.get_size_interval(size, is_edited)
            has_interval = size > 0 and not math.isnan(low)
            interval = f"{format_value(low)} to {format_value(high)}"
            rows.append(
                {
                    "index": class_index,
                    "structure": loaded.mask.structures[class_index - 1].name,
                    "dice": None if math.isnan(d := estimate.expected_dice) else f"{d:.2f}",
                    "size": f"{format_value(size)} {unit}",
                    "interval": interval if has_interval else None,
                }
            )
        return rows

    def _update_flag_list(self) -> None:
        self.flag_list.clear()
        if self._flags == []:
            QListWidgetItem("No flags", self.flag_list).setFlags(Qt.ItemFlag.NoItemFlags)
        for class_index, flag in self._flags or ():
            is_of_scan = flag.kind is FlagKind.UNLIKE_TRAINING
            name = "scan" if is_of_scan else self.table.rows[class_index - 1]["structure"]
            item = QListWidgetItem(f"{FLAG_SYMBOL} {name}: {flag.kind}", self.flag_list)
            item.setForeground(QColor(FLAG_COLOR))
            item.setToolTip("Click to go there. It may be a real abnormality.")


def _list_flags(estimates: dict[int, StructureQuality]) -> list[tuple[int, Flag]]:
    """Return the flags with their class indices. The scan's own flag is listed once, and first."""
    flags = [(index, flag) for index, estimate in estimates.items() for flag in estimate.flags]
    scan_flags = [pair for pair in flags if pair[1].kind is FlagKind.UNLIKE_TRAINING]
    return [*scan_flags[:1], *(pair for pair in flags if pair not in scan_flags)]

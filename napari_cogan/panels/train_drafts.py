"""The Train step's notice of drafts, which are not trained on."""

from qtpy.QtWidgets import QWidget

from cogan.study.study import Study
from napari_cogan.panels.train_text import format_draft_notice, list_open_drafts
from napari_cogan.widgets.basic import create_button, create_column, create_label, create_row
from napari_cogan.workspace import Workspace


class DraftNotice(QWidget):
    """Names the open drafts, with a button that goes to the first."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, self.label = workspace, create_label(role="notice")
        row = create_row(self.label, create_button("Show me", self._show_draft))
        row.setStretch(0, 1)
        create_column(self, row)

    def update_drafts(self, study: Study) -> None:
        """Show the drafts of `study`, or hide the notice if it has none."""
        drafts = list_open_drafts(study)
        self.label.setText(format_draft_notice(study, drafts))
        self.setVisible(bool(drafts))

    def _show_draft(self) -> None:
        if not (study := self._workspace.study):
            return
        drafts = list_open_drafts(study)
        if key := next(filter(study.is_in_plane, drafts), None):
            self._workspace.show_slice(key.case_name, key.slice_index)
            self._workspace.step_requested.emit("Label")
        elif drafts:
            self._workspace.step_requested.emit("Data")
            self._workspace.show_info(
                f"Set Plane to {drafts[0].plane.capitalize()} to see the draft."
            )

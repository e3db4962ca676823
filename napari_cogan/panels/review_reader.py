"""The field for the name that edits and approvals carry."""

from qtpy.QtWidgets import QLineEdit

from cogan.study.readers import set_reader_name
from napari_cogan.reviewing.session import ReviewSession
from napari_cogan.workspace import Workspace


def create_reader_field(workspace: Workspace, session: ReviewSession) -> QLineEdit:
    """Return a field that stores each non-blank name as the reader of `session`."""

    def store_name(text: str) -> None:
        if name := text.strip():
            session.reader = name
            set_reader_name(name)

    field = QLineEdit(session.reader, toolTip="Edits and approvals carry this name")
    field.textEdited.connect(workspace.wrap_with_error_handler(store_name))
    field.editingFinished.connect(lambda: field.setText(session.reader))
    return field

"""The prompt tool's progress bar, Stop button, and the question before the download."""

from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QMessageBox, QProgressBar, QWidget

from cogan.errors import CoganError
from cogan.prompts.weights import DOWNLOAD_SIZE_TEXT, MODEL_TITLE
from napari_cogan.prompting.controller import PromptController
from napari_cogan.widgets.basic import create_button, create_column, create_row

QUESTION = f"Download the model for boxes and clicks ({DOWNLOAD_SIZE_TEXT})?"
EXPLANATION = (
    f"{MODEL_TITLE} outlines a structure from a box or a click, and carries it to other slices. "
    "It is downloaded once, from huggingface.co, and runs on this computer. No image is sent.\n\n"
    "With no network, run this on another computer, and choose its file:\n"
    "napari-cogan weights --prompts -o FILE"
)


class PromptControls(QWidget):
    """Shows the progress of `controller`, and offers the model while it is missing."""

    def __init__(self, controller: PromptController) -> None:
        super().__init__()
        self._controller, self._service = controller, controller.service
        self.progress_bar = QProgressBar(maximum=1000, maximumHeight=14, textVisible=False)
        self.progress_bar.setFixedWidth(110)
        self.stop_button = create_button("Stop", self._stop_work, "Stop (Esc)")
        self.install_button = create_button("Get the model…", self.offer_download, QUESTION)
        self.dialog: QMessageBox | None = None
        create_column(self, create_row(self.progress_bar, self.stop_button, self.install_button))
        controller.changed.connect(self._update_controls)
        self._update_controls()

    def offer_download_once(self) -> None:
        """Offer the model if it is missing, unless this window has done so before."""
        if not (self._service.has_weights or self._service.was_download_offered):
            self.offer_download()

    def check_model(self) -> bool:
        """Return whether the model is installed. Otherwise offer it, or raise CoganError."""
        if self._service.progress:
            raise CoganError("The model is still being installed. Try again when that has ended.")
        if not (has_weights := self._service.has_weights):
            self.offer_download()
        return has_weights

    def offer_download(self) -> None:
        """Ask whether to download the model, or to install it from a file. It does not block."""
        self._service.was_download_offered = True
        dialog = self.dialog = QMessageBox(self.window(), textFormat=Qt.TextFormat.PlainText)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setWindowTitle("Model for boxes and clicks")
        dialog.setText(QUESTION)
        dialog.setInformativeText(EXPLANATION)
        roles = QMessageBox.ButtonRole
        dialog.addButton("Download", roles.AcceptRole).clicked.connect(
            lambda: self._service.install_weights()
        )
        dialog.addButton("Choose a file…", roles.ActionRole).clicked.connect(
            lambda: self._choose_file(), Qt.ConnectionType.QueuedConnection
        )
        dialog.setDefaultButton(dialog.addButton("Not now", roles.RejectRole))
        dialog.open()

    def _choose_file(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "The model's file")[0]:
            self._service.install_weights(Path(path))

    def _stop_work(self) -> None:
        if self._controller.is_busy:
            self._controller.stop_work()
        if not self._controller.propagator.progress:
            self._service.cancel_installation()

    def _update_controls(self) -> None:
        progress = self._controller.progress
        is_missing = self._controller.is_selected and not (progress or self._service.has_weights)
        self.progress_bar.setValue(round(1000 * progress.fraction) if progress else 0)
        for widget in (self.progress_bar, self.stop_button):
            widget.setVisible(progress is not None)
        self.install_button.setVisible(is_missing)
        self.setHidden(not (progress or is_missing))

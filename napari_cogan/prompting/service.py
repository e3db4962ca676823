"""The window's one prompt model, and the installation of its weights."""

import gc
from pathlib import Path

from qtpy.QtCore import QObject, Signal

from cogan.prompts import weights
from cogan.prompts.segmenter import PromptSegmenter
from cogan.tasks import Progress
from napari_cogan.jobs import Jobs

INSTALL_JOB = "install prompt model"


class PromptService(QObject):
    """Shares `segmenter`, and with it the slices' embeddings, between Label and Review."""

    changed = Signal()  # `has_weights` or `progress`
    info_posted = Signal(str)

    def __init__(self, jobs: Jobs) -> None:
        super().__init__()
        self.jobs, self.segmenter = jobs, PromptSegmenter()
        self.progress: Progress | None = None  # of the installation
        self.is_loaded = False
        self.was_download_offered = False

    @property
    def has_weights(self) -> bool:
        return weights.has_weights()

    def load_model(self) -> None:
        """Import the library and read the weights, on the calling worker thread."""
        if self.is_loaded:
            return
        gc.disable()  # each full collection during the import would stall the window for 150 ms
        try:
            self.segmenter.load_model()
            self.is_loaded = True
            gc.freeze()
        finally:
            gc.enable()

    def install_weights(self, local_path: Path | None = None) -> None:
        """Install the weights in the background, from `local_path` or else by download."""
        if not self.progress:
            self.jobs.start(
                INSTALL_JOB,
                lambda _: weights.install_weights(local_path),
                title=f"Installing {weights.MODEL_TITLE}",
                on_event=self._set_progress,
                on_end=lambda: self._set_progress(None),
            )
            self._set_progress(Progress(f"Installing {weights.MODEL_TITLE}", 0.0))

    def cancel_installation(self) -> None:
        self.jobs.cancel(INSTALL_JOB)

    def _set_progress(self, progress: Progress | None) -> None:
        self.progress = progress
        self.changed.emit()

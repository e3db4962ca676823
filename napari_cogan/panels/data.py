"""Step 1: opening images or a study."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QFileDialog, QStackedWidget, QWidget

from cogan.errors import CoganError
from cogan.files import get_home_directory
from cogan.io.case import Case, Dataset
from cogan.io.download import MSD_ARCHIVES, download_msd_task
from cogan.io.formats import ImageSource
from cogan.io.layouts import FirstImageFound
from cogan.io.scan import read_scan
from cogan.study.create import Setup, create_study
from cogan.study.database import DATABASE_FILE
from cogan.study.export import export_dataset
from cogan.study.extend import add_paths
from cogan.study.recent import add_recent_study, list_recent_studies
from cogan.study.snapshot import open_study_snapshot
from cogan.study.study import ImagesMovedError, Study, is_study
from cogan.tasks import Problem, Progress, Task
from napari_cogan.jobs import Job
from napari_cogan.panels.exports import collect_problems, report_export
from napari_cogan.panels.file_preview import Preview, find_preview
from napari_cogan.panels.mask_import_dialog import offer_mask_import
from napari_cogan.panels.setup_form import SetupForm
from napari_cogan.panels.study_form import StudyForm
from napari_cogan.study_lock import StudyLock
from napari_cogan.widgets.basic import (
    ProgressDisplay,
    create_button,
    create_column,
    create_label,
    create_page,
)
from napari_cogan.widgets.table import Table
from napari_cogan.workspace import Workspace

FIRST_IMAGE_PAUSE_MS = 700  # the search pauses for this long, so that the first image appears early


class DataPanel(QWidget):
    """The start page, the setup form of a new study, and the settings of the open study."""

    def __init__(self, workspace: Workspace, run_demo: Callable[[], object]) -> None:
        super().__init__()
        self._workspace, self.study_lock = workspace, StudyLock()
        self._recent_table = Table({"name": "Study", "parent": "In"})
        self._recent_heading = create_label("Or go on with a study")
        self._recent_table.row_activated.connect(lambda row: self.open([row["directory"]]))
        self._start_page = create_page(
            create_label("Open your images", "heading"),
            create_label(
                "DICOM, NIfTI, NRRD, MetaImage, JSRT or picture files, with or without masks; an "
                "MSD or nnU-Net data set; or a saved study. You can also drop them here. "
                "Images are only read, and never leave this computer."
            ),
            create_button("Open a folder…", self._choose_directory, primary=True),
            create_button("Open files or an archive…", self._choose_files),
            self._recent_heading,
            self._recent_table,
            create_label("No images at hand?"),
            create_button("Run the demo on synthetic phantoms", run_demo),
            *(
                create_button(f"Download {title}", partial(self.download, title))
                for title in MSD_ARCHIVES
            ),
            None,
            create_label("Research software, not a medical device."),
        )
        self.setup = SetupForm(
            workspace.wrap_with_error_handler(self._create_study),
            self.open,
            self._show_start_page,
            self.start_job,
        )
        self.study_form = StudyForm(workspace, self._show_start_page, self.add_scans, self.export)
        self._pages, self.progress_display = QStackedWidget(), ProgressDisplay(self._cancel_job)
        for page in (self._start_page, self.setup, self.study_form):
            self._pages.addWidget(page)
        create_column(self, self._pages, self.progress_display, margin=6)
        workspace.study_changed.connect(self._release_unused_locks)
        self._show_start_page()

    def open(self, paths: Sequence[Path]) -> None:
        """Open the study at `paths[0]`, or find the images in `paths` and show the setup form."""
        self._workspace.step_requested.emit("Data")
        directory = paths[0].parent if paths[0].name == DATABASE_FILE else paths[0]
        if is_study(directory):
            self.start_job(
                "Opening the study", lambda _: Study(directory), self.show_study, is_awaited=True
            )
        else:
            self.start_job(
                "Reading the images",
                lambda _: find_preview(paths),
                self._show_setup_form,
                is_awaited=True,
            )

    def add_scans(self, paths: Sequence[Path]) -> None:
        """Add the scans in `paths` to the open study, and offer to import masks of its cases."""
        workspace, study = self._workspace, self._workspace.study
        assert study
        initial_case_count = len(study.cases)

        def report_result(result: tuple[list[Case], list[Path]]) -> None:
            cases, mask_paths = result
            if cases or not mask_paths:
                workspace.show_info(f"Added {len(cases)} scan(s) that the study did not have.")
            if mask_paths:
                offer_mask_import(self, workspace, mask_paths, self.start_job)

        def has_added_cases() -> bool:
            return len(study.cases) > initial_case_count

        self.start_job(
            "Adding scans",
            # Not a second `Study` object: users of the open one would find labels of unknown cases.
            lambda _: add_paths(study, paths),
            report_result,
            on_end=lambda: has_added_cases() and workspace.open_study(study),
            stops_itself=has_added_cases,  # their masks must be imported too
        )

    def export(self, layout: str, directory: Path) -> None:
        """Export the open study to `directory` in `layout`, a key of `EXPORT_LAYOUTS`."""
        study = self._workspace.study
        assert study

        def export_snapshot(_: Job) -> Task[list[Problem]]:
            with open_study_snapshot(study.directory) as snapshot:
                return (yield from collect_problems(export_dataset(snapshot, directory, layout)))

        self.start_job(
            f"Exporting {directory.name}",
            export_snapshot,
            partial(report_export, self._workspace, directory),
        )

    def download(self, title: str) -> None:
        """Download and open the MSD task `title`, a key of `MSD_ARCHIVES`."""
        self.start_job(
            f"Downloading {title}",
            lambda _: download_msd_task(MSD_ARCHIVES[title], get_home_directory() / "downloads"),
            lambda directory: self.open([directory]),
        )

    def start_job(
        self,
        title: str,
        work: Callable[[Job], Any],
        on_result: Callable[[Any], object],
        *,
        on_end: Callable[[], object] = lambda: None,
        stops_itself: Callable[[], bool] = lambda: False,
        is_awaited: bool = False,
    ) -> None:
        """Start a user job (see `Jobs.start`), or show a warning if another one is running."""
        workspace = self._workspace

        def restore_panel() -> None:
            self._pages.setEnabled(True)
            self.progress_display.hide()
            workspace.wrap_with_error_handler(on_end)()

        def start_if_idle() -> None:
            workspace.jobs.check_no_user_job()
            workspace.show_info("")
            self._pages.setEnabled(False)
            self.progress_display.show_progress(Progress(title, 0.0))
            workspace.jobs.start(
                "data",
                work,
                workspace.wrap_with_error_handler(on_result),
                title=title,
                on_event=self._on_progress,
                on_end=restore_panel,
                stops_itself=stops_itself,
                is_awaited=is_awaited,
            )

        workspace.wrap_with_error_handler(start_if_idle)()

    def show_study(self, study: Study) -> None:
        """Lock and open `study`, and go to its saved step. Prompt for its images if they moved."""
        self.study_lock.acquire(study.directory)
        try:
            self._locate_images(study)
            is_open = self._workspace.open_study(study)
        finally:
            self._release_unused_locks()
        if is_open:
            add_recent_study(study)
            self._pages.setCurrentWidget(self.study_form)
            has_enough_labels = len(study.read_training_labels()) >= study.goal
            self._workspace.step_requested.emit(
                study.get("step", "Train" if has_enough_labels else "Label")
            )

    def _locate_images(self, study: Study) -> None:
        try:
            study.check_images()
        except ImagesMovedError:
            message = f"The study's images are no longer in {study.dataset.root}"
            image_directory = QFileDialog.getExistingDirectory(self, f"{message}. Where are they?")
            if not image_directory:
                raise CoganError(f"{message}. Open it again, and choose their folder.") from None
            study.relocate(Path(image_directory))

    def _release_unused_locks(self) -> None:
        study = self._workspace.study
        self.study_lock.release(except_directory=study.directory if study else None)

    def _show_setup_form(self, preview: Preview) -> None:
        dataset = preview.dataset
        if self._workspace.study and not self._workspace.open_study(None):
            return
        existing_directories = [
            path for path, root in list_recent_studies().items() if root == dataset.root.resolve()
        ]
        self.setup.set_preview(preview, existing_directories[0] if existing_directories else None)
        self._pages.setCurrentWidget(self.setup)
        source, scan = dataset.get_source(dataset.cases[0]), self._workspace.canvas.scan
        if not self._workspace.jobs.get("open case") and (not scan or scan.source != source):
            self._show_preview_image(dataset.cases[0].name, source)

    def _on_progress(self, progress: Progress) -> None:
        self.progress_display.show_progress(progress)
        if isinstance(progress, FirstImageFound) and not self._workspace.study:
            self._show_preview_image(progress.name, progress.source)
            if job := self._workspace.jobs.get("data"):
                job.running_event.clear()
                QTimer.singleShot(FIRST_IMAGE_PAUSE_MS, job.running_event.set)

    def _show_preview_image(self, name: str, source: ImageSource) -> None:
        self._workspace.jobs.start(
            "open case",
            lambda _: read_scan(source),
            lambda scan: self._workspace.canvas.show_scan(scan, name, scan.shape[0] // 2),
        )

    def _create_study(self, directory: Path, dataset: Dataset, setup: Setup) -> None:
        self.start_job(
            "Creating the study",
            lambda _: create_study(directory, dataset, setup),
            self.show_study,
            is_awaited=True,
        )

    def _show_start_page(self) -> None:
        rows = [
            {"name": path.name, "parent": path.parent.name, "directory": path}
            for path in list_recent_studies()
        ]
        self._recent_table.set_rows(rows)
        for widget in (self._recent_table, self._recent_heading):
            widget.setVisible(bool(rows))
        self._pages.setCurrentWidget(self._start_page)

    def _choose_directory(self) -> None:
        if directory := QFileDialog.getExistingDirectory(self, "A folder of images, or a study"):
            self.open([Path(directory)])

    def _choose_files(self) -> None:
        if files := QFileDialog.getOpenFileNames(self, "Images, or an archive")[0]:
            self.open([Path(file) for file in files])

    def _cancel_job(self) -> None:
        self._workspace.jobs.cancel("data")
        self.progress_display.text_label.setText("Cancelling…")

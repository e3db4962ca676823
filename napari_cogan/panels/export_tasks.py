"""The work behind each entry of the Export menu."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from cogan.errors import CoganError
from cogan.evaluation.agreement import compute_agreement, select_compared_cases
from cogan.evaluation.agreement_report import AGREEMENT_SUFFIXES, write_agreement
from cogan.evaluation.mask_export import export_masks
from cogan.evaluation.pseudonyms import assign_study_pseudonyms, pseudonymize_rows
from cogan.evaluation.report import write_csv, write_html
from cogan.evaluation.results_table import check_study_output, export_results_table
from cogan.evaluation.review import Review
from cogan.evaluation.spreadsheet import TABLE_SUFFIXES
from cogan.files import write_directory_atomically
from cogan.inference.missing import complete_current_masks, segment_missing_cases
from cogan.study.export import EXPORT_LAYOUTS, export_dataset, select_cases
from cogan.study.runs import Run
from cogan.study.snapshot import open_study_snapshot
from cogan.study.study import Study
from cogan.tasks import Task


class ExportKind(StrEnum):
    """What is exported. A mask format or a data set layout has its name as the value."""

    TABLE = "results"
    MASKS = "masks"
    SEG_NRRD = "seg-nrrd"
    DICOM_SEG = "dicom-seg"
    RTSTRUCT = "rtstruct"
    AGREEMENT = "agreement"
    CSV = "csv"
    HTML = "html"
    MSD = "msd"
    NNUNET = "nnunet"
    MODEL = "model"


# The kinds that write one file, with the default suffix first. The others write a directory.
FILE_SUFFIXES: dict[ExportKind, tuple[str, ...]] = {
    ExportKind.TABLE: TABLE_SUFFIXES,
    ExportKind.AGREEMENT: AGREEMENT_SUFFIXES,
    ExportKind.CSV: (".csv",),
    ExportKind.HTML: (".html",),
}
RUN_KINDS = (ExportKind.CSV, ExportKind.HTML, ExportKind.MODEL)  # these need a run


@dataclass(frozen=True)
class ExportRequest:
    """The choices at the start of an export. The user has agreed to replace a `target` file."""

    kind: ExportKind
    target: Path
    run: Run | None
    tolerance: float
    approved_only: bool
    use_pseudonyms: bool
    readers: tuple[str, str]  # the first and the second, for an agreement


def export_snapshot(study_directory: Path, request: ExportRequest) -> Task[None]:
    """Export from a snapshot, so that later changes to settings, labels or masks have no effect."""
    kind, run = request.kind, request.run
    with open_study_snapshot(study_directory) as study:
        if kind == ExportKind.TABLE:
            yield from _export_table(study, request)
        elif kind == ExportKind.AGREEMENT:
            yield from _export_agreement(study, request)
        elif kind in EXPORT_LAYOUTS:
            yield from export_dataset(study, request.target, kind, request.approved_only)
        elif kind not in RUN_KINDS:
            yield from _export_masks(study, request)
        elif not run:
            raise CoganError("The study has no model. Train one first.")
        elif kind == ExportKind.MODEL:
            with _write_new_directory(request.target) as directory:
                run.export_model(directory)
        else:
            yield from _export_scores(Review(study, run), request)


def _export_table(study: Study, request: ExportRequest) -> Task[None]:
    yield from complete_current_masks(
        study, request.run, select_cases(study, request.approved_only)
    )
    yield from export_results_table(
        study,
        request.run,
        request.target,
        approved_only=request.approved_only,
        use_pseudonyms=request.use_pseudonyms,
        overwrite=True,
    )


def _export_agreement(study: Study, request: ExportRequest) -> Task[None]:
    (first, second), run, approved_only = request.readers, request.run, request.approved_only
    if not first:
        cases = select_compared_cases(study, second, first, approved_only)
        yield from complete_current_masks(study, run, cases)
    agreement = yield from compute_agreement(study, run, second, first, approved_only=approved_only)
    write_agreement(
        study, agreement, request.target, use_pseudonyms=request.use_pseudonyms, overwrite=True
    )


def _export_masks(study: Study, request: ExportRequest) -> Task[None]:
    run, approved_only = request.run, request.approved_only
    mask_format = "same" if request.kind == ExportKind.MASKS else request.kind
    yield from complete_current_masks(study, run, select_cases(study, approved_only))
    with _write_new_directory(request.target) as directory:
        yield from export_masks(
            study, run, directory, mask_format=mask_format, approved_only=approved_only
        )


def _export_scores(review: Review, request: ExportRequest) -> Task[None]:
    study, target = review.study, request.target
    check_study_output(study, target, overwrite=True)
    yield from segment_missing_cases(study, review.run, select_cases(study, request.approved_only))
    rows = yield from review.rows(request.tolerance, request.approved_only)
    pseudonyms = assign_study_pseudonyms(study) if request.use_pseudonyms else None
    if request.kind == ExportKind.CSV:
        write_csv(pseudonymize_rows(rows, pseudonyms) if pseudonyms else rows, target)
    else:
        title = f"{study.dataset.name}, {review.run.title}"
        yield from write_html(rows, review.evaluate_case, title, target, pseudonyms)


def _write_new_directory(target: Path) -> AbstractContextManager[Path]:
    if target.exists() and any(target.iterdir()):
        raise CoganError(f"{target} is not empty. Choose a new directory.")
    return write_directory_atomically(target)

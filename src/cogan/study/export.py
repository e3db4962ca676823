"""The cases that exports cover, and exporting their images and labels as a data set."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from cogan.errors import CoganError
from cogan.files import find_unused_path, write_directory_atomically
from cogan.io.case import Case
from cogan.io.layouts import DATASET_LAYOUTS
from cogan.io.scan import Scan
from cogan.io.structures import IGNORE
from cogan.study.annotations import Annotation, apply_annotations
from cogan.study.case_states import Status
from cogan.study.current_mask import CurrentMask, has_current_mask, read_current_mask
from cogan.study.runs import Run
from cogan.study.study import Study
from cogan.tasks import Problem, Task, format_truncated_list, process_items

# The title of each layout that can be written, by its name.
EXPORT_LAYOUTS = {layout.name: layout.title for layout in DATASET_LAYOUTS if layout.writer}
NNUNET_DIRECTORY_NAME = re.compile(r"Dataset(\d{3})_.+")  # nnU-Net finds no other


def select_cases(study: Study, approved_only: bool = False) -> list[Case]:
    """Return the cases that are not excluded, or with `approved_only` those that are approved."""
    if not approved_only:
        return study.included_cases
    if not (names := study.states.read_case_names(Status.APPROVED)):
        raise CoganError("No patient is approved yet. Approve some, or export all patients.")
    return [case for case in study.cases.values() if case.name in names]


def select_masked_cases(study: Study, run: Run | None, cases: Sequence[Case]) -> Task[list[Case]]:
    """Return the `cases` that have a current mask, and yield a problem that names the others."""
    if missing_names := [case.name for case in cases if not has_current_mask(study, case, run)]:
        yield Problem(
            f"No prediction, and so no mask, for {format_truncated_list(missing_names)}.",
            is_failure=run is not None,
        )
    return [case for case in cases if case.name not in missing_names]


def read_exported_mask(study: Study, case: Case, run: Run | None) -> CurrentMask:
    """Return the current mask of `case`, which `run` need not have segmented."""
    return read_current_mask(study, case, run if run and run.has_prediction(case.name) else None)


def find_export_directory(parent: Path, name: str, export_format: str) -> Path:
    """Return a new path in `parent` for exporting the study `name` in `export_format`.

    For nnU-Net it has a data set ID that no other directory in `parent` has.
    """
    if export_format != "nnunet":
        return find_unused_path(parent / f"{name} {export_format}")
    matches = (NNUNET_DIRECTORY_NAME.fullmatch(path.name) for path in parent.glob("Dataset*"))
    used_ids = {int(match[1]) for match in matches if match}
    dataset_id = next(number for number in itertools.count(1) if number not in used_ids)
    words = re.findall(r"[^\W_]+", re.sub(r"^(Dataset|Task)\d+_", "", name))
    return parent / f"Dataset{dataset_id:03}_{'_'.join(words) or 'Study'}"


def export_dataset(
    study: Study, output_directory: Path, layout_name: str, approved_only: bool = False
) -> Task[Path]:
    """Export `study` atomically to the new or empty `output_directory`, and return that.

    `layout_name` is a key of `EXPORT_LAYOUTS`. An approved mask is a complete label. In other
    cases, unconfirmed slices get the ignore label. Held-out cases are exported without labels.
    """
    writer_class = {layout.name: layout.writer for layout in DATASET_LAYOUTS}.get(layout_name)
    if not writer_class:
        raise CoganError(f"layout_name must be one of {list(EXPORT_LAYOUTS)}, got {layout_name!r}.")
    if output_directory.exists() and any(output_directory.iterdir()):
        raise CoganError(f"{output_directory} is not empty. Choose a new folder for the data set.")
    cases, approved_names = (
        select_cases(study, approved_only),
        study.states.read_case_names(Status.APPROVED),
    )
    is_calibrated = any(case.grid.is_calibrated or not case.grid.is_2d for case in cases)
    identifiers, held_out_names = _assign_identifiers(study), study.held_out_case_names
    partial_case_names: list[str] = []

    def export_case(case: Case) -> None:
        scan = study.read_scan(case)
        if case.name in held_out_names:
            annotations = []
        elif case.name in approved_names:
            annotations = _read_approved_annotations(study, case)
        else:
            annotations = [a for a in study.labels.read_annotations(case.name) if a.is_independent]
        if any(annotation.unknown_classes for annotation in annotations):
            partial_case_names.append(case.name)
        mask = _compose_labels(annotations, scan) if annotations else None
        writer.write_case(identifiers[case.name], scan, mask)

    with write_directory_atomically(output_directory) as directory:
        writer = writer_class(directory, study.dataset.name, study.structures, is_calibrated)
        yield from process_items("Writing the data set", cases, export_case)
        writer.write_manifest()
    if partial_case_names:
        yield Problem(
            f"Some labels of {format_truncated_list(partial_case_names)} do not cover every "
            "structure. Their painted voxels are exported, and the rest of those slices holds "
            "`ignore`.",
            is_failure=False,
        )
    yield from report_drafts(study, cases)
    return output_directory


def report_drafts(study: Study, cases: Sequence[Case]) -> Task[None]:
    """Yield a notice that names the `cases` with drafts, which exports omit."""
    draft_names = {key.case_name for key in study.labels.list_drafts()}
    if names := sorted(case.name for case in cases if case.name in draft_names):
        yield Problem(
            f"Unconfirmed strokes are not exported. These patients have some: {', '.join(names)}.",
            is_failure=False,
        )


def _read_approved_annotations(study: Study, case: Case) -> list[Annotation]:
    mask = read_current_mask(study, case, None)
    added_classes = frozenset(range(mask.class_count + 1, len(mask.structures) + 1))
    slices = zip(study.list_slice_keys(case), mask.values, strict=True)
    return [Annotation(key, values, added_classes) for key, values in slices]


def _compose_labels(annotations: list[Annotation], scan: Scan) -> np.ndarray:
    """Return one label volume, with IGNORE wherever any structure is unlabelled."""
    volume = np.full(scan.shape, IGNORE, np.uint8)
    # These layouts have no partial labels: as an unknown class, IGNORE stays under their zeros.
    annotations = [
        replace(a, unknown_classes=a.unknown_classes | {IGNORE}) if a.unknown_classes else a
        for a in annotations
    ]
    apply_annotations(volume, scan.plane, annotations)
    return volume


def _assign_identifiers(study: Study) -> dict[str, str]:
    """Map case names to safe file names, with an index appended if any would collide."""
    sanitized = {name: re.sub(r"[^\w-]", "_", name) for name in study.cases}
    if len({name.casefold() for name in sanitized.values()}) == len(sanitized):
        return sanitized
    return {name: f"{sanitized[name]}_{index}" for index, name in enumerate(sanitized, 1)}

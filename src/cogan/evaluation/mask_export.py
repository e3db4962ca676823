"""Exporting the current masks of a study."""

from collections import Counter
from pathlib import Path

from cogan.errors import CoganError
from cogan.evaluation.case_evaluation import Row
from cogan.evaluation.measures import get_size_unit, measure_mask
from cogan.evaluation.report import write_csv
from cogan.evaluation.study_quality import StudyQuality, assess_study
from cogan.io.case import Case
from cogan.io.names import check_output_paths
from cogan.io.writing import get_mask_suffix, write_mask
from cogan.study.current_mask import CurrentMask
from cogan.study.export import read_exported_mask, report_drafts, select_cases, select_masked_cases
from cogan.study.runs import Run
from cogan.study.study import Study
from cogan.tasks import Problem, Task, format_truncated_list, process_items


def export_masks(
    study: Study,
    run: Run | None,
    output_directory: Path,
    overwrite: bool = False,
    mask_format: str = "same",
    csv_path: Path | None = None,
    *,
    approved_only: bool = False,
) -> Task[list[Path]]:
    """Write the current mask of each case that is not excluded, and return the paths.

    Args:
        study: The study.
        run: Supplies the mask of each case that is neither edited nor approved.
        output_directory: Receives a file for each case, under its name and on its image's grid.
        overwrite: Whether to replace existing files. Input files are never replaced.
        mask_format: A key of `MASK_FORMATS`.
        csv_path: Receives the structures' sizes, if given.
        approved_only: Whether to omit the cases that are not approved.
    """
    cases = yield from select_masked_cases(study, run, select_cases(study, approved_only))
    if not cases and not run:
        raise CoganError("The study has no model, and no edited or approved mask. Train first.")

    def get_target(case: Case) -> Path:
        suffix = get_mask_suffix(study.dataset.get_source(case), mask_format)
        return output_directory / f"{case.name}{suffix}"

    targets, rows = {case.name: get_target(case) for case in cases}, list[Row]()
    csv_paths = [csv_path] if csv_path else []
    check_output_paths([*targets.values(), *csv_paths], study.dataset.list_files(), overwrite)
    draft_counts = Counter(key.case_name for key in study.labels.list_drafts())
    quality = yield from assess_study(study, run if csv_path else None)

    def export_case(case: Case) -> Path:
        mask, target = read_exported_mask(study, case, run), targets[case.name]
        source = study.get_verified_source(case)
        write_mask(mask.values, mask.structures, source, mask.plane, target)
        if csv_path:
            rows.extend(_build_size_rows(mask, draft_counts[case.name], quality))
        return target

    paths = yield from process_items("Writing masks", cases, export_case)
    if csv_path:
        write_csv(rows, csv_path)
    omitted_targets = (get_target(c) for c in study.cases.values() if c.name not in targets)
    if stale_names := [target.name for target in omitted_targets if target.exists()]:
        yield Problem(
            f"{output_directory} also holds {format_truncated_list(stale_names)}, of patients whom "
            "this export omits. Remove those files, or export to a new directory."
        )
    yield from report_drafts(study, cases)
    return paths


def _build_size_rows(mask: CurrentMask, draft_count: int, quality: StudyQuality) -> list[Row]:
    measurements = measure_mask(mask)
    rows: list[Row] = [
        {
            "case": mask.case.name,
            "structure": structure.name,
            "size": measured.size,
            "size_unit": get_size_unit(mask.case.grid),
            "cardiothoracic_ratio": measurements.cardiothoracic_ratio,
            "unconfirmed_slices": draft_count,
        }
        for structure, measured in zip(mask.structures, measurements.structures, strict=True)
    ]
    for class_index, row in enumerate(rows if quality.calibration else (), 1):
        interval = quality.get_size_interval(mask.case.name, class_index, row["size"])
        row["size_low"], row["size_high"] = interval
    return rows

"""The results table: a row for each case, with its status and its current mask's measurements."""

import itertools
import math
from collections.abc import Iterable
from pathlib import Path

from cogan.errors import CoganError
from cogan.evaluation.case_evaluation import Row
from cogan.evaluation.measures import MaskMeasurements, get_size_unit, measure_mask
from cogan.evaluation.pseudonyms import assign_study_pseudonyms, get_key_path, pseudonymize_rows
from cogan.evaluation.spreadsheet import TABLE_SUFFIXES, check_suffix, write_table
from cogan.evaluation.study_quality import StudyQuality, assess_study
from cogan.io.case import Case
from cogan.io.formats import read_pixels
from cogan.io.grid import Grid
from cogan.io.names import check_output_paths
from cogan.study.case_states import CaseState
from cogan.study.export import read_exported_mask, report_drafts, select_cases, select_masked_cases
from cogan.study.runs import Run
from cogan.study.study import Study
from cogan.tasks import Task, process_items

SIZE_COLUMNS = {"mL": "volume_ml", "cm²": "area_cm2", "pixels": "size_pixels"}
RATIO_COLUMN = "cardiothoracic_ratio"


def compute_results_table(
    study: Study, run: Run | None, *, approved_only: bool = False, use_pseudonyms: bool = False
) -> Task[list[Row]]:
    """Return a row for each case of `study`. All rows have the same keys, and NaN is unknown.

    Args:
        study: The study.
        run: Supplies the mask of each case that is neither edited nor approved.
        approved_only: Whether to omit the cases that are not approved.
        use_pseudonyms: Whether to replace the names, and omit free text, which may contain names.
    """
    selected_cases = select_cases(study, approved_only)
    states, measurements = study.states.read_states(), dict[str, MaskMeasurements]()

    def measure_case(case: Case) -> None:
        mask, pixels = read_exported_mask(study, case, run), None
        try:
            # Unlike a `Scan`, these are not copied, and keep their non-finite values.
            pixels = case.grid.to_view(read_pixels(study.get_verified_source(case)), mask.plane)
        finally:  # only the intensities need the image
            measurements[case.name] = measure_mask(mask, pixels)

    masked_cases = yield from select_masked_cases(study, run, selected_cases)
    yield from process_items("Measuring", masked_cases, measure_case)
    yield from report_drafts(study, selected_cases)

    cases = selected_cases if approved_only else list(study.cases.values())
    grids = [case.grid for case in selected_cases]
    quality = yield from assess_study(study, None if approved_only else run)
    columns = _list_measurement_columns(study, grids, quality.calibration is not None)
    empty_cells = dict.fromkeys(columns, math.nan)
    if any(not math.isnan(m.cardiothoracic_ratio) for m in measurements.values()):
        empty_cells[RATIO_COLUMN] = math.nan
    rows = []
    for case in cases:
        state = states.get(case.name, CaseState())
        cells = _format_measurements(study, case, measurements.get(case.name), quality)
        rows.append(
            {"case": case.name, "status": state.status.value}
            | {column: cells.get(column, math.nan) for column in empty_cells}
            | {
                "exclusion_reason": state.exclusion_reason,
                "reader": state.reader,
                "time": state.time.isoformat() if state.time else "",
                "note": state.note,
            }
        )
    return pseudonymize_rows(rows, assign_study_pseudonyms(study)) if use_pseudonyms else rows


def export_results_table(
    study: Study,
    run: Run | None,
    target: Path,
    *,
    approved_only: bool = False,
    use_pseudonyms: bool = False,
    overwrite: bool = False,
) -> Task[list[Row]]:
    """Write the rows of `compute_results_table` to the .csv or .xlsx `target`, and return them."""
    check_suffix(target, TABLE_SUFFIXES)
    check_study_output(study, target, overwrite)
    rows = yield from compute_results_table(
        study, run, approved_only=approved_only, use_pseudonyms=use_pseudonyms
    )
    write_table(rows, target)
    return rows


def check_study_output(study: Study, target: Path, overwrite: bool) -> None:
    """Raise CoganError if `target` is an input or the key, or exists without `overwrite`."""
    if target.resolve() == get_key_path(study):
        raise CoganError(f"{target.name} is the study's pseudonym key. Choose another name.")
    check_output_paths([target], study.dataset.list_files(), overwrite)


def _list_column_suffixes(grid: Grid, with_interval: bool) -> list[str]:
    """Return what follows a structure's name: size, interval, diameter, mean and SD by channel."""
    size_column = SIZE_COLUMNS[get_size_unit(grid)]
    channels = [f"_channel_{index}" for index in range(grid.channel_count)]
    return [
        size_column,
        *(f"{size_column}_{limit}" for limit in ("low", "high") if with_interval),
        f"longest_{'' if grid.is_2d else 'axial_'}diameter_{grid.unit}",
        *(
            f"intensity_{statistic}{channel}"
            for channel in (channels if len(channels) > 1 else [""])
            for statistic in ("mean", "sd")
        ),
    ]


def _list_measurement_columns(
    study: Study, grids: Iterable[Grid], with_interval: bool
) -> list[str]:
    """Return each structure's columns. Grids with different units get separate ones."""
    suffixes = dict.fromkeys(
        suffix for grid in grids for suffix in _list_column_suffixes(grid, with_interval)
    )
    return [f"{structure.name}_{suffix}" for structure in study.structures for suffix in suffixes]


def _format_measurements(
    study: Study, case: Case, measurements: MaskMeasurements | None, quality: StudyQuality
) -> Row:
    if not measurements:
        return {}
    cells = {RATIO_COLUMN: measurements.cardiothoracic_ratio}
    suffixes = _list_column_suffixes(case.grid, with_interval=True)
    pairs = zip(study.structures, measurements.structures, strict=True)
    for class_index, (structure, measured) in enumerate(pairs, 1):
        interval = quality.get_size_interval(case.name, class_index, measured.size)
        intensities = itertools.chain.from_iterable(measured.intensities)
        values = measured.size, *interval, measured.diameter, *intensities
        for suffix, value in zip(suffixes, values, strict=False):
            cells[f"{structure.name}_{suffix}"] = value
    return cells

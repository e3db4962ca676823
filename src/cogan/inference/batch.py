"""Segmenting many images: a study's cases, or files."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from cogan.errors import CoganError
from cogan.evaluation.case_evaluation import Row
from cogan.evaluation.quality_rows import QUALITY_COLUMNS, build_quality_rows, describe_flags
from cogan.evaluation.report import write_csv
from cogan.evaluation.spreadsheet import check_suffix
from cogan.files import check_writable
from cogan.inference.missing import segment_missing_cases
from cogan.inference.segmentation import segment_scan
from cogan.io.archives import extract_archives
from cogan.io.case import Case
from cogan.io.formats import ImageSource, read_grid
from cogan.io.layouts.plain import find_scans, report_exclusions
from cogan.io.names import (
    assign_case_names,
    check_output_paths,
    find_common_directory,
    list_image_files,
)
from cogan.io.patients import PATIENT_TABLE_FILE
from cogan.io.scan import read_scan
from cogan.io.writing import get_mask_suffix, write_mask
from cogan.model.distributed import gather_items, get_rank, get_world_size, wait_for_all_ranks
from cogan.model.model import Model
from cogan.quality.assessment import assess_case
from cogan.study.runs import Run
from cogan.study.study import Study
from cogan.tasks import Problem, Task, process_items


def segment_study(study: Study, run: Run, cases: Sequence[Case] | None = None) -> Task[None]:
    """Store in `run` a prediction for each of `cases`, by default all, that has none."""
    return segment_missing_cases(study, run, study.cases.values() if cases is None else cases)


def segment_files(
    model: Model,
    input_paths: Sequence[Path],
    output_directory: Path,
    overwrite: bool = False,
    mask_format: str = "same",
    csv_path: Path | None = None,
) -> Task[list[Path]]:
    """Write one mask for each image, under the image's name and on its grid.

    Each flagged case is named in a `Problem` that is not a failure.

    Args:
        model: The model to apply.
        input_paths: Image files, directories or archives. Masks among them are skipped.
        output_directory: Where the masks are written.
        overwrite: Whether existing outputs are replaced. An input never is.
        mask_format: A key of `MASK_FORMATS`.
        csv_path: Receives the size, expected Dice and flags of each case and structure, if given.

    Returns:
        The written paths. Under torchrun, each rank writes and returns its own part.
    """
    check_writable(output_directory)
    if csv_path:
        _check_csv_path(csv_path, input_paths, overwrite)
    input_paths = yield from extract_archives([path.absolute() for path in input_paths])
    all_paths, root = list_image_files(input_paths), find_common_directory(input_paths)
    resolved_output = output_directory.resolve()
    is_output_nested = any(path.resolve() in resolved_output.parents for path in input_paths)
    explicit_paths = set(input_paths)

    def is_output(path: Path) -> bool:
        is_nested = is_output_nested and resolved_output in path.resolve().parents
        return is_nested and path not in explicit_paths

    paths = [path for path in all_paths if not is_output(path)]
    sources, mask_paths = yield from find_scans(
        paths, root, model.plan.channel_count, _has_channel_files(model, paths)
    )
    if explicit_masks := explicit_paths & mask_paths:
        yield from report_exclusions(dict.fromkeys(explicit_masks, "a mask is not a scan"), root)
    if not sources:
        raise CoganError(f"No images were found in {input_paths[0]}. Check the folder.")
    names = {sources[alias]: name for alias, name in assign_case_names(list(sources)).items()}
    targets = {
        source: output_directory / f"{name}{get_mask_suffix(source, mask_format)}"
        for source, name in names.items()
    }
    check_output_paths(list(targets.values()), paths, overwrite)
    wait_for_all_ranks()  # otherwise one rank's masks would fail another rank's check
    rows_by_case: list[list[Row]] = []
    frozen_model = model.freeze()

    def segment_source(source: ImageSource) -> Path:
        scan = read_scan(source, model.plan.get_prediction_plane(read_grid(source)))
        prediction = segment_scan(frozen_model, scan)
        write_mask(prediction.mask, model.structures, source, scan.plane, targets[source])
        assert prediction.evidence
        quality = assess_case(prediction.evidence, model.calibration)
        rows_by_case.append(
            build_quality_rows(names[source], scan.grid, prediction, model.structures, quality)
        )
        return targets[source]

    rank_sources = list(targets)[get_rank() :: get_world_size()]
    paths = yield from process_items("Segmenting", rank_sources, segment_source)
    for message in filter(None, map(describe_flags, rows_by_case)):
        yield Problem(message, is_failure=False)
    if csv_path:
        rows = gather_items([row for case_rows in rows_by_case for row in case_rows])
        if get_rank() == 0:
            write_csv(sorted(rows, key=lambda row: row["case"]), csv_path, QUALITY_COLUMNS)
    return paths


def _check_csv_path(csv_path: Path, input_paths: Sequence[Path], overwrite: bool) -> None:
    check_suffix(csv_path, [".csv"])  # which no image, mask or model file has
    directories = (path if path.is_dir() else path.parent for path in input_paths)
    patient_tables = [directory / PATIENT_TABLE_FILE for directory in directories]
    check_output_paths([csv_path], [*input_paths, *patient_tables], overwrite)
    check_writable(csv_path.parent)


def _has_channel_files(model: Model, paths: Sequence[Path]) -> bool:
    """Return whether `a_0000` and `a_0001` are the channels of one case, and not two cases."""
    with contextlib.suppress(CoganError):  # an unreadable file is reported when it is segmented
        return model.plan.channel_count > 1 and all(
            read_grid(p).channel_count == 1 for p in paths[:1]
        )
    return False

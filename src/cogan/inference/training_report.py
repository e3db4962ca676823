"""The report of a finished run, which may need its Dice on a few of its own labelled slices."""

from dataclasses import replace

import numpy as np

from cogan.inference.missing import Predictor
from cogan.io.structures import IGNORE
from cogan.quality.report import TrainingReport, build_training_report, is_known_to_be_usable
from cogan.study.annotations import SliceKey
from cogan.study.runs import Run
from cogan.study.split import TrainingSplit, add_approved_labels, subsample_items
from cogan.study.study import Study
from cogan.tasks import Task, process_items

MAX_CASE_COUNT, MAX_SLICE_COUNT = 6, 24


def report_training(study: Study, run: Run) -> Task[TrainingReport]:
    """Return how good the model of `run` is. Only a doubtful model is loaded, with torch."""
    names = [structure.name for structure in study.structures[: run.read_record().structure_count]]
    calibration, label_dice = run.read_calibration(), {}
    if not is_known_to_be_usable(calibration):
        dice_by_index = yield from _measure_label_dice(study, run)
        label_dice = {names[index]: dice for index, dice in dice_by_index.items()}
    report = build_training_report(names, calibration, label_dice)
    if calibration and run.read_record().is_warm_start and not report.failure:
        advice = "This was measured before the model was trained further. A new model renews it."
        return replace(report, advice=advice)
    return report


def _measure_label_dice(study: Study, run: Run) -> Task[dict[int, float]]:
    """Return the pooled Dice, by structure index, on a sample of the slices `run` trained on."""
    from cogan.inference.segmentation import segment_slice

    model, trained_keys = Predictor().load_model(run), run.read_record().label_ids
    split = yield from add_approved_labels(TrainingSplit.from_study(study))
    keys = [k for k, label in split.labels.items() if k in trained_keys and not label.is_empty]
    case_names = subsample_items(sorted({key.case_name for key in keys}), MAX_CASE_COUNT)
    keys = subsample_items([key for key in keys if key.case_name in case_names], MAX_SLICE_COUNT)
    overlaps, predicted_areas, true_areas = np.zeros((3, len(model.structures)))

    def add_slice(key: SliceKey) -> None:
        scan = split.read_scan(split.cases[key.case_name], key.plane)
        mask, label = segment_slice(model, scan, key.slice_index), split.read_mask(key)
        for index in range(len(model.structures)):
            if index + 1 not in split.labels[key].unknown_classes:
                predicted, true = (mask == index + 1) & (label != IGNORE), label == index + 1
                overlaps[index] += np.count_nonzero(predicted & true)
                predicted_areas[index] += np.count_nonzero(predicted)
                true_areas[index] += np.count_nonzero(true)

    yield from process_items("Checking the model", keys, add_slice)
    return {
        index: float(2 * overlaps[index] / (predicted_areas[index] + true_areas[index]))
        for index in np.flatnonzero(true_areas).tolist()
    }

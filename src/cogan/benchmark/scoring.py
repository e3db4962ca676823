"""Evaluation of one trained model on a study's held-out cases."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from torch import Tensor

from cogan.benchmark.storage import RunScores
from cogan.evaluation.case_evaluation import CaseEvaluation, Row
from cogan.evaluation.metrics import DEFAULT_TOLERANCE
from cogan.evaluation.statistics import CurveHistogram
from cogan.inference.probabilities import ProbabilityBatch
from cogan.inference.segmentation import segment_scan
from cogan.io.case import Case
from cogan.io.structures import IGNORE
from cogan.methods.catalog import METHODS
from cogan.model.model import Model
from cogan.model.preprocessing import resize_images
from cogan.study.study import Study
from cogan.tasks import Task, process_items
from cogan.training.image_cache import read_cached_inputs

FINAL_OUTPUT = "Final"


def list_test_cases(study: Study) -> list[Case]:
    """Return the held-out cases of `study` that have ground truth, sorted by name."""
    cases = (study.cases[name] for name in sorted(study.held_out_case_names))
    return [case for case in cases if study.get_annotated_structures(case)]


def score_model(study: Study, model: Model) -> Task[RunScores]:
    """Evaluate `model` on the test cases and on the labelled training slices of `study`."""
    test_curves = [CurveHistogram() for _ in study.structures]
    training_curves = [CurveHistogram() for _ in study.structures]
    rows_by_case = yield from process_items(
        "Scoring", list_test_cases(study), partial(score_case, study, model, test_curves)
    )
    for label in study.read_training_labels():
        inputs = read_cached_inputs(study, model.plan, [label.key])
        probabilities = model.average_generators(model.predict_generators(inputs))
        _update_curves(training_curves, study.labels.read_mask(label), probabilities[0])
    return RunScores(
        [row for rows in rows_by_case for row in rows],
        [curves.counts for curves in test_curves],
        [curves.counts for curves in training_curves],
    )


def score_case(
    study: Study, model: Model, curves: Sequence[CurveHistogram], case: Case
) -> list[Row]:
    """Return a row for each output and structure of `case`, and add its pixels to `curves`."""
    plane, structures = study.get_plane(case), study.structures
    ground_truth = study.dataset.read_mask(case, structures, plane)

    def add_batch(batch: ProbabilityBatch) -> None:
        for slice_index, probabilities in zip(batch.slice_indices, batch.ensemble, strict=True):
            _update_curves(curves, ground_truth[slice_index], probabilities)

    prediction = segment_scan(model, study.read_scan(case), add_batch)
    if len(model.generator_names) > 1:
        masks = {**prediction.generator_masks, FINAL_OUTPUT: prediction.mask}
    elif METHODS[model.method_name].paper == "diff-cogan":
        # That paper compares a single generator with Diff-CoGAN's generator of the same name.
        masks = {model.generator_names[0]: prediction.mask}
    else:
        masks = {FINAL_OUTPUT: prediction.mask}
    annotated_class_indices = [
        class_index
        for class_index, structure in enumerate(structures, 1)
        if structure in study.get_annotated_structures(case)
    ]
    return [
        {**row, "output": output, "missed": bool(row["true_size"] > 0 and not row["size"])}
        for output, mask in masks.items()
        for row in CaseEvaluation(
            case.name, case.grid, plane, structures, mask, ground_truth, annotated_class_indices
        ).rows(DEFAULT_TOLERANCE)
    ]


def _update_curves(
    curves: Sequence[CurveHistogram], ground_truth: np.ndarray, probabilities: Tensor
) -> None:
    """Add one slice: `ground_truth` is (H, W), and `probabilities` is (class_count, h, w)."""
    resized_probabilities = resize_images(probabilities[None], ground_truth.shape)[0].numpy()
    is_annotated = ground_truth != IGNORE
    for class_index, class_curves in enumerate(curves, 1):
        class_curves.add(
            resized_probabilities[class_index][is_annotated],
            ground_truth[is_annotated] == class_index,
        )

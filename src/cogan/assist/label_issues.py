"""Finding confirmed labels that a model strongly contradicts."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from cogan.io.structures import IGNORE
from cogan.model.model import Model
from cogan.study.annotations import SliceKey
from cogan.study.case_states import Status
from cogan.study.study import Study
from cogan.tasks import Task, process_items
from cogan.training.image_cache import read_cached_inputs

MAX_LABEL_PROBABILITY = 0.25  # a pixel is contradicted if every generator gives its label less
MIN_CONTRADICTED_FRACTION = 0.25
AREA_SMOOTHING_FRACTION = 0.15  # of the median area, so that a few pixels at a tip are no issue


@dataclass(frozen=True)
class LabelIssue:
    """A label that may be wrong."""

    key: SliceKey
    contradicted_fraction: float  # of the pixels that the label or the model marks
    reason: str


def find_label_issues(study: Study, model: Model) -> Task[list[LabelIssue]]:
    """Return the issues among the labels in the study's plane, the most contradicted first."""
    # A label that cannot be changed, or that an edit has superseded, needs no second look.
    frozen_names = study.states.read_case_names(Status.APPROVED, Status.EXCLUDED)
    superseded_ids = study.masks.read_superseded_label_ids()
    labels = {
        key: label
        for key, label in study.read_plane_labels().items()
        if key.case_name not in frozen_names and label.id not in superseded_ids
    }

    def count_pixels(key: SliceKey) -> tuple[SliceKey, int, int, int]:
        probabilities = model.predict_generators(read_cached_inputs(study, model.plan, [key]))[:, 0]
        # A partial label's background may be any structure that it does not cover.
        probabilities[:, 0] += probabilities[:, list(labels[key].unknown_classes)].sum(1)
        mask = torch.from_numpy(study.labels.read_mask(labels[key]))[None, None]
        mask = functional.interpolate(mask, probabilities.shape[-2:], mode="nearest-exact")[
            0, 0
        ].long()
        is_labelled = mask != IGNORE
        label_probability = probabilities.amax(0).gather(0, (mask * is_labelled)[None])[0]
        is_contradicted = (label_probability < MAX_LABEL_PROBABILITY) & is_labelled
        is_foreground = ((mask > 0) & is_labelled) | is_contradicted
        is_omitted = is_contradicted & (mask == 0)
        return key, int(is_contradicted.sum()), int(is_omitted.sum()), int(is_foreground.sum())

    counts = yield from process_items("Checking labels", labels, count_pixels)
    smoothing = AREA_SMOOTHING_FRACTION * float(
        np.median([area for *_, area in counts if area] or [1])
    )
    issues = [
        LabelIssue(
            key,
            contradicted_count / (foreground_count + smoothing),
            "may lack a part"
            if 2 * omitted_count > contradicted_count
            else "may mark the wrong thing",
        )
        for key, contradicted_count, omitted_count, foreground_count in counts
    ]
    issues = [issue for issue in issues if issue.contradicted_fraction > MIN_CONTRADICTED_FRACTION]
    return sorted(issues, key=lambda issue: -issue.contradicted_fraction)

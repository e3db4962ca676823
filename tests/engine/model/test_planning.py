import numpy as np
import pytest
from helpers import draw_disc

from cogan.model.planning import derive_plan
from cogan.study.split import TrainingSplit

SLICE_SHAPE = (48, 40)


def derive_test_plan(study, masks=None):
    """Return the plan for the labels in `masks` alone, or for all labels of `study`."""
    if masks:
        study.labels.confirm(masks)
    labels = [label for label in study.read_training_labels() if not masks or label.key in masks]
    return derive_plan(TrainingSplit.from_study(study).with_labels(labels), (8, 8), 13)


@pytest.mark.parametrize(("degrees", "expected"), [(10, 15), (180, 180)])
def test_derive_plan_takes_the_rotation_range_from_the_labels(study, degrees, expected):
    keys = [key for case in study.training_cases for key in study.list_slice_keys(case)]
    angles = np.radians(np.linspace(-degrees, degrees, len(keys)))
    masks = {
        key: draw_disc(SLICE_SHAPE, (24 + 11 * np.sin(angle), 20 + 11 * np.cos(angle)), 4)
        for key, angle in zip(keys, angles, strict=True)
    }
    assert derive_test_plan(study, masks).max_rotation_degrees == expected

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import build_test_method, draw_disc

from cogan.training.symmetry import find_mirrored_classes

SHAPE = (48, 64)


def find_classes(get_discs, patient_count=8, shift=0):
    """`get_discs` gives a patient's structures as (column offset, radius, intensity)."""
    images, labels = [], []
    for index in range(patient_count):
        column = 32 + shift * (-1) ** index
        discs = get_discs(index)
        masks = [draw_disc(SHAPE, (24, column + offset), radius) for offset, radius, _ in discs]
        image = 0.4 * draw_disc(SHAPE, (24, column), 22)
        images.append(image + sum(mask * disc[2] for mask, disc in zip(masks, discs, strict=True)))
        labels.append(255 * np.stack(masks))
    return find_mirrored_classes(np.stack(images), np.stack(labels), list("abcdefgh"))


@pytest.mark.parametrize("shift", [0, 9])
@pytest.mark.parametrize(
    ("get_discs", "expected"),
    [
        (lambda _: [(0, 5, 0.3)], (0, 1)),
        (lambda index: [(12 if index % 3 else -9, 4, 0.3)], (0, 1)),
        (lambda _: [(6, 5, 0.3)], None),
        (lambda _: [(-12, 4, 0.3), (0, 3, 0.5), (12, 4, 0.3)], (0, 3, 2, 1)),
        (lambda _: [(-12, 8, 0.3), (12, 4, 0.3)], None),
        (lambda _: [(-12, 5, 0.3), (12, 5, -0.15)], None),
        (lambda index: [(-4 + 8 * (-1) ** index, 3, 0.3), (4 + 8 * (-1) ** index, 3, 0.3)], None),
    ],
    ids=["central", "lesion", "one-sided", "pair", "unequal sizes", "unequal tissue", "ordered"],
)
def test_find_mirrored_classes_mirrors_only_symmetric_anatomy(get_discs, expected, shift):
    assert find_classes(get_discs, shift=shift) == expected


def test_find_mirrored_classes_needs_five_patients():
    assert find_classes(lambda _: [(0, 5, 0.3)], patient_count=4) is None


def test_mirrored_samples_keep_each_class_on_its_own_side(study):
    study.add_structure("right")
    sampler = build_test_method(study, "unet").sampler
    pool = sampler._labelled[0]
    soft_labels, middle = torch.zeros_like(pool.soft_labels), pool.images.shape[3] // 2
    soft_labels[:, 0, :, :middle] = soft_labels[:, 1, :, middle:] = 255
    images = (soft_labels[:, :1] / 255).expand_as(pool.images)
    changes = {"images": images, "soft_labels": soft_labels, "mirrored_classes": (0, 2, 1)}
    sampler.set_labelled_pool(replace(pool, unknown=None, **changes))
    images, targets, _ = sampler.sample_batch(40)
    mean_columns = (targets.sum(2) @ torch.arange(2.0 * middle)[: targets.shape[3]]) / targets.sum(
        (2, 3)
    )
    assert (mean_columns[:, 1] < mean_columns[:, 2]).all()
    brightness = (images[:, :1] * targets).sum((2, 3))
    assert 10 <= (brightness[:, 2] > brightness[:, 1]).sum() <= 30

import numpy as np
import pytest
from helpers import draw_disc
from scipy import ndimage

from cogan.editing.region_growing import grow_region
from cogan.evaluation.metrics import compute_dice
from cogan.io.layouts import find_dataset
from cogan.io.scan import read_scan
from cogan.tasks import finish

SHAPE = (60, 60)


def test_grow_region_reaches_edge_and_keeps_other_classes():
    disc = draw_disc(SHAPE, (30, 30), 14)
    image = 100 * disc + np.random.default_rng(0).normal(0, 8, SHAPE)
    mask = draw_disc(SHAPE, (28, 33), 1) + 2 * draw_disc(SHAPE, (5, 5), 3)
    grown = grow_region(mask, 1, image, (-20, 120))
    assert compute_dice(grown == 1, disc) > 0.93
    assert np.array_equal(grown == 2, mask == 2)


def test_grow_region_stays_out_of_region_with_negative_scribble():
    left, right = draw_disc(SHAPE, (30, 20), 11), draw_disc(SHAPE, (30, 40), 11)
    image, seed = 100 * (left | right), draw_disc(SHAPE, (30, 18), 1)
    assert grow_region(seed, 1, image, (0, 100))[:, 34:].any()
    grown = grow_region(seed, 1, image, (0, 100), excluded=draw_disc(SHAPE, (30, 42), 1) > 0)
    assert not grown[:, 34:].any()
    assert compute_dice(grown, left) > 0.9


@pytest.mark.slow
def test_grow_region_segments_real_spleens_from_scribble(real_data):
    dataset, scores = finish(find_dataset(real_data / "CHAOS_T2")), []
    for case in dataset.cases[:8]:
        scan = read_scan(dataset.get_source(case))
        truth = dataset.read_mask(case, dataset.structures[3:], "axial")
        slice_index = truth.sum((1, 2)).argmax()
        distance = ndimage.distance_transform_edt(truth[slice_index])
        scribble = (distance > 0.8 * distance.max()).astype(np.uint8)
        grown = grow_region(scribble, 1, scan.pixels[0, slice_index], scan.intensity_ranges[0])
        scores.append(compute_dice(grown, truth[slice_index]))
    assert np.median(scores) > 0.88

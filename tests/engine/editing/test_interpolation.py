import numpy as np
import pytest

from cogan.editing.interpolation import interpolate_corrections

KEYS = [2, 5, 9]
SLICES, ROWS, COLUMNS = np.indices((12, 64, 96))
IS_AFFECTED = (SLICES >= 2) & (SLICES <= 9)


def create_tube(row, column, radius):
    return np.hypot(ROWS - row, COLUMNS - column) < radius


ORGAN = create_tube(28 + SLICES / 2, 30, np.sqrt(400 - 6 * (SLICES - 5.5) ** 2))
VESSEL = create_tube(8 + 4 * SLICES, 80, 4)  # no overlap between key slices


def correct_keys(truth, original, image=None):
    original = original.astype(np.uint8)
    label_map = original.copy()
    label_map[KEYS] = truth[KEYS]
    interpolate_corrections(label_map, original, 1, 0, KEYS, (4, 1, 1), image).write_into(label_map)
    assert np.array_equal(label_map[KEYS], truth[KEYS])
    assert np.array_equal(label_map[~IS_AFFECTED], original[~IS_AFFECTED])
    return label_map == 1


def compute_dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


@pytest.mark.parametrize(
    ("truth", "error"),
    [
        (ORGAN, ORGAN),
        (ORGAN, ORGAN & (COLUMNS > 30)),
        (ORGAN, create_tube(30, 50, 11) & ~ORGAN),
        (ORGAN | VESSEL, VESSEL),
        (ORGAN | VESSEL, ORGAN | VESSEL),
        (ORGAN, VESSEL),
        (ORGAN & False, VESSEL),
        (ORGAN, VESSEL | (ORGAN & (ROWS < 25))),
    ],
)
def test_interpolate_corrections_repairs_8_slices_from_3(truth, error):
    original = truth ^ (error & IS_AFFECTED)
    is_changed = correct_keys(truth, original) != original
    assert compute_dice(is_changed, error & IS_AFFECTED) > 0.93
    assert (is_changed & error & VESSEL).sum() >= 0.9 * (error & IS_AFFECTED & VESSEL).sum()


def test_interpolate_corrections_keeps_what_was_right():
    detail = (SLICES == 7) & (create_tube(30, 10, 6) | create_tube(10, 85, 5))
    truth = ORGAN | detail
    result = correct_keys(truth, truth & ~(IS_AFFECTED & (COLUMNS > 35) & (COLUMNS < 60)))
    assert np.array_equal(result[..., :25], truth[..., :25])
    assert np.array_equal(result[..., 60:], truth[..., 60:])


def test_interpolate_corrections_keeps_slices_that_need_no_correction():
    original = ORGAN & ~(np.isin(SLICES, KEYS) & (COLUMNS > 30))
    assert np.array_equal(correct_keys(ORGAN, original), ORGAN)


def test_interpolate_corrections_follows_the_image():
    truth = create_tube(32, 40, np.array([9, 9, 10, 17, 18, 18, 18, 18, 17, 10, 9, 9])[SLICES])
    image = truth + np.random.default_rng(0).normal(0, 0.2, truth.shape)
    plain, guided = (correct_keys(truth, truth & ~IS_AFFECTED, i) for i in (None, image))
    assert (guided != truth).sum() < 0.2 * (plain != truth).sum()


def test_interpolate_corrections_handles_a_structure_that_fills_the_slices():
    truth, original = np.ones((12, 7, 1), np.uint8), np.zeros((12, 7, 1), np.uint8)
    label_map = truth * np.isin(np.arange(12), KEYS)[:, None, None]
    edit = interpolate_corrections(label_map, original, 1, 0, KEYS, (4, 9, 1), truth)
    edit.write_into(label_map)
    assert label_map[2:10].all()

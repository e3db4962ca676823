import numpy as np
import pytest
from helpers import draw_disc
from prompt_helpers import StandInModel

from cogan.evaluation.metrics import compute_dice
from cogan.prompts.crops import select_crop
from cogan.prompts.inputs import Box, Point, Scribble, SliceImage
from cogan.prompts.segmenter import PromptSegmenter

SHAPE = (100, 120)
LEFT, RIGHT = (draw_disc(SHAPE, center, 18) > 0 for center in ((50, 30), (50, 85)))
IMAGE = SliceImage(100.0 * LEFT + 200.0 * RIGHT, (0, 200))
EMPTY = np.zeros(SHAPE, np.uint8)


@pytest.fixture
def segmenter():
    return PromptSegmenter(StandInModel())


@pytest.mark.parametrize(
    "prompt", [Box((70, 10), (30, 50)), Point((50, 30)), Scribble(((45, 25), (55, 35)))]
)
def test_apply_prompts_segments_structure_and_protects_others(segmenter, prompt):
    other = draw_disc(SHAPE, (38, 30), 4) > 0
    result = segmenter.apply_prompts(IMAGE, 2 * other.astype(np.uint8), 1, [prompt])
    assert compute_dice(result == 1, LEFT & ~other) > 0.97
    assert np.array_equal(result == 2, other)


def test_apply_prompts_click_changes_only_what_it_touches(segmenter):
    rough_left = np.roll(LEFT, 3, axis=0)
    added = segmenter.apply_prompts(IMAGE, rough_left.astype(np.uint8), 1, [Point((50, 85))])
    assert np.array_equal(added[:, :60], rough_left[:, :60])
    assert compute_dice(added[:, 60:], RIGHT[:, 60:]) > 0.97
    mask = (rough_left | draw_disc(SHAPE, (50, 85), 9)).astype(np.uint8)
    removed = segmenter.apply_prompts(IMAGE, mask, 1, [Point((50, 85), is_positive=False)])
    assert np.array_equal(removed, rough_left)


def test_apply_prompts_box_replaces_only_components_inside_it(segmenter):
    mask = (np.roll(LEFT, 6, axis=0) | RIGHT).astype(np.uint8)
    result = segmenter.apply_prompts(IMAGE, mask, 1, [Box((30, 10), (70, 50))])
    assert compute_dice(result[:, :60], LEFT[:, :60]) > 0.97
    assert np.array_equal(result[:, 60:], RIGHT[:, 60:])


@pytest.mark.parametrize("prompt", [Point((-5, 30)), Box((-9, -9), (-3, -3)), Point((50, 500))])
def test_apply_prompts_ignores_prompt_outside_slice(segmenter, prompt):
    assert not segmenter.apply_prompts(IMAGE, EMPTY, 1, [prompt]).any()


def test_encode_slice_is_reused_until_display_range_changes(segmenter):
    segmenter.encode_slice(IMAGE)
    segmenter.apply_prompts(SliceImage(IMAGE.pixels.copy(), (0, 200)), EMPTY, 1, [Point((50, 30))])
    assert segmenter.loaded_model.encoding_count == 1
    wide = segmenter.apply_prompts(SliceImage(IMAGE.pixels, (0, 9000)), EMPTY, 1, [Point((50, 30))])
    assert segmenter.loaded_model.encoding_count == 2
    assert wide.all()


def test_select_crop_contains_region_and_zooms_in_on_small_ones():
    rng = np.random.default_rng(0)
    for _ in range(100):
        shape = tuple(rng.integers(200, 400, 2).tolist())
        radius = rng.choice([2, 10, 30, 90])
        region = draw_disc(shape, rng.integers(0, shape), radius) > 0
        crop = select_crop(region)
        assert region[crop.bounding_box].shape == crop.shape
        assert region[crop.bounding_box].sum() == region.sum()
        assert radius > 10 or crop.shape[0] <= shape[0] / 3

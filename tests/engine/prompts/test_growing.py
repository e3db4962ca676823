import numpy as np
import pytest

from cogan.prompts.growing import apply_prompts
from cogan.prompts.inputs import Box, Point, Scribble, SliceImage

ORGAN, NEIGHBOR = np.s_[15:45, 10:40], np.s_[24:36, 40:58]
PIXELS = np.zeros((64, 64))
PIXELS[ORGAN], PIXELS[NEIGHBOR] = 100, 80
IMAGE = SliceImage(PIXELS, (0, 100))


@pytest.mark.parametrize("prompt", [Point((30, 25)), Box((13, 8), (46, 40))])
def test_apply_prompts_adds_the_region_and_keeps_the_rest(prompt):
    mask = np.zeros(PIXELS.shape, np.uint8)
    mask[55:60, 2:8], mask[15:20, 10:15] = 1, 2
    result = apply_prompts(IMAGE, mask, 1, [prompt])
    assert (result[ORGAN] > 0).mean() > 0.9
    assert np.array_equal(result[mask > 0], mask[mask > 0])


@pytest.mark.parametrize("earlier_prompts", [[], [Point((30, 25))]])
def test_apply_prompts_removes_a_leak_from_a_negative_scribble(earlier_prompts):
    leaked = (PIXELS > 0).astype(np.uint8)
    scribble = Scribble(((30, 46), (30, 54)), is_positive=False)
    result = apply_prompts(IMAGE, leaked, 1, [*earlier_prompts, scribble])
    assert result[ORGAN].mean() > 0.9 and result[NEIGHBOR].mean() < 0.15
    assert (result <= leaked).all()

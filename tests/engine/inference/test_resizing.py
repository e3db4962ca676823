import numpy as np
import pytest
import torch

from cogan.inference.resizing import convert_to_mask
from cogan.model.preprocessing import resize_images


@pytest.mark.parametrize("size", [(12, 16), (50, 37), (7, 9), (30, 9), (5, 40), (1, 1)])
@pytest.mark.parametrize("background_bias", [0, 8, 99])
def test_convert_to_mask_equals_the_argmax_of_the_whole_resized_map(size, background_bias):
    logits = 3 * torch.randn(6, 4, 12, 16, generator=torch.Generator().manual_seed(0))
    logits[:, 0] += background_bias
    probabilities = logits.softmax(1)
    expected = resize_images(probabilities, size).argmax(1)
    np.testing.assert_array_equal(convert_to_mask(probabilities, size), expected)

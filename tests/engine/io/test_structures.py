import itertools

import numpy as np
from skimage.color import deltaE_ciede2000, rgb2lab

from cogan.io.structures import PALETTE, get_structure_color, get_structure_rgb


def test_get_structure_color_distinguishes_20_structures():
    assert tuple(map(get_structure_color, range(1, 8))) == PALETTE
    colors = rgb2lab(np.array([get_structure_rgb(index) for index in range(1, 21)]) / 255)
    assert min(deltaE_ciede2000(*pair) for pair in itertools.combinations(colors, 2)) > 19

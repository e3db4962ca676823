import numpy as np
import pytest
from helpers import draw_disc, save_image, save_volume
from scipy import ndimage

from cogan.errors import CoganError
from cogan.io.formats import read_grid
from cogan.io.masks import read_label_map
from cogan.io.phantoms import generate_phantom

DISC = draw_disc((60, 60), (30, 28), 18)


def read_mask(path, like=None):
    grid = read_grid(like or path)
    return read_label_map(path, grid, grid.resolve_plane(None))


def test_read_label_map_rounds_floats(tmp_path):
    stored = np.resize(np.float32([0, 0.9882, 2.0235]), (3, 3, 3))
    assert set(read_mask(save_volume(tmp_path / "m.nii", stored)).flat) == {0, 1, 2}


@pytest.mark.parametrize(
    "stored",
    [
        DISC * 255,
        ndimage.gaussian_filter(DISC * 255, 1),
        np.dstack([DISC * 255, DISC * 0, DISC * 0]),
        np.dstack([DISC * 0, DISC * 0, DISC * 0, DISC * 255]),
        DISC.astype(bool),
        DISC * np.uint8([254, 255] * 30),
    ],
    ids=["hard", "soft", "red", "black on transparent", "one bit", "nearly white"],
)
def test_read_label_map_reads_a_binary_image_as_one_structure(tmp_path, stored):
    mask = read_mask(save_image(tmp_path / "m.png", stored))
    assert mask.max() == 1
    assert np.count_nonzero(mask[0] != DISC) <= 8


def test_read_label_map_thresholds_few_antialiased_levels(tmp_path):
    large = draw_disc((120, 120), (60, 56), 36).reshape(60, 2, 60, 2).mean((1, 3))
    assert (
        read_mask(save_image(tmp_path / "m.png", (large * 255).round().astype(np.uint8))).max() == 1
    )


def test_read_label_map_thresholds_enlarged_soft_edges(tmp_path):
    stored = ndimage.gaussian_filter(DISC * 255, 1).repeat(3, 0).repeat(3, 1)
    assert np.array_equal(read_mask(save_image(tmp_path / "m.png", stored))[0], stored > 127)


def test_read_label_map_keeps_gray_regions_as_labels(tmp_path):
    stored = np.repeat(np.uint8([0, 85, 170, 255]), 100).reshape(20, 20)
    assert set(read_mask(save_image(tmp_path / "m.png", stored)).flat) == {0, 85, 170, 255}


def test_read_label_map_rejects_an_image(tmp_path):
    with pytest.raises(CoganError, match=r"ct\.nii is not a mask"):
        read_mask(save_volume(tmp_path / "ct.nii", generate_phantom(0)[0]))
    noise = np.random.default_rng(0).integers(0, 120, (50, 50), np.uint8)
    with pytest.raises(CoganError, match="is not a mask"):
        read_mask(save_image(tmp_path / "x.png", noise))


@pytest.mark.parametrize(
    ("shape", "shift", "cause"), [((4, 4, 5), 0, "4 × 4 × 5"), ((4, 4, 4), 10, "10.0 mm away")]
)
def test_read_label_map_rejects_another_grid(tmp_path, shape, shift, cause):
    image = save_volume(tmp_path / "a.nii", np.zeros((4, 4, 4), np.uint8))
    mask = save_volume(
        tmp_path / "m.nii", np.ones(shape, np.uint8), np.eye(4) + shift * np.eye(4, k=3)
    )
    with pytest.raises(CoganError, match=rf"m\.nii is on a different grid.*{cause}"):
        read_mask(mask, image)

import numpy as np
import pytest
from helpers import save_volume
from PIL import Image

from cogan.benchmark.protocols import PROTOCOLS
from cogan.benchmark.slices import write_slices
from cogan.io.layouts import find_dataset
from cogan.tasks import finish


@pytest.mark.parametrize("axis_signs", [(1, 1), (-1, 1), (1, -1)])
def test_write_slices_crops_left_posterior_quadrant_in_any_orientation(tmp_path, axis_signs):
    ras_mask = np.zeros((32, 32, 5), np.uint8)
    ras_mask[2:6, 4:12, 1:3] = 1
    for name, volume in (("images", 500.0 * ras_mask - 100), ("masks/spleen", ras_mask)):
        stored_volume = volume[:: axis_signs[0], :: axis_signs[1]].copy()
        save_volume(tmp_path / "data" / name / "a.nii", stored_volume, np.diag([*axis_signs, 5, 1]))
    dataset = finish(find_dataset(tmp_path / "data"))
    slice_dataset = finish(write_slices(dataset, PROTOCOLS["spleen"], tmp_path / "slices"))
    assert [case.name for case in slice_dataset.cases] == ["a/001", "a/002"]
    image, mask = (
        np.asarray(Image.open(tmp_path / "slices" / name / "a" / "001.png"))
        for name in ("images", "masks")
    )
    assert (mask.shape, np.count_nonzero(mask)) == ((128, 128), 32 * 8 * 8)
    assert np.mean((image > 32767) == (mask > 0)) > 0.99

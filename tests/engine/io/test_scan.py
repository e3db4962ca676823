import numpy as np
import pytest
from helpers import save_volume

from cogan.io.scan import read_scan


def test_get_display_range_ignores_nan_and_outliers(tmp_path):
    stored = np.random.default_rng(0).uniform(0, 100, (20, 20, 20)).astype(np.float32)
    stored[0, 0, :2] = np.nan, 1e9
    scan = read_scan(save_volume(tmp_path / "a.nii", stored))
    assert np.isfinite(scan.pixels).all()
    assert scan.get_display_range() == pytest.approx((0, 100), abs=2)
    low, high = read_scan(save_volume(tmp_path / "b.nii", stored[1:] * 0)).get_display_range()
    assert low < high

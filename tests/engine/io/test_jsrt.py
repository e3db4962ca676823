import numpy as np
import pytest

from cogan.errors import CoganError
from cogan.io.scan import read_scan


def test_read_scan_decodes_big_endian_and_inverts(tmp_path):
    stored = np.full((2048, 2048), 4095, ">u2")
    stored[0, 5] = 95
    stored.tofile(tmp_path / "JPCLN001.IMG")
    scan = read_scan(tmp_path / "JPCLN001.IMG")
    assert (scan.pixels[0, 0, 0, 5], scan.pixels.sum()) == (4000, 4000)
    assert scan.spacing[1:] == pytest.approx((0.175, 0.175))
    stored[:100].tofile(tmp_path / "short.IMG")
    with pytest.raises(CoganError, match=r"short\.IMG.*8,388,608"):
        read_scan(tmp_path / "short.IMG")

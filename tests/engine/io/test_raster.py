import numpy as np
import pytest
from helpers import save_image
from PIL import Image

from cogan.io.scan import read_scan

GRAY = np.arange(200, dtype=np.uint8).reshape(10, 20)


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA", "LA"])
def test_read_scan_converts_every_png_mode_to_gray(tmp_path, mode):
    Image.fromarray(GRAY).convert(mode).save(tmp_path / "a.png")
    assert np.array_equal(read_scan(tmp_path / "a.png").pixels[0, 0], GRAY)


def test_read_scan_keeps_16_bits_and_applies_palettes(tmp_path):
    gray_16_bit = GRAY.astype(np.uint16) * 257
    assert np.array_equal(
        read_scan(save_image(tmp_path / "a.png", gray_16_bit)).pixels[0, 0], gray_16_bit
    )
    inverted = Image.fromarray(255 - GRAY)
    inverted.putpalette([255 - n for n in range(256) for _ in "rgb"])
    inverted.save(tmp_path / "b.png")
    assert np.array_equal(read_scan(tmp_path / "b.png").pixels[0, 0], GRAY)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
def test_read_scan_applies_exif_orientation(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(GRAY)).save(tmp_path / name, exif=exif, quality=100)
    scan = read_scan(tmp_path / name)
    assert scan.grid.shape == (1, 10, 20)
    assert np.allclose(scan.pixels[0, 0], GRAY, atol=3)

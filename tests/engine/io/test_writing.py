import subprocess
import sys

import numpy as np
import pytest
from cases import BINARY_VOLUME, VOLUME, posix_only
from dicoms import save_series
from helpers import save_volume

from cogan.errors import CoganError
from cogan.io.formats import ImageSource
from cogan.io.scan import read_scan
from cogan.io.structures import IGNORE, Structure, enumerate_structures
from cogan.io.writing import get_mask_suffix, write_mask


@pytest.mark.slow
@posix_only
def test_write_mask_raises_and_keeps_target_on_a_full_disk(tmp_path):
    script = """
import resource, sys
from pathlib import Path
from cogan.io.scan import read_scan
from cogan.io.structures import enumerate_structures
from cogan.io.writing import write_mask
image, structures = Path(sys.argv[1]), enumerate_structures("a")
mask, limits = read_scan(image, "axial").pixels[0], resource.getrlimit(resource.RLIMIT_FSIZE)
for suffix in (".nii", ".nii.gz", ".nrrd", ".mha", ".seg.nrrd"):
    write_mask(mask, structures, image, "axial", target := image.with_name("mask" + suffix))
    expected = target.read_bytes()
    for size in (0, len(expected) // 2, len(expected) - 5):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        try:
            write_mask(mask, structures, image, "axial", target)
        except OSError:
            print(target.read_bytes() == expected)
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
"""
    image = save_volume(tmp_path / "image.nii", BINARY_VOLUME)
    process = subprocess.run([sys.executable, "-c", script, image], capture_output=True, text=True)
    assert process.stdout.split() == ["True"] * 15, process.stderr
    assert len(list(tmp_path.iterdir())) == 6


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a.NII.GZ", ".NII.GZ"),
        ("a.nii", ".nii"),
        ("a.mhd", ".mha"),
        ("a.nhdr", ".nrrd"),
        ("a.jpg", ".png"),
        ("a.IMG", ".png"),
        ("a.seg.nrrd", ".nii.gz"),
    ],
)
def test_get_mask_suffix_follows_the_image_format(tmp_path, name, expected):
    assert get_mask_suffix(ImageSource((tmp_path / name,))) == expected


def test_get_mask_suffix_detects_a_dicom_volume_with_the_jsrt_suffix(tmp_path):
    files = [
        path.rename(path.with_suffix(".img")) for path in save_series(tmp_path, VOLUME, np.eye(4))
    ]
    assert get_mask_suffix(ImageSource(tuple(files))) == ".nii.gz"


@pytest.mark.parametrize("name", ["m.png", "m.jpg", "m.mhd", "m.img", "m.seg.dcm", "m.txt"])
def test_write_mask_rejects_a_format_that_cannot_store_the_volume(tmp_path, name):
    image = save_volume(tmp_path / "a.nii", BINARY_VOLUME.T)
    with pytest.raises(CoganError, match=f"cannot be saved as {name}"):
        write_mask(BINARY_VOLUME, enumerate_structures("a"), image, "axial", tmp_path / name)
    assert list(tmp_path.iterdir()) == [image]


def test_write_mask_stores_ignore_as_background(tmp_path):
    image = save_volume(tmp_path / "a.nii", BINARY_VOLUME.T)
    mask = np.where(BINARY_VOLUME, 1, IGNORE).astype(np.uint8)
    write_mask(mask, [Structure(3, "a")], image, "axial", tmp_path / "m.nii")
    assert np.array_equal(read_scan(tmp_path / "m.nii").pixels[0], 3 * BINARY_VOLUME)

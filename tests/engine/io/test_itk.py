from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from cases import BINARY_VOLUME, VOLUME, save_nrrd
from helpers import build_oblique_affine, save_volume

from cogan.errors import CoganError
from cogan.inference.batch import segment_files
from cogan.io.formats import read_pixels
from cogan.io.masks import read_header_structures
from cogan.io.scan import read_scan
from cogan.io.structures import Structure, enumerate_structures
from cogan.io.writing import write_mask
from cogan.model.serialization import load_model
from cogan.tasks import finish


@pytest.fixture
def ascii_only_itk(monkeypatch):
    """Simulate SimpleITK on Windows, which opens neither a non-ASCII path nor such a data file."""

    def check_path(path):
        header = Path(path).read_bytes() if Path(path).suffix in (".mhd", ".nhdr") else b""
        if not (str(path).isascii() and header.isascii()):
            raise RuntimeError(f"cannot open {path}")

    def wrap_with_check(owner, name, path_index):
        original = getattr(owner, name)

        def call(*arguments, **options):
            check_path(arguments[path_index])
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, call)

    wrap_with_check(sitk, "ReadImage", 0)
    wrap_with_check(sitk, "WriteImage", 1)
    wrap_with_check(sitk.ImageFileReader, "SetFileName", 1)


@pytest.mark.parametrize("suffix", [".nrrd", ".nhdr", ".mha", ".mhd"])
@pytest.mark.parametrize("name", ["Müller/scan", "肝臓 1", "data/é"])
def test_write_mask_round_trips_on_non_ascii_paths(tmp_path, request, name, suffix):
    (image := tmp_path / f"{name}{suffix}").parent.mkdir(exist_ok=True)
    sitk.WriteImage(sitk.GetImageFromArray(BINARY_VOLUME), image, useCompression=True)
    if name == "data/é":  # only the name of the data file stays non-ASCII
        image = image.rename(image.with_stem("scan"))
    request.getfixturevalue("ascii_only_itk")
    assert np.array_equal(read_pixels(image)[..., 0].T, BINARY_VOLUME)
    target = tmp_path / "größe" / f"ß{'.mha' if 'm' in suffix else '.nrrd'}"
    write_mask(BINARY_VOLUME, enumerate_structures("a"), image, "axial", target)
    assert np.array_equal(read_pixels(target)[..., 0].T, BINARY_VOLUME)


@pytest.mark.parametrize("field", ["LIST\né0.raw\né1.raw", "é%d.raw 0 1 1"])
def test_read_pixels_finds_non_ascii_slice_files(tmp_path, ascii_only_itk, field):
    for index in range(2):
        BINARY_VOLUME[index].tofile(tmp_path / f"é{index}.raw")
    header = "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 14 12 2\nencoding: raw\ndata file: "
    (path := tmp_path / "scan.nhdr").write_bytes(f"{header}{field}\n".encode())
    assert np.array_equal(read_pixels(path)[..., 0].T, BINARY_VOLUME[:2])


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".nrrd", ".nhdr", ".mha", ".mhd"])
def test_segment_files_gives_the_same_mask_as_for_nifti(tmp_path, model_directory, suffix):
    twin = save_volume(tmp_path / "in" / "twin.nii", VOLUME, build_oblique_affine())
    path = tmp_path / "in" / f"é 1.2{suffix}"
    if suffix == ".nrrd":
        save_nrrd(path, VOLUME, build_oblique_affine())
    else:
        sitk.WriteImage(sitk.ReadImage(twin), path)
    assert np.array_equal(read_scan(path).pixels, read_scan(twin).pixels)
    actual, reference = sorted(
        finish(segment_files(load_model(model_directory), [path.parent], tmp_path / "out")),
        reverse=True,
    )
    sitk.WriteImage(sitk.ReadImage(actual), tmp_path / "converted.nii")
    converted, expected = nib.load(tmp_path / "converted.nii"), nib.load(reference)
    assert np.allclose(converted.affine, build_oblique_affine(), atol=1e-4)
    assert np.array_equal(converted.dataobj, expected.dataobj)
    assert read_header_structures(actual) == (Structure(1, "synthetic organ"),)


@pytest.mark.parametrize("suffix", [".nrrd", ".mha"])
@pytest.mark.parametrize("compressed", [False, True])
def test_read_scan_names_a_truncated_file(tmp_path, suffix, compressed):
    sitk.WriteImage(sitk.GetImageFromArray(VOLUME), path := tmp_path / f"a{suffix}", compressed)
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(CoganError, match=f"a{suffix} cannot be read"):
        read_scan(path)

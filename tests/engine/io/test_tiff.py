import json

import numpy as np
import pytest
import tifffile
from PIL import Image

from cogan.errors import CoganError
from cogan.io.formats import read_grid
from cogan.io.layouts import find_dataset
from cogan.io.masks import read_label_map
from cogan.io.scan import read_scan
from cogan.io.structures import enumerate_structures
from cogan.io.writing import get_mask_suffix, write_mask
from cogan.study.create import create_study
from cogan.study.export import export_dataset
from cogan.tasks import finish

STACK = np.arange(5 * 6 * 7, dtype=np.uint16).reshape(5, 6, 7) * 300
LABELS = np.zeros(STACK.shape, np.uint8)
LABELS[1:4, 1:3, 2:5], LABELS[2:4, 4, 1:3] = 1, 2


def save_with_pillow(path, stack):
    first, *others = map(Image.fromarray, stack)
    first.save(path, save_all=True, append_images=others, compression="tiff_lzw")


def save_page_by_page(path, stack):
    for page in stack:
        tifffile.imwrite(path, page, append=True)


def save_with_sidecar(path, stack):
    tifffile.imwrite(path, stack)
    path.with_name("a.json").write_text(json.dumps({"spacing": [5, 2, 0.5]}))


def save_for_imagej(path, stack):
    metadata = {"axes": "ZYX", "spacing": 5, "unit": "mm"}
    tifffile.imwrite(path, stack, imagej=True, resolution=(2, 0.5), metadata=metadata)


def save_as_ome(path, stack):
    sizes = {"PhysicalSizeZ": 5000, "PhysicalSizeY": 2000, "PhysicalSizeX": 500}
    tifffile.imwrite(path, stack, ome=True, metadata={"axes": "ZYX"} | sizes)


@pytest.mark.parametrize(
    ("save", "spacing"),
    [(save, None) for save in (tifffile.imwrite, save_with_pillow, save_page_by_page)]
    + [(save, (5, 2, 0.5)) for save in (save_with_sidecar, save_for_imagej, save_as_ome)],
)
def test_read_scan_reads_a_stack_as_a_volume(tmp_path, save, spacing):
    save(path := tmp_path / "a_0000.tif", STACK)
    scan = read_scan(path, "axial")
    assert np.array_equal(scan.pixels, [STACK])
    assert (scan.spacing, scan.grid.unit) == (spacing or (1, 1, 1), "mm" if spacing else "pixels")


@pytest.mark.parametrize("mask_format", ["same", "seg-nrrd"])
def test_write_mask_round_trips_on_a_stack(tmp_path, mask_format):
    save_for_imagej(tmp_path / "a.tif", STACK)
    scan = read_scan(tmp_path / "a.tif")
    target = tmp_path / f"mask{get_mask_suffix(scan.source, mask_format)}"
    write_mask(LABELS, enumerate_structures("ab"), scan.source, "axial", target)
    assert np.array_equal(read_label_map(target, scan.grid, "axial"), LABELS)


@pytest.mark.parametrize("mask", [LABELS, np.uint8([(0, 0, 0), (99, 0, 0), (0, 99, 0)])[LABELS]])
def test_export_dataset_keeps_every_slice_of_a_stack_without_spacing(tmp_path, mask):
    (data := tmp_path / "data").mkdir()
    tifffile.imwrite(data / "a.tif", STACK)
    tifffile.imwrite(data / "a_mask.tif", mask)
    study = finish(create_study(tmp_path / "study", finish(find_dataset(data))))
    exported = finish(find_dataset(finish(export_dataset(study, tmp_path / "export", "nnunet"))))
    assert np.array_equal(exported.read_mask(*exported.cases, exported.structures, "axial"), LABELS)


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("picture", [STACK[0], STACK, STACK[0].astype(np.uint8)])
def test_read_scan_inverts_white_as_zero(tmp_path, picture, byte_order):
    tifffile.imwrite(tmp_path / "a.tif", ~picture, photometric="miniswhite", byteorder=byte_order)
    assert np.array_equal(read_scan(tmp_path / "a.tif").pixels.squeeze(), picture)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_read_scan_orients_white_as_zero_like_other_pictures(tmp_path, orientation):
    tags = [(274, "H", 1, orientation)]
    tifffile.imwrite(tmp_path / "a.tif", STACK[0], extratags=tags)
    tifffile.imwrite(tmp_path / "b.tif", ~STACK[0], photometric="miniswhite", extratags=tags)
    scans = [read_scan(path) for path in tmp_path.iterdir()]
    assert np.array_equal(scans[0].pixels, scans[1].pixels)
    assert scans[0].grid.shape == scans[1].grid.shape == scans[0].shape


@pytest.mark.parametrize(
    "stored", [LABELS[2] > 0, LABELS[2] == 0, (LABELS[2] == 0) * np.uint8(255)]
)
def test_read_label_map_finds_the_background_of_white_as_zero(tmp_path, stored):
    tifffile.imwrite(path := tmp_path / "a.tif", stored, photometric="miniswhite")
    assert np.array_equal(read_label_map(path, read_grid(path), "coronal")[0], LABELS[2] > 0)


def test_read_grid_rejects_pages_of_different_sizes(tmp_path):
    save_page_by_page(tmp_path / "a.tif", [STACK[0], STACK[0, 1:]])
    with pytest.raises(CoganError, match=r"a\.tif.*different sizes"):
        read_grid(tmp_path / "a.tif")

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from cases import MASK, VOLUME

from cogan.io import format_registry
from cogan.io.codec import Codec
from cogan.io.format_registry import IMAGE_FORMATS, ImageFormat
from cogan.io.grid import Grid
from cogan.io.layouts import find_dataset
from cogan.io.scan import read_scan
from cogan.io.structures import Structure
from cogan.io.writing import get_mask_suffix, write_mask
from cogan.tasks import finish


def test_image_formats_accepts_a_new_format_as_one_entry(tmp_path, monkeypatch):
    codec = Codec(
        read_grid=lambda path: Grid(np.load(path).shape, np.eye(4)),
        read_pixels=lambda path: np.load(path)[..., None],
        read_mask=np.load,
        write_mask=lambda export, path: np.save(path, export.to_label_map()),
    )
    monkeypatch.setitem(sys.modules, "npy_format", SimpleNamespace(CODEC=codec))
    entry = ImageFormat("npy_format", {".npy": ".npy"})
    monkeypatch.setattr(format_registry, "IMAGE_FORMATS", (*IMAGE_FORMATS, entry))
    np.save(tmp_path / "a.npy", VOLUME)
    scan = read_scan(tmp_path / "a.npy")
    mask = scan.grid.to_view(MASK, scan.plane)
    target = tmp_path / f"a_mask{get_mask_suffix(scan.source)}"
    write_mask(mask, [Structure(7, "organ")], scan.source, scan.plane, target)
    dataset = finish(find_dataset(tmp_path))
    (case,) = dataset.cases
    assert (case.label_map, dataset.structures) == ("a_mask.npy", (Structure(7, "label 7"),))
    assert np.array_equal(dataset.read_mask(case, dataset.structures, scan.plane), mask)


@pytest.mark.slow
def test_find_dataset_imports_no_slow_library_for_nifti(phantoms):
    script = """
import sys
from pathlib import Path
import cogan.io.writing
from cogan.io.layouts import find_dataset
from cogan.tasks import finish
finish(find_dataset(Path(sys.argv[1])))
print(sorted({"SimpleITK", "highdicom", "torch", "cogan.io.dicom"} & set(sys.modules)))
"""
    output = subprocess.check_output([sys.executable, "-c", script, phantoms], text=True)
    assert output.strip() == "[]"

import tempfile
from pathlib import Path

import nibabel as nib
import nrrd
import numpy as np
from cases import LPS_TO_RAS, MASK, VOLUME, save_nrrd
from helpers import build_oblique_affine
from hypothesis import given
from hypothesis import strategies as st

from cogan.io.layouts import find_dataset
from cogan.io.masks import read_header_structures, read_label_map
from cogan.io.scan import read_scan
from cogan.io.structures import Structure
from cogan.io.writing import write_mask
from cogan.tasks import finish


def load_nrrd(path):
    array, header = nrrd.read(str(path))
    affine = LPS_TO_RAS @ nib.affines.from_matvec(
        header["space directions"].T, header["space origin"]
    )
    return array, affine, header


@given(
    st.tuples(*[st.integers(-180, 180)] * 3),
    st.tuples(*[st.sampled_from([-3, 0.7, 1.1])] * 3),
    st.tuples(*[st.integers(2, 5)] * 2, st.integers(1, 4)),
)
def test_write_mask_round_trips_any_grid_with_names_and_colors(angles, spacing, shape):
    affine, stored = (
        build_oblique_affine(spacing, np.add(angles, 0.3)),
        np.random.default_rng(0).integers(0, 3, shape, np.uint8),
    )
    structures = [Structure(2, "left kidney"), Structure(300, "Milz ä")]
    with tempfile.TemporaryDirectory() as directory:
        scan = read_scan(save_nrrd(Path(directory, "a.nrrd"), stored, affine))
        write_mask(
            scan.pixels[0],
            structures,
            scan.source,
            scan.plane,
            target := Path(directory, "a.seg.nrrd"),
        )
        array, actual_values, header = load_nrrd(target)
        read_back = read_label_map(target, scan.grid, scan.plane)
        assert read_header_structures(target) == tuple(structures)
    assert np.allclose(actual_values, affine)
    assert np.array_equal(array, np.array([0, 2, 300])[stored])
    assert np.array_equal(read_back, np.array([0, 2, 300])[scan.pixels[0]])
    assert (header["Segment0_Name"], header["Segment1_LabelValue"]) == ("left kidney", "300")
    assert header["Segment0_Color"] == "0.901961 0.623529 0.000000"
    assert header["Segmentation_SourceRepresentation"] == "Binary labelmap"


def test_read_mask_matches_cropped_layered_and_reordered_segments(tmp_path):
    liver, tumor = MASK.copy(), np.zeros_like(MASK)
    tumor[11:14, 22:25, 4:6] = 1
    cropped = build_oblique_affine() @ nib.affines.from_matvec(np.eye(3), [2, 3, 1])
    layered = {"Segment0_Name": "Tumour", "Segment1_Name": "Liver"}
    plain = {"Segment0_Name": "Liver", "Segment1_Name": "Tumour"}
    for n in (0, 1):
        layered |= {f"Segment{n}_Layer": str(n), f"Segment{n}_LabelValue": "1"}
        plain |= {f"Segment{n}_Layer": "0", f"Segment{n}_LabelValue": str(n + 1)}
    merged = np.where(tumor, 2, liver).astype(np.uint8)
    for name in "ab":
        (tmp_path / name).mkdir()
        save_nrrd(tmp_path / name / f"{name}.nrrd", VOLUME, build_oblique_affine())
    save_nrrd(tmp_path / "a" / "a.seg.nrrd", merged, build_oblique_affine(), plain)
    save_nrrd(
        tmp_path / "b" / "Segmentation.seg.nrrd",
        np.stack([tumor, liver])[:, 2:30, 3:, 1:],
        cropped,
        layered,
    )
    dataset = finish(find_dataset(tmp_path))
    assert dataset.structures == (Structure(1, "Liver"), Structure(2, "Tumour"))
    for case in dataset.cases:
        mask = dataset.read_mask(case, dataset.structures, "axial")
        assert np.array_equal(case.grid.to_source(mask, "axial"), merged)

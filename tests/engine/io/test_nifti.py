import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from helpers import build_oblique_affine

from cogan.io.layouts import find_dataset
from cogan.io.scan import read_scan
from cogan.io.structures import Structure
from cogan.io.writing import get_mask_suffix, write_mask
from cogan.study.schemas import CASE_SCHEMA
from cogan.tasks import finish

LABELS = np.zeros((8, 9, 5), np.uint8)
LABELS[1:4, 2:4, 1:3] = 1
IMAGE = (LABELS * 500.0 + np.random.default_rng(0).integers(0, 300, LABELS.shape)).astype(np.int16)
QFORM = build_oblique_affine()
MIRROR = nib.affines.from_matvec(np.diag([-1, 1, 1]), [7, 0, 0])
SFORMS = {
    "moved": nib.affines.from_matvec(np.eye(3), [8, -14, 20]) @ QFORM,
    "mirrored": QFORM @ MIRROR,
    "sheared": nib.affines.from_matvec(np.eye(3) + np.eye(3, k=1) / 5) @ QFORM,
}


def read_only_case(*paths):
    dataset = finish(find_dataset(*paths))
    (case,) = dataset.cases
    scan = read_scan(dataset.get_source(case))
    stored_case = CASE_SCHEMA.load(CASE_SCHEMA.dump(case))
    return scan, dataset.read_mask(stored_case, dataset.structures, scan.plane)


@pytest.mark.parametrize("sform_code", ["scanner", "aligned"])
@pytest.mark.parametrize("kind", SFORMS)
def test_masks_from_and_for_itk_fit_a_scan_whose_forms_disagree(tmp_path, kind, sform_code):
    image = nib.Nifti1Image(IMAGE, None)
    image.set_qform(QFORM, "scanner")
    image.set_sform(SFORMS[kind], sform_code)
    image.to_filename(path := tmp_path / "a.nii")
    drawn, by_itk = sitk.GetImageFromArray(LABELS.T), sitk.ReadImage(path)
    drawn.CopyInformation(by_itk)
    sitk.WriteImage(drawn, tmp_path / "a_mask.nii")
    scan, mask = read_only_case(tmp_path)
    assert np.array_equal(mask, scan.pixels[0] >= 500)
    for name in ("out.nii", "out.seg.nrrd"):
        write_mask(mask, [Structure(1, "organ")], path, scan.plane, tmp_path / name)
        written = sitk.ReadImage(tmp_path / name)
        assert np.array_equal(sitk.GetArrayFromImage(written).T, LABELS)
        assert written.TransformIndexToPhysicalPoint((7, 8, 4)) == pytest.approx(
            by_itk.TransformIndexToPhysicalPoint((7, 8, 4)), abs=0.01
        )


@pytest.mark.parametrize(
    ("image_type", "suffix"),
    [(nib.AnalyzeImage, ".img"), (nib.Nifti1Pair, ".IMG"), (nib.Spm2AnalyzeImage, ".img.gz")],
)
def test_find_dataset_reads_a_header_and_image_pair_once(tmp_path, image_type, suffix):
    for name, array in (("a", IMAGE), ("a_mask", LABELS)):
        image_type(array, np.diag([2, 3, 5, 1])).to_filename(tmp_path / f"{name}{suffix}")
    for paths in ([tmp_path], sorted(tmp_path.glob("*.[hiHI]*"))):
        scan, mask = read_only_case(*paths)
        assert np.array_equal(mask, scan.pixels[0] >= 500)
        assert (scan.spacing, get_mask_suffix(scan.source)) == ((5, 3, 2), ".nii.gz")
        assert len(scan.source.stored_files) == 2

import shutil

import highdicom as hd
import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from cases import (
    PYDICOM_SAMPLES,
    VOLUME,
)
from dicoms import build_item, save_dicom, save_series
from helpers import (
    build_oblique_affine,
    draw_disc,
    get_world_points,
    run_and_collect_problems,
    save_image,
    save_volume,
)
from PIL import Image
from pydicom import uid

from cogan.inference.batch import segment_files
from cogan.io.formats import read_grid, read_pixels
from cogan.io.identity import compute_voxel_digest
from cogan.io.layouts import find_dataset
from cogan.io.masks import read_label_map
from cogan.io.scan import read_scan
from cogan.io.structures import Structure
from cogan.io.writing import write_mask
from cogan.model.serialization import load_model
from cogan.study.create import Setup, create_study
from cogan.study.study import Study
from cogan.tasks import finish


def find_only_source(directory):
    dataset = finish(find_dataset(directory))
    (case,) = dataset.cases
    return dataset.get_source(case)


def assert_same_points(actual_values, expected):
    from scipy.spatial import KDTree

    assert len(actual_values) == len(expected)
    assert KDTree(actual_values).query(expected)[0].max() < 0.02


@pytest.mark.parametrize(
    "syntax", [None, uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless]
)
def test_read_scan_sorts_a_series_by_position_and_rescales_it(tmp_path, syntax):
    affine = build_oblique_affine((1.9, 2.1, -5))
    files = save_series(tmp_path / "scan", VOLUME, affine, syntax=syntax)
    shutil.copy(files[3], tmp_path / "scan" / "copy of a slice")
    scan = read_scan(find_only_source(tmp_path / "scan"))
    expected = read_scan(save_volume(tmp_path / "a.nii", VOLUME, affine))
    assert np.array_equal(scan.pixels, expected.pixels)
    assert scan.spacing == pytest.approx(expected.spacing)


def test_find_dataset_makes_each_series_and_echo_a_case(tmp_path):
    save_series(tmp_path, VOLUME, build_oblique_affine(), 1, PatientID="A17")
    for echo in (2, 3):
        same = {"SeriesInstanceUID": "1.2.9", "PatientID": "A17"}
        save_series(tmp_path, VOLUME + echo, build_oblique_affine(), echo, EchoNumbers=echo, **same)
    for name in ("test-SR.dcm", "rtplan.dcm", "liver_1frame.dcm", "README.txt"):
        shutil.copy(PYDICOM_SAMPLES / name, tmp_path)
    dataset, problems = run_and_collect_problems(find_dataset(tmp_path))
    assert [(len(case.files), case.patient) for case in dataset.cases] == [(10, "A17")] * 3
    assert sorted(text.split()[2] for text in problems) == [
        "liver_1frame.dcm:",
        "rtplan.dcm:",
        "test-SR.dcm:",
    ]


@pytest.mark.slow
def test_segment_files_aligns_nifti_and_dicom_seg_with_the_series(tmp_path, model_directory):
    affine = build_oblique_affine((-1.9, -2.1, 5))
    volume = VOLUME[::-1, ::-1]
    files = save_series(tmp_path / "in" / "scan", volume, affine)
    save_volume(tmp_path / "in" / "twin.nii", volume, affine)
    for kind in ("same", "dicom-seg"):
        task = segment_files(
            load_model(model_directory), [tmp_path / "in"], tmp_path, mask_format=kind
        )
        _, problems = run_and_collect_problems(task)
    assert "need DICOM images" in problems[0]
    expected = get_world_points(nib.load(tmp_path / "twin.nii").dataobj, affine)
    assert len(expected) > 100

    by_itk = sitk.ReadImage(tmp_path / "scan.nii.gz")
    indices = np.argwhere(sitk.GetArrayFromImage(by_itk))[:, ::-1].tolist()
    lps = np.array([by_itk.TransformIndexToPhysicalPoint(index) for index in indices])
    assert_same_points(lps * (-1, -1, 1), expected)

    seg, points = pydicom.dcmread(tmp_path / "scan.seg.dcm"), []
    shared = seg.SharedFunctionalGroupsSequence[0]
    axes = np.reshape(shared.PlaneOrientationSequence[0].ImageOrientationPatient, (2, 3))[::-1]
    steps = axes * np.array(shared.PixelMeasuresSequence[0].PixelSpacing)[:, None]
    sources = {d.SOPInstanceUID: d for d in map(pydicom.dcmread, files)}
    for frame, frame_groups in zip(
        seg.pixel_array, seg.PerFrameFunctionalGroupsSequence, strict=True
    ):
        corner = frame_groups.PlanePositionSequence[0].ImagePositionPatient
        referred = (
            frame_groups.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID
        )
        assert np.allclose(sources[referred].ImagePositionPatient, corner)
        points += (np.argwhere(frame) @ steps + corner).tolist()
    assert_same_points(np.array(points) * (-1, -1, 1), expected)
    assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == sources[referred].SeriesInstanceUID
    assert (seg.SegmentSequence[0].SegmentLabel, seg.PatientName) == (
        "synthetic organ",
        "Müller^Secret",
    )


def test_read_scan_normalizes_radiograph_polarity_and_orientation(tmp_path):
    image_pixels = np.random.default_rng(0).integers(0, 4096, (30, 40))
    stored = {
        "plain": (image_pixels, {}),
        "inverted": (4095 - image_pixels, {"photometric": "MONOCHROME1"}),
        "mirrored": (image_pixels[:, ::-1], {"PatientOrientation": ["R", "F"]}),
    }
    for name, (pixels, fields) in stored.items():
        path = save_dicom(tmp_path / name, pixels, bits=12, ImagerPixelSpacing=[0.2, 0.1], **fields)
        scan = read_scan(path)
        assert np.array_equal(scan.pixels[0, 0], image_pixels)
        assert scan.spacing[1:] == pytest.approx((0.2, 0.1))


def test_write_mask_keeps_the_storage_order_of_a_mirrored_radiograph(tmp_path):
    drawn = draw_disc((30, 40), (10, 8), 5)
    image = save_dicom(tmp_path / "images" / "a.dcm", drawn * 900.0, PatientOrientation=["R", "F"])
    save_image(tmp_path / "masks" / "heart" / "a.png", drawn * 255)
    dataset, scan = finish(find_dataset(tmp_path)), read_scan(image)
    mask = dataset.read_mask(dataset.cases[0], dataset.structures, scan.plane)
    assert (scan.grid.unit, np.array_equal(mask * 900.0, scan.pixels[0])) == ("pixels", True)
    for name in ("m.png", "m.seg.dcm", "m.seg.nrrd"):
        write_mask(mask, [Structure(1, "cœur")], image, scan.plane, tmp_path / name)
    with Image.open(tmp_path / "m.png") as png:
        assert np.array_equal(png, drawn * 255)
    assert np.array_equal(read_label_map(tmp_path / "m.seg.dcm", scan.grid, scan.plane), mask)
    seg = hd.seg.segread(tmp_path / "m.seg.dcm")
    assert (np.array_equal(seg.pixel_array, drawn), seg.SegmentSequence[0].SegmentLabel) == (
        True,
        "cœur",
    )
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "m.seg.nrrd"))[0], drawn)


@pytest.mark.parametrize(
    "name",
    [
        "CT_small.dcm", "MR_small.dcm", "MR_small_bigendian.dcm", "MR_small_implicit.dcm",
        "MR_small_RLE.dcm", "MR_small_jp2klossless.dcm", "MR_small_jpeg_ls_lossless.dcm",
        "JPEG2000.dcm", "JPGExtended.dcm", "examples_overlay.dcm",
    ],
)  # fmt: skip
def test_read_pixels_matches_gdcm_on_real_files(name):
    reference, grid = sitk.ReadImage(PYDICOM_SAMPLES / name), read_grid(PYDICOM_SAMPLES / name)
    assert np.allclose(
        read_pixels(PYDICOM_SAMPLES / name)[..., 0], sitk.GetArrayFromImage(reference), atol=1
    )
    if grid.has_position:
        point = nib.affines.apply_affine(grid.affine, (0, 5, 9)) * (-1, -1, 1)
        assert point == pytest.approx(reference.TransformIndexToPhysicalPoint((9, 5, 0)), abs=1e-3)


def test_read_pixels_matches_gdcm_on_a_real_series():
    directory = PYDICOM_SAMPLES / "dicomdirtests" / "98892001" / "CT5N"
    reference = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(directory)))
    source = find_only_source(directory)
    assert np.array_equal(read_pixels(source)[..., 0].T, sitk.GetArrayFromImage(reference))
    point = nib.affines.apply_affine(read_grid(source).affine, (3, 2, 4)) * (-1, -1, 1)
    assert point == pytest.approx(reference.TransformIndexToPhysicalPoint((3, 2, 4)), abs=1e-3)


def test_read_scan_keeps_the_hounsfield_units_of_a_monochrome1_series(tmp_path):
    save_series(tmp_path, np.full((4, 4, 3), 70), np.eye(4), photometric="MONOCHROME1")
    assert np.unique(read_scan(find_only_source(tmp_path)).pixels).tolist() == [70]


def test_read_scan_inverts_monochrome1_after_the_modality_lut(tmp_path):
    table = build_item(LUTDescriptor=[3, 0, 16])
    table.add_new("LUTData", "US", [0, 10, 1000])
    path = save_dicom(
        tmp_path / "a", [[0, 1, 2]] * 2, None, "MONOCHROME1", ModalityLUTSequence=[table]
    )
    assert read_scan(path).pixels[0, 0, 0].tolist() == [65535, 65525, 64535]


def test_read_scan_accepts_the_digest_of_a_study_that_inverted_stored_values(tmp_path):
    volume = np.arange(48).reshape(4, 4, 3)
    save_series(tmp_path / "ct", volume, np.eye(4), photometric="MONOCHROME1")
    dataset = finish(find_dataset(tmp_path / "ct"))
    study = finish(create_study(tmp_path / "study", dataset, Setup(("organ",))))
    (case,) = study.cases.values()
    inverted = save_volume(tmp_path / "a.nii", (65535 - (volume + 2000) * 2) / 2 - 2000)
    with study.database.transaction() as connection:
        row = case.name, compute_voxel_digest(read_scan(inverted))
        connection.execute("INSERT OR REPLACE INTO images VALUES (?, NULL, ?, NULL)", row)
    assert Study(study.directory).read_scan(case).pixels.max() == 47

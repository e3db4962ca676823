import tempfile
from pathlib import Path

import highdicom as hd
import nibabel as nib
import numpy as np
import pydicom
import pytest
from cases import PYDICOM_SAMPLES
from dicoms import build_item, save_enhanced, save_series
from helpers import build_oblique_affine, run_and_collect_problems, save_volume
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid
from pydicom.sr.codedict import codes

from cogan.errors import CoganError
from cogan.io.dataset_edits import assign_mask, exclude_entries
from cogan.io.formats import ImageSource, read_grid
from cogan.io.layouts import find_dataset
from cogan.io.masks import read_header_structures, read_label_map
from cogan.io.preview import list_entries
from cogan.io.structures import enumerate_structures
from cogan.io.writing import write_mask
from cogan.study.create import Setup, create_study
from cogan.study.current_mask import read_current_mask
from cogan.study.mask_import import import_case_masks
from cogan.tasks import finish

AFFINE = build_oblique_affine()
LABELS = np.zeros((13, 11, 5), np.uint8)
LABELS[2:9, 1:8, 1:4], LABELS[10:12, 8:10, 2:] = 1, 2
LABELS[4:6, 3:5, 2] = 0
NAMES = ["Liver", "Milz ä"]
SUFFIXES = [".seg.dcm", ".rtstruct.dcm"]
EMPTY_FIELDS = dict.fromkeys(
    ("PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyDate", "StudyTime"), ""
)


def save_ct(directory, series_number=1, **fields):
    fields = EMPTY_FIELDS | {"PatientID": "P1"} | fields
    return save_series(directory, LABELS * 99.0 + series_number, AFFINE, series_number, **fields)


def save_contours(path, files, labels=LABELS, names=NAMES):
    source = ImageSource(tuple(files))
    plane = (grid := read_grid(source)).resolve_plane(None)
    write_mask(grid.to_view(labels, plane), enumerate_structures(names), source, plane, path)
    return path


def save_highdicom_segmentation(path, files, pixels, kind="BINARY", **options):
    segments = [
        hd.seg.SegmentDescription(number, name, codes.SCT.Organ, codes.SCT.Liver, "MANUAL")
        for number, name in enumerate(NAMES, 1)
    ]
    images, equipment = list(map(pydicom.dcmread, files)), ["test"] * 4
    identifiers = hd.UID(), 9, hd.UID(), 1
    hd.seg.Segmentation(
        images, pixels, kind, segments, *identifiers, *equipment, **options
    ).save_as(path)
    return path


def read_labels(path, files):
    grid = read_grid(ImageSource(tuple(files)))
    plane = grid.resolve_plane(None)
    return grid.to_source(read_label_map(path, grid, plane, image_files=files), plane)


def read_case_labels(dataset, case, structures=None):
    mask = dataset.read_mask(case, structures or dataset.structures, "axial")
    return case.grid.to_source(mask, "axial")


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(max_examples=8)
@given(
    seed=st.integers(0, 99),
    angles=st.tuples(*[st.integers(-180, 180)] * 3),
    tilt=st.sampled_from([0, 0.4]),
    slice_count=st.integers(1, 3),
)
def test_write_mask_round_trips_on_any_series(suffix, seed, angles, tilt, slice_count):
    affine = build_oblique_affine((0.7, 1.1, 3), np.add(angles, 0.3))
    affine[:3, 2] += tilt * affine[:3, 1]
    labels = np.random.default_rng(seed).choice(3, (9, 7, slice_count), p=[0.2, 0.7, 0.1])
    labels[0, :2] = [[1], [2]]
    with tempfile.TemporaryDirectory() as directory:
        files = save_series(Path(directory), labels, affine)
        labels = labels.T if slice_count == 1 else labels
        path = save_contours(Path(directory, f"mask{suffix}"), files, labels)
        assert [structure.name for structure in read_header_structures(path)] == NAMES
        assert np.array_equal(read_labels(path, files), labels)


def test_write_mask_puts_contours_at_patient_coordinates(tmp_path):
    files = save_ct(tmp_path)
    dataset = pydicom.dcmread(save_contours(tmp_path / "a.rtstruct.dcm", files))
    images = {image.SOPInstanceUID: z for z, image in enumerate(map(pydicom.dcmread, files))}
    for z, contour in enumerate(dataset.ROIContourSequence[1].ContourSequence, 2):
        ras = np.reshape(contour.ContourData, (contour.NumberOfContourPoints, 3)) * (-1, -1, 1)
        voxels = nib.affines.apply_affine(np.linalg.inv(AFFINE), ras)
        assert np.allclose(
            [voxels.min(0), voxels.max(0)], [[9.5, 7.5, z], [11.5, 9.5, z]], atol=0.01
        )
        assert images[contour.ContourImageSequence[0].ReferencedSOPInstanceUID] == z
    assert z == 4


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_write_mask_repairs_invalid_values_of_the_series(tmp_path, suffix):
    fields = {"PatientSex": "U", "PatientBirthDate": "Anonymous", "StudyDate": "2024.03.05"}
    files = save_ct(tmp_path, StudyTime="10:11:12", SpacingBetweenSlices=-5, **fields)
    for index, image in enumerate(map(pydicom.dcmread, files)):
        del image.FrameOfReferenceUID
        image.ImageOrientationPatient[0] = round(image.ImageOrientationPatient[0] + index * 1e-6, 8)
        image.save_as(files[index])
    dataset = pydicom.dcmread(path := save_contours(tmp_path / f"a{suffix}", files))
    assert [dataset.get(key) for key in (*fields, "StudyTime")] == ["", "", "20240305", "101112"]
    assert np.array_equal(read_labels(path, files), LABELS)
    if suffix == ".seg.dcm":
        volume = hd.seg.segread(path).get_volume(combine_segments=True)
        assert volume.spacing[0] == pytest.approx(5, abs=1e-3)
        assert (
            np.bincount(volume.array.ravel())[1:].tolist() == np.bincount(LABELS.flat)[1:].tolist()
        )


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_read_label_map_fills_a_missing_slice_from_its_neighbor(tmp_path, suffix):
    labels, files = np.repeat(LABELS[..., 2:3], 5, axis=2), save_ct(tmp_path)
    del files[2]
    assert np.array_equal(
        read_labels(save_contours(tmp_path / suffix, files, labels), files), labels
    )


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_write_mask_round_trips_on_an_enhanced_file_with_two_echoes(tmp_path, suffix):
    frames = [
        (echo, z, {"MREchoSequence": [build_item(EffectiveEchoTime=echo)]})
        for z in (0, 5, 10)
        for echo in (1, 2)
    ]
    files = [save_enhanced(tmp_path / "image.dcm", frames)]
    labels = np.random.default_rng(0).integers(0, 3, read_grid(files[0]).shape)
    assert np.array_equal(
        read_labels(save_contours(tmp_path / suffix, files, labels), files), labels
    )


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP", "cropped and flipped"])
def test_read_label_map_reads_each_kind_of_segmentation(tmp_path, kind):
    files, pixels = save_ct(tmp_path), LABELS.T
    if kind == "FRACTIONAL":
        pixels = np.stack([pixels == 1, pixels == 2], -1) * 0.6 + 0.1
    if kind == "cropped and flipped":
        frame_uid = pydicom.dcmread(files[0]).FrameOfReferenceUID
        lps = np.diag([-1, -1, 1, 1]) @ AFFINE[:, [2, 1, 0, 3]]
        volume = hd.Volume(pixels, lps, "PATIENT", frame_of_reference_uid=frame_uid)
        pixels, kind = volume[1:, :0:-1, 2:], "BINARY"
    path = save_highdicom_segmentation(tmp_path / "seg", files, pixels, kind)
    assert [structure.name for structure in read_header_structures(path)] == NAMES
    assert np.array_equal(read_labels(path, files), LABELS)


def test_read_label_map_places_frames_without_positions_by_reference(tmp_path):
    files = save_ct(tmp_path)
    dataset = pydicom.dcmread(path := save_contours(tmp_path / "a.seg.dcm", files))
    for groups in dataset.PerFrameFunctionalGroupsSequence:
        del groups.PlanePositionSequence
    dataset.save_as(path)
    assert np.array_equal(read_labels(path, files), LABELS)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_read_label_map_places_contours_on_a_converted_image_or_refuses_it(tmp_path, suffix):
    path = save_contours(tmp_path / f"a{suffix}", save_ct(tmp_path))
    image = nib.Nifti1Image(LABELS, AFFINE).as_reoriented([[2, -1], [1, -1], [0, 1]])
    files = [save_volume(tmp_path / "a.nii", np.asarray(image.dataobj), image.affine)]
    assert np.array_equal(read_labels(path, files), image.dataobj)
    for affine, cause in [
        (AFFINE + 500 * np.eye(4, k=3), "outside"),
        (build_oblique_affine(angles=(45, 0, 8)), "oblique"),
    ]:
        with pytest.raises(CoganError, match=rf"a{suffix}.*{cause}"):
            read_labels(path, [save_volume(tmp_path / "a.nii", LABELS, affine)])


def test_read_header_structures_omits_the_points_of_a_real_structure_set():
    assert [s.name for s in read_header_structures(PYDICOM_SAMPLES / "rtstruct.dcm")] == ["patient"]


def test_find_dataset_pairs_contours_with_their_series_by_uid(tmp_path):
    shared = {"FrameOfReferenceUID": uid.generate_uid()}
    first, second, absent = (save_ct(tmp_path / name, n, **shared) for n, name in enumerate("abc"))
    (tmp_path / "labels").mkdir()
    save_contours(tmp_path / "old.seg.dcm", first, LABELS[::-1]).rename(tmp_path / "labels" / "old")
    save_contours(tmp_path / "b" / "b.rtstruct.dcm", first)
    save_contours(tmp_path / "c.seg.dcm", absent)
    save_contours(tmp_path / "x.seg.dcm", second, LABELS // 2, ["MILZ Ä"])
    for path in absent:
        path.unlink()
    dataset, problems = run_and_collect_problems(find_dataset(tmp_path))
    assert [structure.name.lower() for structure in dataset.structures] == ["liver", "milz ä"]
    assert np.array_equal(read_case_labels(dataset, dataset.cases[0]), LABELS)
    assert np.array_equal(read_case_labels(dataset, dataset.cases[1]), LABELS // 2 * 2)
    assert dataset.cases[1].get_annotated_structures(dataset.structures) == [dataset.structures[1]]
    assert sorted(text.split()[2] for text in problems) == ["c.seg.dcm:", "labels/old:"]


def test_create_study_reports_overlaps_and_ignores_unselected_structures(tmp_path):
    pixels = np.stack([LABELS.T > 0, LABELS.T == 2], -1)
    save_highdicom_segmentation(tmp_path / "data" / "seg.dcm", save_ct(tmp_path / "data"), pixels)
    dataset = finish(find_dataset(tmp_path / "data"))
    _, problems = run_and_collect_problems(create_study(tmp_path / "study", dataset))
    assert ["data/seg.dcm: Some structures overlap" in text for text in problems] == [True]
    assert np.array_equal(read_case_labels(dataset, *dataset.cases), LABELS)
    liver = read_case_labels(dataset, *dataset.cases, dataset.structures[:1])
    assert np.array_equal(liver, LABELS > 0)


def test_import_case_masks_finds_the_case_of_a_structure_set_and_skips_other_rois(tmp_path):
    _, files = (save_ct(tmp_path / "data" / name, n) for n, name in enumerate("ab"))
    dataset = finish(find_dataset(tmp_path / "data"))
    study = finish(create_study(tmp_path / "study", dataset, Setup(["liver"])))
    path = save_contours(tmp_path / "a.rtstruct.dcm", files)
    names, problems = run_and_collect_problems(import_case_masks(study, [path], reader="Ada"))
    assert (names, ["Left out Milz ä" in text for text in problems]) == (["b"], [True])
    mask = read_current_mask(study, case := study.cases["b"], None)
    assert np.array_equal(case.grid.to_source(mask.values, mask.plane), LABELS == 1)


def test_assign_mask_restores_every_structure_of_a_structure_set(tmp_path):
    save_contours(tmp_path / "a.rtstruct.dcm", save_ct(tmp_path / "ct"))
    scan, mask = list_entries(dataset := finish(find_dataset(tmp_path)))
    assert mask.structure_names == tuple(NAMES)
    dataset = exclude_entries(dataset, [mask])
    dataset = finish(assign_mask(dataset, list_entries(dataset)[0], scan.case_name))
    assert list_entries(dataset) == [scan, mask]

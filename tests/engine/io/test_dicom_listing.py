import shutil

import numpy as np
import pydicom
import pytest
from cases import PYDICOM_SAMPLES
from dicoms import build_item, build_slice_fields, save_dicom, save_enhanced, save_slices
from helpers import save_image
from pydicom import uid

from cogan.io.dicom_elements import get_values, scan_values
from cogan.io.dicom_headers import KEYWORDS_BY_TAG, open_dicom
from cogan.io.formats import read_pixels
from cogan.io.layouts import find_dataset
from cogan.tasks import FilesExcluded, Problem, finish

CORONAL, SAGITTAL = [1, 0, 0, 0, 0, -1], [0, 1, 0, 0, 0, -1]


def list_volumes(path):
    """Return each case's channels as slice values, each excluded file's message, and notices."""
    events = []
    dataset = finish(find_dataset(path), events.append)
    cases = [read_pixels(dataset.get_source(case))[0, 0].T.tolist() for case in dataset.cases]
    exclusions = {
        file.name: e.message for e in events if isinstance(e, FilesExcluded) for file in e.paths
    }
    return sorted(cases), exclusions, [e.message for e in events if type(e) is Problem]


def build_volume(first_value=10, depths=(0, 5, 10, 15), **fields):
    return [(first_value + index, z, fields) for index, z in enumerate(depths)]


def test_find_dataset_gives_a_reason_for_each_file_of_an_export(tmp_path):
    export = tmp_path / "export"
    (directory := export / "DICOM" / "SE2").mkdir(parents=True)
    files = save_slices(directory, build_volume())
    capture = {"SOPClassUID": uid.SecondaryCaptureImageStorage, "Modality": "CT"}
    other_series = {"SeriesInstanceUID": "1.2.10"}
    extras = {
        "inner": ("localizer", build_slice_fields(0, ImageType=["DERIVED", "A", "LOCALIZER"])),
        "named": ("localizer", build_slice_fields(0, SeriesDescription="Topogram", **other_series)),
        "reference": ("single slice", build_slice_fields(0, ImageOrientationPatient=CORONAL)),
        "ge": ("dose report", capture | {"ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"]}),
        "siemens": ("dose report", capture | {"SeriesDescription": "Patient Protocol"}),
        "form": ("secondary capture", capture | {"Modality": "OT"}),
        "mosaic": ("mosaic", build_slice_fields(0, ImageType=["ORIGINAL", "M", "MOSAIC"])),
    }
    for name, (_, fields) in extras.items():
        save_dicom(directory / name, np.ones((4, 6)), **fields)
    shutil.copy(files[1], directory / "copy")
    (directory / "cut").write_bytes(files[1].read_bytes()[:400])
    shutil.copy(PYDICOM_SAMPLES / "dicomdirtests" / "DICOMDIR", export)
    save_image(export / "IHE_PDI" / "thumbnail.jpg", np.zeros((8, 8), np.uint8))
    expected = {name: reason for name, (reason, _) in extras.items()}
    expected |= {"copy": "copy", "cut": "truncated", "DICOMDIR": "index", "thumbnail.jpg": "viewer"}
    shutil.make_archive(export, "zip", export)
    cases, exclusions, notices = list_volumes(export.with_suffix(".zip"))
    assert (cases, notices) == ([[[10, 11, 12, 13]]], [])
    assert exclusions.keys() == expected.keys()
    assert [
        name for name, text in exclusions.items() if expected[name] not in text.split(":")[1]
    ] == []


def test_find_dataset_keeps_captured_radiographs_and_lone_localizers(tmp_path):
    capture = {"SOPClassUID": uid.SecondaryCaptureImageStorage, "SeriesDescription": "Survey"}
    for name, fields in {"a": capture, "b": {}}.items():
        save_dicom(tmp_path / "chests" / name, np.ones((4, 6)), **fields)
    save_slices(tmp_path / "scouts", build_volume(depths=[0], SeriesDescription="Scout"))
    assert [len(finish(find_dataset(tmp_path / n)).cases) for n in ("chests", "scouts")] == [2, 1]


def test_find_dataset_excludes_an_unnamed_three_plane_localizer(tmp_path):
    save_slices(tmp_path / "t2", build_volume(SeriesInstanceUID="1.2.10"))
    planes = [
        (1, 0, {"Modality": "MR", "ImageOrientationPatient": o, "ImagePositionPatient": [n] * 3})
        for o in ([1, 0, 0, 0, 1, 0], CORONAL, SAGITTAL)
        for n in (0, 10)
    ]
    save_slices(tmp_path / "first", planes)
    cases, exclusions, _ = list_volumes(tmp_path)
    assert (len(cases), len(exclusions)) == (1, 6)


@pytest.mark.parametrize("is_slice_major", [False, True])
@pytest.mark.parametrize(
    "get_fields",
    [
        lambda volume, index: {},
        lambda volume, index: {"DiffusionBValue": 400.0 * volume},
        lambda volume, index: {"AcquisitionNumber": volume},
        lambda volume, index: {"AcquisitionNumber": index},
        lambda volume, index: {"TriggerTime": volume * (200 + index)},
        lambda volume, index: {"EchoTime": volume // 2, "AcquisitionTime": f"10{volume}{index}00"},
        lambda volume, index: {"AcquisitionTime": f"10000{(5 * volume + index) // 2}"},
    ],
    ids=["numbers", "b-values", "dynamic", "acquisition per slice", "cine", "echo", "seconds"],
)
def test_find_dataset_never_mixes_volumes_when_a_file_is_missing(
    tmp_path, get_fields, is_slice_major
):
    keys = sorted(np.ndindex(3, 5), key=lambda key: key[::-1] if is_slice_major else key)
    files = save_slices(tmp_path, [(100 * v + n, 5 * n, get_fields(v, n)) for v, n in keys])
    expected = [[[100 * volume + index for index in range(5)]] for volume in range(3)]
    assert list_volumes(tmp_path) == (expected, {}, [])
    files[keys.index((1, 2))].unlink()
    cases, exclusions, (notice,) = list_volumes(tmp_path)
    assert (cases, exclusions) == (expected, {})
    assert f"after {files[keys.index((1, 1))].name}: they are 5 to 10 mm apart" in notice


@pytest.mark.parametrize(
    ("second_depths", "x", "expected", "excluded_count"),
    [
        ((15, 20, 25, 30), 0, [[10, 11, 12, 13, 21, 22, 23]], 1),
        ((20, 25), 0, [[10, 11, 12, 13, 20, 21]], 0),
        ((5, 10), 0, [[10, 11, 12, 13], [20, 21]], 0),
        ((2.5, 7.5, 12.5), 0, [[10, 11, 12, 13], [20, 21, 22]], 0),
        ((200, 205), 0, [[10, 11, 12, 13], [20, 21]], 0),
        ((20, 25), 30, [[10, 11, 12, 13], [20, 21]], 0),
    ],
    ids=["shared slice", "adjacent", "second phase", "offset phase", "distant", "shifted"],
)
def test_find_dataset_joins_acquisitions_only_if_one_extends_the_other(
    tmp_path, second_depths, x, expected, excluded_count
):
    second = build_volume(20, second_depths, AcquisitionNumber=2, x=x)
    save_slices(tmp_path, build_volume(AcquisitionNumber=1) + second)
    cases, exclusions, _ = list_volumes(tmp_path)
    assert (cases, len(exclusions)) == ([[volume] for volume in expected], excluded_count)


@pytest.mark.parametrize("second_depths", [(10, 15, 20), (1, 6, 11), (20, 15, 10)])
def test_find_dataset_separates_phases_that_have_one_acquisition_number(tmp_path, second_depths):
    save_slices(tmp_path, build_volume(depths=range(0, 40, 5)) + build_volume(20, second_depths))
    cases, exclusions, _ = list_volumes(tmp_path)
    assert [sorted(volume) for (volume,) in cases] == [list(range(10, 18)), [20, 21, 22]]
    assert not exclusions


def test_find_dataset_excludes_repeats_that_no_attribute_orders(tmp_path):
    save_slices(tmp_path / "a", build_volume(InstanceNumber=1) + build_volume(20, InstanceNumber=1))
    save_slices(tmp_path / "b", build_volume(30, SeriesInstanceUID="1.2.10"))
    cases, exclusions, _ = list_volumes(tmp_path)
    assert (cases, len(exclusions)) == ([[[30, 31, 32, 33]]], 8)


def test_find_dataset_joins_thin_interleaved_acquisitions(tmp_path):
    save_slices(tmp_path, [(n, 5 * n, {"AcquisitionNumber": n % 2}) for n in range(6)])
    assert list_volumes(tmp_path) == ([[list(range(6))]], {}, [])


def test_find_dataset_keeps_blank_slices_of_different_volumes(tmp_path):
    save_slices(tmp_path, [(value, z, {}) for v in (1, 2) for value, z in ((0, 0), (v, 5))])
    assert list_volumes(tmp_path) == ([[[0, 1]], [[0, 2]]], {}, [])


def test_find_dataset_joins_a_series_across_directories_unless_it_is_a_copy(tmp_path):
    save_slices(tmp_path / "split" / "0", build_volume()[:2])
    save_slices(tmp_path / "split" / "1", build_volume()[2:], first_number=3)
    for name, value in (("a", 10), ("b", 20)):
        save_slices(tmp_path / "copies" / name, build_volume(value))
    assert list_volumes(tmp_path / "split")[0] == [[[10, 11, 12, 13]]]
    assert len(list_volumes(tmp_path / "copies")[0]) == 2


def test_find_dataset_opens_files_with_no_preamble_and_no_suffix(tmp_path):
    for path in save_slices(tmp_path, build_volume()):
        build_item(**{e.keyword: e.value for e in pydicom.dcmread(path)}).save_as(
            path, implicit_vr=True, little_endian=True
        )
    assert list_volumes(tmp_path)[0] == [[[10, 11, 12, 13]]]


@pytest.mark.parametrize("file_axis", [None, "slice", "volume"])
def test_find_dataset_reads_the_volumes_of_enhanced_files(tmp_path, file_axis):
    frames_by_file = {}
    for index, echo in [(0, 1), (0, 0), (1, 0), (1, 1), (2, 1), (2, 0)]:
        groups = {"MREchoSequence": [build_item(EffectiveEchoTime=2.3 * (echo + 1))]}
        key = {"slice": index, "volume": echo}.get(file_axis)
        frames_by_file.setdefault(key, []).append((10 * echo + index, 5 * index, groups))
    for key, frames in frames_by_file.items():
        save_enhanced(tmp_path / f"{key}.dcm", frames)
    volumes = [[0, 1, 2], [10, 11, 12]]
    expected = [[volume] for volume in volumes] if file_axis == "volume" else [volumes]
    assert list_volumes(tmp_path) == (expected, {}, [])


def test_find_dataset_reports_a_frame_outside_the_volume_of_an_enhanced_file(tmp_path):
    coronal = {"PlaneOrientationSequence": [build_item(ImageOrientationPatient=CORONAL)]}
    save_enhanced(tmp_path / "a.dcm", [(99, 40, coronal), *build_volume()])
    cases, _, (notice,) = list_volumes(tmp_path)
    assert cases == [[[10, 11, 12, 13]]]
    assert "outside its largest volume" in notice


def test_scan_values_agrees_with_pydicom_on_its_sample_files():
    paths = [path for path in PYDICOM_SAMPLES.parent.rglob("*") if path.is_file()]
    scanned = {path: values for path in paths if (values := scan_values(path, KEYWORDS_BY_TAG))}
    assert len(scanned) > 60
    for path, values in scanned.items():
        assert values == get_values(open_dicom(path, with_pixels=False), KEYWORDS_BY_TAG), path

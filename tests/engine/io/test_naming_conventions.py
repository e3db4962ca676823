import json
import os
import random
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from cases import save_nrrd
from helpers import run_and_collect_problems, save_volume

from cogan.io.grouping import group_dataset
from cogan.io.layouts import find_dataset
from cogan.io.layouts.plain import find_scans
from cogan.io.names import list_image_files
from cogan.study.create import create_study
from cogan.tasks import finish

SHAPE = (24, 24, 6)
BINARY_MASK = np.pad(np.ones((8, 8, 2), np.uint8), ((8, 8), (8, 8), (2, 2)))
LABEL_MAP = BINARY_MASK + 2 * np.roll(BINARY_MASK, 8, axis=0)
BIDS_STEM = "sub-{letters}/ses-{visit}/anat/sub-{letters}_ses-{visit}"
BRATS_STEM = "BraTS-GLI-{n:05}-{visit:03}/BraTS-GLI-{n:05}-{visit:03}"
# The channels, the masks by structure name ("" for a label map), and the files to leave out.
LAYOUTS = {
    "brats 2021": (
        [f"HGG/B_{{n:05}}/B_{{n:05}}_{name}" for name in ("flair", "t1", "t1ce", "t2")],
        {"": "HGG/B_{n:05}/B_{n:05}_seg"},
        [],
    ),
    "brats 2023": (
        [f"{BRATS_STEM}-{name}" for name in ("t2f", "t1n", "t1c", "t2w")],
        {"": f"{BRATS_STEM}-seg"},
        [],
    ),
    "flat sequences": (["x{n}_FLAIR", "x{n}_T1"], {"": "labels/x{n}"}, []),
    "bare sequences": (["{n}/flair", "{n}/t1", "{n}/t2"], {"": "{n}/truth"}, []),
    "totalsegmentator": (
        ["s{n:04}/ct"],
        {name: f"s{{n:04}}/segmentations/{name}" for name in ("liver", "rib_left_1")},
        [],
    ),
    "unnamed masks": (["{letters}/ct"], {"liver": "{letters}/liver"}, []),
    "kits 2023": (
        ["case_{n:05}/imaging"],
        {"": "case_{n:05}/segmentation"},
        ["case_{n:05}/instances/kidney_instance-1_annotation-2"],
    ),
    "kits 2021": (
        ["case_{n:05}/imaging"],
        {"": "case_{n:05}/aggregated_MAJ_seg"},
        ["case_{n:05}/aggregated_OR_seg"],
    ),
    "bids label map": (
        [f"{BIDS_STEM}_T1w"],
        {"": f"derivatives/manual/{BIDS_STEM}_dseg"},
        [f"derivatives/prep/{BIDS_STEM}_desc-preproc_T1w"],
    ),
    "bids structure": (
        [f"{BIDS_STEM}_T2w"],
        {"lesion": f"derivatives/labels/{BIDS_STEM}_T2w_label-lesion_seg"},
        ["sub-{letters}/ses-{visit}/func/sub-{letters}_ses-{visit}_task-rest_bold"],
    ),
    "monai label": (["a_{n}"], {"": "labels/final/a_{n}"}, ["labels/original/a_{n}"]),
    "nnunet": (["imagesTr/a{n}_0000", "imagesTr/a{n}_0001"], {"": "labelsTr/a{n}"}, []),
    "role prefixes": (["volume-{n}"], {"": "segmentation-{n}"}, []),
    "role directories": (["img/img{n:04}"], {"": "label/label{n:04}"}, []),
    "structure suffix": (["{letters}_tp{visit}"], {"liver": "{letters}_tp{visit}_liver_mask"}, []),
    "project directory": (["liver segmentation/images/{n}"], {"": "liver segmentation/gt/{n}"}, []),
}  # fmt: skip


def save_scan(path, seed=0, affine=None):
    return save_volume(path, np.random.default_rng(seed).normal(size=SHAPE).astype("f4"), affine)


def write_files(root, scans=(), masks=(), mask=LABEL_MAP):
    for seed, name in enumerate(scans):
        save_scan(root / f"{name}.nii.gz", seed)
    for name in masks:
        save_volume(root / f"{name}.nii.gz", mask)
    return root


def list_excluded_files(dataset):
    return {file for exclusion in dataset.exclusions for file in exclusion.files}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("layout", LAYOUTS)
def test_find_dataset_recovers_roles_and_patients_of_generated_layouts(tmp_path, layout, seed):
    (channels, masks, extras), rng = LAYOUTS[layout], random.Random(f"{layout}{seed}")
    prefix = "" if layout == "nnunet" else rng.choice(["", "site é/batch 1/"])
    expected_masks, expected_exclusions, expected_patients = {}, set(), defaultdict(set)
    for index, n in enumerate(rng.sample(range(1, 300), rng.randint(1, 4))):
        for visit in range(rng.randint(1, 2) if "visit" in channels[0] else 1):
            fields = {"n": n, "visit": visit, "letters": ("ab", "kl", "uv", "xy")[index]}

            def format_path(template, fields=fields):
                return f"{prefix}{template.format(**fields)}.nii.gz"

            files = tuple(map(format_path, channels))
            for file in files:
                save_scan(tmp_path / file, rng.getrandbits(32))
            has_masks = not index or rng.random() < 0.7
            expected_masks[files] = {k: format_path(v) for k, v in masks.items() if has_masks}
            for name, file in expected_masks[files].items():
                save_volume(tmp_path / file, BINARY_MASK if name else LABEL_MAP)
            for file in map(format_path, extras if has_masks else ()):
                save_volume(tmp_path / file, LABEL_MAP)
                expected_exclusions.add(file)
            expected_patients[n].add(files)

    dataset, patients = group_dataset(finish(find_dataset(tmp_path)), {}), defaultdict(set)
    names = {structure.value: structure.name for structure in dataset.structures}
    assert expected_masks == {
        case.files: {"": case.label_map}
        if case.label_map
        else {names[v]: f for v, f in case.masks.items()}
        for case in dataset.cases
    }
    assert list_excluded_files(dataset) == expected_exclusions
    for case in dataset.cases:
        patients[case.patient].add(case.files)
    assert set(map(frozenset, patients.values())) == set(map(frozenset, expected_patients.values()))
    sources, _ = finish(find_scans(list_image_files([tmp_path]), tmp_path, len(channels)))
    assert set(sources.values()) == set(map(dataset.get_source, dataset.cases))


@pytest.mark.parametrize(
    ("scans", "masks"),
    [
        (["a"], ["b_mask", "a_mask"]),
        (["image_1"], ["masks/image_2"]),
        (["p1/ct"], ["p2/masks/ct"]),
        (["case_1/imaging"], ["case_2/segmentation"]),
        (["p1/arterial", "p1/venous"], ["p1/seg"]),
        (["a"], ["a_seg", "labels/a"]),
        (["a"], ["labels/original/a"]),
        (["sub-a/anat/sub-a_T1w"], ["derivatives/x/sub-a/anat/sub-a_T2w_seg"]),
        (["sub-a/ses-1/sub-a_ses-1_ct"], ["derivatives/x/sub-a/ses-2/sub-a_ses-2_dseg"]),
        (["ann"], ["ann_followup_mask", "ann_mask"]),
    ],
)
def test_find_dataset_names_a_mask_without_one_certain_scan(tmp_path, scans, masks):
    dataset, problems = run_and_collect_problems(find_dataset(write_files(tmp_path, scans, masks)))
    assert len(dataset.cases) == len(scans)
    assert f"{masks[0]}.nii.gz" in list_excluded_files(dataset)
    assert masks[0] in problems[0]


@pytest.mark.parametrize(
    "scans", [["ct_with_mask"], ["segmentation/a", "segmentation/b"], ["a_t1", "a_t2"]]
)
def test_find_dataset_keeps_scans_with_misleading_names(tmp_path, scans):
    assert len(finish(find_dataset(write_files(tmp_path, scans))).cases) == len(scans)


def test_find_dataset_leaves_out_a_scan_that_lacks_a_sequence(tmp_path):
    names = [f"{case}_{name}" for case in "ab" for name in ("flair", "t1", "t1ce", "t2")]
    dataset, (problem,) = run_and_collect_problems(find_dataset(write_files(tmp_path, names[:-1])))
    assert [(case.name, case.grid.channel_count) for case in dataset.cases] == [("a", 4)]
    assert problem.startswith("b is left out: it has no T2 file")


def test_find_dataset_keeps_unregistered_sequences_as_scans_of_one_patient(tmp_path):
    for index, name in enumerate(("flair", "t1", "t2"), 1):
        save_scan(tmp_path / f"ann_{name}.nii", index, np.diag([index, 1, 1, 1]))
    cases = group_dataset(finish(find_dataset(tmp_path)), {}).cases
    assert (len(cases), len({case.patient for case in cases})) == (3, 1)


@pytest.mark.parametrize(
    ("labels", "expected_names"),
    [
        ({"0": "background", "1": "a", "2": "b"}, ["a", "b"]),
        ({"background": 0, "tumour": 2, "kidney": [1, 2]}, ["kidney", "tumour"]),
        ({"background": 0, "a": [1, 2, 3], "b": "(2, 3)", "c": [3]}, ["a", "b", "c"]),
        ({"background": 0, "lung": [1, 2]}, ["lung 1", "lung 2"]),
    ],
)  # fmt: skip
def test_find_dataset_reads_nnunet_labels_and_regions(tmp_path, labels, expected_names):
    write_files(tmp_path, ["imagesTr/a_0000", "imagesTr/a_0001"], ["labelsTr/a"])
    manifest = {"Labels": labels, "modality": {"0": "T2", "1": "Größe"}, "training": []}
    (tmp_path / "Dataset.json").write_text(json.dumps(manifest, ensure_ascii=False), "cp1252")
    dataset = finish(find_dataset(tmp_path))
    assert [(s.value, s.name) for s in dataset.structures] == list(enumerate(expected_names, 1))
    assert [(c.grid.channel_count, c.label_map) for c in dataset.cases] == [
        (2, "labelsTr/a.nii.gz")
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject such file names")
def test_create_study_decodes_file_names_that_are_not_utf_8(tmp_path):
    names = [os.fsdecode(b"gr\xf6sser"), "grösser"]
    data = write_files(tmp_path / "data", names, [Path("labels", name) for name in names])
    study = finish(create_study(tmp_path / "study", finish(find_dataset(data))))
    case_names = {key.case_name for key in study.labels.read_labels()}
    assert [name[:7] for name in case_names] == ["grösser"] * 2


def test_find_dataset_keeps_segments_distinct_from_structure_files(tmp_path):
    write_files(tmp_path, ["a", "b"], ["masks/liver/a"], BINARY_MASK)
    save_nrrd(tmp_path / "b.seg.nrrd", BINARY_MASK, np.eye(4), {"Segment0_Name": "spleen"})
    dataset = finish(find_dataset(tmp_path))
    assert [structure.name for structure in dataset.structures] == ["liver", "spleen"]
    masks = [dataset.read_mask(case, dataset.structures, "axial") for case in dataset.cases]
    assert [np.unique(mask).tolist() for mask in masks] == [[0, 1], [0, 2]]


def test_create_study_reports_merged_label_values_of_a_structure_file(tmp_path):
    dataset = finish(find_dataset(write_files(tmp_path / "data", ["a"], ["masks/lung/a"])))
    _, problems = run_and_collect_problems(create_study(tmp_path / "study", dataset))
    assert any("lung/a.nii.gz: Its several label values are merged" in text for text in problems)


def test_find_dataset_reads_camel_case_mask_directories(tmp_path):
    for index in range(2):
        image = np.random.default_rng(index).normal(size=SHAPE).astype(np.float32)
        save_volume(tmp_path / "Scans" / f"p0{index}.nii", image)
        for name, shift in (("leftMask", 0), ("rightMask", 8)):
            mask = np.roll(BINARY_MASK, shift, axis=0)
            save_volume(tmp_path / "ManualMask" / name / f"p0{index}.nii", mask)
    dataset = finish(find_dataset(tmp_path))
    assert (len(dataset.cases), len(dataset.structures)) == (2, 2)

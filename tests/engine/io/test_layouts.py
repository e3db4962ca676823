import gzip
import json
import shutil

import numpy as np
import pytest
from helpers import draw_disc, run_and_collect_problems, save_image, save_volume

from cogan.errors import CoganError
from cogan.io import layouts
from cogan.io.formats import ImageSource
from cogan.io.layouts import find_dataset
from cogan.io.layouts.layout import CaseFiles, DatasetLayout, DatasetListing
from cogan.io.structures import Structure
from cogan.tasks import finish

CUBE = np.ones((4, 4, 4), np.uint8)


def test_find_dataset_tolerates_real_world_msd_variations(phantoms, tmp_path):
    task = shutil.copytree(phantoms, tmp_path / "tâche v1.2")
    manifest = json.loads((task / "dataset.json").read_text())
    manifest["labels"] = {"5": "b", "0": "background", "6": "ignore", "1": "a"}
    manifest["test"] = [manifest["training"].pop()["image"]]
    text = json.dumps(manifest, indent=1).replace("\n", "\r\n")
    (task / "dataset.json").write_bytes(text.encode("utf-8-sig"))
    packed = task / "imagesTr" / "synthetic_01.nii.gz"
    packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
    packed.rename(packed.with_name("._" + packed.name))

    dataset, problems = run_and_collect_problems(find_dataset(task))
    assert problems == []
    assert [case.has_masks for case in dataset.cases] == [True] * 5 + [False]
    assert (dataset.structures, dataset.ignore_value) == ((Structure(1, "a"), Structure(5, "b")), 6)


@pytest.mark.parametrize("text", ["{", "[]", '{"labels": {"0": "background"}}'])
def test_find_dataset_names_an_invalid_manifest(tmp_path, text):
    (tmp_path / "dataset.json").write_text(text)
    with pytest.raises(CoganError, match=r"dataset\.json is not an MSD or nnU-Net manifest"):
        finish(find_dataset(tmp_path))


def test_find_dataset_skips_non_images_and_names_a_damaged_file(tmp_path):
    for name in ("a/scan.nii.gz", "b/scan.nii.gz", "c.v2.nii"):
        save_volume(tmp_path / name, CUBE)
    for name in ("._c.v2.nii", ".DS_Store", "Thumbs.db", "notes.txt", "broken.nii.gz"):
        (tmp_path / name).write_text("no")
    dataset, problems = run_and_collect_problems(find_dataset(tmp_path))
    assert [case.name for case in dataset.cases] == ["a/scan", "b/scan", "c.v2"]
    assert [problem.split()[0] for problem in problems] == ["broken.nii.gz"]


def test_find_dataset_keeps_label_values(tmp_path):
    for name, value in (("a.nii", 2), ("b.nii", 5)):
        save_volume(tmp_path / "images" / name, CUBE)
        save_volume(tmp_path / "labels" / name, CUBE * value)
    assert [s.value for s in finish(find_dataset(tmp_path)).structures] == [2, 5]


def test_find_dataset_pairs_sibling_masks(tmp_path):
    for name in ("a.nii.gz", "a_mask.nii.gz", "b.nii.gz", "b_seg.nii.gz"):
        save_volume(tmp_path / name, CUBE)
    dataset = finish(find_dataset(tmp_path))
    assert [(c.name, c.label_map) for c in dataset.cases] == [
        ("a", "a_mask.nii.gz"),
        ("b", "b_seg.nii.gz"),
    ]


@pytest.mark.parametrize(("fold", "lung"), [("scr/fold1/", "left lung"), ("", "left_lung")])
def test_read_mask_upsamples_scr_masks_and_prefers_the_heart(tmp_path, fold, lung):
    np.zeros((2048, 2048), ">u2").tofile(tmp_path / "JPCLN001.IMG")
    (tmp_path / "CLNDAT_EN.txt").write_text("JPCLN001.IMG")
    for name, radius in (("heart", 200), (lung, 100)):
        mask = draw_disc((1024, 1024), (500, 500 + 200 - radius * (name == "heart")), radius) * 255
        save_image(tmp_path / f"{fold}masks/{name}/JPCLN001.gif", mask)
    dataset = finish(find_dataset(tmp_path))
    (case,) = dataset.cases
    mask = dataset.read_mask(case, dataset.structures, "coronal")[0]
    assert [s.name for s in dataset.structures] == ["heart", lung]
    assert mask.shape == (2048, 2048)
    assert mask[1000, [1000, 1300, 1500, 1700]].tolist() == [1, 1, 2, 0]


def test_find_dataset_rejects_an_empty_directory(tmp_path):
    with pytest.raises(CoganError, match="No readable images"):
        finish(find_dataset(tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "cases", "plane"),
    [("Task04_Hippocampus", 260, "axial"), ("CHAOS_T2", 20, "axial"), ("Wingspan", 259, "coronal")],
)
def test_find_dataset_opens_real_data_sets(real_data, name, cases, plane):
    dataset, problems = run_and_collect_problems(find_dataset(real_data / name))
    first = dataset.cases[0]
    assert (len(dataset.cases), problems, first.grid.resolve_plane(None)) == (cases, [], plane)
    assert dataset.read_mask(first, dataset.structures, plane).max() == len(dataset.structures)


def test_find_dataset_uses_a_newly_registered_layout(tmp_path, monkeypatch):
    def list_cases(root):
        yield from ()
        image = root / "image.nii"
        case = CaseFiles(image, ImageSource((image,)), root / "truth.nii")
        return DatasetListing([case], (Structure(1, "organ"),))

    layout = DatasetLayout("pair", "Pair", lambda root: (root / "truth.nii").exists(), list_cases)
    monkeypatch.setattr(layouts, "DATASET_LAYOUTS", (*layouts.DATASET_LAYOUTS, layout))
    for name in ("image.nii", "truth.nii"):
        save_volume(tmp_path / name, CUBE)
    dataset = finish(find_dataset(tmp_path))
    assert [(case.name, case.label_map) for case in dataset.cases] == [("image", "truth.nii")]
    assert dataset.structures == (Structure(1, "organ"),)

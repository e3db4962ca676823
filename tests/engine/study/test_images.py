import gzip
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from cases import FORMAT_1_DIRECTORY, create_test_study, generate_image
from helpers import create_sampled_study, save_volume

from cogan.errors import CoganError
from cogan.io.layouts import find_dataset
from cogan.model.schemas import PLAN_SCHEMA
from cogan.study.create import Setup, create_study
from cogan.study.study import Study
from cogan.tasks import finish
from cogan.training.image_cache import read_cached_volume, remove_outdated_entries


def recompress(path):
    path.write_bytes(gzip.compress(gzip.decompress(path.read_bytes()), 9, mtime=1))


def read_plan():
    description = json.loads((FORMAT_1_DIRECTORY / "study/runs/0001/model/model.json").read_text())
    return replace(PLAN_SCHEMA.load(description["plan"]), ct_window=None, modality="")


def test_read_scan_rejects_a_replaced_image(phantoms, tmp_path):
    images = shutil.copytree(phantoms, tmp_path / "data") / "imagesTr"
    study = create_sampled_study(images.parent, tmp_path / "study")
    shutil.copy(images / "synthetic_02.nii.gz", images / "synthetic_01.nii.gz")
    with pytest.raises(CoganError, match=r"synthetic_01\.nii\.gz has been replaced"):
        study.read_scan(study.cases["synthetic_01"])


@pytest.mark.parametrize("mask_use", ["labels", "reference"])
def test_read_scan_accepts_a_recompressed_image_and_refuses_a_moved_one(tmp_path, mask_use):
    study = create_test_study(tmp_path, {"a": 0}, mask_use=mask_use)
    assert bool(study.images.read_digests()) == (mask_use == "labels")
    recompress(path := tmp_path / "data" / "a.nii.gz")
    assert study.read_scan(study.cases["a"]).pixels.sum() == generate_image(0).sum()
    save_volume(path, generate_image(0), np.diag([1, 1, 2, 1]))
    with pytest.raises(CoganError, match=r"a\.nii\.gz has been replaced"):
        study.get_verified_source(study.cases["a"])


def test_read_cached_volume_detects_one_edited_voxel_and_deletes_its_entry(tmp_path):
    image = generate_image(0, (64, 64, 40))
    path = save_volume(tmp_path / "data" / "a.nii", image)
    study = finish(create_study(tmp_path / "study", finish(find_dataset(path)), Setup(["a"])))
    read_cached_volume(study, study.cases["a"], read_plan(), "axial")
    image[0, 0, 1] += 1  # between two samples of the fingerprint
    save_volume(path, image)
    assert finish(find_dataset(path)).cases[0].fingerprint == study.cases["a"].fingerprint
    with pytest.raises(CoganError, match=r"a\.nii has been replaced or edited"):
        read_cached_volume(study, study.cases["a"], read_plan(), "axial")
    assert list(study.cache_directory.iterdir()) == []


def test_get_verified_source_adds_digests_to_a_format_1_study(tmp_path):
    study = Study(shutil.copytree(FORMAT_1_DIRECTORY, tmp_path / "1") / "study")
    verified, unverified, _ = study.cases.values()
    recompress(study.get_verified_source(verified).path)
    assert study.read_scan(verified).shape == study.get_shape(verified)
    shutil.copy(study.get_verified_source(verified).path, study.dataset.get_source(unverified).path)
    with pytest.raises(CoganError, match="has been replaced"):
        study.get_verified_source(unverified)


def test_remove_outdated_entries_keeps_only_used_plans(tmp_path):
    study = create_test_study(tmp_path, {"a": 0})
    for side in (8, 16, 24):
        read_cached_volume(study, study.cases["a"], replace(read_plan(), fixed_size=side), "axial")
    (study.directory / "assistant").mkdir()
    description = {"plan": PLAN_SCHEMA.dump(replace(read_plan(), fixed_size=16))}
    (study.directory / "assistant" / "model.json").write_text(json.dumps(description))
    remove_outdated_entries(study, replace(read_plan(), fixed_size=24))
    assert {np.load(path).shape[-1] for path in study.cache_directory.iterdir()} == {16, 24}


def test_create_study_identifies_sampled_gzip_images_without_reading_them(tmp_path):
    for seed in range(2):
        image = generate_image(seed, (12, 12, 4 + seed))
        save_volume(tmp_path / "data" / f"{seed}.nii.gz", image)
        save_volume(tmp_path / "data" / f"{seed}_mask.nii.gz", np.ones(image.shape, np.uint8))
    study = create_sampled_study(tmp_path / "data", tmp_path / "study")
    assert study.images.read_digests() == {}
    case = study.training_cases[0]
    save_volume(study.dataset.get_source(case).path, generate_image(9, case.grid.shape))
    with pytest.raises(CoganError, match="has been replaced"):
        study.read_scan(case)

import shutil
from dataclasses import replace

import pytest
from cases import (
    BOX_MASK,
    MASK,
    VOLUME,
    generate_image,
    write_cases,
    write_nnunet_dataset,
)
from helpers import run_and_collect_problems, save_volume

from cogan.benchmark.protocols import PROTOCOLS
from cogan.benchmark.slices import write_slices
from cogan.evaluation.directories import pair_directories
from cogan.inference.batch import segment_files
from cogan.io.layouts import find_dataset
from cogan.io.structures import enumerate_structures
from cogan.io.writing import write_mask
from cogan.model.serialization import load_model
from cogan.study.create import create_study
from cogan.tasks import finish
from cogan.training.loop import train
from cogan.training.settings import Settings


@pytest.mark.slow
def test_train_and_segment_files_combine_nnunet_channel_files(phantoms, tmp_path):
    nnunet_directory = write_nnunet_dataset(phantoms, tmp_path / "Dataset001")
    (nnunet_directory / "imagesTr" / "synthetic_06_0001.nii.gz").unlink()
    dataset, problems = run_and_collect_problems(find_dataset(nnunet_directory))
    assert "synthetic_06 has 1 of the 2 channels" in problems[0]
    assert [(c.name, c.grid.channel_count) for c in dataset.cases][4:] == [("synthetic_05", 2)]
    study = finish(create_study(tmp_path / "study", dataset))
    model = load_model(finish(train(study, Settings("agan", steps=4))).model_directory)
    loose = shutil.copytree(nnunet_directory / "imagesTr", tmp_path / "loose" / "scans")
    written, problems = run_and_collect_problems(segment_files(model, [loose], tmp_path / "out"))
    assert [path.name for path in written] == [f"synthetic_0{n}.nii.gz" for n in range(1, 6)]
    assert sum("has 1 channel(s), and the model's images have 2" in p for p in problems) == 1


@pytest.mark.slow
def test_segment_files_rejects_ct_for_a_non_ct_model(phantoms, tmp_path):
    save_volume(tmp_path / "data" / "images" / "a.nii", VOLUME.clip(0, None))
    save_volume(tmp_path / "data" / "masks" / "a.nii", MASK)
    study = finish(create_study(tmp_path / "study", finish(find_dataset(tmp_path / "data"))))
    model = load_model(finish(train(study, Settings("agan", steps=1))).model_directory)
    written, problems = run_and_collect_problems(segment_files(model, [phantoms], tmp_path / "out"))
    assert (written, len(problems)) == ([], 6)
    assert "is CT, and the model's images are not" in problems[0]


def test_write_slices_gives_copies_one_patient(tmp_path):
    write_cases(tmp_path / "data", {"a": 0, "b": 1})
    dataset = finish(find_dataset(write_cases(tmp_path / "data", {"c": 0}, ".nii")))
    protocol = replace(PROTOCOLS["spleen"], structure="label 1")
    cases = finish(write_slices(dataset, protocol, tmp_path / "slices")).cases
    assert {(case.name[0], case.patient) for case in cases} == {("a", "a"), ("b", "b"), ("c", "a")}


@pytest.mark.parametrize(
    ("predicted_names", "expected_dice"), [(["liver", "kidney"], 1), (["liver"], 0)]
)
def test_pair_directories_scores_every_true_structure(tmp_path, predicted_names, expected_dice):
    image, mask = save_volume(tmp_path / "image.nii", generate_image(0)), BOX_MASK.T.copy()
    mask[:, :2] = 2
    for side, names in (("predicted", predicted_names), ("truth", ["liver", "kidney_left"])):
        write_mask(mask, enumerate_structures(names), image, "axial", tmp_path / side / "a.nii")
    evaluation, problems = run_and_collect_problems(
        pair_directories(tmp_path / "predicted", tmp_path / "truth")
    )
    scores = {row["structure"]: row["dice"] for row in finish(evaluation.rows(1))}
    assert scores == {"liver": 1, "kidney_left": expected_dice}
    assert len(problems) == 1 - expected_dice

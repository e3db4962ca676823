from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import save_volume

from cogan.errors import CoganError
from cogan.io.layouts import find_dataset
from cogan.io.phantoms import write_phantoms
from cogan.io.scan import read_scan
from cogan.model.planning import derive_plan
from cogan.model.preprocessing import build_inputs, convert_to_inputs, preprocess_slices
from cogan.study.create import create_study
from cogan.study.split import TrainingSplit
from cogan.tasks import finish


@pytest.mark.parametrize(
    ("spacing_mm", "offsets"),
    [(1, [-1, -2, -3, -5, 0, 5, 3, 2, 1]), (2.5, [-1, -2, 0, 2, 1]), (4, [-1, 0, 1])],
)
def test_build_inputs_adds_more_neighbors_to_thinner_slices(tmp_path, spacing_mm, offsets):
    data_directory = write_phantoms(tmp_path / "data", 2, (24, 24, 12), (spacing_mm,) * 3)
    study = finish(create_study(tmp_path / "study", finish(find_dataset(data_directory))))
    plan = derive_plan(TrainingSplit.from_study(study), (8, 8), 13)
    scan = study.read_scan(study.training_cases[0])
    slices = convert_to_inputs(preprocess_slices(scan, plan)[:, None], plan)[:, 0]
    for slice_index, inputs in zip((0, 6), build_inputs(scan, plan, [0, 6]), strict=True):
        assert torch.equal(inputs, slices[np.clip(np.add(offsets, slice_index), 0, 11)])


def test_preprocess_slices_rejects_another_modality(study, tmp_path):
    plan = derive_plan(TrainingSplit.from_study(study), (8, 8), 13)
    path = save_volume(tmp_path / "mr.nii", np.random.default_rng(0).random((9, 9, 9)))
    with pytest.raises(CoganError, match=r"mr\.nii is not CT"):
        preprocess_slices(read_scan(path), plan)


@pytest.mark.parametrize("air_width", [0, 30])
def test_robust_normalization_ignores_gain_and_the_amount_of_air(study, tmp_path, air_width):
    plan = derive_plan(TrainingSplit.from_study(study), (8, 8), 13)
    plan = replace(plan, ct_window=None, modality="", pixel_size=1.0, neighbor_spacing_mm=None)
    body = np.random.default_rng(0).normal(500, 100, (30, 30, 6)) * (1 + air_width)
    volume = np.pad(body, [(2 + air_width,) * 2, (0, 0), (0, 0)])
    inputs = build_inputs(
        read_scan(save_volume(tmp_path / "mr.nii", volume), "axial"), plan, range(6)
    )
    tissue = inputs[inputs > 0]
    assert (tissue.median(), tissue.std()) == pytest.approx((0.45, 0.15), abs=0.01)


def test_robust_normalization_of_ct_is_the_arcsinh_about_the_window(study):
    plan = replace(derive_plan(TrainingSplit.from_study(study), (8, 8), 13), ct_window=(-20, 100))
    values = np.array([-500, -20, 40, 100, 1500, 3000], float)
    inputs = convert_to_inputs((values / 1000).reshape(1, 1, 1, 1, -1), plan)
    assert inputs.flatten() == pytest.approx(0.45 + 0.15 * np.arcsinh((values - 40) / 60), abs=1e-5)

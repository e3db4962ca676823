"""The current mask, and the agreement of everything that reads it."""

import csv
import math

import nibabel as nib
import numpy as np
import pytest
from helpers import run_and_collect_problems
from hypothesis import given
from hypothesis import strategies as st

from cogan.evaluation.report import summarize_rows
from cogan.evaluation.review import Review
from cogan.evaluation.view_model import CaseViewModel
from cogan.io.grid import PLANE_DIRECTIONS, change_plane
from cogan.io.structures import IGNORE
from cogan.study.annotations import Annotation, SliceKey, apply_annotations
from cogan.study.current_mask import read_current_mask
from cogan.study.export import export_dataset
from cogan.study.runs import list_runs
from cogan.study.study import Study
from cogan.tasks import finish
from cogan.training.loop import train
from cogan.training.settings import Settings
from napari_cogan.cli import main

VOXEL_ML = 2 * 2 * 5 / 1000


def read_volume(path):
    return np.asarray(nib.load(path).dataobj)


@pytest.fixture
def unreferenced_study(trained):
    """A trained study whose only truth is its labels."""
    dataset = trained.get("dataset")
    trained.set(dataset=dataset | {"cases": [c | {"label_map": None} for c in dataset["cases"]]})
    return Study(trained.directory)


@given(st.integers(0, 10**6), st.sampled_from(list(PLANE_DIRECTIONS)))
def test_apply_annotations_matches_a_voxelwise_replay(seed, plane):
    rng = np.random.default_rng(seed)
    volume = rng.integers(0, 3, (3, 4, 5), np.uint8)
    expected, voxel_ids, annotations = volume.flatten(), np.arange(60).reshape(3, 4, 5), []
    for label_plane in rng.choice(list(PLANE_DIRECTIONS), 6).tolist():
        slices = change_plane(voxel_ids, plane, label_plane)
        slice_index, unknown = int(rng.integers(len(slices))), frozenset([2][: rng.integers(2)])
        mask = rng.choice(np.uint8([0, 1, IGNORE] if unknown else [0, 1, 2]), slices.shape[1:])
        annotations.append(Annotation(SliceKey("a", label_plane, slice_index), mask, unknown))
        for voxel_id, value in zip(slices[slice_index].flat, mask.flat, strict=True):
            if value != IGNORE and (value or expected[voxel_id] not in unknown):
                expected[voxel_id] = value
    apply_annotations(volume, plane, annotations)
    assert np.array_equal(volume.ravel(), expected)


def test_read_current_mask_lets_a_reconfirmed_slice_override_a_crossing_label(study):
    case = study.cases[min(study.held_out_case_names)]
    axial = {SliceKey(case.name, "axial", 4): np.ones((48, 40), np.uint8)}
    study.labels.confirm(axial)
    study.labels.confirm({SliceKey(case.name, "coronal", 20): np.zeros((10, 40), np.uint8)})
    assert read_current_mask(study, case, None).values.sum() == 47 * 40
    study.labels.confirm(axial)
    assert read_current_mask(study, case, None).values.sum() == 48 * 40


@pytest.mark.parametrize("change", ["none", "plane", "structure"])
@pytest.mark.slow
def test_current_mask_agrees_in_exports_scores_and_view_model(trained, tmp_path, capsys, change):
    (run,), name = list_runs(trained), min(trained.held_out_case_names)
    expected = run.read_prediction(name, "axial").mask.copy()
    expected[4], expected[5], expected[:, 2] = 1, 0, 1
    trained.labels.confirm({SliceKey(name, "axial", i): expected[i] for i in (4, 5)})
    trained.labels.confirm({SliceKey(name, "coronal", 2): np.ones((10, 40), np.uint8)})
    trained.labels.save_drafts({SliceKey(name, "sagittal", 1): np.ones((10, 48), np.uint8)})
    if change == "plane":
        trained.set(plane="coronal")
    elif change == "structure":
        trained.add_structure("cyst")

    argv = ["export", trained.directory, "-o", tmp_path / "masks", "--csv", tmp_path / "sizes.csv"]
    assert main(list(map(str, argv))) == 0
    assert f"These patients have some: {name}." in capsys.readouterr().err
    exported = read_volume(tmp_path / "masks" / f"{name}.nii.gz")
    assert np.array_equal(trained.cases[name].grid.to_view(exported, "axial"), expected)
    review = Review(trained, run)
    rows = list(csv.DictReader((tmp_path / "sizes.csv").read_text("utf-8").splitlines()))
    assert len(rows) == 6 * len(trained.structures)
    for row, score_row in zip(rows, finish(review.rows(1.0)), strict=True):
        value = 1 + (row["structure"] == "cyst")
        assert (row["size"] == "") == (row["structure"] == "cyst")  # no run has learned it
        voxel_count = (read_volume(tmp_path / "masks" / f"{row['case']}.nii.gz") == value).sum()
        assert float(row["size"] or 0) == pytest.approx(voxel_count * VOXEL_ML)
        assert score_row["size"] == pytest.approx(float(row["size"] or "nan"), nan_ok=True)
        assert (row["size_unit"], row["unconfirmed_slices"]) == (
            "mL",
            str(int(row["case"] == name)),
        )
    view_model = CaseViewModel(review.load_case(trained.cases[name]), [1], 1.0)
    assert view_model.current_mask.sum() == expected.sum()
    assert not {"summary", "scores"} & vars(view_model).keys()
    assert view_model.summary.total_size == pytest.approx(expected.sum() * VOXEL_ML)


@pytest.mark.slow
def test_export_csv_needs_overwrite_to_replace_a_file(trained, tmp_path):
    (csv_path := tmp_path / "mine.csv").write_text("mine")
    argv = ["export", trained.directory, "-o", tmp_path / "masks", "--csv", csv_path]
    assert main(list(map(str, argv))) == 1
    assert (csv_path.read_text(), (tmp_path / "masks").exists()) == ("mine", False)


def test_export_dataset_keeps_labels_of_other_planes_and_partial_labels(study, tmp_path):
    name = study.training_cases[0].name
    study.set(plane="coronal")
    study.add_structure("cyst")
    study.labels.confirm({SliceKey(name, "coronal", 2): np.eye(10, 40, dtype=np.uint8) * 2})
    directory, problems = run_and_collect_problems(export_dataset(study, tmp_path / "task", "msd"))
    exported = read_volume(directory / "labelsTr" / f"{name}.nii.gz")
    exported = study.cases[name].grid.to_view(exported, "axial")
    current = read_current_mask(study, study.cases[name], None)
    expected = change_plane(current.values, "coronal", "axial")
    assert (expected == 1).any()
    assert np.array_equal(exported[:, 2], expected[:, 2])
    # A partial label's background may hold the new structure, so it is exported as ignore (3).
    assert np.array_equal(exported[:, 3:], np.where(expected[:, 3:], expected[:, 3:], 3))
    assert "do not cover every structure" in problems[0]


@pytest.mark.parametrize("via_draft", [False, True])
@pytest.mark.slow
def test_evaluate_case_ignores_the_runs_own_accepted_output(unreferenced_study, via_draft):
    study = unreferenced_study
    (run,), name = list_runs(study), min(study.held_out_case_names)
    accepted = {SliceKey(name, "axial", 4): run.read_prediction(name, "axial").mask[4]}
    if via_draft:
        study.labels.save_drafts(accepted, model_assisted=True)
    study.labels.confirm(accepted, model_assisted=not via_draft)
    (row,) = Review(study, run).evaluate_case(name).rows(1.0)
    assert (math.isnan(row["dice"]), row["slices_scored"]) == (True, 0)

    study.labels.confirm({SliceKey(name, "axial", 5): np.ones((48, 40), np.uint8)})
    (row,) = Review(study, run).evaluate_case(name).rows(1.0)
    predicted_area = int(run.read_prediction(name, "axial").mask[5].sum())
    assert row["dice"] == pytest.approx(2 * predicted_area / (predicted_area + 48 * 40))
    assert summarize_rows([row])[0]["slices_scored"] == 1


@pytest.mark.slow
def test_evaluate_case_ignores_the_parent_runs_accepted_output(unreferenced_study):
    study, mask = unreferenced_study, np.ones((48, 40), np.uint8)
    (parent,), name = list_runs(study), min(study.held_out_case_names)
    study.labels.confirm({SliceKey(name, "axial", 4): mask}, model_assisted=True)
    study.labels.confirm({study.list_slice_keys(study.training_cases[0])[0]: mask})
    for start_from, expected_slice_count in ((parent, 0), (None, 1)):
        run = finish(train(study, Settings("unet", steps=1), start_from=start_from))
        run.write_prediction(name, parent.read_prediction(name, "axial"))
        assert (
            Review(study, run).evaluate_case(name).count_scored_slices([1]) == expected_slice_count
        )


@pytest.mark.slow
def test_read_ground_truth_ignores_a_single_crossing_label(unreferenced_study):
    study, name = unreferenced_study, min(unreferenced_study.held_out_case_names)
    study.labels.confirm({SliceKey(name, "coronal", 20): np.ones((10, 40), np.uint8)})
    assert study.read_ground_truth(study.cases[name]) is None


@pytest.mark.slow
def test_rows_have_no_score_for_a_structure_newer_than_the_run(trained):
    trained.add_structure("cyst")
    organ, cyst = Review(trained, list_runs(trained)[0]).evaluate_case("synthetic_01").rows(1.0)
    assert (organ["slices_scored"], cyst["slices_scored"]) == (10, 0) and math.isnan(cyst["size"])
    assert math.isnan(cyst["dice"])

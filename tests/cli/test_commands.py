"""The commands that train, predict and evaluate."""

import os
import re
import shutil
import signal
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
from cli_helpers import hash_files, read_csv_rows, run_cli
from helpers import save_volume, write_chests
from PIL import Image

from cogan.files import read_json, write_json
from cogan.methods.base import TrainingMethod
from cogan.nets.imagenet import RESNET18_WEIGHTS, compute_checksum, load_imagenet_weights
from cogan.study.runs import list_runs
from cogan.study.study import Study
from cogan.tasks import finish
from cogan.training.settings import Settings, read_run_settings

OFFLINE_SCRIPT = """
import sys
from napari_cogan.cli import main
sys.addaudithook(lambda event, _: event == "socket.connect" and sys.exit("network access"))
exit_status = main(sys.argv[1:])
assert "napari" not in sys.modules
sys.exit(exit_status)
"""


@pytest.mark.slow
def test_train_predict_evaluate_segment_radiographs(tmp_path):
    data = write_chests(tmp_path / "data", mask_count=6)
    input_hashes, model, masks = hash_files(data), tmp_path / "model", tmp_path / "masks"
    csv_path, html_path = tmp_path / "scores.csv", tmp_path / "scores.html"
    assert run_cli("train", data, "-o", model, "--method", "agan", "--steps", 120) == 0
    assert run_cli("predict", model, data, "-o", masks) == 0
    assert run_cli("evaluate", masks, data, "--csv", csv_path, "--html", html_path) == 0
    assert hash_files(data) == input_hashes
    assert b"chest" not in b"".join(path.read_bytes() for path in model.iterdir())
    assert sorted(path.name for path in masks.iterdir()) == [f"chest{i}.png" for i in range(8)]
    with Image.open(masks / "chest2.png") as mask:
        assert mask.size == (64, 72)
    rows = read_csv_rows(csv_path)
    assert list(rows[0])[:3] == ["case", "structure", "dice"]
    assert (len(rows), rows[0]["distance_unit"]) == (18, "pixels")
    assert min(float(row["dice"]) for row in rows) > 0.8
    assert float(rows[0]["cardiothoracic_ratio"]) == pytest.approx(19 / 54, abs=0.06)
    urls = re.findall('(?:src|href)="(.*?)"', html_path.read_text("utf-8"))
    assert {url.split(";")[0] for url in urls} == {"data:image/png"}

    assert run_cli("evaluate", masks, data / "masks" / "right_lung", "--csv", csv_path) == 0
    assert read_csv_rows(csv_path)[0]["dice"] == rows[2]["dice"]


@pytest.mark.slow
def test_predict_and_evaluate_keep_label_values_and_escape_names(phantoms, tmp_path):
    task = shutil.copytree(phantoms, tmp_path / "task")
    model, masks = tmp_path / "model", tmp_path / "masks"
    csv_path, html_path = tmp_path / "scores.csv", tmp_path / "scores.html"
    labels = {"300": "=1+1", "0": "background", "2": "<b>x"}
    write_json(task / "dataset.json", read_json(task / "dataset.json") | {"labels": labels})
    for path in (task / "labelsTr").iterdir():
        mask = np.asarray(nib.load(path).dataobj, np.uint16) * 300
        mask[:8, :8] = 2
        save_volume(path, mask, nib.load(path).affine)
    assert run_cli("train", task, "-o", model, "--method", "agan", "--steps", 120) == 0
    assert run_cli("predict", model, task / "imagesTr", "-o", masks) == 0
    assert set(nib.load(masks / "synthetic_01.nii.gz").get_fdata().flat) == {0, 2, 300}
    assert (
        run_cli("evaluate", masks, task / "labelsTr", "--csv", csv_path, "--html", html_path) == 0
    )
    assert {row["structure"] for row in read_csv_rows(csv_path)} == {"'=1+1", "<b>x"}
    assert "&lt;b&gt;x" in html_path.read_text("utf-8")
    assert "<b>" not in html_path.read_text("utf-8")


@pytest.mark.slow
def test_predict_reports_unreadable_file_and_continues(phantoms, model_directory, tmp_path, capsys):
    inputs, masks = tmp_path / "inputs", tmp_path / "masks"
    for name in "ab":
        (inputs / name).mkdir(parents=True)
        shutil.copy(phantoms / "imagesTr" / "synthetic_01.nii.gz", inputs / name / "s.nii.gz")
    (inputs / "bad.nii.gz").write_text("no")
    assert run_cli("predict", model_directory, inputs, "-o", masks) == 1
    assert "bad.nii.gz cannot be read" in capsys.readouterr().err
    assert sorted(path.parent.name for path in hash_files(masks)) == ["a", "b"]


@pytest.mark.slow
def test_commands_never_overwrite_inputs(phantoms, model_directory, tmp_path, capsys):
    task = shutil.copytree(phantoms, tmp_path / "task")
    model, images = shutil.copytree(model_directory, tmp_path / "model"), task / "imagesTr"
    expected_hashes = hash_files(tmp_path)
    for argv in (
        ("predict", model, images, "-o", images, "--overwrite"),
        ("predict", model, images, "-o", task / "labelsTr"),
        ("train", task, "-o", model, "--steps", 1),
        ("evaluate", task / "labelsTr", task, "--csv", images / "synthetic_01.nii.gz"),
    ):
        assert run_cli(*argv) == 1
        assert "Choose another" in capsys.readouterr().err
    assert hash_files(tmp_path) == expected_hashes


def test_evaluate_gives_empty_prediction_the_worst_scores(phantoms, tmp_path):
    truth = nib.load(truth_path := phantoms / "labelsTr" / "synthetic_01.nii.gz")
    empty_path = save_volume(tmp_path / "empty.nii", np.zeros(truth.shape, np.uint8), truth.affine)
    csv_path = tmp_path / "scores.csv"
    assert run_cli("evaluate", empty_path, truth_path, "--csv", csv_path, "--tolerance", 3) == 0
    (row,) = read_csv_rows(csv_path)
    actual = [float(row[column]) for column in ("dice", "hd", "tolerance")]
    assert actual == pytest.approx([0, np.linalg.norm([80, 96, 50]), 3])


@pytest.mark.slow
def test_demo_needs_no_display_and_no_network(tmp_path):
    environment = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    command = [sys.executable, "-c", OFFLINE_SCRIPT, "demo", "-o", tmp_path, "--minutes", "0.03"]
    if sys.platform != "linux":
        command.append("--headless")
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert re.search(r"^synthetic organ .* [01]\.\d{3}", process.stdout, re.M)
    study = Study(tmp_path / "study")
    assert (len(study.cases), len(study.read_training_labels())) == (16, 40)
    assert read_run_settings(*list_runs(study)) == Settings("agan", minutes=0.03)
    with Image.open(tmp_path / "overlay.png") as overlay:
        assert overlay.width > 900


@pytest.mark.slow
def test_train_resumes_after_interrupt_and_then_removes_its_cache(
    phantoms, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("COGAN_CACHE", str(tmp_path / "cache"))
    argv = "train", phantoms, "-o", tmp_path / "model", "--method", "unet"
    train_step = TrainingMethod.train_step

    def interrupt_and_step(*arguments):
        signal.raise_signal(signal.SIGINT)
        train_step(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(TrainingMethod, "train_step", interrupt_and_step)
        assert run_cli(*argv, "--steps", 3) == 1
    output = capsys.readouterr()
    assert "Trained for 1 steps" in output.out and "Stopped early" in output.err
    assert len(list((tmp_path / "cache").rglob("*.npy"))) == 6
    assert run_cli(*argv, "--resume", "--overwrite") == 1
    output = capsys.readouterr()
    assert "Trained for 3 steps" in output.out and "learned nothing" in output.err
    assert (tmp_path / "model" / "weights.safetensors").exists()
    assert list((tmp_path / "cache" / "prepared").iterdir()) == []
    assert run_cli(*argv, "--steps", 1, "--overwrite") == 0  # a dry run
    assert "learned nothing" in capsys.readouterr().err


@pytest.mark.slow
def test_weights_file_lets_train_run_with_an_empty_cache(study, imagenet, tmp_path, monkeypatch):
    weights_path = tmp_path / "imagenet.safetensors"
    assert run_cli("weights", "-o", weights_path) == 0
    assert run_cli("weights", "-o", weights_path) == 1
    monkeypatch.setenv("COGAN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    options = "--steps", 2, "--seed", 7, "--no-intersection", "--weights", weights_path
    run_cli("train", study.directory, "-o", tmp_path / "model", *options)  # too short to learn
    settings = read_run_settings(*list_runs(study))
    assert (settings.title, settings.steps, settings.seed) == ("Diff-CoGAN, no intersection", 2, 7)
    assert compute_checksum(finish(load_imagenet_weights())) == RESNET18_WEIGHTS.sha256

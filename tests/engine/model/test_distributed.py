"""Training and prediction under torchrun, with two CPU ranks."""

import subprocess
import sys

import pytest
import torch
from helpers import create_isotropic_study

pytestmark = pytest.mark.slow

TRAINING_SCRIPT = """
import sys
from dataclasses import replace
from pathlib import Path
import torch
from cogan.methods import recipes
from cogan.model.distributed import get_rank, join_process_group
from cogan.study.study import Study
from cogan.tasks import finish
from cogan.training import orthogonal
from cogan.training.loop import train
from cogan.training.settings import Settings

def save_trained_state(study, name, settings, recipe=None):
    models = []
    finish(train(study, settings, recipe=recipe, on_step=models.append))
    torch.save(models[-1].state_dict(), study.directory / f"{name}{get_rank()}.pt")

with join_process_group():
    study = Study(Path(sys.argv[1]))
    generators = recipes.OFFLINE_PROPOSAL_RECIPE.generators
    recipe = replace(recipes.FAST_RECIPES["diff-cogan"], generators=generators)
    save_trained_state(study, "diff-cogan", Settings(steps=8), recipe)
    save_trained_state(study, "paper", Settings("semi-gan-g1", steps=4, recipe="paper"))
    orthogonal.MIN_STEP_COUNT = orthogonal.MIN_TRAINING_DICE = 0
    save_trained_state(study, "agan", Settings("agan", minutes=60, steps=100))
"""


def run_with_torchrun(*arguments):
    options = "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"
    command = [sys.executable, "-m", "torch.distributed.run", *options, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=200)
    # A training of a second may learn nothing, which is the only accepted failure.
    assert result.returncode == 0 or "learned nothing" in result.stderr, result.stderr[-3000:]
    return result.stdout


def test_train_gives_ranks_different_slices_and_the_same_parameters(tmp_path):
    study = create_isotropic_study(tmp_path)
    (tmp_path / "script.py").write_text(TRAINING_SCRIPT)
    run_with_torchrun(tmp_path / "script.py", study.directory)
    assert len(list((study.directory / "runs").iterdir())) == 3
    for name in ("diff-cogan", "paper", "agan"):
        first, second = (torch.load(study.directory / f"{name}{rank}.pt") for rank in (0, 1))
        differing = {key.split(".")[-1] for key in first if not first[key].equal(second[key])}
        assert differing == {"running_mean", "running_var"}
    assert any(key.startswith("members.3.") for key in first)  # the orthogonal members


def test_commands_report_once_and_split_the_images_between_ranks(phantoms, tmp_path):
    model_directory, mask_directory = tmp_path / "model", tmp_path / "masks"
    options = "-o", model_directory, "--method", "agan", "--minutes", "0.02"
    output = run_with_torchrun("-m", "napari_cogan", "train", phantoms, *options)
    assert output.count("Trained for") == 1
    arguments = model_directory, phantoms, "-o", mask_directory, "--csv", tmp_path / "sizes.csv"
    output = run_with_torchrun("-m", "napari_cogan", "predict", *arguments)
    assert (output.count("Wrote 3 mask(s)"), len(list(mask_directory.iterdir()))) == (2, 6)
    assert len((tmp_path / "sizes.csv").read_text("utf-8").splitlines()) == 1 + 6

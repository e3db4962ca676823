import errno
import logging
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cases import (
    FORMAT_1_DIRECTORY,
    linux_only,
    posix_only,
)
from safetensors.torch import load_file

from cogan.errors import CoganError
from cogan.files import (
    read_json,
    write_json,
)
from cogan.inference.segmentation import segment_scan
from cogan.model.serialization import load_model, write_tensors
from cogan.study.runs import list_runs
from cogan.study.study import Study
from napari_cogan.log import PrivateLogHandler


@posix_only
def test_log_handler_is_private_and_silent_on_a_full_disk(tmp_path, monkeypatch, capsys):
    def fail_flush():
        raise OSError(errno.ENOSPC, "No space left on device")

    handler = PrivateLogHandler(tmp_path / "log.txt", delay=True)
    with monkeypatch.context() as patch:
        patch.setattr(handler, "flush", fail_flush)
        handler.emit(logging.makeLogRecord({"msg": "failure"}))
    handler.close()
    assert capsys.readouterr().err == ""
    assert (tmp_path / "log.txt").stat().st_mode & 0o077 == 0


@pytest.mark.slow
@linux_only
def test_resume_loses_no_label_after_200_kills(study):
    script = Path(__file__).with_name("kill_at_random.py")
    process = subprocess.run(
        [sys.executable, script, study.directory, "200"], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert int(process.stdout) >= 200


@pytest.mark.slow
def test_study_and_load_model_open_format_1(tmp_path):
    study = Study(shutil.copytree(FORMAT_1_DIRECTORY, tmp_path / "1") / "study")
    assert (len(study.cases), len(study.read_plane_labels()), len(study.list_plane_drafts())) == (
        3,
        10,
        1,
    )
    (run,), case = list_runs(study), study.cases[min(study.held_out_case_names)]
    saved = run.read_prediction(case.name, "axial").mask
    reloaded = segment_scan(load_model(run.model_directory), study.read_scan(case)).mask
    assert np.count_nonzero(reloaded != saved) < 0.1 * np.count_nonzero(saved)
    for key, label in study.read_plane_labels().items():
        truth = study.dataset.read_mask(study.cases[key.case_name], study.structures, key.plane)
        assert np.array_equal(study.labels.read_mask(label), truth[key.slice_index])


@pytest.mark.slow
def test_load_model_rejects_a_newer_format_without_changing_it(model_directory, tmp_path):
    path = shutil.copytree(model_directory, tmp_path / "model") / "model.json"
    write_json(path, read_json(path) | {"format": 99, "plan": "of another kind"})
    before = path.read_bytes()
    with pytest.raises(CoganError, match=r"format 99.*Update"):
        load_model(path.parent)
    assert path.read_bytes() == before


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_load_model_rejects_non_finite_weights(tmp_path, value):
    directory = shutil.copytree(FORMAT_1_DIRECTORY / "study/runs/0001/model", tmp_path / "model")
    tensors = load_file(directory / "weights.safetensors")
    tensors["shares"][0] = value
    write_tensors(tensors, directory / "weights.safetensors")
    with pytest.raises(CoganError, match="contains NaN"):
        load_model(directory)

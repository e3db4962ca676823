import shutil

from cli_helpers import run_cli

from cogan.study.case_states import Status
from napari_cogan.study_lock import StudyLock


def test_status_and_import_mask_finish_a_case_unless_a_window_is_open(study, tmp_path, capsys):
    case, other_case = study.training_cases[:2]
    path, directory = shutil.copy(study.dataset.root / case.label_map, tmp_path), study.directory
    assert run_cli("add", directory, path) == 0
    assert "import-mask" in capsys.readouterr().err
    assert run_cli("status", directory, case.name, "--set", "approved") == 1
    assert "no mask to approve" in capsys.readouterr().err

    window_lock = StudyLock()
    window_lock.acquire(directory)
    assert (run_cli("import-mask", directory, path), run_cli("status", directory)) == (1, 0)
    assert "open in a window" in capsys.readouterr().err
    window_lock.release()

    assert run_cli("import-mask", directory, path) == 0
    assert run_cli("import-mask", directory, path, "--second-reader", "--reader", "Bo") == 0
    assert study.masks.list_second_readers() == ["Bo"]
    options = "--set", "approved", "--reader", "Ada", "--note", "Small cyst"
    assert run_cli("status", directory, case.name, *options) == 0
    state = study.states.read_state(case.name)
    assert (state.status, state.reader, state.note) == (Status.APPROVED, "Ada", "Small cyst")
    command = "status", directory, other_case.name, "--set", "excluded"
    assert (run_cli(*command), run_cli(*command, "--reason", "Motion")) == (1, 0)
    assert "Motion" in capsys.readouterr().out
    assert run_cli("status", directory, case.name, "--set", "reopen") == 0
    assert study.states.read_state(case.name).status is Status.EDITED

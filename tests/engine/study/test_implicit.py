from cases import SLICE_COUNT, count_rows, write_cases
from helpers import run_and_collect_problems, write_chests

from cogan.study.implicit import (
    open_or_create_study,
    release_prepared_studies,
    remove_unused_studies,
)
from cogan.tasks import finish


def test_release_prepared_studies_deletes_a_study_after_its_last_user(tmp_path, monkeypatch):
    monkeypatch.setenv("COGAN_CACHE", str(tmp_path / "cache"))
    data = write_cases(tmp_path / "data", {"a": 0})
    with release_prepared_studies():
        study = finish(open_or_create_study(data))
        with release_prepared_studies():
            assert finish(open_or_create_study(data)).directory == study.directory
        remove_unused_studies()
        assert count_rows(study) == (1, SLICE_COUNT)
    assert not study.directory.exists()


def test_open_or_create_study_repeats_import_problems(tmp_path, monkeypatch):
    monkeypatch.setenv("COGAN_CACHE", str(tmp_path / "cache"))
    data = write_chests(tmp_path / "data", 2)
    (data / "masks" / "heart" / "chest1.png").unlink()
    with release_prepared_studies():
        first, second = (run_and_collect_problems(open_or_create_study(data))[1] for _ in range(2))
    assert first == second
    assert "chest1" in first[0]

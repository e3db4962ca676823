"""The commands that write tables and reports."""

import openpyxl
import pytest
from cli_helpers import read_csv_rows, run_cli

from cogan.evaluation import figures
from cogan.study import approval
from cogan.study.current_mask import read_current_mask


def read_xlsx_rows(path):
    header, *lines = openpyxl.load_workbook(path).active.values
    return [dict(zip(header, line, strict=True)) for line in lines]


@pytest.fixture
def approved_mask(study):
    mask = read_current_mask(study, study.training_cases[0], None)
    approval.approve_mask(study, mask, "Ada")
    return mask


def test_table_and_export_take_approved_masks_without_a_model(study, approved_mask, tmp_path):
    argv = "table", study.directory, "-o", tmp_path / "table.xlsx"
    assert run_cli(*argv) == 0
    assert len(read_xlsx_rows(tmp_path / "table.xlsx")) == 6
    assert run_cli(*argv) == 1
    assert run_cli(*argv, "--overwrite", "--approved-only", "--pseudonyms") == 0
    (row,) = read_xlsx_rows(tmp_path / "table.xlsx")
    assert (row["case"][:4], row["status"]) == ("P000", "approved")
    assert run_cli("export", study.directory, "-o", tmp_path / "masks", "--approved-only") == 0
    assert [p.name for p in (tmp_path / "masks").iterdir()] == [f"{approved_mask.case.name}.nii.gz"]


def test_agreement_needs_a_reader_only_among_several(study, approved_mask, tmp_path, capsys):
    argv = "agreement", study.directory, "-o", tmp_path / "table.xlsx", "--overwrite"
    assert run_cli(*argv) == 1
    assert "no second reader" in capsys.readouterr().err
    approval.save_second_reader_mask(study, approved_mask.case, approved_mask.values, "Bo")
    assert run_cli(*argv) == 0
    assert [row["dice"] for row in read_xlsx_rows(tmp_path / "table.xlsx")] == [1]
    approval.save_second_reader_mask(study, approved_mask.case, 0 * approved_mask.values, "Cy")
    assert run_cli(*argv) == 1
    assert "Bo, Cy" in capsys.readouterr().err
    assert run_cli(*argv, "--reader", "Cy", "--against", "Bo") == 0
    (row,) = read_xlsx_rows(tmp_path / "table.xlsx")
    assert (row["first_reader"], row["dice"], row["asd"]) == ("Bo", 0, None)


def test_evaluate_with_pseudonyms_names_nothing(phantoms, tmp_path, monkeypatch):
    monkeypatch.setattr("cogan.evaluation.report.MAX_FIGURE_COUNT", 1)
    titles = []
    monkeypatch.setattr(figures, "encode_png", lambda f: titles.append(f.get_suptitle()) or b"")
    page, table, key = (tmp_path / name for name in ("page.html", "scores.csv", "key.csv"))
    argv = "evaluate", phantoms / "labelsTr", phantoms, "--html", page, "--csv", table
    assert run_cli(*argv, "--pseudonyms", table) == 1
    assert run_cli(*argv, "--pseudonyms", key) == 0
    text = page.read_text("utf-8") + table.read_text("utf-8") + titles[0]
    names = [row["case"] for row in read_csv_rows(key)]
    assert len(names) == 6 and titles[0].startswith("P000")
    assert not any(name in text for name in (*names, "labelsTr", phantoms.name))

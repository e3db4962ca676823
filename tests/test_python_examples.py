"""The examples of docs/python.md, on synthetic data and with small budgets."""

import re
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import openpyxl
import pytest
from benchmark_helpers import use_small_networks
from cli_helpers import read_csv_rows, run_cli

from cogan.files import read_json, write_json

pytestmark = pytest.mark.slow

DOCUMENTATION = (Path(__file__).parents[1] / "docs" / "python.md").read_text("utf-8")
TRAINING_EXAMPLE, TABLE_EXAMPLE, AGREEMENT_EXAMPLE, TRUST_EXAMPLE, BENCHMARK_EXAMPLE = re.findall(
    "```python\n(.*?)```", DOCUMENTATION, re.S
)


@pytest.fixture(autouse=True)
def task_directory(phantoms, tmp_path, monkeypatch):
    directory = shutil.copytree(phantoms, tmp_path / "Task04_Hippocampus")
    labels = {"labels": {"0": "background", "1": "Anterior"}}
    write_json(directory / "dataset.json", read_json(directory / "dataset.json") | labels)
    monkeypatch.chdir(tmp_path)
    return directory


def test_study_examples_score_and_measure_the_masks_that_they_export(task_directory):
    namespace = {}
    exec(TRAINING_EXAMPLE.replace("minutes=2", "steps=60"), namespace)
    rows = {row["case"]: row for row in read_csv_rows(Path("scores.csv"))}
    assert len(rows) == len(list(Path("masks").iterdir())) == 6
    for name, row in rows.items():
        mask, truth = (
            np.asarray(nib.load(directory / f"{name}.nii.gz").dataobj)
            for directory in (Path("masks"), task_directory / "labelsTr")
        )
        if name in namespace["study"].held_out_case_names:
            dice = 2 * (mask & truth).sum() / (mask.sum() + truth.sum())
            assert float(row["dice"]) == pytest.approx(dice, abs=1e-4)
            assert dice > 0.5
        else:  # goal=100 labels every slice, and labels replace the prediction
            assert np.array_equal(mask, truth)

    exec(TRUST_EXAMPLE + TABLE_EXAMPLE + AGREEMENT_EXAMPLE, namespace)
    assert run_cli("table", "study", "-o", "cli.xlsx") == 0
    table, cli_table = (
        list(openpyxl.load_workbook(f"{n}.xlsx").active.values) for n in ("results", "cli")
    )
    assert table == cli_table
    assert [line[1] for line in table[:4]] == ["status", "approved", "to-review", "excluded"]
    assert table[1][2] == pytest.approx(float(rows[table[1][0]]["size"]))
    assert len(list(Path("approved masks").iterdir())) == 1
    (summary,) = namespace["statistics"]
    assert (summary["cases"], summary["unapproved_model_output"]) == (5, 4)
    assert "4 are unapproved model output" in Path("agreement.html").read_text("utf-8")


def test_benchmark_example_reports_each_method(monkeypatch):
    use_small_networks(monkeypatch)
    namespace = {}
    exec(TRAINING_EXAMPLE.split("dataset =")[0], namespace)  # its imports
    exec(BENCHMARK_EXAMPLE.replace("[2900]", "[2900], labelled=4, schedule=0.06"), namespace)
    rows = read_csv_rows(Path("results", "summary.csv"))
    assert {(row["method"], row["output"]) for row in rows} == {
        (method, output)
        for method in ("Supervised", "Diff-CoGAN", "Co-training")
        for output in ("G1", "G2", "Final")
    }
    assert {(row["structure"], row["labelled"]) for row in rows} == {("Anterior", "4")}
    assert namespace["seconds"] > 0
    assert "Task04_Hippocampus, hippocampus protocol" in namespace["page"].read_text("utf-8")

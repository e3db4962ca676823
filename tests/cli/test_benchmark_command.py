import numpy as np
import pytest
from cli_helpers import read_csv_rows, run_cli
from PIL import Image

from cogan.study.study import Study


@pytest.mark.slow
def test_benchmark_summarizes_held_out_volumes(phantoms, tmp_path, capsys):
    directory = tmp_path / "results"
    argv = "benchmark", phantoms, "-o", directory, "--methods", "unet", "--labelled", 20
    assert run_cli(*argv, "--seeds", 0, 1, "--estimate") == 0
    assert "2 of 2 trainings to do, in about 0 h 11 min" in capsys.readouterr().out
    assert not list(directory.glob("*/runs/*"))
    assert run_cli(*argv, "--seeds", 0, 1, "--minutes", 0.02) == 0
    rows = read_csv_rows(directory / "cases.csv")
    (summary,) = read_csv_rows(directory / "summary.csv")
    for row in rows:
        assert row["case"] in Study(directory / f"seed {row['seed']}").held_out_case_names
    assert (summary["seeds"], summary["labelled"], summary["distance_unit"]) == ("2", "20", "mm")
    dice = np.array([float(row["dice"]) for row in rows])
    actual = [float(summary[key]) for key in ("dice", "dice_variance", "worst_dice", "under_0.8")]
    expected = [dice.mean(), dice.var(ddof=1), dice.min(), (dice < 0.8).sum()]
    assert actual == pytest.approx(expected, abs=1e-5)
    with Image.open(directory / "roc.png") as plot:
        assert plot.width > 500
